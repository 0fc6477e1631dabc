"""Train the cloner by fitting its optical model to all counts so far."""

from dataclasses import dataclass

import numpy as np

from qse_agents.estimators.cloner_fit import ClonerFit
from qse_gym.envs.lab import Lab


@dataclass(frozen=True)
class ClonerMLE:
    """`ClonerFit` driven through a lab. It knows the ideal device, and never the hidden one."""

    prior_deg: float = 15.0  # The expected size of an offset.
    reach_deg: float = 30.0  # How far from the best setting a probe may lie.

    def run(self, lab: Lab, rng: np.random.Generator) -> None:
        model = lab.brief.model
        fit = ClonerFit(
            lab.brief.n_angles,
            measurement=model.measurement,
            asymmetry=model.asymmetry,
            prior_deg=self.prior_deg,
            reach_deg=self.reach_deg,
            seed=rng,
        )
        while lab.shots_left >= model.schedule.trials:
            angles = fit.ask()
            fit.tell(angles, lab.measure(np.radians(angles)).counts[0])
            lab.submit(np.radians(fit.best()))
