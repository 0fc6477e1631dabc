import itertools
import math

import numpy as np
import perceval as pcvl
import pytest
from scipy.stats import unitary_group

from qse_gym.physics.mesh import mesh_cells, mesh_unitary
from qse_gym.physics.optics import output_distribution, pattern_probability, patterns
from qse_gym.physics.permanent import permanent


@pytest.mark.parametrize("n", range(8))
def test_permanent_is_the_sum_over_permutations(n):
    rng = np.random.default_rng(n)
    a = rng.normal(size=(2, 3, n, n)) + 1j * rng.normal(size=(2, 3, n, n))
    orders = np.array(list(itertools.permutations(range(n))), dtype=int)
    np.testing.assert_allclose(permanent(a), a[..., range(n), orders].prod(-1).sum(-1), rtol=1e-11)


@pytest.mark.parametrize("n", [8, 9, 13, 18])
def test_permanent_of_an_outer_product(n):
    u, v = np.exp(2j * np.pi * np.random.default_rng(n).random((2, n)))
    expected = math.factorial(n) * u.prod() * v.prod()
    assert permanent(np.outer(u, v).T) == pytest.approx(expected, rel=1e-11)


def perceval_mesh(phases, m):
    circuit = pcvl.Circuit(m)
    for mode, (theta, phi) in zip(mesh_cells(m), phases.reshape(-1, 2), strict=True):
        for phase in (phi, theta):
            circuit.add(mode, pcvl.PS(phase)).add(mode, pcvl.BS())
    return circuit


@pytest.mark.parametrize(
    "inputs", [(1, 0), (0, 1, 1), (2, 0, 1, 0), (1, 1, 0, 1, 1), (1, 1, 1, 0, 1, 1), (3, 0, 2)]
)
def test_random_meshes_match_perceval(inputs):
    m = len(inputs)
    phases = np.random.default_rng(m).uniform(0, 2 * np.pi, m * (m - 1))
    backend = pcvl.BackendFactory.get_backend("SLOS")
    backend.set_circuit(perceval_mesh(phases, m))
    backend.set_input_state(pcvl.BasicState(inputs))
    outputs = patterns(m, sum(inputs)).tolist()
    expected = [backend.probability(pcvl.BasicState(output)) for output in outputs]
    unitary = mesh_unitary(phases, m)
    np.testing.assert_allclose(output_distribution(unitary, inputs), expected, rtol=0, atol=1e-12)
    by_permanent = [pattern_probability(unitary, inputs, output) for output in outputs]
    np.testing.assert_allclose(by_permanent, expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("visibility", [0.0, 0.7])
def test_partly_distinguishable_photons_match_perceval(visibility):
    inputs, unitary = (1, 0, 1, 1), unitary_group.rvs(4, random_state=1)
    noise = pcvl.NoiseModel(indistinguishability=visibility)
    processor = pcvl.Processor("SLOS", pcvl.Unitary(pcvl.Matrix(unitary)), noise=noise)
    processor.min_detected_photons_filter(3)
    processor.with_input(pcvl.BasicState(inputs))
    results = processor.probs(precision=0)["results"]
    expected = [results[pcvl.BasicState(output)] for output in patterns(4, 3).tolist()]
    ours = output_distribution(unitary, inputs, visibility)
    np.testing.assert_allclose(ours, expected, rtol=0, atol=1e-12)


def test_hong_ou_mandel_dip():
    splitter = np.array([[1, 1j], [1j, 1]]) / np.sqrt(2)
    assert patterns(2, 2).tolist() == [[2, 0], [1, 1], [0, 2]]
    np.testing.assert_allclose(output_distribution(splitter, (1, 1), 0.8), [0.45, 0.1, 0.45])


def test_batches_keep_their_shape_and_sum_to_one():
    unitaries = mesh_unitary(np.random.default_rng(0).normal(size=(2, 3, 20)), 5)
    distribution = output_distribution(unitaries, (2, 1, 0, 0, 1), 0.6)
    np.testing.assert_allclose(distribution.sum(-1), np.ones((2, 3)))
    alone = output_distribution(unitaries[1, 2], (2, 1, 0, 0, 1), 0.6)
    np.testing.assert_array_equal(distribution[1, 2], alone)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: permanent(np.ones((2, 3))), "square"),
        (lambda: permanent(np.ones((60, 60))), "past the limit"),
        (lambda: patterns(30, 15), "past the limit"),
        (lambda: output_distribution(np.eye(3), (1, 1)), "each of 3 modes"),
        (lambda: output_distribution(np.eye(2), (1, -1)), "at least 0"),
        (lambda: pattern_probability(np.eye(2), (1, 1), (1, 0)), "2 photons go in"),
        (lambda: mesh_unitary(np.zeros(5), 3), "takes 6 phases"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
