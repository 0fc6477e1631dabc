"""The environment ids, and their registration with Gymnasium."""

from typing import NamedTuple

import gymnasium


class Entry(NamedTuple):
    task: str  # module:class, under qse_gym.tasks
    kind: str
    hidden: str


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
    "QSE-Eavesdrop-v0": Entry(
        "eavesdrop:EavesdropTask", "eavesdrop", "the misalignments of a cloner on a BB84 line"
    ),
}


def register() -> None:
    for env_id in ENVIRONMENTS:
        gymnasium.register(
            env_id,
            entry_point="qse_gym.envs.single:QSEEnv",
            vector_entry_point="qse_gym.envs.vector:QSEVectorEnv",
            kwargs={"env_id": env_id},
        )
