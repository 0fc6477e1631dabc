"""The classifiers of the comparison. Each learns from one fold's training rows alone."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.decomposition import PCA
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC

from qse_gym import checks
from qse_gym.kernels import QSVC, QuantumKernel
from qse_gym.kernels.feature_maps import NAMED

# One grid for both kernels. A scale multiplies the features, relative to the kernel's natural one.
SCALES = (0.25, 0.5, 1.0, 2.0)
PENALTIES = (1.0, 10.0, 100.0)
INNER_FOLDS = 3
TUNING_ROWS = 2000  # A larger training set is tuned on a stratified sample.
VARIATIONAL_QUBITS = 4  # Training costs 4^n a probe.


def parse_feature_map(text: str) -> str | tuple[str, ...]:
    """A map's name, or Pauli strings separated by commas."""
    return text if text.lower() in NAMED else tuple(text.replace(",", " ").split())


@dataclass(frozen=True)
class Settings:
    """What a comparison runs. `paper` leaves every model untuned."""

    qubits: int = 8
    folds: int = 10
    paper: bool = False
    feature_map: str | tuple[str, ...] = "zz"
    shots: int | None = None
    runs: int | None = None
    variational: str | None = None  # The optimiser of the variational classifier, if it is wanted.
    positive: str | None = None  # The class that F1 scores; the rarer one by default.
    seed: int = 0
    device: str = "cpu"

    def __post_init__(self) -> None:
        checks.whole("qubits", self.qubits, high=checks.MAX_QUBITS)
        checks.whole("folds", self.folds, low=2)
        checks.whole("seed", self.seed, low=0, high=2**32 - 1)
        QuantumKernel(**self.kernel_options)

    @property
    def kernel_options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("feature_map", "shots", "runs", "device")}


@dataclass(frozen=True)
class Fold:
    """One split, standardised on its training rows. It does not hold the test labels."""

    train: np.ndarray
    labels: np.ndarray
    test: np.ndarray
    settings: Settings
    seed: int

    @classmethod
    def of(
        cls, train: np.ndarray, labels: np.ndarray, test: np.ndarray, settings: Settings, seed: int
    ) -> Fold:
        scaler = StandardScaler().fit(train)
        return cls(scaler.transform(train), labels, scaler.transform(test), settings, seed)

    @cached_property
    def reduced(self) -> tuple[np.ndarray, np.ndarray]:
        """Training and test rows as principal components, one a qubit, scaled to (-1, 1)."""
        if not self.train.any():  # What little varies is all among the test rows.
            return self.train[:, :1], np.zeros((len(self.test), 1))
        pca = PCA(min(self.settings.qubits, *self.train.shape), random_state=0).fit(self.train)
        # A direction without variance holds rounding errors, which scaling would magnify.
        real = pca.explained_variance_ratio_ > 1e-10
        train, test = pca.transform(self.train)[:, real], pca.transform(self.test)[:, real]
        scaler = MinMaxScaler((-1, 1)).fit(train)
        return scaler.transform(train), scaler.transform(test)


@dataclass(frozen=True)
class Prediction:
    labels: np.ndarray  # [test rows]
    scores: np.ndarray  # [test rows] for two classes, else [test rows, classes]
    parameters: dict[str, float] = field(default_factory=dict)


def predict(model: Any, test: np.ndarray, **parameters: float) -> Prediction:
    scores = model.decision_function(test)
    labels = (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
    return Prediction(labels, scores, parameters)


def tune(gram: Callable[[np.ndarray, float], np.ndarray], fold: Fold) -> tuple[float, float]:
    """The scale and C with the best accuracy on inner folds. A tie goes to the smoother model."""
    rng = np.random.default_rng(fold.seed)  # Every kernel gets the same inner folds.
    share = TUNING_ROWS / len(fold.labels)
    members = [np.flatnonzero(fold.labels == label) for label in np.unique(fold.labels)]
    rows = np.concatenate(
        [rng.permutation(m)[: max(INNER_FOLDS, round(share * len(m)))] for m in members]
    )
    x, y = fold.reduced[0][rows], fold.labels[rows]
    inner = np.arange(len(rows)) % INNER_FOLDS  # The rows are sorted by class: this stratifies.
    correct = np.zeros((len(SCALES), len(PENALTIES)))
    with config_context(assume_finite=True, skip_parameter_validation=True):
        for i, scale in enumerate(SCALES):
            matrix = gram(x, scale)
            for held in (inner == k for k in range(INNER_FOLDS)):
                columns = matrix.compress(~held, axis=1)
                train, test = columns[~held], columns[held]
                for j, penalty in enumerate(PENALTIES):
                    svc = SVC(kernel="precomputed", C=penalty).fit(train, y[~held])
                    correct[i, j] += (svc.predict(test) == y[held]).sum()
    best = np.unravel_index(correct.argmax(), correct.shape)
    return SCALES[best[0]], PENALTIES[best[1]]


def qsvm(fold: Fold) -> Prediction:
    """An SVM on the quantum kernel."""
    (train, test), options = fold.reduced, fold.settings.kernel_options
    bandwidth, penalty = 1.0, 1.0
    if not fold.settings.paper:
        kernel = partial(QuantumKernel, seed=fold.seed, **options)
        natural = kernel().natural_bandwidth(train)
        scale, penalty = tune(lambda x, scale: kernel(bandwidth=natural * scale)(x), fold)
        bandwidth = natural * scale
    model = QSVC(bandwidth=bandwidth, C=penalty, random_state=fold.seed, **options)
    return predict(model.fit(train, fold.labels), test, bandwidth=bandwidth, C=penalty)


def svm(fold: Fold) -> Prediction:
    """An SVM on the RBF kernel, given the same components and the same tuning."""
    train, test = fold.reduced
    gamma, penalty = float(1 / (train.shape[1] * train.var() or 1)), 1.0  # gamma="scale"
    if not fold.settings.paper:
        natural = float(1 / (train.var(axis=0).sum() or 1))
        scale, penalty = tune(lambda x, scale: rbf_kernel(x, gamma=natural * scale**2), fold)
        gamma = natural * scale**2
    return predict(
        SVC(gamma=gamma, C=penalty).fit(train, fold.labels), test, gamma=gamma, C=penalty
    )


def svm_all_features(fold: Fold) -> Prediction:
    """scikit-learn's default SVM on every standardised feature."""
    return predict(SVC().fit(fold.train, fold.labels), fold.test)


def vqc(fold: Fold) -> Prediction:
    """The variational classifier, untuned, on the first few components."""
    from qse_agents.classify.variational import VariationalClassifier

    settings = fold.settings
    qubits = max(VARIATIONAL_QUBITS, int(fold.labels.max()).bit_length())
    train, test = (rows[:, :qubits] for rows in fold.reduced)
    model = VariationalClassifier(
        settings.variational, settings.feature_map, random_state=fold.seed
    )
    model.fit(train, fold.labels)
    return predict(model, test, qubits=train.shape[1], shots_used=model.shots_used_)
