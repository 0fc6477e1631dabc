"""Aer's simulator, asked for counts.

Aer's `SamplerV2` carries each shot through Python as a string, which costs more than half as much
again. Here Aer binds the parameters too.
"""

from itertools import groupby
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit_aer import AerSimulator

from qse_gym.devices.sampler_seeds import fresh_seed
from qse_gym.devices.schedule import UNLIMITED, Limits
from qse_gym.devices.service import Pub, Service

_DENSITY_QUBITS = 10  # Up to here one density matrix is cheaper than a trajectory for each shot.
_DENSE_QUBITS = 16  # Beyond it a matrix product state is cheaper for the states that people make.
_CLIFFORD_GATES = ("id", "x", "y", "z", "h", "s", "sdg", "sx", "sxdg", "cx", "cy", "cz", "swap")
_STABILIZER_STEPS = (*_CLIFFORD_GATES, "ecr", "pauli", "reset", "measure", "barrier", "delay")


class Aer(Service):
    """An `AerSimulator`, with the options that it has."""

    def limits(self, circuit: QuantumCircuit, shots: int) -> Limits:
        return super().limits(circuit, shots)._replace(shots=10**7, executions=UNLIMITED)

    def submit(self, pubs: list[Pub], rng: np.random.Generator) -> Any:
        circuits, binds = [], []
        for _, group in groupby(pubs, lambda pub: id(pub.circuit)):
            same = list(group)
            columns = np.transpose([pub.values for pub in same]).tolist()
            repeats = 1 if columns else len(same)
            circuits += [same[0].circuit] * repeats
            binds += [dict(zip(same[0].circuit.parameters, columns, strict=True))] * repeats
        return self.backend.run(
            circuits,
            parameter_binds=binds if any(binds) else None,
            shots=pubs[0].shots,
            seed_simulator=fresh_seed(rng),
        )


class WideAer(Aer):
    """Aer past the reach of a density matrix. A job of Clifford gates runs on a tableau."""

    @property
    def gates(self) -> list[str]:
        return super().gates if self.noise_model is not None else [*_CLIFFORD_GATES, "rz"]

    def submit(self, pubs: list[Pub], rng: np.random.Generator) -> Any:
        circuits = [pub.circuit.assign_parameters(pub.values) for pub in pubs]
        kicks = (kick for error in self.noise_errors for kick in error.get("instructions", ()))
        clifford = all(step["name"] in _STABILIZER_STEPS for kick in kicks for step in kick)
        method = {"method": "stabilizer"} if clifford and all(map(_is_clifford, circuits)) else {}
        return self.backend.run(
            circuits, shots=pubs[0].shots, seed_simulator=fresh_seed(rng), **method
        )


def own_aer(noise_model: Any, n_qubits: int) -> Aer:
    """`backend="aer"`, with the method that suits this many qubits."""
    method, wide = "automatic", n_qubits > _DENSITY_QUBITS
    if n_qubits > _DENSE_QUBITS:
        method = "matrix_product_state"
    elif noise_model is not None and not wide:
        method = "density_matrix"
    service = (WideAer if wide else Aer)(AerSimulator(method=method, noise_model=noise_model))
    service.name = "aer"
    return service


def _is_clifford(circuit: QuantumCircuit) -> bool:
    if not {*_STABILIZER_STEPS, "rz"}.issuperset(circuit.count_ops()):
        return False
    quarters = np.array([s.params[0] for s in circuit.data if s.name == "rz"], float) / (np.pi / 2)
    return bool(np.all(abs(quarters - quarters.round()) < 1e-12))
