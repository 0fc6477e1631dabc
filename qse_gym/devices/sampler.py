"""Any `SamplerV2` or any `BackendV2`, behind one call that returns each shot's outcome."""

from contextlib import ExitStack
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.primitives import BackendSamplerV2, BaseSamplerV2, StatevectorSampler
from qiskit.providers import BackendV2
from qiskit_aer.primitives import SamplerV2 as AerSampler

from qse_gym.devices.sampler_circuits import REGISTER
from qse_gym.devices.sampler_seeds import fresh_seeds
from qse_gym.devices.transpiled import Transpiled
from qse_gym.errors import InputError, InputTypeError


class Sampler:
    def __init__(self, backend: Any) -> None:
        if isinstance(backend, BackendV2):
            self.sampler: Any = BackendSamplerV2(backend=backend)
        elif callable(getattr(backend, "run", None)) and not isinstance(backend, type):
            self.sampler = backend
        else:
            raise InputTypeError(
                f"backend must be 'aer', a SamplerV2 or a BackendV2, got {backend!r}."
            )
        self._layers = _layers(self.sampler)
        self._seen: set[int] = set()
        # IBM Runtime refuses a job whose circuits differ in shots, and so may any other service.
        local = AerSampler | BackendSamplerV2 | StatevectorSampler
        self.equal_shots = not any(isinstance(layer, local) for layer in self._layers)

    def compile(self, circuit: QuantumCircuit) -> Transpiled:
        """Transpile `circuit`, whose parameters are one vector, for the device."""
        device = next(filter(None, map(_device, self._layers)), None)
        model = next(filter(None, map(_noise_model, self._layers)), None)
        return Transpiled.of(circuit, None if device is None else device.target, model)

    def run(
        self, program: Transpiled, values: np.ndarray, shots: np.ndarray, rng: np.random.Generator
    ) -> list[np.ndarray]:
        """One job: `shots[k]` outcomes at `values[k]`, as integers with qubit 0 the lowest bit."""
        bound = zip(values[:, program.kept], shots.tolist(), strict=True)
        pubs = [(program.circuit, angles, count) for angles, count in bound]
        seeds = [fresh_seeds(layer, rng) for layer in self._layers]
        with ExitStack() as stack:
            for context in filter(None, seeds):
                stack.enter_context(context)
            results = self.sampler.run(pubs).result()
        packed = [result.data[REGISTER].array for result in results]
        if len(packed) != len(pubs) or not all(map(len, packed)):
            raise RuntimeError("The sampler returned no shots for some of the job's circuits.")
        outcomes = [bits @ 256 ** np.arange(bits.shape[-1])[::-1] for bits in packed]
        if not any(seeds):
            self._refuse_replay(outcomes)
        return outcomes

    def _refuse_replay(self, outcomes: list[np.ndarray]) -> None:
        """Two long random records that are equal show a seed that we could not reach."""
        for record in outcomes:
            tallies = np.unique(record, return_counts=True)[1]
            if -tallies @ np.log2(tallies / len(record)) > 200:  # Bits of entropy.
                if (key := hash(record.tobytes())) in self._seen:
                    raise InputError("The sampler replays its shots. Build it without a seed.")
                self._seen.add(key)


def _layers(sampler: Any) -> list[Any]:
    """The sampler and those that it wraps, such as a logger's."""
    inner = [v for v in getattr(sampler, "__dict__", {}).values() if isinstance(v, BaseSamplerV2)]
    return [sampler, *(layer for one in inner for layer in _layers(one))]


def _device(sampler: Any) -> BackendV2 | None:
    """A property in Qiskit, a method in IBM Runtime, and private in Aer."""
    backend = getattr(sampler, "backend", None) or getattr(sampler, "_backend", None)
    backend = backend() if callable(backend) else backend
    return backend if isinstance(backend, BackendV2) else None


def _noise_model(sampler: Any) -> Any:
    run_options = getattr(getattr(sampler, "options", None), "run_options", None) or {}
    device_options = getattr(_device(sampler), "options", None)
    return run_options.get("noise_model") or getattr(device_options, "noise_model", None)
