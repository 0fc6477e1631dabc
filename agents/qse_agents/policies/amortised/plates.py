"""The recurrent network that sets a cloner's wave plates, and the cloner in Torch."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from qse_agents.policies.amortised.forms import Form, Trace
from qse_gym.physics import cloner, cloning
from qse_gym.tasks.base import Brief
from qse_gym.tasks.cloner import MEASUREMENTS, PAIRS

_UNIT = math.radians(10)  # Of the network's angles: the size of a plate's hidden offset.
_N_COUNTS = 4
_SCORED_SHARES = (0.25, 0.5, 0.75, 1)  # Of an episode, after which training takes the error.
_PHASES = 6  # Signal phases over which training averages a fidelity.


class Belief(NamedTuple):
    """What the network keeps of B episodes. Angles are [B, d], in _UNIT from the ideal setting."""

    hidden: Tensor
    estimate: Tensor
    offset: Tensor  # Of the next probe from the estimate.
    age: int


class PlateNetwork(nn.Module):
    """A GRU that reads each evaluation's counts, moves its estimate, and places the next probe.

    It knows the ideal cloner's setting, and plans for the evaluations of `brief`.
    """

    def __init__(self, brief: Brief, hidden: int, evaluations: int) -> None:
        super().__init__()
        d, self.evaluations = brief.n_angles, evaluations
        self.centre = np.radians(cloner.OPTIMUM_DEG[:d])
        self.encoder = nn.Sequential(
            nn.Linear(_N_COUNTS + 2 * d + 2, hidden),
            nn.SiLU(),
            nn.Linear(hidden, hidden),
            nn.SiLU(),
        )
        self.cell = nn.GRUCell(hidden, hidden)
        self.head = nn.Linear(2 * hidden, 2 * d)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)
        self.plan = nn.Parameter(torch.randn(evaluations + 1, d))  # The offsets, before any counts.

    def begin(self, size: int) -> Belief:
        """The belief of `size` new episodes."""
        offset = self.plan[0].expand(size, -1)
        hidden = offset.new_zeros(size, self.cell.hidden_size)
        return Belief(hidden, torch.zeros_like(offset), offset, 0)

    def angles(self, belief: Belief) -> tuple[Tensor, Tensor]:
        """The estimate and the next probe, in radians."""
        estimate = belief.estimate.new_tensor(self.centre) + _UNIT * belief.estimate
        return estimate, estimate + _UNIT * belief.offset

    def forward(self, belief: Belief, shares: Tensor, pairs: int) -> Belief:
        """After an evaluation of `pairs` photon pairs, whose counts were `shares[B, 4]` of them."""
        age = belief.age + 1
        roots = 6 * (shares + 0.5 / pairs).sqrt() - 2  # Their shot noise is the same everywhere.
        clock = roots.new_tensor([2 / (age + 1), math.log10(pairs / PAIRS)]).expand(len(roots), -1)
        seen = self.encoder(torch.cat([roots, belief.estimate, belief.offset, clock], -1))
        hidden = self.cell(seen, belief.hidden)
        move, offset = self.head(torch.cat([hidden, seen], -1)).chunk(2, -1)
        return Belief(hidden, belief.estimate + move * 3 / (age + 2), offset + self.plan[age], age)


def coincidences(angles: Tensor, devices: Tensor, phases: Tensor) -> Tensor:
    """[..., 2, 2] chances of each clone being (parallel, perpendicular), at ideal detectors.

    `angles[..., d]` in radians, `devices[..., 14]` and the signal's `phases[...]` broadcast. The
    equations are those of `qse_gym.physics.cloner`.
    """
    fixed = angles.new_tensor(np.radians(cloner.OPTIMUM_DEG[angles.shape[-1] :]))
    plates = torch.cat([angles, fixed.expand(*angles.shape[:-1], -1)], -1)
    doubled = 2 * (plates + devices[..., cloner.OFFSETS].deg2rad())[..., None, None, :]
    cos_h, cos_v, ancilla_v = doubled.cos().unbind(-1)
    sin_h, sin_v, ancilla_h = doubled.sin().unbind(-1)
    devices, signs = devices[..., None, None, :], angles.new_tensor([1, -1])
    h1, v1, h2, v2 = devices[..., cloner.TRANSMISSION].sqrt().unbind(-1)
    lag = torch.exp(1j * devices[..., cloner.PHASE].deg2rad())
    v1, v2 = v1 * lag * signs[:, None], v2 * lag * signs
    ancilla_v = ancilla_v * torch.exp(-1j * phases)[..., None, None]
    through = (h1 * cos_h * ancilla_h - v1 * cos_v * ancilla_v) * (h2 * cos_h - v2 * cos_v)
    crossed = (h2 * sin_h * ancilla_h + v2 * sin_v * ancilla_v) * (h1 * sin_h + v1 * sin_v)
    apart = torch.view_as_real(through).square() + torch.view_as_real(crossed).square()
    alike = torch.view_as_real(through) * torch.view_as_real(crossed)
    return (apart.sum(-1) - 2 * devices[..., cloner.VISIBILITY] * alike.sum(-1)) / 8


def detected(angles: Tensor, devices: Tensor, phases: Tensor) -> Tensor:
    """[B, 4] chances of each coincidence, behind the detectors' faults."""
    first, second = devices[:, cloner.EFFICIENCY].chunk(2, -1)
    seen = coincidences(angles, devices, phases) * (first[:, :, None] * second[:, None])
    dark = devices[:, cloner.DARK, None]
    return seen.flatten(1) * (1 - dark) + dark / _N_COUNTS


def fidelities(angles: Tensor, devices: Tensor, n_phases: int = _PHASES) -> Tensor:
    """[..., 2] fidelities of the clones, averaged over the signal's phase."""
    phases = torch.arange(n_phases, device=angles.device) * (math.tau / n_phases)
    chances = coincidences(angles[..., None, :], devices[..., None, :], phases)
    parallel = torch.stack([chances[..., 0, :].sum(-1), chances[..., 0].sum(-1)], -1)
    return (parallel / (chances.sum((-1, -2))[..., None] + 1e-9)).mean(-2)


class ClonerForm(Form):
    """The cloner. A count's gradient is that of its mean and of its standard deviation."""

    def play(self, network: PlateNetwork) -> Trace:
        model: Any = self.core.brief.model
        pairs, rng = model.schedule.trials, np.random.default_rng(int(torch.randint(2**53, ())))
        devices, shown = self.tensor(self.instances()), self.tensor(MEASUREMENTS[model.measurement])
        belief, estimates = network.begin(len(devices)), []
        for _ in range(network.evaluations):
            phases = math.tau * torch.rand(len(devices), device=self.device)
            chances = detected(network.angles(belief)[1], devices, phases).clamp(min=1e-6)
            fixed = chances.detach().cpu().double().numpy()
            drawn = rng.multinomial(pairs, np.pad(fixed, ((0, 0), (0, 1))))[:, :_N_COUNTS] / pairs
            shares = chances + chances.sqrt() * self.tensor((drawn - fixed) / np.sqrt(fixed))
            belief = network(belief, shares.clamp(min=0) @ shown, pairs)
            estimates.append(network.angles(belief)[0])
        ages = sorted({math.ceil(share * len(estimates)) for share in _SCORED_SHARES})
        reached = fidelities(torch.stack([estimates[age - 1] for age in ages]), devices)
        gaps = (self.tensor(cloning.ideal_fidelities(model.asymmetry)) - reached).amax(-1)
        return Trace(gaps.clamp(min=0), [age * pairs for age in ages], len(estimates))
