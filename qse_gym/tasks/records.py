"""Measurements under way, which a device fills in and then turns into `Readings`."""

import numpy as np

from qse_gym.checks import require_memory
from qse_gym.physics.runs import COLUMNS, summary
from qse_gym.tasks.base import Readings


class Runs:
    """The arrays of `physics.runs` for R·K probes."""

    def __init__(self, count: int, k: int, runs: int) -> None:
        require_memory(16 * count * k * runs, f"{count * k:,} probes of {runs:,} runs")
        self.shape = count, k, -1
        self.counts, self.ends = np.zeros((2, count * k, runs), np.int64)
        self.progress = np.zeros((count * k, len(COLUMNS)), np.int64)

    def readings(self, bitstrings: bool) -> Readings:
        totals = summary(self.progress.reshape(self.shape), self.counts.shape[1])
        extra = {"outcomes": self.ends.reshape(self.shape)} if bitstrings else None
        return Readings(self.counts.reshape(self.shape), *totals, extra)


def blank_tallies(probes: int, outcomes: int) -> np.ndarray:
    require_memory(8 * probes * outcomes, f"Tallying {outcomes:,} outcomes of {probes:,} probes")
    return np.zeros((probes, outcomes), np.int64)


def tallied(tallies: np.ndarray, wanted: np.ndarray) -> Readings:
    """The readings of `tallies[R·K, m]`, where `wanted[R, K]` shots were asked for."""
    counts = tallies.reshape(*wanted.shape, -1)
    shots, successes = counts.sum(axis=-1), counts[..., 0]
    return Readings(counts, shots, successes / np.maximum(shots - successes, 1), shots / wanted)
