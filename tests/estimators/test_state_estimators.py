import numpy as np
import pytest
from qiskit.circuit import Parameter, QuantumCircuit
from qiskit.circuit.library import efficient_su2

from qse_agents import evaluate, make_agent
from qse_agents.tomography.ansatz import Ansatz
from qse_gym.physics import ansaetze


def over_limit(env_id, agent, episodes, **keywords):
    result = evaluate(env_id, agent, episodes=episodes, seed=2027, **keywords)
    return result.errors / result.limits[-1]


@pytest.mark.parametrize(
    ("env_id", "keywords"),
    [
        ("QSE-Haar-v0", {"n_qubits": 3}),
        ("QSE-Haar-v0", {"n_qubits": 3, "readout": "bitstring"}),
        ("QSE-GHZ-v0", {"n_qubits": 6}),
        ("QSE-GHZ-v0", {"n_qubits": 4, "spread": "haar"}),
        ("QSE-Dicke-v0", {}),
    ],
)
def test_mle_is_near_the_physical_limit(env_id, keywords):
    assert 0.65 < over_limit(env_id, "mle", 8, **keywords).mean() < 1.5


def test_mle_fits_depolarising_noise():
    result = evaluate("QSE-Haar-v0", "mle", episodes=9, shots=10**6, noise={"depolarising": 0.01})
    assert result.median < 2e-5


@pytest.mark.parametrize("env_id", ["QSE-GHZ-v0", "QSE-Haar-v0"])
def test_mle_follows_a_drifting_state(env_id):
    result = evaluate(env_id, "mle", episodes=4, seed=2027, shots=20_000, noise={"drift": 1e-4})
    assert result.errors.mean() < 0.08  # Not measuring ends near 0.8.


@pytest.mark.parametrize("shots", [1e6, 1e12])
def test_cspsa_falls_as_one_over_shots_on_a_family(shots):
    assert over_limit("QSE-GHZ-v0", "cspsa", 4, shots=shots).mean() < 2.5


@pytest.mark.parametrize(("agent", "most"), [("cspsa", 5), ("pauli", 2)])
def test_baselines_have_their_known_accuracy(agent, most):
    assert 0.4 < over_limit("QSE-Haar-v0", agent, 8).mean() < most


@pytest.mark.parametrize("agent", ["mle", "cspsa", "pauli"])
@pytest.mark.parametrize("env_id", ["QSE-GHZ-v0", "QSE-Squeezed-v0"])
def test_every_agent_learns_a_family_from_bitstrings(agent, env_id):
    (episode,) = evaluate(env_id, agent, episodes=1, shots=30_000, readout="bitstring").episodes
    assert episode.error < 5e-3
    assert episode.shots_used >= 29_999


@pytest.mark.parametrize("agent", ["mle", "cspsa"])
@pytest.mark.parametrize("env_id", ["QSE-GHZ-v0", "QSE-Haar-v0"])
@pytest.mark.parametrize("shots", [1, 3, 77])
def test_a_tiny_budget_is_kept(agent, env_id, shots):
    (episode,) = evaluate(env_id, agent, episodes=1, shots=shots).episodes
    assert shots - 1 <= episode.shots_used <= shots


def test_mle_gains_from_few_shots():
    result = evaluate("QSE-Haar-v0", "mle", episodes=12, seed=2027, shots=77)
    assert result.errors.mean() < 0.75 / 3  # A guess has the mean infidelity 3/4.


def test_mle_takes_a_qiskit_ansatz():
    assert over_limit("QSE-Haar-v0", "mle", 2, ansatz=efficient_su2(2, reps=2)).max() < 5


def test_compiled_angles_prepare_the_state():
    ansatz, rng = Ansatz(ansaetze.hea(3, 2)), np.random.default_rng(0)
    state = np.eye(8)[[1, 2, 4]].sum(axis=0) / 3**0.5 + 0j
    angles = ansatz.compile(state, np.zeros(ansatz.n_angles), 1e-12, rng)
    assert ansatz.simulator.success_probability(state, angles[None])[0] > 1 - 1e-10


def test_refusals_name_the_cause():
    idle = QuantumCircuit(2)
    idle.rz(Parameter("a"), 0)
    for agent, keywords, cause in [
        ("pauli", {"readout": "counts"}, "readout='bitstring'"),
        ("pauli", {"shots": 8}, "9 settings"),
        ("mle", {"n_qubits": 10}, "up to 600 angles"),
        ("cspsa", {"ansatz": idle}, "nothing to learn"),
    ]:
        with pytest.raises(ValueError, match=cause):
            evaluate("QSE-Haar-v0", agent, episodes=1, **keywords)
    for agent, option in [("mle", "growth"), ("mle", "fit_noise"), ("cspsa", "size")]:
        with pytest.raises(ValueError, match=option):
            make_agent(agent, **{option: 0})
