"""The vector environment of training: a batch for each condition, with a count of shots and time.

The rewards are the environment's own.
"""

import time
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from qse_agents.policies.recipe import Recipe
from qse_gym.envs.core import Episodes
from qse_gym.errors import InputError
from qse_gym.sb3 import QSEVecEnv


def conditions_of(recipe: Recipe) -> list[dict[str, Any]]:
    """The keywords of each condition. A keyword that the recipe sets is the same in all."""
    keywords = recipe.env_keywords
    listed: Sequence[Mapping[str, Any]] = recipe.options.get("conditions", ())
    if "backend" in keywords:  # A device brings its own noise, and its shots are not free.
        return [keywords]
    own = [{key: each[key] for key in each if key not in keywords} for each in listed]
    return [each | keywords for each in own] if any(own) else [keywords]


class TrainingEnv(VecEnv):
    """Shares the recipe's `n_envs` environments evenly among its conditions."""

    def __init__(self, recipe: Recipe) -> None:
        size = recipe.options["n_envs"]
        conditions = conditions_of(recipe)[:size]
        self._rows = np.array_split(np.arange(size), len(conditions))
        self.parts = [
            QSEVecEnv(recipe.env_id, len(rows), step_info=False, **keywords)
            for rows, keywords in zip(self._rows, conditions, strict=True)
        ]
        first = self.parts[0]
        if any(part.observation_space != first.observation_space for part in self.parts):
            raise InputError("All conditions must have the same number of angles.")
        super().__init__(size, first.observation_space, first.action_space)
        self.seconds, self._shots = 0.0, 0
        self.last_errors: deque[float] = deque(maxlen=size)  # Of the latest episodes to end.

    @property
    def cores(self) -> list[Episodes]:
        """The episodes of each condition."""
        return [part.core for part in self.parts]

    @property
    def shots(self) -> int:
        """All shots that were charged so far."""
        return self._shots + sum(int(core.meter.used.sum()) for core in self.cores)

    def charge(self, shots: int, seconds: float) -> None:
        """Count what a learner has spent on the task without stepping it."""
        self._shots, self.seconds = self._shots + shots, self.seconds + seconds

    def seed(self, seed: Any = None) -> Sequence[int | None]:
        """Seed the next `reset`, from a list with a seed for each environment."""
        for part, rows in zip(self.parts, self._rows, strict=True):
            part.seed([seed[row] for row in rows])
        return seed

    def reset(self) -> np.ndarray:
        self._shots = self.shots
        return np.concatenate([part.reset() for part in self.parts])

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        start, parts = time.process_time(), zip(self.parts, self._rows, strict=True)
        *arrays, lists = zip(*(part.step(self._actions[rows]) for part, rows in parts), strict=True)
        observations, rewards, done = map(np.concatenate, arrays)
        infos = [info for some in lists for info in some]
        if ended := [infos[row] for row in np.flatnonzero(done)]:
            self._shots += sum(int(info["shots_used"]) for info in ended)
            metric = self.cores[0].task.metric
            self.last_errors.extend(float(info[metric]) for info in ended)
        self.seconds += time.process_time() - start
        return observations, rewards, done, infos

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [value for part in self.parts for value in part.get_attr(attr_name)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        for part in self.parts:
            part.set_attr(attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> list:
        return [one for part in self.parts for one in part.env_method(method_name, *args, **kwargs)]

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return [one for part in self.parts for one in part.env_is_wrapped(wrapper_class)]

    def close(self) -> None:
        for part in self.parts:
            part.close()
