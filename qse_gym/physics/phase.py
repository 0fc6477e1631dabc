"""Phase estimation: probe states, their fringes, and the quantum Fisher information.

A phase φ turns every qubit by exp(-iφZ/2). Dephasing γ multiplies each qubit's coherence by 1 - γ.
The probes are symmetric under exchange of qubits, so n + 1 Dicke amplitudes describe each.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qse_gym import checks
from qse_gym.physics.states import PAULIS

PROBES = ("ghz", "product", "dicke", "squeezed")


def quantum_fisher_information(state: Any, generator: str | ArrayLike = "z") -> float:
    """F_Q of `state` for the phase φ in exp(-iφG). N shots leave a variance of 1/(N·F_Q) or more.

    `state` is a normalised vector or density matrix, as an array or from Qiskit. `generator` is a
    Hermitian matrix G, or "x", "y" or "z" for half the sum of that Pauli over all qubits.
    """
    state = np.asarray(state, complex)
    size = len(state) if state.ndim else 0
    if not size or state.shape not in ((size,), (size, size)) or not np.isfinite(state).all():
        raise ValueError(f"Expected a finite state vector or density matrix, got {state.shape}.")
    weight = np.vdot(state, state).real if state.ndim == 1 else np.trace(state).real
    if abs(weight - 1) > 1e-6:
        raise ValueError(f"The state's probabilities add up to {weight:.6g}, not 1.")
    if state.ndim == 1:
        image = _generated(generator, state[:, None])[:, 0]
        return 4 * float(np.linalg.norm(image - np.vdot(state, image) * state) ** 2)
    checks.require_memory(100 * size**2, f"A density matrix of {size:,} rows")
    weights, vectors = np.linalg.eigh(state)
    if weights[0] < -1e-6 or not np.allclose(state, state.conj().T):
        raise ValueError("A density matrix must be Hermitian, with no negative eigenvalue.")
    return _mixed_information(weights, vectors.conj().T @ _generated(generator, vectors))


def _generated(generator: str | ArrayLike, columns: np.ndarray) -> np.ndarray:
    size = len(columns)
    if not isinstance(generator, str):
        matrix = np.asarray(generator, complex)
        if matrix.shape != (size, size) or not np.allclose(matrix, matrix.conj().T):
            raise ValueError(f"The generator must be a Hermitian {size} × {size} matrix.")
        return matrix @ columns
    pauli = checks.choose("generator", generator.lower(), dict(zip("xyz", PAULIS, strict=True)))
    if size & (size - 1):
        raise ValueError(f"A state of qubits has 2^n amplitudes, got {size}.")
    image = np.zeros(columns.shape, complex)
    for qubit in range(size.bit_length() - 1):
        image += (pauli / 2 @ columns.reshape(2**qubit, 2, -1)).reshape(columns.shape)
    return image


def _mixed_information(weights: np.ndarray, generator: np.ndarray) -> float:
    """2 Σ (a - b)² / (a + b) · |G_ab|² over a state's eigenvalues, with G in its eigenbasis."""
    weights = np.maximum(weights, 0)
    sums = np.maximum(weights[:, None] + weights, 1e-300)
    return 2 * float(((weights[:, None] - weights) ** 2 / sums * np.abs(generator) ** 2).sum())


def probe_amplitudes(
    name: str, n: int, excitations: int | None = None, strength: float | None = None
) -> np.ndarray:
    """[n + 1] Dicke amplitudes of a probe, turned so that z is its most sensitive axis."""
    checks.one_of("probe", name, PROBES)
    if excitations is not None and name != "dicke":
        raise ValueError("excitations applies only to probe='dicke'.")
    if strength is not None and name != "squeezed":
        raise ValueError("strength applies only to probe='squeezed'.")
    k = np.arange(n + 1)
    product = np.sqrt([math.comb(n, ones) / 2**n for ones in range(n + 1)])
    if name == "product":
        return product
    if name == "ghz":
        return (k % n == 0) / math.sqrt(2)
    if name == "dicke":
        ones = n // 2 if excitations is None else checks.whole("excitations", excitations, 0, n)
        return _along_best_axis((k == ones).astype(complex))
    twist = 3 ** (1 / 6) * n ** (-2 / 3) if strength is None else checks.real("strength", strength)
    return _along_best_axis(product * np.exp(-1j * twist * (n / 2 - k) ** 2))


