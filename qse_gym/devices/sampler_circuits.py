"""The circuits that a sampler runs. A hidden state is a set of parameters, so one transpilation
serves every episode."""

from dataclasses import replace

import numpy as np
from qiskit.circuit import ParameterVector, QuantumCircuit
from scipy.linalg import hadamard

from qse_gym.circuits.preparation import Preparation, require_synthesisable
from qse_gym.physics.gates import Circuit, Gate


def experiment(source: Preparation, rotated: int, ansatz: QuantumCircuit) -> QuantumCircuit:
    """`source`, any rotation of each of its first `rotated` qubits, `ansatz` and a measurement.

    The parameters are those of the three parts, in this order.
    """
    first = source.circuit.num_parameters
    angles = ParameterVector("angle", first + 3 * rotated + ansatz.num_parameters).params
    front = source.circuit.assign_parameters(angles[:first])
    for qubit in range(rotated):
        front.u(*angles[first + 3 * qubit : first + 3 * qubit + 3], qubit)
    measuring = ansatz.assign_parameters(angles[first + 3 * rotated :])
    return replace(source, given=front).followed_by(measuring, compact=True)


def turn_angles(turns: np.ndarray) -> np.ndarray:
    """The angles of the rotations in `experiment` for the quaternions `turns[n, 4]`."""
    a, b = turns[:, 0] - 1j * turns[:, 3], turns[:, 2] - 1j * turns[:, 1]
    first, second = np.angle(a), np.angle(b)
    return np.stack([2 * np.arctan2(abs(b), abs(a)), second - first, -first - second], 1).ravel()


def any_state(n: int) -> QuantumCircuit:
    """Möttönen's circuit: from the top qubit down, RY and RZ multiplexed by the qubits above."""
    require_synthesisable(n)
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
