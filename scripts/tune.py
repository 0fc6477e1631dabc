"""Tune the model-free baselines for each suite task, and write the shipped presets.

    python scripts/tune.py [ID ...]

Each is `qse tune AGENT ID --trials 60 --episodes N`, with N from the table below.
"""

import sys
import time

from qse_agents.presets import tuned_path
from qse_agents.tuning import tune

AGENTS = ("es", "cmaes", "spsa", "ssml")
EPISODES = {  # Fewer where an episode is long, and its error scatters less.
    "QSE-Qubit-v0": 100,
    "QSE-Pair-v0": 60,
    "QSE-FewShot-v0": 60,
    "QSE-FaultyCloner-v0": 80,
    "QSE-Heisenberg-v0": 80,
    "QSE-Scrambled-v0": 40,
    "QSE-Track-v0": 8,
    "QSE-Noisy-v0": 20,
}

if __name__ == "__main__":
    for env_id in sys.argv[1:] or EPISODES:
        for agent in AGENTS:
            began, tuning = time.process_time(), tune(agent, env_id, episodes=EPISODES[env_id])
            tuned_path(agent, env_id).parent.mkdir(parents=True, exist_ok=True)
            tuning.save(tuned_path(agent, env_id))
            change = f"{tuning.untuned_error:.3g} -> {tuning.error:.3g}"
            print(env_id, agent, change, f"{time.process_time() - began:.0f} s", flush=True)
