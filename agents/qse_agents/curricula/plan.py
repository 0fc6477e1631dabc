"""What the curricula share: their words in a command, and the head of their log."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar

import torch
from stable_baselines3.common.callbacks import BaseCallback

from qse_agents.policies.recipe import Recipe
from qse_agents.policies.stored import StoredPolicy
from qse_agents.policies.training import train
from qse_agents.policies.training_env import TrainingEnv

LOG = "curriculum.json"


def flags(curriculum: str, settings: Mapping[str, Any]) -> tuple[str, ...]:
    """The words of `qse train` that ask for this curriculum."""
    given = {key: value for key, value in settings.items() if value is not None}
    pairs = (("--option", f"curriculum.{key}={value}") for key, value in given.items())
    return ("--curriculum", curriculum, *(word for pair in pairs for word in pair))


@dataclass(frozen=True)
class Plan(ABC):
    """A curriculum that acts within one run of training. A subclass's fields are its options."""

    name: ClassVar[str]

    @property
    def flags(self) -> tuple[str, ...]:
        """The words of `qse train` that ask for it."""
        return flags(self.name, asdict(self))

    def train(self, algorithm: str, env_id: str, **rest: Any) -> StoredPolicy:
        """`qse_agents.train` under this curriculum."""
        return train(algorithm, env_id, teacher=self, **rest)

    def record(self, **history: Any) -> dict[str, Any]:
        """The content of its log."""
        return {"curriculum": self.name, "options": asdict(self), **history}

    @abstractmethod
    def attach(
        self, recipe: Recipe, envs: TrainingEnv, network: torch.nn.Module, out: Path
    ) -> BaseCallback:
        """The callback that runs it. Refuses a task that it cannot teach."""
