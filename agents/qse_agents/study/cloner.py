"""A study of `kind = "cloner"`: the experiment's table and figures, then agents at equal pairs."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from qse_agents.storage import atomic, require_fresh, write_record
from qse_agents.study.cloner_paper import Training, train_and_test
from qse_agents.study.report import cloner_figures
from qse_agents.study.statistics import bootstrap_interval
from qse_agents.trials import MAX_EPISODES, evaluate, prepare
from qse_agents.zoo import make_agent
from qse_gym import checks
from qse_gym.envs.experiment import make_task, task_kind
from qse_gym.envs.lab import Lab, Referee
from qse_gym.errors import InputError
from qse_gym.physics import cloner, cloning
from qse_gym.sampling.streams import episode_seeds

TOLERANCE = 0.013  # The experiment's fidelities lay at most this far below the bound.
_CLONER = "QSE-Cloner-v0"
_DEFAULTS = {"kind": "cloner", "seed": 2027, "seeds": 200, "device": {}, "compare": []}
_DEVICE_KEYS = [
    "pairs_per_evaluation",
    "offset_deg",
    "visibility",
    "phase_deg",
    "loss",
    "efficiency",
    "dark_counts",
]
_EVALUATIONS = {2: 40, 3: 60}
_PAPER = {  # Table 1 of the experiment, by the number of angles.
    2: ["28.59", "17.11", "45 (fixed)", "40", "0.840 ± 0.033", "0.843 ± 0.046", "", ""],
    3: ["27.44", "21.68", "41.49", "60", "0.849 ± 0.040", "0.853 ± 0.022", "", ""],
}
_ROWS = ("φ", "θ", "ω", "Evaluations", "Test F1", "Test F2", "True F1", "True F2")


class Untrained:
    """The agent `start`: it measures nothing, and so is scored at the starting point."""

    def run(self, lab: Lab, rng: np.random.Generator) -> None:
        lab.submit(lab.brief.start)


def run(config: dict, out: Path) -> None:
    """Print the tables, and write report.md, results.json, figure2.png and figure3.png to `out`."""
    config = _checked(config)
    require_fresh(out)
    out.mkdir(parents=True, exist_ok=True)
    seeds = episode_seeds(config["seed"], config["seeds"])
    trainings = {
        d: [train_and_test(seed, d, evaluations, **config["device"]) for seed in seeds]
        for d, evaluations in _EVALUATIONS.items()
    }
    flawless = train_and_test(seeds[0], 2, 40, offset_deg=0, pairs_per_evaluation=10**9)
    panels = {"No offsets, no shot noise": flawless, "Hidden offsets, shot noise": trainings[2][0]}
    curves = {f"{d} angles": runs[0] for d, runs in trainings.items()}
    for name, figure in (
        ("figure2.png", cloner_figures.simplexes_on_cost(panels)),
        ("figure3.png", cloner_figures.training_curves(curves)),
    ):
        with atomic(out / name) as scratch:
            figure.savefig(scratch)
    sections, results = [_table_one(trainings)], []
    print(sections[0], flush=True)
    for group in config["compare"]:
        results.append(_compare(group, config["seed"], seeds))
        sections.append(_comparison_table(group, results[-1]))
        print(sections[-1], flush=True)
    with atomic(out / "report.md") as scratch:
        figures = "![Figure 2](figure2.png)\n\n![Figure 3](figure3.png)\n"
        scratch.write_text("\n".join([*sections, figures]), "utf-8")
    paper = {d: [_summary(one).tolist() for one in runs] for d, runs in trainings.items()}
    content = {"config": config, "nelder_mead": paper, "compare": results}
    write_record(out / "results.json", "cloner-study", 1, content)
    print(f"Saved the report, its figures and results.json in {out}")


def _checked(config: Mapping[str, Any]) -> dict[str, Any]:
    """The configuration with its defaults. Every agent is fitted to its task before any runs."""
    checks.require_keywords(config, _DEFAULTS, "key of a cloner study")
    full: dict[str, Any] = _DEFAULTS | {**config}
    full["seed"] = checks.whole("seed", full["seed"], 0)
    full["seeds"] = checks.whole("seeds", full["seeds"], 1, MAX_EPISODES)
    _require("device", full["device"], dict, "a table")
    checks.require_keywords(full["device"], _DEVICE_KEYS, "key of [device]")
    make_task(_CLONER, 1, full["device"])
    _require("compare", full["compare"], list, "a list of [[compare]] tables")
    groups = []
    for given in full["compare"]:
        _require("Each [[compare]]", given, dict, "a table")
        checks.require_keywords(given, ("id", "agents", "keywords"), "key of [[compare]]")
        group = {"id": _CLONER, "keywords": {}, "agents": None} | given
        _require("id", group["id"], str, "text")
        _require("keywords", group["keywords"], dict, "a table")
        _require("agents", group["agents"], list, "a list of names")
        for name in group["agents"]:
            _require("An agent", name, str, "a name")
            prepare(group["id"], _agent(name, group["id"]), group["keywords"])
        groups.append(group)
    return full | {"compare": groups}


def _require(name: str, value: object, kind: type, described: str) -> None:
    if not isinstance(value, kind):
        raise InputError(f"{name} must be {described}, got {value!r}.")


def _agent(name: str, env_id: str) -> Any:
    if ":" in name:
        raise InputError(f"A cloner study imports no code; name a built-in agent, not {name!r}.")
    return Untrained() if name == "start" else make_agent(name, task_kind(env_id))


def _summary(training: Training) -> np.ndarray:
    """φ, θ, ω, evaluations, each clone's test mean and deviation, and the true fidelities."""
    angles = np.append(np.degrees(training.angles), cloner.OPTIMUM_DEG[2])[:3]
    test = np.stack([training.tested.mean(0), training.tested.std(0, ddof=1)], axis=1).ravel()
    return np.concatenate([angles, [len(training.costs)], test, training.fidelities])


