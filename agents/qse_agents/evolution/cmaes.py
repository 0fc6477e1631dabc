"""The covariance matrix adaptation evolution strategy."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from qse_agents.allocation import Allocator
from qse_agents.evolution.strategy import Banded, Search, Update
from qse_gym import checks
from qse_gym.errors import InputError


def auto_rate(d: int, population: int) -> float:
    """A large generation can trust a long step. With few angles or few probes it overshoots."""
    return min(2.3, 0.7 * min(d, population / 6) ** 0.5)


@dataclass(frozen=True, kw_only=True)
class CMAES(Banded):
    """Active CMA-ES with cumulative step-size adaptation. Its rates multiply the usual ones."""

    rate: float | str = 1.0  # Of the centre. "auto" follows the angles and the population.
    sigma_rate: float = 1.0
    covariance_rate: float = 1.0
    mirrored: bool = True  # False: independent probes.

    full_covariance: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rate != "auto":
            checks.real("rate", self.rate, 0, 10)
        checks.real("sigma_rate", self.sigma_rate, 1e-6, 10)
        checks.real("covariance_rate", self.covariance_rate, 1e-6, 1)
        if not isinstance(self.mirrored, bool):
            raise InputError(f"mirrored must be true or false, got {self.mirrored!r}.")

    def matrices(self, size: int) -> int:
        return 12

    def begin(
        self, allocator: Allocator, centre: np.ndarray, sigma: float, rng: np.random.Generator
    ) -> tuple[Search, Update]:
        from qse_agents.evolution.adaptation import CovarianceAdaptation

        search = CovarianceAdaptation(
            centre,
            sigma,
            allocator.size,
            rng,
            self.mirrored,
            c_m=auto_rate(len(centre), allocator.size) if self.rate == "auto" else self.rate,
            damp_sigma_ratio=1 / self.sigma_rate,
            c_1_ratio=self.covariance_rate,
            c_mu_ratio=self.covariance_rate,
        )
        return search, search.tell
