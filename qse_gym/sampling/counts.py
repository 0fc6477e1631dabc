"""Counts of whole runs, drawn under the laws of `physics.counts`."""

import math

import numpy as np

from qse_gym.compiled import compiled
from qse_gym.physics.counts import ENDLESS
from qse_gym.sampling.streams import uniform


@compiled(inline="always")
def run_scale(p: float) -> float:
    """1/log p: multiplies log u to give a geometric count. Finite at p = 0 and p = 1."""
    return 1.0 / min(math.log(max(p, 1e-300)), -1e-30)


@compiled(inline="always")
def geometric(scale: float, streams: np.ndarray, row: int) -> int:
    """Successes before the first failure, with `scale` from `run_scale`."""
    return int(min(math.log(uniform(streams, row)) * scale, float(ENDLESS)))


@compiled()
def poisson(mean: float, streams: np.ndarray, row: int) -> int:
    """A Poisson count: by inversion for a small mean, else Hörmann's transformed rejection."""
    if mean < 10:
        count, term, u = 0, math.exp(-mean), uniform(streams, row)
        while u > term > 0:
            u -= term
            count += 1
            term *= mean / count
        return count
    if mean > 1e14:
        return ENDLESS
    b = 0.931 + 2.53 * math.sqrt(mean)
    a = 0.02483 * b - 0.059
    while True:
        u, v = uniform(streams, row) - 0.5, uniform(streams, row)
        edge = 0.5 - abs(u)
        count = math.floor((2 * a / edge + b) * u + mean + 0.43)
        if edge >= 0.07 and v <= 0.9277 - 3.6224 / (b - 2):
            return count
        if count >= 0 and (edge >= 0.013 or v <= edge):
            hat = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / edge**2 + b)
            if math.log(hat) <= count * math.log(mean) - mean - math.lgamma(count + 1.0):
                return count


@compiled()
def draw_runs(
    p: np.ndarray,  # [R, K] success probabilities
    rows: np.ndarray,  # [R]
    runs: int,
    max_shots: int,  # for one probe
    cap: int,
    failures: int,
    budget: int,
    used: np.ndarray,  # [B] shots spent so far; charged here
    streams: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Counts [R, K, runs], then shots, score and completed share of the runs, each [R, K].

    A run that the budget or `max_shots` cuts keeps its successes, and the runs after it read 0.
    """
    counts = np.zeros((p.shape[0], p.shape[1], runs), np.int64)
    shots, score, complete = np.empty(p.shape, np.int64), np.empty(p.shape), np.empty(p.shape)
    for i, row in enumerate(rows):
        for k in range(p.shape[1]):
            allowed = left = min(max_shots, budget - used[row])
            scale = run_scale(p[i, k])
            done = failed = 0
            while done < runs and left > 0:
                count, missing = 0, max(failures, 1)
                while missing > 0 and left > 0 and count < cap:
                    if failures:
                        streak = geometric(scale, streams, row)
                    else:
                        streak = poisson(p[i, k] / max(1 - p[i, k], 1e-30), streams, row)
                    room = min(left, cap - count)
                    ends = streak < room
                    count += min(streak, room)
                    left -= min(streak, room) + ends
                    missing -= ends
                    failed += ends
                counts[i, k, done] = count
                if missing > 0 and count < cap:
                    break
                done += 1
            shots[i, k] = allowed - left
            score[i, k] = (allowed - left - failed) / max(failed, 1)
            complete[i, k] = done / runs
            used[row] += allowed - left
    return counts, shots, score, complete
