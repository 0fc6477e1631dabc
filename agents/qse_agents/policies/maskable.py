"""MaskablePPO for control="gates"."""

from typing import Any

from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.callbacks import BaseCallback
from torch import nn

from qse_agents.policies.actor_critic import adam
from qse_agents.policies.maskable_network import GateNetwork
from qse_agents.policies.recipe import Recipe
from qse_agents.policies.training_env import TrainingEnv
from qse_gym.errors import InputTypeError


class _Policy(MaskableActorCriticPolicy):
    def __init__(self, *spaces: Any, network: GateNetwork, **keywords: Any) -> None:
        keywords["net_arch"] = []
        super().__init__(*spaces, **keywords)
        self.mlp_extractor = network  # type: ignore[assignment]
        self.action_net = self.value_net = nn.Identity()  # type: ignore[assignment]
        self.optimizer = adam(network)


class _Stages(BaseCallback):
    """Begins with short episodes on the nominal state, where the task has one.

    An entangler costs counts until it is complete, so a policy would settle on product states. On
    the nominal state a complete one never fails, and that reward is large enough to be found.
    Episodes then grow to their full length, as a long run of random gates leaves no signal.
    """

    def __init__(self, recipe: Recipe, envs: TrainingEnv) -> None:
        super().__init__()
        task: Any = envs.cores[0].task
        self.envs, self._task = envs, task
        self._longest = min(envs.cores[0].max_steps, recipe.steps)
        plain = self._task.nominal is not None and not self._task.target_sampler
        self._warm_up = plain * recipe.steps * recipe.options["warm_up"]  # Both are steps.
        self._growth = recipe.steps * recipe.options["growth"]
        self._capped: list[bool] = []  # Whether the step cap ended each episode of this rollout.
        self._nominal = lambda rng: self._task.nominal

    def _on_step(self) -> bool:
        # A short episode is there to be judged by its end, so the critic must not extend it.
        infos = self.locals["infos"]
        for row in self.locals["dones"].nonzero()[0]:
            self._capped.append(infos[row]["TimeLimit.truncated"])
            infos[row]["TimeLimit.truncated"] = False
        return True

    def _on_rollout_end(self) -> None:
        self.stage(self.num_timesteps)

    def stage(self, steps: int) -> None:
        # Stop once most episodes end in a run with no failure: more would kill exploration.
        if 2 * sum(self._capped) < len(self._capped):
            self._warm_up = min(self._warm_up, steps)
        self._capped, since = [], steps - self._warm_up
        if since < 0 or self._task.target_sampler is self._nominal:
            self.envs.env_method("set_target_sampler", self._nominal if since < 0 else None)
        share = 1 if since >= self._growth else max(since, 0) / max(self._growth, 1)
        shortest = min(self._task.model.n_qubits + 2, self._longest)
        for core in self.envs.cores:
            core.cap_steps(round(shortest * (self._longest / shortest) ** share))


class _Learner(MaskablePPO):
    stages: _Stages

    def learn(self, steps: int, callbacks: Any, **keywords: Any) -> Any:  # type: ignore[override]
        self.stages.stage(self.num_timesteps)  # Before the first episodes are drawn.
        return super().learn(steps, [*callbacks, self.stages], **keywords)


def make_learner(recipe: Recipe, network: GateNetwork, envs: TrainingEnv) -> MaskablePPO:
    """sb3-contrib's model that trains `network`."""
    if not isinstance(recipe.keywords.get("coupling_map", ""), str | list | tuple):
        raise InputTypeError("A stored policy needs coupling_map as a name or a list of pairs.")
    settings = recipe.settings_of(MaskablePPO)
    learner = _Learner(_Policy, envs, policy_kwargs={"network": network}, **settings)
    learner.stages = _Stages(recipe, envs)
    return learner
