import numpy as np
import pytest
import torch

from qse_agents.study.diagnostics.weights import along_training


def descend(gradient, start, step, count):
    path = [np.asarray(start, float)]
    for _ in range(count):
        path.append(path[-1] - step * gradient(path[-1]))
    return np.array(path)


def test_a_quadratic_gives_its_least_curvature_and_the_rate_of_descent():
    curvatures = np.linspace(0.5, 8, 50)
    path = descend(lambda x: curvatures * x, np.ones(50), 0.02, 1600)[600::20]

    def loss(x):
        return np.array([x @ (curvatures * x) / 2])

    found = along_training(loss, 20 * np.arange(len(path)), path, curvatures * path)
    assert found["constant"] == pytest.approx(0.5, rel=0.02)
    assert found["measured"] == pytest.approx(-2 * np.log(1 - 0.02 * 0.5), rel=0.02)
    assert found["predicted"] == pytest.approx(found["measured"], rel=0.12)


def test_a_loss_that_is_not_convex_gives_its_known_constant():
    # Karimi, Nutini and Schmidt's example. Its flattest point, near x = 2.2, lies on the path.
    def gradient(x):
        return 2 * x + 3 * np.sin(2 * x)

    def loss(x):
        return x**2 + 3 * np.sin(x) ** 2

    grid = np.linspace(0.01, 10, 10**5)
    exact = np.min(gradient(grid) ** 2 / (2 * loss(grid)))
    path = descend(gradient, [3.0], 0.01, 400)
    found = along_training(loss, range(401), path, np.zeros_like(path), step=1e-4)
    assert found["constant"] == pytest.approx(exact, rel=0.005)
    assert found["predicted"] < found["measured"]


@pytest.mark.parametrize("seed", range(4))
def test_adam_on_a_noisy_loss_of_many_weights_gives_most_of_the_constant(seed):
    rng, size, constant = np.random.default_rng(seed), 2000, 3.0
    weights = torch.tensor(rng.normal(0, 0.03, size), requires_grad=True)
    adam, path, hints = torch.optim.Adam([weights], 5e-4), [], []
    for _ in range(300):
        path.append(weights.detach().numpy().copy())
        weights.grad = constant * weights.detach() + torch.tensor(rng.normal(0, 0.05, size))
        adam.step()
        hints.append(adam.state[weights]["exp_avg"].numpy().copy())

    def loss(x):  # Isotropic, so that the constant is the same everywhere.
        return constant * x @ x / 2 + rng.normal(0, 0.05, 64)

    times = [0, 1, 2, 3, 5, 8, 12, 18, 27, 41, 62, 93, 140, 210, 299]
    found = along_training(loss, times, np.array(path)[times], np.array(hints)[times])
    assert 0.6 * constant < found["constant"] < 1.05 * constant
    assert max(found["noise"]) < 0.01 * constant


def test_a_loss_that_never_falls_has_no_constant():
    path = np.arange(6.0).reshape(3, 2)
    found = along_training(lambda x: x[:1], range(3), path, path)
    assert found["gaps"] == [0, 2, 4] and found["constant"] is found["measured"] is None
