"""The built-in circuits U(θ) that turn a hidden state back to |0...0>.

Each rotation is RX·RY·RZ. Z-Y-Z Euler angles would lose a direction at the start, θ = 0.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from qse_gym.physics.gates import Circuit, Gate

if TYPE_CHECKING:
    from qiskit import QuantumCircuit


def _rotations(n: int, layer: int) -> list[Gate]:
    return [
        Gate(name, (q,), parameter=3 * (n * layer + q) + axis)
        for q in range(n)
        for axis, name in enumerate(("rx", "ry", "rz"))
    ]


def local(preparation: Circuit | QuantumCircuit) -> Circuit | QuantumCircuit:
    """One trainable rotation per qubit, then the fixed inverse of the nominal preparation."""
    if not isinstance(preparation, Circuit):
        n = preparation.num_qubits
        return Circuit(n, tuple(_rotations(n, 0)), 3 * n).to_qiskit().compose(preparation.inverse())
    n = preparation.n_qubits
    return Circuit(n, (*_rotations(n, 0), *preparation.inverse().gates), 3 * n)


def hea(n: int, depth: int) -> Circuit:
    """The hardware-efficient ansatz: `depth` CX chains between layers of rotations."""
    chain = [Gate("cx", (q, q + 1)) for q in range(n - 1)]
    gates = _rotations(n, 0)
    for layer in range(1, depth + 1):
        gates += chain + _rotations(n, layer)
    return Circuit(n, tuple(gates), 3 * n * (depth + 1))


def universal_depth(n: int) -> int:
    """The depth at which `hea` has more independent angles than a state has parameters.

    The layer next to <0| has 2n of them and each further layer 3n - 2; a state has 2^(n+1) - 2.
    """
    return 0 if n == 1 else math.ceil((2 ** (n + 1) - 2 * n) / (3 * n - 2))
