"""What the detectors of a photonic experiment count in an evaluation."""

import math

import numpy as np

from qse_gym.compiled import compiled
from qse_gym.sampling.streams import uniform
from qse_gym.sampling.tallies import binomial


@compiled(error_model="numpy")
def draw_detections(
    waves: np.ndarray,  # [R, K, 1 or 3, m]: probabilities, then their parts with cos η and sin η
    rows: np.ndarray,  # [R]
    trials: int,  # in one evaluation
    keep: int,  # An evaluation tallies no more than its first `keep` detections.
    runs: int,  # evaluations pooled in one probe, each at a fresh η
    max_shots: int,  # for one probe
    budget: int,
    used: np.ndarray,  # [B] trials spent so far; charged here
    streams: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Counts [R, K, m], then trials spent and the completed share, each [R, K].

    Probabilities may sum to less than 1: the other trials go undetected, and are charged too.
    """
    size, probes, parts, m = waves.shape
    counts = np.zeros((size, probes, m), np.int64)
    shots, complete, p = np.empty((size, probes), np.int64), np.empty((size, probes)), np.empty(m)
    asked = float(trials) * runs
    for i, row in enumerate(rows):
        for k in range(probes):
            shots[i, k] = left = int(min(asked, min(max_shots, budget - used[row])))
            complete[i, k] = left / asked
            used[row] += left
            while left > 0:
                eta = 2 * math.pi * uniform(streams, row) if parts > 1 else 0.0
                cos, sin, mass = math.cos(eta), math.sin(eta), 0.0
                for j in range(m):
                    swing = waves[i, k, 1, j] * cos + waves[i, k, 2, j] * sin if parts > 1 else 0.0
                    p[j] = max(waves[i, k, 0, j] + swing, 0.0)
                    mass += p[j]
                detected = min(binomial(min(left, trials), mass, streams, row), keep)
                left -= trials
                for j in range(m):
                    if detected == 0:
                        break
                    share = 1.0 if j == m - 1 or p[j] >= mass else p[j] / mass
                    drawn = binomial(detected, share, streams, row)
                    counts[i, k, j] += drawn
                    detected -= drawn
                    mass -= p[j]
    return counts, shots, complete
