"""How a budget of shots is shared among rounds and probes."""

import math
from collections.abc import Iterator

import numpy as np


def random_probes(parameters: int, binary: bool) -> int:
    """How many random probes see all directions of a state equally well, to within about 2%.

    A success or failure informs on one of k directions, which leaves a loss of k/M with M probes.
    A bitstring informs on half of them, which leaves 1/M.
    """
    return max(48 * parameters, 256) if binary else 128


def growing_rounds(budget: int, first: int, growth: float) -> Iterator[int]:
    """The shots of each round: `first` or a few more, then the total times `growth` each time."""
    count = math.floor(math.log(max(budget / first, 1), growth))
    totals = np.unique(np.round(budget / growth ** np.arange(count + 1)).astype(np.int64))
    yield from np.diff(totals, prepend=0).tolist()


def shared(shots: int, probes: int) -> np.ndarray:
    """`shots` shared as evenly as can be among `probes`, or among fewer with one shot each."""
    probes = min(probes, shots)
    return shots // probes + (np.arange(probes) < shots % probes)
