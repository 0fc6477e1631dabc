"""The report's plots. A function's name is its figure's, and its docstring is the caption."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.ticker import EngFormatter

from qse_agents.study.cells import Cell, describe, grouped
from qse_agents.study.report import convergence, summary
from qse_agents.study.report.canvas import Plot
from qse_agents.study.statistics import stratified_estimate

LIMIT = "limit on the mean"


def _agents(cells: list[Cell], order: str = "n_qubits") -> Iterator[tuple[str, list[Cell]]]:
    for (agent,), own in grouped(cells, "agent").items():
        yield agent, sorted(own, key=lambda cell: getattr(cell, order) or 0)


def _sizes(cells: list[Cell]) -> list[int]:
    return [cell.n_qubits or 1 for cell in cells]


def _qubit_axis(plot: Plot, cells: list[Cell], label: str) -> None:
    plot.logarithmic()
    ticks = sorted(set(_sizes(cells)))
    plot.axes.set_xticks(ticks, [str(n) for n in ticks])
    plot.axes.set(xlabel="qubits n", ylabel=label, xlim=(ticks[0] / 1.1, ticks[-1] * 1.1))


def qubits(plot: Plot, cells: list[Cell]) -> None:
    """Error against the number of qubits."""
    for agent, own in _agents(cells):
        plot.points(agent, _sizes(own), [cell.estimate for cell in own])
    for cell in cells:  # The limit bounds these, and not the IQM.
        colour = plot.styles[cell.agent]["color"]
        plot.axes.plot(cell.n_qubits or 1, cell.errors.mean(), "x", color=colour)
    plot.guide("mean", [], [], "kx")
    limits = {cell.n_qubits: cell.limit for cell in cells if cell.limit}
    if limits:
        plot.guide(LIMIT, *np.transpose(sorted(limits.items())))
    ends = np.array([min(_sizes(cells)), max(_sizes(cells))])
    start = min(cell.estimate.value for cell in cells if cell.n_qubits == ends[0])
    plot.guide("slope −2", ends, start * (ends / ends[0]) ** -2.0, "k:")
    _qubit_axis(plot, cells, f"{cells[0].metric} at {cells[0].budget:,} shots")


def shots(plot: Plot, cells: list[Cell]) -> None:
    """Error along the runs with the largest budget. Markers: where each budget ends."""
    for agent, own in _agents(cells, "budget"):
        grid = own[-1].first["checkpoints"][::-4]
        along = [stratified_estimate(at, own[-1].statistic) for at in own[-1].curves[::-4]]
        plot.band(agent, grid, along, marker="")
        plot.points(agent, [c.budget for c in own], [c.estimate for c in own], linestyle="")
    top = plot.axes.dataLim.ymax
    if known := [cell for cell in cells if cell.limit]:
        score = max(known, key=lambda cell: cell.budget).first
        limits = np.array(score["limits"], float)
        plot.guide(LIMIT, score["checkpoints"], np.where(limits < 2 * top, limits, np.nan))
    plot.logarithmic()
    plot.axes.set(xlabel="shots N", ylabel=cells[0].metric)


def budgets(plot: Plot, cells: list[Cell]) -> None:
    """Final error against the budget."""
    for agent, own in _agents(cells, "budget"):
        plot.points(agent, [cell.budget for cell in own], [cell.estimate for cell in own])
    if limits := {cell.budget: cell.limit for cell in cells if cell.limit}:
        plot.guide(LIMIT, *np.transpose(sorted(limits.items())))
    plot.logarithmic()
    plot.axes.set(xlabel="budget N", ylabel=cells[0].metric)


def improvement(plot: Plot, cells: list[Cell]) -> None:
    """How often one agent ends below another on the same instance, over all sizes and budgets."""
    pairs = list(summary.pairs(cells))
    for row, (_, _, chance) in enumerate(pairs):
        plot.axes.plot(chance[1:], [row, row], color="#333333")
        plot.axes.plot(chance.value, row, "o", color="#333333")
    labels = [textwrap.shorten(f"{first} / {second}", 40) for first, second, _ in pairs]
    plot.axes.set_yticks(range(len(pairs)), labels, fontsize=min(8, 120 / max(len(pairs), 1)))
    plot.axes.axvline(0.5, color="k", linestyle=":", linewidth=1)
    plot.axes.set(xlim=(-0.05, 1.05), ylim=(len(pairs), -1), xlabel="P(the first ends lower)")


def rates(plot: Plot, cells: list[Cell]) -> None:
    """The rate λ in e^(−λt), per query, while the infidelity first falls 30-fold.

    If it never does, the rate is that of the whole run. Dashed: 2μh, where h is the gradient step
    that the run's moves amount to, and μ is the least curvature of the smoothed infidelity at the
    optimum (Hessian) or the Polyak-Łojasiewicz constant along the run (PL). Agents differ in the
    runs that they take at a query, so compare each with its own prediction.
    """
    for agent, own in _agents(cells):
        plot.points(agent, _sizes(own), [convergence.rate(cell, "empirical") for cell in own])
        theory, note = (
            ("hessian", "Hessian") if convergence.samples_generations(own[0]) else ("pl", "PL")
        )
        predicted = [convergence.rate(cell, theory) for cell in own]
        plot.points(agent, _sizes(own), predicted, note=f": {note}", linestyle="--", mfc="w")
    _qubit_axis(plot, cells, "rate per query")


def weights(plot: Plot, cells: list[Cell]) -> None:
    """How far a policy's loss L, its mean log error, lies above the least of its training.

    Each line is a seed. Dashed: the fall that the Polyak-Łojasiewicz constant in the policy's
    weights predicts, over the steps in which the gap first falls tenfold.
    """
    for cell, found in convergence.landscapes(cells):
        for one in found:
            end = len(one["ratios"]) + 1
            times, gaps = np.array(one["times"][:end]), one["gaps"][:end]
            plot.line(cell.agent, times, gaps)
            fall = gaps[0] * np.exp(-one["predicted"] * times)
            plot.line(cell.agent, times, fall, ": PL", linestyle="--", marker="")
    plot.logarithmic(x=False)
    plot.axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    plot.axes.set(xlabel="training steps", ylabel="L − L*")


def wasserstein(plot: Plot, cells: list[Cell]) -> None:
    """The distance from the search Gaussian to the optimum that the run ends nearest."""
    for cell in cells:
        distances = [
            stratified_estimate(at) for at in cell.traced("wasserstein").transpose(2, 0, 1)
        ]
        plot.band(cell.agent, cell.traced("shots")[0, 0], distances)
    plot.logarithmic()
    plot.axes.set(xlabel="shots N", ylabel="W₂ to the optimum (radians)")


def _noise(plot: Plot, cells: list[Cell], field: str, label: str) -> None:
    for cell in cells:
        if noise := convergence.gradient_noise(cell):
            plot.band(cell.agent, noise.shots, getattr(noise, field))
    plot.logarithmic()
    plot.axes.set(xlabel="shots spent learning", ylabel=label)


def variance(plot: Plot, cells: list[Cell]) -> None:
    """The variance of a gradient estimate. The units differ, so compare trends and not heights.

    An ES estimates a gradient in the angles, within an episode: a sample is a probe or a mirrored
    pair. A policy estimates one in its weights, over training: a sample is one environment's
    rollout. A band spans the seeds.
    """
    _noise(plot, cells, "variances", "variance of one sample")


def signal(plot: Plot, cells: list[Cell]) -> None:
    """The shots that an estimate needs before its variance falls to its squared mean.

    This does not depend on the gradient's units. A band spans the seeds, and a gap marks a signal
    too weak to resolve.
    """
    _noise(plot, cells, "needed", "shots for signal = noise")


def conditions(plot: Plot, cells: list[Cell]) -> None:
    """Final error under each count law and noise.

    A limit is drawn only where one is known. The Poisson surrogate is no sequence of shots.
    """
    places = {name: index for index, (name,) in enumerate(grouped(cells, "condition"))}
    agents = list(_agents(cells))
    for index, (agent, own) in enumerate(agents):
        shift = 0.6 * ((index + 0.5) / len(agents) - 0.5)
        x = [places[cell.condition] + shift for cell in own]
        plot.points(agent, x, [cell.estimate for cell in own], linestyle="")
    for at, limit in {places[cell.condition]: cell.limit for cell in cells if cell.limit}.items():
        plot.guide(LIMIT, [at - 0.4, at + 0.4], [limit, limit])
    plot.logarithmic(x=False)
    labels = [textwrap.fill(name or "geometric", 24, max_lines=2) for name in places]
    plot.axes.set_xticks(range(len(places)), labels, rotation=30, ha="right")
    plot.axes.set(ylabel=cells[0].metric)


def sweep(plot: Plot, cells: list[Cell]) -> None:
    """Final error at each value of a swept hyperparameter.

    The lowest of many points is partly luck: run the chosen values again on other seeds.
    """
    choices = {key: [str(cell.swept[key]) for cell in cells] for key in cells[0].swept}
    key = max(choices, key=lambda key: len(set(choices[key])))
    ticks, lines = list(dict.fromkeys(choices[key])), defaultdict(list)
    for cell, choice in zip(cells, choices[key], strict=True):
        others = {k.partition(".")[2]: v for k, v in cell.swept.items() if k != key}
        lines[describe(cell.sweep, others)].append((ticks.index(choice), cell.estimate))
    for label, points in lines.items():
        plot.points(label, *zip(*points, strict=True))
    plot.logarithmic(x=False)
    plot.axes.set_xticks(range(len(ticks)), [textwrap.shorten(tick, 20) for tick in ticks])
    plot.axes.set(xlabel=key.partition(".")[2], ylabel=cells[0].metric)


def training(plot: Plot, cells: list[Cell]) -> None:
    """The mean error of the policy, without exploration noise, as its training goes on.

    It is measured on the task of the training, on instances that training never meets. A line is
    the mean over the seeds, and its band spans the best and the worst seed.
    """
    for agent, own in _agents(cells):
        curves = [pd.DataFrame(curve) for curve in own[0].training_curves.values()]
        steps = curves[0].steps
        errors = np.array([np.interp(steps, curve.steps, curve.mean_error) for curve in curves])
        plot.band(agent, steps, np.transpose([errors.mean(0), errors.min(0), errors.max(0)]))
    plot.logarithmic(x=False)
    plot.axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    plot.axes.set(xlabel="training steps", ylabel=f"mean {cells[0].metric}")


_PANELS = (qubits, shots, budgets, rates, weights, wasserstein, variance, signal, conditions)
PLOTS = {draw.__name__: draw for draw in (improvement, sweep, training, *_PANELS)}
