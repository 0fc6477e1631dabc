"""Gradient descent on the true error, through a differentiable form of the task."""

import time
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback

from qse_agents.policies.amortised.filter import Filter
from qse_agents.policies.amortised.forms import Form, PhaseForm, StateForm, Trace
from qse_agents.policies.amortised.plates import ClonerForm
from qse_agents.policies.descent import Descent
from qse_agents.policies.recipe import Recipe
from qse_agents.policies.training_env import TrainingEnv, conditions_of
from qse_gym.errors import InputError

FORMS: dict[str, type[Form]] = {"state": StateForm, "heisenberg": PhaseForm, "cloner": ClonerForm}


class Backpropagation(Descent):
    """Each update plays one batch of episodes under each condition."""

    def __init__(self, recipe: Recipe, network: torch.nn.Module, envs: TrainingEnv) -> None:
        if "backend" in recipe.keywords:
            raise InputError("amortised trains on its own form of the task, and takes no backend.")
        device = recipe.keywords.get("device", "cpu")
        self.network, growth = network.to(device), recipe.options.get("growth", 0)
        super().__init__(recipe, network.parameters(), envs)
        self.forms = [
            FORMS[core.brief.kind](core, growth, keywords.get("noise"), device)
            for core, keywords in zip(envs.cores, conditions_of(recipe), strict=False)
        ]

    def learn(self, steps: int, callbacks: list[Any], reset_num_timesteps: bool) -> None:
        self.env.reset()
        if isinstance(self.network, Filter):  # A warm start has brought its own.
            self.network.set_horizon(self.env.cores[0].brief.shots)
        super().learn(steps, callbacks, reset_num_timesteps)

    def find_gradient(self, callback: BaseCallback) -> None:
        self.policy.optimizer.zero_grad()
        for form in self.forms:
            start, trace = time.process_time(), form.play(self.network)
            self.env.charge(trace.costs[-1] * form.core.size, time.process_time() - start)
            (form.core.size * _loss(trace, form.averaged) / self.env.num_envs).backward()
            self.num_timesteps += trace.steps * form.core.size
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1)
        callback.on_step()


def _loss(trace: Trace, averaged: bool) -> torch.Tensor:
    """The log of the mean score, so that all tasks share one scale.

    Earlier errors count a little too. They shorten the gradient's path, and serve smaller budgets.
    """
    means, costs = trace.errors.mean(1), np.array(trace.costs)
    shares = means.new_tensor(np.diff(costs, prepend=0) / costs[-1])
    if averaged:
        return (shares @ means).log()
    weights = shares * means.new_tensor(costs / costs[-1])
    return means[-1].log() + weights @ means.log() / weights.sum()
