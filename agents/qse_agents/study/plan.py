"""From a study's design to its jobs. Every agent is fitted to every task before any work starts."""

import hashlib
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qse_agents.catalog import OPTIMISERS, POLICIES
from qse_agents.presets import PRESETS, preset
from qse_agents.storage import package_versions
from qse_agents.study.design import CONDITIONS, AgentSpec, Design, Environment, at, parse
from qse_agents.study.jobs import Job, file_digests
from qse_agents.study.results import CELL
from qse_agents.study.runner import with_needs
from qse_agents.trials import prepare
from qse_agents.zoo import make_agent
from qse_gym.envs.core import Episodes
from qse_gym.envs.experiment import task_kind
from qse_gym.errors import InputError
from qse_gym.tasks.base import Brief

_WORK = "qse_agents.study.work"


@dataclass(frozen=True)
class StudyPlan:
    config: dict[str, Any]
    design: Design
    runs: list[dict[str, Any]]  # One for each cell and seed: what it is, and its jobs' ids.
    jobs: list[Job]


def make_plan(config: Mapping[str, Any]) -> StudyPlan:
    design = parse(config)
    runs: dict[tuple, dict[str, Any]] = {}
    jobs: list[Job] = []
    for env, setting in zip(design.environments, _settings(design.environments), strict=True):
        for spec in env.agents:
            with at(f"{env.key} ({env.env_id}) with {spec.key} ({spec.label})"):
                for run, own in _runs(env, setting, spec, design.seeds):
                    place = tuple(run[name] for name in (*CELL, "seed"))
                    if runs.setdefault(place, run) is not run:
                        raise InputError("An earlier table fills the same cell. Give it a label.")
                    jobs += own
    return StudyPlan(dict(config), design, list(runs.values()), with_needs(jobs))


def _text(keywords: Mapping[str, Any]) -> list[str]:
    return [
        ", ".join(_text(value)) if isinstance(value, dict) else f"{key}={value}"
        for key, value in keywords.items()
    ]


def _settings(environments: list[Environment]) -> Iterator[str]:
    """A name for each environment, apart from its size and condition: only what tells it apart."""
    seen: dict[tuple[str, str], set[str]] = {}
    unlabelled = [env for env in environments if env.label is None]
    for key in {key for env in unlabelled for key in env.keywords}:
        for env in unlabelled:
            seen.setdefault((env.env_id, key), set()).add(repr(env.keywords.get(key)))
    for env in environments:
        shown = {
            key: value
            for key, value in env.keywords.items()
            if key not in (*CONDITIONS, "n_qubits")
            and (key in env.swept or (env.label is None and len(seen[env.env_id, key]) > 1))
        }
        yield ", ".join([env.env_id if env.label is None else env.label, *_text(shown)])


def _condition(keywords: Mapping[str, Any]) -> dict[str, Any]:
    given = (key for key in CONDITIONS if keywords.get(key))
    return {key: keywords[key] for key in given if keywords[key] != "geometric"}


