"""The policy network for control="gates". Its weights are shared across moves."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from qse_agents.policies.recipe import Recipe
from qse_gym.checks import options_of
from qse_gym.envs.controls.base import SUMMARY
from qse_gym.envs.controls.gates import ALLOWED, PER_MOVE, PRESENT, RECENT, GatesControl
from qse_gym.tasks.base import Brief

_TAIL = RECENT + SUMMARY


class GateNetwork(nn.Module):
    """A move's logit is what its own entries say in context, plus what the circuit's layout says.

    The first part learns to search along whichever gate pays. The second learns the order of gates
    that pay only together, such as H and then CX.
    """

    def __init__(self, n_moves: int, n_angles: int, hidden: int) -> None:
        super().__init__()
        self.n_moves = n_moves
        self.context = nn.Sequential(
            nn.Linear(_TAIL, 2 * hidden), nn.Tanh(), nn.Linear(2 * hidden, hidden)
        )
        self.entries = nn.Linear(PER_MOVE, hidden, bias=False)
        self.identity = nn.Parameter(0.1 * torch.randn(n_moves, hidden))
        self.score = nn.Linear(hidden, 1)
        self.layout = nn.Sequential(
            nn.Linear(n_moves, hidden), nn.ReLU(), nn.Linear(hidden, n_moves)
        )
        self.angle = nn.Sequential(
            nn.Linear(hidden, hidden), nn.Tanh(), nn.Linear(hidden, n_angles)
        )
        self.value = nn.Sequential(
            nn.Linear(n_moves + _TAIL, 2 * hidden), nn.Tanh(), nn.Linear(2 * hidden, 1)
        )

    def _split(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        """[B, moves, PER_MOVE] and [B, the rest]."""
        blocks = observations[:, :-_TAIL].reshape(len(observations), PER_MOVE, self.n_moves)
        return blocks.transpose(1, 2), observations[:, -_TAIL:]

    def forward_actor(self, observations: Tensor) -> Tensor:
        """[B, moves + angles] logits. The angle is chosen for the likeliest moves."""
        blocks, tail = self._split(observations)
        each = (self.entries(blocks) + self.identity + self.context(tail)[:, None]).relu_()
        moves = self.score(each)[..., 0] + self.layout(blocks[..., PRESENT])
        moves = moves.masked_fill(blocks[..., ALLOWED] == 0, -1e8)
        likely = (moves.detach().softmax(-1)[:, None] @ each)[:, 0]
        return torch.cat([moves, self.angle(likely)], -1)

    def forward_critic(self, observations: Tensor) -> Tensor:
        blocks, tail = self._split(observations)
        return self.value(torch.cat([blocks[..., PRESENT], tail], -1))

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        return self.forward_actor(observations), self.forward_critic(observations)


class GatePlayer:
    """A trained `GateNetwork` behind `predict`: the likeliest move and angle, in float64."""

    def __init__(self, network: GateNetwork) -> None:
        self.network = network.double().eval()

    @torch.inference_mode()
    def predict(self, observations: np.ndarray) -> np.ndarray:
        logits = self.network.forward_actor(torch.as_tensor(observations, dtype=torch.float64))
        parts = logits.tensor_split([self.network.n_moves], -1)
        return np.stack([part.argmax(-1).numpy() for part in parts], -1)


def _control(brief: Brief, keywords: Mapping[str, Any]) -> GatesControl:
    own = {key: keywords[key] for key in options_of(GatesControl) if key in keywords}
    return GatesControl(brief, 1, np.zeros(1, np.uint64), **own)


def gate_network(recipe: Recipe, brief: Brief) -> GateNetwork:
    control = _control(brief, recipe.keywords)
    return GateNetwork(len(control.moves), len(control.angles), recipe.options["hidden"])


def gate_misfit(record: Mapping[str, Any], brief: Brief, keywords: Mapping[str, Any]) -> str | None:
    """Why the actions of the policy with this `record` would mean something else here."""
    if (n := record["task"]["n_qubits"]) != brief.model.n_qubits:
        return f"it was trained on {n} qubits, and this task has {brief.model.n_qubits}"
    then, now = _control(brief, record["recipe"]["keywords"]), _control(brief, keywords)
    if then.moves != now.moves or not np.array_equal(then.angles, now.angles):
        return "it was trained with another gate_set, gate_angles or coupling_map"
    return None
