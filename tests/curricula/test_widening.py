import json

import numpy as np
import pytest
import torch
from stable_baselines3.common.callbacks import BaseCallback

from qse_agents import curricula
from qse_agents.curricula.widening import Widening
from qse_agents.policies.checkpoint import read_tensors
from qse_agents.policies.stored import WEIGHTS

SMALL = {"n_envs": 4, "n_steps": 16, "batch_size": 64, "n_epochs": 1, "conditions": []}
SMALL |= {"curve_points": 1}


def run(out, own, algorithm="ppo", env_id="QSE-GHZ-v0", learner=SMALL, **more):
    how = {"shots": 200, "steps": 384, "max_steps": 8, "options": learner | {"curriculum": own}}
    policy = curricula.train(algorithm, env_id, curriculum="widening", out=out, **how | more)
    return policy, json.loads((out / "curriculum.json").read_text())["stages"]


class Watch(BaseCallback):
    """Notes the task of every step, and interrupts after `limit` steps."""

    def __init__(self, limit=np.inf):
        super().__init__()
        self.limit, self.models = limit, []

    def _on_step(self):
        self.models.append(self.model.env.unwrapped.cores[0].brief.model)
        if self.num_timesteps >= self.limit:
            raise KeyboardInterrupt
        return True


@pytest.mark.parametrize(
    ("own", "task", "values"),
    [
        ({"first": 0.25}, (8, 1.0), [{"spread": 0.25}, {"spread": 0.5}, {"spread": 0.75}]),
        ({"first": 0.5, "stages": 3}, (3, "haar"), [{"spread": 0.5}, {"spread": 1.0}]),
        ({"keyword": "n_qubits"}, (16, 0.6), [{"n_qubits": n} for n in (2, 4, 8)]),
        ({}, (3, None), [{"n_qubits": 2}]),
    ],
)
def test_the_ladder_ends_on_the_task_itself(own, task, values):
    assert Widening(**own).ladder(*task) == [*values, {}]


def test_a_stage_ends_when_it_is_passed_or_has_had_its_share(tmp_path):
    own = {"first": 0.2, "stages": 3}
    _, stages = run(tmp_path / "a", own | {"goal": 0}, spread=1.0, callback=(watch := Watch()))
    assert [stage["steps"] for stage in stages] == [0, 128, 256]
    assert [model.spread for model in watch.models] == [0.2] * 32 + [0.6] * 32 + [1.0] * 32
    assert not any(stage["passed"] for stage in stages)
    _, stages = run(tmp_path / "b", own | {"goal": 0.2}, spread=1.0)
    assert stages[0]["passed"] and stages[1]["steps"] == 64 and not stages[1]["passed"]
    assert stages[2]["steps"] == 256  # The two that are left share what the first has saved.


def test_one_network_and_optimiser_go_through_all_sizes(tmp_path):
    policy, _ = run(
        tmp_path, {"goal": 0}, env_id="QSE-Haar-v0", n_qubits=3, callback=(w := Watch())
    )
    assert [model.n_qubits for model in w.models] == [2] * 48 + [3] * 48
    trained = w.model.policy.network.state_dict()
    stored = read_tensors(tmp_path / WEIGHTS)[0]
    assert all(torch.equal(stored[name], trained[name]) for name in trained)
    assert int(w.model.policy.optimizer.state_dict()["state"][0]["step"]) == 6  # Every rollout's.
    assert policy.record["steps_done"] == 384 and policy.record["shots"] >= 8 * 384
    assert policy.task["n_qubits"] == 3


def test_it_resumes_in_the_stage_that_it_had_reached(tmp_path):
    own = {"first": 0.2, "stages": 3, "goal": 0}
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, own, spread=1.0, callback=Watch(192))
    _, stages = run(tmp_path, own, spread=1.0, callback=(watch := Watch()))
    assert [model.spread for model in watch.models] == [0.6] * 16 + [1.0] * 32
    assert [stage["steps"] for stage in stages] == [0, 128, 256]


@pytest.mark.parametrize(
    ("algorithm", "learner"),
    [
        ("recurrent-ppo", SMALL),
        ("transformer", SMALL),
        ("es-policy", {"n_envs": 4, "popsize": 2, "horizon": 8, "curve_points": 1}),
    ],
)
def test_other_learners_climb_too(algorithm, learner, tmp_path):
    _, stages = run(tmp_path, {"keyword": "n_qubits"}, algorithm, learner=learner, steps=128)
    assert [stage["keywords"] for stage in stages] == [{"n_qubits": 2}, {}]


@pytest.mark.parametrize(
    ("own", "more", "cause"),
    [
        ({"keyword": "spreed"}, {}, "Did you mean 'spread'"),
        ({"first": 0.5}, {}, "from 0.5 to 0.4"),
        ({"keyword": "spread"}, {"env_id": "QSE-Haar-v0"}, "no spread"),
        ({"keyword": "n_qubits"}, {"learner": SMALL | {"dense": True}}, "one size"),
        ({}, {"env_id": "QSE-Custom-v0", "target": np.eye(8)[0]}, "no easier stage"),
        ({}, {"target_sampler": lambda rng: np.eye(8)[0]}, "no easier stage"),
    ],
)
def test_a_task_with_no_easier_form_is_refused(own, more, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        run(tmp_path / "out", own, **more)
    assert not (tmp_path / "out").exists()
