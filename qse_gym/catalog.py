"""The environment ids, and their registration with Gymnasium."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium


class Entry(NamedTuple):
    """What an id stands for."""

    task: str  # module:class, under qse_gym.tasks
    kind: str
    hidden: str
    keywords: Mapping[str, Any] = {}  # In place of the task's own defaults.
    steps: int = 100  # Under control="direct", where the task takes fixed shots.


_SUITE = {
    "QSE-Qubit-v0": Entry(
        "families:HaarTask", "state", "a Haar-random qubit", {"n_qubits": 1, "shots": 30}
    ),
    "QSE-Pair-v0": Entry(
        "families:HaarTask", "state", "two Haar-random qubits", {"shots": 200}, steps=50
    ),
    "QSE-FewShot-v0": Entry(
        "families:GHZTask", "state", "a rotated GHZ state, from 300 shots", {"shots": 300}, steps=50
    ),
    "QSE-Scrambled-v0": Entry(
        "families:GHZTask",
        "state",
        "a GHZ state, each qubit turned anywhere",
        {"spread": "haar", "shots": 1000},
    ),
    "QSE-Noisy-v0": Entry(
        "noisy:NoisyTask", "state", "a rotated GHZ state and its noise rates", {"shots": 10_000}
    ),
    "QSE-Track-v0": Entry(
        "track:TrackTask", "state", "a GHZ state that drifts", {"shots": 20_000}, steps=200
    ),
    "QSE-Heisenberg-v0": Entry(
        "heisenberg:HeisenbergTask", "heisenberg", "a phase that a probe may pass many times"
    ),
    "QSE-FaultyCloner-v0": Entry(
        "cloner:FaultyClonerTask", "cloner", "a cloner's misalignments, losses and dark counts"
    ),
}
SUITE = tuple(_SUITE)  # The ids that `qse bench` scores.

ENVIRONMENTS = {
    "QSE-GHZ-v0": Entry("families:GHZTask", "state", "a GHZ state, each qubit rotated"),
    "QSE-Dicke-v0": Entry("families:DickeTask", "state", "a Dicke state, each qubit rotated"),
    "QSE-Squeezed-v0": Entry(
        "families:SqueezedTask", "state", "a spin-squeezed state, each qubit rotated"
    ),
    "QSE-Haar-v0": Entry("families:HaarTask", "state", "a Haar-random state"),
    "QSE-Custom-v0": Entry("families:CustomTask", "state", "your own state (target=)"),
    "QSE-Phase-v0": Entry("phase:PhaseTask", "phase", "a phase written on a probe state"),
    "QSE-Cloner-v0": Entry("cloner:ClonerTask", "cloner", "a photonic cloner's misalignments"),
    "QSE-Interferometer-v0": Entry(
        "interferometer:InterferometerTask", "interferometer", "a mesh's phase errors"
    ),
    "QSE-MeshCloner-v0": Entry(
        "mesh_cloner:MeshClonerTask", "mesh-cloner", "the phase errors of a mesh that is to clone"
    ),
    "QSE-Eavesdrop-v0": Entry(
        "eavesdrop:EavesdropTask", "eavesdrop", "the misalignments of a cloner on a BB84 line"
    ),
    **_SUITE,
}


def default_control(env_id: str | None) -> str:
    """The control of an environment that is made without `control=`."""
    return "direct" if str(env_id).removeprefix("qse_gym:") in SUITE else "guided"


def register() -> None:
    """Make every id known to `gymnasium.make` and `gymnasium.make_vec`."""
    for env_id in ENVIRONMENTS:
        gymnasium.register(
            env_id,
            entry_point="qse_gym.envs.single:QSEEnv",
            vector_entry_point="qse_gym.envs.vector:QSEVectorEnv",
            kwargs={"env_id": env_id},
        )
