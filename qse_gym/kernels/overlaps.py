"""Kernel entries from an apparatus: prepare one row's state, undo another's, count the zeros."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from qse_gym.devices.apparatus import Apparatus, Order
from qse_gym.errors import InputError
from qse_gym.physics.gates import Circuit

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

BATCH = 8192  # Entries in one call of the apparatus, each of which tallies all 2^n outcomes.


def overlap_circuit(circuit: Circuit | QuantumCircuit) -> Circuit | QuantumCircuit:
    """U(a), then U(b)†. The parameters are a, then b."""
    if isinstance(circuit, Circuit):
        n = circuit.n_angles
        back = (
            gate if gate.parameter is None else replace(gate, parameter=gate.parameter + n)
            for gate in circuit.inverse().gates
        )
        return Circuit(circuit.n_qubits, (*circuit.gates, *back), 2 * n)
    from qiskit.circuit import ParameterVector

    bare = circuit.remove_final_measurements(inplace=False)
    a, b = (bare.assign_parameters(ParameterVector(name, bare.num_parameters)) for name in "ab")
    return a.compose(b.inverse())


class OverlapMeter:
    """Orders kernel entries from `apparatus`, which runs an `overlap_circuit`.

    If a call fails, its counts are kept, and the same call again orders only the rest.

    Attributes:
        shots: all that the apparatus has reported.
    """

    def __init__(self, apparatus: Apparatus) -> None:
        self.apparatus, self.shots, self._ordered = apparatus, 0, 0
        self._notes: dict[str, Any] = {}
        self._unfinished: dict[tuple[int, bytes], tuple[int, int]] = {}

    def __call__(self, a: np.ndarray, b: np.ndarray | None, shots: int) -> np.ndarray:
        """The share of all-zero outcomes for each pair of rows of angles. None pairs a with a."""
        right = a if b is None else b
        matrix = np.ones((len(a), len(right)))
        i, j = np.triu_indices(len(a), 1) if b is None else np.indices(matrix.shape).reshape(2, -1)
        for start in range(0, len(i), BATCH):
            rows, columns = i[start : start + BATCH], j[start : start + BATCH]
            settings = np.column_stack([np.ones(len(rows)), a[rows], right[columns]])
            orders = [Order(k, row, shots) for k, row in enumerate(settings, self._ordered + start)]
            zeros, taken = np.transpose(self.fulfil(orders))
            matrix[rows, columns] = zeros / taken
        if b is None:
            matrix[j, i] = matrix[i, j]
        self._ordered += len(i)
        self._unfinished.clear()
        return matrix

    def fulfil(self, orders: Sequence[Order]) -> list[tuple[int, int]]:
        """Each order's all-zero outcomes, and its shots."""
        keys = {order.id: (order.id, order.setting.tobytes()) for order in orders}
        while missing := [order for order in orders if keys[order.id] not in self._unfinished]:
            before = self.shots
            for answers in self.apparatus.run(missing, self):
                for number, counts in answers.items():
                    self._unfinished[keys[number]] = tally = _tally(counts)
                    self.shots += tally[1]
            if self.shots == before:
                raise InputError(f"The device does not take as few as {orders[0].shots} shots.")
        return [self._unfinished[key] for key in keys.values()]

    def recall(self, key: str) -> Any:
        """What the apparatus noted under `key`, such as a job that is still queued."""
        return self._notes.get(key)

    def note(self, key: str, value: Any) -> None:
        """Keep `value` for the apparatus."""
        self._notes[key] = value


def _tally(counts: np.ndarray | dict[str, int]) -> tuple[int, int]:
    if isinstance(counts, dict):
        return sum(n for bits, n in counts.items() if "1" not in bits), sum(counts.values())
    return int(counts[0]), int(counts.sum())
