"""The usual record of a GHZ state: its populations, and its parity along axes in the XY plane.

With every qubit measured along cos φ·X + sin φ·Y, the parity is C·cos(nφ - θ) plus slower terms.
The fidelity to (|0...0> + e^{iθ}|1...1>)/√2 is half the sum of C and the two populations.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import chdtrc

from qse_agents.tomography.intervals import Sum
from qse_agents.tomography.model_check import ModelCheck
from qse_agents.tomography.readout import Readout, bit_records, undone
from qse_agents.tomography.result import Estimate, ParityScan, with_interval
from qse_agents.tomography.target import target_factor
from qse_gym import checks
from qse_gym.devices.outcomes import Bitstrings
from qse_gym.errors import InputError

KEYS = {"populations", "parity"}
_MOST_COST = 4  # In variance, of telling the slower terms from C.
_ASSUMED = (
    "These angles cannot tell the parity's oscillation at n·φ from slower ones, so it is taken to "
    "be the only one. Scan 2n + 2 evenly spaced angles from 0 to π to avoid that."
)
_REJECTED = "The parities scatter too much about their curve, so the interval is widened."


def fit_ghz(record: Mapping[str, Any], target: Any, calibration: Any) -> Estimate:
    """`record` has "populations", counts along Z, and "parity", counts by φ in radians."""
    populations, scan = record["populations"], record["parity"]
    if not isinstance(populations, Mapping) or not isinstance(scan, Mapping) or not scan:
        raise InputError("populations must map bitstrings to counts, and parity angles to counts.")
    n = len(str(next(iter(populations), "")).replace(" ", ""))
    known = None if calibration is None else Readout.told(calibration, n)
    flips = np.zeros((n, 2)) if known is None else known.flips
    phases = np.array([_angle(key) for key in scan])
    rows = [_parity(counts, n, known) for counts in scan.values()]
    sums, slopes = [row[0] for row in rows], np.array([row[1] for row in rows])
    means, variances, thirds = np.array(sums).T
    parts, test, warnings = _harmonic(
        n, phases, means, np.array([row[2] for row in rows]), variances
    )
    phase = _phase(target, n) if target is not None else np.arctan2(*(parts @ means)[::-1])
    weights = np.array([np.cos(phase), np.sin(phase)]) @ parts
    population, moves, shots = _populations(populations, n, flips)
    coherence = Sum(weights @ means, weights**2 @ variances, weights**3 @ thirds)
    if target is None:  # Turning to the best phase gains a little from the noise across it.
        across = (np.array([-np.sin(phase), np.cos(phase)]) @ parts) ** 2 @ variances
        coherence = coherence._replace(value=max(coherence.value**2 - across, 0) ** 0.5)
    stretch = test.misfit if test.rejected else 1
    total = Sum(
        (population.value + coherence.value) / 2,
        (population.variance + coherence.variance * stretch) / 4,
        (population.third + coherence.third) / 8,
    )
    if known is not None:
        total = known.widened(total, (moves + np.tensordot(weights, slopes, 1)) / 2)
    shots += sum(row[2] for row in rows) + (0 if known is None else known.shots)
    return Estimate(
        **with_interval("target_fidelity", total.bounded().clipped(0, 1)),
        target_fidelity_error=total.variance**0.5,
        parity_scan=ParityScan(
            population.value, float(coherence.value), float(phase), phases, means, variances**0.5
        ),
        readout_error=None if known is None else flips,
        model_check=test,
        warnings=warnings + (_REJECTED,) * test.rejected,
        shots_used=int(shots),
        settings={"route": "fit", "counts": "ghz", "n_qubits": n},
    )


def _angle(key: Any) -> float:
    try:
        angle = float(key)
    except (TypeError, ValueError):
        raise InputError(f"The parity's key {key!r} is not an angle in radians.") from None
    return checks.real("The parity's angle in radians", angle, -4 * np.pi, 4 * np.pi)


def _phase(target: Any, n: int) -> float:
    factor = target_factor(target, 2 ** checks.qubit_count(n))
    if factor is None or len(factor) > 1 or np.ptp([*np.abs(factor[0, [0, -1]]), 0.5**0.5]) > 0.01:
        raise InputError("Populations and parity give only the fidelity to a GHZ state.")
    return float(np.angle(factor[0, -1] / factor[0, 0]))


def _mean(values: np.ndarray, times: np.ndarray, span: float) -> Sum:
    """One more shot, `span` away towards the middle, stands for errors too rare to be seen."""
    mean = times @ values / (shots := times.sum())
    gaps = np.append(values - mean, span * (-1 if mean > 1 - span / 2 else 1)) / shots
    times = np.append(times, 0.25)
    return Sum(float(mean), float(times @ gaps**2), float(times @ gaps**3))


def _parity(counts: Any, n: int, known: Readout | None) -> tuple[Sum, np.ndarray, int]:
    """The parity, its slopes in the readout's errors, and the shots."""
    if not isinstance(counts, Mapping):
        if known is not None:
            raise InputError("A calibration needs the parity's bitstrings, not (even, odd).")
        times = np.array(Bitstrings(1).checked(counts))
        return _mean(np.array([1, -1]), times, 2), np.zeros((n, 2)), times.sum()
    flips = np.zeros((n, 2)) if known is None else known.flips
    bits, times = bit_records(Bitstrings(n).checked(counts), n)
    signs = undone(bits, flips)
    total = _mean(values := signs.prod(axis=1), times, 2)
    slopes = total.value + np.outer((times * values) @ (1 / signs) / times.sum(), [1, -1])
    return total, slopes / (1 - flips.sum(axis=1, keepdims=True)), times.sum()


