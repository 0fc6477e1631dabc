"""Single-shot measurement learning."""

import math
from dataclasses import dataclass

import numpy as np

from qse_agents.allocation import MAX_RUNS, guarded_scores
from qse_gym import checks
from qse_gym.envs.lab import Lab


@dataclass(frozen=True, kw_only=True)
class SSML:
    """Keep the angles while shots succeed; at a failure, take a random step.

    Each angle moves by up to gain·width·(C + 1)^-exponent / √d after C successes. The answer is
    the angles of the longest run. With `recall=0` and `runs=1` this is the published rule, which
    never undoes a step, and so wanders off beyond one qubit.
    """

    gain: float = 0.5
    exponent: float = 0.5
    recall: int = 0  # After this many probes without a record, step from the record. 0: never.
    runs: int | None = None  # C is the mean of this many runs. None: see `effort`.
    effort: float = 0.0  # Take effort·d² runs, rounded up. 0: the task's own.

    def __post_init__(self) -> None:
        checks.real("gain", self.gain, 0, 1e3)
        checks.real("exponent", self.exponent, 0, 10)
        checks.whole("recall", self.recall, 0)
        checks.real("effort", self.effort, 0, MAX_RUNS)
        if self.runs is not None:
            checks.whole("runs", self.runs, 1, MAX_RUNS)

    def run(self, lab: Lab, rng: np.random.Generator) -> None:
        brief, d = lab.brief, lab.brief.n_angles
        runs = self.runs or min(math.ceil(self.effort * d * d), MAX_RUNS) or brief.runs
        reach = self.gain * brief.width / math.sqrt(d)
        angles, record, misses = brief.start, 0.0, 0
        while lab.shots_left:
            readings = lab.measure(angles, runs)
            _, score = guarded_scores(readings.score, readings.complete, runs)
            misses += 1
            if score > record:
                record, misses = score, 0
                lab.submit(angles)
            elif misses == self.recall and record:
                angles, score, misses = lab.estimate, record, 0
            limit = reach * (score + 1) ** -self.exponent
            angles = angles + rng.uniform(-limit, limit, d)
