"""What turns hidden states and probes into counts."""

from typing import Any, Protocol

import numpy as np

from qse_gym import checks
from qse_gym.backends.grid import GateGrid
from qse_gym.devices.readings import Meter, Readings
from qse_gym.devices.simulated import SimulatedDevice
from qse_gym.devices.state_model import StateModel
from qse_gym.errors import InputError
from qse_gym.physics.noise import Noise, is_aer_model


class Device(Protocol):
    """Measures `states[B, 2^n]`, which it may change in place to model drift.

    `measure` gives one count a run. Under bitstring readout, `extra["outcomes"][R, K, runs]`
    holds the bitstring that ended each run as an integer, or 0 where no failure ended it.
    `sample` gives (successes, failures), or under bitstring readout all 2^n tallies.
    """

    def reset(self, rows: np.ndarray, streams: np.ndarray, turns: np.ndarray | None = None) -> None:
        """Begin an episode in `rows`, whose states are the nominal one under `turns[R, n, 4]`.

        With n = 0 they are the nominal state itself, and with None they are any states.
        """

    def measure(
        self,
        states: np.ndarray,
        rows: np.ndarray,
        probes: np.ndarray,
        runs: int,
        max_shots: int,
        meter: Meter,
    ) -> Readings: ...

    def sample(
        self,
        states: np.ndarray,
        rows: np.ndarray,
        probes: np.ndarray,
        shots: np.ndarray,
        meter: Meter,
    ) -> Readings: ...


def make_device(size: int, model: StateModel, noise: Any, backend: Any, preparation: Any) -> Device:
    """The device that the keywords `noise` and `backend` describe.

    A Qiskit backend runs `preparation`, the nominal state's circuit, and then the ansatz.
    """
    aer_noise = noise if is_aer_model(noise) else None
    how = model.count_law, model.readout, Noise.of(noise if aer_noise is None else None)
    if backend is None and aer_noise is None:
        return SimulatedDevice(size, model.simulator, *how)
    from qse_gym.devices.aer import Aer
    from qse_gym.devices.rebuilt import RebuiltDevice
    from qse_gym.devices.sampled import SampledDevice
    from qse_gym.devices.sampler import Sampler

    sampler: Aer | Sampler
    if backend is None or isinstance(backend, str):
        checks.one_of("backend", "aer" if backend is None else backend, ["aer"])
        sampler = Aer(aer_noise)
    elif aer_noise is None:
        sampler = Sampler(backend)
    else:
        raise InputError("An Aer NoiseModel runs on backend='aer' only; leave out backend=.")
    device = SampledDevice(sampler, preparation, model.gates, *how)
    return RebuiltDevice(device, grid) if isinstance(grid := model.simulator, GateGrid) else device
