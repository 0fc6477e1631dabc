"""The cloning experiment's own protocol: Nelder-Mead training, then a test on 40 fresh states."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from qse_agents.estimators.nelder_mead import NelderMead, simplex_search
from qse_agents.zoo import preset
from qse_gym.envs.lab import Lab, Referee
from qse_gym.physics.streams import agent_generator
from qse_gym.tasks.base import Readings
from qse_gym.tasks.cloner import ClonerTask

TEST_STATES = 40


@dataclass(frozen=True, eq=False)
class Training:
    device: np.ndarray  # The hidden one, for pictures.
    probes: np.ndarray  # [evaluation, d] radians
    measured: np.ndarray  # [evaluation, 2] fidelities
    costs: np.ndarray  # [evaluation], measured
    angles: np.ndarray  # [d] radians: the best vertex.
    tested: np.ndarray  # [TEST_STATES, 2] fidelities measured there.
    fidelities: list[float]  # The true ones.

    def simplexes(self) -> list[np.ndarray]:
        """The simplex of each iteration. SciPy shows only the last, so the costs are replayed."""
        d, found = len(self.angles), []
        edge = np.diagonal(self.probes[1 : d + 1] - self.probes[0])
        for iteration in range(1, len(self.costs)):
            costs = iter(self.costs)
            limits = {"maxiter": iteration, "maxfev": len(self.costs)}
            result = simplex_search(lambda _, c=costs: next(c), self.probes[0], edge, 0, **limits)  # type: ignore[misc]
            found.append(result.final_simplex[0])
            if result.nfev >= len(self.costs):
                break
        return found


def train_and_test(seed: int, n_angles: int, evaluations: int, **keywords: Any) -> Training:
    """The test's pairs are charged too, on top of at most `evaluations` for training."""
    task = ClonerTask(
        1,
        n_angles=n_angles,
        evaluations=evaluations + TEST_STATES,
        measurement="coincidences",
        **keywords,
    )
    referee = Referee(task)
    lab, probes, extras = referee.open(seed), [], []

    def recorded(angles: np.ndarray, runs: int, max_shots: int) -> Readings:
        readings = lab.measure(angles, runs, max_shots)
        probes.extend(angles)
        extras.append(readings.extra or {})
        return readings

    watched = Lab(lab.brief, recorded, lab.sample)
    agent = NelderMead(**preset("nelder-mead", "cloner") | {"max_queries": evaluations})
    agent.run(watched, agent_generator(seed))
    lab.submit(watched.estimate)
    test = lab.measure(np.tile(lab.estimate, (TEST_STATES, 1))).extra or {}
    return Training(
        task.targets[0].copy(),
        np.array(probes),
        np.concatenate([extra["measured_fidelities"] for extra in extras]),
        np.concatenate([extra["measured_cost"] for extra in extras]),
        lab.estimate,
        test["measured_fidelities"],
        referee.score().report["fidelities"],
    )