def _table_one(trainings: Mapping[int, Sequence[Training]]) -> str:
    header, columns = [""], [list(_ROWS)]
    for d, runs in trainings.items():
        header += [f"Paper, {d} angles", "Ours, first seed", "Ours, median seed"]
        ranked = sorted(runs, key=lambda training: min(training.fidelities))
        columns.append(_PAPER[d])
        for s in map(_summary, (runs[0], ranked[len(ranked) // 2])):
            tests = [f"{s[i]:.3f} ± {s[i + 1]:.3f}" for i in (4, 6)]
            true = [f"{f:.3f}" for f in s[8:]]
            columns.append([*(f"{angle:.2f}" for angle in s[:3]), f"{s[3]:.0f}", *tests, *true])
    return _markdown("Table 1: Nelder-Mead", header, list(zip(*columns, strict=True)))


def _compare(group: Mapping[str, Any], seed: int, seeds: Sequence[int]) -> dict[str, Any]:
    env_id, keywords, agents = group["id"], group["keywords"], {}
    for name in group["agents"]:
        result = evaluate(env_id, _agent(name, env_id), episodes=len(seeds), seed=seed, **keywords)
        agents[name] = [episode.report | {"error": episode.error} for episode in result.episodes]
    referee, floors = Referee(env_id, **keywords), []
    task: Any = referee.task
    for one in seeds if task.brief.kind == "cloner" else ():
        lab, d = referee.open(one), task.brief.n_angles
        lab.submit(np.radians(cloning.best_setting(task.targets[0], task.model.asymmetry, d)[:d]))
        floors.append(referee.score().error)
    return {"metric": task.metric, "shots": task.brief.shots, "floors": floors, "agents": agents}


def _comparison_table(group: Mapping[str, Any], result: Mapping[str, Any]) -> str:
    header = ["Agent", f"Median {result['metric'].replace('_', ' ')}", "95% interval"]
    if floors := result["floors"]:
        header += [f"Within {TOLERANCE} of the bound", "Of the device's best"]
    rows = []
    for name, episodes in result["agents"].items():
        errors = np.array([episode["error"] for episode in episodes])
        interval = "{:.4f} to {:.4f}".format(*bootstrap_interval(errors))
        rows.append([name, f"{np.median(errors):.4f}", interval])
        for gaps in (errors, errors - floors) if floors else ():
            rows[-1].append(f"{np.mean(gaps <= TOLERANCE):.1%}")
    settings = "".join(f", {key}={value}" for key, value in group["keywords"].items())
    return _markdown(f"{group['id']}{settings}: {result['shots']:,} shots", header, rows)


def _markdown(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    cells = [[cell.replace("|", r"\|") for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    lines = ("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in cells)
    return f"## {title}\n\n" + "\n".join(lines) + "\n"
