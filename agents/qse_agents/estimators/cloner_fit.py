"""Fit the cloner's optical model to all counts so far, and choose the next wave-plate angles."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qse_gym.checks import MAX_SHOTS, choose, real, whole
from qse_gym.errors import InputError
from qse_gym.physics import cloner, cloning
from qse_gym.tasks.cloner import MEASUREMENTS

# From the four outcomes to the counts that are told. Under "runs" the fourth count adds nothing.
_MEASUREMENTS = {
    "coincidences": np.eye(4),
    "runs": MEASUREMENTS["runs"].T[:3].astype(float),
}
_OPTIONS = 200  # Settings compared for each probe.
_STEP = 1e-4  # Of finite differences, in prior standard deviations.
_VISIBILITY_PRIOR = 0.05
_RATE_PRIOR = 30.0  # Of the log rate: so wide that the counts alone decide.
_BACKGROUND = 0.002  # Variance added for each pair, so that no fit leans on a perfect null.


class ClonerFit:
    """An ask/tell estimator of the wave plates' offsets, the visibility and the pair rate.

    Counts are Poisson around the model. The signal's phase η is never told: its effect enters as
    noise along the one direction in which it moves the counts. `ask` picks, within `reach_deg` of
    the best setting, the angles that shrink the expected cost most. All angles are in degrees, in
    the "lab" convention, and every evaluation must take the same time or number of pairs.
    """

    def __init__(
        self,
        n_angles: int = 2,
        *,
        measurement: str = "coincidences",
        asymmetry: float = 0.0,
        prior_deg: float = 15.0,
        reach_deg: float = 30.0,
        seed: int | np.random.Generator = 0,
    ) -> None:
        self._rng = np.random.default_rng(seed)
        self._d = d = whole("n_angles", n_angles, 2, 3)
        self._asymmetry = cloning.checked_asymmetry(asymmetry)
        self._prior_deg = real("prior_deg", prior_deg, 0.01, 45)
        self._reach_deg = real("reach_deg", reach_deg, 0, 45)
        # A point is (offsets, loss of visibility, log rate), in prior standard deviations.
        self._point = np.zeros(d + 2)
        self._information = np.eye(d + 2)
        self._readout = choose("measurement", measurement, _MEASUREMENTS)
        self._angles, self._counts = np.empty((0, 3)), np.empty((0, len(self._readout)))
        self._nominal = cloning.best_setting(asymmetry=asymmetry)
        self._curvature = self._cost_curvature()

    def ask(self) -> NDArray[np.float64]:
        """The angles to measure next."""
        options = np.tile(self._nominal - self.device[cloner.OFFSETS], (_OPTIONS, 1))
        if self._counts.any():
            moves = self._rng.uniform(-1, 1, (_OPTIONS - 1, self._d))
            options[1:, : self._d] += self._reach_deg * moves
            _, slope, precision = self._linearise(self._point[None], options)
            gain = slope[0].mT @ precision[0] @ slope[0]
            spread = np.linalg.inv(self._information + gain)[:, : self._d, : self._d]
            return options[(spread * self._curvature).sum((1, 2)).argmin(), : self._d]
        return options[0, : self._d]

    def tell(self, angles_deg: ArrayLike, counts: ArrayLike) -> None:
        """Add an evaluation's four counts, in the order that `ClonerTask` gives them."""
        angles, counts = np.asarray(angles_deg, dtype=float), np.asarray(counts, dtype=float)
        if angles.shape != (self._d,) or not np.isfinite(angles).all():
            raise InputError(f"Expected {self._d} finite angles, got {angles_deg!r}.")
        if counts.shape != (4,) or not ((counts >= 0) & (counts <= MAX_SHOTS)).all():
            raise InputError(
                f"Expected four counts from 0 to {MAX_SHOTS:.0e}, got {counts.tolist()}."
            )
        self._angles = np.vstack([self._angles, np.append(angles, self._nominal[self._d :])])
        self._counts = np.vstack([self._counts, counts[: len(self._readout)]])
        if self._counts.any():
            self._refit()

    @property
    def device(self) -> NDArray[np.float64]:
        """The fitted device, as `qse_gym.physics.cloner` describes one.

        A loss of visibility below two standard errors is dropped: it would only add noise.
        """
        point, covariance = self._point, np.linalg.inv(self._information)[-2]
        if point[-2] ** 2 < 4 * covariance[-2]:
            point = point - covariance / covariance[-2] * point[-2]
        return self._devices(point)

    @property
    def standard_error_deg(self) -> NDArray[np.float64]:
        """Of the fitted offsets, if the model holds."""
        return self._prior_deg * np.sqrt(np.diag(np.linalg.inv(self._information))[: self._d])

    @property
    def reduced_chi_square(self) -> float:
        """About 1 if the model explains the counts; far more hints at a typo or another device."""
        spare = self._counts.size - len(self._point)
        return float(self._mismatch(self._point[None])[0][0]) / spare if spare > 0 else 0.0

    def best(self) -> NDArray[np.float64]:
        """The angles of least cost on the fitted device."""
        return cloning.best_setting(self.device, self._asymmetry, self._d)[: self._d]

    def fidelities(self, angles_deg: ArrayLike) -> NDArray[np.float64]:
        """Both clones' fidelities on the fitted device."""
        return cloner.mean_fidelities(np.append(angles_deg, self._nominal[self._d :]), self.device)

    def _devices(self, points: np.ndarray) -> np.ndarray:
        devices = np.tile(cloner.IDEAL, (*points.shape[:-1], 1))
        devices[..., : self._d] = self._prior_deg * points[..., : self._d]
        devices[..., cloner.VISIBILITY] -= _VISIBILITY_PRIOR * points[..., -2]
        return devices

    def _cost_curvature(self) -> np.ndarray:
        """The cost's Hessian at the nominal optimum, up to a factor."""
        steps = 0.5 * np.eye(3)[: self._d]
        corners = [
            sign * cloning.cost(cloner.mean_fidelities(at), self._asymmetry)
            for a, b, sign in ((1, 1, 1), (1, -1, -1), (-1, 1, -1), (-1, -1, 1))
            for at in [self._nominal + a * steps + b * steps[:, None]]
        ]
        return np.sum(corners, axis=0)

    def _moments(self, points: np.ndarray, angles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Expected coincidences and their swing with cos η, each [..., evaluation, 4]."""
        h = cloner.harmonics(angles, self._devices(points)[..., None, :])
        rate = np.exp(_RATE_PRIOR * points[..., -1])[..., None, None]
        return rate * h[..., 0, :], rate * h[..., 1, :]

    def _covariance(self, points: np.ndarray, mean: np.ndarray, swing: np.ndarray) -> np.ndarray:
        floor = 0.25 + _BACKGROUND * np.exp(_RATE_PRIOR * points[..., -1])[..., None, None]
        swing = swing @ self._readout.T
        poisson = (self._readout * (mean + floor)[..., None, :]) @ self._readout.T
        return poisson + 0.5 * swing[..., None] * swing[..., None, :]

    def _linearise(self, points: np.ndarray, angles: np.ndarray) -> tuple[np.ndarray, ...]:
        """Mean [point, evaluation, 4]; the readout's Jacobian and its inverse covariance."""
        size = points.shape[-1]
        mean, swing = self._moments(points + _STEP * np.eye(size + 1, size, -1)[:, None], angles)
        slope = self._readout @ np.moveaxis(mean[1:] - mean[0], 0, -1) / _STEP
        return mean[0], slope, np.linalg.inv(self._covariance(points, mean[0], swing[0]))

    def _mismatch(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each point's χ², and its −2 log posterior up to a constant."""
        mean, swing = self._moments(points, self._angles)
        covariance = self._covariance(points, mean, swing)
        residual = (self._counts - mean @ self._readout.T)[..., None]
        chi_square = (residual * np.linalg.solve(covariance, residual)).sum((-3, -2, -1))
        normaliser = np.linalg.slogdet(covariance)[1].sum(-1)
        return chi_square, chi_square + normaliser + (points**2).sum(-1)

    def _refit(self) -> None:
        """Fisher scoring from the last fit and, while the counts are few, from fresh guesses."""
        told = len(self._counts)
        fresh = 48 if told <= 8 or told.bit_count() == 1 else 0
        points = np.zeros((1 + fresh, self._d + 2))
        points[1:, : self._d] = self._rng.uniform(-1, 1, (fresh, self._d))
        points[0, :-1] = self._point[:-1]
        expected = (self._moments(points, self._angles)[0] @ self._readout.T).sum((-2, -1))
        points[:, -1] = np.log(self._counts.sum() / (expected + 1e-3)) / _RATE_PRIOR
        if fresh:
            points = points[[0, *1 + np.argsort(self._mismatch(points[1:])[1])[:3]]]
        largest = np.array([0.3] * self._d + [2, 0.5 / _RATE_PRIOR])
        for _ in range(12):
            mean, slope, precision = self._linearise(points, self._angles)
            weighted = slope.mT @ precision
            information = (weighted @ slope).sum(1) + np.eye(self._d + 2)
            residual = (self._counts - mean @ self._readout.T)[..., None]
            gradient = (weighted @ residual).sum(1) - points[..., None]
            # A visibility of 1 that the counts push further up is held there.
            held = (points[:, -2] <= 0) & (np.linalg.solve(information, gradient)[:, -2, 0] < 0)
            stiff = information.copy()
            stiff[held, -2, -2] *= 1e12
            step = np.linalg.solve(stiff, gradient)[..., 0]
            points = points + step / np.maximum(1, np.abs(step / largest).max(-1, keepdims=True))
            points[:, -2] = np.clip(points[:, -2], 0, 1 / _VISIBILITY_PRIOR)
            if (step * gradient[..., 0]).sum(-1).max() < 0.01:
                break
        best = self._mismatch(points)[1].argmin() if fresh else 0
        self._point, self._information = points[best], information[best]
