"""The Polyak-Łojasiewicz constant of a noisy loss over many weights, along a path of training.

A whole gradient would take two evaluations for each weight. So the slope is measured in a plane
that holds most of it: that of the optimiser's running mean of its gradients, and of its next move.
A slope in a plane is at most the whole slope, and so the constant errs on the low side.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from qse_agents.study import diagnostics

FALL = 10  # The fit ends where the loss is this many times closer to its least value.
STEP = 0.1  # Of a central difference, as a distance between weights. A shorter one drowns in noise.

NoisyLoss = Callable[[np.ndarray], np.ndarray]  # weights[P] -> [M], on the same M instances


def along_training(
    loss: NoisyLoss, times: Any, path: np.ndarray, hints: np.ndarray, step: float = STEP
) -> dict[str, Any]:
    """The constant, the rate that it predicts and the measured rate, for a unit of `times`.

    Args:
        loss: Its least value is taken to be the least on the path.
        times: [K], rising.
        path: [K, P] weights at those times.
        hints: [K, P] rough gradients there, of any length and sign.
        step: Of a central difference.

    Returns:
        "times" and "gaps" of the path; "ratios", |∇L|²/2(L - L*) at each point of the fit, and
        "noise", what the scatter of the instances adds to each; "constant", the least of the
        ratios; and the rates "predicted" and "measured". The last three are None if the loss never
        fell.
    """
    times, losses = np.asarray(times, float), np.array([loss(point).mean() for point in path])
    gaps = losses - losses.min()
    end = int(np.argmax(gaps <= gaps[0] / FALL))
    result = {"times": times.tolist(), "gaps": gaps.tolist(), "ratios": [], "noise": []}
    if not end:
        return result | dict.fromkeys(("constant", "predicted", "measured"))
    planes = [_plane(hints[k], path[k + 1] - path[k]) for k in range(end)]
    found = [_slope(loss, path[k], plane, step) for k, plane in enumerate(planes)]
    slopes, noise = (np.array(part) for part in zip(*found, strict=True))
    constant = diagnostics.pl_constant(gaps[:end], slopes)
    # The points lie too far apart to project a move on a slope. But gradient flow takes the time
    # ΔL/|∇L|² to gain ΔL.
    squares = np.square(slopes).sum(axis=1)
    between = (squares + np.append(squares[1:], squares[-1])) / 2
    flow = -np.diff(np.minimum.accumulate(gaps[: end + 1])) @ (1 / between.clip(1e-300))
    falls = np.log(gaps[: end + 1].clip(gaps[0] / FALL**2))
    even = np.linspace(times[0], times[end], 100)  # So that the dense early points weigh no more.
    return result | {
        "ratios": (squares / (2 * gaps[:end])).tolist(),
        "noise": (noise / (2 * gaps[:end])).tolist(),
        "constant": constant,
        "predicted": float(2 * constant * flow / (times[end] - times[0])),
        "measured": diagnostics.empirical_rate(
            even, np.exp(np.interp(even, times[: end + 1], falls))
        ),
    }


def _plane(*directions: np.ndarray) -> np.ndarray:
    """Orthonormal rows that span `directions`."""
    units = [each / np.linalg.norm(each) for each in directions if each.any()]
    _, sizes, rows = np.linalg.svd(np.reshape(units, (-1, len(directions[0]))), False)
    return rows[sizes > 1e-6]


def _slope(
    loss: NoisyLoss, point: np.ndarray, plane: np.ndarray, step: float
) -> tuple[np.ndarray, float]:
    """The gradient's part in `plane`, and the summed variance of its entries."""
    slope, variance = np.zeros(len(point)), 0.0
    for row in plane:
        rises = (loss(point + step * row) - loss(point - step * row)) / (2 * step)
        slope, variance = slope + rises.mean() * row, variance + rises.var() / len(rises)
    return slope, float(variance)
