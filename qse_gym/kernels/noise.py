"""Kernel entries as a device would estimate them: each shot succeeds with the fidelity."""

import numpy as np


def estimate(
    fidelity: np.ndarray, shots: int, runs: int | None, rng: np.random.Generator
) -> tuple[np.ndarray, int]:
    """An unbiased estimate of each entry, and the shots spent on all of them.

    Each entry gets `shots` shots, or stops early once `runs` runs have each ended in a failure.
    """
    failures = rng.binomial(shots, np.clip(1 - fidelity, 0, 1))
    estimates = 1 - failures / shots
    if runs is None:
        return estimates, shots * fidelity.size
    # The failures lie uniformly among the shots, so the successes before the last run's
    # failure follow a beta-binomial law.
    stopped = failures >= runs
    seen = failures[stopped]
    successes = rng.binomial(shots - seen, rng.beta(runs, seen - runs + 1))
    estimates[stopped] = successes / (successes + runs - 1)
    spent = int((successes + runs).sum()) + shots * (fidelity.size - seen.size)
    return estimates, spent


def nearest_psd(matrix: np.ndarray) -> np.ndarray:
    """The positive semidefinite matrix nearest to a symmetric one, in the Frobenius norm."""
    values, vectors = np.linalg.eigh(matrix)
    vectors *= np.sqrt(values.clip(min=0))
    return vectors @ vectors.T
