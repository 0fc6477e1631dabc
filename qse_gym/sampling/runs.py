"""Runs that can pause and go on: for bitstrings, drift, correlated shots and real devices.

P probes each have a row of `counts[P, runs]`, of `ends[P, runs]` (the outcome that ended each run,
or 0) and of `progress[P, 5]`. All three start at zero. Outcome 0 is the success.
"""

import numpy as np

from qse_gym.compiled import compiled
from qse_gym.sampling.counts import geometric, poisson, run_scale
from qse_gym.sampling.streams import uniform

# Columns of `progress`: finished runs, shots in runs, failures among them, failures in the open
# run, and 1 + the previous shot's outcome.
DONE, SHOTS, FAILED, OPEN, PREVIOUS = COLUMNS = range(5)


@compiled()
def _record(
    counts: np.ndarray,
    ends: np.ndarray,
    progress: np.ndarray,
    probe: int,
    successes: int,
    failure: int,
    cap: int,
    failures: int,
) -> None:
    """Add `successes` to the open run, then the outcome `failure` unless it is 0."""
    run = progress[probe, DONE]
    counts[probe, run] += successes
    progress[probe, SHOTS] += successes + (failure > 0)
    progress[probe, FAILED] += failure > 0
    progress[probe, OPEN] += failure > 0
    progress[probe, PREVIOUS] = 1 + failure
    if progress[probe, OPEN] >= failures or counts[probe, run] >= cap:
        ends[probe, run] = failure
        progress[probe, DONE] += 1
        progress[probe, OPEN] = 0


@compiled()
def read_runs(
    counts: np.ndarray,
    ends: np.ndarray,
    progress: np.ndarray,
    probe: int,
    outcomes: np.ndarray,
    cap: int,
    failures: int,
) -> None:
    """Go on with a probe's runs through a device's `outcomes`, until all runs have ended."""
    for outcome in outcomes:
        if progress[probe, DONE] == counts.shape[1]:
            break
        _record(counts, ends, progress, probe, 0 if outcome else 1, outcome, cap, failures)


@compiled(inline="always")
def _failure(ladder: np.ndarray, u: float) -> int:
    """The failing outcome at quantile `u`, where `ladder` sums their chances from outcome 1."""
    low, high, height = 1, len(ladder) - 1, u * ladder[-1]
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ladder[middle] < height else (low, middle)
    return low


@compiled(error_model="numpy")
def add_runs(
    counts: np.ndarray,
    ends: np.ndarray,
    progress: np.ndarray,
    max_shots: int,  # for one probe
    cap: int,
    failures: int,  # 0 for the Poisson law
    weights: np.ndarray,  # [A, m] chances of the outcomes
    which: np.ndarray,  # [A] the probe of each
    owners: np.ndarray,  # [A] its row
    correlation: float,
    tick: int,
    budget: int,
    used: np.ndarray,
    streams: np.ndarray,
) -> np.ndarray:
    """Go on with the probes' runs in order, and charge them.

    Returns each a that met a tick, or that follows one of its row that did.
    """
    paused, ladder = np.zeros(len(which), np.bool_), np.zeros(weights.shape[1])
    for a, probe in enumerate(which):
        row, p, before = owners[a], weights[a, 0], progress[probe, SHOTS]
        if a and paused[a - 1] and owners[a - 1] == row:
            paused[a] = True
            continue
        stop = min(max_shots, before + min(budget - used[row], tick - used[row] % tick))
        scale = run_scale(correlation + (1 - correlation) * p)  # Of a success after a success.
        for j in range(1, len(ladder)):
            ladder[j] = ladder[j - 1] + weights[a, j]
        while progress[probe, DONE] < counts.shape[1] and progress[probe, SHOTS] < stop:
            previous, failure = progress[probe, PREVIOUS] - 1, 0
            if not failures:
                streak = poisson(p / max(1 - p, 1e-30), streams, row)
            elif correlation == 0 or previous == 0:
                streak = geometric(scale, streams, row)
            elif previous > 0 and uniform(streams, row) < correlation:
                streak, failure = 0, previous
            else:
                streak = 1 + geometric(scale, streams, row) if uniform(streams, row) < p else 0
            room = min(stop - progress[probe, SHOTS], cap - counts[probe, progress[probe, DONE]])
            if streak < room and not failure:
                failure = _failure(ladder, uniform(streams, row)) if len(ladder) > 2 else 1
            streak = min(streak, room)
            _record(counts, ends, progress, probe, streak, failure, cap, max(failures, 1))
        used[row] += progress[probe, SHOTS] - before
        paused[a] = progress[probe, SHOTS] > before and used[row] % tick == 0
    return np.nonzero(paused)[0]


@compiled()
def summary(progress: np.ndarray, k: int, runs: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The shots, the score and the completed share of the runs, each [P / k, k]."""
    shape = len(progress) // k, k
    shots, score, complete = np.empty(shape, np.int64), np.empty(shape), np.empty(shape)
    for probe, at in enumerate(np.ndindex(shape)):
        shots[at], failed = progress[probe, SHOTS], progress[probe, FAILED]
        score[at] = (shots[at] - failed) / max(failed, 1)
        complete[at] = progress[probe, DONE] / runs
    return shots, score, complete
