"""Run an agent on hidden instances until the shots are spent, and score what it submits."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from qse_agents.agent import TO_THE_END, Agent, PolicyAgent
from qse_agents.agent import play as play
from qse_agents.zoo import make_agent
from qse_gym import checks
from qse_gym.envs.core import Episodes
from qse_gym.envs.experiment import make_task
from qse_gym.envs.lab import BudgetSpent, Referee
from qse_gym.envs.scores import Episode, Scorer, checkpoints
from qse_gym.errors import InputError
from qse_gym.sampling.streams import agent_generator, episode_seeds
from qse_gym.tasks.base import Task

MAX_EPISODES = 10**6
_BATCH = 256  # Episodes that a policy plays at once, for states of up to 16 qubits.


@dataclass(frozen=True)
class Evaluation:
    env_id: str
    keywords: dict[str, Any]  # The environment's, the agent's own defaults included.
    metric: str
    episodes: list[Episode]
    checkpoints: list[int]  # The shots at each entry of an episode's curve; the last is the budget.
    limits: list[float | None]  # The least mean error at each checkpoint.

    @property
    def errors(self) -> np.ndarray:
        return np.array([episode.error for episode in self.episodes])

    @property
    def median(self) -> float:
        return float(np.median(self.errors))


def evaluate(
    env_id: str,
    agent: Any,
    *,
    episodes: int = 100,
    seed: int = 0,
    options: Mapping[str, Any] | None = None,
    progress: Callable[[int], object] | None = None,
    **keywords: Any,
) -> Evaluation:
    """Score `agent` (see `make_agent`) on instances that depend on `seed` alone.

    `keywords` go to the environment and `options` to the agent. `progress` is called with the
    number of episodes that have just ended.
    """
    count = checks.whole("The number of episodes", episodes, 1, MAX_EPISODES)
    seeds = episode_seeds(checks.whole("seed", seed, 0), count)
    solver = make_agent(agent, env_id, **options or {})
    task, solver, keywords = prepare(env_id, solver, keywords)
    if isinstance(solver, PolicyAgent):
        n_qubits = getattr(task.brief.model, "n_qubits", 0)
        batch = min(_BATCH, max(1, 2**24 >> n_qubits))
        played = _scored_play(env_id, solver, seeds, keywords, batch)
    else:
        played = optimise(task, solver, seeds)
    results = {}
    for episode in played:
        results[episode.seed] = episode
        if progress:
            progress(1)
    grid = checkpoints(task.brief.shots).tolist()
    limits = [task.limit(shots) for shots in grid]
    return Evaluation(env_id, keywords, task.metric, [results[s] for s in seeds], grid, limits)


def prepare(
    env_id: str, agent: Agent, keywords: Mapping[str, Any]
) -> tuple[Task, Agent, dict[str, Any]]:
    """A task of size 1, the agent that acts on it and the full keywords. Refuses a misfit."""
    full = {**getattr(agent, "env_keywords", {}), **keywords}
    if isinstance(agent, PolicyAgent):
        if "max_steps" in keywords:
            raise InputError("max_steps is for training: an evaluation spends all the shots.")
        task = Episodes(env_id, 1, **full).task
        agent = agent.fitted(env_id, task.brief, full)
        return task, agent, {**agent.env_keywords, **keywords}
    if full.pop("control", "angles") != "angles":
        raise InputError("An optimiser sends angles itself; control= is for trained policies.")
    return make_task(env_id, 1, full), agent, full


def optimise(task: Task, agent: Agent, seeds: Sequence[int]) -> Iterator[Episode]:
    """Give `agent` a lab on `task`, of size 1, for each seed in turn."""
    referee = Referee(task)
    for seed in seeds:
        with suppress(BudgetSpent):
            agent.run(referee.open(seed), agent_generator(seed))
        yield referee.score()


def _scored_play(
    env_id: str, agent: PolicyAgent, seeds: Sequence[int], keywords: dict[str, Any], batch: int
) -> Iterator[Episode]:
    for start in range(0, len(seeds), batch):
        chunk = seeds[start : start + batch]
        core = begun(env_id, chunk, keywords)
        core.scorer = scorer = Scorer(core.task, core.size)
        for rows, step in play(core, agent):
            for row in rows[step.terminated]:
                estimate, used = core.control.estimate[row], int(core.meter.used[row])
                yield scorer.finish(row, chunk[row], estimate, used)


def begun(env_id: str, seeds: Sequence[int], keywords: Mapping[str, Any]) -> Episodes:
    """An episode for each seed, with no step cap."""
    core = Episodes(env_id, len(seeds), **{**keywords, **TO_THE_END})
    core.seed(seeds)
    core.reset(core.rows)
    return core
