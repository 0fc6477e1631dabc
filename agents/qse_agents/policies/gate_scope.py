"""Which tasks a gate policy can act on, and which of those a shipped one is known to solve."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from qse_agents.policies.maskable_network import gate_control
from qse_agents.policies.recipe import Recipe
from qse_gym.checks import options_of
from qse_gym.envs.core import Episodes
from qse_gym.envs.experiment import task_class
from qse_gym.physics.noise import Noise, is_aer_model
from qse_gym.tasks.base import Brief
from qse_gym.tasks.state import StateTask

# Within these, `scripts/gate_policies.py scope` finds every shipped policy ahead of not measuring.
FEWEST_SHOTS = 20_000
SPREADS = 0.3, 0.8
MOST_NOISE = 0.05  # Of readout error, and of depolarising.


def gate_misfit(
    recipe: Recipe, task: Mapping[str, Any], brief: Brief, keywords: Mapping[str, Any]
) -> str | None:
    """Why the actions of a policy that `recipe` trained on `task` would mean something else."""
    if (n := task["n_qubits"]) != brief.model.n_qubits:
        return f"it was trained on {n} qubits, and this task has {brief.model.n_qubits}"
    if (steps := recipe.keywords.get("gate_steps")) != keywords.get("gate_steps"):
        return f"it was trained with gate_steps={steps}"
    then, now = gate_control(brief, recipe.keywords), gate_control(brief, keywords)
    if then.moves != now.moves or not np.array_equal(then.angles, now.angles):
        return "it was trained with another gate_set, gate_angles or coupling_map"
    return None


def gate_unproven(recipe: Recipe, brief: Brief, keywords: Mapping[str, Any]) -> str | None:
    """Why a shipped gate policy that can act on `brief` may yet do worse than not measuring."""
    home: Any = Episodes(recipe.env_id, 1, **recipe.env_keywords).task
    if not _same_family(home, brief, keywords):
        spreads = ", with a spread from {} to {}".format(*SPREADS) if home.model.spread else ""
        return f"it knows only the states of {recipe.env_id} at their defaults{spreads}"
    if brief.shots < FEWEST_SHOTS:
        return f"it needs at least {FEWEST_SHOTS:,} shots"
    if brief.model.simulator.depth < (depth := home.model.simulator.depth):
        return f"it needs a depth of at least {depth}"
    noise = Noise.of(None if is_aer_model(keywords.get("noise")) else keywords.get("noise"))
    if noise.drift or noise.correlation or max(noise.depolarising, *noise.flips) > MOST_NOISE:
        return f"it knows no noise but readout error and depolarising, each up to {MOST_NOISE:.0%}"
    return None


def _same_family(home: Any, brief: Brief, keywords: Mapping[str, Any]) -> bool:
    family: Any = type(home)
    if (brief.id and task_class(brief.id) is not family) or keywords.get("target_sampler"):
        return False
    if home.nominal is None:
        return True
    spread = brief.model.spread
    if isinstance(spread, str) or not SPREADS[0] <= (spread or 0) <= SPREADS[1]:
        return False
    names = set(options_of(family)) - set(options_of(StateTask))  # Such as "excitations".
    own = {key: keywords[key] for key in names if key in keywords}
    return np.allclose(family(1, **own | {"n_qubits": brief.model.n_qubits}).nominal, home.nominal)
