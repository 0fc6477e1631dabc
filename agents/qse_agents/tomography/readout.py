"""Readout calibration: how often each qubit misreads a bit that it was prepared in."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from qse_agents.tomography.intervals import Sum
from qse_gym.devices.outcomes import Bitstrings, Counts
from qse_gym.errors import InputError

_LEAST_CONTRAST = 0.02  # Of a qubit that reads at random; undoing its errors divides by this.


@dataclass(frozen=True)
class Readout:
    """Shots on known bits. Both arrays are [n, 2], for a prepared 0 and a prepared 1."""

    errors: np.ndarray
    trials: np.ndarray
    shots: int

    @classmethod
    def of(cls, prepared: np.ndarray, counts: Sequence[Counts], binary: bool = False) -> "Readout":
        """From the bits `prepared[C, n]` and the checked counts that each row gave."""
        n = prepared.shape[1]
        if binary:
            tallies = [Bitstrings(n, binary).tallies(each) for each in counts]
            return cls._of_successes(prepared, np.array(tallies))
        records = [bit_records(each, n) for each in counts]
        ones = np.array([times @ bits for bits, times in records])
        shots = np.array([[times.sum()] for _, times in records])
        known = np.stack([1 - prepared, prepared], axis=2)
        errors = (known * np.stack([ones, shots - ones], axis=2)).sum(axis=0)
        return cls(errors, (known * shots[..., None]).sum(axis=0), int(shots.sum()))

    @classmethod
    def told(cls, calibration: Any, n_qubits: int) -> "Readout":
        """From a user's counts of prepared bitstrings, such as {"00": counts, "11": counts}."""
        prepared, outcomes = prepared_bits(calibration, n_qubits), Bitstrings(n_qubits)
        readout = cls.of(prepared, [outcomes.checked(each) for each in calibration.values()])
        if not readout.complete:
            qubit, bit = np.argwhere(readout.trials == 0)[0]
            raise InputError(f"The calibration never prepares qubit {qubit} in {bit}.")
        return readout

    @classmethod
    def _of_successes(cls, prepared: np.ndarray, counts: np.ndarray) -> "Readout":
        """From (all zeros, anything else) on |0...0>, and on states with a single 1.

        Such counts depend on the qubits' chances to misread 0 only through their product, so these
        are taken to be equal.
        """
        counts = counts * (prepared.sum(axis=1, keepdims=True) <= 1)
        n, blank = prepared.shape[1], counts[~prepared.any(axis=1)].sum(axis=0)
        kept = (max(blank[0], 0.5) / max(blank.sum(), 0.5)) ** (1 / n)
        successes, trials = counts[:, 0] @ prepared, counts.sum(axis=1) @ prepared
        seen = np.column_stack([np.full(n, blank.sum()), trials * kept ** (n - 1)])
        errors = np.column_stack([seen[:, 0] * (1 - kept), successes])
        return cls(np.minimum(errors, seen), seen, int(counts.sum()))

    @property
    def complete(self) -> bool:
        """Whether every qubit was read in both states."""
        return bool(self.trials.all())

    @cached_property
    def flips(self) -> np.ndarray:
        """[n, 2]: the chances to read 1 for 0, and 0 for 1."""
        flips = self.errors / self.trials
        total = flips.sum(axis=1, keepdims=True)
        return flips * (1 - _LEAST_CONTRAST) / np.maximum(total, 1 - _LEAST_CONTRAST)

    @property
    def variances(self) -> np.ndarray:
        """Of `flips`. Two errors are shared among them, since none seen does not mean none."""
        unseen = min(2 / self.errors.size, 0.5)
        rates = (self.errors + unseen) / (self.trials + 2 * unseen)
        return rates * (1 - rates) / self.trials

    def widened(self, total: Sum, slopes: np.ndarray) -> Sum:
        """An estimate that rests on `flips` with these `slopes`, with their uncertainty added."""
        variances = self.variances * slopes**2
        third = total.third + np.vdot(variances, slopes / self.trials)  # Errors come one by one.
        return Sum(total.value, total.variance + float(variances.sum()), float(third))

    def loss(self, flips: np.ndarray) -> tuple[float, np.ndarray]:
        """Minus the log-likelihood, and its gradient."""
        right, rates = self.trials - self.errors, flips + 1e-12
        value = -np.sum(self.errors * np.log(rates) + right * np.log1p(-rates))
        return value, right / (1 - rates) - self.errors / rates


def bit_records(counts: Counts, n_qubits: int) -> tuple[np.ndarray, np.ndarray]:
    """Checked counts as the bits [R, n] of each outcome, qubit 0 first, and how often it came."""
    if isinstance(counts, dict):
        return _bits(counts, n_qubits), np.array([*counts.values()])
    seen = np.flatnonzero(tallies := np.array(counts))
    return seen[:, None] >> np.arange(n_qubits) & 1, tallies[seen]


def undone(bits: np.ndarray, flips: np.ndarray) -> np.ndarray:
    """For `bits[R, n]` as read: unbiased estimates of the true signs, +1 for 0 and -1 for 1."""
    up, down = flips.T
    return (1 - 2 * bits + up - down) / (1 - up - down)


def prepared_bits(calibration: Any, n_qubits: int) -> np.ndarray:
    """[C, n]: the bits that the keys of a user's `calibration` name."""
    keys = (
        [str(key).replace(" ", "") for key in calibration]
        if isinstance(calibration, Mapping)
        else []
    )
    if not keys or any(len(key) != n_qubits or key.strip("01") for key in keys):
        raise InputError(
            f"A calibration maps each prepared string of {n_qubits} bits to its counts, as in "
            f"{{{'0' * n_qubits!r}: counts, {'1' * n_qubits!r}: counts}}."
        )
    return _bits(keys, n_qubits)


def _bits(strings: Iterable[str], n_qubits: int) -> np.ndarray:
    characters = np.frombuffer("".join(strings).encode(), np.uint8)
    return characters.reshape(-1, n_qubits)[:, ::-1].astype(np.int64) - ord("0")
