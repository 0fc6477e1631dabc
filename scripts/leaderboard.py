"""Score every agent at equal shots on held-out instances, and rewrite docs/leaderboard.md.

The suite's part also rewrites the anchors of `qse bench`, and its picture. Results are kept in
runs/leaderboard, so an interrupted run resumes. Remove that folder to score changed agents afresh.
"""

import argparse
import itertools
import json
from pathlib import Path

import numpy as np

from qse_agents import PolicyAgent, benchmark, evaluate
from qse_agents.benchmark import REFERENCE, UNMEASURED, Benchmark
from qse_agents.catalog import POLICIES, optimisers_for
from qse_agents.progress import progress_bar
from qse_agents.study.jobs import Job, Store
from qse_agents.study.runner import run_jobs
from qse_agents.study.statistics import bootstrap_interval
from qse_agents.threads import one_thread
from qse_gym.catalog import SUITE
from qse_gym.errors import InputError

ROOT = Path(__file__).parents[1]
SEED, TUNING_SEED, INSTANCES = 2027, 11, 100
STOCK_PPO, STOCK_STEPS = "stock PPO", 1_000_000
SUITE_ENTRANTS = (
    *(REFERENCE, "mle", "amortised", "recurrent-ppo", STOCK_PPO),
    *("es", "cmaes", "spsa", "ssml", "scripted", UNMEASURED),
)
W_STATE = [0, 3**-0.5, 3**-0.5, 0, 3**-0.5, 0, 0, 0]
TASKS = {
    "GHZ": ("QSE-GHZ-v0", {}),
    "Dicke": ("QSE-Dicke-v0", {}),
    "Squeezed": ("QSE-Squeezed-v0", {}),
    "Haar": ("QSE-Haar-v0", {}),
    "Custom": ("QSE-Custom-v0", {"target": W_STATE, "spread": 0.4}),
}
ENTRANTS = {
    **{
        name: (name, {}) for name in (*optimisers_for("state"), *POLICIES) if name != "maskable-ppo"
    },
    **{
        f"{name}, angles": (name, {"control": "angles"})
        for name in ("ppo", "a2c", "recurrent-ppo", "transformer")
    },
    "mle, bitstrings": ("mle", {"readout": "bitstring"}),
}
SIZES = (3, 4, 5)
GRID = list(itertools.product((0.03, 0.06, 0.12, 0.25, 0.5), (0.5, 1, 2, 4, 8, 16)))  # (radius, η)


class Fixed:
    """The ES control, held at one radius and rate."""

    def __init__(self, radius: float, rate: float) -> None:
        from qse_gym.envs.controls.es import RADII, RATES

        ranges = ((radius, RADII), (rate, RATES))
        self.action = [np.interp(np.log(x), np.log(ends), (-1, 1)) for x, ends in ranges]

    def predict(self, observations: np.ndarray) -> np.ndarray:
        return np.tile(self.action, (len(observations), 1))


def score(folder: Path, agent: str | list, env_id: str, keywords: dict, seed: int, count: int):
    solver = agent
    if not isinstance(agent, str):
        solver = PolicyAgent(Fixed(*agent), control="es", runs_per_step=2)  # As rl-es has it.
    try:
        result = evaluate(env_id, solver, episodes=count, seed=seed, **keywords)
    except InputError:  # The agent refuses this task.
        return {"errors": [], "limit": None, "bitstrings": False}
    bitstrings = result.keywords.get("readout") == "bitstring"
    return {"errors": result.errors.tolist(), "limit": result.limits[-1], "bitstrings": bitstrings}


def stock_ppo(env_id: str, steps: int, seed: int = 0, log_std: float = 0.0):
    """SB3's MLP with the README's settings, trained on `env_id`."""
    from stable_baselines3 import PPO

    from qse_gym.sb3 import make_vec_env

    envs = make_vec_env(env_id, n_envs=128, seed=seed, step_info=False)
    settings = {"n_steps": 32, "batch_size": 1024, "n_epochs": 4, "learning_rate": 1e-3}
    settings["policy_kwargs"] = {"log_std_init": log_std}
    with one_thread():
        return PPO("MlpPolicy", envs, gamma=0.9, seed=seed, **settings).learn(steps)


def suite_score(folder: Path, agent: str, env_id: str) -> dict:
    solver = stock_ppo(env_id, STOCK_STEPS) if agent == STOCK_PPO else agent
    solver = (lambda lab, rng: None) if agent == UNMEASURED else solver
    result = evaluate(env_id, solver, episodes=benchmark.INSTANCES, seed=benchmark.SEED)
    return {"errors": result.errors.tolist()}


def suite_job(agent: str, env_id: str) -> Job:
    arguments = {"agent": agent, "env_id": env_id}
    return Job("leaderboard:suite_score", arguments, label=f"{agent} on {env_id}")


def job(agent: str | tuple, env_id: str, keywords: dict, seed=SEED, count=INSTANCES) -> Job:
    arguments = dict(agent=agent, env_id=env_id, keywords=keywords, seed=seed, count=count)  # noqa: C408
    return Job("leaderboard:score", arguments, label=f"{agent} on {env_id} {keywords}")


def haar(agent: str | tuple, n_qubits: int, **how: int) -> Job:
    return job(agent, "QSE-Haar-v0", {"n_qubits": n_qubits, "shots": 10**6}, **how)


