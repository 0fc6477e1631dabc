"""A support vector classifier on a quantum kernel."""

from __future__ import annotations

import copy
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.svm import SVC
from sklearn.utils import check_random_state, gen_batches
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from qse_gym import checks
from qse_gym.kernels.feature_maps import FeatureMap, paulis_of
from qse_gym.kernels.gram import BLOCK
from qse_gym.kernels.kernel import QuantumKernel


class QSVC(ClassifierMixin, BaseEstimator):
    """scikit-learn's `SVC` on a `QuantumKernel`, for two or more classes.

    Args:
        feature_map, reps, entanglement, shots, runs, device: as for `QuantumKernel`.
        bandwidth: a number, or "scale" for `QuantumKernel.natural_bandwidth` of the training
            rows. None means "scale" for a Pauli map and 1 for a circuit.
        C, class_weight, tol: as for `SVC`.
        random_state: of the shot noise.

    Attributes:
        kernel_: the kernel. Its `shots_used` are those of the training matrix.
        bandwidth_: the bandwidth in use.
        svc_: the fitted `SVC(kernel="precomputed")`.
        support_vectors_: the training rows that predictions depend on.
    """

    def __init__(
        self,
        feature_map: FeatureMap = "zz",
        bandwidth: float | str | None = None,
        *,
        C: float = 1.0,
        reps: int = 2,
        entanglement: str = "full",
        shots: int | None = None,
        runs: int | None = None,
        class_weight: dict | str | None = None,
        tol: float = 1e-3,
        random_state: int | np.random.RandomState | None = None,
        device: str = "cpu",
    ) -> None:
        self.feature_map = feature_map
        self.bandwidth = bandwidth
        self.C = C
        self.reps = reps
        self.entanglement = entanglement
        self.shots = shots
        self.runs = runs
        self.class_weight = class_weight
        self.tol = tol
        self.random_state = random_state
        self.device = device

    def fit(self, X: ArrayLike, y: ArrayLike) -> QSVC:
        x, labels = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(labels)
        self.kernel_ = self._kernel(x)
        self.bandwidth_ = self.kernel_.bandwidth
        self.svc_ = SVC(
            kernel="precomputed", C=self.C, class_weight=self.class_weight, tol=self.tol
        ).fit(self.kernel_(x), labels)
        self.classes_ = self.svc_.classes_
        self.support_vectors_ = x[self.svc_.support_]
        return self

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Signed margins: [m] for two classes, and [m, classes] one-versus-rest for more."""
        check_is_fitted(self)
        return self._apply(self.svc_.decision_function, X)

    def predict(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return self._apply(self.svc_.predict, X)

    def _kernel(self, x: np.ndarray) -> QuantumKernel:
        bandwidth = self.bandwidth
        if bandwidth is None:
            bandwidth = "scale" if paulis_of(self.feature_map) else 1.0
        kernel = QuantumKernel(
            self.feature_map,
            1.0 if isinstance(bandwidth, str) else bandwidth,
            reps=self.reps,
            entanglement=self.entanglement,
            shots=self.shots,
            runs=self.runs,
            seed=check_random_state(self.random_state).randint(2**31 - 1),
            device=self.device,
        )
        if isinstance(bandwidth, str):
            checks.one_of("bandwidth", bandwidth, ["scale"])
            kernel.bandwidth = kernel.natural_bandwidth(x)
        return kernel

    def _apply(self, method: Callable[[np.ndarray], np.ndarray], X: ArrayLike) -> np.ndarray:
        """Run `method` on blocks of rows, measuring them against the support vectors alone."""
        x = validate_data(self, X, dtype=np.float64, reset=False)
        self.kernel_.require_memory(min(len(x), BLOCK), len(self.support_vectors_), x.shape[1])
        support = self.kernel_.states(self.support_vectors_)
        # A copy of the random stream: `predict` and `decision_function` then see the same noise.
        kernel = copy.copy(self.kernel_)
        kernel.rng = copy.deepcopy(kernel.rng)
        results = []
        for rows in gen_batches(len(x), BLOCK):
            matrix = np.zeros((len(x[rows]), self.svc_.shape_fit_[0]))
            matrix[:, self.svc_.support_] = kernel.between(kernel.states(x[rows]), support)
            results.append(method(matrix))
        return np.concatenate(results)