def _along_best_axis(state: np.ndarray) -> np.ndarray:
    """Only the weights matter to a fringe, so the phases are dropped."""
    n = len(state) - 1
    k = np.arange(1, n + 1)
    up = np.diag(np.sqrt(k * (n - k + 1.0)), 1)
    spin = np.array([(up + up.T) / 2, (up - up.T) / 2j, np.diag(n / 2 - np.arange(n + 1))])
    images = spin @ state
    images -= np.outer(images @ state.conj(), state)
    axis = np.linalg.eigh((images.conj() @ images.T).real)[1][:, -1]
    return np.abs(state.conj() @ np.linalg.eigh(np.tensordot(axis, spin, 1))[1])


@dataclass(frozen=True, eq=False)
class Probe:
    """A shot succeeds if the probe, turned by φ and back by θ, is found unchanged."""

    amplitudes: np.ndarray  # [n + 1], real
    dephasing: float = 0.0

    @property
    def n_qubits(self) -> int:
        return len(self.amplitudes) - 1

    @cached_property
    def period(self) -> float:
        """Phases this far apart give the same state: 2π/n for GHZ."""
        return 2 * math.pi / int(np.gcd.reduce(np.diff(np.flatnonzero(self.amplitudes > 1e-9))))

    @cached_property
    def information(self) -> float:
        """The quantum Fisher information of a shot, summed over the sectors of total spin."""
        n, total = self.n_qubits, 0.0
        for singlets in range(n // 2 + 1 if self.dephasing else 1):
            weights, vectors = np.linalg.eigh(self._sector(singlets))
            copies = math.comb(n, singlets) * (n - 2 * singlets + 1) / (n - singlets + 1)
            spin = vectors.T @ (np.arange(len(weights))[:, None] * vectors)
            total += copies * _mixed_information(weights, spin)
        return total

    def failure(self, offsets: ArrayLike) -> np.ndarray:
        """1 - p at each φ - θ. A sum of positive terms, so it keeps its digits near 0."""
        floor, orders, weights = self._fringe
        waves = np.sin(np.multiply.outer(offsets, orders / 2)) ** 2
        return np.minimum(floor + (waves * weights).sum(axis=-1), 1)

    @cached_property
    def _fringe(self) -> tuple[float, np.ndarray, np.ndarray]:
        terms = np.outer(self.amplitudes, self.amplitudes) * self._sector(0)
        weights = 4 * np.array([np.trace(terms, order) for order in range(1, len(terms))])
        kept = np.flatnonzero(weights > 1e-18)
        return max(1 - terms.sum(), 0) if self.dephasing else 0.0, kept + 1.0, weights[kept]

    def _sector(self, singlets: int) -> np.ndarray:
        """The dephased state between the states |singlets> ⊗ Dicke(m, k) of the other m qubits."""
        n, m, kept = self.n_qubits, self.n_qubits - 2 * singlets, 1 - self.dephasing

        def coherence(k: int, j: int) -> float:  # Two strings that share `both` ones.
            pairs = (
                math.comb(k, both) * math.comb(m - k, j - both) * kept ** (k + j - 2 * both)
                for both in range(min(k, j) + 1)
            )
            return math.sqrt(math.comb(m, k) / math.comb(m, j)) * sum(pairs)

        block = np.array([[coherence(k, j) for j in range(m + 1)] for k in range(m + 1)])
        strings = self.amplitudes / np.sqrt([math.comb(n, k) for k in range(n + 1)])
        inner = strings[singlets : n + 1 - singlets]
        return (1 - kept**2) ** singlets * np.outer(inner, inner) * block
