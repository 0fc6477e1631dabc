"""What an agent is, and the wrapper that makes one of any trained policy."""

from collections.abc import Iterator, Mapping
from typing import Any, Protocol, runtime_checkable

import numpy as np

from qse_gym.checks import keywords_of
from qse_gym.envs.core import Episodes, Transition
from qse_gym.envs.lab import Lab, LabTask
from qse_gym.errors import InputError
from qse_gym.tasks.base import Brief

# A run for a score has no step cap, and nobody gets its reward, so the cheapest will do.
TO_THE_END: dict[str, Any] = {"max_steps": None, "reward": "telescoping"}


@runtime_checkable
class Agent(Protocol):
    """An optimiser: it measures through `lab`, submits estimates, and draws only from `rng`.

    It may simply measure until `BudgetSpent` is raised. It keeps nothing between runs. An optional
    `env_keywords` mapping gives defaults for the environment, such as the readout that it needs.
    """

    def run(self, lab: Lab, rng: np.random.Generator) -> None: ...


class PolicyAgent:
    """Any object whose `predict` maps a batch of observations to a batch of actions.

    `predict` may follow SB3: take `state`, `episode_start` and `deterministic`, and return
    (actions, state). `env_keywords` are those that shape what the policy sees, such as `control`.
    """

    def __init__(self, policy: Any, **env_keywords: Any) -> None:
        self.policy = policy
        self.env_keywords: Mapping[str, Any] = env_keywords
        self._accepted = keywords_of(policy.predict)

    def fitted(
        self, env_id: str | None, brief: Brief, keywords: Mapping[str, Any]
    ) -> "PolicyAgent":
        """The agent to act on this task. A stored policy refuses a task that it does not fit."""
        return self

    def act(
        self, observations: np.ndarray, state: Any, first: bool, masks: np.ndarray | None = None
    ) -> tuple[np.ndarray, Any]:
        expected = getattr(getattr(self.policy, "observation_space", None), "shape", None)
        if first and expected not in (None, observations.shape[1:]):
            raise InputError(
                f"The policy takes observations of shape {expected}, and this task gives "
                f"{observations.shape[1:]}. Use the keywords and control that it was trained with."
            )
        offered = {
            "state": state,
            "episode_start": np.full(len(observations), first),
            "deterministic": True,
            "action_masks": masks,
        }
        result = self.policy.predict(
            observations, **{key: offered[key] for key in offered if key in self._accepted}
        )
        return result if isinstance(result, tuple) else (result, None)

    def run(self, lab: Lab, rng: np.random.Generator) -> None:
        """Drive one lab. `evaluate` runs many simulated episodes in a batch instead."""
        agent = self.fitted(lab.brief.id, lab.brief, self.env_keywords)
        keywords = {**agent.env_keywords, **TO_THE_END}
        core = Episodes(LabTask(lab, keywords.get("runs_per_step")), 1, **keywords)
        core.experiment.control_streams[:] = rng.integers(2**63, size=1)
        core.reset(core.rows)
        core.meter.used[:] = lab.shots_used
        for _ in play(core, agent):
            lab.submit(core.control.estimate[0])


def play(core: Episodes, agent: PolicyAgent) -> Iterator[tuple[np.ndarray, Transition]]:
    """Each step with the rows that took it, until all have spent their shots."""
    rows, state, first = core.rows, None, True
    actions = np.zeros((core.size, *core.control.action_space.shape))
    while len(rows):
        asked = rows if state is None else core.rows  # A state cannot be cut to fewer rows.
        masks = core.control.action_masks()[asked] if core.control.masked else None
        answer, state = agent.act(core.observation[asked], state, first, masks)
        if np.shape(answer) != (shape := (len(asked), *actions.shape[1:])):
            raise InputError(
                f"predict gave actions of shape {np.shape(answer)} for {len(asked)} "
                f"observations; this task needs {shape}."
            )
        actions[asked], first = answer, False
        step = core.step(rows, core.checked(actions, (core.size,))[rows])
        yield rows, step
        rows = rows[~step.terminated]
