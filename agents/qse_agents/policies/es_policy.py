"""Evolution strategies over a policy network's weights, on the vector env that PPO uses."""

from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.callbacks import CallbackList
from torch.func import functional_call, vmap

from qse_agents.evolution.bridge import distributions
from qse_agents.policies.network import Network
from qse_agents.policies.recipe import Recipe
from qse_agents.policies.training_env import TrainingEnv
from qse_gym.errors import InputError
from qse_gym.tasks.base import Brief


class WeightSearch:
    """EvoTorch's PGPE behind the part of SB3's learner interface that training uses.

    A generation plays `horizon` steps of fresh episodes. Every member meets the same instances
    and shot noise, and its fitness is its summed reward.
    """

    def __init__(self, network: Network, envs: TrainingEnv, options: dict[str, Any]) -> None:
        self.network, self.env, self.options = network, envs, options
        self.weights = {
            name: weight
            for name, weight in network.named_parameters()
            if name.startswith(("trunk", "skip"))
        }
        if options["popsize"] % 2 or envs.num_envs % options["popsize"]:
            raise InputError("popsize must be even and divide n_envs.")
        optimizer = torch.optim.Adam(self.weights.values(), options["learning_rate"])
        self.policy, self.num_timesteps = SimpleNamespace(optimizer=optimizer), 0

    def set_logger(self, logger: Any) -> None:
        self.logger = logger

    def learn(self, steps: int, callbacks: list[Any], reset_num_timesteps: bool) -> None:
        callback, end = CallbackList(callbacks), self.num_timesteps + steps
        callback.init_callback(self)  # type: ignore[arg-type]
        weights, options = list(self.weights.values()), self.options
        while self.num_timesteps < end:
            centre = torch.nn.utils.parameters_to_vector(weights).detach()
            sigma = torch.full_like(centre, options["sigma"])
            search = distributions.SymmetricSeparableGaussian({"mu": centre, "sigma": sigma})
            members = search.sample(options["popsize"])
            fitness = self._play(members, callback)
            ascent = search.compute_gradients(
                members, fitness, objective_sense="max", ranking_method="centered"
            )["mu"]
            for name, part in self._split(ascent).items():
                self.weights[name].grad = -part
            rate = options["learning_rate"] * (1 - self.num_timesteps / end)
            self.policy.optimizer.param_groups[0]["lr"] = max(rate, 0)
            self.policy.optimizer.step()
            self.logger.dump(self.num_timesteps)

    def _split(self, vectors: torch.Tensor) -> dict[str, torch.Tensor]:
        parts = vectors.split([weight.numel() for weight in self.weights.values()], -1)
        return {
            name: part.reshape(*vectors.shape[:-1], *weight.shape)
            for (name, weight), part in zip(self.weights.items(), parts, strict=True)
        }

    @torch.no_grad()
    def _play(self, members: torch.Tensor, callback: CallbackList) -> torch.Tensor:
        envs, popsize, weights = self.env, len(members), self._split(members)
        act = vmap(lambda own, seen: functional_call(self.network, own, (seen,)))
        envs.seed(torch.randint(2**53, (envs.num_envs // popsize,)).tolist() * popsize)
        observations, totals = envs.reset(), np.zeros(envs.num_envs)
        playing = np.ones(envs.num_envs, bool)
        for _ in range(self.options["horizon"]):
            seen = torch.from_numpy(observations).reshape(popsize, -1, observations.shape[1])
            actions, log_std = act(weights, seen)
            if self.network.shape.control == "angles":  # There the noise is the probe.
                actions = actions + log_std.exp() * torch.randn(actions.shape[1:])
            observations, rewards, done, _ = envs.step(actions.flatten(0, 1).numpy())  # type: ignore[assignment]
            totals += playing * rewards
            playing &= ~done
            self.num_timesteps += envs.num_envs
            callback.on_step()
            if not playing.any():
                break
        # EvoTorch ranks ties by position; a tiny random term ranks them at random.
        return torch.from_numpy(totals.reshape(popsize, -1).mean(1)) + 1e-9 * torch.randn(popsize)


def make_model(recipe: Recipe, brief: Brief, envs: TrainingEnv) -> tuple[Any, torch.nn.Module]:
    network = Network(recipe.shape(brief))
    if network.shape.memory != "none":
        raise InputError("es-policy trains networks without memory.")
    envs.core.max_steps = min(envs.core.max_steps, recipe.options["horizon"])
    return WeightSearch(network, envs, recipe.options), network
