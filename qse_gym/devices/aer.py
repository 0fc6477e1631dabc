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


def own_aer(noise_model: Any, n_qubits: int) -> Aer:
    """`backend="aer"`, with the method that suits this many qubits."""
    method = "automatic"
    if n_qubits > _DENSE_QUBITS:
        method = "matrix_product_state"
    elif noise_model is not None and n_qubits <= _DENSITY_QUBITS:
        method = "density_matrix"
    service = Aer(AerSimulator(method=method, noise_model=noise_model))
    service.name = "aer"
    return service
