"""The stratified, cross-validated comparison of the classifiers."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np
from scipy import stats
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.model_selection import StratifiedKFold

from qse_agents.classify import models
from qse_agents.classify.models import Fold, Prediction, Settings
from qse_agents.classify.table import Dataset
from qse_gym import checks
from qse_gym.errors import InputError
from qse_gym.kernels import QuantumKernel

METRICS = {"accuracy": "Accuracy", "f1": "F1", "roc_auc": "ROC-AUC"}
MODELS: dict[str, Callable[[Fold], Prediction]] = {
    "qsvm": models.qsvm,
    "svm": models.svm,
    "svm_all_features": models.svm_all_features,
}


def compare(
    table: Dataset, settings: Settings | None = None, on_fold: Callable[[], object] = lambda: None
) -> dict[str, Any]:
    """Score every model on the same folds. The result is what `qse kernel --json` prints."""
    settings = settings or Settings()
    check(table, settings)
    positive = _positive(table, settings.positive)
    chosen = MODELS | ({"vqc": models.vqc} if settings.variational else {})
    x, y = table.features, table.labels
    splits = StratifiedKFold(settings.folds, shuffle=True, random_state=settings.seed).split(x, y)
    seeds = np.random.SeedSequence(settings.seed).generate_state(settings.folds)
    folds: dict[str, list[dict[str, Any]]] = {name: [] for name in chosen}
    qubits = 0
    for (train, test), seed in zip(splits, seeds, strict=True):
        fold = Fold.of(x[train], y[train], x[test], settings, int(seed))
        qubits = max(qubits, fold.reduced[0].shape[1])
        for name, model in chosen.items():
            folds[name].append(score(model(fold), y[test], positive))
        on_fold()
    accuracy = {name: np.array([row["accuracy"] for row in rows]) for name, rows in folds.items()}
    return {
        "data": table.summary(),
        "settings": asdict(settings),
        "qubits": qubits,
        "positive_class": None if positive is None else table.classes[positive],
        "majority_accuracy": float((y == 0).mean()),
        "models": {name: _summarise(rows) for name, rows in folds.items()},
        "qsvm_advantage": {
            name: paired_difference(accuracy["qsvm"] - accuracy[name])
            for name in ("svm", "svm_all_features")
        },
    }


def check(table: Dataset, settings: Settings) -> None:
    """Refuse a comparison that could not finish, before any of it runs."""
    rarest = np.flatnonzero(table.labels == len(table.classes) - 1)
    least = settings.folds if settings.folds > 2 else 4  # Inner folds need two to train on.
    if len(rarest) < least:
        remedy = f"Use --folds {len(rarest)}, or remove" if len(rarest) > 2 else "Correct or remove"
        raise InputError(
            f"Class {table.classes[-1]!r} of {table.label!r} has only {len(rarest)} row(s), too "
            f"few for {settings.folds} folds; the first is row {table.rows[rarest[0]]}. "
            f"{remedy} them."
        )
    _positive(table, settings.positive)
    if settings.variational:
        from qse_agents.classify.variational import KIND, make_agent

        make_agent(settings.variational, KIND)
    rows, features = table.features.shape
    QuantumKernel(**settings.kernel_options).require_memory(
        rows - rows // settings.folds, None, min(settings.qubits, features)
    )


def _positive(table: Dataset, name: str | None) -> int | None:
    """The class that F1 scores, or None where it is averaged over more than two."""
    if len(table.classes) > 2:
        if name is not None:
            raise InputError(f"--positive needs two classes, and there are {len(table.classes)}.")
        return None
    return 1 if name is None else table.classes.index(checks.one_of("class", name, table.classes))


def score(prediction: Prediction, truth: np.ndarray, positive: int | None) -> dict[str, Any]:
    """One fold's metrics. With more than two classes, F1 and ROC-AUC are means over classes."""
    scores = prediction.scores
    members = truth if scores.ndim == 1 else np.eye(scores.shape[1])[truth]
    scored = None if positive is None else [positive]
    return {
        "accuracy": float((prediction.labels == truth).mean()),
        "f1": float(f1_score(truth, prediction.labels, labels=scored, average="macro")),
        "roc_auc": float(roc_auc_score(members, scores)),
        "parameters": prediction.parameters,
    }


def _summarise(folds: list[dict[str, Any]]) -> dict[str, Any]:
    values = {metric: [fold[metric] for fold in folds] for metric in METRICS}
    return {
        **{metric: float(np.mean(values[metric])) for metric in METRICS},
        "std": {metric: float(np.std(values[metric], ddof=1)) for metric in METRICS},
        "folds": folds,
    }


def paired_difference(differences: np.ndarray) -> dict[str, float]:
    """The mean of per-fold differences, with a 95% interval.

    Folds share training rows, so the variance of the mean takes Nadeau and Bengio's correction:
    1/k becomes 1/k + (test rows / training rows).
    """
    k, mean = len(differences), float(differences.mean())
    error = np.sqrt((1 / k + 1 / (k - 1)) * differences.var(ddof=1))
    margin = float(stats.t.ppf(0.975, k - 1) * error)
    return {"mean": mean, "low": mean - margin, "high": mean + margin}
