"""All that determines a training run."""

from __future__ import annotations

import json
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

from qse_agents.catalog import OPTIMISERS, POLICIES
from qse_agents.presets import preset
from qse_gym import checks
from qse_gym.envs.experiment import task_kind
from qse_gym.errors import InputError
from qse_gym.tasks.base import Brief

if TYPE_CHECKING:
    from qse_agents.policies.network import Shape


_RANGES: dict[str, Any] = {
    **dict.fromkeys(("n_envs", "n_steps", "n_epochs", "horizon"), (checks.whole, 1, 10**6)),
    **dict.fromkeys(("batch_size", "popsize"), (checks.whole, 2, 10**7)),
    **dict.fromkeys(("hidden", "history"), (checks.whole, 1, 2048)),
    **dict.fromkeys(("gamma", "gae_lambda", "clip_range", "learning_rate"), (checks.real, 0, 1)),
    **dict.fromkeys(("ent_coef", "vf_coef", "sigma"), (checks.real, 0, 100)),
    "log_std": (checks.real, -10, 2),
}


@dataclass(frozen=True)
class Recipe:
    algorithm: str
    env_id: str
    keywords: dict[str, Any]  # The environment's.
    steps: int
    seed: int
    options: dict[str, Any]  # The preset's values, with the user's over them.

    @classmethod
    def resolve(
        cls,
        algorithm: str,
        env_id: str,
        keywords: Mapping[str, Any],
        steps: int | None = None,
        seed: int = 0,
        options: Mapping[str, Any] | None = None,
    ) -> Recipe:
        """Fill in the rest from presets/train: the tables [any], [KIND] and [CONTROL], in turn."""
        if algorithm in OPTIMISERS:
            raise InputError(
                f"{algorithm!r} learns within each episode and needs no training. "
                f"Use: qse run {env_id} --agent {algorithm}"
            )
        checks.one_of("algorithm", algorithm, POLICIES)
        tables = (task_kind(env_id), str(keywords.get("control")))
        values = preset("train/defaults", *tables) | preset(f"train/{algorithm}", *tables)
        defaults = values.pop("keywords")
        checks.require_keywords(options or (), values, f"option of {algorithm}")
        if any(keywords.get(key) for key in ("reward", "noise", "backend")):
            # A check would replace that reward, advance a drift, or spend a device's shots.
            values["check_runs"] = 0
        values |= options or {}
        for name, (check, *bounds) in _RANGES.items():
            if name in values:
                values[name] = check(name, values[name], *bounds)
        checks.one_of("memory", values["memory"], ("none", "lstm", "attention"))
        preset_steps = values.pop("steps")
        steps = checks.whole("steps", preset_steps if steps is None else steps)
        seed = checks.whole("seed", seed, 0, 2**53)
        env_id = env_id.removeprefix("qse_gym:")
        return cls(algorithm, env_id, defaults | dict(keywords), steps, seed, values)

    def settings_of(self, method: Any) -> dict[str, Any]:
        """The options that SB3's `method` takes, with a learning rate that falls linearly."""
        own = {key: self.options[key] for key in checks.keywords_of(method) if key in self.options}
        rate = own["learning_rate"]
        return own | {"learning_rate": lambda remaining: rate * max(remaining, 0.02)}

    def shape(self, brief: Brief) -> Shape:
        from qse_agents.policies.network import GLOBAL_ACTIONS, Shape

        control = checks.one_of(
            f"control for {self.algorithm}", self.keywords["control"], GLOBAL_ACTIONS
        )
        own = {f.name: self.options[f.name] for f in fields(Shape) if f.name in self.options}
        return Shape(control, brief.n_angles, brief.width, **own)


def training_command(
    algorithm: str,
    env_id: str,
    keywords: Mapping[str, Any],
    options: Mapping[str, Any] | None = None,
    *more: str,
) -> str:
    """The shell command that trains such a policy."""
    words = ["qse", "train", algorithm, env_id]
    for flag, pairs in (("--set", keywords), ("--option", options or {})):
        for key, value in pairs.items():
            text = value if isinstance(value, str) else json.dumps(value, default=describe)
            words += [flag, f"{key}={text}"]
    return shlex.join([*words, *more])


def describe(value: object) -> str:
    """What a record holds in place of a keyword that JSON cannot, such as a circuit."""
    return f"<python {type(value).__name__}>"
