"""Counts from the compiled simulator."""

from collections.abc import Callable
from functools import partial

import numpy as np

from qse_gym.backends.simulator import Simulator
from qse_gym.checks import require_memory
from qse_gym.devices.readings import Meter, Readings
from qse_gym.devices.records import Runs, blank_tallies, drawn_runs, tallied
from qse_gym.errors import InputError
from qse_gym.physics.counts import ENDLESS, CountLaw
from qse_gym.physics.noise import Noise, depolarised, outcome_weights, two_outcomes
from qse_gym.physics.states import quaternions, rotate
from qse_gym.sampling.runs import add_runs
from qse_gym.sampling.streams import normals
from qse_gym.sampling.tallies import add_tallies

_CHUNK = 2**20  # Amplitudes that are held at once when every outcome's chance is needed.
_AHEAD = 2**12  # The same, where a drift may make the work on later probes void.


class SimulatedDevice:
    """The fast path: exact chances from the compiled simulator, and whole runs drawn at once."""

    def __init__(
        self, size: int, simulator: Simulator, law: CountLaw, readout: str, noise: Noise
    ) -> None:
        if law.name == "poisson" and (noise.drift or noise.correlation):
            raise InputError("count_law='poisson' has no single shots to drift or to correlate.")
        self.simulator, self.law, self.bitstrings = simulator, law, readout == "bitstring"
        self.noise, self.tick, self.flips = noise, noise.tick, noise.flips
        self.whole = self.bitstrings or any(self.flips)  # Needs more than the overlap with |0...0>.
        self.memoryless = not (self.bitstrings or noise.drift or noise.correlation)
        self.ticks = np.zeros((size if noise.drift else 0, simulator.n_qubits, 4))  # Quaternions.

    def reset(self, rows: np.ndarray, streams: np.ndarray, turns: np.ndarray | None = None) -> None:
        if self.noise.drift:
            n = self.simulator.n_qubits
            axes = normals(streams, rows, 3 * n).reshape(-1, n, 3)
            axes /= np.linalg.norm(axes, axis=-1, keepdims=True)
            self.ticks[rows] = quaternions(self.noise.drift * self.tick * axes)

    def success(self, states: np.ndarray, owners: np.ndarray, angles: np.ndarray) -> np.ndarray:
        """[A] chances of reading |0...0> from `states[owners]` after the circuit at `angles`."""
        if self.whole:
            if len(owners) <= (size := _at_once(states)):
                return self.distribution(states, owners, angles)[:, 0].copy()
            parts = (slice(start, start + size) for start in range(0, len(owners), size))
            return np.concatenate([self.success(states, owners[p], angles[p]) for p in parts])
        p, mixed = self.simulator.overlap(states, owners, angles), self.noise.depolarising
        return depolarised(p, float(mixed), states.shape[1]) if mixed else p

    def distribution(
        self, states: np.ndarray, owners: np.ndarray, angles: np.ndarray
    ) -> np.ndarray:
        """[A, 2^n] chances of reading each bitstring."""
        require_memory(56 * len(owners) * states.shape[1], "Reading every outcome of this state")
        return self._corrupted(self.simulator.apply_rows(states, owners, angles), owners)

    def _corrupted(self, rotated: np.ndarray, owners: np.ndarray) -> np.ndarray:
        return outcome_weights(rotated, float(self.noise.depolarising), *self.flips)

    def measure(
        self,
        states: np.ndarray,
        rows: np.ndarray,
        probes: np.ndarray,
        runs: int,
        max_shots: int,
        meter: Meter,
    ) -> Readings:
        count, k, d = probes.shape
        if self.memoryless:
            p = self.success(states, rows if k == 1 else rows.repeat(k), probes.reshape(-1, d))
            return drawn_runs(p.reshape(count, k), rows, runs, max_shots, self.law, meter)
        log = Runs(count, k, runs)
        draw = partial(add_runs, log.counts, log.ends, log.progress, max_shots, *self.law.code)
        self._take(draw, states, rows, probes, meter)
        return log.readings(self.bitstrings)

    def sample(
        self,
        states: np.ndarray,
        rows: np.ndarray,
        probes: np.ndarray,
        shots: np.ndarray,
        meter: Meter,
    ) -> Readings:
        tallies = blank_tallies(shots.size, states.shape[1] if self.bitstrings else 2)
        self._take(partial(add_tallies, tallies, shots.flatten()), states, rows, probes, meter)
        return tallied(tallies, shots)

    def _take(
        self,
        draw: Callable[..., np.ndarray],
        states: np.ndarray,
        rows: np.ndarray,
        probes: np.ndarray,
        meter: Meter,
    ) -> None:
        """Let `draw` take the probes' shots, and turn a drifting state whenever it pauses."""
        count, k, d = probes.shape
        angles, owners = probes.reshape(-1, d), rows if k == 1 else rows.repeat(k)
        how = float(self.noise.correlation), self.tick, meter.budget, meter.used, meter.streams
        everything, size = np.arange(count * k), _at_once(states)
        if k > 1 and self.tick < ENDLESS:
            size = max(_AHEAD // states.shape[1], 1)
        for at in range(0, count * k, size):
            which, own, chosen = (array[at : at + size] for array in (everything, owners, angles))
            while len(paused := draw(self._weights(states, own, chosen), which, own, *how)):
                which, own, chosen = which[paused], own[paused], chosen[paused]
                self._turn(states, own if k == 1 else np.unique(own), meter)

    def _turn(self, states: np.ndarray, rows: np.ndarray, meter: Meter) -> None:
        rotate(states, rows, self.ticks[rows])

    def _weights(self, states: np.ndarray, owners: np.ndarray, angles: np.ndarray) -> np.ndarray:
        if self.bitstrings:
            return self.distribution(states, owners, angles)
        return two_outcomes(self.success(states, owners, angles))


def _at_once(states: np.ndarray) -> int:
    return max(_CHUNK // states.shape[1], 1)
