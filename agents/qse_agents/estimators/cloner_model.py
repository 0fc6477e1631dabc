"""The counts that a cloner with unknown faults gives, and their slopes by those faults.

At the signal phase η the four coincidences are Poisson with the means

    rate · (h0 + h1·cos η + h2·sin η),    (h0, h1, h2) = cloner.harmonics(angles, device).

η is never told, so it enters as noise. The counts are taken to be Gaussian, with the mean rate·h0
and the covariance diag(rate·h0) + rate²·(h1·h1ᵀ + h2·h2ᵀ)/2.

A *point* holds the device's unknown entries and last the log rate. Each is measured from its prior
mean in prior standard deviations, so that the prior is N(0, 1). Shapes: S points of Q numbers, E
evaluations of c counts.
"""

from typing import NamedTuple

import numpy as np

from qse_gym.checks import choose
from qse_gym.physics import cloner
from qse_gym.tasks.cloner import MEASUREMENTS

LOG_RATE = -1  # Its place in a point.
RATE_PRIOR = 30.0  # Of the log rate: so wide that the counts alone decide.
STEP = 1e-4  # Of finite differences.
_LEAST_VARIANCE = 0.25  # Of a count, so that an expected 0 does not rule out a 1.
_BACKGROUND = 0.002  # Variance added for each pair, so that no fit leans on a perfect null.

# From the four outcomes to the counts that are told. Under "runs" the fourth count adds nothing.
_MEASUREMENTS = {"coincidences": np.eye(4), "runs": MEASUREMENTS["runs"].T[:3].astype(float)}


class Linearised(NamedTuple):
    """The counts near some points."""

    mean: np.ndarray  # [S, E, c]
    slope: np.ndarray  # [S, E, c, Q]
    covariance: np.ndarray  # [S, E, c, c]


class CountModel:
    """`centre` and `spread` are the prior of a device, laid out as `cloner.IDEAL`."""

    def __init__(self, centre: np.ndarray, spread: np.ndarray, measurement: str) -> None:
        self.readout = choose("measurement", measurement, _MEASUREMENTS)
        self.centre, self.spread, self.unknown = centre, spread, np.flatnonzero(spread)
        self.size = len(self.unknown) + 1

    def devices(self, points: np.ndarray) -> np.ndarray:
        """The device of each point."""
        devices = np.tile(self.centre, (*points.shape[:-1], 1))
        devices[..., self.unknown] += self.spread[self.unknown] * points[..., :LOG_RATE]
        devices[..., cloner.TRANSMISSION] = devices[..., cloner.TRANSMISSION].clip(0)
        return devices

    def nudged(self, points: np.ndarray) -> np.ndarray:
        """[Q + 1, S, Q]: the points, and then each with one number raised by `STEP`."""
        return points + STEP * np.eye(self.size + 1, self.size, -1)[:, None]

    def moments(self, points: np.ndarray, angles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the covariance of the counts at `angles[E, 3]`."""
        waves = self._waves(points, angles)
        return waves[..., 0, :] @ self.readout.T, self._covariance(points, waves)

    def linearised(self, points: np.ndarray, angles: np.ndarray) -> Linearised:
        """`moments`, and the slopes of the mean."""
        waves = self._waves(self.nudged(points), angles)
        means = (waves[..., 0, :].reshape(-1, 4) @ self.readout.T).reshape(*waves.shape[:3], -1)
        slope = np.moveaxis(means[1:] - means[0], 0, -1) / STEP
        return Linearised(means[0], slope, self._covariance(points, waves[0]))

    def mismatch(
        self, points: np.ndarray, angles: np.ndarray, counts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each point's χ², and its −2 log posterior up to a constant."""
        mean, covariance = self.moments(points, angles)
        residual = (counts - mean)[..., None]
        chi_square = (residual * np.linalg.solve(covariance, residual)).sum((-3, -2, -1))
        normaliser = np.linalg.slogdet(covariance)[1].sum(-1)
        return chi_square, chi_square + normaliser + (points**2).sum(-1)

    def _waves(self, points: np.ndarray, angles: np.ndarray) -> np.ndarray:
        """rate·(h0, h1, h2), as [..., E, 3, 4]."""
        harmonics = cloner.harmonics(angles, self.devices(points)[..., None, :])
        return _rate(points)[..., None] * harmonics

    def _covariance(self, points: np.ndarray, waves: np.ndarray) -> np.ndarray:
        variances = waves[..., 0, :].clip(0) + _LEAST_VARIANCE + _BACKGROUND * _rate(points)
        swings = waves[..., 1:, :] @ self.readout.T
        return (self.readout * variances[..., None, :]) @ self.readout.T + swings.mT @ swings / 2


def _rate(points: np.ndarray) -> np.ndarray:
    return np.exp(RATE_PRIOR * points[..., LOG_RATE])[..., None, None]