def _populations(counts: Any, n: int, flips: np.ndarray) -> tuple[Sum, np.ndarray, int]:
    """As `_parity`, for the chance of all zeros or all ones."""
    bits, times = bit_records(Bitstrings(n).checked(counts), n)
    signs, values, slopes = undone(bits, flips), np.zeros(len(bits)), np.zeros((n, 2))
    for side in (1, -1):
        factors = (1 + side * signs) / 2 + 1e-100
        logs = np.log(np.abs(factors))
        others = np.exp(logs.sum(axis=1, keepdims=True) - logs) * np.sign(factors)
        others *= np.sign(factors).prod(axis=1, keepdims=True)
        values += factors.prod(axis=1)
        slopes += side / 2 * np.stack([times @ (others * (signs + s)) for s in (1, -1)], axis=1)
    slopes /= times.sum() * (1 - flips.sum(axis=1, keepdims=True))
    return _mean(values, times, 1), slopes, times.sum()


def _harmonic(
    n: int, phases: np.ndarray, means: np.ndarray, shots: np.ndarray, variances: np.ndarray
) -> tuple[np.ndarray, ModelCheck, tuple[str, ...]]:
    """[2, angles] weights for C·cos θ and C·sin θ, a test of the curve, and what was assumed."""
    options = []
    for orders in (np.arange(n, -1, -2), np.array([n])):
        turns = np.outer(phases, orders)
        waves = np.stack([np.cos(turns), np.sin(turns)], axis=2).reshape(len(phases), -1)
        solver = np.linalg.pinv(waves * shots[:, None] ** 0.5, 1e-9) * shots**0.5
        seen = np.abs(np.diag(solver @ waves)[:2] - 1) < 1e-6
        options.append((waves, solver, seen))
    (_, full, sure), (_, simple, seen) = options
    if not seen.any() or (not seen.all() and np.abs(np.sin(2 * n * phases)).max() > 1e-6):
        raise InputError("The parity needs more angles, spread over at least 2π/n.")
    exact = sure[seen].all() and np.sum(full[:2] ** 2) <= _MOST_COST * np.sum(simple**2)
    waves, solver, _ = options[not exact]
    spare = len(phases) - np.linalg.matrix_rank(waves, 1e-6)
    curve = waves @ solver @ means
    # The variance of ±1 by the curve, since a point's own is too small where it errs outwards.
    scatter = np.maximum(variances + (means**2 - curve**2) / shots, variances)
    statistic = float(np.sum((means - curve) ** 2 / scatter))
    p_value = float(chdtrc(spare, statistic)) if spare else 1.0
    test = ModelCheck(p_value, statistic / max(spare, 1), float(statistic - spare))
    return solver[:2] * seen[:, None], test, () if exact else (_ASSUMED,)
