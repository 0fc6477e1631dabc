import json

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3.common.callbacks import BaseCallback

from qse_agents import curricula
from qse_agents.curricula import niches
from qse_agents.curricula.generator import StateGenerator
from qse_agents.policies.stored import WEIGHTS

TASK = {"n_qubits": 2, "shots": 400}
SMALL = {"n_envs": 8, "n_steps": 16, "batch_size": 128, "n_epochs": 1, "curve_points": 1}
ADVERSARY = {"rounds": 3, "probes": 4, "fit_steps": 3}
POET = {"generations": 2, "children": 2, "episodes": 2, "workers": 0}


def run(name, out, own, algorithm="ppo", **more):
    options = SMALL | {"curriculum": own}
    keywords = TASK | {"steps": 512} | more
    return curricula.train(
        algorithm, "QSE-GHZ-v0", curriculum=name, out=out, options=options, **keywords
    )


def stop_after(limit):
    seen = []

    def progress(steps):
        seen.append(steps)
        if sum(seen) >= limit:
            raise KeyboardInterrupt

    return progress


def log(folder):
    return json.loads((folder / "curriculum.json").read_text())


def test_the_generator_seeks_regret_and_the_discriminator_holds_it_back():
    def tilts(states):  # The polar angle on the Bloch sphere.
        return 2 * np.arccos(abs(states[:, 0]).clip(0, 1))

    angles = np.random.default_rng(0).uniform(0, 0.8, 512)
    family, found = np.stack([np.cos(angles / 2), np.sin(angles / 2)], 1), []
    for closeness in (0.5, 0):
        torch.manual_seed(0)
        generator = StateGenerator(family, closeness)
        generator.fit(torch.tensor(family), torch.tensor(3 * angles).float(), 100)
        found.append(tilts(generator.propose(256)))
    held, free = found
    assert held.mean() > 0.5 and np.median(held) < 0.85 and np.median(free) > 1.2


def test_the_adversary_feeds_training_and_resumes(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        run("adversarial", tmp_path, ADVERSARY, progress=stop_after(256))
    with pytest.raises(FileExistsError, match="--curriculum adversarial"):
        run("adversarial", tmp_path, ADVERSARY | {"probes": 5})
    policy = run("adversarial", tmp_path, ADVERSARY)
    assert [one["round"] for one in log(tmp_path)["rounds"]] == [1, 2]
    assert log(tmp_path)["rounds"][0]["steps"] < 256 and policy.record["steps_done"] == 512


@pytest.mark.parametrize(("algorithm", "more"), [("ppo", {}), ("maskable-ppo", {"gate_steps": 8})])
def test_training_meets_the_generators_states(algorithm, more, tmp_path, monkeypatch):
    proposed, met = set(), set()

    def propose(self, count, real=StateGenerator.propose):
        proposed.update(np.round(abs((states := real(self, count))[:, 0]), 12))
        return states

    class Watch(BaseCallback):
        def _on_step(self):
            met.update(np.round(abs(self.training_env.cores[-1].task.targets[:, 0]), 12))
            return True

    monkeypatch.setattr(StateGenerator, "propose", propose)
    run("adversarial", tmp_path, ADVERSARY, algorithm, callback=Watch(), **more)
    assert len(met & proposed) >= 2 and met - proposed  # The first round is of the family itself.


def test_poet_resumes_to_the_same_policy(tmp_path):
    whole = run("poet", tmp_path / "a", POET)
    with pytest.raises(KeyboardInterrupt):
        run("poet", tmp_path / "b", POET, progress=stop_after(1))
    (done,) = (tmp_path / "b").glob("jobs/*/result.json")
    written = done.stat().st_mtime_ns
    with pytest.raises(FileExistsError, match="unfinished"):
        run("poet", tmp_path / "b", POET, seed=1)
    resumed = run("poet", tmp_path / "b", POET)
    assert done.stat().st_mtime_ns == written
    assert (whole.folder / WEIGHTS).read_bytes() == (resumed.folder / WEIGHTS).read_bytes()
    first, second = log(whole.folder)["generations"]
    assert (
        second["tasks"] == first["tasks"][:1] + first["admitted"] and len(second["policies"]) == 2
    )
    assert whole.record["steps_done"] == 512
    best = second["policies"][np.log(second["median_errors"]).mean(axis=1).argmin()]
    stored = whole.folder / "jobs" / best / "policy" / WEIGHTS
    assert (whole.folder / WEIGHTS).read_bytes() == stored.read_bytes()


def test_poet_admits_no_task_that_fails_the_minimal_criterion(tmp_path):
    run("poet", tmp_path, POET | {"too_easy": 0, "too_hard": 1e-9})
    assert not log(tmp_path)["generations"][0]["admitted"]


@pytest.mark.parametrize("power", [0, 0.5, 1])
def test_the_entanglement_knob_sets_the_concurrence(power):
    niche = {"spread": 0.5, "noise": 0.01, "entanglement": power}
    env_id, keywords = niches.task_of("QSE-GHZ-v0", TASK, niche)
    env = gym.make(env_id, **keywords).unwrapped
    env.reset(seed=0)
    concurrence = 2 * abs(np.linalg.det(env.target.reshape(2, 2)))
    assert concurrence == pytest.approx(np.sin(power * np.pi / 2), abs=1e-9)
    assert env.core.task.device.noise.depolarising == 0.01 and env.brief.model.ansatz == "local"


def test_novelty_is_the_distance_in_mutations():
    assert niches.novelty({"spread": 1.0}, [{"spread": 0.4}, {"spread": 0.7}]) == pytest.approx(1.5)


def test_bad_requests_are_named_and_leave_nothing(tmp_path):
    for name, own, more, cause in [
        ("poem", {}, {}, "Did you mean 'poet'"),
        ("poet", {"generation": 2}, {}, "Did you mean 'generations'"),
        ("poet", {}, {"target_sampler": print}, "JSON"),
        ("adversarial", {"reference": "nobody"}, {}, "Unknown agent"),
    ]:
        with pytest.raises((ValueError, TypeError), match=cause):
            run(name, tmp_path / "out", own, **more)
    assert not (tmp_path / "out").exists()
