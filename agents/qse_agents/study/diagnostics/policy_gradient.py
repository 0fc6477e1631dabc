"""The noise of the score-function gradient, measured on a training run's own rollouts."""

import time
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from sb3_contrib.common.recurrent.type_aliases import RNNStates
from stable_baselines3.common.callbacks import BaseCallback

from qse_agents.study.diagnostics import gradient_variance


class GradientWatch(BaseCallback):
    """Fills `points` at rollouts 1, 2, 4, 8, ... It changes nothing in the training.

    One sample is one environment's rollout: the mean of ∇log π(action) × centred advantage.
    """

    def __init__(self) -> None:
        super().__init__()
        self.points: list[dict[str, float]] = []
        self.seconds = self.cpu_seconds = 0.0  # Its own cost.
        self._rollouts = self._shots = 0

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        model: Any = self.model
        before, self._shots = self._shots, model.env.shots
        self._rollouts += 1
        if self._rollouts.bit_count() > 1 or model.n_envs < 2:
            return
        if not hasattr(model, "rollout_buffer"):  # ES over the weights has no such gradient.
            return
        wall, cpu = time.perf_counter(), time.process_time()
        variance, signal = gradient_variance(gradient_samples(model.policy, model.rollout_buffer))
        snr = signal / max(variance, 1e-300) * model.n_envs / (self._shots - before)
        self.points.append({"shots": self._shots, "variance": variance, "snr": snr})
        self.seconds += time.perf_counter() - wall
        self.cpu_seconds += time.process_time() - cpu


def gradient_samples(policy: Any, buffer: Any) -> np.ndarray:
    """[environments, weights] from a full rollout buffer."""
    weights = [weight for group in policy.optimizer.param_groups for weight in group["params"]]
    advantages = torch.as_tensor(buffer.advantages - buffer.advantages.mean())
    samples = []
    for column in range(buffer.n_envs):
        objective = (_log_likelihoods(policy, buffer, column) * advantages[:, column]).mean()
        parts = torch.autograd.grad(objective, weights, materialize_grads=True)
        samples.append(torch.cat([part.ravel() for part in parts]).numpy())
    return np.array(samples)


def _log_likelihoods(policy: Any, buffer: Any, column: int) -> torch.Tensor:
    observations, actions, starts = (
        torch.as_tensor(array[:, column])
        for array in (buffer.observations, buffer.actions, buffer.episode_starts)
    )
    if not hasattr(buffer, "hidden_states_pi"):
        return policy.evaluate_actions(observations, actions)[1]
    pieces = []  # A recurrent policy reads one episode at a time.
    for first, end in pairwise(sorted({0, *np.flatnonzero(starts.numpy()).tolist(), len(starts)})):
        memory = tuple(
            torch.as_tensor(states[first, :, column, None])
            for states in (buffer.hidden_states_pi, buffer.cell_states_pi)
        )
        seen = observations[first:end], actions[first:end], RNNStates(memory, memory)
        pieces.append(policy.evaluate_actions(*seen, starts[first:end])[1])
    return torch.cat(pieces)
