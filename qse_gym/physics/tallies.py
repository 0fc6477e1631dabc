"""Multinomial tallies from a row's random stream, in a time that does not grow with the trials."""

import math

import numpy as np
from numba import njit

from qse_gym.physics.streams import uniform


@njit(cache=True, error_model="numpy")
def binomial(n: int, p: float, streams: np.ndarray, row: int) -> int:
    """Successes in n trials: by inversion for a small mean, else by transformed rejection."""
    flipped = p > 0.5
    p = 1 - p if flipped else p
    if n == 0 or not p > 0:
        count = 0
    elif n * p < 30:
        count, term, u = 0, math.exp(n * math.log1p(-p)), uniform(streams, row)
        odds = p / (1 - p)
        while u > term > 0 and count < n:
            u -= term
            count += 1
            term *= odds * (n - count + 1) / count
    else:
        count = _by_rejection(n, p, streams, row)
    return n - count if flipped else count


@njit(cache=True, error_model="numpy")
def _by_rejection(n: int, p: float, streams: np.ndarray, row: int) -> int:
    """Hörmann's BTRS, for p ≤ ½ and n·p ≥ 10."""
    spread = math.sqrt(n * p * (1 - p))
    b = 1.15 + 2.53 * spread
    a = 0.0248 * b + 0.01 * p - 0.0873
    mode = math.floor((n + 1) * p)
    while True:
        u, v = uniform(streams, row) - 0.5, uniform(streams, row)
        edge = 0.5 - abs(u)
        x = (2 * a / edge + b) * u + n * p + 0.5
        if not 0 <= x < n + 1:
            continue
        count = int(x)
        if edge >= 0.07 and v <= 0.92 - 4.2 / b:
            return count
        hat = v * (2.83 + 5.1 / b) * spread / (a / edge**2 + b)
        at_mode = math.lgamma(mode + 1.0) + math.lgamma(n - mode + 1.0)
        here = math.lgamma(count + 1.0) + math.lgamma(n - count + 1.0)
        if math.log(hat) <= at_mode - here + (count - mode) * math.log(p / (1 - p)):
            return count


@njit(cache=True, error_model="numpy")
def draw_tallies(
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
