"""Counts from a Qiskit sampler, which runs a fixed number of shots that are all charged."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from qse_gym.checks import require_memory
from qse_gym.devices import sampler_circuits as circuits
from qse_gym.devices.aer import Aer
from qse_gym.devices.readings import Meter, Readings
from qse_gym.devices.records import Runs, affordable, blank_tallies, tallied
from qse_gym.devices.sampler import Sampler
from qse_gym.devices.transpiled import Transpiled
from qse_gym.errors import InputError
from qse_gym.physics.counts import CountLaw
from qse_gym.physics.gates import as_qiskit
from qse_gym.physics.noise import Noise
from qse_gym.sampling.runs import SHOTS
from qse_gym.sampling.streams import generator

_SHOT_BYTES = 250  # Qiskit's simulators hold each shot as a string.


class SampledDevice:
    """Each row's probes go out together, as one job.

    A run's length is not known beforehand, so `measure` sends further jobs for the probes whose
    runs are still open. The shots after a probe's last run are charged, and are counted in
    `extra["surplus"]`.
    """

    def __init__(
        self,
        sampler: Sampler | Aer,
        preparation: Any,
        ansatz: Any,
        law: CountLaw,
        readout: str,
        noise: Noise,
    ) -> None:
        if law.name == "poisson":
            raise InputError("No sequence of shots gives count_law='poisson', so no backend can.")
        if noise.drift:
            raise InputError("Drift is simulated only on the fast path: leave out backend=.")
        self.sampler, self.law, self.noise = sampler, law, noise
        self.preparation, self.ansatz = preparation, as_qiskit(ansatz)
        self.bitstrings = readout == "bitstring"
        self._programs: dict[int | None, Transpiled] = {}  # By the number of rotated qubits.
        self._setups: dict[int, tuple[Transpiled, np.ndarray | None]] = {}  # By row.
        self._run_lengths: dict[int, float] = {}  # By row: shots a run at its last cheapest probe.

    def set_ansatz(self, ansatz: Any) -> None:
        """Measure behind another circuit from each row's next `reset` on."""
        self.ansatz = as_qiskit(ansatz)
        self._programs.clear()

    def reset(self, rows: np.ndarray, streams: np.ndarray, turns: np.ndarray | None = None) -> None:
        rotated = None if turns is None or self.preparation is None else turns.shape[1]
        if rotated not in self._programs:
            source = (
                circuits.any_state(self.ansatz.num_qubits)
                if rotated is None
                else circuits.rotated_state(self.preparation, rotated)
            )
            self._programs[rotated] = self.sampler.compile(circuits.experiment(source, self.ansatz))
        for i, row in enumerate(rows.tolist()):
            angles = None if turns is None or rotated is None else circuits.turn_angles(turns[i])
            self._setups[row] = self._programs[rotated], angles
            self._run_lengths[row] = 0

    def measure(
        self,
        states: np.ndarray,
        rows: np.ndarray,
        probes: np.ndarray,
        runs: int,
        max_shots: int,
        meter: Meter,
    ) -> Readings:
        log = Runs(len(rows), probes.shape[1], runs)

        def wanted(which: np.ndarray) -> np.ndarray:
            run_length = self._run_lengths[rows[which[0] // probes.shape[1]]]
            shots = log.wanted(which, self.law, run_length, max_shots)
            if self.sampler.equal_shots and shots.any():
                room = max_shots - log.progress[which, SHOTS]
                shots = np.minimum(np.where(shots, math.ceil(np.median(shots[shots > 0])), 0), room)
            return shots

        def take(probe: int, outcomes: np.ndarray) -> None:
            log.read(probe, outcomes, self.law)

        executed = self._serve(states, rows, probes, meter, wanted, take)
        readings = log.readings(self.bitstrings)
        self._run_lengths.update(zip(rows.tolist(), readings.shots.min(axis=1) / runs, strict=True))
        extra = (readings.extra or {}) | {"surplus": executed - readings.shots}
        return readings._replace(shots=executed, extra=extra)

    def sample(
        self,
        states: np.ndarray,
        rows: np.ndarray,
        probes: np.ndarray,
        shots: np.ndarray,
        meter: Meter,
    ) -> Readings:
        size = states.shape[1] if self.bitstrings else 2
        tallies, left = blank_tallies(shots.size, size), shots.flatten()

        def take(probe: int, outcomes: np.ndarray) -> None:
            tallies[probe] += np.bincount(np.minimum(outcomes, size - 1), minlength=size)
            left[probe] -= len(outcomes)

        self._serve(states, rows, probes, meter, left.take, take)
        return tallied(tallies, shots)

    def _serve(
        self,
        states: np.ndarray,
        rows: np.ndarray,
        probes: np.ndarray,
        meter: Meter,
        wanted: Callable[[np.ndarray], np.ndarray],
        take: Callable[[int, np.ndarray], None],
    ) -> np.ndarray:
        """Send jobs until no probe wants shots that it can have; return the [R, K] executed.

        If a job fails after others have run, raising would lose their data, so the call is cut.
        """
        count, k, _ = probes.shape
        executed, n = np.zeros((count, k), np.int64), self.ansatz.num_qubits
        for i, row in enumerate(rows.tolist()):
            program, hidden = self._setups[row]
            hidden = circuits.state_angles(states[row]) if hidden is None else hidden
            values = np.hstack([np.tile(hidden, (k, 1)), probes[i]])
            while (
                shots := affordable(wanted(i * k + np.arange(k)), meter.budget - meter.used[row])
            ).any():
                sent, rng = np.flatnonzero(shots), generator(meter.streams, row)
                if self.sampler.equal_shots:
                    shots[sent] = shots[sent].min()
                try:
                    require_memory(_SHOT_BYTES * shots.sum(), f"A job of {shots.sum():,} shots")
                    results = self.sampler.run(program, values[sent], shots[sent], rng)
                except Exception as error:
                    if not executed.any():
                        raise
                    message = f"A job failed, so the measurement is censored: {error!r}"
                    warnings.warn(message, RuntimeWarning, stacklevel=2)
                    return executed
                for j, outcomes in zip(sent.tolist(), results, strict=True):
                    executed[i, j] += len(outcomes)
                    meter.used[row] += len(outcomes)
                    take(i * k + j, self.noise.corrupt(outcomes, n, rng))
        return executed
