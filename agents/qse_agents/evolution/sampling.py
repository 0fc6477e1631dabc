"""Gaussian samples that say more about a gradient than independent ones."""

import math

import numpy as np

from qse_gym.compiled import compiled


def mirrored_normals(rng: np.random.Generator, size: int, d: int) -> np.ndarray:
    """[size, d] standard normal rows in pairs ±z. Each d pairs in turn are orthogonal."""
    pairs = size // 2
    return _mirrored(rng.standard_normal((-(-pairs // d), d, min(pairs, d))), pairs)


@compiled()
def _mirrored(raw: np.ndarray, pairs: int) -> np.ndarray:
    """The directions of a Gaussian matrix's QR factors are independent of its columns' lengths."""
    blocks, d, width = raw.shape
    normals = np.empty((2 * pairs, d))
    for block in range(blocks):
        count = min(width, pairs - block * width)
        directions = np.linalg.qr(raw[block, :, :count])[0]
        for k in range(count):
            row, square = 2 * (block * width + k), 0.0
            for j in range(d):
                square += raw[block, j, k] ** 2
            for j in range(d):
                normals[row, j] = math.sqrt(square) * directions[j, k]
                normals[row + 1, j] = -normals[row, j]
    return normals
