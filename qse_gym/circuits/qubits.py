"""A user's choice of qubits."""

from typing import Any

import numpy as np

from qse_gym import checks
from qse_gym.errors import InputError


def qubit_list(name: str, qubits: Any, width: float) -> list[int]:
    """`qubits` as a list of distinct indices below `width`."""
    if np.ndim(qubits) != 1 or not len(qubits):
        raise InputError(f"{name} must be a list of qubit numbers, such as [0, 2]; got {qubits!r}.")
    chosen = [checks.whole(f"Each of {name}", qubit, 0, width - 1) for qubit in qubits]
    if len(set(chosen)) < len(chosen):
        raise InputError(f"{name} names a qubit twice: {chosen}.")
    return chosen
