import numpy as np
import pytest
from qiskit.circuit.library import z_feature_map, zz_feature_map
from qiskit_machine_learning.algorithms import QSVC as PeerQSVC
from qiskit_machine_learning.kernels import FidelityStatevectorKernel
from sklearn.datasets import load_iris, make_blobs
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from qse_gym.errors import InputError
from qse_gym.kernels import QSVC, svc


@pytest.mark.parametrize("shots", [None, 10_000])
def test_passes_scikit_learn_checks(shots):
    results = check_estimator(QSVC(shots=shots), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 45


def test_margins_match_qiskit_machine_learning(monkeypatch):
    monkeypatch.setattr(svc, "BLOCK", 4)
    train, test = np.random.default_rng(0).uniform(-1, 1, (2, 18, 3))
    labels, circuit = np.arange(18) % 3, zz_feature_map(3)
    peer = PeerQSVC(quantum_kernel=FidelityStatevectorKernel(feature_map=circuit), tol=1e-9)
    np.testing.assert_allclose(
        QSVC(circuit, tol=1e-9).fit(train, labels).decision_function(test),
        peer.fit(train, labels).decision_function(test),
        atol=1e-6,
    )


def test_grid_search_over_a_pipeline_with_three_named_classes():
    iris = load_iris()
    grid = {"qsvc__bandwidth": ["scale", 5.0], "qsvc__feature_map": ["zz", ["Y", "ZZ"]]}
    search = GridSearchCV(make_pipeline(StandardScaler(), QSVC()), grid, cv=3, error_score="raise")
    search.fit(iris.data, iris.target_names[iris.target])
    assert search.best_params_["qsvc__bandwidth"] == "scale"
    assert search.best_score_ > 0.9


def test_a_grid_takes_circuits_as_functions_of_the_number_of_features():
    x = np.random.default_rng(0).uniform(-1, 1, (45, 2))
    labels, own = x[:, 0] > 0, zz_feature_map(2, reps=1)
    grid = {"feature_map": [z_feature_map, lambda n: own]}
    search = GridSearchCV(QSVC(), grid, cv=3, error_score="raise").fit(x, labels)
    alone = [cross_val_score(QSVC(c), x, labels, cv=3).mean() for c in (z_feature_map(2), own)]
    assert search.cv_results_["mean_test_score"].tolist() == alone and alone[0] != alone[1]


@pytest.mark.parametrize("n_classes", [2, 4])
def test_probabilities_come_near_those_of_the_law_that_drew_the_data(n_classes):
    centres = np.array([[0, 0], [2, 0], [0, 2], [2, 2]])[:n_classes]
    x, labels = make_blobs(1000, centers=centres, random_state=0)
    law = np.exp(-((x[400:, None] - centres) ** 2).sum(axis=2) / 2)
    law /= law.sum(axis=1, keepdims=True)
    model = QSVC("z").fit(x[:400], labels[:400])
    ours = model.predict_proba(x[400:])
    assert log_loss(labels[400:], ours) < log_loss(labels[400:], law) + 0.08
    assert (ours.argmax(axis=1) == model.predict(x[400:])).mean() > 0.99
    assert not hasattr(QSVC(probability=False), "predict_proba")


def test_repeated_rows_give_no_false_confidence():
    rng = np.random.default_rng(0)
    x, labels = np.tile(rng.normal(size=(60, 4)), (4, 1)), np.tile(np.arange(60) % 2, 4)
    model = QSVC(C=100).fit(x, labels)
    assert model.score(x, labels) > 0.95
    assert model.predict_proba(rng.normal(size=(50, 4))).max(axis=1).mean() < 0.65


@pytest.mark.parametrize(
    ("options", "x", "cause"),
    [
        ({}, [[np.nan], [1]], "NaN"),
        ({"C": -1, "shots": 5}, [[0], [1]], "'C'"),
        ({}, [["a"], ["b"]], "string"),
    ],
)
def test_what_scikit_learn_refuses_is_our_error(options, x, cause):
    with pytest.raises(InputError, match=cause):
        QSVC(**options).fit(x, [0, 1])


def test_noisy_predictions_agree_with_their_margins():
    x = np.random.default_rng(0).normal(size=(120, 2))
    labels = x[:, 0] > 0
    model = QSVC("z", shots=30, random_state=0).fit(x[:60], labels[:60])
    np.testing.assert_array_equal(model.predict(x), model.decision_function(x) > 0)
    assert model.score(x[60:], labels[60:]) > 0.8


@pytest.mark.parametrize("unit", [1e-3, 1, 1e3])
def test_default_bandwidth_does_not_fold_a_single_feature(unit):
    x = unit * np.random.default_rng(0).normal(size=(200, 1))
    labels = x[:, 0] > 0
    assert QSVC().fit(x[:100], labels[:100]).score(x[100:], labels[100:]) > 0.9


def test_unknown_bandwidth_rule_is_refused():
    with pytest.raises(ValueError, match="Unknown bandwidth"):
        QSVC(bandwidth="auto").fit([[0], [1]], [0, 1])
