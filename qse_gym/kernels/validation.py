"""scikit-learn's checks of a classifier's input, with our error types."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from qse_gym.errors import InputError, InputTypeError


@contextmanager
def refusals() -> Iterator[None]:
    """Turn what scikit-learn refuses into our refusals. No user's code may run in the block."""
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from None
    except TypeError as error:
        raise InputTypeError(str(error)) from None


def training_data(
    model: BaseEstimator, X: ArrayLike, y: ArrayLike
) -> tuple[np.ndarray, np.ndarray]:
    """Rows as floats, and their labels. `model` learns the number and names of the features."""
    with refusals():
        x, labels = validate_data(model, X, y, dtype=np.float64)
        check_classification_targets(labels)
    return x, labels


def new_rows(model: BaseEstimator, X: ArrayLike) -> np.ndarray:
    """Rows as floats, with the features that the fitted `model` knows."""
    check_is_fitted(model)
    with refusals():
        return validate_data(model, X, dtype=np.float64, reset=False)
