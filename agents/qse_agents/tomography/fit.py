"""Maximum likelihood, over all states or over an ansatz's family."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
from scipy.optimize import Bounds, minimize

from qse_agents.tomography.likelihood import Model, Tallies

_MOST_WHITE = 0.999
_MOST_FLIPS = 0.4
_SMOOTHING = 0.3  # White noise fills the likelihood's poles, which would trap a fit from afar.

# From coordinates to the model's vectors and angles, and a map of the gradient back to them.
Chart = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray | None, Callable]]


def refine(tallies: Tallies, start: Model, *, fit_noise: bool = True, rough: float = 0.02) -> Model:
    """Climb from `start` until no parameter is off by about `rough` standard errors."""
    ansatz, flips = tallies.ansatz, start.flips
    if start.angles is None:
        k, size, chart = 2 * ansatz.dimension - 2, 2 * start.vectors.size, _free(start.vectors)
    else:
        k, size, chart = ansatz.n_parameters, ansatz.n_angles, _family(tallies, start.angles)
    noise = np.array([start.white, *([] if flips is None else flips.ravel())])
    most = np.r_[_MOST_WHITE, np.full(len(noise) - 1, _MOST_FLIPS)]
    low, high = (0 * noise, most) if fit_noise else (noise, noise)
    # In these units the curvature is near 1 and the optimum about 1 away, as L-BFGS assumes.
    least = tallies.least_infidelity(k)
    unit = min(least, 0.1) ** 0.5
    weight = least / (k * unit**2)

    def model_at(x: np.ndarray) -> tuple[Model, Callable]:
        vectors, angles, back = chart(unit * x[:size])
        white, rest = unit * x[size], unit * x[size + 1 :].reshape(-1, 2)
        return Model(vectors, white, None if flips is None else rest, angles), back

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        model, back = model_at(x)
        value, by_vectors, by_noise = tallies.loss(model)
        return weight * value, weight * unit * np.concatenate([back(by_vectors), by_noise])

    free = np.full(size, np.inf)
    found = minimize(
        objective,
        np.concatenate([np.zeros(size), noise / unit]),
        jac=True,
        method="L-BFGS-B",
        bounds=Bounds(np.concatenate([-free, low / unit]), np.concatenate([free, high / unit])),
        options={"ftol": 0, "gtol": rough * weight**0.5, "maxfun": 300},
    )
    return replace(model_at(found.x)[0], loss=found.fun / weight)


def from_afar(tallies: Tallies, start: Model, *, fit_noise: bool = True) -> Model:
    """Fit from a poor `start`. Without `fit_noise` the state is pure."""
    near = refine(tallies, replace(start, white=_SMOOTHING), fit_noise=False, rough=1)
    return refine(tallies, replace(near, white=0.05 if fit_noise else 0.0), fit_noise=fit_noise)


def random_state(dimension: int, rng: np.random.Generator) -> Model:
    vector = rng.normal(size=(1, 2 * dimension))
    return Model((vector / np.linalg.norm(vector)).view(complex))


def likeliest(models: Iterable[Model]) -> Model:
    return min(models, key=lambda model: model.loss)


def _free(origin: np.ndarray) -> Chart:
    def chart(x: np.ndarray) -> tuple[np.ndarray, None, Callable]:
        raw = origin + x.view(complex).reshape(origin.shape)
        norm = np.vdot(raw, raw).real ** 0.5
        vectors = raw / norm

        def back(pull: np.ndarray) -> np.ndarray:
            return (pull - np.vdot(vectors, pull).real * vectors).ravel().view(float) / norm

        return vectors, None, back

    return chart


def _family(tallies: Tallies, origin: np.ndarray) -> Chart:
    speeds, directions = tallies.ansatz.metric(origin)
    axes = directions / np.hypot(speeds, 0.1)[:, None]

    def chart(x: np.ndarray) -> tuple[np.ndarray, np.ndarray, Callable]:
        angles = origin + x @ axes
        state, slopes = tallies.ansatz.tangents(angles[None])
        return state, angles, lambda pull: axes @ (slopes[0].view(float) @ pull[0].view(float))

    return chart
