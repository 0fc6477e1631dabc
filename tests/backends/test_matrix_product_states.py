"""Matrix product states against Qiskit's state vectors and operators."""

from functools import reduce

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit.random import random_circuit
from qiskit.quantum_info import Operator, Pauli, Statevector, random_unitary

from qse_gym.backends.mps import TooEntangled, symmetric_state
from qse_gym.backends.mps_circuit import circuit_operator, circuit_state
from qse_gym.errors import InputError
from qse_gym.physics import states


def brickwork(n, depth, scale=2.0, seed=0):
    rng, circuit = np.random.default_rng(seed), QuantumCircuit(n)
    for layer in range(depth):
        for qubit in range(n):
            circuit.u(*scale * rng.normal(size=3), qubit)
        for qubit in range(layer % 2, n - 1, 2):
            circuit.cx(qubit, qubit + 1)
    return circuit


@pytest.mark.parametrize("seed", range(6))
def test_any_gates_on_any_qubits_give_qiskits_state(seed):
    circuit = random_circuit(9, 4, max_operands=3, seed=seed)
    circuit.append(random_unitary(8, seed), [7, 1, 4])
    found = circuit_state(circuit).vector()
    np.testing.assert_allclose(found, Statevector(circuit).data, rtol=0, atol=1e-13)


def test_weak_entanglement_is_not_truncated():
    state = circuit_state(circuit := brickwork(12, 12, scale=0.001))
    assert min(map(min, state.canonical[1])) < 1e-9
    assert np.linalg.norm(state.vector() - Statevector(circuit).data) < 1e-12


def test_a_circuit_and_its_inverse_leave_no_bond():
    circuit = brickwork(30, 6)
    assert circuit_state(circuit).bond == 8
    assert circuit_state(circuit.compose(circuit.inverse())).bond == 1


def test_a_circuit_as_an_operator_is_qiskits():
    circuit = random_circuit(4, 4, seed=1)
    tensors = circuit_operator(circuit, 16)
    matrix = np.einsum("paib,bcjd,dekf,fglq->gecalkji", *tensors).reshape(16, 16)
    np.testing.assert_allclose(matrix, Operator(circuit).data, rtol=0, atol=1e-13)


def test_what_is_past_a_limit_is_refused():
    pairs = QuantumCircuit(40)
    for qubit in range(20):  # Each pair doubles the bond in the middle.
        pairs.h(19 - qubit), pairs.cx(19 - qubit, 20 + qubit)
    with pytest.raises(TooEntangled, match="256 between qubits 19 and 20, past the limit of 128"):
        circuit_state(pairs)
    with pytest.raises(TooEntangled, match="limit of 128"):
        symmetric_state(np.full(301, 301**-0.5))
    with pytest.raises(InputError, match="limit of 512 qubits"):
        circuit_state(QuantumCircuit(513))


@pytest.mark.parametrize("n", [1, 2, 3, 6, 7])
def test_a_symmetric_state_is_the_one_that_its_circuit_prepares(n):
    rng = np.random.default_rng(n)
    amplitudes = rng.normal(size=2 * n + 2).view(complex) * (np.arange(n + 1) % 3 != 1)
    amplitudes /= np.linalg.norm(amplitudes)
    expected = Statevector(states.symmetric(amplitudes).to_qiskit())
    assert abs(np.vdot(symmetric_state(amplitudes).vector(), expected.data)) == pytest.approx(1)


def test_bonds_are_the_least_possible():
    ones = np.eye(101)
    assert symmetric_state((ones[0] + ones[100]) / 2**0.5).bond == 2
    assert symmetric_state(ones[3]).bond == symmetric_state(ones[97]).bond == 4


@pytest.mark.parametrize("symmetric", [False, True])
def test_the_covariance_is_that_of_the_paulis(symmetric):
    amplitudes = Statevector(brickwork(3, 2)).data[:6]
    state = circuit_state(brickwork(5, 4))
    if symmetric:
        state = symmetric_state(amplitudes / np.linalg.norm(amplitudes))
    vector = state.vector()
    paulis = [Pauli("I" * (4 - q) + axis + "I" * q) for q in range(5) for axis in "XYZ"]
    images = np.array([pauli.to_matrix() @ vector for pauli in paulis])
    means = (images @ vector.conj()).real
    expected = (images.conj() @ images.T).real - np.outer(means, means)
    np.testing.assert_allclose(state.covariance, expected, rtol=0, atol=1e-12)


def test_infidelities_are_those_of_the_vector():
    state = circuit_state(brickwork(6, 4))
    matrices = np.array([random_unitary(2, seed).power(0.2).data for seed in range(6)])
    vector = state.vector()
    expected = 1 - abs(np.vdot(vector, reduce(np.kron, matrices[::-1]) @ vector)) ** 2
    assert state.infidelities(matrices[None])[0] == pytest.approx(expected, abs=1e-13)
