"""Fresh seeds for simulated samplers, which replay their shots under a fixed seed.

None of them takes a seed for one job. So a job runs through a view of the user's sampler.
"""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
from qiskit.primitives import BackendSamplerV2, BaseSamplerV2, StatevectorSampler
from qiskit_aer.primitives import SamplerV2 as AerSampler

from qse_gym.backends.qiskit_private import OPTIONS, SEED, view


def fresh_seed(rng: np.random.Generator) -> int:
    """A seed so far from any other that Aer's streams from the two do not meet."""
    return int(rng.integers(2**62))


def wrapped(sampler: Any) -> dict[str, Any]:
    """The samplers that `sampler` holds, as a logger would, by attribute."""
    members = getattr(sampler, "__dict__", {}).items()
    return {name: value for name, value in members if isinstance(value, BaseSamplerV2)}


def reseeded(sampler: Any, rng: np.random.Generator) -> Any:
    """A view of the simulated `sampler` that draws on `rng`; itself if we know of no seed."""
    if isinstance(sampler, StatevectorSampler):
        return view(sampler, **{SEED: lambda: rng})
    if isinstance(sampler, AerSampler):
        return view(sampler, **{SEED: lambda: fresh_seed(rng)})
    options: Any = getattr(sampler, "options", None)
    if isinstance(sampler, BackendSamplerV2):
        return view(sampler, **{OPTIONS: lambda: replace(options, seed_simulator=fresh_seed(rng))})
    if isinstance(getattr(getattr(options, "simulator", None), "seed_simulator", None), int):
        # IBM Runtime's local mode gives one seed to every part of a job, so it must have none.
        options = copy.deepcopy(options)
        options.simulator.seed_simulator = type(options.simulator)().seed_simulator
        return view(sampler, options=lambda: options)
    inner = {name: reseeded(value, rng) for name, value in wrapped(sampler).items()}
    changed = {name: twin for name, twin in inner.items() if twin is not vars(sampler)[name]}
    getters = {name: lambda twin=twin: twin for name, twin in changed.items()}
    return view(sampler, **getters) if getters else sampler
