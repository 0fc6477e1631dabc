"""The state ids: their hidden states, true errors, limits and keywords."""

import gymnasium as gym
import numpy as np
import pytest
from qiskit.circuit.library import efficient_su2, real_amplitudes
from qiskit.quantum_info import Statevector, random_statevector

import qse_gym

CUSTOM = {"target": random_statevector(8, seed=0)}


@pytest.mark.parametrize(
    ("env_id", "keywords"),
    [
        ("QSE-GHZ-v0", {}),
        ("QSE-GHZ-v0", {"n_qubits": 1, "spread": "haar"}),
        ("QSE-GHZ-v0", {"ansatz": "hea", "depth": 4}),
        ("QSE-Dicke-v0", {"n_qubits": 5, "excitations": 1}),
        ("QSE-Squeezed-v0", {"twisting": "two-axis"}),
        ("QSE-Haar-v0", {"ansatz": efficient_su2(2)}),
        ("QSE-Custom-v0", CUSTOM | {"ansatz": "local", "spread": 0.2}),
    ],
)
def test_the_infidelity_is_qiskits(env_id, keywords):
    env = gym.make(env_id, control="angles", max_steps=1, **keywords)
    env.reset(seed=0)
    action = np.random.default_rng(0).uniform(-0.2, 0.2, env.action_space.shape)
    circuit = env.unwrapped.circuit().assign_parameters(np.pi * action)
    success = Statevector(env.unwrapped.target).evolve(circuit).probabilities()[0]
    assert env.step(action)[-1]["infidelity"] == pytest.approx(1 - success, abs=1e-12)


def test_a_tiny_infidelity_keeps_its_digits():
    referee = qse_gym.Referee("QSE-GHZ-v0", spread=0)
    referee.open(0).submit(2e-10 * np.eye(9)[0])
    assert referee.score().error == pytest.approx(1e-20, rel=1e-4, abs=0)


@pytest.mark.parametrize("env_id", ["QSE-GHZ-v0", "QSE-Dicke-v0", "QSE-Squeezed-v0"])
@pytest.mark.parametrize("readout", ["counts", "bitstring"])
@pytest.mark.parametrize("shots", [1, 100_000, 10**12])
def test_a_perfect_probe_is_censored_at_exactly_the_budget(env_id, readout, shots):
    env = gym.make(env_id, control="angles", spread=0, shots=shots, readout=readout)
    env.reset(seed=0)
    _, reward, terminated, truncated, info = env.step(np.zeros(env.action_space.shape))
    assert terminated and not truncated and info["censored"]
    assert info["counts"].tolist() == [shots] + [0] * 7 and info["shots_used"] == shots
    assert reward == pytest.approx(np.log1p(shots))


@pytest.mark.parametrize("twisting", ["one-axis", "two-axis"])
def test_the_default_strength_squeezes(twisting):
    from qiskit.quantum_info import SparsePauliOp

    env = gym.make("QSE-Squeezed-v0", n_qubits=6, twisting=twisting, spread=0)
    env.reset()
    state = env.unwrapped.target
    spins = [
        SparsePauliOp.from_sparse_list([(axis, [q], 0.5) for q in range(6)], 6).to_matrix() @ state
        for axis in ("YZ" if twisting == "one-axis" else "XY")
    ]
    least = np.linalg.eigvalsh((np.conj(spins) @ np.transpose(spins)).real)[0]
    assert least < 0.5 * 6 / 4  # A coherent state's variance is n/4.


def limit(env_id, shots=10**6, **keywords):
    return qse_gym.Referee(env_id, **keywords).task.limit(shots)


def test_limits_count_what_is_unknown():
    assert limit("QSE-GHZ-v0") == pytest.approx(7**2 / 4e6)
    assert limit("QSE-Haar-v0") == pytest.approx(9e-6)
    assert limit("QSE-Custom-v0", readout="bitstring", **CUSTOM) == pytest.approx(7e-6)
    assert limit("QSE-GHZ-v0", spread=0) is None


