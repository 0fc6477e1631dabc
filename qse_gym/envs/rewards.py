"""Rewards. Each is a function of what a laboratory could measure in a step."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qse_gym import checks
from qse_gym.devices.readings import Readings


class Outcome(NamedTuple):
    """One environment's step, as a user's reward function gets it."""

    counts: np.ndarray  # As in info["counts"].
    score: float  # Successes per failure: the mean count.
    shots: int  # What this step cost.
    progress: float  # The default reward.


Reward = Callable[[Readings, np.ndarray], np.ndarray]  # (readings, changes in level) -> [R]


def telescoping(readings: Readings, changes: np.ndarray) -> np.ndarray:
    """The change in the running mean of log(1 + count): the return is its final value."""
    return changes


@dataclass(frozen=True)
class CountReward:
    """C / C_target. Its sum is nearly the same for every agent that spends the budget."""

    target: float

    def __call__(self, readings: Readings, changes: np.ndarray) -> np.ndarray:
        return readings.score.mean(axis=1) / self.target


@dataclass(frozen=True)
class UserReward:
    function: Callable[[Outcome], float]

    def __call__(self, readings: Readings, changes: np.ndarray) -> np.ndarray:
        rewards = np.empty(len(changes))
        for i, change in enumerate(changes.tolist()):
            score, shots = float(readings.score[i].mean()), int(readings.shots[i].sum())
            value = self.function(Outcome(readings.counts[i].flatten(), score, shots, change))
            rewards[i] = checks.real("The reward function's result", value)
        return rewards


def make_reward(reward: str | Callable[[Outcome], float], count_target: float) -> Reward:
    if callable(reward):
        return UserReward(reward)
    table: dict[str, Reward] = {
        "telescoping": telescoping,
        "count": CountReward(checks.real("count_target", count_target, 1e-12)),
    }
    return checks.choose("reward", reward, table)
