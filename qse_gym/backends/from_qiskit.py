"""Reads a Qiskit circuit into a `Program`."""

from __future__ import annotations

import ast
import math
import re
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
from qse_gym.errors import InputError, InputTypeError

_NATIVE = ("rx", "ry", "rz", "p", "u", "cx", "cz", "cp", "rxx", "ryy", "rzz", "rzx")
_SMALL = 4  # Qubits up to which a gate's own matrix beats its definition.
_MAX_EVOLVED = 10  # Qubits up to which a Hamiltonian is diagonalised.
_NAME = re.compile(r"\b[^\W\d]\w*\b(\[\d+\])?(?!\()")  # Such as θ[3], but not a function.
_SIGNS: dict[type, int] = {ast.Add: 1, ast.Sub: -1}
_OPERATORS: dict[type, str] = {ast.Mult: "multiply", ast.Div: "divide", ast.Pow: "pow"}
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
            text = self.text(value)
            try:
                terms = self.summands(ast.parse(text, mode="eval").body)
            except (SyntaxError, LookupError):
                raise InputError(f"The angle {value} is not a real expression.") from None
        else:
            terms = [Angle(float(value))]
        if not all(math.isfinite(term.offset + term.scale) for term in terms):
            raise InputError(f"The circuit has an angle that is not finite: {value}.")
        return terms

    def text(self, value: ParameterExpression) -> str:
        """`value` in Python's syntax, with `_k` for column k. Qiskit has no public tree."""
        names = {p.name: f"_{self.columns[p]}" for p in value.parameters}
        if all(_NAME.fullmatch(name) for name in names):
            text = _NAME.sub(lambda found: names.get(found[0], found[0]), str(value))
        else:  # Names such as "a + b". Substitution takes exponential time on long sums.
            text = str(value.subs({p: Parameter(names[p.name]) for p in value.parameters}))
        return re.sub(r"(?<=\d)i\b", "j", text)

    def summands(self, node: ast.expr) -> list[Angle]:
        """A loop, as the global phase of a transpiled circuit is too long a sum for recursion."""
        terms = []
        while isinstance(node, ast.BinOp) and type(node.op) in _SIGNS:
            terms.append(self.node(node.right).times(_SIGNS[type(node.op)]))
            node = node.left
        return [*terms, self.node(node)]

    def total(self, terms: list[Angle]) -> Angle:
        """A sum by halves, which takes few array calls."""
        if half := len(terms) // 2:
            return self.builder.formulas.call("add", *map(self.total, (terms[:half], terms[half:])))
        return terms[0]

    def node(self, node: ast.expr) -> Angle:
        call = self.builder.formulas.call
        match node:
            case ast.Constant(int() | float() | complex() as number) if not number.imag:
                return Angle(float(number.real))
            case ast.Name(name) if name.startswith("_"):
                return Angle(0.0, 1.0, int(name[1:]))
            case ast.UnaryOp(sign, operand):
                return self.node(operand).times(-1 if isinstance(sign, ast.USub) else 1)
            case ast.BinOp(_, ast.Add() | ast.Sub()):
                return self.total(self.summands(node))
            case ast.BinOp(left, operator, right):
                return call(_OPERATORS[type(operator)], self.node(left), self.node(right))
            case ast.Call(ast.Name("conj"), [operand]):
                return self.node(operand)
            case ast.Call(ast.Name(name), [operand]) if name in _FUNCTIONS:
                return call(name, self.node(operand))
        raise LookupError(node)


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
