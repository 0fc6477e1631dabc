"""The circuits that a sampler runs. A hidden state is a set of parameters, so one transpilation
serves every episode."""

import numpy as np
from qiskit.circuit import ClassicalRegister, ParameterVector, QuantumCircuit
from scipy.linalg import hadamard

from qse_gym.errors import InputError
from qse_gym.physics.gates import Circuit, Gate, as_qiskit

REGISTER = "meas"
MAX_SYNTHESISED = 12  # Qubits. Preparing any state takes 2^(n+2) gates.


def experiment(source: QuantumCircuit, ansatz: QuantumCircuit) -> QuantumCircuit:
    """`source`, `ansatz` and a measurement. The parameters are the source's, then the ansatz's."""
    n, first = ansatz.num_qubits, source.num_parameters
    angles = ParameterVector("angle", first + ansatz.num_parameters).params
    circuit = QuantumCircuit(n)
    for part, own in ((source, angles[:first]), (ansatz, angles[first:])):
        for gate in part.assign_parameters(own).data:
            circuit.append(gate.operation, [part.find_bit(q).index for q in gate.qubits])
        circuit.barrier()  # Or the transpiler would cancel the ansatz against the source.
    circuit.add_register(ClassicalRegister(n, REGISTER))
    circuit.measure(range(n), range(n))
    return circuit


def rotated_state(preparation: Circuit | QuantumCircuit, rotated: int) -> QuantumCircuit:
    """`preparation`, then any rotation of each of the first `rotated` qubits."""
    circuit, angles = as_qiskit(preparation).copy(), ParameterVector("turn", 3 * rotated)
    for qubit in range(rotated):
        circuit.u(*angles[3 * qubit : 3 * qubit + 3], qubit)
    return circuit


def turn_angles(turns: np.ndarray) -> np.ndarray:
    """The parameters of `rotated_state` for the quaternions `turns[n, 4]`."""
    a, b = turns[:, 0] - 1j * turns[:, 3], turns[:, 2] - 1j * turns[:, 1]
    first, second = np.angle(a), np.angle(b)
    return np.stack([2 * np.arctan2(abs(b), abs(a)), second - first, -first - second], 1).ravel()


def any_state(n: int) -> QuantumCircuit:
    """Möttönen's circuit: from the top qubit down, RY and RZ multiplexed by the qubits above."""
    if n > MAX_SYNTHESISED:
        raise InputError(
            f"A backend prepares a state vector of at most {MAX_SYNTHESISED} qubits, and this one "
            f"has {n}. Give the target as a circuit."
        )
    gates, index = [], 0
    for controls in range(n):
        qubit = n - 1 - controls
        for name in ("ry", "rz"):
            for step in range(1, 2**controls + 1):
                gates.append(Gate(name, (qubit,), parameter=index))
                index += 1
                if controls:  # The bit in which the Gray code changes next.
                    bit = min((step & -step).bit_length(), controls)
                    gates.append(Gate("cx", (qubit + bit, qubit)))
    return Circuit(n, tuple(gates), index).to_qiskit()


def state_angles(state: np.ndarray) -> np.ndarray:
    """The parameters at which `any_state` prepares `state`, up to a global phase."""
    sizes, phases = np.abs(state), np.angle(state)
    levels = []
    while (half := len(sizes) // 2) > 0:
        tilts, twists = 2 * np.arctan2(sizes[1::2], sizes[::2]), phases[1::2] - phases[::2]
        order = np.arange(half)
        levels.append(np.stack([tilts, twists]) @ hadamard(half)[:, order ^ (order >> 1)] / half)
        sizes, phases = np.hypot(sizes[::2], sizes[1::2]), (phases[::2] + phases[1::2]) / 2
    return np.concatenate(levels[::-1], axis=None)
