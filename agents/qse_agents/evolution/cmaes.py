"""The covariance matrix adaptation evolution strategy."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from qse_agents.evolution.strategy import Banded, Search, Update
from qse_agents.pace import Pace
from qse_gym import checks


@dataclass(frozen=True, kw_only=True)
class CMAES(Banded):
    """Active CMA-ES with cumulative step-size adaptation. Its rates multiply the usual ones."""

    rate: float = 1.0  # Of the centre.
    trust: float = 10.0  # The centre's rate is at most trust·√d, lest few angles overshoot.
    sigma_rate: float = 1.0
    covariance_rate: float = 1.0
    mirrored: bool = True  # False: independent probes.

    full_covariance: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.real("rate", self.rate, 0, 10)
        checks.real("trust", self.trust, 0)
        checks.real("sigma_rate", self.sigma_rate, 1e-6, 10)
        checks.real("covariance_rate", self.covariance_rate, 1e-6, 1)
        if not isinstance(self.mirrored, bool):
            raise ValueError(f"mirrored must be true or false, got {self.mirrored!r}.")

    def matrices(self, size: int) -> int:
        return 12

    def begin(
        self, pace: Pace, centre: np.ndarray, sigma: float, rng: np.random.Generator
    ) -> tuple[Search, Update]:
        from qse_agents.evolution.adaptation import CovarianceAdaptation

        search = CovarianceAdaptation(
            centre,
            sigma,
            pace.size,
            rng,
            self.mirrored,
            c_m=min(self.rate, self.trust * len(centre) ** 0.5),
            damp_sigma_ratio=1 / self.sigma_rate,
            c_1_ratio=self.covariance_rate,
            c_mu_ratio=self.covariance_rate,
        )
        return search, search.tell
