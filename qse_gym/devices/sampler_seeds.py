"""Fresh seeds for Qiskit's simulated samplers, which replay their shots under a fixed seed.

None of them takes a seed per job, and a copy would bypass a subclass's own bookkeeping. So the
user's sampler is changed for the length of one job, and then restored.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
from qiskit.primitives import BackendSamplerV2, StatevectorSampler
from qiskit_aer.primitives import SamplerV2 as AerSampler

# Aer seeds its circuits 2,113 apart and may seed each shot one further, so longer ones overlap.
_SEED_GAP = 2000


def fresh_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**62))


@contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    inherited, old = name not in vars(owner), getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        if inherited:
            delattr(owner, name)
        else:
            setattr(owner, name, old)


def _reseeding(sampler: Any, holder: Any, name: str, rng: np.random.Generator) -> Any:
    """These samplers split a job by shots, and would give every part the same seed."""
    run_pubs = sampler._run_pubs

    def run(pubs: list, shots: int) -> list:
        results = []
        for part in [pubs] if shots <= _SEED_GAP else [[pub] for pub in pubs]:
            with _replaced(holder, name, fresh_seed(rng)):
                results += run_pubs(part, shots)
        return results

    return _replaced(sampler, "_run_pubs", run)


def fresh_seeds(sampler: Any, rng: np.random.Generator) -> AbstractContextManager | None:
    """A context in which `sampler` replays no shots, if we know where it keeps its seed."""
    if isinstance(sampler, StatevectorSampler):
        return _replaced(sampler, "_seed", rng)
    if isinstance(sampler, AerSampler):
        return _reseeding(sampler, sampler, "_seed", rng)
    if isinstance(sampler, BackendSamplerV2):
        return _reseeding(sampler, sampler.options, "seed_simulator", rng)
    runtime: Any = getattr(getattr(sampler, "options", None), "simulator", None)
    if isinstance(getattr(runtime, "seed_simulator", None), int):
        # IBM Runtime's local mode gives one seed to every circuit of a job, so it must have none.
        return _replaced(runtime, "seed_simulator", type(runtime)().seed_simulator)
    return None
