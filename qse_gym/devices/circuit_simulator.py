"""A preparation and a measuring circuit on the built-in simulator."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from qse_gym.backends.simulator import Simulator
from qse_gym.circuits.preparation import Preparation
from qse_gym.devices.apparatus import Notes, Order
from qse_gym.devices.circuit_runner import CircuitApparatus
from qse_gym.devices.records import blank_tallies
from qse_gym.physics.counts import ENDLESS
from qse_gym.physics.gates import Circuit
from qse_gym.physics.noise import Noise, outcome_weights
from qse_gym.physics.states import quaternions, rotate
from qse_gym.sampling.tallies import add_tallies

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

_CHUNK = 2**20  # Amplitudes that are held at once.


class SimulatorApparatus(CircuitApparatus):
    """Exact chances of the outcomes, and tallies in a time that hardly grows with the shots."""

    def __init__(
        self,
        preparation: Preparation,
        measuring: Circuit | QuantumCircuit,
        noise: Noise,
        seed: int,
        budget: int | None,
    ) -> None:
        super().__init__(preparation, noise, seed, budget)
        self._simulator, self._mixture = Simulator(measuring), preparation.mixture
        axes = np.random.default_rng(seed).normal(size=(preparation.n_qubits, 3))
        self._axes = axes / np.linalg.norm(axes, axis=1, keepdims=True)

    def run(self, orders: Sequence[Order], notes: Notes) -> Iterator[Mapping[int, Any]]:
        if not orders:
            return
        clock = np.array([getattr(notes, "shots", 0)])
        stream = self._generator(orders, clock[0]).integers(2**63, size=1, dtype=np.uint64)
        settings = np.array([order.setting for order in orders], float)
        wanted, size = np.array([order.shots for order in orders]), self._mixture.shape[1]
        tallies, tick = blank_tallies(len(orders), size), self.noise.tick
        how = float(self.noise.correlation), tick, ENDLESS, clock, stream
        at_once = 1 if self.noise.drift else max(_CHUNK // size, 1)
        for first in range(0, len(orders), at_once):
            which = np.arange(first, min(first + at_once, len(orders)))
            while wanted[which].any():
                weights = self._chances(settings[which], clock[0] // tick * tick)
                add_tallies(tallies, wanted, weights, which, np.zeros_like(which), *how)
        yield {order.id: row for order, row in zip(orders, tallies, strict=True)}

    def _chances(self, settings: np.ndarray, shots_so_far: int) -> np.ndarray:
        """[K, 2^n] chances of reading each bitstring."""
        mixture, noise = self._mixture, self.noise
        if noise.drift:
            mixture, turns = mixture.copy(), quaternions(noise.drift * shots_so_far * self._axes)
            rotate(mixture, np.arange(len(mixture)), np.tile(turns, (len(mixture), 1, 1)))
        chances = np.zeros((len(settings), mixture.shape[1]))
        blank, prepared = np.eye(1, mixture.shape[1], dtype=complex), settings[:, 0] > 0
        for rows, parts, mixed in ((prepared, mixture, noise.depolarising), (~prepared, blank, 0)):
            for part in parts if rows.any() else ():
                share = np.vdot(part, part).real
                states = self._simulator.apply(part / np.sqrt(share), settings[rows, 1:])
                chances[rows] += share * outcome_weights(states, np.array([[mixed, *noise.flips]]))
        return chances
