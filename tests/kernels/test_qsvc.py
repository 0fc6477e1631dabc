import numpy as np
import pytest
from qiskit.circuit.library import zz_feature_map
from qiskit_machine_learning.algorithms import QSVC as PeerQSVC
from qiskit_machine_learning.kernels import FidelityStatevectorKernel
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from qse_gym.kernels import QSVC, svc


def test_passes_scikit_learn_checks():
    results = check_estimator(QSVC(), on_skip=None)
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
    search = GridSearchCV(make_pipeline(StandardScaler(), QSVC()), grid, cv=3)
    search.fit(iris.data, iris.target_names[iris.target])
    assert search.best_params_["qsvc__bandwidth"] == "scale"
    assert search.best_score_ > 0.9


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
