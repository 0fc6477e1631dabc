"""The differentiable forms against the tasks themselves, and the policies trained on them."""

import numpy as np
import pytest
import torch

from qse_agents import calibrate, evaluate, make_agent, train
from qse_agents.policies.amortised import plates, schedule
from qse_agents.policies.amortised.forms import PhaseForm, StateForm
from qse_agents.policies.amortised.frames import frame_of
from qse_gym.envs.core import Episodes
from qse_gym.physics import cloner

NOISE = {"depolarising": 0.1, "readout": (0.02, 0.07)}


def episodes(name, size=16, **keywords):
    core = Episodes(f"QSE-{name}-v0", size, **keywords)
    core.seed(5)
    return core


def walk(form, frame, stages):
    """The form's instances and the player's estimates, after each of some random moves."""
    rng, hidden, estimates = np.random.default_rng(0), form.begin(), frame.begin(form.core.size)
    for stage in stages:
        yield stage, hidden, estimates
        moves = rng.normal(size=form.core.size)
        hidden = form.moved(hidden, stage, form.tensor(moves)[:, None])
        estimates = frame.turned(estimates, stage.direction, moves)


@pytest.mark.parametrize(
    ("name", "noise"),
    [("Qubit", NOISE), ("Pair", {"depolarising": 0.1}), ("Scrambled", NOISE), ("Dicke", None)],
)
def test_a_state_form_has_the_chances_and_errors_of_its_task(name, noise):
    core = episodes(name, noise=noise)
    form, frame, task = StateForm(core, 0.2, noise, "cpu"), frame_of(core.brief), core.task
    for stage, hidden, estimates in walk(form, frame, schedule.sweeps(50, frame.directions, 1, 1)):
        probes = (frame.probes(estimates, stage, side) for side in stage.sides)
        real = [task.device.success(task.targets, core.rows, angles) for angles in probes]
        np.testing.assert_allclose(form.chances(hidden, stage).T, real, atol=1e-5)
        errors = task.error(core.rows, frame.angles(estimates))
        np.testing.assert_allclose(form.errors(hidden), errors, atol=1e-5)


def test_a_state_form_probes_as_narrowly_as_the_player_late_in_an_episode():
    core = episodes("Pair", shots=10**7)
    form, frame, task = StateForm(core, 0.2, None, "cpu"), frame_of(core.brief), core.task
    for stage, hidden, estimates in walk(form, frame, frame.stages(core.brief, 0.2)[-6:]):
        assert stage.radius < schedule.RADIUS / 2
        probes = (frame.probes(estimates, stage, side) for side in stage.sides)
        real = [task.device.success(task.targets, core.rows, angles) for angles in probes]
        np.testing.assert_allclose(form.chances(hidden, stage).T, real, atol=1e-5)


def test_the_phase_form_has_the_chances_and_errors_of_its_task():
    core = episodes("Heisenberg", dephasing=0.05)
    form, frame = PhaseForm(core, 0.3, None, "cpu"), frame_of(core.brief)
    for stage, hidden, estimates in walk(form, frame, schedule.ladder(200, 0.3, 0.95)):
        control = frame.probes(estimates, stage, stage.sides[0])
        real = core.brief.model.success(core.task.targets, control, stage.passes)
        np.testing.assert_allclose(form.chances(hidden, stage), real, atol=1e-4)
        errors = core.task.error(core.rows, frame.angles(estimates))
        np.testing.assert_allclose(form.errors(hidden), errors, atol=1e-4)
    assert stage.used == 200 and max(s.passes for s in schedule.ladder(200, 0.3, 0.95)) == 9


