"""A learned recursive filter: a GRU sets the gains of a Kalman-like update.

The estimate can be turned along a few directions. A stage probes one of them at the distance where
half of the shots succeed. There the share of successes is linear in the estimate's offset, and a
shot holds the most information about it. The filter then moves the estimate along that direction.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from qse_agents.policies.amortised.schedule import Stage

_RATES = (0.5, 0.15)  # Of a direction's running means.
_SHARED_RATES = (0.1, 0.03)  # Of the running means over all directions.
_PLAIN_GAIN = 1.3  # Above Kalman's 1, since noise and a wrong estimate both flatten the slope.
_TOP_GAIN = 3.0  # A larger one would overshoot by more than the offset, even on a flat slope.
_EPOCHS = (0.02, 0.1, 0.5)  # Shares of the trained budget against which the network reads time.
_FEATURES, _CLOCK = 11, 1 + len(_EPOCHS)


class Memory(NamedTuple):
    """What a filter keeps of B episodes. A list has a [B, 2] entry for each direction."""

    hidden: Tensor  # [B, hidden]
    level: Tensor  # [B, 2] running means of the level over all directions
    moves: list[Tensor]  # Running means, as are the next two.
    slopes: list[Tensor]  # In units of the shot noise.
    levels: list[Tensor]


class Filter(nn.Module):
    """`horizon` is the budget that it is trained on. Past it, the learned terms fade to nothing.

    On a drifting task they stay, as there every late stage is like the last one of training.
    A `shared` filter treats all directions alike, and counts its horizon in units of their number
    squared, which is how the shots that a given error needs grow. So it serves any state.
    """

    def __init__(
        self, directions: int, hidden: int, horizon: int, drifts: bool, shared: bool = False
    ) -> None:
        super().__init__()
        self.directions, self.drifts, self.unit = directions, drifts, directions ** (2 * shared)
        self.horizon: Tensor
        self.register_buffer("horizon", torch.tensor(0))
        self.set_horizon(horizon)
        self.cell = nn.GRUCell(_FEATURES + _CLOCK, hidden)
        self.head = nn.Linear(hidden + _FEATURES + _CLOCK, 3, bias=False)
        nn.init.zeros_(self.head.weight)
        self.by_direction = nn.Parameter(torch.zeros(1 if shared else directions, 3))
        self.rates: Tensor
        self.register_buffer("rates", torch.tensor([_RATES, _SHARED_RATES]), persistent=False)

    def set_horizon(self, shots: int) -> None:
        """Take `shots` for the budget of training."""
        self.horizon.fill_(max(shots // self.unit, 1))

    def begin(self, size: int) -> Memory:
        """The memory of `size` new episodes."""
        blank, hidden = self.rates.new_zeros(size, 2), self.cell.hidden_size
        return Memory(
            blank.new_zeros(size, hidden), blank, *([blank] * self.directions for _ in range(3))
        )

    def forward(self, memory: Memory, stage: Stage, shares: Tensor) -> tuple[Tensor, Memory]:
        """The move [B], from the shares of successes [B, 2] on the stage's sides.

        A single probe [B, 1] is of a phase, where the other side would give its complement.
        """
        if len(stage.sides) == 1:
            shares = torch.cat([shares, 1 - shares][:: stage.sides[0]], -1)
        progress = stage.used / (int(self.horizon) * self.unit)
        seen, memory = self._features(memory, stage, shares.detach(), min(progress, 1))
        hidden = self.cell(seen, memory.hidden)
        own = self.by_direction[stage.direction % len(self.by_direction)]
        out = self.head(torch.cat([hidden, seen], -1)) + own
        if progress > 1 and not self.drifts:
            out = out / progress
        plain = _PLAIN_GAIN * stage.share
        gain = _TOP_GAIN * torch.sigmoid(out[:, 0] + math.log(plain / (_TOP_GAIN - plain)))
        offset = (shares[:, 0] - shares[:, 1]) / (2 * stage.slope)  # To first order.
        moves = memory.moves[stage.direction]
        move = gain * offset + (torch.tanh(out[:, 1:] / 4) * moves).sum(-1)
        memory.moves[stage.direction] = torch.lerp(moves, move[:, None], self.rates[0])
        return move, memory._replace(hidden=hidden)

    def _features(
        self, memory: Memory, stage: Stage, shares: Tensor, progress: float
    ) -> tuple[Tensor, Memory]:
        """[B, _FEATURES + _CLOCK] numbers that stay the same when the direction is reversed."""
        ahead, behind = shares.split(1, -1)
        slope = torch.asinh((ahead - behind) * math.sqrt(2 * stage.shots))
        level = ahead + behind - 2 * math.cos(stage.radius) ** 2  # 0 at a perfect estimate.
        own, agreement = stage.direction, slope * memory.slopes[stage.direction]
        memory.slopes[own] = slopes = torch.lerp(memory.slopes[own], slope, self.rates[0])
        memory.levels[own] = levels = torch.lerp(memory.levels[own], level, self.rates[0])
        memory = memory._replace(level=torch.lerp(memory.level, level, self.rates[1]))
        clock = level.new_tensor([stage.shots**-0.5, *(e / (e + progress) for e in _EPOCHS)])
        parts = slope.abs(), agreement.tanh(), slopes.abs(), level, level.abs(), levels
        return torch.cat([*parts, 3 * memory.level, clock.expand(len(level), -1)], -1), memory
