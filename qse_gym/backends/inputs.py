"""What backends accept. Compiled code reports a fault in its input as a number."""

import math
from typing import Any

import numpy as np

from qse_gym import checks
from qse_gym.compiled import compiled
from qse_gym.errors import InputTypeError

NORM_TOLERANCE = 1e-6  # On the squared norm. States stored in single precision pass.
BAD_STATES, BAD_ANGLES, BAD_SHAPES = 1, 2, 3

MESSAGES = {
    BAD_STATES: "Each state must be finite and normalised to 1.",
    BAD_ANGLES: "angles must be finite, but they hold NaN or infinity.",
    BAD_SHAPES: "overlap needs states[S, 2^n], rows[B] between 0 and S - 1, and angles[B, d].",
}


@compiled()
def all_finite(values: np.ndarray) -> bool:
    finite = True
    for value in values.flat:
        finite &= math.isfinite(value)
    return finite


def as_array(name: str, given: Any, dtype: np.dtype) -> np.ndarray:
    """`given` as a contiguous array of `dtype`, copied only if it must be."""
    array = np.asarray(given)
    if array.dtype is dtype and array.flags.c_contiguous:
        return array
    if not np.can_cast(array.dtype, dtype, "same_kind"):
        raise InputTypeError(f"{name} must be numbers that fit {dtype}, got {array.dtype}.")
    checks.require_memory(array.size * dtype.itemsize, f"A copy of {name}")
    return np.asarray(array, dtype, order="C")
