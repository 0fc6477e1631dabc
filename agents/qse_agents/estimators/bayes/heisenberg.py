"""A phase that a probe may pass M times: the exact posterior, as a Fourier series.

Its moments are c[n] = E[e^{inφ}]. A shot's likelihood, (1 ± v^M·cos(Mφ − θ))/2, mixes c[n] with
c[n ± M]. The estimate arg c[1] has the expected error 2·(1 − |c[1]|).
"""

import cmath
import math
from typing import Annotated

import numpy as np

from qse_agents.tomography import design
from qse_agents.validation import Options, real, whole
from qse_gym import checks
from qse_gym.compiled import compiled
from qse_gym.envs.lab import Lab

MAX_PASSES = 10**6  # Past this, a shot's gain in |c[1]| is lost in rounding.
_CONTROLS = 24  # Values of θ that are compared, over half a turn.
_PASSES_GROWTH = 1.03  # From one M that is compared to the next.
_NEGLIGIBLE = 1e-18
_GRID = 32  # Phases at which the likelihood is compared, for each moment.
_REPEATS = 200  # Under dephasing, a probe is repeated for 1 in this many of the passes so far.


class PhasePosterior:
    """Uniform at first. Each pass keeps the share `kept` of the fringe's contrast."""

    def __init__(self, lab: Lab, agent: str) -> None:
        checks.whole(f"The passes for {agent}", lab.brief.shots, 1, MAX_PASSES)
        self.lab, self.kept, self.moments = lab, 1 - lab.brief.model.dephasing, np.ones(1, complex)

    def measure(self, control: float, passes: int, shots: int) -> None:
        """Take `shots` at (θ, M), and update the moments."""
        successes, failures = self.lab.sample([control, passes], shots).counts[0].tolist()
        fringe = self.kept**passes * cmath.exp(-1j * control) / 2
        self.moments = _updated(self.moments, fringe, passes, successes, failures)


class HeisenbergBayes(Options):
    """Each probe is the (θ, M) with the greatest expected fall of the error for its passes."""

    thrift: Annotated[float, real(0, 2)] = 1.0  # A probe's gain is divided by M to this power.

    def run(self, lab: Lab, rng: np.random.Generator) -> None:
        """Play one episode."""
        posterior = PhasePosterior(lab, "bayes")
        while left := lab.shots_left:
            control, passes = _best_probe(posterior.moments, posterior.kept, left, self.thrift)
            shots = 1 + lab.shots_used // (_REPEATS * passes) if posterior.kept < 1 else 1
            posterior.measure(control, passes, min(shots, left // passes))
            lab.submit([cmath.phase(posterior.moments[1])])


class HeisenbergMLE(Options):
    """M doubles on a fixed schedule, with θ swept over half a turn. The likeliest phase wins.

    The largest M gets `repeats` shots, and each smaller one `extra` more (Higgins et al., 2009).
    """

    repeats: Annotated[int, whole(1, 1000)] = 2
    extra: Annotated[int, whole(0, 1000)] = 3

    def run(self, lab: Lab, rng: np.random.Generator) -> None:
        """Play one episode."""
        posterior, budget = PhasePosterior(lab, "mle"), lab.shots_left
        useful = 1 / max(1 - posterior.kept, 1 / MAX_PASSES)  # Passes that leave some contrast.
        passes = 2 ** np.arange(int(math.log2(min(budget, useful))) + 1)
        shots = self.repeats + self.extra * np.arange(len(passes))[::-1]
        while len(passes) > 1 and shots @ passes > budget:
            passes, shots = passes[:-1], shots[1:]
        shots = shots * budget // (shots @ passes)
        shots[0] += budget - shots @ passes
        for m, count in zip(passes.tolist(), shots.tolist(), strict=True):
            each = design.shared(count, _CONTROLS).tolist()
            for index, repeats in enumerate(each):
                posterior.measure(math.pi * index / len(each), m, repeats)
            density = np.fft.irfft(posterior.moments.conj(), size := _GRID * len(posterior.moments))
            lab.submit([math.remainder(2 * math.pi * density.argmax() / size, 2 * math.pi)])


@compiled(inline="always")
def _moment(moments: np.ndarray, n: int) -> complex:
    if abs(n) >= len(moments):
        return 0j
    return moments[n] if n >= 0 else moments[-n].conjugate()


@compiled()
def _updated(
    moments: np.ndarray, fringe: complex, passes: int, successes: int, failures: int
) -> np.ndarray:
    """The moments after shots whose likelihood is 1 ± 2·Re(fringe·e^{iMφ})."""
    total = successes + failures
    for shot in range(total):  # Interleaved, so that no step divides by a tiny evidence.
        succeeded = (shot + 1) * successes // total > shot * successes // total
        wave, new = fringe if succeeded else -fringe, np.empty(len(moments) + passes, np.complex128)
        for n in range(len(new)):
            new[n] = _moment(moments, n) + wave * _moment(moments, n + passes)
            new[n] += wave.conjugate() * _moment(moments, n - passes)
        length = len(new)
        while length > 2 and abs(new[length - 1]) < _NEGLIGIBLE:
            length -= 1
        moments = new[:length] * (1 / new[0].real)
    return moments


@compiled()
def _best_probe(moments: np.ndarray, kept: float, most: int, thrift: float) -> tuple[float, int]:
    """The (θ, M) with the greatest expected gain in |c[1]| over M^thrift."""
    first, turns = _moment(moments, 1), np.exp(-1j * math.pi / _CONTROLS * np.arange(_CONTROLS))
    best, greatest, passes = (0.0, 1), -1.0, 1
    while passes <= min(most, len(moments)):
        above, below = _moment(moments, 1 + passes), _moment(moments, 1 - passes)
        contrast, cost = kept**passes / 2, passes**thrift
        for index, turn in enumerate(turns):
            shift = contrast * (turn * above + turn.conjugate() * below)
            gain = ((_size(first + shift) + _size(first - shift)) / 2 - _size(first)) / cost
            if gain > greatest:
                best, greatest = (math.pi * index / _CONTROLS, passes), gain
        passes = max(passes + 1, int(passes * _PASSES_GROWTH))
    return best


@compiled(inline="always")
def _size(z: complex) -> float:
    return math.sqrt(z.real**2 + z.imag**2)
