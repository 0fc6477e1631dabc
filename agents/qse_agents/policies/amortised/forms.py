"""Differentiable forms of the state tasks and of the Heisenberg task.

A form holds the hidden instance as the estimate sees it, so a move turns the instance back. The
instances come from the task itself. Outcomes are drawn as on the task, and their gradient is that
of their chance, which is exact for an update that is linear in them.
"""

import math
from abc import ABC, abstractmethod
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from qse_agents.policies.amortised.filter import Filter
from qse_agents.policies.amortised.frames import frame_of
from qse_agents.policies.amortised.schedule import Stage
from qse_gym.envs.core import Episodes
from qse_gym.errors import InputError
from qse_gym.physics.noise import Noise, is_aer_model

# An episode that lingers near a saddle point has a huge and meaningless gradient. So a move's
# gradient is cut to this many times the batch's mean.
_GRADIENT_CUT = 10
MAX_QUBITS = 5  # A form holds the generators as dense matrices.


class Trace(NamedTuple):
    """B differentiable episodes."""

    errors: Tensor  # [T, B] true errors along the way
    costs: list[int]  # [T] The shots spent by then.
    steps: int  # That an episode takes in the environment.


class Form(ABC):
    """Plays as many episodes at once as `core` has, on `device`."""

    averaged = False  # Whether the score is the mean error over the shots, and not the last.

    def __init__(self, core: Episodes, growth: float, noise: Any, device: str) -> None:
        self.core, self.growth, self.device = core, growth, device

    def tensor(self, values: Any) -> Tensor:
        """`values` as the form holds them."""
        return torch.tensor(values, dtype=torch.float32, device=self.device)

    def instances(self) -> np.ndarray:
        """New hidden instances."""
        self.core.reset(self.core.rows)
        return self.core.task.targets  # type: ignore[attr-defined]

    @abstractmethod
    def play(self, network: Any) -> Trace:
        """Run `network` on new instances."""


class FilterForm(Form):
    """What a `Filter` acts on. `hidden[B, ...]` is the instance as seen from the estimate."""

    @cached_property
    def stages(self) -> list[Stage]:
        """Those of every episode."""
        return frame_of(self.core.brief).stages(self.core.brief, self.growth)

    def play(self, network: Filter) -> Trace:
        stages = self.stages
        hidden, memory, path = self.begin(), network.begin(self.core.size), []
        for stage in stages:
            chances = self.chances(hidden, stage)
            fixed = chances.detach().clamp(0, 1)
            drawn = torch.binomial(torch.full_like(fixed, stage.shots), fixed) / stage.shots
            moves, memory = network(memory, stage, chances + (drawn - fixed))
            if moves.requires_grad:
                moves.register_hook(_cut)
            path.append(hidden := self.moved(hidden, stage, moves[:, None]))
        steps = sum(len(stage.sides) for stage in stages)
        return Trace(self.errors(torch.stack(path)), [stage.used for stage in stages], steps)

    @abstractmethod
    def begin(self) -> Tensor:
        """New instances."""

    @abstractmethod
    def chances(self, hidden: Tensor, stage: Stage) -> Tensor:
        """[B, sides] chances of a success."""

    @abstractmethod
    def moved(self, hidden: Tensor, stage: Stage, moves: Tensor) -> Tensor:
        """`hidden` after the stage's shots and its `moves[B, 1]`."""

    @abstractmethod
    def errors(self, hidden: Tensor) -> Tensor:
        """The task's error, over the leading axes."""


def _cut(gradient: Tensor) -> Tensor:
    bound = _GRADIENT_CUT * gradient.abs().mean()
    return gradient.clamp(-bound, bound)


class PhaseForm(FilterForm):
    """`hidden[B, 1]` is half of the phase less its estimate."""

    def begin(self) -> Tensor:
        return self.tensor(self.instances() / 2)

    def chances(self, hidden: Tensor, stage: Stage) -> Tensor:
        contrast = stage.slope / stage.passes
        offset = stage.passes * hidden - stage.sides[0] * stage.radius
        return (1 + contrast * torch.cos(2 * offset)) / 2

    def moved(self, hidden: Tensor, stage: Stage, moves: Tensor) -> Tensor:
        return hidden - moves

    def errors(self, hidden: Tensor) -> Tensor:
        return 4 * hidden[..., 0].sin().square()


