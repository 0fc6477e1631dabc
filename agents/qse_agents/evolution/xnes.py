"""The exponential natural evolution strategy."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from qse_agents.allocation import Allocator
from qse_agents.evolution.ranks import utilities
from qse_agents.evolution.strategy import Banded, Search, Update
from qse_gym import checks


@dataclass(frozen=True, kw_only=True)
class XNES(Banded):
    """Natural gradient steps on the centre and the full covariance, from ranked mirrored probes."""

    rate: float = 1.0  # Of the centre.
    covariance_rate: float = 1.0  # Multiplies the usual 0.6·(3 + log d) / (d·√d).

    full_covariance: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.real("rate", self.rate, 0, 10)
        checks.real("covariance_rate", self.covariance_rate, 0, 2)

    def begin(
        self, allocator: Allocator, centre: np.ndarray, sigma: float, rng: np.random.Generator
    ) -> tuple[Search, Update]:
        from qse_agents.evolution.gaussians import FullGaussian

        search = FullGaussian(centre, sigma, allocator.size, rng)
        d = len(centre)
        covariance_rate = self.covariance_rate * 0.6 * (3 + math.log(d)) / d**1.5
        return search, lambda scores: search.follow(utilities(scores), self.rate, covariance_rate)
