"""How often each outcome occurs in a fixed number of shots, in a time that hardly grows with it."""

import math

import numpy as np

from qse_gym.compiled import compiled
from qse_gym.sampling.streams import uniform


@compiled()
def gamma(shape: float, streams: np.ndarray, row: int) -> float:
    """A gamma variate with `shape` ≥ 1, by Marsaglia and Tsang's method."""
    d = shape - 1 / 3
    while True:
        x = math.sqrt(-2 * math.log(uniform(streams, row)))
        x *= math.cos(2 * math.pi * uniform(streams, row))
        step = x / math.sqrt(9 * d)
        if step > -1:
            growth = step * (3 + step * (3 + step))  # (1 + step)³ - 1, with all its digits.
            if math.log(uniform(streams, row)) < x * x / 2 + d * (3 * math.log1p(step) - growth):
                return d * (1 + growth)


@compiled()
def beta(a: float, b: float, streams: np.ndarray, row: int) -> float:
    """A beta variate with both shapes at least 1."""
    first = gamma(a, streams, row)
    return first / (first + gamma(b, streams, row))


@compiled(error_model="numpy")
def binomial(n: int, p: float, streams: np.ndarray, row: int) -> int:
    """How many of n uniform numbers lie below p.

    While that is many, draw the order statistic nearest p and keep only the side that holds p.
    """
    below = 0
    while n * min(p, 1 - p) > 30:
        rank = int(n * p)
        pivot = beta(float(rank), float(n + 1 - rank), streams, row)
        if pivot <= p:
            below, n, p = below + rank, n - rank, (p - pivot) / (1 - pivot)
        else:
            n, p = rank - 1, p / pivot
    rare = max(min(p, 1 - p), 0.0)
    count, term, u = 0, math.exp(n * math.log1p(-rare)), uniform(streams, row)
    while u > term > 0 and count < n:
        u -= term
        count += 1
        term *= rare / (1 - rare) * (n + 1 - count) / count
    return below + (count if p <= 0.5 else n - count)


@compiled(error_model="numpy")
def add_tallies(
    tallies: np.ndarray,  # [P, m]; added to
    wanted: np.ndarray,  # [P] shots still to take; counted down
    weights: np.ndarray,  # [A, m] chances of the outcomes
    which: np.ndarray,  # [A] the probe of each
    owners: np.ndarray,  # [A] its row
    correlation: float,
    tick: int,
    budget: int,
    used: np.ndarray,
    streams: np.ndarray,
) -> np.ndarray:
    """Take the probes' shots in order, and charge them. Returns what `add_runs` does.

    Correlated shots come in blocks of one outcome. Given the number of blocks, their lengths are a
    uniformly random composition, so each outcome's share of the repeats is beta-binomial.
    """
    paused, below = np.zeros(len(which), np.bool_), np.empty(weights.shape[1])
    for a, probe in enumerate(which):
        row = owners[a]
        shots = min(wanted[probe], budget - used[row], tick - used[row] % tick)
        paused[a] = a > 0 and paused[a - 1] and owners[a - 1] == row
        if shots <= 0 or paused[a]:
            continue
        wanted[probe] -= shots
        used[row] += shots
        paused[a] = used[row] % tick == 0
        repeats = binomial(shots - 1, correlation, streams, row) if correlation > 0 else 0
        blocks, total = shots - repeats, 0.0
        for j in range(len(below)):
            below[j] = total = total + weights[a, j]
        for j in range(len(below) - 1, -1, -1):
            own = binomial(blocks, weights[a, j] / below[j], streams, row) if j else blocks
            blocks -= own
            if own and repeats:
                share = beta(float(own), float(blocks), streams, row) if blocks else 1.0
                extra = binomial(repeats, share, streams, row)
                own, repeats = own + extra, repeats - extra
            tallies[probe, j] += own
            if not blocks:
                break
    return np.nonzero(paused)[0]


@compiled()
def totals(tallies: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From `tallies[R, K, m]`: the shots, the score and the share of `wanted[R, K]` taken."""
    shots = np.zeros(wanted.shape, np.int64)
    score, complete = np.empty(wanted.shape), np.empty(wanted.shape)
    for i in range(wanted.shape[0]):
        for k in range(wanted.shape[1]):
            for j in range(tallies.shape[2]):
                shots[i, k] += tallies[i, k, j]
            score[i, k] = tallies[i, k, 0] / max(shots[i, k] - tallies[i, k, 0], 1)
            complete[i, k] = shots[i, k] / wanted[i, k]
    return shots, score, complete
