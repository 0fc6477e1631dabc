"""States, ansaetze and bounds against Qiskit, matrix exponentials and Fisher matrices."""

import numpy as np
import pytest
from qiskit.quantum_info import Operator, SparsePauliOp, Statevector, random_statevector
from scipy import stats
from scipy.linalg import expm

from qse_gym import Simulator, infidelity_limit
from qse_gym.physics import ansaetze, bounds, states
from qse_gym.sampling.states import haar_states, random_rotations


def made(circuit):
    return Statevector(circuit.to_qiskit())


def spin(axis, n):
    return SparsePauliOp.from_sparse_list([(axis, [q], 0.5) for q in range(n)], n).to_matrix()


def dicke(n, k):
    members = np.bitwise_count(np.arange(2**n)) == k
    return members / np.sqrt(members.sum())


def many_streams(count):
    return np.random.default_rng(0).integers(2**63, size=count).astype(np.uint64), np.arange(count)


@pytest.mark.parametrize("n", range(1, 7))
def test_ghz_dicke_and_symmetric_states(n):
    assert made(states.ghz(n)).equiv((dicke(n, 0) + dicke(n, n)) / np.sqrt(2))
    for k in range(n + 1):
        assert made(states.dicke(n, k)).equiv(dicke(n, k))
    amplitudes = random_statevector(n + 1, seed=n).data
    assert made(states.symmetric(amplitudes)).equiv(
        amplitudes @ [dicke(n, k) for k in range(n + 1)]
    )


@pytest.mark.parametrize("n", range(1, 6))
def test_twisted_states(n):
    x, y, z = (spin(axis, n) for axis in "XYZ")
    plus = Statevector.from_label("+" * n).data
    assert made(states.one_axis_twisted(n, 0.37)).equiv(expm(-0.37j * z @ z) @ plus)
    assert made(states.two_axis_twisted(n, 0.21)).equiv(expm(-0.21j * (x @ y + y @ x))[:, 0])


def test_haar_states_have_beta_overlaps_with_any_state():
    overlaps = haar_states(3, *many_streams(5000)) @ random_statevector(8, seed=0).data
    assert stats.kstest(abs(overlaps) ** 2, stats.beta(1, 7).cdf).pvalue > 1e-3


def test_rotations_are_exponentials_of_their_vectors():
    vectors, state = np.random.default_rng(0).normal(size=(3, 3)), random_statevector(8, seed=1)
    turned = state.data[None].copy()
    states.rotate(turned, np.zeros(1, np.int64), states.quaternions(vectors)[None])
    for qubit, vector in enumerate(vectors):
        generator = sum(v * spin(axis, 1) for v, axis in zip(vector, "XYZ", strict=True))
        state = state.evolve(Operator(expm(-1j * generator)), [qubit])
    np.testing.assert_allclose(turned[0], state.data, atol=1e-14)


def test_random_rotations_have_the_stated_spread():
    cosines = random_rotations(2, 0.4, *many_streams(3000))[..., 0].ravel()
    assert stats.kstest(2 * np.arccos(cosines), stats.maxwell(scale=0.4).cdf).pvalue > 1e-3
    turns = random_rotations(2, "haar", *many_streams(3000))
    stays = (turns[..., 0] ** 2 + turns[..., 3] ** 2).ravel()
    assert stats.kstest(stays, "uniform").pvalue > 1e-3


def test_bloch_vectors():
    state = random_statevector(8, seed=2)
    expected = [[state.expectation_value(SparsePauliOp(a), [q]) for a in "XYZ"] for q in range(3)]
    np.testing.assert_allclose(states.bloch_vectors(state.data), expected, atol=1e-14)


def directions(circuit, angles):
    """The rank of the state's derivative by the angles, with the global phase taken out."""
    simulator = Simulator(circuit)
    state, tangents = (
        simulator.probes(angles[None])[0],
        simulator.probes(angles + np.pi * np.eye(len(angles))),
    )
    tangents = tangents - np.outer(tangents @ state.conj(), state)
    return np.linalg.matrix_rank(np.hstack([tangents.real, tangents.imag]), tol=1e-9)


@pytest.mark.parametrize("n", range(1, 8))
def test_the_universal_depth_moves_a_state_in_every_direction(n):
    circuit = ansaetze.hea(n, ansaetze.universal_depth(n))
    angles = np.random.default_rng(n).uniform(-3, 3, circuit.n_angles)
    assert directions(circuit, angles) == 2 * (2**n - 1)


@pytest.mark.parametrize(
    ("preparation", "expected"),
    [
        (states.product(3), 6),
        (states.ghz(2), 3),
        (states.ghz(3), 7),
        (states.ghz(5), 11),
        (states.dicke(4, 2), 11),
        (states.one_axis_twisted(3, 0.5), 9),
    ],
)
def test_the_local_ansatz_starts_at_the_nominal_state_and_loses_no_direction(preparation, expected):
    circuit, nominal = ansaetze.local(preparation), made(preparation)
    start = np.zeros(circuit.n_angles)
    assert nominal.equiv(Simulator(circuit).probes(start[None])[0])
    assert bounds.local_parameters(nominal.data) == directions(circuit, start) == expected


def test_limits():
    assert infidelity_limit(3, 1000) == pytest.approx(49 / 1000)
    assert infidelity_limit(3, 1000, "bitstring") == pytest.approx(7 / 1000)
    assert infidelity_limit(3, 1e5, parameters=7) == pytest.approx(49 / 4e5)
    assert infidelity_limit(3, 1e5, "bitstring", 7) == pytest.approx(7 / 4e5)
    for arguments in [(0, 10), (2, 0), (2, -5), (2, 10, "bits"), (2, 10, "counts", 7)]:
        with pytest.raises(ValueError, match=r"must|Unknown"):
            infidelity_limit(*arguments)
