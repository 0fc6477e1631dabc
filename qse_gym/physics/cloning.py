"""How good a pair of clones is: their cost, its bound, and the setting that comes nearest."""

import math
from typing import Any

import numpy as np
from numba.extending import register_jitable
from numpy.typing import ArrayLike, NDArray

from qse_gym.checks import real
from qse_gym.physics.cloner import IDEAL, OFFSETS, OPTIMUM_DEG, mean_fidelities

BOUND = (1 + 1 / math.sqrt(2)) / 2
_MAX_ASYMMETRY = 0.9


def checked_asymmetry(value: object) -> float:
    """`value`, if a cloner can have that asymmetry."""
    return real("asymmetry", value, -_MAX_ASYMMETRY, _MAX_ASYMMETRY)


@register_jitable
def measured_fidelity(successes: Any, coincidences: Any) -> Any:
    """Half a count is added to the successes and to the failures, so no counts give ½."""
    return (successes + 0.5) / (coincidences + 1)


def cost(fidelities: ArrayLike, asymmetry: float = 0.0) -> NDArray[np.float64]:
    """e1² + e2² + (e1 − e2)², with e1 = (1 + asymmetry)(1 − F1) and e2 = (1 − asymmetry)(1 − F2).

    Without asymmetry this is (1 − F1)² + (1 − F2)² + (F1 − F2)², for `fidelities[..., 2]`.
    """
    fidelities = np.asarray(fidelities, dtype=np.float64)
    return pair_cost(fidelities[..., 0], fidelities[..., 1], asymmetry)


@register_jitable
def pair_cost(f1: Any, f2: Any, asymmetry: float) -> Any:
    """`cost` of the two clones' fidelities, for compiled code too."""
    e1, e2 = (1 + asymmetry) * (1 - f1), (1 - asymmetry) * (1 - f2)
    return e1**2 + e2**2 + (e1 - e2) ** 2


def ideal_fidelities(asymmetry: float = 0.0) -> NDArray[np.float64]:
    """The point of least cost on the trade-off curve."""
    turn, span = np.pi / 4, np.pi / 4
    for _ in range(3):
        turns = turn + span * np.linspace(-1, 1, 201)
        curve = (1 + np.stack([np.cos(turns), np.sin(turns)], axis=-1)) / 2
        best = cost(curve, asymmetry).argmin()
        turn, span = turns[best], span / 100
    return curve[best]


def best_setting(
    device: ArrayLike = IDEAL, asymmetry: float = 0.0, n_angles: int = 3
) -> NDArray[np.float64]:
    """The φ, θ and ω of least cost on a known device; with two angles, ω stays at 45°."""
    from scipy.optimize import minimize

    device = np.asarray(device, dtype=np.float64)
    free = np.eye(3)[:n_angles]
    start = OPTIMUM_DEG - free.sum(0) * device[OFFSETS]
    stencil = 1e-4 * np.concatenate([np.zeros((1, 3)), free, -free])

    def value_and_slope(move: np.ndarray) -> tuple[float, np.ndarray]:
        fidelities = mean_fidelities(start + move @ free + stencil, device)
        values = 100 * cost(fidelities, asymmetry)  # So scaled, the first step is about a degree.
        return values[0], (values[1 : 1 + n_angles] - values[1 + n_angles :]) / 2e-4

    return start + minimize(value_and_slope, np.zeros(n_angles), jac=True).x @ free


def best_other_fidelity(fidelity: ArrayLike) -> NDArray[np.float64]:
    """The trade-off curve (2·F1 − 1)² + (2·F2 − 1)² = 1, solved for one fidelity."""
    shrink = np.clip(2 * np.asarray(fidelity, dtype=np.float64) - 1, 0, 1)
    return (1 + np.sqrt(1 - shrink**2)) / 2
