"""A preparation and a measuring circuit on Aer, a `SamplerV2` or a `BackendV2`."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from qiskit import QuantumCircuit

from qse_gym.circuits.preparation import Preparation
from qse_gym.devices.apparatus import Notes, Order
from qse_gym.devices.circuit_runner import DENSE_QUBITS, CircuitApparatus, Plan
from qse_gym.devices.corruption import corrupted, require_no_drift
from qse_gym.devices.job_queue import NOTE, JobQueue, unsent
from qse_gym.devices.schedule import Job, Limits, Schedule
from qse_gym.devices.service import Counts, Service
from qse_gym.devices.transpiled import fixed_layout, transpiled
from qse_gym.physics.gates import Circuit
from qse_gym.physics.noise import Noise


class ServiceApparatus(CircuitApparatus):
    """The circuit is transpiled once, and its angles are the parameters of each job."""

    def __init__(
        self,
        preparation: Preparation,
        measuring: Circuit | QuantumCircuit,
        service: Service,
        physical_qubits: Sequence[int] | None,
        noise: Noise,
        seed: int,
        budget: int | None,
    ) -> None:
        super().__init__(preparation, require_no_drift(noise), seed, budget)
        self.service, self.device = service, service.name
        whole = preparation.followed_by(measuring, compact=True)
        self.program = transpiled(
            whole, service, fixed_layout(preparation, service, physical_qubits)
        )
        self.ideal_readout &= service.ideal_readout
        self.physical_qubits = preparation.in_own_order(self.program.physical)

    @property
    def identity(self) -> dict[str, Any]:
        identity = super().identity
        if self._simulated_noise:
            identity["noise"]["model"] = self._simulated_noise
        return identity

    def run(self, orders: Sequence[Order], notes: Notes) -> Iterator[Mapping[int, Any]]:
        if not orders:
            return
        if self.service.simulated:  # Nothing drifts, and a simulator starts anew for each circuit.
            orders = sorted(orders, key=lambda order: order.setting[0])
        spent = getattr(notes, "shots", 0) + len(json.dumps(notes.recall(NOTE)))
        rng, n = self._generator(orders, spent), self.preparation.n_qubits

        def submit(job: Job) -> Any:
            settings = [orders[index].setting for index, _ in job]
            programs = [self.program if s[0] else self.program.unprepared for s in settings]
            parts = zip(programs, settings, job, strict=True)
            return self.service.submit([p.pub(s[1:], shots) for p, s, (_, shots) in parts], rng)

        def collect(handle: Any, job: Job) -> list[Counts]:
            tables = self.service.counts(handle, self.program.circuit, len(job))
            noises = self.noise, replace(self.noise, depolarising=0.0)
            kinds = [noises[not orders[index].setting[0]] for index, _ in job]
            return [corrupted(*pair, n, rng) for pair in zip(tables, kinds, strict=True)]

        queue = JobQueue(self.service, orders, notes, submit, collect)
        for finished in queue.run(self._shots_left(orders, notes), self._limits(orders)):
            yield {orders[index].id: _formatted(counts, n) for index, counts in finished.items()}

    def plan(self, orders: Sequence[Order], noted: Mapping[str, Any] | None = None) -> Plan:
        wanted, known = unsent(orders, (noted or {}).get(NOTE)), replace(self.service.rounding)
        schedule, jobs = Schedule(wanted, sum(wanted), self._limits(orders), known), []
        while job := schedule.next_job():
            jobs.append(asked := [shots for _, shots in job])
            schedule.record(job, asked)
        circuits, shots = sum(map(len, jobs)), sum(map(sum, jobs))
        return Plan(circuits, len(jobs), shots, self.device, self.physical_qubits)

    def _limits(self, orders: Sequence[Order]) -> Limits:
        """A sampler that takes mixed shots splits the job itself, and would lose all or nothing."""
        most = max((order.shots for order in orders), default=0)
        return self.service.limits(self.program.circuit, most)._replace(mixed=False)

    @cached_property
    def _simulated_noise(self) -> str | None:
        """Two simulators of one name may differ. Hardware stays itself as its calibration moves."""
        service, target = self.service, self.service.target
        described: list[Any] = [{**error, "id": None} for error in service.noise_errors]
        if service.simulated and target is not None and not described:
            described = [
                (name, qubits, each.error)
                for name in target.operation_names
                for qubits, each in target[name].items()
                if getattr(each, "error", None)
            ]
        texts = sorted(json.dumps(part, default=_listed) for part in described)
        return hashlib.sha256("".join(texts).encode()).hexdigest()[:16] if texts else None


def _listed(matrix: Any) -> list[float]:
    return (np.round(np.array(matrix, complex, ndmin=1).ravel().view(float), 10) + 0.0).tolist()


def _formatted(counts: Counts, n_qubits: int) -> np.ndarray | dict[str, int]:
    if n_qubits > DENSE_QUBITS:
        return {f"{outcome:0{n_qubits}b}": count for outcome, count in counts.items()}
    tallies = np.zeros(2**n_qubits, np.int64)
    tallies[[*counts]] = [*counts.values()]
    return tallies
