"""The policies that come with the package. They also pin format version 1 of stored policies."""

import shlex

import numpy as np
import pytest

from qse_agents import evaluate, make_agent
from qse_agents.policies.stored import StoredPolicy
from qse_agents.presets import PRESETS
from qse_gym import Referee

FOLDERS = sorted((PRESETS / "policies").iterdir())
TARGETS = {"ppo": 5e-4, "recurrent-ppo": 5e-4, "transformer": 5e-4, "a2c": 2e-3, "rl-es": 2e-3}


def test_they_are_small_and_say_how_they_were_made():
    files = [path for folder in FOLDERS for path in folder.iterdir()]
    assert {path.name for path in files} == {"policy.json", "policy.safetensors"}
    assert sum(path.stat().st_size for path in files) < 5e6
    for policy in map(StoredPolicy, FOLDERS):
        words = shlex.split(policy.record["command"])
        assert words[:4] == ["qse", "train", policy.recipe.algorithm, policy.recipe.env_id]
        assert words[words.index("--seed") + 1] == str(policy.recipe.seed)
        assert policy.record["seconds"] > 0


@pytest.mark.parametrize("name", TARGETS)
def test_accuracy_on_ghz(name):
    assert evaluate("QSE-GHZ-v0", name, episodes=24, seed=2027).median < TARGETS[name]


@pytest.mark.parametrize("name", ["ppo", "recurrent-ppo", "transformer"])
def test_an_episode_does_not_depend_on_its_batch(name):
    few, more = (evaluate("QSE-GHZ-v0", name, episodes=k, shots=3000) for k in (2, 7))
    np.testing.assert_allclose(few.errors, more.errors[:2], rtol=1e-6)


def test_one_policy_serves_other_sizes_and_families():
    result = evaluate("QSE-Dicke-v0", "ppo", episodes=8, n_qubits=5, shots=50_000)
    assert result.median < 6 * result.limits[-1]


def test_a_policy_drives_a_lab_like_any_agent():
    referee = Referee("QSE-GHZ-v0", shots=20_000)
    make_agent("ppo").run(referee.open(seed=1), np.random.default_rng(0))
    assert referee.score().shots_used == 20_000
    assert referee.score().error < 1e-2


def test_a_shipped_policy_takes_the_keywords_of_its_control():
    result = evaluate("QSE-GHZ-v0", "rl-es", episodes=1, shots=2000, population=8)
    assert (result.keywords["control"], result.keywords["population"]) == ("es", 8)


def test_a_misfit_prints_the_training_command():
    with pytest.raises(ValueError, match="qse train ppo QSE-GHZ-v0 --set runs_per_step=1"):
        evaluate("QSE-GHZ-v0", "ppo", runs_per_step=1)
