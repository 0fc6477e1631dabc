"""The `gym.make` face: a batch of one."""

from typing import Any

import gymnasium
import numpy as np

from qse_gym.envs.face import Face, plain
from qse_gym.envs.render import RENDER_METADATA


class QSEEnv(Face, gymnasium.Env):
    """Learn a hidden instance from counts, on a budget of shots.

    Action and observation: set by `control=`; see the control's class. Actions lie in [-1, 1].
    Reward: the change in a running mean of log(1 + count), unless `reward=` says otherwise.
    End: terminated when the shots are spent, truncated after `max_steps` steps.
    Info: "counts", "shots_used" and "censored"; on the last step also the true error.
    """

    metadata = RENDER_METADATA

    def __init__(self, env_id: str, render_mode: str | None = None, **keywords: Any) -> None:
        super().__init__(env_id, 1, render_mode, **keywords)
        self.action_space = self.core.control.action_space
        self.observation_space = self.core.control.observation_space
        self._running = False

    @property
    def target(self) -> np.ndarray:
        """The hidden state vector."""
        return self.targets[0]

    def action_masks(self) -> np.ndarray:
        return super().action_masks()[0]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.core.seed(seed)
        self.core.reset(self.core.rows)
        self._running = True
        return self.core.observation[0].copy(), {"shots_used": 0}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if not self._running:
            raise gymnasium.error.ResetNeeded("The episode has ended or not begun: call reset().")
        core = self.core
        readings, reward, terminated, truncated, censored, done = core.step(
            core.rows, core.checked(action, ())
        )
        # `Episodes.info` for one row, without its array operations: a third of a step's time.
        info = {
            "counts": readings.counts.ravel(),
            "shots_used": core.meter.used.item(),
            "censored": censored.item(),
        }
        if readings.extra:
            for key, value in readings.extra.items():
                info[key] = value.ravel()
        if done:
            self._running = False
            info |= {key: plain(value[0]) for key, value in core.report(core.rows).items()}
        return core.observation[0].copy(), reward.item(), terminated.item(), truncated.item(), info
