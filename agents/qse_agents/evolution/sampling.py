"""Gaussian samples that say more about a gradient than independent ones."""

import numpy as np


def mirrored_normals(rng: np.random.Generator, size: int, d: int) -> np.ndarray:
    """[size, d] standard normal rows in pairs ±z. Each d pairs in turn are orthogonal."""
    pairs = size // 2
    raw = rng.standard_normal((-(-pairs // d), d, min(pairs, d)))
    # The directions of a Gaussian matrix's QR factors are independent of its columns' lengths.
    turned = np.linalg.qr(raw).Q * np.sqrt(np.einsum("bij,bij->bj", raw, raw))[:, None]
    normals = np.empty((size, d))
    normals[0::2] = turned.transpose(0, 2, 1).reshape(-1, d)[:pairs]
    normals[1::2] = -normals[0::2]
    return normals