def values(jobs: dict, store: Store, workers: int | None) -> dict:
    with progress_bar("Scoring", len(jobs)) as advance:
        tally = run_jobs(jobs.values(), store, workers=workers, progress=advance)
    if tally.failed:
        raise SystemExit("\n".join(tally.failed.values()))
    return {key: store.get(one)["value"] for key, one in jobs.items()}


def short(number: float) -> str:
    return np.format_float_scientific(number, 1, unique=False, exp_digits=1).replace("e+0", "")


def median(result: dict) -> float:
    return float(np.median(result["errors"] or np.inf))


def cell(result: dict) -> str:
    if not len(errors := np.array(result["errors"])):
        return "refused"
    low, high = bootstrap_interval(errors)
    return f"**{short(median(result))}** ({short(low)} to {short(high)})"


def table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def fits(agent: str) -> list[str]:
    if agent in (STOCK_PPO, UNMEASURED):
        return list(SUITE)
    return list(benchmark.entrants(agent, SUITE, {})[0])


def suite_tables(store: Store, workers: int | None) -> list[str]:
    jobs = {(name, task): suite_job(name, task) for name in SUITE_ENTRANTS for task in fits(name)}
    errors = {key: value["errors"] for key, value in values(jobs, store, workers).items()}
    anchors = {
        task: {
            name: [float(f"{e:.5g}") for e in errors[name, task]]
            for name in (UNMEASURED, REFERENCE)
        }
        for task in SUITE
    }
    benchmark.ANCHORS.write_text(json.dumps(anchors, separators=(",", ":")) + "\n", "utf-8")
    results = {}
    for name in SUITE_ENTRANTS:
        own = {task: errors[name, task] for task in SUITE if (name, task) in errors}
        results[name] = Benchmark.of(own, {task: "" for task in SUITE if task not in own})
    results = dict(sorted(results.items(), key=lambda item: -item[1].score.value))
    drawn = {name: one for name, one in results.items() if name not in (UNMEASURED, REFERENCE)}
    benchmark.save_plot(drawn, ROOT / "docs/images/suite.png")
    rows = []
    for name, result in results.items():
        value, low, high = (round(number, 2) + 0.0 for number in result.score)
        means = [mean_cell(result.tasks[t]) if t in result.tasks else "-" for t in SUITE]
        label = name if " " in name else f"`{name}`"
        rows.append([label, f"**{value:.2f}** ({low:.2f} to {high:.2f})", *means])
    return [table(["Agent", "Score", *(task.split("-")[1] for task in SUITE)], rows)]


def mean_cell(result: benchmark.TaskScore) -> str:
    (value, low, high), count = result.mean, len(result.errors)
    fewer = f" (n = {count})" if count < benchmark.INSTANCES else ""
    return f"{value:#.2g} ±{(high - low) / (2 * value):.0%}{fewer}"


def zoo_tables(store: Store, workers: int | None) -> list[str]:
    jobs = {
        (label, task): job(agent, env_id, keywords | own)
        for label, (agent, own) in ENTRANTS.items()
        for task, (env_id, keywords) in TASKS.items()
    }
    results, tables = values(jobs, store, workers), []
    for bitstrings in (False, True):
        labels = [label for label in ENTRANTS if results[label, "GHZ"]["bitstrings"] == bitstrings]
        labels.sort(key=lambda label: median(results[label, "GHZ"]))
        rows = [["*limit on the mean*", *(short(results[labels[0], t]["limit"]) for t in TASKS)]]
        rows += [[f"`{label}`", *(cell(results[label, t]) for t in TASKS)] for label in labels]
        tables.append(table(["Agent", *TASKS], rows))
    return tables


def rl_es_tables(store: Store, workers: int | None) -> list[str]:
    trials = {(p, n): haar(p, n, seed=TUNING_SEED, count=6) for p in GRID for n in SIZES}
    tuned = values(trials, store, workers)
    finalists = {n: sorted(GRID, key=lambda p: median(tuned[p, n]))[:3] for n in SIZES}
    jobs = {(agent, n): haar(agent, n) for n in SIZES for agent in ("rl-es", "es", *finalists[n])}
    results = values(jobs, store, workers)
    best = {n: min(finalists[n], key=lambda p: median(results[p, n])) for n in SIZES}
    rows = [["*limit on the mean*", *(short(results["es", n]["limit"]) for n in SIZES)]]
    rows += [[f"`{name}`", *(cell(results[name, n]) for n in SIZES)] for name in ("rl-es", "es")]
    rows += [["best fixed pair", *(cell(results[best[n], n]) for n in SIZES)]]
    rows += [["its radius, η", *("{}, {}".format(*best[n]) for n in SIZES)]]
    return [table(["Agent", *(f"{n} qubits" for n in SIZES)], rows)]


PARTS = {"suite": (0, suite_tables), "zoo": (1, zoo_tables), "rl-es": (3, rl_es_tables)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, help="default: all tables")
    parser.add_argument("--workers", type=int, help="default: all cores")
    arguments, store = parser.parse_args(), Store(ROOT / "runs/leaderboard")
    page = ROOT / "docs/leaderboard.md"
    for first, make in [PARTS[arguments.only]] if arguments.only else PARTS.values():
        tables = make(store, arguments.workers)
        blocks = page.read_text("utf-8").strip().split("\n\n")
        places = [i for i, block in enumerate(blocks) if block.startswith("| Agent")]
        for place, new in zip(places[first:], tables, strict=False):
            blocks[place] = new
        page.write_text("\n\n".join(blocks) + "\n", "utf-8")


if __name__ == "__main__":
    main()
