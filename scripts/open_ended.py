"""Regenerate the figures of docs/open-ended.md, and the curricula's part of docs/findings.md.

python scripts/open_ended.py gates
python scripts/open_ended.py curricula --qubits 3   (and 5)
"""

import argparse
import json
from pathlib import Path

import gymnasium as gym
import numpy as np

import qse_gym  # noqa: F401
from qse_agents import curricula, evaluate, train
from qse_agents.policies.folders import RECORD
from qse_agents.policies.stored import StoredPolicy

ID, SEED = "QSE-GHZ-v0", 2027
GATES = {"spread": 0.6, "shots": 500_000}
FAMILY = {"spread": 0.8, "shots": 20_000}
STEPS, TRAINING_SEEDS = 196_608, (2027, 2028, 2029)
LEARNER = {"n_envs": 64, "n_steps": 64, "batch_size": 1024}
CURRICULA = {"adversarial": {"rounds": 4, "probes": 48}, "poet": {"workers": 0}}
REFERENCES = {3: "spsa", 5: "ppo"}  # By the number of qubits; "ppo" is the shipped policy.


def draws(count: int, seed: int, **keywords: object) -> np.ndarray:
    envs = gym.make_vec(ID, count, **keywords)
    envs.reset(seed=seed)
    return envs.unwrapped.targets


def best_fixed(states: np.ndarray) -> float:
    """The best median fidelity of one state, chosen with hindsight on these very `states`.

    Any fixed circuit prepares one state. The search climbs a smoothed count of the fidelities above
    the median, from the state of best mean fidelity and from 15 members.
    """
    best = 0.0
    for guess in (np.linalg.svd(states, full_matrices=False)[2][0], *states[:15]):
        for _ in range(300):
            overlaps = states.conj() @ guess
            best = max(best, median := np.median(fidelities := abs(overlaps) ** 2))
            weights = np.exp(-(((fidelities - median) / 0.05) ** 2))
            guess = guess + 0.3 * (weights * overlaps) @ states / weights.sum()
            guess /= np.linalg.norm(guess)
    return best


def gates(episodes: int = 500) -> None:
    from qiskit.quantum_info import Statevector, state_fidelity
    from scipy.stats import bootstrap

    print(
        "| Qubits | Policy, median fidelity (95% interval) | Best fixed circuit | Gates | Qiskit |"
    )
    for n in (2, 3):
        keywords = GATES | {"n_qubits": n}
        result = evaluate(ID, "maskable-ppo", episodes=episodes, seed=SEED, **keywords)
        states = draws(episodes, SEED, **keywords)
        grid = gym.make(ID, control="gates", **keywords).unwrapped.brief.model.simulator
        circuits = [grid.circuit(episode.angles).to_qiskit() for episode in result.episodes]
        exported = [
            state_fidelity(Statevector(c), s) for c, s in zip(circuits, states, strict=True)
        ]
        low, high = bootstrap([1 - result.errors], np.median, rng=0).confidence_interval
        print(
            f"| {n} | {1 - result.median:.3f} ({low:.3f} to {high:.3f}) | {best_fixed(states):.3f} "
            f"| {np.median([circuit.size() for circuit in circuits]):.0f} "
            f"| {np.abs(1 - result.errors - exported).max():.0e} |"
        )


def trained(out: Path, n: int, name: str, seed: int) -> StoredPolicy:
    if ((folder := out / f"{n}-{name}-{seed}") / RECORD).exists():
        return StoredPolicy(folder)
    common = {"out": folder, "steps": STEPS, "seed": seed, "n_qubits": n, **FAMILY}
    if name == "uniform":
        return train("ppo", ID, options=LEARNER, **common)
    own = CURRICULA[name] | ({"reference": REFERENCES[n]} if name == "adversarial" else {})
    options = LEARNER | {"curriculum": own}
    return curricula.train("ppo", ID, curriculum=name, options=options, **common)


def compare(out: Path, n: int, episodes: int = 200) -> None:
    """The 90th-percentile infidelity of each policy on three held-out sets."""
    family = FAMILY | {"n_qubits": n}
    states = draws(10 * episodes, SEED + 100, **family)
    farthest = states[np.argsort(abs(states[:, 0] + states[:, -1]))[:episodes]]
    for seed in TRAINING_SEEDS:
        for name in ("uniform", *CURRICULA):
            policy, deck = trained(out, n, name, seed), iter(farthest)
            sets = {
                "family": family,
                "furthest tenth": family | {"target_sampler": lambda rng, deck=deck: next(deck)},
                "wide and noisy": family | {"spread": 1.2, "noise": {"depolarising": 0.01}},
            }
            row = {"curriculum": name, "seed": seed}
            row |= {key: round(policy.record[key]) for key in ("steps_done", "seconds")}
            for label, keywords in sets.items():
                errors = evaluate(ID, policy, episodes=episodes, seed=SEED + 200, **keywords).errors
                row[label] = float(f"{np.quantile(errors, 0.9):.3g}")
            print(json.dumps(row), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["gates", "curricula"])
    parser.add_argument("--out", type=Path, default=Path("runs/curricula"))
    parser.add_argument("--qubits", type=int, choices=list(REFERENCES), default=3)
    arguments = parser.parse_args()
    gates() if arguments.part == "gates" else compare(arguments.out, arguments.qubits)
