"""From a name to an agent."""

import os
import sys
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from qse_agents.agent import Agent, PolicyAgent
from qse_agents.catalog import OPTIMISERS, POLICIES
from qse_agents.presets import preset
from qse_gym import checks
from qse_gym.catalog import ENVIRONMENTS
from qse_gym.envs.experiment import task_kind
from qse_gym.errors import InputError, InputTypeError


def make_agent(agent: Any, kind: str = "state", **options: Any) -> Agent:
    """An agent for tasks of `kind`, with `options` in place of its preset's values.

    `agent` is a name from `qse list`, "module:attribute", a folder from `qse train`, an `Agent`,
    or any object with `predict`. An id in place of the kind also selects the preset tuned for it.
    """
    tables = [kind]
    if kind not in {entry.kind for entry in ENVIRONMENTS.values()} and "-v" in kind:
        tables = [task_kind(kind), kind.removeprefix("qse_gym:")]
    kind = tables[0]
    if isinstance(agent, str) and agent in OPTIMISERS:
        classes = OPTIMISERS[agent].classes
        if (path := classes.get(kind, classes.get("any"))) is None:
            raise InputError(f"{agent!r} solves {' and '.join(classes)} tasks, not {kind} tasks.")
        cls = resolve_name(f"qse_agents.{path}")
        checks.require_keywords(options, checks.keywords_of(cls), f"option of {agent}")
        return cls(**preset(agent, *tables) | options)
    if isinstance(agent, str | os.PathLike):
        if agent in POLICIES or Path(agent).is_dir():
            from qse_agents.policies.stored import ShippedPolicy, StoredPolicy

            checks.require_keywords(options, (), "option of a trained policy")
            return ShippedPolicy(str(agent), kind) if agent in POLICIES else StoredPolicy(agent)
        if ":" not in str(agent):
            raise InputError(checks.unknown("agent", str(agent), [*OPTIMISERS, *POLICIES]))
        agent = _imported(str(agent))
    if isinstance(agent, type) or (callable(agent) and not _is_agent(agent)):
        agent, options = agent(**options), {}
    checks.require_keywords(options, (), "option of a ready-made agent")
    if not _is_agent(agent):
        raise InputTypeError(
            f"An agent needs run(lab, rng) or predict(observations); got {agent!r}."
        )
    return agent if isinstance(agent, Agent) else PolicyAgent(agent)


def _is_agent(candidate: Any) -> bool:
    return isinstance(candidate, Agent) or hasattr(candidate, "predict")


def _imported(path: str) -> Any:
    if (here := os.getcwd()) not in sys.path:  # A console script does not look there by itself.
        sys.path.append(here)
    try:
        return resolve_name(path)
    except (ImportError, AttributeError) as error:
        raise InputError(f"Cannot import the agent {path!r}: {error}.") from error
