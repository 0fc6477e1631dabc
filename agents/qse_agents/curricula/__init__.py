"""Curricula: training in which the tasks change along with the policy."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from qse_gym import checks
from qse_gym.errors import InputError, InputTypeError

if TYPE_CHECKING:
    from qse_agents.policies.stored import StoredPolicy

CURRICULA = {"adversarial": "adversarial:Adversarial", "poet": "poet:Poet"}


def train(
    algorithm: str,
    env_id: str,
    *,
    curriculum: str,
    options: Mapping[str, Any] | None = None,
    **rest: Any,
) -> "StoredPolicy":
    """`qse_agents.train` under a curriculum, whose own options are in `options["curriculum"]`."""
    from qse_gym.envs.experiment import task_kind

    path = checks.choose("curriculum", curriculum, CURRICULA)
    if (kind := task_kind(env_id)) != "state":
        raise InputError(f"A curriculum picks hidden states, and {env_id} is a {kind} task.")
    if algorithm == "amortised":
        raise InputError("amortised trains on its own form of the task, and takes no curriculum.")
    others = dict(options or {})
    if not isinstance(own := others.pop("curriculum", {}), Mapping):
        raise InputTypeError("Give a curriculum's option as curriculum.NAME=VALUE.")
    cls = resolve_name(f"{__name__}.{path}")
    checks.require_keywords(own, checks.keywords_of(cls), f"option of the {curriculum} curriculum")
    return cls(**own).train(algorithm, env_id, options=others, **rest)


def flags(curriculum: str, settings: Mapping[str, Any]) -> tuple[str, ...]:
    """The words of `qse train` that ask for this curriculum."""
    pairs = (("--option", f"curriculum.{key}={value}") for key, value in settings.items())
    return ("--curriculum", curriculum, *(word for pair in pairs for word in pair))
