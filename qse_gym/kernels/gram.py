"""Fidelities between all pairs of states, by blocked matrix products."""

import numpy as np

BLOCK = 512  # Rows of a tile: large enough for BLAS to reach its peak, small enough for the cache.
TORCH_BLOCK = 2**25  # Entries of a tile on the GPU.


def fidelities(a: np.ndarray, b: np.ndarray | None = None) -> np.ndarray:
    """|<a_i|b_j>|² for states a[m, d] and b[n, d]. Without `b`, half the work gives a with a.

    The products run in the states' own precision.
    """
    right = a if b is None else b
    out = np.empty((len(a), len(right)))
    for i in range(0, len(a), BLOCK):
        rows = slice(i, i + BLOCK)
        if b is None:
            _square_tile(a[rows], out[rows, rows])
        conjugate = a[rows].conj() if b is not None or i + BLOCK < len(a) else a[:0]
        for j in range(i + BLOCK if b is None else 0, len(right), BLOCK):
            columns = slice(j, j + BLOCK)
            parts = (conjugate @ right[columns].T).view(a.real.dtype)
            np.square(parts, out=parts)
            np.add(parts[:, ::2], parts[:, 1::2], out=out[rows, columns])
            if b is None:
                out[columns, rows] = out[rows, columns].T
    return out


def _square_tile(states: np.ndarray, out: np.ndarray) -> None:
    """Fidelities among `states` in 3/8 of the arithmetic of a complex product.

    With states x + iy, m = (x + y)(x - y)ᵀ + 2yyᵀ has the overlaps' real part as its symmetric
    part and their imaginary part as its antisymmetric part, so |overlap|² = (m² + mᵀ²) / 2.
    """
    x, y = states.real, states.imag
    m = (x + y) @ (x - y).T
    y = y * 2**0.5
    m += y @ y.T  # NumPy sees the symmetry and computes one triangle.
    np.square(m, out=m)
    np.add(m, m.T, out=out)
    out *= 0.5


def torch_fidelities(a: np.ndarray, b: np.ndarray | None, device: str) -> np.ndarray:
    """`fidelities`, with the products run by Torch on `device`."""
    import torch

    left = torch.as_tensor(a, device=device)
    right = left if b is None else torch.as_tensor(b, device=device)
    out = np.empty((len(left), len(right)))
    step = max(1, TORCH_BLOCK // len(right))
    for i in range(0, len(left), step):
        overlaps = left[i : i + step] @ right.mH
        torch.from_numpy(out[i : i + step]).copy_(overlaps.real**2 + overlaps.imag**2)
    return out
