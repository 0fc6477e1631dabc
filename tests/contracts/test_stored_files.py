"""Files that a released version wrote still open whole."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from qse_agents import Tomography, evaluate, load_results, train
from qse_agents.calibration.optical_table import OpticalTable
from qse_agents.policies import checkpoint

RELEASES = sorted((Path(__file__).parents[1] / "data" / "stored").iterdir())


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


def test_a_study_gives_the_table_that_it_gave(stored):
    now = load_results(stored / "study").drop(columns="condition")
    then = pd.read_csv(stored / "study.csv").drop(columns="condition")
    pd.testing.assert_frame_equal(now, then, check_dtype=False)


def test_a_policy_scores_as_it_did(stored):
    (policy,) = stored.glob("study/jobs/*/policy")
    then = pd.read_csv(stored / "study.csv").query("agent == 'ppo'")
    now = evaluate("QSE-Haar-v0", policy, episodes=len(then), n_qubits=1, shots=500)
    assert now.errors == pytest.approx(then.error.to_numpy(), rel=1e-6)


def test_an_unfinished_training_resumes(stored):
    before = checkpoint.read(out := stored / "unfinished")
    recipe = before["recipe"]
    own = {key: recipe["options"][key] for key in ("n_envs", "n_steps", "batch_size", "hidden")}
    steps = []
    after = train(
        "ppo", recipe["env_id"], out=out, steps=recipe["steps"], options=own, progress=steps.append
    )
    assert steps[0] == before["steps_done"] > 0
    assert after.record["steps_done"] >= recipe["steps"]


def test_a_measurement_log_refits(stored):
    result = Tomography.load(stored / "measurements.json").result()
    assert result.shots_used == 2000
    assert abs(np.vdot([0.6, 0.8j], result.state)) ** 2 > 0.99


@pytest.mark.parametrize(
    ("version", "cause"), [(99, "Upgrade"), ("1", "damaged"), (None, "damaged")]
)
def test_another_format_version_is_named(stored, version, cause):
    record = json.loads((path := stored / "table.json").read_text())
    path.write_text(json.dumps(record | {"format_version": version}))
    with pytest.raises(ValueError, match=cause):
        OpticalTable(path)


def test_an_optical_table_resumes(stored):
    written = json.loads((stored / "table.json").read_text())["evaluations"]
    table = OpticalTable(stored / "table.json")
    assert [each.counts for each in table.evaluations] == [each["counts"] for each in written]
    assert table.undo() == [40, 20]
