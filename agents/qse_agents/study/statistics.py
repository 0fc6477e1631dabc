"""Statistics over arrays of scores."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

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


def interquartile_mean(values: np.ndarray, axis: int = -1) -> np.ndarray:
    """The mean of the middle half."""
    ordered = np.sort(np.moveaxis(np.asarray(values, float), axis, -1))
    cut = ordered.shape[-1] // 4
    return ordered[..., cut : ordered.shape[-1] - cut].mean(axis=-1)


def stratified_draws(
    scores: np.ndarray,
    statistic: Callable[..., np.ndarray] = interquartile_mean,
    resamples: int = 1000,
) -> np.ndarray:
    """The statistic of `scores[seeds, instances]`, resampling seeds and then instances in each.

    Arrays of one shape get the same resamples, so cells that share seeds stay correlated.
    """
    rng, (seeds, instances) = np.random.default_rng(0), scores.shape
    block, draws = max(1, 2**20 // scores.size), []
    for done in range(0, resamples, block):
        count = min(block, resamples - done)
        rows = rng.integers(seeds, size=(count, seeds, 1))
        columns = rng.integers(instances, size=(count, seeds, instances))
        draws.append(statistic(scores[rows, columns].reshape(count, -1), axis=-1))
    return np.concatenate(draws)


class PointEstimate(NamedTuple):
    """A value and its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, value: Any, draws: np.ndarray) -> "PointEstimate":
        return cls(float(value), *np.quantile(draws, [0.025, 0.975]).tolist())


def stratified_estimate(
    scores: np.ndarray, statistic: Callable[..., np.ndarray] = interquartile_mean
) -> PointEstimate:
    """The statistic of all `scores[seeds, instances]`, with its stratified-bootstrap interval."""
    return PointEstimate.of(statistic(scores.ravel(), axis=-1), stratified_draws(scores, statistic))


def probability_of_improvement(errors: np.ndarray, others: np.ndarray) -> PointEstimate:
    """How often `errors` is below `others` on the same instance; a tie counts half.

    Both are [seeds, instances], or [cells, seeds, instances] to pool cells.
    """
    wins = (np.sign(others - errors) + 1) / 2
    return stratified_estimate(wins.reshape(-1, *wins.shape[-2:]).mean(axis=0), np.mean)


def log_slope(sizes: Sequence[float], cells: Sequence[np.ndarray]) -> PointEstimate:
    """The slope of log interquartile mean on log size, from [seeds, instances] for each size."""
    centred = np.log(sizes) - np.log(sizes).mean()

    def slope(values: list[np.ndarray]) -> np.ndarray:
        return centred @ np.log(np.maximum(values, 1e-300)) / (centred @ centred)

    value = slope([interquartile_mean(cell.ravel()) for cell in cells])
    return PointEstimate.of(value, slope([stratified_draws(cell) for cell in cells]))
