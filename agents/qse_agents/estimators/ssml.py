"""Single-shot measurement learning (Lee, Lee and Bang)."""

from dataclasses import dataclass

import numpy as np

from qse_gym import checks
from qse_gym.envs.lab import Lab

_BLOCK = 64  # Random directions drawn at once.


@dataclass(frozen=True, kw_only=True)
class SSML:
    """Keep the angles while shots succeed; at a failure, take a random step.

    Each angle moves by up to gain·width·(C + 1)^-exponent / √d after C successes. The answer is
    the angles of the longest run. No step is ever undone, so it stalls beyond a few angles.
    """

    gain: float = 0.5
    exponent: float = 0.5
    runs: int | None = None  # C is the mean of this many runs. None: the task's own.

    def __post_init__(self) -> None:
        checks.real("gain", self.gain, 0, 1e3)
        checks.real("exponent", self.exponent, 0, 10)
        if self.runs is not None:
            checks.whole("runs", self.runs)

    def run(self, lab: Lab, rng: np.random.Generator) -> None:
        brief, best = lab.brief, 0.0
        angles, runs = brief.start, self.runs or brief.runs
        reach = self.gain * brief.width / brief.n_angles**0.5
        while True:
            for step in rng.uniform(-reach, reach, (_BLOCK, brief.n_angles)):
                if not lab.shots_left:
                    return
                readings = lab.measure(angles, runs)
                score = float(readings.score[0] * max(readings.complete[0], 1 / runs))
                if score > best:
                    best = score
                    lab.submit(angles)
                angles = angles + step / (score + 1) ** self.exponent