class StateForm(FilterForm):
    """`hidden[B, 2·2^n]` is the state behind the estimate's circuit: real parts, then imaginary.

    Two things differ from the task. A drift's velocity is fixed to the estimate's axes and not to
    the laboratory's. And on two qubits under "hea", readout error mixes in other failing outcomes.
    """

    def __init__(self, core: Episodes, growth: float, noise: Any, device: str) -> None:
        super().__init__(core, growth, noise, device)
        if is_aer_model(noise) or (own := Noise.of(noise)).drift or own.correlation:
            raise InputError("amortised trains under depolarising and readout noise only.")
        self.noise, self.model = own, core.brief.model
        if self.model.n_qubits > MAX_QUBITS:
            raise InputError(
                f"amortised trains on up to {MAX_QUBITS} qubits. With the option shared=true, "
                "such a policy then runs on any number."
            )
        frame: Any = frame_of(core.brief)
        self._first = frame.first
        self.size, self.averaged = len(frame.first), bool(self.model.drift)
        once = self._real(frame.generators)
        self._turns = torch.cat([once, once @ once], -1)
        self._probes = cache(self._probes_at)
        if self.model.drift:
            if self.model.ansatz != "local":
                raise InputError("amortised follows a drift only under ansatz='local'.")
            self._axes = [torch.hstack([*own]) for own in self._real(frame.all_turns).split(3)]

    def _probes_at(self, radius: float) -> Tensor:
        """For each direction, the matrices that take a row of `hidden` behind both probes."""
        once, twice = self._turns.chunk(2, -1)
        still = torch.eye(2 * self.size, device=self.device) + (1 - math.cos(radius)) * twice
        return torch.cat([still + side * math.sin(radius) * once for side in (1, -1)], -1)

    def _real(self, generators: np.ndarray) -> Tensor:
        """The matrices that do to a row of `hidden` what -iG does to a state."""
        real, imaginary = generators.imag, -generators.real
        return self.tensor(np.block([[real, -imaginary], [imaginary, real]]).mT)

    def begin(self) -> Tensor:
        states, ranges = self.instances() @ self._first.T, self.model.noise
        drawn = torch.rand(2, len(states), 1, device=self.device)
        up, down = (rate + ranges.readout * drawn[1] for rate in self.noise.flips)
        self.weigh(self.noise.depolarising + ranges.depolarising * drawn[0], up, down)
        self._velocities = self._kicks() if self.model.drift else None
        return self.tensor(np.hstack([states.real, states.imag]))

    def weigh(self, depolarising: Tensor, up: Tensor, down: Tensor) -> None:
        """Set each row's noise: [B, 1] rates of depolarising, of 0 read as 1, and of 1 as 0."""
        ones = self.tensor([outcome.bit_count() for outcome in range(self.size)] * 2)
        read = down**ones * (1 - up) ** (self.model.n_qubits - ones)  # As all zeros.
        self._weights = torch.lerp(read, read.mean(-1, keepdim=True), depolarising)[:, None]

    def chances(self, hidden: Tensor, stage: Stage) -> Tensor:
        behind = (hidden @ self._probes(stage.radius)[stage.direction]).unflatten(-1, (2, -1))
        return (behind.square() * self._weights).sum(-1)

    def moved(self, hidden: Tensor, stage: Stage, moves: Tensor) -> Tensor:
        once, twice = (hidden @ self._turns[stage.direction]).chunk(2, -1)
        hidden = hidden + moves.sin() * once + (1 - moves.cos()) * twice
        if (law := self.model.drift) and stage.used % law.tick < 2 * stage.shots:
            hidden = self._drifted(hidden)
        return hidden

    def errors(self, hidden: Tensor) -> Tensor:
        squares = hidden.square()
        return squares[..., 1 : self.size].sum(-1) + squares[..., self.size + 1 :].sum(-1)

    def _kicks(self) -> Tensor:
        """[n, B, 3] velocities as the law has them, in radians a tick."""
        law, shape = self.model.drift, (self.model.n_qubits, self.core.size, 3)
        return law.speed * law.tick / math.sqrt(3) * torch.randn(shape, device=self.device)

    def _drifted(self, hidden: Tensor) -> Tensor:
        """One tick of the `DriftLaw`."""
        law, velocities = self.model.drift, self._velocities
        assert velocities is not None
        jumps = torch.rand_like(velocities[..., :1]) < law.jump_rate * law.tick
        halves = (velocities + jumps * law.jump_size * torch.randn_like(velocities)) / 2
        lengths = halves.norm(dim=-1, keepdim=True)
        sines = halves * torch.sinc(lengths / math.pi)
        for axes, cosine, sine in zip(self._axes, lengths.cos(), sines, strict=True):
            turned = (hidden @ axes).unflatten(-1, (3, -1))
            hidden = cosine * hidden + (sine[..., None] * turned).sum(1)
        kept = math.exp(-law.tick / law.memory)
        self._velocities = kept * velocities + math.sqrt(1 - kept**2) * self._kicks()
        return hidden
