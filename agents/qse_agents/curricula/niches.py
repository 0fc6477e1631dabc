"""POET's tasks: a state-estimation task with its spread, noise and entanglement changed."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from qse_gym import checks
from qse_gym.envs.core import Episodes
from qse_gym.physics.gates import as_qiskit
from qse_gym.physics.noise import Noise
from qse_gym.tasks.state import StateTask

Niche = dict[str, float]
KNOBS = {  # The lowest value, the highest, and the size of a mutation.
    "spread": (0.05, 2.0, 0.3),
    "noise": (0.0, 0.05, 0.005),  # The depolarising rate.
    "entanglement": (0.0, 1.0, 0.3),  # The power to which each entangling gate is raised.
}


def origin(env_id: str, keywords: Mapping[str, Any]) -> Niche:
    """The task itself, by those knobs that it has."""
    task: Any = Episodes(env_id, 1, **keywords).task
    niche = {"noise": float(Noise.of(keywords.get("noise")).depolarising)}
    if task.nominal is not None and task.model.spread != "haar":
        niche["spread"] = float(task.model.spread or 0)
    if task.preparation is not None and task.model.n_qubits > 1:
        niche["entanglement"] = 1.0
    return niche


def mutate(niche: Niche, rng: np.random.Generator) -> Niche:
    """`niche` with each knob moved at random."""
    child = {}
    for knob, value in sorted(niche.items()):
        low, high, step = KNOBS[knob]
        moved = np.clip(value + step * rng.normal(), min(low, value), max(high, value))
        child[knob] = round(float(moved), 4)
    return child


def novelty(niche: Niche, archive: Sequence[Niche], neighbours: int = 3) -> float:
    """The mean distance to the nearest tasks so far, in mutations."""
    gaps = [[(niche[knob] - old[knob]) / KNOBS[knob][2] for knob in niche] for old in archive]
    return float(np.sort(np.linalg.norm(gaps, axis=1))[:neighbours].mean())


def task_of(env_id: str, keywords: Mapping[str, Any], niche: Niche) -> tuple[str, dict[str, Any]]:
    """The id and the keywords of `niche`."""
    changed = dict(keywords)
    noise = {k: v for k, v in (changed.pop("noise", None) or {}).items() if "depolari" not in k}
    if noise or niche["noise"]:
        changed["noise"] = noise | {"depolarising": niche["noise"]}
    if "spread" in niche:
        changed["spread"] = niche["spread"]
    if (power := niche.get("entanglement", 1)) == 1:
        return env_id, changed
    task: Any = Episodes(env_id, 1, **changed).task
    family = set(checks.options_of(type(task))) - set(checks.options_of(StateTask))
    changed = {key: changed[key] for key in changed if key not in family}
    changed |= {"target": _weakened(task.preparation, power), "spread": task.model.spread}
    if task.model.ansatz != "gates":
        changed["ansatz"] = task.model.ansatz
    return "QSE-Custom-v0", changed


def _weakened(preparation: Any, power: float) -> Any:
    circuit = as_qiskit(preparation)
    weak = circuit.copy_empty_like()
    for step in circuit.data:
        entangles = len(step.qubits) > 1 and not step.is_directive()
        weak.append(step.operation.power(power) if entangles else step.operation, step.qubits)
    return weak
