"""Measurements under way, which a device fills in and then turns into `Readings`."""

import numpy as np

from qse_gym.checks import require_memory
from qse_gym.devices.readings import Meter, Readings
from qse_gym.physics.counts import CountLaw
from qse_gym.sampling.counts import draw_runs
from qse_gym.sampling.runs import COLUMNS, summary
from qse_gym.sampling.tallies import totals


def drawn_runs(
    p: np.ndarray, rows: np.ndarray, runs: int, max_shots: int, law: CountLaw, meter: Meter
) -> Readings:
    """Whole runs of independent shots that succeed with the chances `p[R, K]`."""
    cap, failures = law.code
    return Readings(
        *draw_runs(p, rows, runs, max_shots, cap, failures, meter.budget, meter.used, meter.streams)
    )


class Runs:
    """The arrays of `sampling.runs` for R·K probes."""

    def __init__(self, count: int, k: int, runs: int) -> None:
        require_memory(16 * count * k * runs, "Recording the runs of this many probes")
        self.shape = count, k, runs
        self.counts = np.zeros((count * k, runs), np.int64)
        self.ends = np.zeros((count * k, runs), np.int64)
        self.progress = np.zeros((count * k, len(COLUMNS)), np.int64)

    def readings(self, bitstrings: bool) -> Readings:
        sums = summary(self.progress, self.shape[1], self.shape[2])
        extra = {"outcomes": self.ends.reshape(self.shape)} if bitstrings else None
        return Readings(self.counts.reshape(self.shape), *sums, extra)


def blank_tallies(probes: int, outcomes: int) -> np.ndarray:
    require_memory(8 * probes * outcomes, "Tallying every outcome of this many probes")
    return np.zeros((probes, outcomes), np.int64)


def tallied(tallies: np.ndarray, wanted: np.ndarray) -> Readings:
    """The readings of `tallies[R·K, m]`, where `wanted[R, K]` shots were asked for."""
    counts = tallies.reshape(*wanted.shape, -1)
    return Readings(counts, *totals(counts, wanted))
