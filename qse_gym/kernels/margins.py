"""Class probabilities from the margins of a support vector machine."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.base import clone
from sklearn.svm import SVC

from qse_gym.kernels.folds import deal

_FOLDS = 3
_LOG_TEMPERATURES = (-7.0, 7.0)  # Margins are of order 1.


def closest_contests(svc: SVC, gram: np.ndarray) -> np.ndarray:
    """[rows, classes]: each class's least margin over another. `svc` gives one-versus-one margins.

    Only a class that wins all its contests has a positive one, so the largest is the prediction.
    """
    n = len(svc.classes_)
    margins = svc.decision_function(gram).reshape(len(gram), -1) * (-1 if n == 2 else 1)
    contests = np.full((len(gram), n, n), np.inf)
    first, second = np.triu_indices(n, 1)
    contests[:, first, second], contests[:, second, first] = margins, -margins
    return contests.min(axis=2)


def fit_temperature(svc: SVC, gram: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> float:
    """The T under which softmax(closest_contests / T) best predicts held-out rows.

    `svc` is fitted to the training matrix `gram`, and rows of one group are held out together.
    """
    codes = np.searchsorted(svc.classes_, labels)
    fold = deal(codes, groups, _FOLDS, np.random.default_rng(0))
    scores = np.empty((len(codes), len(svc.classes_)))
    for held in (fold == k for k in np.unique(fold)):
        if len(np.unique(codes[~held])) < len(svc.classes_):  # A class too small to hold out.
            scores[held] = closest_contests(svc, gram[held])
        else:
            partial = clone(svc).fit(gram[np.ix_(~held, ~held)], labels[~held])
            scores[held] = closest_contests(partial, gram[np.ix_(held, ~held)])
    # One more row of each class, as in Platt's method: no error among n rows is not certainty.
    targets = np.eye(scores.shape[1])[codes] + 1 / len(codes)

    def loss(log_temperature: float) -> float:
        return -(targets * log_softmax(scores / np.exp(log_temperature), axis=1)).sum()

    return float(np.exp(minimize_scalar(loss, bounds=_LOG_TEMPERATURES).x))
