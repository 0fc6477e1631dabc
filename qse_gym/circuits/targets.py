"""A user's state, in any of the forms that users have it."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from qse_gym.backends.simulator import Simulator
from qse_gym.checks import qubit_count, require_memory
from qse_gym.errors import InputError, InputTypeError

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

MAX_CIRCUIT_BYTES = 2**24


def state_vector(amplitudes: Any) -> np.ndarray:
    """Check that `amplitudes` is a normalised state of qubits, and return it as complex128."""
    state = np.asarray(amplitudes)
    if state.dtype.kind not in "iufc":
        raise InputTypeError(f"A state must hold numbers, got {type(amplitudes).__name__}.")
    if state.ndim == 2 and 1 in state.shape:  # A column or a row.
        state = state.reshape(-1)
    if state.ndim != 1 or state.size < 2 or state.size & (state.size - 1):
        raise InputError(f"A state must be a vector of 2^n amplitudes, got shape {state.shape}.")
    n = qubit_count(state.size.bit_length() - 1)
    require_memory(16 * state.size, f"A state of {n} qubits")
    state = np.array(state, complex)
    norm = np.linalg.norm(state)
    if not abs(norm - 1) < 1e-6:
        raise InputError(f"The state is not normalised: its norm is {norm:.8g}.")
    state /= norm
    return state


def read_target(target: Any) -> tuple[np.ndarray, QuantumCircuit | None]:
    """The state that `target` stands for, and its unitary preparing circuit if it came as one.

    `target` is a `QuantumCircuit`, a `Statevector`, an array of amplitudes, or the path of an
    OpenQASM 2, OpenQASM 3, QPY or .npy file.
    """
    if isinstance(target, str | os.PathLike):
        target = _read_file(Path(target).expanduser())
    qiskit = sys.modules.get("qiskit")  # Whoever holds a circuit has loaded it.
    if qiskit is None or not isinstance(target, qiskit.QuantumCircuit):
        return state_vector(target), None
    from qse_gym.circuits.preparation import preparation

    circuit = preparation(target)
    return state_vector(Simulator(circuit).apply(None, np.zeros((1, 0)))[0]), circuit


def _read_file(path: Path) -> np.ndarray | QuantumCircuit:
    """The file's content decides its format, whatever its name."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_CIRCUIT_BYTES + 1)
        if data.startswith(np.lib.format.MAGIC_PREFIX):
            return state_vector(np.load(path, mmap_mode="r", allow_pickle=False))
        if len(data) > MAX_CIRCUIT_BYTES:
            raise InputError(f"A circuit's file may hold at most {MAX_CIRCUIT_BYTES >> 20} MiB.")
        from qse_gym.circuits.files import read_circuit

        return read_circuit(data)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, TypeError) as error:
        raise InputError(f"Cannot read {path}: {error}") from None
