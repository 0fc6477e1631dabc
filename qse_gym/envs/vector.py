"""The `gym.make_vec` face."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from qse_gym import checks
from qse_gym.envs.core import Seed
from qse_gym.envs.face import Face
from qse_gym.envs.render import RENDER_METADATA
from qse_gym.errors import InputError

_MODES = {key: mode for mode in AutoresetMode for key in (mode.value, mode.name.lower())}


class QSEVectorEnv(Face, VectorEnv):
    """`num_envs` of `QSEEnv` in one batch. Rendering shows the first.

    Under the default `AutoresetMode.NEXT_STEP`, the step that resets a row spends no shots.
    """

    metadata = RENDER_METADATA | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        env_id: str,
        num_envs: int = 1,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        **keywords: Any,
    ) -> None:
        name = getattr(autoreset_mode, "value", autoreset_mode)
        self.autoreset_mode = checks.choose("autoreset_mode", name, _MODES)
        self.metadata = self.metadata | {"autoreset_mode": self.autoreset_mode}
        if "max_episode_steps" in keywords:  # Gymnasium's name for it.
            keywords["max_steps"] = keywords.pop("max_episode_steps")
        super().__init__(env_id, num_envs, render_mode, **keywords)
        self.num_envs = self.core.size
        self.single_action_space = self.core.control.action_space
        self.single_observation_space = self.core.control.observation_space
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self._ended = np.ones(self.num_envs, bool)
        self._all = np.ones(self.num_envs, bool)
        self._begun = False

    def reset(
        self, *, seed: Seed = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        mask = np.asarray((options or {}).get("reset_mask", np.ones(self.num_envs, bool)))
        if mask.shape != self._ended.shape or mask.dtype != bool:
            raise InputError(f"reset_mask must hold {self.num_envs} booleans.")
        if isinstance(seed, int):
            super().reset(seed=seed)
        self.core.seed(seed, mask)
        self._begun |= bool(mask.all())
        self._restart(np.flatnonzero(mask))
        info = {"shots_used": self.core.meter.used.copy(), "_shots_used": mask.copy()}
        return self.core.observation.copy(), info

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict]:
        core, waiting = self.core, np.count_nonzero(self._ended)
        if not self._begun or (waiting and self.autoreset_mode is AutoresetMode.DISABLED):
            raise gymnasium.error.ResetNeeded("An episode has ended or not begun: call reset().")
        actions, rows = core.checked(actions, (self.num_envs,)), core.rows
        if waiting:
            rows = np.flatnonzero(~self._ended)
            actions = actions[rows]
            self._restart(np.flatnonzero(self._ended))
            if not len(rows):
                no = np.zeros(self.num_envs, bool)
                info = self._masked(core.rows, {"shots_used": core.meter.used.copy()})
                return core.observation.copy(), np.zeros(self.num_envs), no, no.copy(), info
        step = core.step(rows, actions)
        public = core.info(rows, step)
        info = self._masked(rows, public)
        if step.any_done:
            done = step.terminated | step.truncated
            self._finish(rows[done], {key: value[done] for key, value in public.items()}, info)
        reward, terminated, truncated = step.reward, step.terminated, step.truncated
        if waiting:
            info["_shots_used"][:] = True
            reward, terminated, truncated = (
                self._spread(rows, part) for part in (reward, terminated, truncated)
            )
        return core.observation.copy(), reward, terminated, truncated, info

    def _finish(self, rows: np.ndarray, last: dict[str, np.ndarray], info: dict[str, Any]) -> None:
        """Add the true scores of the ended `rows` to `info`, and reset them now or mark them."""
        report = self.core.report(rows)
        if self.autoreset_mode is not AutoresetMode.SAME_STEP:
            info |= self._masked(rows, report)
            self._ended[rows] = True
            return
        final = np.full(self.num_envs, None, object)
        for row in rows:
            final[row] = self.core.observation[row].copy()
        mask = self._spread(rows, self._all[rows])
        for key in last.keys() - {"shots_used"}:
            info[f"_{key}"][rows] = False
        info["shots_used"][rows] = 0
        info |= {"final_obs": final, "_final_obs": mask, "_final_info": mask.copy()}
        info["final_info"] = self._masked(rows, last | report)
        self._restart(rows)

    def _restart(self, rows: np.ndarray) -> None:
        self.core.reset(rows)
        self._ended[rows] = False

    def _spread(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        """`values` of `rows` as a whole batch, zero elsewhere."""
        if len(rows) == self.num_envs:
            return values
        whole = np.zeros((self.num_envs, *values.shape[1:]), values.dtype)
        whole[rows] = values
        return whole

    def _masked(self, rows: np.ndarray, values: dict[str, np.ndarray]) -> dict[str, Any]:
        """Gymnasium's form of `info`: under "_key", which rows hold "key"."""
        info, mask = dict(values), self._all
        if len(rows) < self.num_envs:
            info = {key: self._spread(rows, value) for key, value in values.items()}
            mask = self._spread(rows, mask[rows])
        for key in values:
            info["_" + key] = mask.copy()
        return info

    def render(self) -> Any:
        return None if (frame := super().render()) is None else (frame,)

    def close(self, **kwargs: Any) -> None:
        Face.close(self)
        VectorEnv.close(self, **kwargs)
