"""Which model the data call for, whether they reject it, and how far off its state may be."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import null_space
from scipy.special import chdtrc, chdtri

from qse_agents.tomography import fit
from qse_agents.tomography.likelihood import Model, Tallies

LEVEL = 0.001  # The chance to reject a true model, or to enlarge one that was enough.
MAX_RANK = 16
_CHUNK = 2**21  # Amplitudes held at once for the Fisher matrix.


@dataclass(frozen=True)
class ModelCheck:
    """Pearson's test of the fitted model against every count."""

    p_value: float
    misfit: float  # χ² over its mean under the model: near 1 if the model holds.
    excess: float  # χ² less that mean.

    @property
    def rejected(self) -> bool:
        return self.p_value < LEVEL


def enlarged(tallies: Tallies, model: Model, rng: np.random.Generator) -> Model:
    """The fitted `model`, with readout errors and more states added for as long as they pay."""
    n, d = tallies.ansatz.n_qubits, tallies.ansatz.dimension
    while True:
        rank, offers = len(model.vectors), []
        if model.flips is None:
            offers.append((replace(model, flips=np.zeros((n, 2))), 2 * n))
        if extra := min(2 * rank, d - 1, MAX_RANK) - rank:
            # New vectors can turn to wherever the noise is, which doubles their usual gain.
            offers.append((_wider(model, extra, rng), 4 * extra * (d - rank)))
        gains = {}
        for start, freedom in offers:
            larger = fit.refine(tallies, start, rough=0.3)
            gain, price = 2 * (model.loss - larger.loss), chdtri(freedom, LEVEL)
            if gain > price:  # Counts that scatter more than they should would flatter any model.
                gains[gain / max(check(tallies, larger).misfit, 1) - price] = larger
        if max(gains, default=0) <= 0:
            return model
        model = fit.refine(tallies, gains[max(gains)])


def _wider(model: Model, extra: int, rng: np.random.Generator) -> Model:
    share = min(model.white / 2 + 1e-3, 0.3)
    new = fit.random_state(extra * model.vectors.shape[1], rng).vectors.reshape(extra, -1)
    vectors = np.vstack([(1 - share) ** 0.5 * model.vectors, share**0.5 * new])
    return replace(model, vectors=vectors, white=model.white / 2)


def spectrum(model: Model) -> tuple[np.ndarray, np.ndarray]:
    """All d eigenvalues of ρ, largest first, and the first r eigenvectors as rows."""
    _, sizes, vectors = np.linalg.svd(model.vectors, full_matrices=False)
    d = vectors.shape[1]
    return (1 - model.white) * np.pad(sizes**2, (0, d - len(sizes))) + model.white / d, vectors


def flips_as_depolarising(model: Model) -> np.ndarray:
    """ρ [d, d] if the bit flips that the fit found come from the state, and not from the readout.

    Behind one-qubit gates alone, a misread bit and a depolarised qubit give the same counts.
    """
    d = model.vectors.shape[1]
    rho = (1 - model.white) * model.vectors.T @ model.vectors.conj() + model.white / d * np.eye(d)
    for qubit, rate in enumerate([] if model.flips is None else model.flips.sum(axis=1)):
        blocks = rho.reshape(2 * (d >> (qubit + 1), 2, 2**qubit))
        erased = np.einsum("aibcid,jk->ajbckd", blocks, np.eye(2) / 2).reshape(d, d)
        rho = (1 - rate) * rho + rate * erased
    return rho


def check(tallies: Tallies, model: Model) -> ModelCheck:
    """Each term's denominator is raised by 1, so that a rare count cannot decide the test."""
    p = tallies.probabilities(model)
    expected = tallies.counts.sum(axis=1, keepdims=True) * p
    scale, variances = expected + 1, expected * (1 - p)
    statistic = np.sum((tallies.counts - expected) ** 2 / scale)
    links = expected * p / scale  # The counts of one probe share its shots.
    variance = np.sum((2 * variances**2 + variances) / scale**2 - 2 * links**2)
    variance += 2 * np.sum(links.sum(axis=1) ** 2)
    rank, d = model.vectors.shape
    fitted = rank * (2 * d - rank) + (0 if model.flips is None else model.flips.size)
    mean = max(np.sum(variances / scale) - fitted * np.mean(expected / scale), 1)
    unit = max(variance, 1) / (2 * mean)
    p_value = chdtrc(mean / unit, statistic / unit)
    return ModelCheck(float(p_value), float(statistic / mean), float(statistic - mean))


def interval(
    tallies: Tallies, model: Model, test: ModelCheck, doubt: float = 0.0
) -> tuple[float, float]:
    """95% bounds on the infidelity between the fitted and the device's leading eigenvector.

    `doubt` is the infidelity to another state that explains the data equally well.
    """
    variances = _variances(tallies, model)
    # The infidelity is Σ variance·χ²(1), which one scaled χ² matches in mean and variance.
    unit = np.sum(variances**2) / variances.sum()
    low, high = unit * chdtri(variances.sum() / unit, [0.975, 0.025])
    # The Fisher matrix describes the likelihood's peak, so a large error is known less well.
    slack = 1 + 2 * high
    low, high = low / slack, high * slack * max(test.misfit, 1)
    if test.rejected:
        # A fault as large as the visible one could hide in the state, along its weakest direction.
        doubt += test.excess * variances.max()
    if doubt > low / 100:
        low, high = 0, (high**0.5 + doubt**0.5) ** 2
    return (float(low), float(high)) if high < 0.5 else (0.0, 1.0)


def _variances(tallies: Tallies, model: Model) -> np.ndarray:
    """Of the leading eigenvector's 2d - 2 principal errors, with the noise rates unknown too."""
    state = spectrum(model)[1][0]
    turns = null_space(state[None].conj()).T
    turns = np.vstack([turns, 1j * turns])
    # Turning the state towards u moves ρ by |(top - ρ)u><state| and its adjoint.
    top = np.sum(np.abs(model.vectors @ state.conj()) ** 2)
    moves = (1 - model.white) * (top * turns - (turns @ model.vectors.conj().T) @ model.vectors)
    width = 1 if tallies.binary and model.flips is None else len(state)
    count = math.ceil(len(moves) * len(tallies.angles) * width / _CHUNK)
    parts = tallies.split(count) if count > 1 else [tallies]
    fisher = sum(_fisher(part, model, state, moves) for part in parts)
    k = len(moves)
    covariance = np.linalg.inv(fisher + np.eye(k + len(_nudged(model))))  # No error exceeds 1.
    return np.linalg.eigvalsh(covariance[:k, :k])


def _fisher(tallies: Tallies, model: Model, state: np.ndarray, moves: np.ndarray) -> np.ndarray:
    p = tallies.probabilities(model)
    by_noise = [(tallies.probabilities(other) - p) / 1e-3 for other in _nudged(model)]
    slopes = np.concatenate([tallies.slopes(model, state, moves), by_noise])
    slopes *= np.sqrt(tallies.counts.sum(axis=1, keepdims=True) / (p + 1e-9))
    slopes = slopes.reshape(len(slopes), -1)
    return slopes @ slopes.T


def _nudged(model: Model) -> list[Model]:
    """The model with each noise rate raised by 0.001, in which every probability is linear."""
    nudged = [replace(model, white=model.white + 1e-3)]
    if model.flips is not None:
        steps = 1e-3 * np.eye(model.flips.size).reshape(-1, *model.flips.shape)
        nudged += [replace(model, flips=model.flips + step) for step in steps]
    return nudged
