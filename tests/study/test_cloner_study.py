import json
import tomllib
from pathlib import Path

import numpy as np
import pytest

from qse_agents.study.cloner import _checked, run
from qse_agents.study.cloner_paper import train_and_test
from qse_agents.trials import evaluate


def test_the_protocol_is_the_zoo_agent_followed_by_forty_fresh_states():
    training = train_and_test(2027, 2, 40)
    episode = evaluate("QSE-Cloner-v0", "nelder-mead", episodes=1, seed=2027).episodes[0]
    assert training.angles.tolist() == episode.angles
    assert training.tested.shape == (40, 2)
    np.testing.assert_allclose(training.tested.mean(0), training.fidelities, atol=0.025)


def test_the_replayed_simplexes_are_made_of_the_probes():
    training = train_and_test(2027, 2, 40)
    simplexes = training.simplexes()
    assert len(simplexes) > 10
    assert sorted(simplexes[0].tolist()) == sorted(training.probes[:3].tolist())
    for simplex in simplexes[:-1]:  # The budget may cut the last iteration.
        assert np.abs(simplex[:, None] - training.probes).sum(-1).min(1).max() < 1e-12


def test_a_small_study_writes_everything_once(tmp_path, capsys):
    compare = [{"agents": ["start", "mle"], "keywords": {"evaluations": 8, "visibility": 0.8}}]
    config = {"kind": "cloner", "seeds": 3, "compare": compare}
    run(config, tmp_path)
    printed = capsys.readouterr().out
    assert "0.840 ± 0.033" in printed and "| mle" in printed
    names = {"figure2.png", "figure3.png", "report.md", "results.json"}
    assert {path.name for path in tmp_path.iterdir()} == names
    result = json.loads((tmp_path / "results.json").read_text())["compare"][0]
    errors = [episode["error"] for episode in result["agents"]["mle"]]
    np.testing.assert_allclose(errors, result["floors"], atol=0.03)
    with pytest.raises(FileExistsError):
        run(config, tmp_path)


def test_the_committed_study_is_valid():
    path = Path(__file__).parents[2] / "scripts" / "studies" / "cloner.toml"
    assert _checked(tomllib.loads(path.read_text("utf-8")))["seeds"] == 200


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"devise": {}}, "Did you mean 'device'"),
        ({"device": {"offset_deg": -1}}, "offset_deg must lie"),
        ({"device": {"n_angles": 3}}, "key of .device."),
        ({"compare": {"agents": ["mle"]}}, "list of"),
        ({"compare": [{"agents": "mle"}]}, "list of names"),
        ({"compare": [{"agents": ["mle"], "id": "QSE-Eavesdrop-v0"}]}, "not eavesdrop"),
        ({"compare": [{"agents": ["mine:Agent"]}]}, "imports no code"),
    ],
)
def test_a_bad_study_is_refused_before_anything_is_written(tmp_path, config, message):
    with pytest.raises((ValueError, TypeError), match=message):
        run(config, tmp_path / "out")
    assert not (tmp_path / "out").exists()
