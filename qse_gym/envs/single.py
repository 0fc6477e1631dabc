"""The `gym.make` face: a batch of one."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np

from qse_gym.envs.core import Episodes
from qse_gym.envs.render import RENDER_METADATA, make_viewer
from qse_gym.tasks.base import Brief

if TYPE_CHECKING:
    from qiskit import QuantumCircuit


class SideDoor:
    """What is hidden from agents, for scoring and tests."""

    core: Episodes

    @property
    def brief(self) -> Brief:
        return self.core.brief

    def circuit(self) -> QuantumCircuit:
        """The ansatz as a parameterised circuit; under "gates", `built_circuit()` inverted."""
        if getattr(self.brief.model, "ansatz", None) == "gates":
            return self.built_circuit().inverse()
        return self.core.brief.model.circuit()

    def built_circuit(self, row: int = 0) -> QuantumCircuit:
        """The gates that control="gates" has appended, which prepare the estimate from |0...0>."""
        if getattr(self.brief.model, "ansatz", None) != "gates":
            raise ValueError("Only control='gates' builds a circuit; circuit() gives the ansatz.")
        return self.brief.model.simulator.circuit(self.core.control.estimate[row]).to_qiskit()

    def action_masks(self) -> np.ndarray:
        """[B, moves + angles]: the actions that control="gates" allows, for `MaskablePPO`."""
        return self.core.control.action_masks()

    def set_target_sampler(self, sampler: Callable[[np.random.Generator], Any] | None) -> None:
        """Draw later episodes' hidden states from `sampler`, or with None from the id's family."""
        if self.brief.kind != "state":
            raise ValueError(f"A {self.brief.kind} task has no hidden state to sample.")
        self.core.task.set_target_sampler(sampler)  # type: ignore[attr-defined]

    @property
    def targets(self) -> np.ndarray:
        """[B, 2^n] hidden states."""
        return self.core.task.targets.copy()  # type: ignore[attr-defined]

    @property
    def estimates(self) -> np.ndarray:
        """[B, d] current estimates, in radians."""
        return self.core.control.estimate.copy()

    def errors(self) -> np.ndarray:
        """[B] true errors of the current estimates."""
        return self.core.task.error(self.core.rows, self.core.control.estimate)


def plain(value: np.ndarray) -> Any:
    """A row's entry of `info`: a Python number, or an array."""
    return value.item() if value.ndim == 0 else value


class QSEEnv(SideDoor, gymnasium.Env):
    """Learn a hidden instance from counts, on a budget of shots.

    Action and observation: set by `control=`; see the control's class. Actions lie in [-1, 1].
    Reward: the change in a running mean of log(1 + count), unless `reward=` says otherwise.
    End: terminated when the shots are spent, truncated after `max_steps` steps.
    Info: "counts", "shots_used" and "censored"; on the last step also the true error.
    """

    metadata = RENDER_METADATA

    def __init__(self, env_id: str, render_mode: str | None = None, **keywords: Any) -> None:
        self.core = Episodes(env_id, 1, **keywords)
        self.render_mode, self._viewer = render_mode, make_viewer(render_mode, self.core)
        self.action_space = self.core.control.action_space
        self.observation_space = self.core.control.observation_space
        self._running = False

    @property
    def target(self) -> np.ndarray:
        """The hidden state vector."""
        return self.targets[0]

    def action_masks(self) -> np.ndarray:
        return super().action_masks()[0]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.core.seed(seed)
        self.core.reset(self.core.rows)
        self._running = True
        if self._viewer:
            self._viewer.record(None)
        return self.core.observation[0].copy(), {"shots_used": 0}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if not self._running:
            raise gymnasium.error.ResetNeeded("The episode has ended or not begun: call reset().")
        core = self.core
        readings, reward, terminated, truncated, censored, done = core.step(
            core.rows, core.checked(action, ())
        )
        # `Episodes.info` for one row, without its array operations: a third of a step's time.
        info = {
            "counts": readings.counts.ravel(),
            "shots_used": core.meter.used.item(),
            "censored": censored.item(),
        }
        if readings.extra:
            info |= {key: value.ravel() for key, value in readings.extra.items()}
        if done:
            self._running = False
            info |= {key: plain(value[0]) for key, value in core.report(core.rows).items()}
        if self._viewer:
            self._viewer.record(readings.counts[0])
        return core.observation[0].copy(), reward.item(), terminated.item(), truncated.item(), info

    def render(self) -> Any:
        return self._viewer and self._viewer.frame()

    def close(self) -> None:
        if self._viewer:
            self._viewer.close()
