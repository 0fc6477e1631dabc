"""Circuits as plain records, so that the built-in environments start without Qiskit."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

ROTATIONS = ("rx", "ry", "rz", "rzz")
SELF_INVERSE = ("h", "x", "cx", "cz")


@dataclass(frozen=True)
class Gate:
    """One of `ROTATIONS` or `SELF_INVERSE`, with Qiskit's meaning of the name and the qubits.

    A rotation turns by `angle` if `parameter` is None, and by `angle * angles[parameter]` if not.
    """

    name: str
    qubits: tuple[int, ...]
    angle: float = 1.0
    parameter: int | None = None


@dataclass(frozen=True)
class Circuit:
    """Gates in the order in which they act."""

    n_qubits: int
    gates: tuple[Gate, ...]
    n_angles: int = 0

    def inverse(self) -> Circuit:
        """The circuit that undoes this one at the same angles."""
        gates = (replace(g, angle=-g.angle) if g.name in ROTATIONS else g for g in self.gates)
        return replace(self, gates=tuple(gates)[::-1])

    def to_qiskit(self) -> QuantumCircuit:
        """The same circuit, whose `parameters` follow the order of the angles."""
        from qiskit.circuit import ParameterVector, QuantumCircuit

        theta = ParameterVector("theta", self.n_angles)
        circuit = QuantumCircuit(self.n_qubits)
        for gate in self.gates:
            append = getattr(circuit, gate.name)
            if gate.name not in ROTATIONS:
                append(*gate.qubits)
            elif gate.parameter is None:
                append(gate.angle, *gate.qubits)
            else:
                angle = theta[gate.parameter]
                append(angle if gate.angle == 1 else gate.angle * angle, *gate.qubits)
        return circuit


def as_qiskit(circuit: Circuit | QuantumCircuit) -> QuantumCircuit:
    return circuit.to_qiskit() if isinstance(circuit, Circuit) else circuit
