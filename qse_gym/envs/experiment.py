"""A batch of hidden instances with their meter and streams: all that an agent must not hold."""

from collections.abc import Iterable, Sequence
from pkgutil import resolve_name
from typing import Any

import numpy as np

from qse_gym import checks
from qse_gym.catalog import ENVIRONMENTS, Entry
from qse_gym.devices.readings import Meter
from qse_gym.sampling.streams import seed_words
from qse_gym.tasks.base import Task


def _entry(env_id: str) -> Entry:
    return checks.choose("environment id", str(env_id).removeprefix("qse_gym:"), ENVIRONMENTS)


def task_kind(env_id: str) -> str:
    return _entry(env_id).kind


def task_class(env_id: str) -> type[Task]:
    return resolve_name(f"qse_gym.tasks.{_entry(env_id).task}")


def make_task(env_id: str, size: int, keywords: dict[str, Any], others: Iterable[str] = ()) -> Task:
    """The task of `env_id`. A mistyped keyword is matched against its own and `others`."""
    cls: Any = task_class(env_id)
    checks.require_keywords(keywords, [*checks.options_of(cls), *others])
    return cls(size, **keywords)


class Experiment:
    def __init__(self, task: Task, size: int) -> None:
        self.task = task
        self.meter = Meter(size, task.brief.shots)
        self.instance_streams = np.zeros(size, np.uint64)
        self.control_streams = np.zeros(size, np.uint64)

    def seed(self, rows: np.ndarray, seeds: Sequence[int]) -> None:
        words = np.array([seed_words(checks.whole("seed", seed, 0)) for seed in seeds]).T
        self.instance_streams[rows] = words[0]
        self.meter.streams[rows] = words[1]
        self.control_streams[rows] = words[2]

    def reset(self, rows: np.ndarray) -> None:
        self.task.reset(rows, self.instance_streams)
        self.meter.used[rows] = 0
