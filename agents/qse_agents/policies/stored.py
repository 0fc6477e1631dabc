"""A trained policy on disk: policy.safetensors and policy.json. Loading never unpickles.

Observations are scaled by the control itself, so there is no normaliser to store.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from qse_agents.agent import PolicyAgent
from qse_agents.policies.checkpoint import CHECKPOINT, read_tensors, write_tensors
from qse_agents.policies.inference import NetworkPolicy
from qse_agents.policies.maskable_network import GatePolicy, gate_misfit, gate_network
from qse_agents.policies.network import Network
from qse_agents.policies.recipe import Recipe, training_command
from qse_agents.presets import PRESETS, preset
from qse_agents.storage import PathLike, read_record, write_record
from qse_gym.errors import InputError, OutputExistsError
from qse_gym.tasks.base import Brief

RECORD, WEIGHTS = "policy.json", "policy.safetensors"
FORMAT = 1
_OWN_KEYWORDS = (
    "control",
    "runs_per_step",
    "population",
    "averaging",
    "gate_set",
    "gate_angles",
    "coupling_map",
)  # Part of the policy, not of the task.
_TRAINING_KEYWORDS = ("max_steps", "reward", "count_target")


def split_keywords(keywords: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Of a recipe's keywords, those that belong to the policy, and those of the task itself."""
    own = {key: keywords[key] for key in _OWN_KEYWORDS if key in keywords}
    return own, {key: keywords[key] for key in keywords if key not in (*own, *_TRAINING_KEYWORDS)}


def require_no_policy(folder: Path) -> None:
    if (folder / RECORD).exists():
        raise OutputExistsError(f"{folder} already holds a trained policy. Choose another folder.")


def another_run(folder: Path, command: str | None) -> OutputExistsError:
    return OutputExistsError(
        f"{folder} holds another unfinished run. Choose another folder, or resume it with: "
        f"{command}"
    )


def save_policy(folder: Path, network: torch.nn.Module, brief: Brief, record: dict) -> None:
    task = {"kind": brief.kind, "n_angles": brief.n_angles, "runs": brief.runs}
    task["n_qubits"] = getattr(brief.model, "n_qubits", None)
    write_tensors(folder / WEIGHTS, network.state_dict())
    content = {key: value for key, value in record.items() if key != "curve"}
    write_record(folder / RECORD, "policy", FORMAT, content | {"task": task})


class StoredPolicy(PolicyAgent):
    """The policy in a folder from `train`. `record` holds its command, seed, shots and seconds."""

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder)
        if not (self.folder / RECORD).exists():
            if (self.folder / CHECKPOINT).exists():
                raise InputError(
                    f"Training in {folder} is unfinished. Repeat its command to resume."
                )
            raise InputError(f"{folder} holds no trained policy: there is no {RECORD} in it.")
        self.record = read_record(self.folder / RECORD, "policy", FORMAT)
        try:
            self.recipe = Recipe(**self.record["recipe"])
            self.task = {key: self.record["task"][key] for key in ("kind", "n_angles", "runs")}
        except (KeyError, TypeError) as error:
            raise InputError(f"{self.folder / RECORD} is damaged: {error!r}.") from error
        self.env_keywords = split_keywords(self.recipe.keywords)[0]

    def task_keywords(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The keywords of the task that it was trained on, with `given` over them."""
        stored = self.recipe.keywords
        keywords = {key: stored[key] for key in stored if key not in _TRAINING_KEYWORDS} | {**given}
        for key, value in keywords.items():
            if isinstance(value, str) and value.startswith("<python "):
                raise InputError(
                    f"The policy was trained with {key}={value}, which a file cannot hold. Give it "
                    f"again: --set {key}=..., or qse_agents.evaluate(ID, DIR, {key}=...)."
                )
        return keywords

    def misfit(self, brief: Brief, keywords: Mapping[str, Any]) -> str | None:
        """Why this policy cannot act on the task, if it cannot."""
        control, task = self.env_keywords["control"], self.task
        if brief.kind != task["kind"]:
            return f"it was trained on a {task['kind']} task, and this is a {brief.kind} task"
        if keywords.get("control", control) != control:
            return f"it was trained under control={control!r}, not {keywords['control']!r}"
        if control == "gates" and (reason := gate_misfit(self.record, brief, keywords)):
            return reason
        if self.recipe.options["dense"] and brief.n_angles != task["n_angles"]:
            return (
                f"it was trained on {task['n_angles']} angles, and this task has {brief.n_angles}"
            )
        if (runs := keywords.get("runs_per_step", brief.runs)) != task["runs"]:
            return f"it was trained with runs_per_step={task['runs']}, not {runs}"
        return None

    def fitted(self, env_id: str | None, brief: Brief, keywords: Mapping[str, Any]) -> PolicyAgent:
        if reason := self.misfit(brief, {**self.env_keywords, **keywords}):
            raise _refusal(self.recipe.algorithm, reason, env_id, keywords)
        gates = self.env_keywords["control"] == "gates"
        with torch.random.fork_rng(devices=[]):
            network: Any = (
                gate_network(self.recipe, brief) if gates else Network(self.recipe.shape(brief))
            )
        try:
            network.load_state_dict(read_tensors(self.folder / WEIGHTS)[0])
        except RuntimeError as error:
            raise InputError(f"{self.folder / WEIGHTS} does not match {RECORD}: {error}") from error
        return PolicyAgent((GatePolicy if gates else NetworkPolicy)(network), **self.env_keywords)


class ShippedPolicy(PolicyAgent):
    """Whichever of the policies that come with the package, for one algorithm, fits the task."""

    def __init__(self, algorithm: str, kind: str) -> None:
        everything = map(StoredPolicy, sorted((PRESETS / "policies").glob(f"{algorithm}.*")))
        self.algorithm = algorithm
        control = preset(f"train/{algorithm}", kind).get("keywords", {}).get("control")
        self.env_keywords = {"control": control} if control else {}
        self.policies = [policy for policy in everything if policy.task["kind"] == kind]

    def fitted(self, env_id: str | None, brief: Brief, keywords: Mapping[str, Any]) -> PolicyAgent:
        reasons: list[str] = []
        control = keywords.get("control", "guided")
        for policy in sorted(self.policies, key=lambda p: p.env_keywords["control"] != control):
            if not (reason := policy.misfit(brief, {**policy.env_keywords, **keywords})):
                return policy.fitted(env_id, brief, keywords)
            if not reasons or policy.env_keywords["control"] == control:
                reasons.append(reason)
        reason = "; as for another, ".join(reasons) or f"none is shipped for {brief.kind} tasks"
        raise _refusal(self.algorithm, reason, env_id, keywords)


def _refusal(
    algorithm: str, reason: str, env_id: str | None, keywords: Mapping[str, Any]
) -> InputError:
    command = training_command(algorithm, env_id or "ID", keywords, None, "--out", "DIR")
    return InputError(
        f"The {algorithm} policy does not fit this task: {reason}. "
        f"Train one, then pass its folder as the agent:\n  {command}"
    )
