"""The matrix product state that a circuit prepares, or the circuit itself in that form.

Each gate is multiplied in, and the bonds that it crosses shrink to their rank again. Aer's
`matrix_product_state` method is not used, since it drops every Schmidt coefficient below 1e-8
whatever its options, and truncates at a bond limit where this refuses.
"""

from __future__ import annotations

import cmath
import math
from typing import TYPE_CHECKING

import numpy as np

from qse_gym.backends import mps
from qse_gym.backends.mps import MatrixProductState, shift_left, shift_right
from qse_gym.backends.program import Dense, Flip, Operation, Phase, Program, Turn, bits
from qse_gym.backends.simulator import compile_circuit
from qse_gym.errors import InputError
from qse_gym.physics.gates import Circuit
from qse_gym.physics.states import PAULIS

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

_ONE, _X, _Z = np.eye(2), PAULIS[0], PAULIS[2]


def circuit_state(
    circuit: Circuit | QuantumCircuit, most: int = mps.MAX_BOND
) -> MatrixProductState:
    """The state that a unitary circuit makes of |0...0>, exact to rounding.

    Raises:
        TooEntangled: As soon as a gate takes a bond dimension past `most`.
    """
    program = _fixed(circuit)
    return MatrixProductState(tuple(_applied(program, np.array([1.0, 0.0]), most)))


def circuit_operator(circuit: Circuit | QuantumCircuit, most: int) -> list[np.ndarray]:
    """A unitary circuit as one tensor [left, output, input, right] for each qubit."""
    tensors = _applied(_fixed(circuit), _ONE.ravel() / math.sqrt(2), most)
    return [math.sqrt(2) * tensor.reshape(len(tensor), 2, 2, -1) for tensor in tensors]


def _fixed(circuit: Circuit | QuantumCircuit) -> Program:
    program = compile_circuit(circuit, mps.qubit_count)
    if program.n_angles:
        raise InputError("The circuit has unbound parameters. Give each a value.")
    return program


def _applied(program: Program, start: np.ndarray, most: int) -> list[np.ndarray]:
    """The tensors after `program`. Each begins as `start`, on whose highest bit the gates act."""
    tensors = [start.astype(complex).reshape(1, -1, 1)] * program.n_qubits
    centre = 0  # All other tensors are isometries, so singular values here are Schmidt's.
    for operation in program.operations:
        factors = _factors(operation)
        low, high, width = min(factors), max(factors), 1
        if low < high:
            for q in range(centre, low):
                shift_right(tensors, q)
            for q in range(centre, high, -1):
                shift_left(tensors, q)
        for q in range(low, high + 1):
            factor = factors[q] if q in factors else np.einsum("vw,st->vstw", np.eye(width), _ONE)
            (left, size, right), width = tensors[q].shape, factor.shape[3]
            product = np.einsum("vstw,atmb->avsmbw", factor, tensors[q].reshape(left, 2, -1, right))
            tensors[q] = product.reshape(-1, size, right * width)
        for q in range(low, high):
            shift_right(tensors, q)
        for q in range(high, low, -1):
            mps.require_bond(len(shift_left(tensors, q)), q, most)
            centre = low
    phase = cmath.rect(1, sum(angle.offset for angle in program.global_phase))
    tensors[centre] = tensors[centre] * (phase / np.linalg.norm(tensors[centre]))
    return tensors


def _factors(operation: Operation) -> dict[int, np.ndarray]:
    """A tensor [left, output, input, right] for each qubit of a fixed operation."""
    qubits = bits(operation.mask)
    match operation:
        case Turn(_, [factor]):
            a, b = factor.cos
            return _sum({qubits[0]: [[a, -b.conjugate()], [b, a.conjugate()]]})
        case Flip(control, target):
            zero, one = (_ONE + _Z) / 2, (_ONE - _Z) / 2
            return _sum({control: zero, target: _ONE}, {control: one, target: _X})
        case Phase(_, angle):
            cos = dict.fromkeys(qubits, _ONE) | {qubits[0]: math.cos(angle.offset) * _ONE}
            sin = dict.fromkeys(qubits, _Z) | {qubits[0]: -1j * math.sin(angle.offset) * _Z}
            return _sum(cos, sin)
    assert isinstance(operation, Dense)
    return _split(operation)


def _sum(*terms: dict) -> dict[int, np.ndarray]:
    """The tensors of a sum of terms, each of which has one matrix for every qubit."""
    qubits = sorted(terms[0])
    factors = {
        q: np.einsum("vw,vst->vstw", np.eye(len(terms)), [term[q] for term in terms])
        for q in qubits
    }
    factors[qubits[0]] = factors[qubits[0]].sum(0, keepdims=True)
    factors[qubits[-1]] = factors[qubits[-1]].sum(3, keepdims=True)
    return factors


def _split(gate: Dense) -> dict[int, np.ndarray]:
    k, qubits = len(gate.qubits), sorted(gate.qubits)
    axes = [side - 1 - gate.qubits.index(q) for q in qubits for side in (k, 2 * k)]
    rest, factors = gate.matrix.reshape([2] * 2 * k).transpose(axes).reshape(1, -1), {}
    for q in qubits[:-1]:
        own, values, others = np.linalg.svd(rest.reshape(4 * len(rest), -1), full_matrices=False)
        rank = np.count_nonzero(values > mps.ROUNDING)
        factors[q] = own[:, :rank].reshape(-1, 2, 2, rank)
        rest = values[:rank, None] * others[:rank]
    return factors | {qubits[-1]: rest.reshape(-1, 2, 2, 1)}
