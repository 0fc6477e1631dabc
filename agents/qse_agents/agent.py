"""What an agent is, and the wrapper that makes one of any trained policy."""

from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

import numpy as np

from qse_gym.checks import keywords_of, options_among
from qse_gym.envs.controls import control_class
from qse_gym.envs.lab import Lab
from qse_gym.errors import InputError
from qse_gym.tasks.base import Brief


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
        agent = self.fitted(None, lab.brief, self.env_keywords)
        keywords = agent.env_keywords
        cls: Any = control_class(keywords.get("control", "guided"))
        own = options_among(keywords, cls)
        control = cls(lab.brief, 1, rng.integers(2**63, size=1).astype(np.uint64), **own)
        row, state = np.zeros(1, np.int64), None
        control.reset(row)
        while lab.shots_left:
            masks = control.action_masks() if control.masked else None
            action, state = agent.act(control.observation.copy(), state, not lab.shots_used, masks)
            probes = control.propose(row, np.asarray(action, np.float64).reshape(1, -1))
            readings = lab.measure(probes[0], keywords.get("runs_per_step", lab.brief.runs))
            control.observe(row, readings.at(None), np.array([lab.shots_used]))
            lab.submit(control.estimate[0])
