"""Which tasks a policy can act on, and which of those a shipped policy is known to solve."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from qse_agents.policies.gate_scope import gate_misfit, gate_unproven
from qse_agents.policies.players import make_network
from qse_agents.policies.recipe import Recipe
from qse_gym.envs.core import Episodes
from qse_gym.errors import InputError
from qse_gym.physics import cloner
from qse_gym.tasks.base import Brief

# By control: a search of d angles first improves on a fidelity F after this × d²·F/(1 - F) shots.
_ONSETS = {"guided": 0.5, "angles": 5.0, "es": 5.0}
_GUIDED_SHOTS = 60  # × d: with fewer, a search from a Haar-random start has hardly begun.
_FIXED = {"control": None, "absolute": False, "shots_per_step": None, "runs_per_angle": None}


def task_record(brief: Brief) -> dict[str, Any]:
    """What a stored policy keeps of the task that it was trained on."""
    return {
        "kind": brief.kind,
        "n_angles": brief.n_angles,
        "runs": brief.runs,
        "shots": brief.shots,
        "n_counts": brief.n_counts,
        "n_qubits": getattr(brief.model, "n_qubits", None),
        "measurement": getattr(brief.model, "measurement", None),
    }


def misfit(
    recipe: Recipe, task: Mapping[str, Any], brief: Brief, keywords: Mapping[str, Any]
) -> str | None:
    """Why a policy that `recipe` trained on `task` cannot act on `brief`, if it cannot."""
    if brief.kind != task["kind"]:
        return f"it was trained on a {task['kind']} task, and this is a {brief.kind} task"
    keywords, now = {**recipe.own_keywords, **keywords}, task_record(brief)
    for key, usual in _FIXED.items():
        if (wanted := keywords.get(key, usual)) != (own := recipe.keywords.get(key, usual)):
            return f"it was trained under {key}={own!r}, not {wanted!r}"
    if keywords["control"] == "gates" and (reason := gate_misfit(recipe, task, brief, keywords)):
        return reason
    dense, amortised = recipe.options.get("dense"), recipe.options["method"] == "backpropagation"
    if (dense or (amortised and not recipe.options.get("shared"))) and brief.n_angles != task[
        "n_angles"
    ]:
        return f"it was trained on {task['n_angles']} angles, and this task has {brief.n_angles}"
    reads_all_counts = keywords["control"] == "direct" and (dense or brief.kind == "cloner")
    if reads_all_counts and any(now[key] != task[key] for key in ("n_counts", "measurement")):
        return "it was trained on counts of another form"
    runs = keywords.get("runs_per_step", brief.runs)
    if runs != task["runs"] and not keywords.get("gate_steps"):
        return f"it was trained with runs_per_step={task['runs']}, not {runs}"
    return None


def fitting_brief(recipe: Recipe, env_id: str, keywords: Mapping[str, Any]) -> Brief:
    """The brief on which a policy from `recipe` would play. Refuses a task that does not fit."""
    home = Episodes(recipe.env_id, 1, **recipe.env_keywords).brief
    with torch.random.fork_rng(devices=[]):
        make_network(recipe, home)  # It refuses a control or an ansatz that it cannot serve.
    brief = Episodes(env_id, 1, **{**recipe.own_keywords, **keywords}).brief
    if reason := misfit(recipe, task_record(home), brief, keywords):
        raise InputError(f"A policy from that {recipe.env_id} does not fit this task: {reason}.")
    return brief


def unproven(recipe: Recipe, brief: Brief, keywords: Mapping[str, Any]) -> str | None:
    """Why a shipped policy that can act on `brief` may yet do worse than not measuring."""
    model, control = brief.model, recipe.keywords["control"]
    if control == "gates":
        return gate_unproven(recipe, brief, keywords)
    if control == "direct":
        home = Episodes(recipe.env_id, 1, **recipe.env_keywords).brief
        return _other_prior(recipe, home, brief)
    if brief.kind == "state" and model.ansatz == "local" and not isinstance(model.spread, str):
        fidelity = np.exp(-brief.n_angles * (model.spread or 0) ** 2 / 4)  # At the start.
        enough = brief.shots * (1 - fidelity) >= _ONSETS[control] * brief.n_angles**2 * fidelity
        if not enough and "target_sampler" not in keywords:
            return f"{brief.shots:,} shots are too few for it to improve on a start this close"
    return None


def _other_prior(recipe: Recipe, home: Brief, brief: Brief) -> str | None:
    """These policies have learned what their own task hides."""
    then, now = _prior(home), _prior(brief)
    if other := [key for key in then if then[key] != now[key]]:
        return f"it was trained on {recipe.env_id}, which has another {other[0]}"
    return None


def outgrown(recipe: Recipe, brief: Brief) -> bool:
    """Whether `brief` is so long that a policy for "guided" does better than this for "direct".

    PPO has learned to probe in single directions over a short episode, which levels off.
    """
    learned = (
        recipe.keywords["control"] == "direct" and recipe.options["method"] != "backpropagation"
    )
    if not learned or brief.kind != "state" or brief.model.drift:
        return False
    own = Episodes(recipe.env_id, 1, **recipe.env_keywords).brief.shots
    return brief.shots > max(2 * own, _GUIDED_SHOTS * brief.n_angles)


def _prior(brief: Brief) -> dict[str, Any]:
    model = brief.model
    if brief.kind == "cloner":
        offsets = model.faults.high[cloner.OFFSETS].tolist()
        return {"asymmetry": model.asymmetry, "offset_deg": offsets, "drift": model.drift}
    if brief.kind != "state":
        return {}
    prior = {"n_qubits": model.n_qubits, "ansatz": model.ansatz, "nominal state": model.gates}
    return prior | {"spread": model.spread, "drift": model.drift}
