"""A Qiskit backend under control="gates", where every probe is a new circuit to transpile."""

from typing import Any

import numpy as np

from qse_gym.backends.grid import GateGrid
from qse_gym.devices.sampled import SampledDevice
from qse_gym.errors import InputError


class RebuiltDevice(SampledDevice):
    """Runs each row's circuit as an ansatz with no parameters."""

    def __init__(self, grid: GateGrid, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.grid = grid
        self._turns: dict[int, np.ndarray | None] = {}

    def reset(self, rows: np.ndarray, streams: np.ndarray, turns: np.ndarray | None = None) -> None:
        for i, row in enumerate(rows.tolist()):
            self._turns[row] = None if turns is None else turns[i : i + 1]

    def _serve(
        self, states: np.ndarray, rows: np.ndarray, probes: np.ndarray, *how: Any
    ) -> np.ndarray:
        if probes.shape[1] != 1:
            raise InputError("A backend measures built circuits one at a time.")
        for i, row in enumerate(rows.tolist()):
            self.ansatz = self.grid.circuit(probes[i]).inverse().to_qiskit()
            self._programs.clear()
            super().reset(rows[i : i + 1], np.zeros(0, np.uint64), self._turns[row])
        return super()._serve(states, rows, probes[..., :0], *how)
