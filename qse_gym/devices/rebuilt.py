"""A Qiskit backend under control="gates", where every probe is a new circuit to transpile."""

from typing import Any

import numpy as np

from qse_gym.backends.grid import GateGrid
from qse_gym.devices.readings import Readings
from qse_gym.devices.sampled import SampledDevice
from qse_gym.errors import InputError


class RebuiltDevice:
    """Hands `device` each row's circuit as an ansatz with no parameters."""

    def __init__(self, device: SampledDevice, grid: GateGrid) -> None:
        self.device, self.grid = device, grid
        self._turns: dict[int, np.ndarray | None] = {}

    def reset(self, rows: np.ndarray, streams: np.ndarray, turns: np.ndarray | None = None) -> None:
        for i, row in enumerate(rows.tolist()):
            self._turns[row] = None if turns is None else turns[i : i + 1]

    def measure(
        self, states: np.ndarray, rows: np.ndarray, probes: np.ndarray, *how: Any
    ) -> Readings:
        return self.device.measure(states, rows, self._load(rows, probes), *how)

    def sample(
        self, states: np.ndarray, rows: np.ndarray, probes: np.ndarray, *how: Any
    ) -> Readings:
        return self.device.sample(states, rows, self._load(rows, probes), *how)

    def _load(self, rows: np.ndarray, probes: np.ndarray) -> np.ndarray:
        if probes.shape[1] != 1:
            raise InputError("A backend measures built circuits one at a time.")
        for i, row in enumerate(rows.tolist()):
            self.device.set_ansatz(self.grid.circuit(probes[i]).inverse())
            self.device.reset(rows[i : i + 1], np.zeros(0, np.uint64), self._turns[row])
        return probes[..., :0]
