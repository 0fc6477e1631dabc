"""The least mean infidelity that N shots allow, for large N."""

import numpy as np

from qse_gym.checks import one_of, real, whole
from qse_gym.physics.states import pauli_images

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
    n = len(state).bit_length() - 1

    def tangents(qubit: int) -> np.ndarray:
        images = pauli_images(state, qubit)
        return (images - np.outer(images @ state.conj(), state)).view(float)

    metric = np.zeros((3 * n, 3 * n))
    for a in range(n):  # A block at a time: all 3n tangents together would be 3n states.
        first = tangents(a)
        for b in range(a + 1):
            metric[3 * a : 3 * a + 3, 3 * b : 3 * b + 3] = first @ tangents(b).T
    return int((np.linalg.eigvalsh(metric, UPLO="L") > 1e-9).sum())
