"""A released id never changes. Run this file as a script to pin the trajectories again."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from qse_gym.catalog import ENVIRONMENTS

PINNED = Path(__file__).with_name("trajectories.json")
NEEDED = {"QSE-Custom-v0": {"target": [0.8, 0.36j, 0, -0.48]}}
STEPS = 6


def trajectory(env_id):
    default = played(env_id)
    return (
        default
        | {"rewards": played(env_id, reward="telescoping")["rewards"]}
        | {"referee's rewards": default["rewards"]}
    )


def played(env_id, **keywords):
    env = gym.make(env_id, max_steps=STEPS, **NEEDED.get(env_id, {}), **keywords)
    env.reset(seed=2027)
    actions = np.sin(np.arange(STEPS * env.action_space.shape[0])).reshape(STEPS, -1) / 2
    observations, rewards, _, _, infos = zip(*map(env.step, actions), strict=True)
    return {
        "counts": [info["counts"].tolist() for info in infos],
        "shots_used": [int(info["shots_used"]) for info in infos],
        "rewards": np.round(rewards, 7).tolist(),
        "last observation": observations[-1].astype(float).round(6).tolist(),
        "error": round(infos[-1][env.unwrapped.core.task.metric], 9),
    }


@pytest.mark.parametrize("env_id", ENVIRONMENTS)
def test_the_trajectory_is_the_pinned_one(env_id):
    pinned = json.loads(PINNED.read_text())[env_id]
    for key, value in trajectory(env_id).items():
        np.testing.assert_allclose(value, pinned[key], rtol=0, atol=5e-6, err_msg=key)


if __name__ == "__main__":
    lines = [f'"{env_id}": {json.dumps(trajectory(env_id))}' for env_id in ENVIRONMENTS]
    PINNED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
