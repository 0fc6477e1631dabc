"""EvoTorch's search distributions and its CMA-ES, as NumPy ask-and-tell objects.

EvoTorch takes seconds to import, so the strategies import this module when a run starts. It ranks
tied scores by position, and counts tie often, so the strategies bring their own weights.
"""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from qse_agents.evolution.ranks import by_rank
from qse_agents.evolution.sampling import mirrored_normals


@contextmanager
def _silent() -> Iterator[None]:
    before = logging.root.manager.disable
    logging.disable(max(before, logging.WARNING))
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="evotorch")
            yield
    finally:
        logging.disable(before)


with _silent():
    from evotorch import Problem, distributions
    from evotorch.algorithms import CMAES
    from evotorch.optimizers import ClipUp


@contextmanager
def one_thread() -> Iterator[None]:
    """Threads only slow tensors this small, and would change the order of their sums."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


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
        self.distribution.mu, self.distribution.sigma = centre, sigma

    def rescale(self, factor: float) -> None:
        self.distribution.sigma.mul_(factor)

    def ask(self) -> np.ndarray:
        normals = mirrored_normals(self.rng, *self.samples.shape)
        self.samples = self.centre + self._stretched(normals)
        return self.samples

    def gradients(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        """EvoTorch's sums over the last samples, for `weights` that add up to zero."""
        return {name: total.numpy() for name, total in self._gradients(weights).items()}

    def follow(self, weights: np.ndarray, centre_rate: float, sigma_rate: float) -> None:
        self.distribution = self.distribution.update_parameters(
            self._gradients(weights), learning_rates={"mu": centre_rate, "sigma": sigma_rate}
        )

    def _stretched(self, normals: np.ndarray) -> np.ndarray:
        return normals * self.sigma

    def _gradients(self, weights: np.ndarray) -> dict[str, torch.Tensor]:
        return self.distribution.compute_gradients(
            torch.from_numpy(self.samples), torch.from_numpy(weights), objective_sense="max"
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
        self.distribution.A_inv.div_(factor)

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


class _SteppedCMAES(CMAES):
    """A step uses the samples and scores that it is handed. Tied scores share their weights."""

    drawn: tuple[torch.Tensor, torch.Tensor, torch.Tensor]
    scores: np.ndarray
    m: torch.Tensor

    def draw(self, normals: np.ndarray) -> torch.Tensor:
        zs = torch.from_numpy(normals)
        ys = zs @ self.A.T
        self.drawn = zs, ys, self.m + self.sigma * ys
        return self.drawn[2]

    def advance(self, scores: np.ndarray) -> None:
        self.scores = scores
        self._step()
        self._steps_count += 1

    def sample_distribution(self) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        return self.drawn

    def get_population_weights(self, xs: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(by_rank(self.scores, self.weights.numpy()))

    def update_m(self, zs: torch.Tensor, ys: torch.Tensor, _: torch.Tensor) -> Any:
        # EvoTorch keeps the best half, which would split a tie by position.
        weights = torch.from_numpy(by_rank(self.scores, self.weights.numpy().clip(0)))
        shift = weights @ ys
        self.m = self.m + self.c_m * self.sigma * shift
        return weights @ zs, shift


class CovarianceAdaptation:
    """EvoTorch's CMA-ES. `settings` are its keywords."""

    def __init__(
        self,
        centre: np.ndarray,
        sigma: float,
        population: int,
        rng: np.random.Generator,
        mirrored: bool,
        **settings: Any,
    ) -> None:
        self._rng, self._mirrored, self._d = rng, mirrored, len(centre)
        centre = np.resize(centre, max(self._d, 2))  # EvoTorch refuses one angle: add an idle one.
        # EvoTorch draws a first population, which is never used, from the global generator.
        with _silent(), torch.random.fork_rng(devices=[]):
            problem = Problem(
                "max",
                solution_length=len(centre),
                initial_bounds=(-1, 1),
                dtype=torch.float64,
            )
            self._cmaes = _SteppedCMAES(
                problem, center_init=centre, stdev_init=sigma, popsize=population, **settings
            )

    @property
    def centre(self) -> np.ndarray:
        return self._cmaes.m.numpy()[: self._d]

    @property
    def sigma(self) -> np.ndarray:
        return np.linalg.norm(self._factor(), axis=1)

    @property
    def covariance(self) -> np.ndarray:
        factor = self._factor()
        return factor @ factor.T

    def rescale(self, factor: float) -> None:
        cmaes = self._cmaes
        # Only σ·A matters, and over a long run the two would drift apart until they overflow.
        size = float(cmaes.A[0, 0])
        if not 1e-3 < size < 1e3:
            cmaes.A, cmaes.C, cmaes.p_c = cmaes.A / size, cmaes.C / size**2, cmaes.p_c / size
            factor *= size
        cmaes.sigma = cmaes.sigma * factor

    def ask(self) -> np.ndarray:
        shape, rng = (self._cmaes.popsize, len(self._cmaes.m)), self._rng
        normals = mirrored_normals(rng, *shape) if self._mirrored else rng.standard_normal(shape)
        return self._cmaes.draw(normals).numpy()[:, : self._d]

    def tell(self, scores: np.ndarray) -> None:
        cmaes = self._cmaes
        cmaes.advance(scores)
        if self._d == 1:  # Keep the idle angle out of the covariance.
            cmaes.C = cmaes.C[0, 0].repeat(2).diag()
            cmaes.decompose_C()

    def _factor(self) -> np.ndarray:
        return float(self._cmaes.sigma) * self._cmaes.A.numpy()[: self._d]
