"""Hyperparameters and trained policies, kept as data."""

import json
import tomllib
from pathlib import Path
from typing import Any

PRESETS = Path(__file__).parent


def preset(name: str, *kinds: str) -> dict[str, Any]:
    """Hyperparameters from presets/NAME.toml: its [any] table, then those named by `kinds`.

    An id among `kinds` adds what `qse tune` found for it, from presets/tuned/ID/NAME.json.
    """
    values: dict[str, Any] = {}
    by_kind = tables(name)
    for kind in ("any", *kinds):
        tuned = tuned_path(name, kind)
        values |= (
            json.loads(tuned.read_bytes())["options"] if tuned.exists() else by_kind.get(kind, {})
        )
    return values


def tables(name: str) -> dict[str, Any]:
    """The tables of presets/NAME.toml, if there is one."""
    path = PRESETS / f"{name}.toml"
    return tomllib.loads(path.read_text("utf-8")) if path.exists() else {}


def tuned_path(name: str, env_id: str) -> Path:
    """Where the shipped tuning of an agent for an id is kept."""
    return PRESETS / "tuned" / env_id / f"{name}.json"
