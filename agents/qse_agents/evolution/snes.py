"""The separable natural evolution strategy."""

import math
from dataclasses import dataclass

import numpy as np

from qse_agents.allocation import Allocator
from qse_agents.evolution.ranks import utilities
from qse_agents.evolution.strategy import Banded, Search, Update
from qse_gym import checks


@dataclass(frozen=True, kw_only=True)
class SNES(Banded):
    """Natural gradient steps on the centre and on each angle's σ, from ranked mirrored probes."""

    rate: float = 1.0  # Of the centre.
    sigma_rate: float = 1.0  # Multiplies the usual (3 + log d) / (5·√d).

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.real("rate", self.rate, 0, 10)
        checks.real("sigma_rate", self.sigma_rate, 0, 2)

    def begin(
        self, allocator: Allocator, centre: np.ndarray, sigma: float, rng: np.random.Generator
    ) -> tuple[Search, Update]:
        from qse_agents.evolution.gaussians import NaturalGaussian

        search = NaturalGaussian(centre, sigma, allocator.size, rng)
        d = len(centre)
        sigma_rate = self.sigma_rate * (3 + math.log(d)) / (5 * math.sqrt(d))

        def update(scores: np.ndarray) -> None:
            weights = utilities(scores)
            size = np.abs(weights).sum()  # EvoTorch divides by it.
            search.follow(weights, self.rate * size, sigma_rate * size)

        return search, update
