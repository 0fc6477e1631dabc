"""The Stable-Baselines3 face, which needs its own `VecEnv` in place of Gymnasium's."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from qse_gym import checks
from qse_gym.compiled import compiled
from qse_gym.envs.core import Seed
from qse_gym.envs.face import Face, plain
from qse_gym.envs.render import RENDER_METADATA
from qse_gym.errors import InputError
from qse_gym.sampling.streams import episode_seeds


class QSEVecEnv(Face, VecEnv):
    """One batch that resets in the same step and reports episodes as SB3's `Monitor` does.

    With `step_info=False`, only an episode's last step has an `info`, which speeds up training.
    """

    def __init__(
        self,
        env_id: str,
        n_envs: int,
        render_mode: str | None = None,
        step_info: bool = True,
        **keywords: Any,
    ) -> None:
        super().__init__(env_id, n_envs, render_mode, **keywords)
        control = self.core.control
        VecEnv.__init__(self, self.core.size, control.observation_space, control.action_space)
        self.metadata, self.step_info = dict(RENDER_METADATA), step_info
        self._returns = np.zeros(self.num_envs)
        self._next_seed: Seed = None
        self._begun = False

    def seed(self, seed: Seed = None) -> Sequence[int | None]:
        """Seed the next `reset` from one number, or row by row from a list."""
        if not isinstance(seed, Sequence | np.ndarray):
            seed = episode_seeds(seed and checks.whole("seed", seed, 0), self.num_envs)
        self._next_seed = seed
        return seed

    def reset(self) -> np.ndarray:
        self.core.seed(self._next_seed)
        self._next_seed, self._begun = None, True
        self._restart(self.core.rows)
        return self.core.observation.copy()

    def step_async(self, actions: np.ndarray) -> None:
        if not self._begun:
            raise gymnasium.error.ResetNeeded("The episodes have not begun: call reset().")
        self._actions = self.core.checked(actions, (self.num_envs,))

    def step_wait(self) -> VecEnvStepReturn:
        core = self.core
        step = core.step(core.rows, self._actions)
        done = _book(self._returns, step.reward, step.terminated, step.truncated)
        public = core.info(core.rows, step) if self.step_info or step.any_done else {}
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        for key, values in public.items() if self.step_info else ():
            column = values.tolist() if values.ndim == 1 else values
            for row, info in enumerate(infos):
                info[key] = column[row]
        if step.any_done:
            rows = np.flatnonzero(done)
            last = {key: value[rows] for key, value in public.items()} | core.report(rows)
            for i, row in enumerate(rows.tolist()):
                infos[row] = {key: plain(value[i]) for key, value in last.items()} | {
                    "terminal_observation": core.observation[row].copy(),
                    "TimeLimit.truncated": bool(step.truncated[row]),
                    "episode": {"r": float(self._returns[row]), "l": int(core.steps[row])},
                }
            self._restart(rows)
        return core.observation.copy(), step.reward.astype(np.float32), done, infos

    def _restart(self, rows: np.ndarray) -> None:
        self.core.reset(rows)
        self._returns[rows] = 0

    def render(self, mode: str | None = None) -> np.ndarray | None:
        return super().render()

    def get_images(self) -> Sequence[np.ndarray | None]:
        """Only the first environment is drawn."""
        return [self.render(), *[None] * (self.num_envs - 1)]

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        if attr_name == "target":
            return list(self.targets[list(self._get_indices(indices))])
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        if len(list(self._get_indices(indices))) != self.num_envs:
            raise InputError("The environments are one batch: set an attribute on all of them.")
        setattr(self, attr_name, value)

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        result = getattr(self, method_name)(*args, **kwargs)
        by_row = isinstance(result, np.ndarray) and len(result) == self.num_envs
        return [result[row] if by_row else result for row in self._get_indices(indices)]

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return [wrapper_class.__name__ == "Monitor" for _ in self._get_indices(indices)]


@compiled()
def _book(
    returns: np.ndarray, reward: np.ndarray, terminated: np.ndarray, truncated: np.ndarray
) -> np.ndarray:
    """Add to the returns, and tell which episodes have ended."""
    for row in range(len(returns)):
        returns[row] += reward[row]
    return terminated | truncated


def make_vec_env(env_id: str, n_envs: int = 1, seed: Seed = None, **env_kwargs: Any) -> QSEVecEnv:
    """`n_envs` environments of `env_id` in one native batch, for any SB3 algorithm."""
    envs = QSEVecEnv(env_id, n_envs, **env_kwargs)
    envs.seed(seed)
    return envs
