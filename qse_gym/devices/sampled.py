"""Counts from a Qiskit sampler, which runs a fixed number of shots that are all charged."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from qse_gym.checks import require_memory
from qse_gym.circuits.preparation import Preparation
from qse_gym.devices import sampler_circuits as circuits
from qse_gym.devices.corruption import record, require_no_drift
from qse_gym.devices.readings import Meter, Readings
from qse_gym.devices.records import Runs, affordable, blank_tallies, tallied
from qse_gym.devices.schedule import Schedule
from qse_gym.devices.service import Service
from qse_gym.devices.transpiled import Transpiled, fixed_layout, transpiled
from qse_gym.errors import InputError
from qse_gym.physics.counts import CountLaw
from qse_gym.physics.gates import as_qiskit
from qse_gym.physics.noise import Noise
from qse_gym.sampling.runs import SHOTS
from qse_gym.sampling.streams import generator

_SHOT_BYTES = 40  # While a probe's record is shuffled and read.


class SampledDevice:
    """Each row's probes go out together, as one job.

    A run's length is not known beforehand, so `measure` sends further jobs for the probes whose
    runs are still open. The shots after a probe's last run are charged, and are counted in
    `extra["surplus"]`.
    """

    def __init__(
        self,
        service: Service,
        preparation: Preparation | None,
        physical_qubits: Sequence[int] | None,
        ansatz: Any,
        law: CountLaw,
        readout: str,
        noise: Noise,
    ) -> None:
        if law.name == "poisson":
            raise InputError("No sequence of shots gives count_law='poisson', so no backend can.")
        self.service, self.law, self.noise = service, law, require_no_drift(noise)
        self.preparation, self.ansatz = preparation, as_qiskit(ansatz)
        self.physical_qubits = physical_qubits  # Those that ran, from the first `reset` on.
        self.bitstrings = readout == "bitstring"
        self._programs: dict[int | None, Transpiled] = {}  # By the number of rotated qubits.
        self._setups: dict[int, tuple[Transpiled, np.ndarray | None]] = {}  # By row.
        self._run_lengths: dict[int, float] = {}  # By row: shots a run at its last cheapest probe.

    def reset(self, rows: np.ndarray, streams: np.ndarray, turns: np.ndarray | None = None) -> None:
        rotated = None if turns is None or self.preparation is None else turns.shape[1]
        if rotated not in self._programs:
            self._programs[rotated] = self._compiled(rotated)
        for i, row in enumerate(rows.tolist()):
            angles = None if turns is None or rotated is None else circuits.turn_angles(turns[i])
            self._setups[row] = self._programs[rotated], angles
            self._run_lengths[row] = 0

    def _compiled(self, rotated: int | None) -> Transpiled:
        n, source = self.ansatz.num_qubits, self.preparation
        if source is None or rotated is None:
            source = Preparation.plain(circuits.any_state(n), n)
        layout = fixed_layout(source, self.service, self.physical_qubits)
        whole = circuits.experiment(source, rotated or 0, self.ansatz)
        program = transpiled(whole, self.service, layout)
        self.physical_qubits = source.in_own_order(program.physical)  # Later circuits stay there.
        return program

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
            if shots.any() and not (self.service.mixed or self.service.simulated):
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

        executed = self._serve(states, rows, probes, meter, left.take, take)
        readings = tallied(tallies, shots)
        return readings._replace(shots=executed, complete=np.minimum(readings.complete, 1))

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
        executed = np.zeros((count, k), np.int64)
        for i, row in enumerate(rows.tolist()):
            program, hidden = self._setups[row]
            hidden = circuits.state_angles(states[row]) if hidden is None else hidden
            values = np.hstack([np.tile(hidden, (k, 1)), probes[i]])
            every, served = i * k + np.arange(k), executed[i]
            try:
                while (
                    shots := affordable(wanted(every).clip(0), meter.budget - meter.used[row])
                ).any():
                    before = served.sum()
                    for j, outcomes in self._records(program, values, shots, meter, row):
                        served[j] += len(outcomes)
                        take(every[j], outcomes)
                    if served.sum() == before:
                        break
            except Exception as error:
                if not executed.any():
                    raise
                message = f"A job failed, so the measurement is censored: {error!r}"
                warnings.warn(message, RuntimeWarning, stacklevel=2)
                return executed
            rest = meter.budget - meter.used[row]
            if not served.any() and 0 < rest < self.service.rounding.granule:
                # Less than the service's least job is left. The episode could otherwise never end.
                served[0], meter.used[row] = rest, meter.budget
        return executed

    def _records(
        self, program: Transpiled, values: np.ndarray, shots: np.ndarray, meter: Meter, row: int
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Each probe's outcomes, shot by shot, as the jobs come back. They are charged."""
        service, rng = self.service, generator(meter.streams, row)
        require_memory(_SHOT_BYTES * shots.max(), f"A record of {shots.max():,} shots")
        limits = service.limits(program.circuit, int(shots.max()))
        schedule = Schedule(shots, meter.budget - int(meter.used[row]), limits, service.rounding)
        while job := schedule.next_job():
            handle = service.submit([program.pub(values[j], count) for j, count in job], rng)
            tables = service.counts(handle, program.circuit, len(job))
            schedule.record(job, returned := [sum(counts.values()) for counts in tables])
            meter.used[row] += sum(returned)
            for (j, _), counts in zip(job, tables, strict=True):
                yield j, record(counts, self.noise, self.ansatz.num_qubits, rng)
