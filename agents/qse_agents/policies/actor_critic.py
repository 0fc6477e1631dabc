"""PPO, A2C and RecurrentPPO from Stable-Baselines3, on our network."""

from typing import Any

import torch
from sb3_contrib import RecurrentPPO
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.distributions import Distribution
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack
from torch import Tensor, nn

from qse_agents.policies.network import Network
from qse_agents.policies.recipe import Recipe
from qse_gym.tasks.base import Brief


class _Features(BaseFeaturesExtractor):
    def __init__(self, space: Any, network: Network) -> None:
        super().__init__(space, network.n_context)
        self.compute = network.features

    def forward(self, observations: Tensor) -> Tensor:
        return self.compute(observations)


class _Heads(nn.Module):
    """In the place of SB3's `mlp_extractor`: its "latents" are the finished outputs."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network
        self.forward_actor, self.forward_critic = network.actor, network.critic

    def forward(self, latent: Tensor) -> tuple[Any, Tensor]:
        return self.forward_actor(latent), self.forward_critic(latent)


class Policy(ActorCriticPolicy):
    def _build(self, lr_schedule: Any) -> None:
        network = self.features_extractor_kwargs["network"]
        self.mlp_extractor, self.value_net = _Heads(network), nn.Identity()  # type: ignore[assignment]
        self.optimizer = torch.optim.Adam(network.parameters(), lr_schedule(1), eps=1e-5)

    def _get_action_dist_from_latent(self, latent_pi: Any) -> Distribution:
        return self.action_dist.proba_distribution(*latent_pi)


class RecurrentPolicy(Policy, RecurrentActorCriticPolicy):  # type: ignore[misc]
    def __init__(self, space: Any, action_space: Any, lr_schedule: Any, **keywords: Any) -> None:
        network = keywords["features_extractor_kwargs"]["network"]
        keywords |= {"shared_lstm": True, "enable_critic_lstm": False}
        super().__init__(
            space, action_space, lr_schedule, lstm_hidden_size=network.shape.hidden, **keywords
        )
        self.lstm_actor = network.lstm
        self._build(lr_schedule)

    def _process_sequence(  # type: ignore[override]
        self, features: Tensor, lstm_states: Any, episode_starts: Tensor, lstm: Any
    ) -> tuple[Tensor, Any]:
        # The buffer cuts sequences at episode starts, so only a first step can be one. That allows
        # one LSTM call where sb3-contrib loops over the steps.
        count = lstm_states[0].shape[1]
        keep = 1 - episode_starts.reshape(count, -1)[None, :, :1]
        sequences = features.reshape(count, -1, features.shape[-1]).swapaxes(0, 1)
        network = self.features_extractor_kwargs["network"]
        latent, state = network.remember(sequences, tuple(keep * part for part in lstm_states))
        return latent.swapaxes(0, 1).flatten(0, 1), state


METHODS: dict[str, Any] = {
    "PPO": (PPO, Policy),
    "A2C": (A2C, Policy),
    "RecurrentPPO": (RecurrentPPO, RecurrentPolicy),
}


def make_model(recipe: Recipe, brief: Brief, envs: VecEnv) -> tuple[Any, nn.Module]:
    """The learner, and the module whose weights are the policy."""
    network = Network(recipe.shape(brief))
    if network.shape.history > 1:
        envs = VecFrameStack(envs, network.shape.history)
    method, policy = METHODS[recipe.options["method"]]
    extractor = {
        "features_extractor_class": _Features,
        "features_extractor_kwargs": {"network": network},
    }
    settings = recipe.settings_of(method)
    return method(policy, envs, policy_kwargs=extractor, device="cpu", **settings), network
