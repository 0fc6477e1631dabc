"""Gaussian ES exactly as the source text states it, for comparison."""

from dataclasses import dataclass

import numpy as np

from qse_agents.allocation import Allocator
from qse_agents.evolution.strategy import Search, Strategy, Update
from qse_gym import checks


@dataclass(frozen=True, kw_only=True)
class LiteralES(Strategy):
    """The centre moves by η/(k·σ)·Σ C·ε over k independent probes: raw counts, a fixed σ.

    η is `rate`·σ², and takes in the source text's constant 1/C_target.
    """

    rate: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.real("rate", self.rate, 0, 1e3)

    def begin(
        self, allocator: Allocator, centre: np.ndarray, sigma: float, rng: np.random.Generator
    ) -> tuple[Search, Update]:
        from qse_agents.evolution.gaussians import UnpairedGaussian

        search = UnpairedGaussian(centre, sigma, allocator.size, rng)

        def update(scores: np.ndarray) -> None:
            # EvoTorch's own gradient would subtract the mean count, which this rule does not.
            step = scores @ (search.samples - search.centre) / allocator.size
            search.place(search.centre + self.rate * step, search.sigma)

        return search, update
