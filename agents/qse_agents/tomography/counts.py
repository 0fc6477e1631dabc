"""`fit_counts`: the density matrix and its figures, from counts that already exist."""

import sys
from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from qse_agents.tomography import ghz_record
from qse_agents.tomography.inference import Inference
from qse_agents.tomography.likelihood import Data
from qse_agents.tomography.operators import Listed, ProductBases
from qse_agents.tomography.readout import Readout
from qse_agents.tomography.result import Estimate
from qse_agents.tomography.target import hermitian, numbers, target_factor
from qse_gym import checks
from qse_gym.devices.outcomes import Bitstrings
from qse_gym.errors import InputError, InputTypeError

MAX_QUBITS = 10
AXES = "XYZ"
PHOTONS = "DALRHV"  # The +1 and -1 states of X, Y and Z, with H as |0>.
_KETS = np.array([[1, 1], [1, -1], [1, 1j], [1, -1j], [2**0.5, 0], [0, 2**0.5]]) / 2**0.5


def fit_counts(
    counts: Any,
    target: Any = None,
    *,
    operators: Any = None,
    calibration: Mapping[str, Any] | None = None,
    seed: int = 0,
    progress: bool = True,
) -> Estimate:
    """Estimate a state from counts that you already have.

    Args:
        counts: One of these.

            - Pauli counts, `{"XZ": {"00": 480, "01": 20, ...}, ...}`, with qubit 0 rightmost in
              both keys.
            - The `ExperimentData` of a qiskit-experiments `StateTomography` or
              `MitigatedStateTomography`, whose calibration and target are then used.
            - Photon coincidences at one unknown rate, `{"HH": 34749, "RD": 15132, ...}`, with
              D, A = (H ± V)/√2 and L, R = (H ± iV)/√2. The first photon is the leftmost factor.
            - A GHZ state of any width, `{"populations": counts, "parity": {φ: counts, ...}}`:
              bitstrings along Z, and bitstrings or (even, odd) along cos φ·X + sin φ·Y.
            - With `operators`: [K] counts at one unknown rate, or [M, K] for M settings that each
              had their own number of shots.
        target: The ideal state: a vector, a density matrix, a circuit, or a file that holds one.
        operators: A ket [d] or a positive matrix [d, d] for each count.
        calibration: For bitstrings, the counts of prepared ones: `{"00": counts, "11": counts}`.
            Without it the readout is taken to be ideal.
        seed: Of the fit's starting points.
        progress: Whether a long fit shows a bar in a terminal.
    """
    if "qiskit_experiments" in sys.modules and hasattr(counts, "analysis_results"):
        from qse_agents.tomography.experiment_data import unpacked

        counts, own_calibration, own_target = unpacked(counts)
        calibration = own_calibration if calibration is None else calibration
        target = own_target if target is None else target
    if isinstance(counts, Mapping) and counts.keys() >= ghz_record.KEYS:
        return ghz_record.fit_ghz(counts, target, calibration)
    if operators is not None:
        kind, data = "operators", _listed(counts, operators)
    elif not isinstance(counts, Mapping) or not counts:
        raise InputTypeError(
            'counts must be a dict such as {"XZ": {"00": 480, ...}, ...} or {"HH": 34749, ...}, '
            "a qiskit-experiments ExperimentData, or an array that comes with operators=."
        )
    elif all(np.ndim(value) == 0 and not isinstance(value, Mapping) for value in counts.values()):
        kind, data = "photons", _photons(counts)
    else:
        kind, data = "pauli", _pauli(counts)
    if calibration is not None:
        data.calibration = _calibration(calibration, data)
    factor = target_factor(target, data.dimension)
    inference = Inference(data, factor, seed=checks.whole("seed", seed, 0), progress=progress)
    return replace(Estimate.fitted(inference), settings={"route": "fit", "counts": kind})


def _letters(keys: Any, alphabet: str) -> np.ndarray:
    """[M, n] places in `alphabet` of each key's letters, leftmost first."""
    words = ["".join(map(str, key) if isinstance(key, tuple) else str(key).split()) for key in keys]
    for word in words:
        if not word or word.upper().strip(alphabet) or len(word) != len(words[0]):
            raise InputError(
                f"The setting {word!r} is not one of {', '.join(sorted(alphabet))} for each of "
                f"{len(words[0])} qubits."
            )
    if len(words[0]) > MAX_QUBITS:
        raise InputError(f"{len(words[0])} qubits is past the limit of {MAX_QUBITS} for a fit.")
    return np.array([[alphabet.index(letter) for letter in word.upper()] for word in words])


