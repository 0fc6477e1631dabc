"""The data, the model of a device, and how likely the one is under the other.

Shapes: M probes, d amplitudes, r pure states in a mixture, n qubits.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from qse_agents.tomography.ansatz import Ansatz
from qse_gym.backends.simulator import Simulator

TINY = 1e-15  # The least probability, so that a logarithm stays finite.
_STORED_DIMENSION = 32


@dataclass(frozen=True)
class Model:
    """ρ = (1 - white)·Σ |v><v| + white·1/d over `vectors`, read with each bit's `flips`."""

    vectors: np.ndarray  # [r, d], of total weight 1
    white: float = 0.0
    flips: np.ndarray | None = None  # [n, 2]: the chances to read 1 for 0, and 0 for 1.
    angles: np.ndarray | None = None  # Set if the state is held to the ansatz's family.
    loss: float = np.inf  # Minus the log-likelihood, at the last fit.


class Tallies:
    """Every probe so far with its counts: (successes, failures), or one for each bitstring."""

    def __init__(self, ansatz: Ansatz, readout: str) -> None:
        self.ansatz, self.readout, self.binary = ansatz, readout, readout == "counts"
        self.angles = np.zeros((0, ansatz.n_angles))
        self.counts = np.zeros((0, 2 if self.binary else ansatz.dimension))
        self.shots = 0
        self._bras = np.zeros((0, ansatz.dimension), complex)  # <0|U(θ) of each binary probe
        self._unitaries = self._bras  # [M·d, d]: each U(θ), filled when first needed

    def add(self, angles: np.ndarray, counts: np.ndarray) -> None:
        self.angles = np.concatenate([self.angles, angles])
        self.counts = np.concatenate([self.counts, counts])
        self.shots += int(counts.sum())
        if self.binary:
            self._bras = np.concatenate([self._bras, self.ansatz.simulator.probes(angles).conj()])

    def split(self, parts: int) -> Iterator["Tallies"]:
        """The same data, a few probes at a time."""
        for rows in np.array_split(np.arange(len(self.angles)), min(parts, len(self.angles))):
            part = Tallies(self.ansatz, self.readout)
            part.add(self.angles[rows], self.counts[rows])
            yield part

    def least_infidelity(self, parameters: int) -> float:
        """About what these shots allow for a state of so many parameters."""
        return parameters * (parameters / 4 if self.binary else 1 / 2) / max(self.shots, 1)

    def amplitudes(self, vectors: np.ndarray, model: Model) -> np.ndarray:
        """[r, M, d] after each probe's circuit; [r, M, 1] where only |0...0> matters."""
        if (matrix := self._matrix(model)) is not None:
            return (vectors @ matrix.T).reshape(len(vectors), len(self.angles), -1)
        return np.array([_applied(self.ansatz.simulator, one, self.angles) for one in vectors])

    def probabilities(self, model: Model) -> np.ndarray:
        """Of each entry of `counts`."""
        p = self._stages(model)[-1][-1]
        return np.maximum(np.hstack([p[:, :1], 1 - p[:, :1]]) if self.binary else p, TINY)

    def slopes(self, model: Model, state: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """[K, *counts.shape] changes of `probabilities` as ρ gains |move><state| + its adjoint."""
        after = self.amplitudes(np.vstack([state, moves]), model)
        change = 2 * (after[1:] * after[0].conj()).real
        change = _misread(change, model.flips)[-1]
        return change[..., :1] * [1, -1] if self.binary else change

    def loss(self, model: Model) -> tuple[float, np.ndarray, np.ndarray]:
        """Minus the log-likelihood, and its gradients in `vectors` and in (white, *flips)."""
        amplitudes, pure, stages = self._stages(model)
        if self.binary:
            success = np.clip(stages[-1][:, 0], TINY, 1 - TINY)
            wins, losses = self.counts.T
            value = -(wins @ np.log(success) + losses @ np.log1p(-success))
            pull = np.zeros_like(pure)
            pull[:, 0] = losses / (1 - success) - wins / success
        else:
            p = stages[-1] + TINY
            value, pull = -np.vdot(self.counts, np.log(p)), -self.counts / p
        by_flips = [] if model.flips is None else _misread_backwards(pull, stages, model.flips)
        by_white = pull.sum() / self.ansatz.dimension - np.vdot(pull, pure)
        amplitudes *= 2 * (1 - model.white) * pull
        if (matrix := self._matrix(model)) is not None:
            by_vectors = (amplitudes.reshape(len(amplitudes), -1).conj() @ matrix).conj()
        else:
            undone = (_applied(self.ansatz.inverse, rows, self.angles) for rows in amplitudes)
            by_vectors = np.array([rows.sum(axis=0) for rows in undone])
        return value, by_vectors, np.array([by_white, *by_flips])

    def _matrix(self, model: Model) -> np.ndarray | None:
        """The linear map of `amplitudes`, where storing it beats running the circuits each time."""
        if self.binary and model.flips is None:
            return self._bras
        d = self.ansatz.dimension
        if d > _STORED_DIMENSION:
            return None
        if len(new := self.angles[len(self._unitaries) // d :]):
            columns = np.tile(np.eye(d, dtype=complex), (len(new), 1))
            images = self.ansatz.simulator.apply(columns, np.repeat(new, d, axis=0))
            rows = images.reshape(-1, d, d).mT.reshape(-1, d)
            self._unitaries = np.concatenate([self._unitaries, rows])
        return self._unitaries

    def _stages(self, model: Model) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        amplitudes = self.amplitudes(model.vectors, model)
        pure = (amplitudes.real**2 + amplitudes.imag**2).sum(axis=0)
        mixed = (1 - model.white) * pure + model.white / self.ansatz.dimension
        return amplitudes, pure, _misread(mixed, model.flips)


def _applied(simulator: Simulator, vectors: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """`Simulator.apply` for vectors of any length."""
    vectors = vectors + 1e-100  # A zero vector has no direction.
    norms = np.sqrt(np.vecdot(vectors, vectors).real)[..., None]
    vectors *= 1 / norms
    return simulator.apply(vectors, angles) * norms


def _misread(p: np.ndarray, flips: np.ndarray | None) -> list[np.ndarray]:
    """`p[..., d]`, then what it has become after each further qubit is read."""
    stages = [p]
    for qubit, (up, down) in enumerate([] if flips is None else flips):
        stages.append(stages[-1].copy())
        halves = stages[-1].reshape(-1, 2, 2**qubit)
        flow = up * halves[:, 0] - down * halves[:, 1]
        halves[:, 0] -= flow
        halves[:, 1] += flow
    return stages


def _misread_backwards(pull: np.ndarray, stages: list[np.ndarray], flips: np.ndarray) -> list:
    """Carry the gradient `pull` back through `_misread` in place; return that of the flips."""
    gradient: list[float] = []
    for qubit in reversed(range(len(flips))):
        halves, before = (array.reshape(-1, 2, 2**qubit) for array in (pull, stages[qubit]))
        gain = halves[:, 1] - halves[:, 0]
        gradient[:0] = np.vdot(gain, before[:, 0]), -np.vdot(gain, before[:, 1])
        halves[:, 0] += flips[qubit, 0] * gain
        halves[:, 1] -= flips[qubit, 1] * gain
    return gradient
