import pickle

import numpy as np
import pytest
from qiskit.circuit import ParameterVector, QuantumCircuit
from qiskit.circuit.library import pauli_feature_map, z_feature_map, zz_feature_map
from qiskit.quantum_info import Statevector
from qiskit_machine_learning.circuit.library import raw_feature_vector
from qiskit_machine_learning.kernels import FidelityStatevectorKernel
from sklearn.svm import SVC

from qse_gym.errors import QSEError
from qse_gym.kernels import QuantumKernel, feature_maps, gram, noise


def rows(m, d, seed=0):
    return np.random.default_rng(seed).uniform(-2, 2, (m, d))


def own_circuit():
    x = ParameterVector("x", 4)
    circuit = QuantumCircuit(3)
    circuit.ry(x[0], 0)
    circuit.u(x[1] * x[3], 0.3, x[2].sin(), 1)
    circuit.crx(x[2] + 1, 0, 2)
    circuit.cx(1, 2)
    return circuit


@pytest.mark.parametrize(
    ("feature_map", "options", "circuit"),
    [
        ("z", {}, z_feature_map(3)),
        ("ZZ", {}, zz_feature_map(8)),
        ("zz", {"reps": 3, "entanglement": "linear"}, zz_feature_map(4, 3, "linear")),
        (["Y", "ZY", "XX"], {}, pauli_feature_map(3, paulis=["Y", "ZY", "XX"])),
        (["Z", "XYZ", "YIZ"], {}, pauli_feature_map(4, paulis=["Z", "XYZ", "YIZ"])),
        (["Y", "ZXYZ"], {}, pauli_feature_map(5, paulis=["Y", "ZXYZ"])),
        (zz_feature_map(4), {}, zz_feature_map(4)),
        (own_circuit(), {}, own_circuit()),
    ],
)
def test_matches_qiskit_machine_learning(feature_map, options, circuit):
    x, y = rows(6, circuit.num_parameters), rows(4, circuit.num_parameters, seed=1)
    peer = FidelityStatevectorKernel(feature_map=circuit)
    kernel = QuantumKernel(feature_map, bandwidth=0.7, **options)
    np.testing.assert_allclose(kernel(x), peer.evaluate(0.7 * x), rtol=0, atol=1e-10)
    np.testing.assert_allclose(kernel(x, y), peer.evaluate(0.7 * x, 0.7 * y), rtol=0, atol=1e-10)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(kernel))(x), kernel(x))


@pytest.mark.parametrize("feature_map", ["amplitude", raw_feature_vector(4), raw_feature_vector])
def test_amplitude_encoding_gives_squared_cosines(feature_map):
    kernel = QuantumKernel(feature_map)
    assert kernel([[1, 0, 0, 0], [0.6, 0.8, 0, 0]])[0, 1] == pytest.approx(0.36)
    x, peer = rows(5, 4), FidelityStatevectorKernel(feature_map=raw_feature_vector(4))
    np.testing.assert_allclose(kernel(x), peer.evaluate(x), atol=1e-10)


@pytest.mark.parametrize("n_features", [1, 2, 3, 8, 13])
def test_the_amplitude_circuit_prepares_the_padded_row(n_features):
    encoder, row = feature_maps.AmplitudeEncoder(n_features), rows(1, n_features)
    circuit = encoder.circuit.to_qiskit().assign_parameters(encoder.angles(row)[0])
    padded = np.pad(row[0], (0, 2**encoder.n_qubits - n_features))
    np.testing.assert_allclose(Statevector(circuit), padded / np.linalg.norm(row), atol=1e-12)


def test_one_layer_z_map_is_a_product_of_cosines():
    x = rows(9, 5)
    expected = (np.cos(x[:, None] - x) ** 2).prod(axis=2)
    np.testing.assert_allclose(QuantumKernel("z", reps=1)(x), expected, atol=1e-12)


