import gymnasium as gym
import numpy as np
import pytest
from scipy.stats import binom, chisquare, entropy

from qse_gym import cloner_coincidences
from qse_gym.envs.lab import Referee
from qse_gym.physics import cloner, cloning
from qse_gym.physics.mesh import mesh_unitary
from qse_gym.physics.optics import pattern_probability
from qse_gym.tasks.eavesdrop import information_curve

CLONER, MESH, LINE = "QSE-Cloner-v0", "QSE-Interferometer-v0", "QSE-Eavesdrop-v0"
OPTIMUM = np.radians(cloner.OPTIMUM_DEG)
FIRST = np.zeros(1, np.int64)


def test_counts_follow_the_hidden_device_and_every_pair_is_charged():
    referee = Referee(CLONER, measurement="coincidences", evaluations=2000, visibility=0.5)
    lab = referee.open(0)
    counts = lab.measure(np.tile(OPTIMUM[:2], (2000, 1))).counts
    phi, theta, omega, visibility = referee.task.targets[0, :4] + [*cloner.OPTIMUM_DEG, 0]
    p = cloner_coincidences(phi, theta, omega, 0, visibility)
    assert (omega, lab.shots_used) == (45, 600_000)
    observed = [*counts.sum(0), 600_000 - counts.sum()]
    assert chisquare(observed, 600_000 * np.append(p, 1 - p.sum())).pvalue > 1e-3
    assert counts.sum(1).var() == pytest.approx(300 * p.sum() * (1 - p.sum()), rel=0.1)


def test_each_evaluation_draws_a_fresh_phase():
    lab = Referee(CLONER, n_angles=3, offset_deg=0, evaluations=2000).open(0)
    # The trivial strategy: one clone is the signal, and the other has fidelity (1 + cos η)/2.
    counts = lab.measure(np.tile(np.radians([0, 90, 22.5]), (2000, 1))).counts
    assert (counts[:, 3] == 0).all()
    assert np.mean(counts[:, 0] / 300) == pytest.approx(0.5, abs=0.03)
    assert np.var(counts[:, 0] / 300) == pytest.approx(1 / 8, abs=0.01)


def test_runs_are_the_margins_of_the_coincidences_and_score_the_same_cost():
    runs, four = (
        Referee(CLONER, measurement=name).open(3).measure(OPTIMUM[:2])
        for name in ("runs", "coincidences")
    )
    a, b, c, d = four.counts[0]
    assert runs.counts[0].tolist() == [a + b, c + d, a + c, b + d]
    f1, f2 = (np.array([a + b, a + c]) + 0.5) / (a + b + c + d + 1)
    cost = (1 - f1) ** 2 + (1 - f2) ** 2 + (f1 - f2) ** 2
    assert runs.score[0] == four.score[0] == pytest.approx(1 / (cost + 0.01))


def test_an_evaluation_without_coincidences_is_an_ordinary_step():
    env = gym.make(CLONER, control="angles", n_angles=3, efficiency=0, pairs_per_evaluation=1)
    env.reset(seed=0)
    steps = [env.step(np.zeros(3)) for _ in range(20)]
    empty = [step for step in steps if not step[4]["counts"].any()]
    assert empty and all(np.isfinite([*step[0], step[1]]).all() for step in empty)
    assert empty[0][4]["measured_fidelities"].tolist() == [0.5, 0.5]


def test_hidden_faults_fill_their_ranges():
    faults = {"visibility": 0.9, "phase_deg": 5, "loss": 0.2, "efficiency": 0.7, "dark_counts": 0.1}
    envs = gym.make_vec(CLONER, 2000, n_angles=3, **faults)
    envs.reset(seed=0)
    devices = envs.unwrapped.targets
    low, high = [-10] * 3 + [0.9, -5] + [0.8] * 4 + [0.7] * 4 + [0], [10] * 3 + [1, 5] + [1] * 8
    np.testing.assert_allclose(devices.min(0), low, rtol=0.01, atol=1e-3)
    np.testing.assert_allclose(devices.max(0), [*high, 0.1], rtol=0.01)


@pytest.mark.parametrize("asymmetry", [-0.9, -0.3, 0, 0.6])
def test_asymmetry_traces_the_trade_off_curve(asymmetry):
    referee = Referee(CLONER, asymmetry=asymmetry)
    lab = referee.open(1)
    lab.submit(np.radians(cloning.best_setting(referee.task.targets[0], asymmetry, 2)[:2]))
    episode = referee.score()
    f1, f2 = episode.report["fidelities"]
    assert (2 * f1 - 1) ** 2 + (2 * f2 - 1) ** 2 == pytest.approx(1, abs=1e-6)
    assert np.sign(round(f1 - f2, 4)) == np.sign(asymmetry)
    assert episode.error < 1e-4


