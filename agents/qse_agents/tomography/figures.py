"""Figures of merit of density matrices `rho[..., d, d]`."""

import numpy as np

_SPIN_FLIP = np.fliplr(np.diag([-1, 1, 1, -1]))  # Y⊗Y


def fidelity(rho: np.ndarray, factor: np.ndarray) -> np.ndarray:
    """Uhlmann's fidelity, squared as in Qiskit, to Σ |v><v| over the rows v of `factor`."""
    inner = np.linalg.eigvalsh(factor.conj() @ rho @ factor.T)
    return np.sqrt(np.maximum(inner, 0)).sum(axis=-1) ** 2


def concurrence(rho: np.ndarray, least: float = 0.0) -> np.ndarray:
    """Wootters' concurrence of two qubits. Below 0 his formula says how far from entangled."""
    weights, vectors = np.linalg.eigh(rho)
    root = vectors * np.sqrt(np.maximum(weights, 0))[..., None, :]
    sizes = np.linalg.svd(root.mT @ _SPIN_FLIP @ root, compute_uv=False)
    return np.maximum(2 * sizes[..., 0] - sizes.sum(axis=-1), least)


def nearest_state(matrices: np.ndarray) -> np.ndarray:
    """The density matrices nearest to Hermitian `matrices`, in the sum of squared entries."""
    weights, vectors = np.linalg.eigh(matrices)
    surplus = (np.cumsum(weights[..., ::-1], axis=-1) - 1) / np.arange(1, weights.shape[-1] + 1)
    weights = np.maximum(weights - surplus.max(axis=-1, keepdims=True), 0)
    return (vectors * weights[..., None, :]) @ vectors.conj().mT
