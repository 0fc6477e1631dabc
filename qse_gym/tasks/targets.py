"""A user's state, in any of the forms that users have it."""

from typing import Any

import numpy as np

from qse_gym.checks import qubit_count


def state_vector(amplitudes: Any) -> np.ndarray:
    """Check that `amplitudes` is a normalised state of qubits, and return it as complex128."""
    state = np.asarray(amplitudes)
    if state.dtype.kind not in "iufc":
        raise TypeError(f"A state must hold numbers, got {type(amplitudes).__name__}.")
    if state.ndim != 1 or state.size < 2 or state.size & (state.size - 1):
        raise ValueError(f"A state must be a vector of 2^n amplitudes, got shape {state.shape}.")
    qubit_count(state.size.bit_length() - 1)
    norm = np.linalg.norm(state.astype(complex))
    if not abs(norm - 1) < 1e-6:
        raise ValueError(f"The state is not normalised: its norm is {norm:.6g}.")
    return state.astype(complex) / norm


def read_target(target: Any) -> tuple[np.ndarray, Any]:
    """The state that `target` stands for, and its preparing circuit if it came as one."""
    from qiskit import QuantumCircuit

    from qse_gym.backends.simulator import Simulator

    if isinstance(target, QuantumCircuit):
        return Simulator(target).apply(None, np.zeros((1, 0)))[0], target
    return state_vector(target), None
