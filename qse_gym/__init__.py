"""Gymnasium environments for learning quantum states from measurement counts."""

from importlib import import_module
from typing import Any

_LAZY = {
    "Simulator": "qse_gym.backends.simulator",
    "cloner_coincidences": "qse_gym.physics.cloner",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'qse_gym' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)
