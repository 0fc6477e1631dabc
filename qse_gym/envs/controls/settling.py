"""What `settle=True` adds to the guided control: the end game of a long episode.

A search with small steps has two ways to stall. Noise caps the counts, so that its steps stay cheap
and noisy for ever. Or one direction is nearly flat, and moves that shrink never cross it. Both show
as shots that outgrow the counts. The `excess` is the factor by which they have, and all that is
done here sets in gradually as it passes 1.
"""

from typing import NamedTuple

import numpy as np

from qse_gym.devices.readings import Meter, Readings
from qse_gym.physics.counts import ENDLESS
from qse_gym.tasks.base import Brief, Task

BEHIND = 40  # A state settles past this × d²·(1 + count) shots. A good search takes about 7.
AVERAGED = 0.45  # The share of the shots since then that the estimate averages over.
# Probes bias the optimum by their squared radius, and the slope's noise falls as 1/√shots. So on a
# state the best squared radius, in widths, is about WIDEST·(d² / shots)^⅓.
WIDEST = 1.7
# Spare angles wander with the gain, and an average along their curved path is off. That allows
# HURRY·√(1 + count)·(shots / d²)^¼ times the gain.
HURRY = 0.35
_BY_STEP = 0.6  # The power of that factor which lengthens the moves. Momentum gives the rest.
_ONSET = 4  # The power of the excess with which the factor sets in.
_LONGEST = 0.3  # Of the probe's offset: no move is lengthened past it, whatever the policy.


class Powers(NamedTuple):
    """A photonic score is always capped. So after `steps`, each of these goes as excess^power."""

    steps: int
    radius: float
    move: float
    surprise: float
    most: float = np.inf  # The excess at which the radius and the surprise stop following it.


NARROWING = 3  # A photonic task's radius action also falls, by this × log(excess).
PHOTONIC = {
    # The worse of two fidelities has a kink at its optimum, where the slope never vanishes.
    "cloner": Powers(100, -0.15, -0.25, 0.25, most=20),
    "interferometer": Powers(200, -0.2, 0.4, 0.0),
}


def settles(brief: Brief) -> bool:
    """Whether one long step can stand for several: not under drift, or where each run is read."""
    if getattr(brief.model, "drift", None):
        return False
    if brief.kind != "state":
        return brief.kind in PHOTONIC
    return brief.model.readout == "counts" and brief.model.count_law.name == "geometric"


class Settling:
    """The end game of the rows of `estimate`. A mirrored pair of probes shares one excess."""

    def __init__(self, brief: Brief, estimate: np.ndarray, offsets: np.ndarray) -> None:
        self.brief, self.powers = brief, PHOTONIC.get(brief.kind)
        self.estimate, self.offsets, self.centre = estimate, offsets, estimate.copy()
        self.used, self.spent = np.zeros((2, len(estimate)))  # All shots, and the last step's.
        self.excess, self.counts, self.narrowing = np.ones((3, len(estimate)))

    def reset(self, rows: np.ndarray) -> None:
        """Begin an episode in `rows`."""
        self.centre[rows], self.used[rows], self.excess[rows] = self.brief.start, 0, 1

    def begin_pairs(self, rows: np.ndarray, levels: np.ndarray) -> None:
        """Set the excess of `rows`, whose running means of log(1 + count) are `levels`."""
        self.counts[rows] = np.exp(levels)
        self.excess[rows] = np.maximum(self.used[rows] / self.onset(self.counts[rows]), 1)

    def onset(self, counts: np.ndarray) -> np.ndarray | int:
        """The shots past which a search settles, where `counts` is 1 + the mean count."""
        if self.powers:
            return self.powers.steps * self.brief.model.schedule.trials * self.brief.runs
        return BEHIND * self.brief.n_angles**2 * counts

    def narrow(self, rows: np.ndarray) -> None:
        """Shorten the offsets that have just been drawn."""
        if self.powers:
            factors = self.excess[rows].clip(max=self.powers.most) ** self.powers.radius
        else:
            widest = WIDEST * (self.brief.n_angles**2 / self.used[rows]) ** (1 / 3)
            squares = self.brief.n_angles * (self.offsets[rows, 0] / self.brief.width) ** 2
            factors = np.sqrt(np.clip(widest / squares, 1 / self.excess[rows], 1))
        self.narrowing[rows] = factors
        self.offsets[rows] *= factors[:, None]

    def move(self, rows: np.ndarray, before: np.ndarray) -> None:
        """Rescale the centre's move from `before`, and draw the estimate after it."""
        longer, momentum = self._gains(rows)
        moves, longest = self.centre[rows] - before, _LONGEST * abs(self.offsets[rows, :1])
        longest = np.maximum(longest, abs(moves))
        centre = before + (longer[:, None] * moves).clip(-longest, longest)
        window = AVERAGED * self.used[rows] * (1 - 1 / self.excess[rows])
        weights = self.spent[rows] / np.maximum(window, self.spent[rows])
        pulls = weights[:, None] * (centre - self.estimate[rows])
        self.estimate[rows] += pulls
        self.centre[rows] = centre + momentum[:, None] * pulls

    def _gains(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The factors on the moves, and the share of the estimate's move that the centre gets."""
        excess, d = self.excess[rows], self.brief.n_angles
        if self.powers:
            return excess**self.powers.move, np.zeros(len(rows))
        allowed = HURRY * np.sqrt(self.counts[rows] * np.sqrt(self.used[rows]) / d)
        factors = np.minimum(allowed.clip(min=1), excess**_ONSET)
        return factors**_BY_STEP / self.narrowing[rows], 1 - factors ** (_BY_STEP - 1)

    def surprises(self, rows: np.ndarray) -> np.ndarray:
        """The factor on a pair's difference in log(1 + count), or 0 where a row has not settled."""
        excess = self.excess[rows]
        if self.powers:
            return (excess > 1) * excess.clip(max=self.powers.most) ** self.powers.surprise
        return (excess > 1).astype(float)

    def measure(self, task: Task, rows: np.ndarray, probes: np.ndarray, meter: Meter) -> Readings:
        """Steps that cost `excess` times the usual."""
        multiples = np.rint(self.excess[rows]) if self.powers else self.excess[rows] > 1
        groups = {int(each): np.flatnonzero(multiples == each) for each in np.unique(multiples)}
        parts = [self._taken(task, rows[at], probes[at], meter, n) for n, at in groups.items()]
        if len(parts) == 1:
            return parts[0]
        order = np.argsort(np.concatenate(list(groups.values())))
        return Readings.joined([part.at(None) for part in parts]).at((0, order))

    def _taken(
        self, task: Task, rows: np.ndarray, probes: np.ndarray, meter: Meter, multiple: int
    ) -> Readings:
        runs = self.brief.runs
        if self.powers or not multiple:
            return task.measure(rows, probes, runs * max(multiple, 1), ENDLESS, meter)
        shots = np.ceil(self.excess[rows] * self.counts[rows] * runs).astype(np.int64)
        tally = task.sample(rows, probes, shots[:, None], meter)
        # The counts keep their shape: the successes are shared evenly among the runs.
        return tally._replace(counts=(tally.counts[..., :1] + np.arange(runs)) // runs)
