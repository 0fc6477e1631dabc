"""EvoTorch's search distributions, as NumPy ask-and-tell objects."""

from typing import Any

import numpy as np
import torch

from qse_agents.evolution.bridge import ClipUp, distributions
from qse_agents.evolution.sampling import mirrored_normals


class Gaussian:
    """A Gaussian with one σ for each angle, sampled in mirrored pairs."""

    family: Any = distributions.SymmetricSeparableGaussian

    def __init__(
        self, centre: np.ndarray, sigma: float, population: int, rng: np.random.Generator
    ) -> None:
        mu = torch.tensor(centre, dtype=torch.float64)
        self.distribution = self.family({"mu": mu, "sigma": torch.full_like(mu, sigma)})
        self.rng, self.samples = rng, np.empty((population, len(mu)))

    @property
    def centre(self) -> np.ndarray:
        return self.distribution.mu.numpy()

    @property
    def sigma(self) -> np.ndarray:
        return self.distribution.sigma.numpy()

    @property
    def covariance(self) -> np.ndarray | None:
        return None

    def place(self, centre: np.ndarray, sigma: np.ndarray) -> None:
        parameters = self.distribution.parameters
        parameters["mu"], parameters["sigma"] = torch.from_numpy(centre), torch.from_numpy(sigma)

    def rescale(self, factor: float) -> None:
        self.distribution.sigma.numpy()[:] *= factor

    def ask(self) -> np.ndarray:
        normals = mirrored_normals(self.rng, *self.samples.shape)
        self.samples = self.centre + self._stretched(normals)
        return self.samples

    @torch.inference_mode()
    def gradients(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        """EvoTorch's sums over the last samples, for `weights` that add up to zero."""
        return {name: total.numpy() for name, total in self._gradients(weights).items()}

    @torch.inference_mode()
    def follow(self, weights: np.ndarray, centre_rate: float, sigma_rate: float) -> None:
        self.distribution = self.distribution.update_parameters(
            self._gradients(weights), learning_rates={"mu": centre_rate, "sigma": sigma_rate}
        )

    def _stretched(self, normals: np.ndarray) -> np.ndarray:
        return normals * self.sigma

    def _gradients(self, weights: np.ndarray) -> dict[str, torch.Tensor]:
        # What `compute_gradients` calls once it has ranked. These weights are ranked and centred.
        return self.distribution._compute_gradients(
            torch.from_numpy(self.samples), torch.from_numpy(weights), "centered"
        )


class UnpairedGaussian(Gaussian):
    """The same with independent samples."""

    family: Any = distributions.SeparableGaussian

    def ask(self) -> np.ndarray:
        generator = torch.Generator().manual_seed(int(self.rng.integers(2**32)))
        self.distribution.sample(out=torch.from_numpy(self.samples), generator=generator)
        return self.samples


class NaturalGaussian(Gaussian):
    """Mirrored pairs and natural gradients, which change σ by a factor."""

    family: Any = distributions.ExpSeparableGaussian


class FullGaussian(Gaussian):
    """A Gaussian with covariance A·Aᵀ. Its gradients are in the coordinates z of centre + A·z."""

    family: Any = distributions.ExpGaussian

    @property
    def sigma(self) -> np.ndarray:
        return np.linalg.norm(self.distribution.A.numpy(), axis=1)

    @property
    def covariance(self) -> np.ndarray:
        factor = self.distribution.A.numpy()
        return factor @ factor.T

    @property
    def whitening(self) -> np.ndarray:
        return self.distribution.A_inv.numpy()

    def reshape(self, centre: np.ndarray, axes: np.ndarray, lengths: np.ndarray) -> None:
        """Take these principal `axes` (columns), and standard deviations along them."""
        self.place(centre, axes * lengths)
        self.distribution.parameters["sigma_inv"] = torch.from_numpy((axes / lengths).T)

    def rescale(self, factor: float) -> None:
        super().rescale(factor)
        self.whitening[:] /= factor

    def _stretched(self, normals: np.ndarray) -> np.ndarray:
        return normals @ self.distribution.A.numpy().T


class Momentum:
    """ClipUp: unit gradients, momentum, and a speed of at most 1."""

    def __init__(self, size: int, momentum: float) -> None:
        self._clipup = ClipUp(
            solution_length=size, dtype=torch.float64, stepsize=0.5, momentum=momentum, max_speed=1
        )

    def velocity(self, gradient: np.ndarray) -> np.ndarray:
        if not gradient.any():  # ClipUp would divide by zero.
            return gradient
        return self._clipup.ascent(torch.from_numpy(gradient)).numpy()
