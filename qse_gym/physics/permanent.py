"""Permanents of batches of complex matrices, by Glynn's formula."""

import numpy as np
from numba import njit
from numpy.typing import ArrayLike, NDArray

from qse_gym.compiled import compiled
from qse_gym.errors import InputError

MAX_SIZE = 34  # Time doubles with each row; this size takes about a minute.
_TABLE_ROWS = 6  # 64 sign patterns: a table that stays in the first-level cache.


def permanent(matrices: ArrayLike) -> NDArray[np.complex128]:
    """The permanent of each matrix of `matrices[..., n, n]`, in O(n·2ⁿ) steps.

    perm A = 2¹⁻ⁿ Σ_δ (Π_i δ_i) Π_j Σ_i δ_i A_ij, over the signs δ with δ_0 = 1.
    """
    a = np.asarray(matrices, dtype=np.complex128, order="C")
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise InputError(f"A permanent needs square matrices [..., n, n], got shape {a.shape}.")
    n = a.shape[-1]
    if n > MAX_SIZE:
        raise InputError(f"A {n}×{n} permanent is past the limit of {MAX_SIZE} rows.")
    out = np.ones(a.shape[:-2], dtype=np.complex128)
    if n:
        _glynn(a.reshape(-1, n, n), out.reshape(-1))
    return out[()]


@compiled(fastmath={"contract", "reassoc", "nsz"}, error_model="numpy")
def _glynn(matrices: np.ndarray, out: np.ndarray) -> None:
    """The first rows' signs are tabulated, one pattern a SIMD lane; the rest follow a Gray code."""
    n = matrices.shape[1]
    low = min(n - 1, _TABLE_ROWS)
    lanes = 1 << low
    width = (n + 3) // 4 * 4  # Columns go four at a time; the padding multiplies by one.
    table_re, table_im = np.zeros((width, lanes)), np.zeros((width, lanes))
    re, im, parity = np.empty(lanes), np.empty(lanes), np.ones(lanes)
    rest = np.ones(width, dtype=np.complex128)  # Column sums over the rows outside the table.
    for row in range(low):
        for lane in range(1 << row):
            parity[lane + (1 << row)] = -parity[lane]
    for b in range(len(out)):
        a = matrices[b]
        for j in range(n):
            _tabulate(a, j, low, table_re, table_im)
            rest[j] = 0
            for row in range(low + 1, n):
                rest[j] += a[row, j]
        total = 0j
        for step in range(1 << (n - 1 - low)):
            if step:
                bit = 0
                while not step >> bit & 1:
                    bit += 1
                change = 2.0 if step >> (bit + 1) & 1 else -2.0
                for j in range(n):
                    rest[j] += change * a[low + 1 + bit, j]
            term = _signed_products(table_re, table_im, rest, parity, re, im)
            total += -term if step & 1 else term
        out[b] = total * 0.5 ** (n - 1)


@njit(inline="always")
def _tabulate(a: np.ndarray, j: int, low: int, re: np.ndarray, im: np.ndarray) -> None:
    """Column j's sum over rows 0 to `low`, under every sign pattern of rows 1 to `low`."""
    re[j, 0], im[j, 0] = a[0, j].real, a[0, j].imag
    for row in range(low):
        entry, half = a[row + 1, j], np.uint64(1 << row)
        for lane in range(half):
            x, y = re[j, lane], im[j, lane]
            re[j, lane], re[j, lane + half] = x + entry.real, x - entry.real
            im[j, lane], im[j, lane + half] = y + entry.imag, y - entry.imag


@njit(inline="always")
def _signed_products(
    table_re: np.ndarray,
    table_im: np.ndarray,
    rest: np.ndarray,
    parity: np.ndarray,
    re: np.ndarray,
    im: np.ndarray,
) -> complex:
    """Σ over lanes of parity × Π_j (table[j] + rest[j]); `re` and `im` are scratch."""
    for lane in range(len(re)):
        re[lane], im[lane] = parity[lane], 0.0
    for j in range(0, len(rest), 4):
        r0, r1, r2, r3 = rest[j], rest[j + 1], rest[j + 2], rest[j + 3]
        for lane in range(len(re)):
            z0 = complex(table_re[j, lane], table_im[j, lane]) + r0
            z1 = complex(table_re[j + 1, lane], table_im[j + 1, lane]) + r1
            z2 = complex(table_re[j + 2, lane], table_im[j + 2, lane]) + r2
            z3 = complex(table_re[j + 3, lane], table_im[j + 3, lane]) + r3
            z = (z0 * z1) * (z2 * z3) * complex(re[lane], im[lane])
            re[lane], im[lane] = z.real, z.imag
    x = y = 0.0
    for lane in range(len(re)):
        x += re[lane]
        y += im[lane]
    return complex(x, y)
