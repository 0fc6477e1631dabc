"""The suite's own tasks, against their laws written out by hand."""

import gymnasium as gym
import numpy as np
import pytest
from qiskit.quantum_info import Statevector
from scipy import stats

from qse_agents import PolicyAgent, calibrate, evaluate, make_agent
from qse_gym import Referee
from qse_gym.catalog import ENVIRONMENTS, SUITE
from qse_gym.envs.experiment import task_class, task_kind

BUDGETS = dict(zip(SUITE, [30, 200, 300, 1000, 10_000, 20_000, 400, 6000], strict=True))


def run_out(envs, action):
    envs.reset(seed=0)
    steps = [envs.step(np.tile(action, (envs.num_envs, 1)))]
    while not steps[-1][2].all():
        steps.append(envs.step(np.tile(action, (envs.num_envs, 1))))
    return steps


@pytest.mark.parametrize("env_id", SUITE)
def test_an_episode_is_short_spends_the_budget_and_ends_with_a_free_step(env_id):
    envs = gym.make_vec(env_id, 2)
    steps = run_out(envs, np.zeros(envs.single_action_space.shape))
    assert 21 <= len(steps) <= 201
    assert [step[4]["shots_used"][0] for step in steps[-2:]] == [BUDGETS[env_id]] * 2
    assert [step[0][0, -1] for step in steps[-3:-1]] == [0, 1]
    assert not steps[-1][4]["counts"].any() and not steps[-1][4]["censored"].any()


def test_the_agent_sets_probe_and_estimate_apart_and_sees_its_counts():
    env = gym.make("QSE-Pair-v0", absolute=True, shots=10**7, shots_per_step="chosen")
    env.reset(seed=3)
    estimate, probe = np.random.default_rng(0).uniform(-3, 3, (2, 12))
    observation, *_, info = env.step(np.r_[estimate / np.pi, probe / np.pi, 2 * 6 / 7 - 1])
    circuit = env.unwrapped.circuit().assign_parameters(probe)
    chance = Statevector(env.unwrapped.target).evolve(circuit).probabilities()[0]
    assert info["shots_used"] == info["counts"].sum() == 10**6
    assert info["counts"][0] / 1e6 == pytest.approx(chance, abs=2e-3)
    np.testing.assert_allclose(env.unwrapped.estimates[0], estimate)
    shown = np.r_[probe / np.pi, estimate / np.pi, info["counts"] / 1e6]
    np.testing.assert_allclose(observation[np.r_[24:48, 60:62]], shown, atol=1e-6)


def test_noise_rates_are_drawn_anew_within_the_public_ranges():
    def losses(**rates):
        referee = Referee("QSE-Noisy-v0", spread=0, shots=10**8, **rates)
        return [referee.open(s).sample(np.zeros(9), 10**8).counts[0, 1] / 1e8 for s in range(200)]

    depolarising = np.array(losses(readout_error=0)) * 8 / 7
    readout = 1 - (1 - np.array(losses(depolarising=0))) ** (1 / 3)
    ranges = Referee("QSE-Noisy-v0").open(0).brief.model.noise
    assert (ranges.depolarising, ranges.readout) == (0.1, 0.03)
    assert stats.kstest(depolarising / 0.1, "uniform").pvalue > 0.01
    assert stats.kstest(readout / 0.03, "uniform").pvalue > 0.01


@pytest.mark.parametrize(("drift", "jump_rate"), [(1e-4, 0), (0, 2e-5)])
def test_a_drifting_qubit_spreads_as_its_law_says(drift, jump_rate):
    law = {"drift": drift, "drift_memory": 1000, "jump_rate": jump_rate, "jump_size": 0.1}
    envs = gym.make_vec("QSE-Track-v0", 4000, n_qubits=1, spread=0, shots=2000, **law)
    final = run_out(envs, np.zeros(8))[-1][4]["infidelity"]
    t = np.arange(0, 2001, 100)
    variance = drift**2 / 3 * 2e6 * (t / 1000 - 1 + np.exp(-t / 1000)) + jump_rate * t * 0.01
    tolerance = 0.3 if jump_rate else 0.05  # Only 160 of the qubits jump.
    # Two of the three axes move a qubit's state, and a turn by w costs w²/4.
    assert envs.unwrapped.errors().mean() == pytest.approx(variance[-1] / 2, rel=tolerance)
    assert final.mean() == pytest.approx(variance[:-1].mean() / 2, rel=tolerance)


