"""On f = x·Ax/2, whose constants are the eigenvalues of A."""

import numpy as np
import pytest
from scipy.linalg import sqrtm

from qse_agents.study import diagnostics

AXES = np.linalg.qr(np.random.default_rng(0).normal(size=(4, 4)))[0]
A = AXES @ np.diag([0.5, 2, 3, 4]) @ AXES.T


def quadratic(x):
    return np.einsum("ki,ij,kj->k", x, A, x) / 2


def test_gradient_descent_falls_at_the_rate_that_both_constants_predict():
    step, path = 0.01, [AXES.sum(axis=1)]
    for _ in range(1000):
        path.append(path[-1] - step * A @ path[-1])
    path = np.array(path[400:])
    losses, slopes = quadratic(path), diagnostics.gradients(quadratic, path)
    np.testing.assert_allclose(slopes, path @ A, atol=1e-9)
    assert diagnostics.pl_constant(losses + 3, slopes, 3) == pytest.approx(0.5)
    assert diagnostics.flow_time(path, slopes) == pytest.approx(600 * step)
    rate = diagnostics.empirical_rate(np.arange(601), losses + 3, 3)
    assert rate == pytest.approx(-2 * np.log(1 - 0.5 * step), rel=1e-4)


def test_smoothing_keeps_a_quadratic_and_flattens_a_cosine():
    rng = np.random.default_rng(1)
    hessian = diagnostics.smoothed_hessian(quadratic, np.ones(4), 0.7, rng)
    np.testing.assert_allclose(hessian, A, atol=1e-8)
    hessian = diagnostics.smoothed_hessian(lambda x: -np.cos(x[:, 0]), [0], 0.8, rng, 20_000)
    assert hessian.item() == pytest.approx(np.exp(-0.32), rel=0.02)


def test_es_gradient_noise_matches_the_formula():
    rng, centre, sigma = np.random.default_rng(2), np.ones(4), 0.3
    signal = np.sum((A @ centre) ** 2)
    samples = diagnostics.es_gradient_samples(quadratic, centre, sigma, rng, 100_000, True)
    assert diagnostics.gradient_variance(samples) == pytest.approx((5 * signal, signal), rel=0.03)
    samples = diagnostics.es_gradient_samples(lambda x: np.full(len(x), 2), centre, sigma, rng)
    assert diagnostics.gradient_variance(samples).variance == pytest.approx(16 / sigma**2, rel=0.05)


def test_wasserstein_distance():
    assert diagnostics.wasserstein_distance([3, 0], 8, [0, 0]) == pytest.approx(5)
    other = np.array([1.0, 2, 0.1, 5])
    cross = sqrtm(sqrtm(A) @ np.diag(other) @ sqrtm(A))
    expected = np.sqrt(4 + np.trace(A + np.diag(other) - 2 * cross))
    distance = diagnostics.wasserstein_distance(np.ones(4), A, np.zeros(4), other)
    assert distance == pytest.approx(expected)


def test_a_loss_below_its_minimum_is_refused():
    with pytest.raises(ValueError, match="above the minimum"):
        diagnostics.empirical_rate([0, 1], [1, 0])