def test_undoing_the_phase_errors_restores_the_mesh():
    referee = Referee(MESH, n_modes=5, n_photons=3, samples_per_evaluation=50_000)
    lab = referee.open(0)
    assert referee.score().error > 0.05
    lab.submit(lab.brief.start - referee.task.targets[0])
    counts, target = lab.measure(lab.estimate).counts[0], lab.brief.model.target
    assert referee.score().error < 1e-12
    assert counts.sum() == 50_000 and not counts[target < 1e-20].any()
    assert chisquare(counts[target > 1e-20], 50_000 * target[target > 1e-20]).pvalue > 1e-3


@pytest.mark.parametrize("target", [(0, 2, 1), {"0,2,1": 3}, {(0, 2, 1): 0.5, "3, 0, 0": 0}])
def test_the_error_for_one_pattern_is_its_chance_of_not_coming(target):
    referee = Referee(MESH, n_modes=3, inputs=(2, 0, 1), target=target)
    lab = referee.open(0)
    unitary = mesh_unitary(lab.brief.start + referee.task.targets[0], 3)
    p = pattern_probability(unitary, (2, 0, 1), (0, 2, 1))
    assert referee.score().error == pytest.approx(1 - p)
    readings = lab.measure(lab.brief.start)
    hits = readings.counts[0] @ lab.brief.model.target
    assert readings.score[0] == pytest.approx(hits / (501 - hits))


def test_the_symmetric_cloner_sits_on_the_known_threshold():
    referee = Referee(LINE, offset_deg=0)
    referee.open(0)
    report, error_rate = referee.score().report, (1 - 2**-0.5) / 2
    bobs_bits = 1 - entropy([error_rate, 1 - error_rate], base=2)
    assert report["error_rate"] == pytest.approx(error_rate)
    assert report["information"] == pytest.approx(bobs_bits) == report["curve_information"]
    assert report["abort_probability"] == pytest.approx(binom.sf(110, 1000, error_rate))


def test_no_attack_beats_the_curve_and_the_best_one_has_no_gap():
    referee = Referee(LINE, n_angles=3, offset_deg=0)
    referee.open(0)
    angles = np.random.default_rng(0).uniform(0, np.pi, (20_000, 3))
    report = referee.task.report(FIRST.repeat(len(angles)), angles)
    useful = report["error_rate"] < 0.5
    assert (report["information"] <= information_curve(report["error_rate"]) + 1e-9)[useful].all()
    curve = np.radians([cloning.best_setting(asymmetry=a) for a in np.linspace(0.3, 0.4, 11)])
    assert referee.task.error(FIRST.repeat(11), curve).min() < 0.005


def test_aborts_come_as_often_as_the_report_says():
    referee = Referee(LINE, offset_deg=0, evaluations=1000)
    lab = referee.open(0)
    lab.submit(np.radians(cloning.best_setting(asymmetry=0.25)[:2]))
    bits, bob, _, aborted = lab.measure(np.tile(lab.estimate, (1000, 1))).counts.T
    assert (bits == 1000).all() and (aborted == (bob > 110)).all()
    assert aborted.mean() == pytest.approx(referee.score().report["abort_probability"], abs=0.05)


def test_a_line_that_loses_too_much_is_aborted():
    referee = Referee(LINE, offset_deg=0, abort_above=0.5)
    lab = referee.open(0)
    lab.submit(np.radians([22.5, 45]))  # Half of the H pairs interfere away.
    referee.task.targets[0, cloner.TRANSMISSION] = 0.5
    bits, _, _, aborted = lab.measure(lab.estimate).counts[0]
    assert bits < 1000 and aborted and referee.score().error == pytest.approx(1)


@pytest.mark.parametrize(
    ("env_id", "keywords", "message"),
    [
        (CLONER, {"n_angles": 4}, "n_angles must be at most 3"),
        (CLONER, {"measurement": "coincidence"}, "Did you mean 'coincidences'"),
        (CLONER, {"visibility": 1.5}, "visibility must lie between"),
        (CLONER, {"evaluations": 10**6, "pairs_per_evaluation": 10**9}, "evaluations × pairs"),
        (MESH, {"n_modes": 30, "n_photons": 15}, "past the limit"),
        (MESH, {"target": (1, 1, 1, 0)}, "must hold the 2 photons"),
        (MESH, {"target": {"1100": 1}}, "each of 4 modes"),
        (MESH, {"target": {}}, "no pattern"),
        (MESH, {"inputs": (1, 1, 0, 0), "n_photons": 3}, "inputs holds 2 photons"),
        (LINE, {"pairs_per_evaluation": 300}, "at least 6,000"),
    ],
)
def test_bad_keywords_are_refused(env_id, keywords, message):
    with pytest.raises(ValueError, match=message):
        Referee(env_id, **keywords)
