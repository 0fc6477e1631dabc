"""MaskablePPO for control="gates"."""

from typing import Any

import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from torch import nn

from qse_agents.policies.maskable_network import GateNetwork, gate_network
from qse_agents.policies.recipe import Recipe
from qse_agents.policies.training_env import TrainingEnv
from qse_gym import checks
from qse_gym.tasks.base import Brief


class _Policy(MaskableActorCriticPolicy):
    def __init__(self, *spaces: Any, network: GateNetwork, **keywords: Any) -> None:
        super().__init__(*spaces, net_arch=[], **keywords)
        self.mlp_extractor = network  # type: ignore[assignment]
        self.action_net = self.value_net = nn.Identity()  # type: ignore[assignment]
        self.optimizer = torch.optim.Adam(network.parameters(), eps=1e-5)


class _Learner(MaskablePPO):
    """Begins with short episodes on the nominal state, where the task has one.

    An entangler costs counts until it is complete, so a policy would settle on product states. On
    the nominal state a complete one never fails, and that reward is large enough to be found.
    """

    def plan(self, envs: TrainingEnv, warm_up_steps: float) -> None:
        core: Any = envs.core
        self._core, self._usual = core, (core.task.target_sampler, core.max_steps)
        own_family = core.task.nominal is None or core.task.target_sampler is not None
        self._warm_up_steps = 0 if own_family else warm_up_steps
        self._warming = False

    def _setup_learn(self, *arguments: Any, **keywords: Any) -> Any:
        self._stage()
        return super()._setup_learn(*arguments, **keywords)

    def train(self) -> None:
        super().train()
        self._stage()

    def _stage(self) -> None:
        core, task = self._core, self._core.task
        if (warming := self.num_timesteps < self._warm_up_steps) != self._warming:
            short = (lambda rng: task.nominal), min(task.model.n_qubits + 2, self._usual[1])
            task.target_sampler, core.max_steps = short if warming else self._usual
            self._warming = warming


def make_model(recipe: Recipe, brief: Brief, envs: TrainingEnv) -> tuple[Any, nn.Module]:
    checks.one_of(f"control for {recipe.algorithm}", recipe.keywords["control"], ["gates"])
    if not isinstance(recipe.keywords.get("coupling_map", ""), str | list | tuple):
        raise TypeError("A stored policy needs coupling_map as a name or a list of pairs.")
    network, settings = gate_network(recipe, brief), recipe.settings_of(MaskablePPO)
    rate = settings["learning_rate"]
    settings["learning_rate"] = lambda remaining: rate * max(remaining, 0.02)
    learner = _Learner(_Policy, envs, policy_kwargs={"network": network}, device="cpu", **settings)
    learner.plan(envs, recipe.steps * checks.real("warm_up", recipe.options["warm_up"], 0, 1))
    return learner, network
