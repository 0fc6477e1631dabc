"""What turns hidden states and probes into counts."""

from typing import Any, Protocol

import numpy as np

from qse_gym.backends.simulator import Simulator
from qse_gym.checks import require_memory
from qse_gym.physics.counts import CountLaw, draw_runs
from qse_gym.physics.streams import generator
from qse_gym.tasks.base import Meter, Readings


class Device(Protocol):
    """Measures `states[B, 2^n]`, which it may change in place to model drift.

    `measure` gives one count a run. Under bitstring readout, `extra["outcomes"][R, K, runs]`
    holds the bitstring that ended each run as an integer, or 0 where no failure ended it.
    `sample` gives (successes, failures), or under bitstring readout all 2^n tallies.
    """

    def reset(self, rows: np.ndarray, streams: np.ndarray) -> None: ...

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


class SimulatedDevice:
    """The compiled simulator."""

    def __init__(self, simulator: Simulator, law: CountLaw, readout: str) -> None:
        self.simulator, self.law, self.bitstrings = simulator, law.code, readout == "bitstring"

    def reset(self, rows: np.ndarray, streams: np.ndarray) -> None:
        pass

    def success(self, states: np.ndarray, rows: np.ndarray, probes: np.ndarray) -> np.ndarray:
        """[R, K] probabilities of |0...0>."""
        count, k, d = probes.shape
        owners = rows if k == 1 else np.repeat(rows, k)
        return self.simulator.overlap(states, owners, probes.reshape(-1, d)).reshape(count, k)

    def distribution(self, states: np.ndarray, rows: np.ndarray, probes: np.ndarray) -> np.ndarray:
        """[R, K, 2^n] probabilities of each bitstring."""
        count, k, d = probes.shape
        require_memory(48 * count * k * states.shape[1], "Bitstring readout of this batch")
        turned = self.simulator.apply(states[np.repeat(rows, k)], probes.reshape(-1, d))
        weights = (turned.real**2 + turned.imag**2).reshape(count, k, -1)
        return weights / weights.sum(axis=-1, keepdims=True)

    def measure(
        self,
        states: np.ndarray,
        rows: np.ndarray,
        probes: np.ndarray,
        runs: int,
        max_shots: int,
        meter: Meter,
    ) -> Readings:
        p = self.success(states, rows, probes)
        cap, failures = self.law
        return Readings(
            *draw_runs(
                p, rows, runs, max_shots, cap, failures, meter.budget, meter.used, meter.streams
            )
        )

    def sample(
        self,
        states: np.ndarray,
        rows: np.ndarray,
        probes: np.ndarray,
        shots: np.ndarray,
        meter: Meter,
    ) -> Readings:
        if self.bitstrings:
            weights = self.distribution(states, rows, probes)
        else:
            p = np.minimum(self.success(states, rows, probes), 1)
            weights = np.stack([p, 1 - p], axis=-1)
        granted = meter.charge(rows, shots)
        counts = np.array(
            [
                generator(meter.streams, row).multinomial(granted[i], weights[i])
                for i, row in enumerate(rows)
            ]
        )
        score = counts[..., 0] / np.maximum(granted - counts[..., 0], 1)
        return Readings(counts, granted, score, granted / shots)


def make_device(
    size: int,
    simulator: Simulator,
    circuit: Any,
    law: CountLaw,
    readout: str,
    noise: Any,
    backend: Any,
) -> Device:
    """The device that the keywords `readout`, `noise` and `backend` describe."""
    return SimulatedDevice(simulator, law, readout)
