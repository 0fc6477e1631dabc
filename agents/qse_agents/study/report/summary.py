"""The report's tables. A function that yields rows has the table's title as its docstring."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from qse_agents.study.cells import Cell, grouped
from qse_agents.study.results import Results
from qse_agents.study.statistics import (
    PointEstimate,
    log_slope,
    probability_of_improvement,
    stratified_estimate,
)

Rows = Iterator[dict[str, str]]  # Each by its columns' headings.
FAMILY = ("setting", "condition")  # A task at any size.
TASK = (*FAMILY, "n_qubits")


def title(cell: Cell, names: Sequence[str] = TASK) -> str:
    """The fields `names` of the cell, in words."""
    forms = {"n_qubits": "n = {}", "budget": "{:,} shots"}
    known = (name for name in names if getattr(cell, name))
    return ", ".join(forms.get(name, "{}").format(getattr(cell, name)) for name in known)


def panels(
    cells: Sequence[Cell], names: Sequence[str] = TASK, differing: str = ""
) -> dict[str, list[Cell]]:
    """The cells that agree in `names`, by title; with `differing`, only where that field varies."""
    groups = grouped(cells, *names).values()
    kept = (group for group in groups if not differing or len(grouped(group, differing)) > 1)
    return {title(group[0], names): group for group in kept}


def largest(cells: Sequence[Cell]) -> list[Cell]:
    """The cells at the largest budget of their setting and condition."""
    tops = ((group, max(c.budget for c in group)) for group in grouped(cells, *FAMILY).values())
    return [cell for group, top in tops for cell in group if cell.budget == top]


def samples_generations(cell: Cell) -> bool:
    """Whether the traced agent draws its probes from a search Gaussian, as an ES does."""
    return not np.isnan(cell.traced("variance")).all()


def rate(cell: Cell, name: str) -> PointEstimate:
    """One of the traced rates, over seeds and instances."""
    return stratified_estimate(cell.traced(name))


def _number(value: float | None, form: str = ".2e") -> str:
    return "" if value is None or np.isnan(value) else f"{value:{form}}".replace("-", "−")


def _interval(estimate: PointEstimate, form: str = ".2e") -> str:
    value, low, high = (_number(number, form) for number in estimate)
    return value and f"{value} [{low}, {high}]"


def _by_task(cells: Sequence[Cell]) -> Iterator[tuple[Cell, dict[str, str]]]:
    """Each cell with the start of its row."""
    for group in grouped(cells, *TASK, "budget").values():
        yield from ((cell, {"Task": title(cell), "Agent": cell.agent}) for cell in group)


def scores(cells: Sequence[Cell]) -> Rows:
    """Every agent on every task."""
    for cell, row in _by_task(cells):
        yield row | {
            "Shots": f"{cell.budget:,}",
            "Seeds × instances": "{} × {}".format(*cell.errors.shape),
            "Error: IQM [95%]": _interval(cell.estimate),
            "Mean": _number(cell.errors.mean()),
            "Limit on mean": _number(cell.limit),
            "Mean / limit": _number(cell.limit and cell.errors.mean() / cell.limit, ",.2f"),
        }


def pairs(cells: Sequence[Cell]) -> Iterator[tuple[str, str, PointEstimate]]:
    """For each pair of agents in one setting, over the sizes, budgets and seeds that both have."""
    by_agent = [
        (agent, {(c.n_qubits, c.budget, tuple(c.records["evaluate"])): c.errors for c in own})
        for (agent,), own in grouped(cells, "agent").items()
    ]
    for (first, ours), (second, theirs) in combinations(by_agent, 2):
        if shared := [key for key in ours if key in theirs]:
            # Cells pool seed by seed, over as many instances as the smallest has.
            seeds = max((key[2] for key in shared), key=len)
            sides = [[side[key] for key in shared if key[2] == seeds] for side in (ours, theirs)]
            count = min(errors.shape[1] for side in sides for errors in side)
            pair = (np.array([errors[:, :count] for errors in side]) for side in sides)
            yield first, second, probability_of_improvement(*pair)


def improvements(cells: Sequence[Cell]) -> Rows:
    """Probability of improvement."""
    for task, group in panels(cells, FAMILY).items():
        for first, second, chance in pairs(group):
            row = {"Task": task, "X": first, "Y": second}
            yield row | {"P(X ends below Y) [95%]": _interval(chance, ".2f")}


def costs(results: Results) -> Rows:
    """Mean costs. Training shots are no part of any budget."""
    means = results.costs().groupby("agent", sort=False).mean(numeric_only=True)
    for agent, mean in means.iterrows():
        yield {
            "Agent": agent,
            "Shots a training": _number(mean.training_shots, ",.0f"),
            "Wall seconds a training": _number(mean.training_seconds, ".1f"),
            "CPU seconds a training": _number(mean.training_cpu_seconds, ".1f"),
            "Wall ms an episode": _number(1e3 * mean.episode_seconds, ",.1f"),
            "CPU ms an episode": _number(1e3 * mean.episode_cpu_seconds, ",.1f"),
        }


def qubit_slopes(cells: Sequence[Cell]) -> Rows:
    """Slope of log error on log n."""
    for group in grouped(cells, *FAMILY, "budget", "agent").values():
        if len(group) > 1:
            sizes, limits = [c.n_qubits or 1 for c in group], [c.limit or 0 for c in group]
            bound = np.polyfit(np.log(sizes), np.log(limits), 1)[0] if all(limits) else None
            yield {
                "Task": title(group[0], FAMILY),
                "Agent": group[0].agent,
                "Qubits": f"{min(sizes)} to {max(sizes)}",
                "Shots": f"{group[0].budget:,}",
                "Slope [95%]": _interval(log_slope(sizes, [c.errors for c in group]), "+.2f"),
                "The limit's slope": _number(bound, "+.2f"),
            }


def shot_slopes(cells: Sequence[Cell]) -> Rows:
    """Slope of log error on log N."""
    for group in grouped(cells, *TASK, "agent").values():
        cell = group[0]
        shots, errors = [cell.budget for cell in group], [cell.errors for cell in group]
        if len(group) == 1:  # Three points over the last decade of its one curve.
            shots, errors = cell.first["checkpoints"][::-4][:3], list(cell.curves[::-4][:3])
        if len(shots) > 1:
            yield {
                "Task": title(cell),
                "Agent": cell.agent,
                "Shots": f"{min(shots):,} to {max(shots):,}",
                "From": "budgets" if len(group) > 1 else "one curve",
                "Slope [95%]": _interval(log_slope(shots, errors), "+.2f"),
            }


def rates(cells: Sequence[Cell]) -> Rows:
    """Rates per query."""
    for cell, row in _by_task(cells):
        fell = cell.traced("fell")
        yield row | {
            "Runs that fell 30-fold": f"{fell.sum():.0f} of {fell.size}",
            "Measured λ [95%]": _interval(rate(cell, "empirical")),
            "From the Hessian": _number(rate(cell, "hessian").value),
            "From the PL constant": _number(rate(cell, "pl").value),
        }


class Noise(NamedTuple):
    """A gradient estimator along its learning."""

    shots: np.ndarray
    variance: np.ndarray
    needed: np.ndarray  # The shots at which noise equals signal; NaN if no signal was resolved.


def gradient_noise(cell: Cell) -> Noise | None:
    """Over a policy's training if the study trained it, else over the episodes of an ES."""
    keys = ("shots", "variance", "snr")
    if runs := [training["gradient"] for training in cell.values("train") if training["gradient"]]:
        shots, variance, snr = (np.array([[p[key] for p in run] for run in runs]) for key in keys)
    elif samples_generations(cell):
        shots, variance, snr = map(cell.traced_curves, keys)
    else:
        return None
    known = ~np.isnan(variance).all(axis=0)
    mean = np.nanmean(snr[:, known], axis=0)
    shots, variance = (np.nanmedian(values[:, known], axis=0) for values in (shots, variance))
    return Noise(shots, variance, 1 / np.where(mean > 0, mean, np.nan))


def gradients(cells: Sequence[Cell]) -> Rows:
    """Gradient estimators, from the first point of their curves to the last."""
    for cell, row in _by_task(cells):
        if noise := gradient_noise(cell):
            ends = [f"{_number(values[0])} → {_number(values[-1])}" for values in noise[1:]]
            yield row | {"Variance": ends[0], "Shots for signal = noise": ends[1]}
