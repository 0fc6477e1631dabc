"""Runs of successes, under the laws of `physics.counts`. Outcome 0 is the success.

`_go_on` draws them. `draw_runs` calls it once for each probe. `add_runs` can pause and go on, for
bitstrings, drift and correlated shots, and `read_runs` takes a real device's shots. For those two,
P probes each have a row of `counts[P, runs]`, of `ends[P, runs]` (the outcome that ended each run,
or 0) and of `progress[P, 5]`. All three start at zero.
"""

import numpy as np

from qse_gym.compiled import compiled
from qse_gym.sampling.counts import geometric, poisson, run_scale
from qse_gym.sampling.streams import uniform

# Columns of `progress`: finished runs, shots in runs, failures among them, failures in the open
# run, and 1 + the previous shot's outcome.
DONE, SHOTS, FAILED, OPEN, PREVIOUS = COLUMNS = range(5)
Progress = tuple[int, int, int, int, int]


@compiled(inline="always")
def _added(
    progress: Progress, count: int, successes: int, failure: int, cap: int, failures: int
) -> Progress:
    """After `successes` that bring the open run to `count`, then the outcome `failure` if not 0."""
    done, shots, failed, held, _ = progress
    fails = int(failure > 0)
    ended = int(held + fails >= max(failures, 1) or count >= cap)
    held = 0 if ended else held + fails
    return done + ended, shots + successes + fails, failed + fails, held, 1 + failure


@compiled(inline="always")
def _load(progress: np.ndarray, i: int) -> Progress:
    return progress[i, 0], progress[i, 1], progress[i, 2], progress[i, 3], progress[i, 4]


@compiled(inline="always")
def _store(progress: np.ndarray, i: int, values: Progress) -> None:
    for column in range(len(values)):
        progress[i, column] = values[column]


@compiled(inline="always")
def _failure(ladder: np.ndarray, u: float) -> int:
    """The failing outcome at quantile `u`, where `ladder` sums their chances from outcome 1."""
    low, high, height = 1, len(ladder) - 1, u * ladder[-1]
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ladder[middle] < height else (low, middle)
    return low


@compiled(inline="always")
def _go_on(
    counts: np.ndarray,
    ends: np.ndarray,
    probe: int,
    progress: Progress,
    stop: int,  # The probe's shots, at most.
    cap: int,
    failures: int,  # 0 for the Poisson law
    p: float,
    ladder: np.ndarray,
    correlation: float,
    streams: np.ndarray,
    row: int,
) -> Progress:
    """Draw a probe's runs, a streak of successes at a time. A run that is cut keeps its count."""
    scale = run_scale(correlation + (1 - correlation) * p)  # Of a success after a success.
    while progress[DONE] < counts.shape[1] and progress[SHOTS] < stop:
        run, previous, failure = progress[DONE], progress[PREVIOUS] - 1, 0
        if not failures:
            streak = poisson(p / max(1 - p, 1e-30), streams, row)
        elif correlation == 0 or previous == 0:
            streak = geometric(scale, streams, row)
        elif previous > 0 and uniform(streams, row) < correlation:
            streak, failure = 0, previous
        else:
            streak = 1 + geometric(scale, streams, row) if uniform(streams, row) < p else 0
        room = min(stop - progress[SHOTS], cap - counts[probe, run])
        if streak < room and not failure:
            failure = _failure(ladder, uniform(streams, row)) if len(ladder) > 2 else 1
        counts[probe, run] += min(streak, room)
        progress = _added(progress, counts[probe, run], min(streak, room), failure, cap, failures)
        if len(ends) and progress[DONE] > run:
            ends[probe, run] = failure
    return progress


@compiled(inline="always")
def _summary(progress: Progress, runs: int) -> tuple[int, float, float]:
    shots, failed = progress[SHOTS], progress[FAILED]
    return shots, (shots - failed) / max(failed, 1), progress[DONE] / runs


@compiled(error_model="numpy")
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
    """Counts [R, K, runs], then shots, score and completed share of the runs, each [R, K]."""
    size, probes = p.shape
    counts, fresh = np.zeros((size * probes, runs), np.int64), np.int64(0)
    shots, score, complete = np.empty(p.shape, np.int64), np.empty(p.shape), np.empty(p.shape)
    no_ends, no_ladder = counts[:0], score.ravel()[:0]
    for i, row in enumerate(rows):
        for k in range(probes):
            stop, start = min(max_shots, budget - used[row]), (fresh, fresh, fresh, fresh, fresh)
            end = _go_on(
                counts,
                no_ends,
                i * probes + k,
                start,
                stop,
                cap,
                failures,
                p[i, k],
                no_ladder,
                0.0,
                streams,
                row,
            )
            shots[i, k], score[i, k], complete[i, k] = _summary(end, runs)
            used[row] += end[SHOTS]
    return counts.reshape(size, probes, runs), shots, score, complete


@compiled(error_model="numpy")
def add_runs(
    counts: np.ndarray,
    ends: np.ndarray,
    progress: np.ndarray,
    max_shots: int,  # for one probe
    cap: int,
    failures: int,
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
        row, p, start = owners[a], weights[a, 0], _load(progress, probe)
        if a and paused[a - 1] and owners[a - 1] == row:
            paused[a] = True
            continue
        stop = min(max_shots, start[SHOTS] + min(budget - used[row], tick - used[row] % tick))
        for j in range(1, len(ladder)):
            ladder[j] = ladder[j - 1] + weights[a, j]
        end = _go_on(
            counts, ends, probe, start, stop, cap, failures, p, ladder, correlation, streams, row
        )
        _store(progress, probe, end)
        used[row] += end[SHOTS] - start[SHOTS]
        paused[a] = end[SHOTS] > start[SHOTS] and used[row] % tick == 0
    return np.nonzero(paused)[0]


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
    now = _load(progress, probe)
    for outcome in outcomes:
        run = now[DONE]
        if run == counts.shape[1]:
            break
        success = np.int64(outcome == 0)
        count = counts[probe, run] + success
        now = _added(now, count, success, np.int64(outcome), cap, failures)
        counts[probe, run] = count
        ends[probe, run] = outcome * (now[DONE] > run)
    _store(progress, probe, now)


@compiled()
def summary(progress: np.ndarray, k: int, runs: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The shots, the score and the completed share of the runs, each [P / k, k]."""
    shape = len(progress) // k, k
    shots, score, complete = np.empty(shape, np.int64), np.empty(shape), np.empty(shape)
    for probe, at in enumerate(np.ndindex(shape)):
        shots[at], score[at], complete[at] = _summary(_load(progress, probe), runs)
    return shots, score, complete
