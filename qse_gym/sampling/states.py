"""Random states and rotations."""

import numpy as np

from qse_gym.physics.states import quaternions
from qse_gym.sampling.streams import normals


def haar_states(n: int, streams: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """[len(rows), 2^n] uniformly random states."""
    states = normals(streams, rows, 2 ** (n + 1))
    states /= np.sqrt(np.einsum("ij,ij->i", states, states))[:, None]
    return states.view(complex)


def random_rotations(
    n: int, spread: float | str, streams: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """[len(rows), n, 4] quaternions: rotation vectors ~ N(0, spread²), or uniform for "haar"."""
    if isinstance(spread, str):
        turns = normals(streams, rows, 4 * n).reshape(-1, n, 4)
        return turns / np.linalg.norm(turns, axis=-1, keepdims=True)
    return quaternions(spread * normals(streams, rows, 3 * n).reshape(-1, n, 3))
