"""Reads a Qiskit circuit into a `Program`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from qiskit import transpile
from qiskit.circuit import (
    Barrier,
    ControlFlowOp,
    Delay,
    Parameter,
    ParameterExpression,
    QuantumCircuit,
    Reset,
)
from qiskit.circuit.library import HamiltonianGate, PauliEvolutionGate, UnitaryGate
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import Operator, SparsePauliOp

from qse_gym.backends.angles import Angle
from qse_gym.backends.fusion import Builder
from qse_gym.backends.program import Program, bits
from qse_gym.backends.qiskit_private import replay
from qse_gym.errors import InputError, InputTypeError

_NATIVE = ("rx", "ry", "rz", "p", "u", "cx", "cz", "cp", "rxx", "ryy", "rzz", "rzx")
_SMALL = 4  # Qubits up to which a gate's own matrix beats its definition.
_MAX_EVOLVED = 10  # Qubits up to which a Hamiltonian is diagonalised.
_OPERATORS = {"mul": "multiply", "div": "divide", "pow": "pow"}
_REVERSED = {"rsub": "sub", "rdiv": "div", "rpow": "pow"}
_FUNCTIONS = ("sin", "cos", "tan", "asin", "acos", "atan", "exp", "log", "abs", "sign")


def compile_qiskit(circuit: QuantumCircuit) -> Program:
    """The program of `circuit`, whose angles follow `circuit.parameters`."""
    if not isinstance(circuit, QuantumCircuit):
        raise InputTypeError(
            f"circuit must be a Qiskit QuantumCircuit, got {type(circuit).__name__}."
        )
    reader = _Reader(circuit)
    reader.circuit(circuit, range(circuit.num_qubits))
    return reader.builder.finish()


class _Reader:
    def __init__(self, circuit: QuantumCircuit) -> None:
        self.builder = Builder(circuit.num_qubits, circuit.num_parameters)
        self.columns = {parameter: column for column, parameter in enumerate(circuit.parameters)}

    def circuit(self, circuit: QuantumCircuit, qubits: Sequence[int]) -> None:
        places = dict(zip(circuit.qubits, qubits, strict=True))
        for term in self.terms(circuit.global_phase):
            self.builder.global_phase(term)
        for instruction in circuit.data:
            targets = [places[qubit] for qubit in instruction.qubits]
            if not instruction.is_standard_gate():
                self.custom(instruction.operation, targets)
            elif instruction.name in _NATIVE:
                add = getattr(self.builder, instruction.name)
                add(*map(self.angle, instruction.params), *targets)
            elif len(targets) == 1 and not instruction.params:
                self.builder.unitary(instruction.matrix, targets)
            else:
                self.circuit(instruction.operation.definition, targets)

    def custom(self, gate: Any, qubits: list[int]) -> None:
        if isinstance(gate, Barrier | Delay):
            return
        if gate.num_clbits or isinstance(gate, Reset | ControlFlowOp):
            if getattr(gate, "definition", None) is None:
                raise InputError(f"The circuit must be unitary, but it has a {gate.name!r}.")
        elif isinstance(gate, HamiltonianGate) or _is_trotterised(gate):
            self.evolution(gate, qubits)
            return
        elif _has_matrix(gate):
            matrix = Operator(gate)
            if not matrix.is_unitary():
                raise InputError(f"The matrix of the gate {gate.name!r} is not unitary.")
            self.builder.unitary(matrix.data, qubits)
            return
        definition = getattr(gate, "definition", None)
        self.circuit(_synthesise(gate) if definition is None else definition, qubits)

    def evolution(self, gate: Any, qubits: list[int]) -> None:
        """exp(-i t H) without Trotter error, as `Statevector` has it: phases in H's eigenbasis."""
        if len(qubits) > _MAX_EVOLVED:
            raise InputError(
                f"{gate.name!r} is simulated exactly on at most {_MAX_EVOLVED} qubits. "
                "Decompose it first to simulate its product formula."
            )
        matrix = gate.params[0] if isinstance(gate, HamiltonianGate) else _hamiltonian(gate)
        energies, basis = np.linalg.eigh(np.asarray(matrix))
        time, states = self.angle(gate.params[-1]), np.arange(len(basis))
        weights = (-1.0) ** np.bitwise_count(states[:, None] & states) @ energies / len(basis)
        self.builder.unitary(basis.conj().T, qubits)
        self.builder.global_phase(time.times(-weights[0]))
        for mask, weight in enumerate(weights[1:], 1):
            self.builder.rzz(time.times(2 * weight), *(qubits[q] for q in bits(mask)))
        self.builder.unitary(basis, qubits)

    def angle(self, value: Any) -> Angle:
        return self.total(self.terms(value))

    def terms(self, value: Any) -> list[Angle]:
        """Angles that sum to `value`."""
        if isinstance(value, Parameter):
            return [Angle(0.0, 1.0, self.columns[value])]
        if isinstance(value, ParameterExpression) and value.parameters:
            stack: list[list[Angle]] = []
            for name, operands in replay(value):
                stack += map(self.terms, operands)
                stack.append(self.operation(name, stack))
            terms = stack.pop()
        elif (number := complex(value)).imag:
            raise InputError(f"An angle is not a real expression: it holds {value}.")
        else:
            terms = [Angle(number.real)]
        if not all(math.isfinite(term.offset + term.scale) for term in terms):
            raise InputError(f"The circuit has an angle that is not finite: {value}.")
        return terms

    def operation(self, name: str, stack: list[list[Angle]]) -> list[Angle]:
        """The terms of one step of an expression, whose operands it takes off `stack`."""
        call, right = self.builder.formulas.call, stack.pop()
        if name in _FUNCTIONS:
            return [call(name, self.total(right))]
        if name == "conj":
            return right
        left = stack.pop()
        if name in _REVERSED:
            name, left, right = _REVERSED[name], right, left
        if name in ("add", "sub"):
            left += (term.times(1 if name == "add" else -1) for term in right)
            return left
        return [call(_OPERATORS[name], self.total(left), self.total(right))]

    def total(self, terms: list[Angle]) -> Angle:
        """A sum by halves, which takes few array calls."""
        if half := len(terms) // 2:
            return self.builder.formulas.call("add", *map(self.total, (terms[:half], terms[half:])))
        return terms[0]


