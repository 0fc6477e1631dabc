import gymnasium as gym
import numpy as np
import pytest
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.utils import get_action_masks

from qse_agents import PolicyAgent, evaluate, make_agent
from qse_gym import Referee
from qse_gym.backends.grid import GateGrid
from qse_gym.sb3 import make_vec_env

FAMILY = {"spread": 0.6, "shots": 500_000}


@pytest.mark.parametrize("n_qubits", [2, 3])
def test_the_shipped_policy_beats_any_fixed_circuit(n_qubits):
    result = evaluate(
        "QSE-GHZ-v0", "maskable-ppo", episodes=40, seed=2027, n_qubits=n_qubits, **FAMILY
    )
    envs = gym.make_vec("QSE-GHZ-v0", 40, n_qubits=n_qubits, **FAMILY)
    envs.reset(seed=[episode.seed for episode in result.episodes])
    targets = envs.unwrapped.targets
    # A fixed circuit prepares one state, and the best is the top eigenvector of the targets' mean.
    best_fixed = 1 - np.linalg.eigvalsh(targets.T @ targets.conj() / len(targets))[-1]
    assert result.errors.mean() < best_fixed / 3


def test_a_lab_plays_the_episode_that_a_batch_plays():
    referee = Referee("QSE-GHZ-v0", ansatz=GateGrid, shots=20_000, runs_per_step=256)
    make_agent("maskable-ppo").run(referee.open(7), np.random.default_rng(0))
    batch = evaluate("QSE-GHZ-v0", "maskable-ppo", episodes=1, seed=7, shots=20_000)
    assert referee.score().angles == batch.episodes[0].angles


@pytest.mark.parametrize("other", [{"n_qubits": 4}, {"coupling_map": "full"}])
def test_a_policy_refuses_a_task_where_its_actions_mean_something_else(other):
    with pytest.raises(ValueError, match="qse train maskable-ppo"):
        evaluate("QSE-GHZ-v0", "maskable-ppo", episodes=1, **other)


@pytest.mark.parametrize(
    ("name", "other"), [("Haar", {}), ("Dicke", {"n_qubits": 3}), ("GHZ", {"spread": "haar"})]
)
def test_the_shipped_policy_refuses_a_family_that_it_does_not_know(name, other):
    with pytest.raises(ValueError, match=r"knows only the states of QSE-GHZ-v0"):
        evaluate(f"QSE-{name}-v0", "maskable-ppo", episodes=1, **other)


@pytest.mark.parametrize("make", [gym.make, lambda name, **more: make_vec_env(name, 4, **more)])
def test_stock_maskable_ppo_takes_no_masked_action(make):
    keywords = {"control": "gates", "depth": 1, "shots": 300}
    model = MaskablePPO(
        "MlpPolicy", make("QSE-GHZ-v0", **keywords), n_steps=16, batch_size=16, seed=0
    )
    buffer = model.learn(16).rollout_buffer
    masks, moves = buffer.action_masks, buffer.actions[:, 0].astype(int)
    assert not masks.all() and masks[np.arange(len(moves)), moves].all()
    assert get_action_masks(model.env).shape == (model.n_envs, 25)
    keywords["shots"] = 50
    (episode,) = evaluate("QSE-GHZ-v0", PolicyAgent(model), episodes=1, **keywords).episodes
    env, done = gym.make("QSE-GHZ-v0", **keywords).unwrapped, False
    observation = env.reset(seed=episode.seed)[0]
    while not done:
        action = model.predict(observation, action_masks=env.action_masks(), deterministic=True)[0]
        observation, _, done, _, info = env.step(action)
    assert (episode.error, episode.shots_used) == (info["infidelity"], 50)