def _runs(
    env: Environment, setting: str, spec: AgentSpec, seeds: list[int]
) -> Iterator[tuple[dict[str, Any], list[Job]]]:
    keywords, files = _pinned(env.keywords)
    condition = ", ".join(_text(_condition(keywords))).removeprefix("count_law=")
    agent, source = _source(spec, task_kind(env.env_id))
    fingerprint = {"version": package_versions()["qse-gym"], "agent": source, "files": files}
    for budget in env.budgets:
        given = keywords | ({"shots": budget} if budget else {})
        trainings: dict[int, Job] = {}
        if spec.train is None:
            solver = make_agent(agent, task_kind(env.env_id), **spec.options)
            brief = prepare(env.env_id, solver, given)[0].brief
        else:
            brief, trainings = _trainings(env.env_id, given, spec, seeds)
        if env.diagnostics and brief.model.ansatz == "gates":
            raise InputError("diagnostics follow angles, and this agent builds gates.")
        size = getattr(brief.model, "n_qubits", None)
        cell = dict(zip(CELL, (setting, condition, size, brief.shots, spec.label), strict=True))
        parts = (setting, condition, size and f"n={size}", f"{brief.shots:,} shots")
        arguments = {
            "agent": agent,
            "options": {} if trainings else spec.options,
            "env_id": env.env_id,
            "keywords": given,
        }
        traced = env.diagnostics if budget == env.budgets[-1] else 0
        for seed in seeds:
            own = {"train": trainings[seed]} if trainings else {}
            for work, count in (("evaluate", env.instances), ("diagnose", traced)):
                if count:
                    own[work] = Job(
                        f"{_WORK}:{work}",
                        arguments | {"seed": seed, "instances": count},
                        {"trained": own["train"]} if trainings else {},
                        f"{work} {spec.label} on {', '.join(filter(None, parts))}, seed {seed}",
                        fingerprint,
                    )
            ids = {work: job.id for work, job in own.items()}
            yield cell | {"seed": seed, "env_id": env.env_id, "jobs": ids}, list(own.values())


def _hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _pinned(keywords: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """The keywords with a target's path made absolute, and the hash of that file."""
    target = keywords.get("target")
    if not isinstance(target, str) or not Path(target).is_file():
        return dict(keywords), {}
    return {**keywords, "target": str(Path(target).absolute())}, {"target": _hash(Path(target))}


def _source(spec: AgentSpec, kind: str) -> tuple[str, Any]:
    """The agent's name for a worker, and what stands behind it: an edit there makes new jobs."""
    name = spec.name
    if spec.train is not None:
        return name, None
    if name in OPTIMISERS:
        return name, preset(name, kind)
    if name in POLICIES:
        return name, [file_digests(path) for path in sorted(PRESETS.glob(f"policies/{name}.*"))]
    if Path(name).is_dir():
        return str(Path(name).absolute()), file_digests(Path(name))
    make_agent(name, kind, **spec.options)  # Imports it, or says what is wrong.
    file = getattr(sys.modules[name.partition(":")[0]], "__file__", None)
    return name, file and _hash(Path(file))


def _trainings(
    env_id: str, given: dict[str, Any], spec: AgentSpec, seeds: list[int]
) -> tuple[Brief, dict[int, Job]]:
    """The brief of the task that the policy is scored on, and its training for each seed."""
    from qse_agents.policies.recipe import Recipe

    own = dict(spec.train or {})
    steps, elsewhere = own.pop("steps", None), own.pop("id", None)
    with at("train"):
        keywords, files = _pinned((_condition(given) if elsewhere else given) | own)
        recipe = Recipe.resolve(spec.name, elsewhere or env_id, keywords, steps, 0, spec.options)
        home = Episodes(recipe.env_id, 1, **recipe.keywords).brief
        shape = recipe.shape(home)
    if "max_steps" in given:
        raise InputError("max_steps belongs in train: an evaluation spends all the shots.")
    full: dict[str, Any] = given | {"control": shape.control}
    brief = Episodes(env_id, 1, **full).brief
    if brief.kind != home.kind or (shape.dense and brief.n_angles != home.n_angles):
        raise InputError(f"train: a policy from that {recipe.env_id} does not fit this task.")
    for key, value in (("control", shape.control), ("runs_per_step", home.runs)):
        if given.get(key, value) != value:
            raise InputError(f"{key} is {given[key]!r} here, and {value!r} in train.")
    place = ", ".join([recipe.env_id, *_text(keywords)])
    return brief, {
        seed: Job(
            f"{_WORK}:train",
            vars(recipe) | {"seed": seed},
            label=f"train {spec.label} on {place}, seed {seed}",
            fingerprint={"version": package_versions()["qse-gym"], "files": files},
        )
        for seed in seeds
    }