def test_tracking_is_scored_on_the_estimate_that_stood_during_each_shot():
    referee, rng = Referee("QSE-Track-v0", shots=1000, drift=3e-3), np.random.default_rng(0)
    lab, total, row = referee.open(4), 0.0, np.zeros(1, int)
    idle = referee.score().error
    for _ in range(20):
        lab.submit(rng.normal(0, 0.3, 9))
        total += 50 * referee.task.error(row, lab.estimate[None])[0]
        lab.sample(rng.normal(size=(2, 9)), 25)
    assert referee.score().error == pytest.approx(total / 1000)
    state = referee.task.targets.copy()
    referee.open(4).measure(rng.normal(size=(300, 9)), runs=9)  # Other shots, the same path.
    np.testing.assert_allclose(referee.task.targets, state)
    assert referee.score().error == pytest.approx(idle)


def test_a_probe_of_m_passes_has_an_m_fold_fringe_and_costs_m():
    referee = Referee("QSE-Heisenberg-v0", shots=10**9, dephasing=0.05)
    lab = referee.open(1)
    phase, probes = referee.task.targets[0, 0], np.array([[0.3, 1], [1.0, 4], [-2.0, 11]])
    readings = lab.sample(probes, 10**6)
    fringe = (1 + 0.95 ** probes[:, 1] * np.cos(probes[:, 1] * phase - probes[:, 0])) / 2
    np.testing.assert_allclose(readings.counts[:, 0] / 1e6, fringe, atol=2e-3)
    assert readings.shots.tolist() == [10**6, 4 * 10**6, 11 * 10**6]
    runs = lab.measure([[1.0, 4]], runs=1000)
    assert runs.shots[0] == 4 * (runs.counts.sum() + 1000)
    assert lab.shots_used == 16 * 10**6 + runs.shots[0]
    lab.submit([phase + 2 * np.pi + 0.5])
    assert referee.score().error == pytest.approx(4 * np.sin(0.25) ** 2)


def test_passes_that_cannot_pay_for_a_shot_are_lost_and_bad_ones_are_refused():
    lab = Referee("QSE-Heisenberg-v0", shots=20).open(0)
    for passes in (0, 1.5):
        with pytest.raises(ValueError, match="whole number"):
            lab.sample([0, passes], 1)
    readings = lab.sample([[0, 7], [0, 1]], 5)
    assert readings.counts.sum(axis=1).tolist() == [2, 0] and lab.shots_left == 0


class Nudge:
    """Probes a quarter fringe from the estimate, and moves it by the outcome."""

    def predict(self, observations):
        action = np.tile([0.0, 1.0, -0.2, 0.67, 0.0], (len(observations), 1))
        action[:, 0] = observations[:, 5] - observations[:, 6]
        return action


@pytest.mark.parametrize("agent", [Nudge(), "spsa"])
def test_an_apparatus_gets_the_passes_and_never_more_than_the_budget(agent):
    rng, orders = np.random.default_rng(0), []

    def apparatus(angles, shots):
        orders.append((angles[1], shots))
        hits = rng.binomial(shots, (1 + np.cos(angles[1] * 0.7 - angles[0])) / 2)
        return hits, shots - hits

    untuned = make_agent(agent, task_kind("QSE-Heisenberg-v0"))  # Tuned presets are for 400 passes.
    run = calibrate("QSE-Heisenberg-v0", apparatus, untuned, shots=2000)
    assert sum(passes * shots for passes, shots in orders) == 2000
    assert (max(orders)[0] > 20) == isinstance(agent, Nudge)
    assert run.angles[0] == pytest.approx(0.7, abs=0.1)


def test_a_policy_plays_a_lab_as_it_plays_a_batch():
    referee, agent = Referee("QSE-Heisenberg-v0"), PolicyAgent(Nudge())
    for episode in evaluate("QSE-Heisenberg-v0", agent, episodes=3).episodes:
        agent.run(referee.open(episode.seed), np.random.default_rng(0))
        assert referee.score() == episode


@pytest.mark.parametrize("env_id", [i for i in ENVIRONMENTS if i != "QSE-Custom-v0"])
def test_every_task_takes_a_budget_in_shots(env_id):
    keywords = task_class(env_id).with_budget(30_000, {})
    assert Referee(env_id, **keywords).task.brief.shots == 30_000
