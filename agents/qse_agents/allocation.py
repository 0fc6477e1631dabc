"""How an optimiser spends its shots: the runs at each probe, their cap, and the averaged answer."""

import math
from dataclasses import dataclass

import numpy as np

from qse_gym import checks
from qse_gym.compiled import compiled
from qse_gym.envs.lab import BudgetSpent, Lab

MAX_RUNS = 2**20  # In one round of probes, so that memory does not grow with the budget.
_SMOOTHING = 0.3  # The weight of one round in the measured loss.


@dataclass(frozen=True, kw_only=True)
class AllocationOptions:
    """The options of every optimiser that measures in rounds."""

    runs: int | None = None  # The least runs at a probe. None: the task's own.
    growth: float = 0.0  # Runs are added until a round costs this share of the shots so far.
    patience: float = 6.0  # A probe is cut at this many times the cost expected of it.
    averaging: float = 0.0  # The answer averages the centres over about this share of the shots.

    def __post_init__(self) -> None:
        if self.runs is not None:
            object.__setattr__(self, "runs", checks.whole("runs", self.runs, 1, MAX_RUNS))
        checks.real("growth", self.growth, 0, 1)
        checks.real("patience", self.patience, 1.5, 1e6)
        checks.real("averaging", self.averaging, 0, 1)


@compiled()
def guarded_scores(score: np.ndarray, complete: np.ndarray, runs: int) -> tuple[np.ndarray, float]:
    """The scores and their mean. A probe that was cut scores as if its missing runs had failed."""
    scores = score * np.maximum(complete, 1 / runs)
    return scores, scores.mean()


class Allocator:
    """One episode's rounds of `size` probes each."""

    def __init__(self, options: AllocationOptions, lab: Lab, size: int) -> None:
        self.options, self.lab, self.size = options, lab, size
        self.runs = self._least = options.runs or lab.brief.runs
        self.rounds = 0
        self.loss = 1.0  # A running geometric mean of 1 / (1 + mean score).
        self._spent = 0  # In the last round.

    def measure(self, probes: np.ndarray) -> np.ndarray:
        """The scores of a round. One that the budget cuts short raises `BudgetSpent`."""
        lab, options = self.lab, self.options
        cap = lab.shots_left / self.size
        if self.rounds:
            each = self._spent / self.runs  # Shots for one run at every probe.
            wanted = round(options.growth * lab.shots_used / each)
            self.runs = max(self._least, min(wanted, MAX_RUNS // self.size))
            cap = options.patience * self.runs * each / self.size
        before, readings = lab.shots_used, lab.measure(probes, self.runs, math.ceil(cap))
        if not lab.shots_left and readings.complete[-1] < 1:
            raise BudgetSpent("The shots ran out within a round.")
        scores, mean = guarded_scores(readings.score, readings.complete, self.runs)
        self.rounds, self._spent = self.rounds + 1, lab.shots_used - before
        weight = max(_SMOOTHING, 1 / self.rounds)
        self.loss = self.loss ** (1 - weight) / (1 + mean) ** weight
        return scores

    def submit(self, centre: np.ndarray) -> None:
        """Fold `centre` into the answer, weighted by the shots that the last round took."""
        lab = self.lab
        weight = self._spent / max(self.options.averaging * lab.shots_used, self._spent)
        lab.submit(centre if weight == 1 else lab.estimate + weight * (centre - lab.estimate))
