import numpy as np
import pytest

from qse_agents import evaluate, run_study
from qse_agents.study.plan import make_plan
from qse_agents.study.report import summary
from qse_agents.study.results import Results
from qse_agents.study.statistics import ratio
from qse_agents.tuning import tune
from qse_gym.errors import InputError

TUNE = {"trials": 4, "episodes": 4, "search": {"gain": [0.2, 4.0], "runs": 2}}


def study(tune=TUNE, **more):
    tables = [
        {"id": f"QSE-{family}-v0", "n_qubits": 2, "ansatz": "hea", "tune": {"id": "QSE-Haar-v0"}}
        for family in ("GHZ", "Dicke")
    ]
    agents = [{"name": "random"}, {"name": "ssml", "tune": tune, **more}]
    design = {"seeds": [3, 4], "instances": 4, "budgets": [200], "statistic": "mean"}
    return design | {"agents": agents, "environments": tables}


def test_one_tuning_serves_all_seeds_and_families_and_its_options_are_played(tmp_path):
    assert sum(job.function.endswith(":tune") for job in make_plan(study()).jobs) == 1
    assert not run_study(study(), tmp_path, workers=0).failed
    results, task = Results(tmp_path), {"n_qubits": 2, "ansatz": "hea", "shots": 200}
    found = tune("ssml", "QSE-Haar-v0", **TUNE, **task)
    first, cell = results.cells[:2]
    played = evaluate("QSE-GHZ-v0", "ssml", episodes=4, seed=4, options=found.options, **task)
    assert cell.errors[1].tolist() == played.errors.tolist()
    assert cell.estimate.value == pytest.approx(cell.errors.mean())
    assert results.costs().training_shots.tolist() == [0, found.shots] * 2
    row = next(summary.ratios(results.cells))
    assert row["ssml"].startswith(f"{cell.errors.mean() / first.errors.mean():.3g} [")


@pytest.mark.parametrize(
    ("design", "cause"),
    [
        (study({"search": {"gian": [1, 2]}}), "gain"),
        (study({"search": {"gain": [2.0, 1.0]}}), "range of gain"),
        (study({"search": {"gain": [1.0, 2.0, 3.0]}}), "range of gain"),
        (study({"trails": 3}), "trials"),
        (study(options={"gain": 1.0}), "neither train nor options"),
    ],
)
def test_a_bad_tuning_is_refused_before_any_work(design, cause):
    with pytest.raises(InputError, match=cause):
        make_plan(design)


@pytest.mark.parametrize("more", [{"landscape": True}, {"tune": {"trials": 2}}])
def test_a_key_that_no_agent_would_heed_is_refused(more):
    design = {"agents": [{"name": "spsa"}], "environments": [{"id": "QSE-Qubit-v0", **more}]}
    with pytest.raises(InputError, match="needs an agent with a"):
        make_plan(design)


def test_a_ratio_keeps_instances_paired():
    errors = np.random.default_rng(0).lognormal(size=(3, 20))
    assert ratio(3 * errors, errors) == pytest.approx((3, 3, 3))
