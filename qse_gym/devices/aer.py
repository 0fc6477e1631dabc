"""`backend="aer"`: Aer's simulator, asked for counts.

Aer's `SamplerV2` carries each shot through Python as a string, which costs more than half as much
again. Shots are independent, so counts in a random order have the same law as their record.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit_aer import AerSimulator

from qse_gym.devices.sampler_seeds import fresh_seed
from qse_gym.devices.transpiled import Transpiled

_DENSITY_QUBITS = 10  # Up to here one density matrix is cheaper than a trajectory for each shot.


class Aer:
    """Has the methods of `Sampler`."""

    equal_shots = False

    def __init__(self, noise_model: Any = None) -> None:
        self._model = noise_model
        self._simulator = AerSimulator(noise_model=noise_model)
        self._trajectories = False

    def compile(self, circuit: QuantumCircuit) -> Transpiled:
        if self._model is not None:
            self._trajectories = circuit.num_qubits > _DENSITY_QUBITS
            if not self._trajectories:
                self._simulator.set_options(method="density_matrix")
        return Transpiled.of(circuit, None, self._model)

    def run(
        self, program: Transpiled, values: np.ndarray, shots: np.ndarray, rng: np.random.Generator
    ) -> list[np.ndarray]:
        records = {}
        for count in sorted(set(shots.tolist())):
            same = np.flatnonzero(shots == count)
            # Each trajectory takes the next seed, so those of two circuits in a job can coincide.
            for part in same[:, None] if self._trajectories else [same]:
                found = self._counts(program, values[part], count, fresh_seed(rng))
                for k, counts in zip(part.tolist(), found, strict=True):
                    outcomes = np.array([int(key, 16) for key in counts])
                    records[k] = rng.permutation(outcomes.repeat(list(counts.values())))
        return [records[k] for k in range(len(shots))]

    def _counts(
        self, program: Transpiled, values: np.ndarray, shots: int, seed: int
    ) -> Iterator[dict[str, int]]:
        circuit, kept = program
        binds = dict(zip(circuit.parameters, values[:, kept].T.tolist(), strict=True))
        result = self._simulator.run(
            [circuit] * (1 if binds else len(values)),
            parameter_binds=[binds] if binds else None,
            shots=shots,
            seed_simulator=seed,
        ).result()
        if not result.success:
            raise RuntimeError(f"Aer failed: {result.status}")
        return (experiment.data.counts for experiment in result.results)
