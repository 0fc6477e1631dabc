"""Batched state-vector simulation of one parameterised circuit."""

from __future__ import annotations

from typing import Any

import numpy as np

from qse_gym import checks
from qse_gym.physics.gates import Circuit

_X, _Y, _Z = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
_AXES = {"rx": _X, "ry": _Y, "rz": _Z, "rzz": np.kron(_Z, _Z)}
_FIXED = {
    "h": (_X + _Z) / 2**0.5,
    "x": _X,
    "cx": np.eye(4)[[0, 3, 2, 1]],
    "cz": np.diag([1, 1, 1, -1]),
}


class Simulator:
    """Runs a unitary circuit on batches of states and angles."""

    def __init__(self, circuit: Any, device: str = "cpu") -> None:
        self.device = checks.one_of("device", device, ["cpu"])
        self._circuit = circuit
        native = isinstance(circuit, Circuit)
        self.n_qubits = checks.qubit_count(circuit.n_qubits if native else circuit.num_qubits)
        self.n_angles = circuit.n_angles if native else circuit.num_parameters

    def success_probability(self, states: Any, angles: Any) -> np.ndarray:
        return np.abs(self.apply(states, angles)[:, 0]) ** 2

    def overlap(self, states: np.ndarray, rows: np.ndarray, angles: np.ndarray) -> np.ndarray:
        return self.success_probability(states[rows], angles)

    def apply(self, states: Any, angles: Any) -> np.ndarray:
        return self._run(self._circuit, states, angles)

    def probes(self, angles: Any) -> np.ndarray:
        return self._run(self._circuit.inverse(), None, angles)

    def _run(self, circuit: Any, states: Any, angles: Any) -> np.ndarray:
        n, angles = self.n_qubits, np.atleast_2d(np.asarray(angles, float))
        states = np.atleast_2d(np.eye(1, 2**n) if states is None else states).astype(complex)
        size = len(angles) if len(states) == 1 else len(states)
        states = np.broadcast_to(states, (size, 2**n))
        angles = np.broadcast_to(angles, (size, self.n_angles))
        if not isinstance(circuit, Circuit):
            from qiskit.quantum_info import Statevector

            pairs = zip(states, angles, strict=True)
            return np.array(
                [Statevector(s).evolve(circuit.assign_parameters(a)).data for s, a in pairs]
            )
        psi = states.reshape(size, *[2] * n)
        for g in circuit.gates:
            if g.name in _FIXED:
                matrix = _FIXED[g.name]
            else:
                half = (
                    g.angle / 2 * (1 if g.parameter is None else angles[:, g.parameter, None, None])
                )
                matrix = (
                    np.cos(half) * np.eye(len(_AXES[g.name])) - 1j * np.sin(half) * _AXES[g.name]
                )
            axes, front = [n - q for q in g.qubits[::-1]], range(1, 1 + len(g.qubits))
            psi = np.moveaxis(psi, axes, front)
            psi = (matrix @ psi.reshape(size, 2 ** len(axes), -1)).reshape(psi.shape)
            psi = np.moveaxis(psi, front, axes)
        return np.array(psi.reshape(size, -1), order="C")
