"""True scores as a single environment's `info` holds them: NaN until the last step."""

from typing import Any

import numpy as np


class Score(np.float64):
    """A true score, or NaN until one exists.

    Two NaNs are equal here, or Gymnasium's `check_env` would find that no step repeats itself.
    """

    __hash__ = np.float64.__hash__

    def __eq__(self, other: object) -> Any:
        unscored = isinstance(other, Score) and np.isnan(self) and np.isnan(other)
        return unscored or super().__eq__(other)


class Scores(np.ndarray):
    """An array of true scores, which compares as `Score` does."""

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """Whatever is computed from it is plain."""
        return array[()] if return_scalar else np.asarray(array)

    def __eq__(self, other: Any) -> Any:
        equal = np.equal(values := np.asarray(self), others := np.asarray(other))
        return equal | (values != values) & (others != others) if type(other) is Scores else equal


def score(value: np.ndarray) -> Score | Scores:
    """One row of a true score, for a single environment's `info`."""
    return value.copy().view(Scores) if value.ndim else Score(value.item())
