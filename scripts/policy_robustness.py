"""Regenerate the robustness figures of docs/policies.md: each shipped policy beside `es`.

python scripts/policy_robustness.py own        # its own id, over noise, budgets and pairs
python scripts/policy_robustness.py foreign    # other tasks, beside not measuring
"""

import argparse
import json
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from qse_agents import evaluate
from qse_agents.catalog import POLICIES
from qse_agents.policies.stored import StoredPolicy
from qse_agents.presets import PRESETS
from qse_gym.envs.experiment import make_task, task_kind
from qse_gym.errors import InputError

SEED = 2027
NOISES = ({}, {"readout": 0.01}, {"readout": 0.05, "depolarising": 0.05})
FOREIGN: list[tuple[str, dict[str, Any]]] = [
    ("QSE-GHZ-v0", {"n_qubits": 6, "shots": 300}),
    ("QSE-GHZ-v0", {"n_qubits": 6, "shots": 3000}),
    ("QSE-GHZ-v0", {"spread": 0.05, "shots": 1000}),
    ("QSE-GHZ-v0", {"spread": 0.05, "shots": 6000}),
    ("QSE-GHZ-v0", {"shots": 5000, "noise": {"drift": 1e-4}}),
    ("QSE-GHZ-v0", {"shots": 3000, "noise": {"depolarising": 0.3, "readout": 0.1}}),
    ("QSE-Dicke-v0", {"shots": 3000}),
    ("QSE-Squeezed-v0", {"shots": 300}),
    ("QSE-Haar-v0", {"n_qubits": 3, "shots": 3000}),
    ("QSE-Qubit-v0", {}),
    ("QSE-Cloner-v0", {"offset_deg": 25, "visibility": 0.8}),
    ("QSE-Cloner-v0", {"n_angles": 3, "evaluations": 5}),
    ("QSE-Cloner-v0", {"asymmetry": 0.5}),
    ("QSE-Interferometer-v0", {"n_modes": 3}),
]


class Idle:
    """Measures nothing."""

    def run(self, lab: Any, rng: np.random.Generator) -> None:
        pass


@cache
def mean_error(env_id: str, agent: str, keywords: str, episodes: int) -> float | None:
    """None if the agent refuses the task."""
    solver = Idle() if agent == "idle" else agent
    try:
        result = evaluate(env_id, solver, episodes=episodes, seed=SEED, **json.loads(keywords))
    except InputError:
        return None
    return float(result.errors.mean())


def conditions(env_id: str, budgets: list[float]) -> Iterator[dict[str, Any]]:
    kind = task_kind(env_id)
    budgets = [budget or make_task(env_id, 1, {}).brief.shots for budget in budgets]
    if kind == "cloner":
        yield from ({"pairs_per_evaluation": pairs} for pairs in (30, 300, 3000))
    elif kind == "state" and env_id != "QSE-Noisy-v0":
        yield from ({"shots": shots, "noise": noise} for shots in budgets for noise in NOISES)
    elif kind in ("state", "heisenberg"):
        yield from ({"shots": shots} for shots in budgets)


def own_cases(agent: str, budgets: list[float]) -> Iterator[tuple[str, dict[str, Any]]]:
    for policy in map(StoredPolicy, sorted((PRESETS / "policies").glob(f"{agent}.*"))):
        if policy.control not in ("angles", "gates"):
            size = {key: value for key, value in policy.recipe.keywords.items() if key[:2] == "n_"}
            env_id = policy.recipe.env_id
            yield from ((env_id, size | each) for each in conditions(env_id, budgets))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["own", "foreign"])
    parser.add_argument("--agents", nargs="+", default=list(POLICIES))
    parser.add_argument("--ids", nargs="+", help="Only these.")
    parser.add_argument(
        "--budgets", nargs="+", type=float, default=[0, 1e2, 1e3, 1e7], help="0 is the id's own."
    )
    parser.add_argument("--episodes", type=int, default=64)
    given = parser.parse_args()
    reference = "es" if given.part == "own" else "idle"
    for agent in given.agents:
        for env_id, keywords in own_cases(agent, given.budgets) if reference == "es" else FOREIGN:
            if given.ids and env_id not in given.ids:
                continue
            text, verdict = json.dumps(keywords), "refused"
            if (ours := mean_error(env_id, agent, text, given.episodes)) is not None:
                theirs = mean_error(env_id, reference, text, given.episodes) or np.nan
                verdict = f"{ours:.2g}, {ours / theirs:.2f} × {reference}"
            print(f"{agent} {env_id} {text}: {verdict}", flush=True)


if __name__ == "__main__":
    main()
