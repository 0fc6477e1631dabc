"""Statistics over arrays of scores."""

from collections.abc import Callable

import numpy as np


def bootstrap_interval(
    values: np.ndarray, statistic: Callable[..., np.ndarray] = np.median, resamples: int = 2000
) -> tuple[float, float]:
    """The 95% percentile-bootstrap interval of `statistic(values, axis=-1)` over instances."""
    rng = np.random.default_rng(0)
    block = max(1, 2**20 // len(values))
    draws = [
        statistic(rng.choice(values, (min(block, resamples - done), len(values))), axis=-1)
        for done in range(0, resamples, block)
    ]
    low, high = np.quantile(np.concatenate(draws), [0.025, 0.975])
    return float(low), float(high)
