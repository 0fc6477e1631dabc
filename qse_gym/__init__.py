"""Gymnasium environments for learning quantum states from measurement counts."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from qse_gym import catalog

if TYPE_CHECKING:
    from qse_gym.backends.simulator import Simulator as Simulator
    from qse_gym.envs.lab import Lab as Lab
    from qse_gym.envs.lab import Referee as Referee
    from qse_gym.physics.bounds import infidelity_limit as infidelity_limit
    from qse_gym.physics.cloner import cloner_coincidences as cloner_coincidences
    from qse_gym.physics.fisher import quantum_fisher_information as quantum_fisher_information

catalog.register()

_LAZY = {  # These load Numba, which a program that only lists ids should not wait for.
    "Lab": "qse_gym.envs.lab",
    "Referee": "qse_gym.envs.lab",
    "Simulator": "qse_gym.backends.simulator",
    "cloner_coincidences": "qse_gym.physics.cloner",
    "infidelity_limit": "qse_gym.physics.bounds",
    "quantum_fisher_information": "qse_gym.physics.fisher",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'qse_gym' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(_LAZY[name]), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY})
