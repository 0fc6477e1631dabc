"""Hyperparameters and trained policies, kept as data."""

import tomllib
from pathlib import Path
from typing import Any

PRESETS = Path(__file__).parent


def preset(name: str, *kinds: str) -> dict[str, Any]:
    """Hyperparameters from presets/NAME.toml: its [any] table, then those named by `kinds`."""
    path = PRESETS / f"{name}.toml"
    tables = tomllib.loads(path.read_text("utf-8")) if path.exists() else {}
    return {key: value for kind in ("any", *kinds) for key, value in tables.get(kind, {}).items()}