@pytest.mark.parametrize("d", [2, 3])
def test_the_cloner_in_torch_is_the_cloner(d):
    core, rng = episodes("FaultyCloner", n_angles=d, visibility=0.8), np.random.default_rng(0)
    core.reset(core.rows)
    degrees = cloner.OPTIMUM_DEG + rng.uniform(-8, 8, (16, 3)) * (np.arange(3) < d)
    devices, phases = core.task.targets, rng.uniform(0, 7, (16, 1))
    ours = torch.tensor(np.radians(degrees[:, :d])), torch.tensor(devices)
    mean, with_cos, with_sin = cloner.harmonics(degrees, devices).swapaxes(0, 1)
    real = mean + with_cos * np.cos(phases) + with_sin * np.sin(phases)
    np.testing.assert_allclose(plates.detected(*ours, torch.tensor(phases[:, 0])), real, atol=1e-9)
    real = cloner.mean_fidelities(degrees, devices)
    np.testing.assert_allclose(plates.fidelities(*ours), real, atol=3e-4)


@pytest.mark.parametrize(("name", "shots"), [("Track", 8000), ("Noisy", 2000)])
def test_a_policy_scores_alike_on_the_form_and_on_the_task(name, shots):
    core, env_id = episodes(name, 256, shots=shots), f"QSE-{name}-v0"
    network = make_agent("amortised").fitted(env_id, core.brief, {}).policy.network.float()
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        trace = StateForm(core, 0.3, None, "cpu").play(network)
    means, shares = trace.errors.mean(1).numpy(), np.diff(trace.costs, prepend=0) / shots
    real = evaluate(env_id, "amortised", episodes=256, shots=shots).errors.mean()
    assert (shares @ means if name == "Track" else means[-1]) == pytest.approx(real, rel=0.12)


@pytest.mark.parametrize("budget", [1, 2, 15, 301, 10**7, 10**12])
def test_a_schedule_spends_its_budget_in_few_stages(budget):
    for stages in schedule.sweeps(budget, 7, 0.3, np.inf), schedule.ladder(budget, 0.14, 1):
        spent = sum(stage.shots * stage.passes * len(stage.sides) for stage in stages)
        assert budget - 1 <= spent <= budget and len(stages) < 3000


@pytest.mark.parametrize(
    ("name", "steps", "gain"), [("Qubit", 1e5, 1.3), ("FaultyCloner", 2e4, 1.3)]
)
def test_training_lowers_the_error_on_the_task_itself(name, steps, gain, tmp_path):
    options = {"n_envs": 128, "curve_points": 1, "conditions": []}
    first, last = train(
        "amortised", f"QSE-{name}-v0", out=tmp_path, steps=steps, options=options
    ).curve
    assert first["steps"] == 0 and last["mean_error"] < first["mean_error"] / gain


@pytest.mark.parametrize(
    ("name", "keywords", "limit"),
    [
        ("GHZ", {"shots": 10**7, "noise": {"readout": 0.05, "depolarising": 0.05}}, 49 / 4e7),
        ("Qubit", {"shots": 10**6}, 1e-6),
        ("Heisenberg", {"shots": 10**4}, (np.pi / 1e4) ** 2),
    ],
)
def test_the_shipped_filters_stay_near_the_limit_far_past_their_budget(name, keywords, limit):
    assert evaluate(f"QSE-{name}-v0", "amortised", episodes=32, **keywords).median < 3 * limit


def test_it_calibrates_an_apparatus():
    rng, hidden = np.random.default_rng(0), np.array([0.6, 0.8j])

    def fidelity(angles):
        return episodes("Qubit").brief.model.simulator.success_probability(hidden, angles)[0]

    def apparatus(angles, shots):
        return (successes := rng.binomial(shots, fidelity(angles))), shots - successes

    run = calibrate("QSE-Qubit-v0", apparatus, "amortised", shots=2000)
    assert run.shots_used == 2000 and 1 - fidelity(run.angles) < 5 / 2000


@pytest.mark.parametrize(
    ("name", "keywords", "cause"),
    [
        ("Haar", {"n_qubits": 3}, "ansatz='local'"),
        ("Phase", {}, "no phase task"),
        ("Qubit", {"absolute": False, "shots_per_step": 1}, "absolute=True"),
        ("FewShot", {"noise": {"drift": 1e-4}}, "depolarising and readout"),
    ],
)
def test_training_refuses_what_no_form_holds(name, keywords, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        train("amortised", f"QSE-{name}-v0", out=tmp_path / "out", **keywords)
    assert not (tmp_path / "out").exists()
