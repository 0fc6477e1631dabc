from contextlib import suppress

import numpy as np
import pytest

from qse_agents import evaluate, make_agent
from qse_gym.devices.readings import Readings
from qse_gym.envs.lab import BudgetSpent, Lab
from qse_gym.tasks.base import Brief

TASKS = {
    "QSE-GHZ-v0": {},
    "QSE-Dicke-v0": {},
    "QSE-Squeezed-v0": {},
    "QSE-Haar-v0": {},
    "QSE-Custom-v0": {"target": np.array([1, 2j, 0, -2]) / 3},
    "QSE-Phase-v0": {},
    "QSE-Cloner-v0": {},
    "QSE-Interferometer-v0": {},
}


def play(name, score, d, probes, **options):
    """The final estimate and the probes, where each costs one shot and scores `score(angles)`."""
    seen = []

    def measure(angles, runs, max_shots):
        seen.extend(angles.copy())
        ones = np.ones(len(angles), np.int64)
        return Readings(ones[:, None], ones, score(angles), ones.astype(float))

    lab = Lab(Brief("scripted", np.full(d, 0.5), probes, 1), measure, None)
    with suppress(BudgetSpent):
        make_agent(name, "scripted", **options).run(lab, np.random.default_rng(0))
    return lab.estimate, np.array(seen)


@pytest.mark.parametrize("name", ["ssml", "spsa"])
@pytest.mark.parametrize("env_id", TASKS)
def test_presets_learn_and_repeat(name, env_id):
    result = evaluate(env_id, name, episodes=5, seed=2027, **TASKS[env_id])
    assert result.median < np.median([episode.curve[0] for episode in result.episodes]) / 3
    assert all(episode.shots_used == result.checkpoints[-1] for episode in result.episodes)
    again = evaluate(env_id, name, episodes=1, seed=2027, **TASKS[env_id])
    assert again.episodes == result.episodes[:1]


def test_spsa_solves_a_noiseless_parabola_in_one_step():
    estimate, _ = play("spsa", lambda x: 4 / (x[:, 0] - 0.2) ** 2 - 1, 1, 2, rate=1)
    assert estimate == pytest.approx([0.2])


def test_spsa_follows_spalls_gain_sequences():
    options = {"rate": 0.5, "radius": 0.1, "delay": 3, "alpha": 0.602, "gamma": 0.101}
    _, probes = play("spsa", lambda x: 1 / (0.5 + 0.01 * x[:, 0]) - 1, 1, 20, **options)
    plus, minus, age = probes[0::2, 0], probes[1::2, 0], 1 + np.arange(10) / 3
    assert np.abs(plus - minus) / 2 == pytest.approx(0.2 / age**0.101)
    assert np.diff((plus + minus) / 2) == pytest.approx(-0.01 / age[:-1] ** 0.602)


def test_ssml_steps_shrink_with_the_count():
    _, probes = play("ssml", lambda x: np.full(len(x), 24.0), 4, 400, gain=1, recall=0)
    steps = np.diff(probes, axis=0)
    assert np.abs(steps).max() == pytest.approx(1 / 5, rel=0.01)
    assert steps.std() == pytest.approx(1 / 5 / np.sqrt(3), rel=0.05)


@pytest.mark.parametrize("recall", [0, 1])
def test_ssml_answers_with_its_longest_run(recall):
    estimate, probes = play("ssml", lambda x: 1 / (x**2).sum(1), 3, 100, recall=recall)
    assert estimate.tolist() == probes[(probes**2).sum(1).argmin()].tolist()


@pytest.mark.parametrize(
    ("name", "option", "value"),
    [("ssml", "gain", -1), ("ssml", "recall", 0.5), ("spsa", "radius", 0), ("spsa", "alpha", "1")],
)
def test_bad_options_are_refused_by_name(name, option, value):
    with pytest.raises(ValueError, match=option):
        make_agent(name, **{option: value})


def test_the_scripted_rule_nears_the_limit_and_annealing_is_why():
    annealed, constant = (
        evaluate("QSE-GHZ-v0", "scripted", episodes=24, seed=2027, options=options)
        for options in ({}, {"annealing": 0})
    )
    assert annealed.median < min(3 * annealed.limits[-1], constant.median)
