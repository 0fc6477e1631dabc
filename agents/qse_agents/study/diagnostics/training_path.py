"""A training's weights as it goes on, and the policy's loss as a function of them."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from qse_agents.policies.checkpoint import read_tensors, write_tensors
from qse_agents.policies.curve import held_out_errors
from qse_agents.policies.players import make_network, playing
from qse_agents.policies.stored import StoredPolicy
from qse_agents.study.diagnostics.weights import along_training
from qse_agents.threads import one_thread
from qse_gym.envs.core import Episodes

PATH = "path.safetensors"
_SPACING = 1.5  # Points of the path lie at least this factor apart in steps.
_LEAST_ERROR = 1e-15


class PathWatch(BaseCallback):
    """Keeps the weights before some rollouts, and Adam's mean gradient after each of those."""

    def __init__(self) -> None:
        super().__init__()
        self.steps: list[int] = []
        self.weights: list[torch.Tensor] = []
        self.hints: list[torch.Tensor] = []

    def _on_step(self) -> bool:
        return True

    def _on_rollout_start(self) -> None:
        self._note(not self.steps or self.model.num_timesteps >= _SPACING * self.steps[-1])

    def _on_training_end(self) -> None:
        self._note(True)
        self._note(False)

    def _note(self, due: bool) -> None:
        model: Any = self.model
        weights = list((model if hasattr(model, "network") else model.policy).network.parameters())
        if len(self.hints) < len(self.steps):
            state = model.policy.optimizer.state
            means = [state.get(w, {}).get("exp_avg", torch.zeros_like(w)) for w in weights]
            self.hints.append(parameters_to_vector(means))
        if due:
            self.steps.append(model.num_timesteps)
            self.weights.append(parameters_to_vector(weights).detach())

    def save(self, path: Path) -> None:
        """Write what `weight_constants` reads."""
        stacked = {"weights": torch.stack(self.weights), "hints": torch.stack(self.hints)}
        write_tensors(path, stacked | {"steps": torch.tensor(self.steps)})


def weight_constants(policy: StoredPolicy, path: Path) -> dict[str, Any]:
    """`along_training`, for the mean log error on the instances of the policy's learning curve."""
    recipe, tensors = policy.recipe, read_tensors(path)[0]
    brief = Episodes(recipe.env_id, 1, **recipe.env_keywords).brief
    with torch.random.fork_rng(devices=[]):
        network = make_network(recipe, brief)
    policy.load_into(network)

    def loss(weights: np.ndarray) -> np.ndarray:
        vector_to_parameters(torch.tensor(weights, dtype=torch.float32), network.parameters())
        return np.log(held_out_errors(recipe, playing(network, recipe, brief)).clip(_LEAST_ERROR))

    with one_thread():
        steps, weights, hints = (tensors[k].double().numpy() for k in ("steps", "weights", "hints"))
        return along_training(loss, steps, weights, hints)
