from dataclasses import replace

import numpy as np
import pytest
from qiskit.circuit.library import RXGate
from qiskit.quantum_info import DensityMatrix, Operator, random_statevector, random_unitary

from qse_agents import Tomography, estimate
from qse_agents.tomography.ansatz import Ansatz
from qse_agents.tomography.likelihood import Model, Tallies
from qse_gym.physics import ansaetze


def sample_model(readout, flips):
    rng, ansatz = np.random.default_rng(3), Ansatz(ansaetze.hea(2, 1))
    tallies = Tallies(ansatz, readout)
    tallies.add(ansatz.random(5, rng), rng.integers(9, size=(5, 2 if readout == "counts" else 4)))
    vectors = rng.normal(size=(2, 8)).view(complex)
    return tallies, Model(vectors / np.linalg.norm(vectors), 0.1, flips)


def test_probabilities_agree_with_qiskit():
    tallies, model = sample_model("bitstring", np.array([[0.01, 0.05], [0.1, 0.2]]))
    rho = DensityMatrix(0.9 * model.vectors.T @ model.vectors.conj() + 0.1 * np.eye(4) / 4)
    confusion = np.kron([[0.9, 0.2], [0.1, 0.8]], [[0.99, 0.05], [0.01, 0.95]])
    circuit = tallies.ansatz.gates.to_qiskit()
    ideal = [rho.evolve(circuit.assign_parameters(a)).probabilities() for a in tallies.angles]
    np.testing.assert_allclose(tallies.probabilities(model), ideal @ confusion.T, atol=1e-12)


@pytest.mark.parametrize("readout", ["counts", "bitstring"])
@pytest.mark.parametrize("flips", [None, np.array([[0.01, 0.05], [0.1, 0.2]])])
def test_gradient_agrees_with_differences(readout, flips):
    tallies, model = sample_model(readout, flips)
    value, by_vectors, by_noise = tallies.loss(model)
    rng = np.random.default_rng(4)
    shift, rates = 1e-7 * rng.normal(size=(2, 8)).view(complex), 1e-7 * rng.normal(size=5)
    moved = replace(model, vectors=model.vectors + shift, white=model.white + rates[0])
    if flips is not None:
        moved = replace(moved, flips=flips + rates[1:].reshape(2, 2))
    expected = np.vdot(by_vectors, shift).real + by_noise @ rates[: len(by_noise)]
    assert tallies.loss(moved)[0] - value == pytest.approx(expected, rel=1e-4)


def infidelity(a, b):
    return 1 - abs(np.vdot(a, b)) ** 2


@pytest.mark.parametrize("readout", ["counts", "bitstring"])
@pytest.mark.parametrize("noise", [None, {"depolarising": 0.05, "readout": (0.01, 0.04)}])
def test_the_interval_covers_and_is_no_wider_than_it_must_be(readout, noise):
    covered, errors, highs = 0, [], []
    for seed in range(25):
        state = random_statevector(4, seed).data
        result = estimate(state, 10**6, readout, seed=seed, noise=noise)
        errors.append(infidelity(state, result.state))
        low, high = result.infidelity_interval
        covered += low <= errors[-1] <= high
        highs.append(high)
    assert covered >= 21
    assert np.mean(highs) < 4 * np.mean(errors)  # χ²(6) has its 97.5% point at 2.4 means.


def test_readout_error_is_told_apart_from_the_state():
    result = estimate(random_statevector(8, 1), 10**6, noise={"readout": (0.01, 0.05)})
    np.testing.assert_allclose(result.readout_error, [[0.01, 0.05]] * 3, atol=0.004)
    assert result.fidelity > 0.99


def test_one_qubit_gates_alone_cannot_clear_the_state_of_bit_flips():
    result = estimate(np.eye(4)[1], 10**6, noise={"readout": 0.05}, depth=0)
    assert result.fidelity == pytest.approx(0.95**2, abs=0.005)


def measured(rho, shots, fault=None):
    """Counts from a density matrix, with `fault` acting just before the measurement."""
    n, rng = len(rho).bit_length() - 1, np.random.default_rng(5)
    tomography = Tomography(n, shots)
    while not tomography.done:
        counts = []
        for circuit, wanted in tomography.ask():
            bare = circuit.remove_final_measurements(inplace=False)
            if fault:
                bare.append(fault, [0])
            p = DensityMatrix(rho).evolve(Operator(bare)).probabilities()
            counts.append(rng.multinomial(wanted, p / p.sum()))
        tomography.tell(counts)
    return tomography.result()


def test_a_mixed_state_gives_its_leading_eigenvector_and_purity():
    basis, weights = random_unitary(8, 2).data, np.array([0.7, 0.2, 0.1, 0, 0, 0, 0, 0])
    result = measured(basis * weights @ basis.conj().T, 10**6)
    assert infidelity(basis[:, 0], result.state) < result.infidelity_interval[1] < 2e-4
    assert result.fidelity == pytest.approx(0.7, abs=0.01)
    assert result.purity == pytest.approx(0.54, abs=0.01)
    assert not result.model_check.rejected


def test_a_state_with_no_leading_eigenvector_gets_no_error_bar():
    assert measured(np.diag([0.5, 0, 0, 0.5]), 10**5).infidelity_interval[1] > 0.3


def test_a_coherent_fault_in_the_measurement_is_rejected():
    state = random_statevector(4, 6).data
    result = measured(np.outer(state, state.conj()), 10**6, RXGate(0.1))
    assert result.model_check.rejected
    assert result.infidelity_interval[0] == 0
    assert result.infidelity_interval[1] > max(infidelity(state, result.state), 1e-4)


@pytest.mark.parametrize("noise", [{"drift": 1e-6}, {"correlation": 0.8}])
def test_drift_and_correlated_shots_are_rejected(noise):
    assert estimate(random_statevector(4, 7), 10**6, noise=noise).model_check.rejected


@pytest.mark.parametrize("readout", ["counts", "bitstring"])
def test_a_few_shots_say_nothing(readout):
    result = estimate(random_statevector(8, 8), 5, readout)
    assert (result.shots_used, result.infidelity_interval) == (5, (0, 1))
