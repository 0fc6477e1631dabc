"""Whatever takes Qiskit jobs: Aer, a `BackendV2` or a `SamplerV2`."""

import sys
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from qiskit import QuantumCircuit
from qiskit.providers import BackendV2
from qiskit.transpiler import Target
from qiskit_aer import AerSimulator

from qse_gym.circuits.unrolling import standard_gates
from qse_gym.devices.sampler_seeds import fresh_seed
from qse_gym.devices.schedule import UNLIMITED, Limits, Rounding

# Aer seeds its circuits 2,113 apart, and each trajectory one further, so longer ones overlap.
_SEED_GAP = 2000
_PLAIN_GATES = [
    *("u", "p", "rx", "ry", "rz", "id", "h", "x", "y", "z", "s", "sdg", "t", "tdg", "sx", "sxdg"),
    *("cx", "cy", "cz", "cp", "ecr", "swap", "rxx", "ryy", "rzz", "ccx"),
]

Counts = dict[int, int]  # By outcome, with the first measured qubit as the lowest bit.


class Pub(NamedTuple):
    """`shots` of `circuit` at `values`, which follow its parameters."""

    circuit: QuantumCircuit
    values: np.ndarray
    shots: int


class Service:
    """Runs jobs on a `BackendV2`. Subclasses run them in other ways.

    Attributes:
        backend: What circuits are transpiled for, if anything.
        noise_model: An Aer model that the user chose, as opposed to a fake device's own.
        simulated: Whether shots are known to come from a local simulator.
        dynamic: False if it is known to get mid-circuit measurements and resets wrong.
        mixed: Whether the circuits of a job may differ in shots.
        rounding: How shots are rounded up. It learns from each job.
    """

    def __init__(self, backend: Any) -> None:
        self.backend = backend
        self.name: str = getattr(backend, "name", "sampler")
        self._aer = isinstance(backend, AerSimulator)
        self.noise_model: Any = backend.options.noise_model if self._aer else None
        self.simulated = hasattr(getattr(backend, "options", None), "seed_simulator")
        self.simulated &= not is_ibm_hardware(backend)
        self.dynamic, self.mixed, self.rounding = True, False, Rounding()

    @property
    def ideal_readout(self) -> bool:
        """Whether measurements and one-qubit gates are known to be free of noise."""
        noisy = {name for error in self.noise_errors for name in error["operations"]}
        pairs = {name for name, gate in standard_gates().items() if gate.num_qubits > 1}
        return type(self.backend) is AerSimulator and noisy <= pairs

    @property
    def target(self) -> Target | None:
        """The device's qubits and gates, or None if any gate goes on any of its qubits."""
        if self.backend is None or (self._aer and not self.backend.configuration().coupling_map):
            return None
        return self.backend.target if self.backend.target.num_qubits else None

    @property
    def gates(self) -> list[str]:
        """Those to use where there is no `target`: a noise model's, so that each gate is noisy."""
        if self.noise_model is not None:
            return [name for name in self.noise_model.basis_gates if name in standard_gates()]
        if self.backend is None:
            return _PLAIN_GATES
        own = (
            self.backend.configuration().basis_gates if self._aer else self.backend.operation_names
        )
        return [name for name in _PLAIN_GATES if name in own]

    @cached_property
    def noise_errors(self) -> list[dict[str, Any]]:
        """The errors of `noise_model`, which take a second to list for a large device."""
        return [] if self.noise_model is None else self.noise_model.to_dict()["errors"]

    def limits(self, circuit: QuantumCircuit, shots: int) -> Limits:
        """Those of a job of `circuit` with up to `shots` each."""
        if self.simulated and shots > _SEED_GAP and self._trajectories(circuit, shots):
            return Limits(1, declared(self.backend, "max_shots"))
        return Limits(declared(self.backend, "max_circuits"), declared(self.backend, "max_shots"))

    def submit(self, pubs: list[Pub], rng: np.random.Generator) -> Any:
        """Send one job, without waiting for it."""
        circuits = [pub.circuit.assign_parameters(pub.values) for pub in pubs]
        seed = {"seed_simulator": fresh_seed(rng)} if self.simulated else {}
        return self.backend.run(circuits, shots=pubs[0].shots, **seed)

    def counts(self, job: Any, circuit: QuantumCircuit, parts: int) -> list[Counts]:
        """Wait for `job`, and give what the last register of `circuit` read in each part."""
        if len(tables := self._collect(job, circuit)) != parts or not all(tables):
            raise JobFailed(f"{self.name} returned no shots for some of the job's circuits.")
        return tables

    def _collect(self, job: Any, circuit: QuantumCircuit) -> list[Counts]:
        result, below = job.result(), circuit.num_clbits - circuit.cregs[-1].size
        if not result.success:
            raise JobFailed(f"The job failed on {self.name}: {result.status}")
        tables = []
        for experiment in result.results:
            counts: Counts = {}
            for key, count in experiment.data.counts.items():
                outcome = int(key.replace(" ", ""), 16 if key.startswith("0x") else 2) >> below
                counts[outcome] = counts.get(outcome, 0) + count
            tables.append(counts)
        return tables

    def retrieved(self, job_id: str) -> Any:
        """An earlier job, or None if the provider offers no way to it or has forgotten it."""
        for owner in self._keepers():
            for name in ("retrieve_job", "job"):
                if callable(find := getattr(owner, name, None)):
                    try:
                        return find(job_id)
                    except Exception as error:
                        if not isinstance(error, KeyError) and "NotFound" not in repr(type(error)):
                            raise
        return None

    def _keepers(self) -> Iterator[Any]:
        yield self.backend
        yield from (getattr(self.backend, name, None) for name in ("service", "provider"))

    def _method(self) -> str:
        return getattr(getattr(self.backend, "options", None), "method", "automatic")

    def _trajectories(self, circuit: QuantumCircuit, shots: int) -> bool:
        """Whether Aer would follow each shot on its own, and not sample from one final state."""
        if is_dynamic(circuit):
            return True
        if (self._aer and self.noise_model is None) or self._method() == "density_matrix":
            return False
        in_use = len({qubit for step in circuit.data for qubit in step.qubits})
        return self._method() != "automatic" or shots <= 2**in_use


class JobFailed(RuntimeError):
    """A job that has ended without counts."""


def is_dynamic(circuit: QuantumCircuit) -> bool:
    """Whether `circuit` measures or resets before the measurement into its last register."""
    return circuit.num_clbits > circuit.cregs[-1].size or "reset" in circuit.count_ops()


def is_ibm_hardware(backend: Any) -> bool:
    """Whether `backend` is IBM Runtime's, told without loading Runtime."""
    runtime = sys.modules.get("qiskit_ibm_runtime")
    return runtime is not None and isinstance(backend, runtime.IBMBackend)


def declared(owner: Any, name: str) -> int:
    """The limit `name` as a sampler, a backend or its options state it."""
    options = getattr(owner, "options", None)
    stated = [getattr(owner, name, None), getattr(options, name, None)]
    if name == "max_shots" and isinstance(owner, BackendV2):
        allowed = getattr(options, "validator", {}).get("shots")
        stated.append(allowed[-1] if isinstance(allowed, tuple) else None)
    values = [value() if callable(value) else value for value in stated]
    return min((v for v in values if isinstance(v, int) and v > 0), default=UNLIMITED)
