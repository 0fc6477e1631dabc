"""A trained network behind `predict`."""

from typing import Any

import numpy as np
import torch

from qse_agents.policies.network import Network


class NetworkPolicy:
    """Plays in float64, so that rounding does not make an episode depend on its batch.

    Under "angles" the policy's own noise is its probe, and it learns nothing without it. That noise
    comes from one fixed stream, the same in every episode and unrelated to any instance.
    """

    def __init__(self, network: Network) -> None:
        self.network = network.double().eval()

    @torch.inference_mode()
    def predict(self, observations: np.ndarray, state: Any = None) -> tuple[np.ndarray, Any]:
        network, shape = self.network, self.network.shape
        frames = torch.as_tensor(observations, dtype=torch.float64)
        memory, rng = state or (
            None,
            np.random.default_rng(0) if shape.control == "angles" else None,
        )
        if shape.history > 1:
            if memory is None:
                memory = frames.new_zeros(len(frames), shape.history * shape.frame)
            frames = memory = torch.cat([memory[:, shape.frame :], frames], -1)
        latent = network.features(frames)
        if shape.memory == "lstm":
            latent, memory = network.remember(latent[None], memory)
            latent = latent[0]
        actions, log_std = (part.numpy() for part in network.actor(latent))
        if rng:
            actions = actions + np.exp(log_std) * rng.standard_normal(actions.shape[1])
        return actions.clip(-1, 1), None if memory is None and rng is None else (memory, rng)