def _hamiltonian(gate: PauliEvolutionGate) -> SparsePauliOp:
    parts = gate.operator if isinstance(gate.operator, list) else [gate.operator]
    convert = SparsePauliOp.from_sparse_observable
    return SparsePauliOp.sum([p if isinstance(p, SparsePauliOp) else convert(p) for p in parts])


def _is_trotterised(gate: Any) -> bool:
    """Whether `gate` is an evolution whose definition only approximates it."""
    if not isinstance(gate, PauliEvolutionGate):
        return False
    paulis = _hamiltonian(gate).paulis
    return not all(paulis.commutes(pauli).all() for pauli in paulis)


def _has_matrix(gate: Any) -> bool:
    """Whether to use the matrix of `gate`. Synthesis from a matrix would lose digits."""
    if isinstance(gate, UnitaryGate):
        return True
    if not hasattr(gate, "__array__") or any(
        isinstance(value, ParameterExpression) and value.parameters
        for value in getattr(gate, "params", ())
    ):
        return False
    return gate.num_qubits <= _SMALL or (
        gate.num_qubits <= _MAX_EVOLVED and getattr(gate, "definition", None) is None
    )


def _synthesise(gate: Any) -> QuantumCircuit:
    """Native gates for an operation without a definition, such as a Clifford."""
    circuit = QuantumCircuit(gate.num_qubits)
    circuit.append(gate, circuit.qubits)
    try:
        return transpile(
            circuit, basis_gates=[*_NATIVE], optimization_level=0, qubits_initially_zero=False
        )
    except QiskitError:
        raise InputError(f"The gate {gate.name!r} has no matrix and no definition.") from None
