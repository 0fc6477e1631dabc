"""Convergence diagnostics of any loss and any path. Rates are those of the loss, e^(-rate·t)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qse_gym.errors import InputError

Loss = Callable[[np.ndarray], np.ndarray]  # points[K, d] -> [K]
_STEP = 1e-5  # Of a central difference.


def gradients(loss: Loss, points: ArrayLike) -> np.ndarray:
    """[K, d] gradients at `points[K, d]`, by central differences."""
    at = np.array(points, float, ndmin=2)
    shifts = _STEP * np.eye(d := at.shape[1])
    blocks = np.array_split(at[:, None], min(len(at), 1 + at.size * d // 2**20))
    rises = [loss((b + shifts).reshape(-1, d)) - loss((b - shifts).reshape(-1, d)) for b in blocks]
    return np.concatenate(rises).reshape(at.shape) / (2 * _STEP)


def empirical_rate(times: ArrayLike, losses: ArrayLike, minimum: float = 0.0) -> float:
    """λ of the least-squares fit loss - minimum = a·e^(-λt), on a logarithmic scale."""
    gaps = np.asarray(losses, float) - minimum
    if len(gaps) < 2 or not np.all(gaps > 0):
        raise InputError("A rate needs at least two losses, all above the minimum.")
    return -float(np.polyfit(np.asarray(times, float), np.log(gaps), 1)[0])


def pl_constant(losses: ArrayLike, slopes: ArrayLike, minimum: float = 0.0) -> float:
    """The largest μ with |∇f|² ≥ 2μ(f - minimum) at K points, from f[K] and ∇f[K, d].

    This is the Polyak-Łojasiewicz constant on those points. On any region that holds them it is
    no larger.
    """
    gaps = np.asarray(losses, float) - minimum
    if not np.any(above := gaps > 0):
        raise InputError("The constant needs a loss above the minimum.")
    return float(np.min(np.square(slopes).sum(axis=-1)[above] / (2 * gaps[above])))


def smoothed_hessian(
    loss: Loss, centre: ArrayLike, sigma: float, rng: np.random.Generator, pairs: int | None = None
) -> np.ndarray:
    """The Hessian of E[loss(centre + σε)], ε ~ N(0, I), from `pairs` mirrored draws.

    By Stein's lemma it is the regression of the gradient on σε, which is exact on a quadratic.
    """
    centre = np.asarray(centre, float)
    pairs = max(4 * len(centre), 64) if pairs is None else pairs
    if not sigma > 0 or pairs < len(centre):
        raise InputError("The Hessian needs sigma above 0, and at least one pair for each angle.")
    offsets = sigma * rng.standard_normal((pairs, len(centre)))
    change = gradients(loss, centre + offsets) - gradients(loss, centre - offsets)
    fit = np.linalg.lstsq(2 * offsets, change)[0]
    return (fit + fit.T) / 2


def flow_time(path: ArrayLike, slopes: ArrayLike) -> float:
    """How long gradient flow would take to move as far downhill as `path[K, d]` does.

    For gradient descent this is the sum of its step sizes. Under a constant μ, be it the
    Polyak-Łojasiewicz constant or the least curvature, the flow cuts the loss by e^(-2μ·time).
    """
    moves, slopes = np.diff(path, axis=0), np.asarray(slopes, float)[:-1]
    steepness = np.maximum(np.square(slopes).sum(axis=1), 1e-300)
    return -float(np.sum((moves * slopes).sum(axis=1) / steepness))


def wasserstein_distance(
    mean: ArrayLike, covariance: ArrayLike, other_mean: ArrayLike, other_covariance: ArrayLike = 0
) -> float:
    """W₂ between two Gaussians. A covariance is a matrix, its diagonal, or one variance."""
    shift = np.atleast_1d(np.subtract(mean, other_mean))
    a, b = np.asarray(covariance, float), np.asarray(other_covariance, float)
    if max(a.ndim, b.ndim) < 2:
        return float(np.sqrt(np.sum(shift**2 + (np.sqrt(a) - np.sqrt(b)) ** 2)))
    a, b = (c if c.ndim == 2 else c * np.eye(len(shift)) for c in (a, b))
    overlap = np.sqrt(np.maximum(np.linalg.eigvals(a @ b).real, 0)).sum()
    return float(np.sqrt(max(shift @ shift + np.trace(a + b) - 2 * overlap, 0)))


class GradientNoise(NamedTuple):
    """How noisy a gradient estimator is, beside how much it has to tell."""

    variance: float  # Of one sample: the trace of its covariance.
    signal: float  # |E g|², estimated without bias, so it can come out below 0.


def gradient_variance(samples: ArrayLike) -> GradientNoise:
    """The noise of a gradient estimator, from independent `samples[M, d]` of it."""
    samples = np.asarray(samples, float)
    if samples.ndim != 2 or len(samples) < 2:
        raise InputError(f"Expected two or more samples of shape (M, d), got {samples.shape}.")
    variance, mean = float(samples.var(axis=0, ddof=1).sum()), samples.mean(axis=0)
    return GradientNoise(variance, float(mean @ mean) - variance / len(samples))


def es_gradient_samples(
    score: Loss,
    centre: ArrayLike,
    sigma: float,
    rng: np.random.Generator,
    count: int = 4096,
    mirrored: bool = False,
) -> np.ndarray:
    """[count, d] draws of C(centre + σε)·ε/σ, or `mirrored` of (C₊ - C₋)·ε/2σ."""
    centre = np.asarray(centre, float)
    noise = rng.standard_normal((count, len(centre)))
    values = score(centre + sigma * noise)
    if mirrored:
        values = (values - score(centre - sigma * noise)) / 2
    return values[:, None] * noise / sigma
