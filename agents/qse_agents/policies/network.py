"""The policy network. Its weights are shared across angles, so one policy serves any size.

A small trunk reads a context that does not depend on the number of angles. It emits the global
actions, and one gain for each per-angle block of the observation; an angle's action is the sum of
its entries times those gains. `dense` adds the raw observation and one output for each angle, for
tasks whose angles play different roles, and so fixes the size.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from qse_gym.envs.controls.base import PER_ANGLE, SUMMARY
from qse_gym.envs.controls.es import RADII

CONTEXT = 7
GLOBAL_ACTIONS = {"guided": 2, "angles": 0, "es": 2}


@dataclass(frozen=True)
class Shape:
    control: str
    n_angles: int
    width: float  # The task's `Brief.width`.
    hidden: int = 32
    memory: str = "none"  # "none", "lstm" or "attention"
    history: int = 1  # How many observations attention sees.
    dense: bool = False
    critic: bool = True
    log_std: float = -1.0  # Of the exploration noise, before training.

    @property
    def per_angle(self) -> int:
        """How many angles the observation and the action list one by one."""
        return 0 if self.control == "es" else self.n_angles

    @property
    def frame(self) -> int:
        return PER_ANGLE * self.per_angle + SUMMARY


def mlp(n_in: int, hidden: int, n_out: int, unit: type[nn.Module] = nn.Tanh) -> nn.Sequential:
    """Two hidden layers, and an output that starts at zero."""
    last = nn.Linear(hidden, n_out)
    nn.init.zeros_(last.weight)
    nn.init.zeros_(last.bias)
    return nn.Sequential(nn.Linear(n_in, hidden), unit(), nn.Linear(hidden, hidden), unit(), last)


class Attention(nn.Module):
    """A transformer block in which the latest step attends to the recent ones."""

    def __init__(self, n_in: int, hidden: int, history: int) -> None:
        super().__init__()
        self.embed = nn.Linear(n_in, hidden)
        self.position = nn.Parameter(0.3 * torch.randn(history, hidden))
        self.query = nn.Linear(hidden, hidden)
        self.feed = nn.Sequential(nn.Linear(hidden, hidden), nn.Tanh())
        self.gain = nn.Linear(hidden, 1)
        nn.init.zeros_(self.gain.weight)
        nn.init.zeros_(self.gain.bias)

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """[B, T, n_in] -> what was read [B, hidden], and a gain for each step's slope [B, T]."""
        steps = self.embed(tokens) + self.position
        match = (steps * self.query(steps[:, -1:])).sum(-1) / math.sqrt(steps.shape[-1])
        weights = match.softmax(-1)
        read = steps[:, -1] + (weights[..., None] * steps).sum(1)
        return read + self.feed(read), weights * self.gain(steps)[..., 0]


class Network(nn.Module):
    """`features` -> (`remember` ->) `actor` and `critic`. Each stage carries the observation on."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.n_context = CONTEXT + shape.dense * shape.frame
        n_in = self.n_context + (shape.memory != "none") * shape.hidden
        if shape.memory == "lstm":
            self.lstm = nn.LSTM(self.n_context, shape.hidden)
        if shape.memory == "attention":
            self.attention = Attention(CONTEXT + 1, shape.hidden, shape.history)
        self.n_global = GLOBAL_ACTIONS[shape.control]
        n_out = PER_ANGLE + 1 + self.n_global + shape.dense * shape.per_angle
        self.trunk = mlp(n_in, shape.hidden, n_out)
        self.skip = nn.Linear(self.n_context, n_out, bias=False)
        nn.init.zeros_(self.skip.weight)
        self.value = mlp(self.n_context + shape.hidden * (shape.memory == "lstm"), shape.hidden, 1)
        self.log_std = nn.Parameter(torch.full((1 + self.n_global,), shape.log_std))

    def _context(self, frames: Tensor) -> Tensor:
        """[..., CONTEXT] features that mean the same at any size, accuracy and budget."""
        d = self.shape.per_angle
        level, surprise, _, shots, first, second = frames[..., -SUMMARY:].unbind(-1)
        behind = (2.5 * (level - shots) + 1).clamp(-3, 3)  # The count, against shots / d².
        if d and self.shape.control == "guided":
            slope, smooth = frames[..., :d], frames[..., d : 2 * d]
            pooled = (5 * smooth.square().mean(-1), (slope * smooth).mean(-1))
        else:
            pooled = (torch.exp(-5 * shots), surprise.abs())
        return torch.stack([behind, torch.exp(-5 * level), surprise, first, second, *pooled], -1)

    def features(self, observations: Tensor) -> Tensor:
        """[B, history × frame] -> [B, context + the same]."""
        frame = observations[:, -self.shape.frame :]
        dense = [frame] if self.shape.dense else []
        return torch.cat([self._context(frame), *dense, observations], -1)

    def remember(
        self, features: Tensor, state: tuple[Tensor, Tensor] | None
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        """Run the LSTM along [T, B, ...] features, and put its output in front of them."""
        memory, state = self.lstm(features[..., : self.n_context], state)
        return torch.cat([memory, features], -1), state  # type: ignore[return-value]

    def critic(self, latent: Tensor) -> Tensor:
        values = self.value(latent[:, : -self.shape.history * self.shape.frame])
        return values * self.shape.critic

    def actor(self, latent: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the log standard deviation of the action, each [B, n_actions]."""
        shape, d = self.shape, self.shape.per_angle
        inputs = latent[:, : -shape.history * shape.frame]
        frames = latent[:, inputs.shape[1] :].reshape(len(latent), shape.history, shape.frame)
        context, moves = inputs[:, -self.n_context :], torch.zeros_like(frames[:, -1, :d])
        if shape.memory == "attention":
            slopes = frames[..., :d]
            overlap = (slopes * frames[:, -1:, :d]).sum(-1, keepdim=True) / max(d, 1)
            read, gains = self.attention(torch.cat([self._context(frames), overlap], -1))
            inputs, moves = torch.cat([read, inputs], -1), (gains[..., None] * slopes).sum(1)
        out = self.trunk(inputs) + self.skip(context)
        gains, spread, others, own = out.split([PER_ANGLE, 1, self.n_global, d * shape.dense], -1)
        blocks = frames[:, -1, : PER_ANGLE * d].reshape(len(latent), PER_ANGLE, d)
        moves = moves + gains[:, :1] * blocks[:, 0] + (own if shape.dense else 0)
        level = 5 * frames[:, -1, -SUMMARY, None]
        log_std = torch.cat([self.log_std[:1].expand(d), self.log_std[1:]]).expand(len(latent), -1)
        if shape.control == "guided":
            return torch.cat([moves + gains[:, 1:2] * blocks[:, 1], others], -1), log_std
        if shape.control == "angles":  # The anchor plus a move, in units that shrink with the loss.
            unit = math.log(shape.width / math.pi / math.sqrt(d)) - level / 2
            moves = unit.exp() * moves + gains[:, 2:] * (blocks[:, 2] - blocks[:, 1])
            return blocks[:, 1] + moves, log_std + spread + unit
        # The radius is emitted relative to the root of the measured loss.
        per_log = 2 / math.log(RADII[1] / RADII[0])
        radius = 1 + per_log * (0.3 * others[:, :1] - 0.3 - level / 2)
        units = torch.tensor([0.3 * per_log, 0.3], dtype=latent.dtype)
        return torch.cat([radius, 0.3 * others[:, 1:]], -1), log_std + units.log()

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        return self.actor(self.features(observations))