def _bases(axes: np.ndarray, table: np.ndarray) -> Data:
    if not (shots := table.any(axis=1)).any():
        raise InputError("These counts hold no shots.")
    return Data(*ProductBases.merged(np.eye(3)[axes[shots, ::-1]], table[shots]))


def _pauli(counts: Mapping[Any, Any]) -> Data:
    axes = _letters(counts, AXES)
    n = axes.shape[1]
    checks.require_memory(100 * len(counts) * 2**n, f"Fitting {len(counts):,} settings")
    outcomes, table = Bitstrings(n), np.zeros((len(counts), 2**n))
    places = {format(i, f"0{n}b"): i for i in range(2**n)}
    for row, (setting, given) in zip(table, counts.items(), strict=True):
        try:
            if isinstance(given, Mapping) and given.keys() <= places.keys():  # The quick way.
                row[[*map(places.get, given)]] = _whole([*given.values()])
            elif np.any(list(given.values()) if isinstance(given, Mapping) else given):
                row[:] = outcomes.tallies(outcomes.checked(given))
        except InputError as error:
            raise InputError(f"In setting {setting!r}: {error}") from None
    return _bases(axes, table)


def _photons(counts: Mapping[Any, Any]) -> Data:
    """Projectors that make up whole bases are Pauli counts, and need no common rate."""
    letters, seen = _letters(counts, PHOTONS), _whole([*counts.values()])
    n = letters.shape[1]
    axes, rows = np.unique(letters // 2, axis=0, return_inverse=True)
    if len(np.unique(letters, axis=0)) == len(letters) == len(axes) * 2**n:
        table = np.zeros((len(axes), 2**n))
        table[rows.ravel(), letters % 2 @ 2 ** np.arange(n)[::-1]] = seen
        return _bases(axes, table)
    checks.require_memory(100 * len(letters) * 2**n, f"Fitting {len(letters):,} projectors")
    return _listed(seen, [reduce(np.kron, _KETS[word]) for word in letters])


def _listed(counts: Any, operators: Any) -> Data:
    table, given = _whole(counts), numbers("operators", operators)
    rest = given.shape[table.ndim :]
    alike = table.ndim in (1, 2) and given.shape[: table.ndim] == table.shape
    if not alike or len(rest) not in (1, 2) or rest[0] != rest[-1] or rest[0] < 2:
        raise InputError(
            f"For counts of shape {table.shape}, operators must have that shape and then [d] for "
            f"kets or [d, d] for matrices; got {given.shape}."
        )
    if (d := rest[0]) > 2**MAX_QUBITS:
        raise InputError(f"Dimension {d:,} is past the limit of {2**MAX_QUBITS:,} for a fit.")
    checks.require_memory(64 * table.size * d * (d if d <= 64 else 1), "Fitting these operators")
    table = table.reshape(-1, table.shape[-1])
    given = given.reshape(*table.shape, *rest)
    if len(rest) == 2:
        given = hermitian("Each operator", given, 1e-6)
        if np.linalg.eigvalsh(given).min() < -1e-6 * np.abs(given).max():
            raise InputError("Each operator must be positive: give projectors, not observables.")
    if np.any(table * ~given.reshape(*table.shape, -1).any(axis=2)):
        raise InputError("An operator is zero, yet it has counts.")
    totals = given.sum(axis=1) if len(rest) == 2 else given.mT @ given.conj()
    if len(table) > 1 and not np.allclose(totals, totals[:, :1, :1] * np.eye(d), atol=1e-3):
        raise InputError(
            "The operators of each setting must sum to a multiple of the identity. If all counts "
            "were taken at one rate, give them as one flat list."
        )
    if not (shots := table.any(axis=1)).any():
        raise InputError("These counts hold no shots.")
    return Data(Listed(given[shots]), table[shots])


def _whole(counts: Any) -> np.ndarray:
    try:
        table = np.array(counts)
    except ValueError:
        raise InputError("Every row of counts must be equally long.") from None
    if table.dtype.kind not in "iuf" or not np.all(
        (table >= 0) & (table <= checks.MAX_SHOTS) & (table == np.floor(table))
    ):
        raise InputError(
            "Counts must be whole numbers of at least 0: not probabilities, rates, or counts with "
            "a background subtracted."
        )
    return table


def _calibration(calibration: Any, data: Data) -> Readout:
    if not isinstance(data.operators, ProductBases):
        raise InputError("A calibration needs Pauli counts. Otherwise put it into the operators.")
    return Readout.told(calibration, data.operators.n_qubits)
