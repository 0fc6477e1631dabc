"""One tick of a drift whose velocity wanders."""

import math

import numpy as np

from qse_gym.compiled import compiled
from qse_gym.sampling.streams import normals, uniform


@compiled()
def wander(
    velocities: np.ndarray,  # [B, n, 3] radians a tick; moved on here
    rows: np.ndarray,  # [R]
    speed: float,  # The standard deviation of an entry of `velocities`.
    kept: float,  # The correlation of a velocity with the one a tick before.
    jump_chance: float,
    jump_size: float,
    streams: np.ndarray,
) -> np.ndarray:
    """[R, n, 4] quaternions: how each qubit turns in this tick."""
    n = velocities.shape[1]
    kicks = normals(streams, rows, 3 * n) * (speed * math.sqrt(1 - kept**2))
    turns = np.empty((len(rows), n, 4))
    for i, row in enumerate(rows):
        for qubit in range(n):
            for axis in range(3):
                velocity = turns[i, qubit, 1 + axis] = velocities[row, qubit, axis]
                velocities[row, qubit, axis] = kept * velocity + kicks[i, 3 * qubit + axis]
            if uniform(streams, row) < jump_chance:
                jump = normals(streams, rows[i : i + 1], 3)
                for axis in range(3):
                    turns[i, qubit, 1 + axis] += jump_size * jump[0, axis]
            x, y, z = turns[i, qubit, 1], turns[i, qubit, 2], turns[i, qubit, 3]
            angle = math.sqrt(x * x + y * y + z * z) + 1e-300
            turns[i, qubit, 0], scale = math.cos(angle / 2), math.sin(angle / 2) / angle
            for axis in range(3):
                turns[i, qubit, 1 + axis] *= scale
    return turns
