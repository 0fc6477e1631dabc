"""A study's file, checked and with its sweeps expanded. A mistake is reported with its key."""

import json
import math
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from qse_agents.storage import PathLike
from qse_agents.trials import MAX_EPISODES
from qse_gym import checks
from qse_gym.envs.experiment import task_kind
from qse_gym.errors import InputError

MAX_RUNS = 100_000  # Environments × agents × budgets × seeds.
CONDITIONS = ("count_law", "count_cap", "count_failures", "noise")  # The fourth panel's axis.
_STUDY_KEYS = ("name", "description", "seeds", "instances", "budgets", "environments", "agents")
_OWN_KEYS = ("id", "label", "agents", "budgets", "instances", "diagnostics")


@dataclass(frozen=True)
class AgentSpec:
    key: str  # Where the file names it.
    name: str
    label: str
    options: dict[str, Any]
    train: dict[str, Any] | None


@dataclass(frozen=True)
class Environment:
    key: str
    env_id: str
    label: str | None
    keywords: dict[str, Any]
    swept: tuple[str, ...]
    agents: list[AgentSpec]
    budgets: list[int | None]  # Rising. None: the environment's default.
    instances: int  # For each seed.
    diagnostics: int  # How many of them are traced.


@dataclass(frozen=True)
class Design:
    name: str
    description: str
    seeds: list[int]
    agents: list[AgentSpec]
    environments: list[Environment]


@contextmanager
def at(key: str) -> Iterator[None]:
    """Put `key` in front of a refusal."""
    try:
        yield
    except (ValueError, TypeError, OSError) as error:
        raise InputError(f"{key}: {error}") from error


def read_config(path: PathLike) -> dict[str, Any]:
    with at(str(path)):
        return tomllib.loads(Path(path).read_text("utf-8-sig"))


def parse(config: Mapping[str, Any]) -> Design:
    checks.require_keywords(config, _STUDY_KEYS, "key")
    seeds = _numbers("seeds", config.get("seeds", [0]), 0, 2**53)
    agents = [_agent_spec(key, table) for key, table in _tables(config, "agents")]
    _require_distinct("agents", [spec.label for spec in agents], " Give each its own label.")
    shared = {
        "instances": checks.whole("instances", config.get("instances", 50), 1, MAX_EPISODES),
        "budgets": _budgets(config.get("budgets")),
    }
    environments: list[Environment] = []
    runs = 0
    for key, table in _tables(config, "environments"):
        with at(key):
            for environment in _environments(key, shared | table, agents):
                runs += len(environment.agents) * len(environment.budgets) * len(seeds)
                if runs > MAX_RUNS:
                    raise InputError(f"The study is past the limit of {MAX_RUNS:,} evaluations.")
                environments.append(environment)
    name, description = config.get("name", "Study"), config.get("description", "")
    return Design(
        _typed("name", name), _typed("description", description), seeds, agents, environments
    )


def _typed(key: str, value: Any, kind: type = str) -> Any:
    if not isinstance(value, kind):
        wanted = {"str": "text", "dict": "a table", "list": "a list"}[kind.__name__]
        found = "it is missing" if value is None else f"got {value!r}"
        raise InputError(f"{key} must be {wanted}; {found}.")
    return value


def _require_distinct(key: str, values: list[Any], advice: str = "") -> None:
    if not values:
        raise InputError(f"{key} is empty.")
    seen = set()
    for text in (json.dumps(value, sort_keys=True, ensure_ascii=False) for value in values):
        if text in seen:
            raise InputError(f"{key} holds {text} twice.{advice}")
        seen.add(text)


def _numbers(key: str, values: Any, low: int, high: float) -> list[int]:
    numbers = [checks.whole(key, value, low, high) for value in _typed(key, values, list)]
    _require_distinct(key, numbers)
    return numbers


def _budgets(values: Any) -> list[int] | None:
    return None if values is None else sorted(_numbers("budgets", values, 1, checks.MAX_SHOTS))


def _tables(config: Mapping[str, Any], name: str) -> Iterator[tuple[str, dict[str, Any]]]:
    tables = config.get(name)
    if not isinstance(tables, list) or not tables:
        raise InputError(f"{name}: a study needs one or more [[{name}]] tables.")
    for number, table in enumerate(tables, 1):
        key = f"[[{name}]] {number}"
        for inner, value in _typed(key, table, dict).items():
            with at(f"{key}: {inner}"):
                json.dumps(value, allow_nan=False)
        yield key, table


def _agent_spec(key: str, table: dict[str, Any]) -> AgentSpec:
    with at(key):
        checks.require_keywords(table, ("name", "label", "options", "train"), "key")
        name, options = _typed("name", table.get("name")), table.get("options", {})
        train = _typed("train", table["train"], dict) if "train" in table else None
        label = _typed("label", table.get("label", name))
        return AgentSpec(key, name, label, _typed("options", options, dict), train)


def _environments(
    key: str, table: dict[str, Any], agents: list[AgentSpec]
) -> Iterator[Environment]:
    env_id = _typed("id", table.get("id")).removeprefix("qse_gym:")
    with at("id"):
        kind = task_kind(env_id)
    if "shots" in table:
        raise InputError("shots: give the budgets as a list, such as budgets = [100_000].")
    by_label = {spec.label: spec for spec in agents}
    _require_distinct("agents", labels := _typed("agents", table.get("agents", [*by_label]), list))
    chosen = [checks.choose("entry of agents", label, by_label) for label in labels]
    instances = checks.whole("instances", table["instances"], 1, MAX_EPISODES)
    traced = checks.whole("diagnostics", table.get("diagnostics", 0), 0, min(instances, 1000))
    if traced and kind != "state":
        raise InputError(f"diagnostics apply to state tasks, and {env_id} is a {kind} task.")
    label = _typed("label", table["label"]) if "label" in table else None
    budgets: list[Any] = _budgets(table["budgets"]) or [None]
    fixed = {name: value for name, value in table.items() if name not in _OWN_KEYS}
    swept = {name: values for name, values in fixed.items() if isinstance(values, list)}
    for name, values in swept.items():
        _require_distinct(name, values, " A list is swept; put it in another to pass it whole.")
    if math.prod(map(len, swept.values())) > MAX_RUNS:
        raise InputError(f"Its lists multiply past the limit of {MAX_RUNS:,} evaluations.")
    for choice in product(*swept.values()):
        keywords = fixed | dict(zip(swept, choice, strict=True))
        yield Environment(
            key, env_id, label, keywords, tuple(swept), chosen, budgets, instances, traced
        )
