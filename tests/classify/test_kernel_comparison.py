from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.model_selection import StratifiedKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC

from qse_agents.cells import parse_cells
from qse_agents.classify import compare, datasets, models
from qse_agents.classify.models import Fold, Settings
from qse_agents.classify.table import read_table, to_table
from qse_gym.kernels import QSVC

UCI = Path(__file__).parents[3] / "shared" / "data"
needs_uci = pytest.mark.skipif(not UCI.is_dir(), reason="the UCI files are not part of the project")
SMALL = Settings(qubits=3, folds=3)


@pytest.fixture(scope="module")
def example():
    return to_table(datasets.load_cells("example"))


def test_untuned_scores_equal_those_of_plain_scikit_learn_pipelines(example):
    result = compare.compare(example, replace(SMALL, paper=True, seed=5))
    reduce = (StandardScaler(), PCA(3), MinMaxScaler((-1, 1)))
    pipelines = {
        "qsvm": make_pipeline(*reduce, QSVC(bandwidth=1)),
        "svm": make_pipeline(*reduce, SVC()),
        "svm_all_features": make_pipeline(StandardScaler(), SVC()),
    }
    folds = StratifiedKFold(3, shuffle=True, random_state=5)
    for name, pipeline in pipelines.items():
        expected = cross_validate(
            pipeline, example.features, example.labels, cv=folds, scoring=list(compare.METRICS)
        )
        for metric in compare.METRICS:
            ours = [fold[metric] for fold in result["models"][name]["folds"]]
            np.testing.assert_allclose(ours, expected[f"test_{metric}"], atol=1e-3)
    assert result["positive_class"] == "malignant"


def test_tuned_models_learn_and_fall_to_chance_on_shuffled_labels(example, monkeypatch):
    monkeypatch.setattr(models, "TUNING_ROWS", 150)
    shuffled = replace(example, labels=np.random.default_rng(0).permutation(example.labels))
    real, chance = compare.compare(example, SMALL), compare.compare(shuffled, SMALL)
    for name in compare.MODELS:
        assert real["models"][name]["accuracy"] > 0.9
        assert chance["models"][name]["accuracy"] < chance["majority_accuracy"] + 0.02
        assert chance["models"][name]["roc_auc"] == pytest.approx(0.5, abs=0.08)


@pytest.mark.parametrize("model", [models.qsvm, models.svm])
def test_other_test_rows_do_not_change_a_prediction(example, model):
    x, y = example.features, example.labels
    alone = model(Fold.of(x[:90], y[:90], x[90:95], SMALL, 0))
    beside = model(Fold.of(x[:90], y[:90], np.vstack([x[90:95], 100 * x[95:]]), SMALL, 0))
    np.testing.assert_allclose(alone.scores, beside.scores[:5], atol=1e-8)


def test_three_classes_under_shot_noise():
    table = to_table(parse_cells(load_iris(as_frame=True).frame.to_csv()))
    result = compare.compare(table, replace(SMALL, shots=2000))
    assert table.label == "target" and len(table.feature_names) == 4
    assert result["positive_class"] is None
    assert min(result["models"]["qsvm"][metric] for metric in compare.METRICS) > 0.85


def test_copies_of_a_feature_add_no_qubits():
    x = np.random.default_rng(0).normal(size=(30, 2))[:, [0, 1, 0, 1]]
    assert Fold.of(x, np.arange(30) % 2, x, Settings(), 0).reduced[0].shape == (30, 2)


def test_interval_of_a_difference():
    # Mean 0.02, variance 4e-4, so the error is 0.02 sqrt(1/3 + 1/2); t(2 degrees) = 4.303.
    gap = compare.paired_difference(np.array([0, 0.02, 0.04]))
    assert gap == pytest.approx({"mean": 0.02, "low": -0.05856, "high": 0.09856}, abs=1e-5)


@needs_uci
@pytest.mark.parametrize(
    ("name", "shape", "classes", "dropped"),
    [
        ("breast-cancer-wisconsin", (683, 9), {"2": 444, "4": 239}, ["column 1"]),
        ("ionosphere", (351, 33), {"g": 225, "b": 126}, ["column 2"]),
        ("spambase", (4601, 57), {"0": 2788, "1": 1813}, []),
    ],
)
def test_uci_files_are_read_as_they_are(name, shape, classes, dropped):
    table = read_table(UCI / f"{name}.data")
    assert table.features.shape == shape
    assert table.summary()["classes"] == classes
    assert list(table.dropped_columns) == dropped


@needs_uci
def test_defaults_reach_ninety_percent_on_ionosphere():
    assert compare.compare(read_table(UCI / "ionosphere.data"))["models"]["qsvm"]["accuracy"] >= 0.9
