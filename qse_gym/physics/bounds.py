"""The least mean infidelity that N shots allow, for large N."""

import numpy as np

from qse_gym.checks import one_of, real, whole
from qse_gym.physics.states import PAULIS, bloch_vectors

READOUTS = ("counts", "bitstring")


def infidelity_limit(
    n_qubits: int, shots: float, readout: str = "counts", parameters: int | None = None
) -> float:
    """The limit for any pure state, or for a family with `parameters` identifiable real ones.

    A shot that only succeeds or fails carries a rank-one Fisher matrix of trace at most 4, which
    gives k²/4N, or (d-1)²/N for any state. Whole bitstrings allow (d-1)/N (Gill and Massar), and
    at best k/4N within a family.
    """
    full, shots = 2 * (2 ** whole("n_qubits", n_qubits) - 1), real("shots", shots, 1)
    k = full if parameters is None else whole("parameters", parameters, 1, full)
    if one_of("readout", readout, READOUTS) == "counts":
        return k**2 / (4 * shots)
    return k / ((2 if k == full else 4) * shots)


def local_parameters(state: np.ndarray) -> int:
    """How many directions rotations of single qubits move `state` in: 2n + 1 for GHZ, n ≥ 3."""
    return int((np.linalg.eigvalsh(local_covariance(state)) > 1e-9).sum())


def local_covariance(state: np.ndarray) -> np.ndarray:
    """[3n, 3n] covariances of X, Y and Z on each qubit."""
    n = len(state).bit_length() - 1
    means = bloch_vectors(state).ravel()
    moments = np.eye(3 * n)  # Re<σσ'>, from pairs of qubits: 3n tangents would be 3n states.
    for high in range(n):
        for low in range(high):
            pair = _pair_density(state, high, low).reshape(2, 2, 2, 2)
            block = np.einsum("ijkl,aki,blj->ab", pair, PAULIS, PAULIS).real
            moments[3 * high : 3 * high + 3, 3 * low : 3 * low + 3] = block
    return moments + np.tril(moments, -1).T - np.outer(means, means)


def _pair_density(state: np.ndarray, high: int, low: int) -> np.ndarray:
    """[4, 4]: the reduced state of two qubits."""
    split = state.reshape(-1, 2, 2 ** (high - low - 1), 2, 2**low)
    rows = split.transpose(1, 3, 0, 2, 4).reshape(4, -1)
    return rows @ rows.conj().T
