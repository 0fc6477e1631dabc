"""Rotations of one qubit as unit quaternions [..., 4]: (w, x, y, z) is w - i(xX + yY + zZ)."""

import math

import numpy as np

from qse_gym.compiled import compiled

IDENTITY = np.array([1.0, 0, 0, 0])
INVERSE = np.array([1.0, -1, -1, -1])  # Times a quaternion, entry by entry.


def product(later: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    """The rotation `earlier`, followed by `later`. Leading axes broadcast."""
    (a, b, c, d), (w, x, y, z) = np.moveaxis(later, -1, 0), np.moveaxis(earlier, -1, 0)
    real, i = a * w - b * x - c * y - d * z, a * x + b * w + c * z - d * y
    return np.stack([real, i, a * y - b * z + c * w + d * x, a * z + b * y - c * x + d * w], -1)


@compiled()
def follow(turns: np.ndarray, rows: np.ndarray, later: np.ndarray) -> None:
    """Follow `turns[rows[i], q]` by `later[i, q]`, in place. Rounding never builds up in a norm."""
    for i, row in enumerate(rows):
        for q in range(later.shape[1]):
            a, b, c, d = later[i, q, 0], later[i, q, 1], later[i, q, 2], later[i, q, 3]
            w, x, y, z = turns[row, q, 0], turns[row, q, 1], turns[row, q, 2], turns[row, q, 3]
            scale = 1.5 - (w * w + x * x + y * y + z * z) / 2
            turns[row, q, 0] = scale * (a * w - b * x - c * y - d * z)
            turns[row, q, 1] = scale * (a * x + b * w + c * z - d * y)
            turns[row, q, 2] = scale * (a * y - b * z + c * w + d * x)
            turns[row, q, 3] = scale * (a * z + b * y - c * x + d * w)


@compiled()
def from_angles(angles: np.ndarray) -> np.ndarray:
    """[B, n, 4] from `angles[B, 3n]`: each qubit's RX, then RY, then RZ."""
    turns = np.empty((len(angles), angles.shape[1] // 3, 4))
    for i in range(len(angles)):
        for q in range(turns.shape[1]):
            w, x = math.cos(angles[i, 3 * q] / 2), math.sin(angles[i, 3 * q] / 2)
            c, s = math.cos(angles[i, 3 * q + 1] / 2), math.sin(angles[i, 3 * q + 1] / 2)
            w, x, y, z = c * w, c * x, s * w, -s * x
            c, s = math.cos(angles[i, 3 * q + 2] / 2), math.sin(angles[i, 3 * q + 2] / 2)
            turns[i, q, 0], turns[i, q, 1] = c * w - s * z, c * x - s * y
            turns[i, q, 2], turns[i, q, 3] = c * y + s * x, c * z + s * w
    return turns


def to_angles(turns: np.ndarray) -> np.ndarray:
    """[..., 3n] angles of `turns[..., n, 4]`, up to sign. They are accurate at RY(±π/2) too."""
    w, x, y, z = np.moveaxis(turns, -1, 0)
    total, difference = np.arctan2(z + x, w - y), np.arctan2(z - x, w + y)  # Half of each.
    middle = 2 * np.arctan2(np.hypot(z - x, w + y), np.hypot(z + x, w - y)) - np.pi / 2
    angles = np.stack([total - difference, middle, total + difference], -1)
    return (angles - 2 * np.pi * np.round(angles / (2 * np.pi))).reshape(*turns.shape[:-2], -1)


def matrices(turns: np.ndarray) -> np.ndarray:
    """[..., 2, 2] unitaries."""
    signs = np.array([1.0, -1, -1, -1, 1, -1, 1, 1])
    parts = np.ascontiguousarray(turns[..., [0, 3, 2, 1, 2, 1, 0, 3]] * signs)
    return parts.view(complex).reshape(*turns.shape[:-1], 2, 2)


def vectors(turns: np.ndarray) -> np.ndarray:
    """[..., 3] rotation vectors, no longer than π."""
    half = np.arctan2(np.linalg.norm(turns[..., 1:], axis=-1, keepdims=True), abs(turns[..., :1]))
    return np.copysign(2, turns[..., :1]) * turns[..., 1:] / np.sinc(half / np.pi)
