"""The report's numbers: estimates over cells, and tables of them as text."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from qse_agents.study.results import Cell, Results, grouped
from qse_agents.study.statistics import (
    PointEstimate,
    log_slope,
    probability_of_improvement,
    stratified_estimate,
)


class ReportTable(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def title(cell: Cell, size: bool = False) -> str:
    qubits = f"n = {cell.n_qubits}" if size and cell.n_qubits else ""
    return ", ".join(filter(None, (cell.setting, cell.condition, qubits)))


def largest(cells: Sequence[Cell]) -> list[Cell]:
    """The cells at the largest budget of their setting and condition."""
    groups = grouped(cells, "setting", "condition").values()
    tops = ((group, max(cell.budget for cell in group)) for group in groups)
    return [cell for group, top in tops for cell in group if cell.budget == top]


def samples_generations(cell: Cell) -> bool:
    """Whether the traced agent draws its probes from a search Gaussian, as an ES does."""
    return bool(cell.traces) and not np.isnan(cell.traced("variance")).all()


def rate(cell: Cell, name: str) -> PointEstimate:
    return stratified_estimate(cell.traced(name))


def _number(value: float | None) -> str:
    return "" if value is None or np.isnan(value) else f"{value:.2e}".replace("-", "−")


def _interval(estimate: PointEstimate, form: str = ".2e") -> str:
    text = f"{estimate.value:{form}} [{estimate.low:{form}}, {estimate.high:{form}}]"
    return "" if np.isnan(estimate.value) else text.replace("-", "−")


def scores(cells: Sequence[Cell]) -> ReportTable:
    header = ["Task", "Shots", "Agent", "Episodes", "Error: IQM [95%]", "Mean", "Limit on mean"]
    rows = []
    for group in grouped(cells, "setting", "condition", "n_qubits", "budget").values():
        for cell in group:
            mean, size = cell.errors.mean(), "{} × {}".format(*cell.errors.shape)
            place = [title(cell, True), f"{cell.budget:,}", cell.agent, size]
            ratio = f"{mean / cell.limit:,.2f}" if cell.limit else ""
            rows.append(
                [*place, _interval(cell.estimate), _number(mean), _number(cell.limit), ratio]
            )
    return ReportTable("Every cell (episodes: seeds × instances)", [*header, "Mean / limit"], rows)


def improvements(cells: Sequence[Cell]) -> Iterator[tuple[str, str, PointEstimate]]:
    """For each pair of agents in one setting, over the sizes, budgets and seeds that both have."""
    by_agent = [
        (agent, {(c.n_qubits, c.budget, tuple(c.scores), c.errors.shape): c.errors for c in own})
        for (agent,), own in grouped(cells, "agent").items()
    ]
    for (first, ours), (second, theirs) in combinations(by_agent, 2):
        if shared := [key for key in ours if key in theirs]:
            # Cells pool seed by seed, over as many instances as the smallest has.
            seeds = max((key[2] for key in shared), key=len)
            shared = [key for key in shared if key[2] == seeds]
            count = min(key[3][1] for key in shared)
            pair = (np.array([side[key][:, :count] for key in shared]) for side in (ours, theirs))
            yield first, second, probability_of_improvement(*pair)


def improvement_table(cells: Sequence[Cell]) -> ReportTable:
    rows = [
        [title(group[0]), first, second, _interval(chance, ".2f")]
        for group in grouped(cells, "setting", "condition").values()
        for first, second, chance in improvements(group)
    ]
    return ReportTable(
        "Probability of improvement", ["Task", "X", "Y", "P(X ends below Y) [95%]"], rows
    )


def costs(results: Results) -> ReportTable:
    header = ["Agent", "Trainings", "Shots a training", "Wall seconds a training"]
    rows = []
    for (agent,), cells in grouped(results.cells, "agent").items():
        trainings = {key: value for cell in cells for key, value in cell.trainings.items()}
        shots, wall, cpu = (
            np.mean([training[key] for training in trainings.values()] or [0])
            for key in ("shots", "seconds", "cpu_seconds")
        )
        each = np.vstack([c.seconds for c in cells]).sum(axis=0) / sum(c.errors.size for c in cells)
        times = [f"{wall:.1f}", f"{cpu:.1f}", *(f"{1e3 * seconds:,.1f}" for seconds in each)]
        rows.append([agent, str(len(trainings)), f"{shots:,.0f}", *times])
    header += ["CPU seconds a training", "Wall ms an episode", "CPU ms an episode"]
    return ReportTable("Costs. Training shots are no part of any budget", header, rows)


def qubit_slopes(cells: Sequence[Cell]) -> ReportTable:
    rows = []
    for group in grouped(cells, "setting", "condition", "budget", "agent").values():
        if len(group) > 1:
            cell, sizes = group[0], [cell.n_qubits or 1 for cell in group]
            slope = _interval(log_slope(sizes, [cell.errors for cell in group]), "+.2f")
            limits = np.array([cell.limit or np.nan for cell in group])
            bound = (
                ""
                if np.isnan(limits).any()
                else f"{np.polyfit(np.log(sizes), np.log(limits), 1)[0]:+.2f}"
            )
            place = [title(cell), f"{min(sizes)} to {max(sizes)}", f"{cell.budget:,}", cell.agent]
            rows.append([*place, slope, bound.replace("-", "−")])
    header = ["Task", "Qubits", "Shots", "Agent", "Slope [95%]", "The limit's slope"]
    return ReportTable("Slope of log error on log n", header, rows)


def shot_slopes(cells: Sequence[Cell]) -> ReportTable:
    rows = []
    for group in grouped(cells, "setting", "condition", "n_qubits", "agent").values():
        cell = group[0]
        shots, errors = [cell.budget for cell in group], [cell.errors for cell in group]
        if len(group) == 1:  # Three points over the last decade of its one curve.
            shots, errors = cell.first["checkpoints"][::-4][:3], list(cell.curves[::-4][:3])
        if len(shots) > 1:
            span = f"{min(shots):,} to {max(shots):,}"
            source = "budgets" if len(group) > 1 else "one curve"
            slope = _interval(log_slope(shots, errors), "+.2f")
            rows.append([title(cell, True), cell.agent, span, source, slope])
    header = ["Task", "Agent", "Shots", "From", "Slope [95%]"]
    return ReportTable("Slope of log error on log N. The limit's is −1", header, rows)


def rates(cells: Sequence[Cell]) -> ReportTable:
    header = ["Task", "Agent", "Runs that fell 30-fold", "Measured λ [95%]"]
    rows = [
        [
            title(cell, True),
            cell.agent,
            f"{cell.traced('fell').sum():.0f} of {cell.traced('fell').size}",
            _interval(rate(cell, "empirical")),
            *(_number(rate(cell, name).value) for name in ("hessian", "pl")),
        ]
        for group in grouped(cells, "setting", "condition", "n_qubits").values()
        for cell in group
        if cell.traces
    ]
    return ReportTable(
        "Rates per query", [*header, "From the Hessian", "From the PL constant"], rows
    )


class Noise(NamedTuple):
    """A gradient estimator along its learning."""

    shots: np.ndarray
    variance: np.ndarray
    needed: np.ndarray  # The shots at which noise equals signal; NaN if no signal was resolved.


def gradient_noise(cell: Cell) -> Noise | None:
    """Over a policy's training if the study trained it, else over the episodes of an ES."""
    if points := [t["gradient"] for t in cell.trainings.values() if t["gradient"]]:
        shots, variance, snr = (
            np.array([[point[key] for point in run] for run in points])
            for key in ("shots", "variance", "snr")
        )
    elif samples_generations(cell):
        shots, variance, snr = (cell.traced_curves(k) for k in ("shots", "variance", "snr"))
    else:
        return None
    known = ~np.isnan(variance).all(axis=0)
    mean = np.nanmean(snr[:, known], axis=0)
    shots, variance = (np.nanmedian(values[:, known], axis=0) for values in (shots, variance))
    return Noise(shots, variance, 1 / np.where(mean > 0, mean, np.nan))


def noise_table(cells: Sequence[Cell]) -> ReportTable:
    rows = [
        [title(cell, True), cell.agent]
        + [_number(values[index]) for values in noise[1:] for index in (0, -1)]
        for group in grouped(cells, "setting", "condition", "n_qubits").values()
        for cell in group
        if cell.traces and (noise := gradient_noise(cell))
    ]
    header = ["Task", "Agent", "Variance, first", "last", "Shots for signal = noise, first", "last"]
    return ReportTable(
        "Gradient estimators at the first and last point of their curves", header, rows
    )
