"""An unfinished training run in one file: weights, optimiser state and record. No pickle."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from qse_agents.storage import atomic, parse_record, stamped
from qse_gym.errors import InputError

CHECKPOINT = "checkpoint.safetensors"
FORMAT = 1


def write_tensors(path: Path, tensors: dict[str, torch.Tensor], record: Any = None) -> None:
    copies = {name: tensor.detach().clone().contiguous() for name, tensor in tensors.items()}
    with atomic(path) as scratch:
        save_file(copies, scratch, {"record": json.dumps(record)} if record else None)


def read_tensors(path: Path) -> tuple[dict[str, torch.Tensor], str]:
    """The tensors, and the text of the record stored with them."""
    try:
        with safe_open(path, "pt") as file:
            names = file.keys()
            return {n: file.get_tensor(n) for n in names}, (file.metadata() or {}).get("record", "")
    except SafetensorError as error:
        raise InputError(f"{path} is damaged: {error}.") from error


def save(folder: Path, network: torch.nn.Module, optimiser: Any, record: dict[str, Any]) -> None:
    tensors = {f"network/{name}": tensor for name, tensor in network.state_dict().items()}
    for index, state in optimiser.state_dict()["state"].items():
        tensors |= {f"optimiser/{index}/{name}": tensor for name, tensor in state.items()}
    write_tensors(folder / CHECKPOINT, tensors, stamped("checkpoint", FORMAT, record))


def read(folder: Path) -> dict[str, Any]:
    path = folder / CHECKPOINT
    return parse_record(read_tensors(path)[1], path, "checkpoint", FORMAT)


def restore(folder: Path, network: torch.nn.Module, optimiser: Any) -> None:
    weights: dict[str, torch.Tensor] = {}
    state: dict[int, dict[str, torch.Tensor]] = {}
    for key, tensor in read_tensors(folder / CHECKPOINT)[0].items():
        owner, *index, name = key.split("/")
        (weights if owner == "network" else state.setdefault(int(index[0]), {}))[name] = tensor
    network.load_state_dict(weights)
    optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
