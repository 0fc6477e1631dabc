from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import minimize

from qse_gym import cloner_coincidences
from qse_gym.physics import cloner, cloning
from qse_gym.physics.optics import output_distribution, patterns

REFERENCE = Path(__file__).parents[1] / "data" / "cloner_reference.csv"


def test_reference_probabilities():
    table = np.genfromtxt(REFERENCE, delimiter=",", skip_header=1)
    ours = cloner_coincidences(*table[:, :5].T, convention="equation")
    np.testing.assert_allclose(ours, table[:, 5:9], rtol=0, atol=1e-12)


def test_lab_convention_and_broadcasting():
    rng = np.random.default_rng(0)
    phi, theta, omega = rng.uniform(-400, 400, (3, 5, 1))
    eta = rng.uniform(0, 360, 7)
    lab = cloner_coincidences(phi, theta, omega, eta, 0.9)
    assert lab.shape == (5, 7, 4)
    expected = cloner_coincidences(phi, 90 - theta, 45 - omega, eta, 0.9, "equation")
    np.testing.assert_allclose(lab, expected, atol=1e-13)
    assert cloner_coincidences([], 1, 2, 3).shape == (0, 4)


def test_the_optimum_holds_for_every_phase():
    p = cloner_coincidences(*cloner.OPTIMUM_DEG, np.arange(0, 360, 7))
    np.testing.assert_allclose(p.sum(-1), 1 / 3, atol=1e-14)
    np.testing.assert_allclose(3 * (p[:, :1] + p[:, 1:3]), (1 + 2**-0.5) / 2, atol=1e-14)


def test_no_setting_beats_the_bound_or_the_trade_off_curve():
    angles = np.random.default_rng(0).uniform(0, 180, (100_000, 3))
    fidelities = cloner.mean_fidelities(angles)
    assert ((2 * fidelities - 1) ** 2).sum(-1).max() < 1 + 1e-9
    for start in angles[np.argsort(-fidelities.min(-1))[:3]]:
        best = minimize(lambda x: -cloner.mean_fidelities(x).min(), start, method="Nelder-Mead")
        assert cloning.BOUND - 1e-4 < -best.fun < cloning.BOUND + 1e-12


def through_general_optics(angles, eta, device):
    """The same device as a 4×4 matrix from (ancilla, -, signal, -) to the four detectors."""
    phi, theta, omega = np.radians(2 * (angles + device[cloner.OFFSETS]))
    theta, omega = np.pi - theta, np.pi / 2 - omega
    gate = np.zeros((4, 4))
    for pair, turn in (([0, 2], phi), ([1, 3], theta)):
        gate[np.ix_(pair, pair)] = [[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]]
    turn, lag = np.exp(1j * np.radians([eta, device[cloner.PHASE]]))
    prepare = np.zeros((4, 4), dtype=complex)
    prepare[:2, 0], prepare[2:, 2] = (np.cos(omega), np.sin(omega)), np.array([1, turn]) / 2**0.5
    analyse = np.kron(np.eye(2), np.array([[1, 1 / turn], [1, -1 / turn]]) / 2**0.5)
    lose = np.diag(np.sqrt(device[cloner.TRANSMISSION]) * [1, lag, 1, lag])
    matrix = np.diag(np.sqrt(device[cloner.EFFICIENCY])) @ analyse @ lose @ gate @ prepare
    p = output_distribution(matrix, (1, 0, 1, 0), device[cloner.VISIBILITY])
    coincident = patterns(4, 2)[:, :2].sum(-1) == 1
    return (1 - device[cloner.DARK]) * p[coincident] + device[cloner.DARK] / 4


@pytest.mark.parametrize("seed", range(5))
def test_a_faulty_device_matches_its_scattering_matrix(seed):
    rng = np.random.default_rng(seed)
    angles, device = rng.uniform(0, 90, 3), rng.uniform(0.3, 1, len(cloner.IDEAL))
    device[cloner.PHASE] = 25
    etas = np.arange(0, 360, 5)
    waves = np.stack([etas * 0 + 1, np.cos(np.radians(etas)), np.sin(np.radians(etas))], -1)
    expected = [through_general_optics(angles, eta, device) for eta in etas]
    np.testing.assert_allclose(waves @ cloner.harmonics(angles, device), expected, atol=1e-13)

    optics = device.copy()
    optics[cloner.EFFICIENCY], optics[cloner.DARK] = 1, 0
    p = waves @ cloner.harmonics(angles, optics)
    mean = ((p[:, :1] + p[:, 1:3]) / p.sum(-1, keepdims=True)).mean(0)
    np.testing.assert_allclose(cloner.mean_fidelities(angles, device), mean, atol=1e-6)


def test_settings_without_coincidences_have_fidelity_one_half():
    blocked = [[22.5, 22.5, 22.5], [22.5, 67.5, 22.5], [22.5, 0, 0]]
    assert np.isfinite(cloner.mean_fidelities(blocked)).all()
    dark = cloner.IDEAL.copy()
    dark[cloner.TRANSMISSION] = 0
    assert cloner.mean_fidelities(cloner.OPTIMUM_DEG, dark).tolist() == [0.5, 0.5]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"eta_deg": np.nan}, "finite"),
        ({"eta_deg": [0, np.inf]}, "finite"),
        ({"eta_deg": 0, "visibility": 1.1}, "between 0 and 1"),
        ({"eta_deg": 0, "convention": "Lab"}, "Did you mean 'lab'"),
    ],
)
def test_bad_input_is_refused(keywords, message):
    with pytest.raises(ValueError, match=message):
        cloner_coincidences(1, 2, 3, **keywords)


def test_plain_numbers_give_what_arrays_give():
    table = np.genfromtxt(REFERENCE, delimiter=",", skip_header=1)
    for row in table.tolist():
        ours = cloner_coincidences(*row[:5], convention="equation")
        np.testing.assert_allclose(ours, row[5:9], rtol=0, atol=1e-12)
    batch = cloner_coincidences([31], 14, 45, 70)
    assert cloner_coincidences(31, 14, 45, 70) == pytest.approx(batch[0])
    with pytest.raises(ValueError, match="finite"):
        cloner_coincidences(float("nan"), 14, 45, 70)
    with pytest.raises(ValueError, match="visibility"):
        cloner_coincidences(31, 14, 45, 70, 1.5)
