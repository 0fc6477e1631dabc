"""SciPy's simplex method, as the cloning experiment used it, and with restarts for other tasks."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import OptimizeResult, minimize

from qse_gym import checks
from qse_gym.envs.lab import Lab
from qse_gym.errors import InputError

_MOST_RUNS = 10**5


def simplex_search(
    loss: Callable[[np.ndarray], float],
    start: np.ndarray,
    edge: np.ndarray,
    tolerance: float,
    **limits: int,
) -> OptimizeResult:
    """From a right-angled simplex at `start`, until the simplex has shrunk to `tolerance`.

    The coefficients are the classical ones up to three angles, and follow the dimension above that.
    """
    d = len(start)
    checks.require_memory(40 * d * d, f"A simplex over {d:,} angles")
    options = {
        "initial_simplex": start + edge * np.eye(d + 1, d, -1),
        "xatol": tolerance,
        "fatol": np.inf,
        "adaptive": d > 3,
    }
    return minimize(loss, start, method="Nelder-Mead", options=options | limits)


@dataclass(frozen=True)
class NelderMead:
    """Minimise the measured loss, and submit the best vertex.

    Without `restarts`, training ends when the simplex has shrunk to `tolerance_deg`, and the rest
    of the budget stays unspent. Noise shrinks a simplex too early, so with `restarts` a new one is
    built around the best vertex, sized by the loss there and measured with `growth` times the runs.
    """

    edge_deg: float | Sequence[float] = 30.0  # Of the first simplex, signed; a list goes by angle.
    tolerance_deg: float = 0.1
    restarts: bool = True
    runs: int = 1  # For one vertex, in units of the environment's runs per step.
    growth: float = 1.5
    max_queries: int = 10**9  # Of one simplex.

    def __post_init__(self) -> None:
        for edge in np.ravel(self.edge_deg).tolist() or [None]:
            checks.real("The size of edge_deg", abs(checks.real("edge_deg", edge)), 1e-6, 360)
        checks.real("tolerance_deg", self.tolerance_deg, 0)
        checks.whole("runs", self.runs, 1, _MOST_RUNS)
        checks.real("growth", self.growth, 1, 100)
        checks.whole("max_queries", self.max_queries)
        if not isinstance(self.restarts, bool):
            raise InputError(f"restarts must be true or false, got {self.restarts!r}.")

    def run(self, lab: Lab, rng: np.random.Generator) -> None:
        brief = lab.brief
        edge = np.resize(np.radians(self.edge_deg), brief.n_angles)
        runs = float(self.runs * brief.runs)
        if not self.restarts:
            tolerance = math.radians(self.tolerance_deg)
            self._descend(lab, edge, tolerance, round(runs), self.max_queries)
            return
        most = min(self.max_queries, 40 * brief.n_angles)
        while lab.shots_left:
            loss = self._descend(lab, edge, np.abs(edge).min() / 4, round(runs), most)
            edge = rng.choice([-1, 1], len(edge)) * brief.width * math.sqrt(loss / 2)
            runs = max(runs, min(runs * self.growth, _MOST_RUNS))

    @staticmethod
    def _descend(lab: Lab, edge: np.ndarray, tolerance: float, runs: int, queries: int) -> float:
        """One simplex from the lab's estimate. Returns the loss of its best vertex."""
        least = math.inf

        def loss(angles: np.ndarray) -> float:
            nonlocal least
            readings = lab.measure(angles, runs)
            value = 1 / (1 + readings.score[0])
            # The budget may cut the last probe so short that its score is mere luck.
            if value < least and readings.complete[0] >= 0.25:
                least = value
                lab.submit(angles)
            return value

        return simplex_search(loss, lab.estimate, edge, tolerance, maxfev=queries).fun
