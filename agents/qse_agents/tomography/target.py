"""The ideal state that an estimate is compared with, and observables, as users give them."""

import os
from typing import Any

import numpy as np

from qse_gym.errors import InputError, InputTypeError

_ROUNDING = 0.02  # Of a norm or an entry that was typed to a few digits.


def target_factor(target: Any, dimension: int) -> np.ndarray | None:
    """[r, d] orthogonal rows v with Σ |v><v| = `target`.

    That is a state vector, a density matrix, a circuit, a file that holds one of these, or None.
    """
    if isinstance(target, str | os.PathLike) or hasattr(target, "count_ops"):
        target = _read(target)
    if target is None:
        return None
    given = numbers("The target", target)
    given = given.ravel() if given.ndim == 2 and 1 in given.shape else given
    if given.shape not in ((dimension,), (dimension, dimension)):
        raise InputError(
            f"The target has shape {given.shape}, and the measured state has dimension {dimension}."
        )
    if given.ndim == 1:
        factor = given[None]
    else:
        weights, vectors = np.linalg.eigh(hermitian("The target", given, _ROUNDING))
        if weights[0] < -_ROUNDING or weights[-1] <= 0:
            raise InputError(f"The target is no density matrix: an eigenvalue is {weights[0]:.3g}.")
        kept = weights > max(1e-10, -2 * weights[0])  # Rounding goes as far up as down.
        factor = (vectors[:, kept] * weights[kept] ** 0.5).T
    if not abs((total := np.vdot(factor, factor).real) - 1) < 2 * _ROUNDING:
        raise InputError(f"The target is not normalised: its probabilities sum to {total:.6g}.")
    return np.ascontiguousarray(factor / total**0.5)


def observable_matrix(observable: Any, dimension: int) -> np.ndarray:
    """The Hermitian matrix of a Pauli string such as "XZ", a Qiskit operator or an array."""
    if isinstance(observable, str):
        from qiskit.quantum_info import Pauli

        if observable.strip("IXYZ") or 2 ** len(observable) != dimension:
            raise InputError(f"{observable!r} is not one of I, X, Y and Z for each qubit.")
        observable = Pauli(observable)
    matrix = numbers("The observable", observable)
    if matrix.shape != (dimension, dimension):
        raise InputError(f"The observable must be {dimension} × {dimension}, got {matrix.shape}.")
    return hermitian("The observable", matrix, 1e-8)


def numbers(what: str, given: Any) -> np.ndarray:
    """`given` as an array of finite complex numbers."""
    try:
        array = np.array(given, complex)
    except (TypeError, ValueError):
        raise InputTypeError(f"{what} must be an array of numbers, with equal rows.") from None
    if not np.isfinite(array).all():
        raise InputError(f"{what} must hold only finite numbers.")
    return array


def hermitian(what: str, matrices: np.ndarray, tolerance: float) -> np.ndarray:
    """The Hermitian part of `matrices[..., d, d]`, which must be nearly all of them."""
    adjoint = matrices.conj().mT
    if np.abs(matrices - adjoint).max() > tolerance * np.abs(matrices).max():
        raise InputError(f"{what} must be Hermitian.")
    return (matrices + adjoint) / 2


def _read(target: Any) -> np.ndarray | None:
    from qse_gym.circuits.targets import read_preparation

    if hasattr(target, "count_ops"):
        return read_preparation(target).target
    try:
        with open(os.path.expanduser(target), "rb") as file:
            if file.read(len(np.lib.format.MAGIC_PREFIX)) == np.lib.format.MAGIC_PREFIX:
                return np.load(file.name, mmap_mode="r", allow_pickle=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {target}: {error}") from None
    return read_preparation(target).target