def test_no_limit_is_given_where_its_formula_fails():
    assert limit("QSE-GHZ-v0", 20) is None  # It would be 0.61, and not measuring gives 0.25.
    assert limit("QSE-GHZ-v0", 10**4, spread=0.01) is None
    assert limit("QSE-Phase-v0", 1000, window=0.01) is None
    assert limit("QSE-Qubit-v0", 1) == pytest.approx(1 / 3)  # Massar and Popescu's optimum.
    for keywords in (
        {"noise": {"readout": 0.01}},
        {"noise": {"drift": 1e-5}},
        {"count_law": "poisson"},
    ):
        assert limit("QSE-GHZ-v0", **keywords) is None
    assert limit("QSE-Noisy-v0") is limit("QSE-Track-v0") is None


def test_a_target_sampler_draws_each_episodes_state_from_its_seed():
    def sampler(rng):
        return np.eye(4)[rng.integers(4)]

    envs = gym.make_vec("QSE-Custom-v0", 40, target_sampler=sampler, n_qubits=2)
    envs.reset(seed=0)
    first = envs.targets
    assert len(np.unique(first, axis=0)) == 4
    envs.reset(seed=0)
    np.testing.assert_array_equal(envs.targets, first)
    with pytest.raises(ValueError, match="4 amplitudes; 3 qubits"):
        gym.make("QSE-GHZ-v0", target_sampler=sampler).reset()


@pytest.mark.parametrize(
    ("env_id", "keywords", "message"),
    [
        ("QSE-GHZ-v0", {"n_qbits": 2}, "Did you mean 'n_qubits'"),
        ("QSE-GHZ-v0", {"n_qubits": 513}, "limit of 512"),
        ("QSE-GHZ-v0", {"n_qubits": 2.5}, "whole number"),
        ("QSE-GHZ-v0", {"shots": 0}, "at least 1"),
        ("QSE-GHZ-v0", {"spread": -1}, "spread"),
        ("QSE-GHZ-v0", {"spread": 1e200}, "spread"),
        ("QSE-GHZ-v0", {"control": "angle"}, "Did you mean 'angles'"),
        ("QSE-GHZ-v0", {"reward": "counts"}, "Did you mean 'count'"),
        ("QSE-GHZ-v0", {"readout": "bitstrings"}, "Did you mean 'bitstring'"),
        ("QSE-GHZ-v0", {"count_law": "geometrical"}, "Did you mean 'geometric'"),
        ("QSE-GHZ-v0", {"count_cap": 5}, "only to count_law='truncated'"),
        ("QSE-GHZ-v0", {"count_law": "poisson", "noise": {"drift": 1e-5}}, "no single shots"),
        ("QSE-GHZ-v0", {"depth": 2}, "only to ansatz='hea'"),
        ("QSE-GHZ-v0", {"ansatz": real_amplitudes(2)}, "2 qubits, and the state has 3"),
        ("QSE-Dicke-v0", {"excitations": 5}, "at most 4"),
        ("QSE-Haar-v0", {"ansatz": "local"}, "nominal state"),
        ("QSE-Haar-v0", {"spread": 0.1}, "does not apply"),
        ("QSE-Haar-v0", {"n_qubits": 20}, "smaller depth"),
        ("QSE-Custom-v0", {}, "needs target="),
        ("QSE-Custom-v0", {"target": [1, 1]}, "not normalised"),
        ("QSE-Custom-v0", {"target": [1, 0], "n_qubits": 2}, "target has 1"),
        ("QSE-Custom-v0", {"target_sampler": print, "n_qubits": 1, "spread": 1}, "spread"),
    ],
)
def test_bad_keywords_are_refused(env_id, keywords, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gym.make(env_id, **keywords)


@pytest.mark.parametrize(
    ("size", "keywords"),
    [
        (10**12, {}),
        (10**5, {"n_qubits": 24, "ansatz": "hea", "depth": 1}),
        (10**7, {"n_qubits": 512}),
        (10**5, {"runs_per_step": 10**6}),
    ],
)
def test_a_batch_that_cannot_fit_is_refused(size, keywords):
    with pytest.raises(ValueError, match="GB of memory"):
        gym.make_vec("QSE-GHZ-v0", size, **keywords)


def test_an_unknown_id_gets_a_suggestion():
    with pytest.raises(ValueError, match="Did you mean 'QSE-GHZ-v0'"):
        qse_gym.Referee("qse-ghz")
    with pytest.raises(gym.error.NameNotFound, match="QSE-GHZ"):
        gym.make("QSE-GZH-v0")
