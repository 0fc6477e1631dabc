"""The quantum Fisher information of a state for a phase."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qse_gym import checks
from qse_gym.errors import InputError
from qse_gym.physics.states import PAULIS


def quantum_fisher_information(state: Any, generator: str | ArrayLike = "z") -> float:
    """F_Q of `state` for the phase φ in exp(-iφG). N shots leave a variance of 1/(N·F_Q) or more.

    `state` is a normalised vector or density matrix, as an array or from Qiskit. `generator` is a
    Hermitian matrix G, or "x", "y" or "z" for half the sum of that Pauli over all qubits.
    """
    state = np.asarray(state, complex)
    size = len(state) if state.ndim else 0
    if not size or state.shape not in ((size,), (size, size)) or not np.isfinite(state).all():
        raise InputError(f"Expected a finite state vector or density matrix, got {state.shape}.")
    weight = np.vdot(state, state).real if state.ndim == 1 else np.trace(state).real
    if abs(weight - 1) > 1e-6:
        raise InputError(f"The state's probabilities add up to {weight:.6g}, not 1.")
    if state.ndim == 1:
        image = _generated(generator, state[:, None])[:, 0]
        return 4 * float(np.linalg.norm(image - np.vdot(state, image) * state) ** 2)
    checks.require_memory(100 * size**2, f"A density matrix of {size:,} rows")
    weights, vectors = np.linalg.eigh(state)
    if weights[0] < -1e-6 or not np.allclose(state, state.conj().T):
        raise InputError("A density matrix must be Hermitian, with no negative eigenvalue.")
    return mixed_information(weights, vectors.conj().T @ _generated(generator, vectors))


def _generated(generator: str | ArrayLike, columns: np.ndarray) -> np.ndarray:
    size = len(columns)
    if not isinstance(generator, str):
        matrix = np.asarray(generator, complex)
        if matrix.shape != (size, size) or not np.allclose(matrix, matrix.conj().T):
            raise InputError(f"The generator must be a Hermitian {size} × {size} matrix.")
        return matrix @ columns
    pauli = checks.choose("generator", generator.lower(), dict(zip("xyz", PAULIS, strict=True)))
    if size & (size - 1):
        raise InputError(f"A state of qubits has 2^n amplitudes, got {size}.")
    image = np.zeros(columns.shape, complex)
    for qubit in range(size.bit_length() - 1):
        image += (pauli / 2 @ columns.reshape(2**qubit, 2, -1)).reshape(columns.shape)
    return image


def mixed_information(weights: np.ndarray, generator: np.ndarray) -> float:
    """2 Σ (a - b)² / (a + b) · |G_ab|² over a state's eigenvalues, with G in its eigenbasis."""
    weights = np.maximum(weights, 0)
    sums = np.maximum(weights[:, None] + weights, 1e-300)
    return 2 * float(((weights[:, None] - weights) ** 2 / sums * np.abs(generator) ** 2).sum())