@pytest.mark.parametrize("m", [1, 7, 8, 9, 30])
def test_tiles_cover_the_matrix_on_numpy_and_torch(m, monkeypatch):
    monkeypatch.setattr(gram, "BLOCK", 8)
    monkeypatch.setattr(gram, "TORCH_BLOCK", 50)
    a, b = rows(m, 8).view(complex), rows(19, 8, seed=1).view(complex)
    for right in (None, b):
        expected = np.abs(a.conj() @ (a if right is None else right).T) ** 2
        np.testing.assert_allclose(gram.fidelities(a, right), expected, atol=1e-10)
        np.testing.assert_allclose(gram.torch_fidelities(a, right, "cpu"), expected, atol=1e-10)


def test_serves_as_the_kernel_of_a_plain_svc():
    x = rows(60, 2)
    model = SVC(kernel=QuantumKernel("z", 0.3)).fit(x[:40], x[:40, 0] > 0)
    assert model.score(x[40:], x[40:, 0] > 0) >= 0.9


def test_natural_bandwidth_follows_the_formula_of_the_z_map():
    x = 50 * rows(100, 6)  # 1 - k = b² |x - y|², whose mean is 2 b² Σ var.
    natural = QuantumKernel("z", reps=1).natural_bandwidth(x)
    assert natural == pytest.approx(x.var(axis=0).sum() ** -0.5, rel=1e-4)
    assert QuantumKernel().natural_bandwidth(np.ones((5, 2))) == 1


@pytest.mark.parametrize("options", [{"shots": 200}, {"runs": 20}])
def test_noisy_matrix_is_psd_near_the_truth_and_seeded(options):
    x = rows(40, 2)
    exact, kernel = QuantumKernel("zz", 0.2)(x), QuantumKernel("zz", 0.2, seed=1, **options)
    noisy = kernel(x, x.copy())
    np.testing.assert_allclose(noisy, noisy.T, atol=1e-12)
    assert np.linalg.eigvalsh(noisy).min() > -1e-10
    assert 1e-3 < np.abs(noisy - exact).mean() < 0.06
    np.testing.assert_array_equal(noisy, QuantumKernel("zz", 0.2, seed=1, **options)(x))


def test_every_pair_is_charged_once():
    kernel = QuantumKernel(shots=100, seed=0)
    kernel(rows(10, 2))
    kernel(rows(3, 2, seed=1), rows(10, 2))
    assert kernel.shots_used == 100 * (45 + 30)


@pytest.mark.parametrize("fidelity", [0.0, 0.3, 0.9, 0.99, 1.0])
def test_capped_geometric_counts_match_a_shot_by_shot_experiment(fidelity):
    rng, n, shots, runs = np.random.default_rng(0), 20_000, 40, 3
    failures = (rng.random((n, shots)) >= fidelity).cumsum(axis=1)
    expected = np.minimum((failures < runs).sum(axis=1) + 1, shots).mean()
    estimates, spent = noise.estimate(np.full(n, fidelity), shots, runs, rng)
    assert estimates.mean() == pytest.approx(fidelity, abs=0.008)
    assert spent / n == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: QuantumKernel("zzz"), "Did you mean 'zz'"),
        (lambda: QuantumKernel(["ZQ"]), "not a Pauli string"),
        (lambda: QuantumKernel(3), "feature_map must be"),
        (lambda: QuantumKernel(bandwidth=0), "positive"),
        (lambda: QuantumKernel(runs=1), "at least 2"),
        (lambda: QuantumKernel()([[np.nan, 1]]), "NaN"),
        (lambda: QuantumKernel()(rows(2, 2), rows(2, 3)), "Y has 3"),
        (lambda: QuantumKernel()(rows(2, 30)), "PCA"),
        (lambda: QuantumKernel()(np.zeros((10**6, 1))), "GB of memory"),
        (lambda: QuantumKernel(own_circuit())(rows(2, 3)), "4 parameters"),
        (lambda: QuantumKernel()([[1, 2], [3]]), "rows of one length"),
        (lambda: QuantumKernel()([["a"]]), "real numbers"),
        (lambda: QuantumKernel(seed=-1), "seed"),
        (lambda: QuantumKernel(abs)(rows(2, 3)), "must give a circuit"),
        (lambda: QuantumKernel("amplitude")([[0, 0], [1, 0]]), "row of zeros"),
    ],
)
def test_bad_input_names_the_cause(call, cause):
    with pytest.raises(QSEError, match=cause):
        call()
