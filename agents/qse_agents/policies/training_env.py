"""The vector environment as training sees it: it counts shots and time, and may check estimates."""

import time
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from qse_gym import checks
from qse_gym.devices.readings import Meter
from qse_gym.physics.counts import ENDLESS
from qse_gym.sb3 import QSEVecEnv


class TrainingEnv(QSEVecEnv):
    """With `check_runs`, the reward comes from that many further runs at the estimate itself.

    The environment's reward reads the counts at the probe, so it also pays a policy for probing
    close by, which wastes shots. The check's reward is the fall in log(measured loss × shots used).
    No policy sees it while acting, and its shots count among the training shots.
    """

    def __init__(self, env_id: str, n_envs: int, check_runs: int, **keywords: Any) -> None:
        super().__init__(env_id, n_envs, step_info=False, **keywords)
        self.check_runs = checks.whole("check_runs", check_runs, 0, 10**4)
        self.seconds = 0.0
        self.final_errors: list[float] = []  # Of finished episodes, for the learning curve only.
        self.returns: list[float] = []
        self._shots = 0
        self._checker = Meter(self.num_envs, ENDLESS)
        self._potential = np.zeros(self.num_envs)
        if self.check_runs:
            self.core.reward = self._checked_reward

    @property
    def shots(self) -> int:
        """All shots so far, those of the checks included."""
        return self._shots + int(self.core.meter.used.sum()) + int(self._checker.used.sum())

    def step_wait(self) -> VecEnvStepReturn:
        start = time.process_time()
        observations, rewards, done, infos = super().step_wait()
        for row in np.flatnonzero(done):
            self.final_errors.append(infos[row][self.core.task.metric])
            self.returns.append(infos[row]["episode"]["r"])
        self.seconds += time.process_time() - start
        return observations, rewards, done, infos

    def _restart(self, rows: np.ndarray) -> None:
        self._shots += int(self.core.meter.used[rows].sum())
        super()._restart(rows)
        if self.check_runs:
            self._checker.streams[rows] = ~self.core.meter.streams[rows]  # A stream of its own.
            self._potential[rows] = self._check(rows)

    def _check(self, rows: np.ndarray) -> np.ndarray:
        core, runs = self.core, self.check_runs
        estimates = core.control.estimate[rows, None]
        longest = runs * core.brief.shots
        score = core.task.measure(rows, estimates, runs, longest, self._checker).score[:, 0]
        # Learning takes about d² shots to begin; until then, spending them is not held against it.
        return np.log1p(score) - np.log(core.meter.used[rows] + 4 * core.brief.n_angles**2)

    def _checked_reward(self, readings: Any, changes: np.ndarray) -> np.ndarray:
        before, self._potential = self._potential, self._check(self.core.rows)
        return self._potential - before
