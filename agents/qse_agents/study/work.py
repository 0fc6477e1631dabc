"""The functions that a study's jobs call. `trained` is the folder of a training job."""

import shutil
import time
from pathlib import Path
from typing import Any

from qse_agents import trials
from qse_agents.agent import Agent
from qse_agents.zoo import make_agent
from qse_gym.envs.experiment import task_kind
from qse_gym.sampling.streams import episode_seeds

POLICY = "policy"


def train(
    folder: Path,
    algorithm: str,
    env_id: str,
    keywords: dict[str, Any],
    steps: int,
    seed: int,
    options: dict[str, Any],
) -> dict[str, Any]:
    from qse_agents.policies import training
    from qse_agents.study.diagnostics.policy_gradient import GradientWatch

    # A resumed training would end on other weights than an unbroken one, so it starts over.
    shutil.rmtree(out := folder / POLICY, ignore_errors=True)
    watch, start = GradientWatch(), time.perf_counter()
    how: dict[str, Any] = {"steps": steps, "seed": seed, "options": options, "callback": watch}
    record = training.train(algorithm, env_id, out=out, **how, **keywords).record
    return {
        "steps": record["steps_done"],
        "shots": record["shots"],
        "seconds": time.perf_counter() - start - watch.seconds,
        "cpu_seconds": record["seconds"] - watch.cpu_seconds,
        "gradient": watch.points,
    }


def _agent(name: str, env_id: str, options: dict[str, Any], trained: Path | None) -> Agent:
    return make_agent(trained / POLICY if trained else name, task_kind(env_id), **options)


def evaluate(
    folder: Path,
    agent: str,
    options: dict[str, Any],
    env_id: str,
    keywords: dict[str, Any],
    seed: int,
    instances: int,
    trained: Path | None = None,
) -> dict[str, Any]:
    solver = _agent(agent, env_id, options, trained)
    result = trials.evaluate(env_id, solver, episodes=instances, seed=seed, **keywords)
    episodes = result.episodes
    return {
        "metric": result.metric,
        "checkpoints": result.checkpoints,
        "limits": result.limits,
        "instance_seed": [episode.seed for episode in episodes],
        "error": [episode.error for episode in episodes],
        "shots_used": [episode.shots_used for episode in episodes],
        "queries": [episode.queries for episode in episodes],
        "curves": [[float(f"{error:.4g}") for error in episode.curve] for episode in episodes],
    }


def diagnose(
    folder: Path,
    agent: str,
    options: dict[str, Any],
    env_id: str,
    keywords: dict[str, Any],
    seed: int,
    instances: int,
    trained: Path | None = None,
) -> list[dict[str, Any]]:
    from qse_agents.study.diagnostics import traces

    solver = _agent(agent, env_id, options, trained)
    return list(traces.diagnose(env_id, solver, episode_seeds(seed, instances), keywords))
