"""EvoTorch's CMA-ES, as a NumPy ask-and-tell object."""

from typing import Any

import numpy as np
import torch

from qse_agents.evolution.bridge import CMAES, Problem, silent
from qse_agents.evolution.ranks import by_rank
from qse_agents.evolution.sampling import mirrored_normals

# EvoTorch holds these as tensors and NumPy scalars, whose arithmetic is slower than a float's.
_CONSTANTS = (
    "c_sigma",
    "damp_sigma",
    "c_c",
    "c_1",
    "c_mu",
    "variance_discount_sigma",
    "variance_discount_c",
    "unbiased_expectation",
)


class _SteppedCMAES(CMAES):
    """A step uses the samples and scores that it is handed. Tied scores share their weights."""

    m: torch.Tensor
    C: torch.Tensor

    def __init__(self, problem: Problem, **settings: Any) -> None:
        super().__init__(problem, **settings)
        for name in _CONSTANTS:
            setattr(self, name, float(getattr(self, name)))
        self._all_weights = self.weights.numpy()
        self._best_weights = self._all_weights.clip(0)
        self._rank_mu = self.c_mu * float(self._all_weights.sum())

    def draw(self, normals: np.ndarray) -> np.ndarray:
        self._zs, self._ys = normals, normals @ self.A.numpy().T
        return self.m.numpy() + self.sigma.item() * self._ys

    @torch.inference_mode()
    def advance(self, scores: np.ndarray) -> None:
        self._scores = scores
        self._step()
        self._steps_count += 1

    def sample_distribution(self) -> tuple[torch.Tensor, torch.Tensor, None]:
        return torch.from_numpy(self._zs), torch.from_numpy(self._ys), None

    def get_population_weights(self, _: None) -> torch.Tensor:
        return torch.from_numpy(by_rank(self._scores, self._all_weights))

    def update_m(self, *_: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        # EvoTorch keeps the best half, which would split a tie by position.
        weights = by_rank(self._scores, self._best_weights)
        shift = weights @ self._ys
        self.m = torch.from_numpy(self.m.numpy() + self.c_m * self.sigma.item() * shift)
        return torch.from_numpy(weights @ self._zs), torch.from_numpy(shift)

    def update_C(self, _zs: Any, _ys: Any, ranked: torch.Tensor, h_sig: torch.Tensor) -> None:
        # EvoTorch's update as one product. Its own holds a d × d matrix for each sample.
        zs, ys, weights, path = self._zs, self._ys, ranked.numpy(), self.p_c.numpy()
        weights = np.where(weights > 0, weights, len(path) * weights / np.vecdot(zs, zs))
        rank_one = self.c_1 * (1 - (1 - h_sig.item()) * self.c_c * (2 - self.c_c))
        kept = (1 - rank_one - self._rank_mu) * self.C.numpy()
        learnt = (self.c_1 * path)[:, None] * path + (ys.T * (self.c_mu * weights)) @ ys
        self.C = torch.from_numpy(kept + learnt)


class CovarianceAdaptation:
    """`settings` are keywords of EvoTorch's `CMAES`."""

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
        self._shape = population, len(centre)
        # EvoTorch draws a first population, which is never used, from the global generator.
        with silent(), torch.random.fork_rng(devices=[]):
            problem = Problem(
                "max", solution_length=len(centre), initial_bounds=(-1, 1), dtype=torch.float64
            )
            self._cmaes = _SteppedCMAES(
                problem, center_init=centre, stdev_init=sigma, popsize=population, **settings
            )

    @property
    def centre(self) -> np.ndarray:
        return self._cmaes.m.numpy()[: self._d]

    @property
    def sigma(self) -> np.ndarray:
        factor = self._factor()
        return np.sqrt(np.vecdot(factor, factor))

    @property
    def covariance(self) -> np.ndarray:
        factor = self._factor()
        return factor @ factor.T

    def rescale(self, factor: float) -> None:
        cmaes = self._cmaes
        # Only σ·A matters, and over a long run the two would drift apart until they overflow.
        size = cmaes.A.numpy().item(0)
        if not 1e-3 < size < 1e3:
            cmaes.A, cmaes.C, cmaes.p_c = cmaes.A / size, cmaes.C / size**2, cmaes.p_c / size
            factor *= size
        cmaes.sigma.numpy()[...] *= factor

    def ask(self) -> np.ndarray:
        shape, rng = self._shape, self._rng
        normals = mirrored_normals(rng, *shape) if self._mirrored else rng.standard_normal(shape)
        return self._cmaes.draw(normals)[:, : self._d]

    def tell(self, scores: np.ndarray) -> None:
        cmaes = self._cmaes
        cmaes.advance(scores)
        if self._d == 1:  # Keep the idle angle out of the covariance.
            cmaes.C = cmaes.C[0, 0].repeat(2).diag()
            cmaes.decompose_C()

    def _factor(self) -> np.ndarray:
        return self._cmaes.sigma.item() * self._cmaes.A.numpy()[: self._d]
