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
from qse_gym.errors import InputTypeError
from qse_gym.tasks.base import Brief


class _Policy(MaskableActorCriticPolicy):
    def __init__(self, *spaces: Any, network: GateNetwork, **keywords: Any) -> None:
        keywords["net_arch"] = []
        super().__init__(*spaces, **keywords)
        self.mlp_extractor = network  # type: ignore[assignment]
        self.action_net = self.value_net = nn.Identity()  # type: ignore[assignment]
        self.optimizer = torch.optim.Adam(network.parameters(), eps=1e-5)


class _Learner(MaskablePPO):
    """Begins with short episodes on the nominal state, where the task has one.

    An entangler costs counts until it is complete, so a policy would settle on product states. On
    the nominal state a complete one never fails, and that reward is large enough to be found.
    Episodes then grow to their full length, as a long run of random gates leaves no signal.
    """

    def plan(self, envs: TrainingEnv, warm_up: float, growth: float) -> None:
        """Both are numbers of steps."""
        self._core: Any = envs.core
        self._longest = envs.core.max_steps
        task: Any = envs.core.task
        self._warm_up = warm_up if task.nominal is not None and not task.target_sampler else 0
        self._capped: list[bool] = []  # Whether the step cap ended each episode of this rollout.
        self._growth, self._nominal = growth, lambda rng: task.nominal

    def _setup_learn(self, *arguments: Any, **keywords: Any) -> Any:
        self._stage()
        return super()._setup_learn(*arguments, **keywords)

    def train(self) -> None:
        super().train()
        self._stage()

    def _update_info_buffer(self, infos: Any, dones: Any = None) -> None:
        # A short episode is there to be judged by its end, so the critic must not extend it.
        for row in dones.nonzero()[0]:
            self._capped.append(infos[row]["TimeLimit.truncated"])
            infos[row]["TimeLimit.truncated"] = False

    def _stage(self) -> None:
        # Stop once most episodes end in a run with no failure: more would kill exploration.
        if 2 * sum(self._capped) < len(self._capped):
            self._warm_up = min(self._warm_up, self.num_timesteps)
        self._capped = []
        task, since = self._core.task, self.num_timesteps - self._warm_up
        if since < 0:
            task.set_target_sampler(self._nominal)
        elif task.target_sampler is self._nominal:
            task.set_target_sampler(None)
        share = 1 if since >= self._growth else max(since, 0) / max(self._growth, 1)
        shortest = min(task.model.n_qubits + 2, self._longest)
        self._core.max_steps = round(shortest * (self._longest / shortest) ** share)


def make_model(recipe: Recipe, brief: Brief, envs: TrainingEnv) -> tuple[Any, nn.Module]:
    checks.one_of(f"control for {recipe.algorithm}", recipe.keywords["control"], ["gates"])
    if not isinstance(recipe.keywords.get("coupling_map", ""), str | list | tuple):
        raise InputTypeError("A stored policy needs coupling_map as a name or a list of pairs.")
    network, settings = gate_network(recipe, brief), recipe.settings_of(MaskablePPO)
    learner = _Learner(_Policy, envs, policy_kwargs={"network": network}, device="cpu", **settings)
    shares = (checks.real(name, recipe.options[name], 0, 1) for name in ("warm_up", "growth"))
    learner.plan(envs, *(recipe.steps * share for share in shares))
    return learner, network
