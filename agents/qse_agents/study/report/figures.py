"""What each plot of the report draws, given the cells that it shows."""

import textwrap
from collections.abc import Iterator

import numpy as np

from qse_agents.study.report import summary
from qse_agents.study.report.canvas import Plot
from qse_agents.study.results import Cell, grouped
from qse_agents.study.statistics import interquartile_mean, stratified_estimate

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


def against_qubits(plot: Plot, cells: list[Cell]) -> None:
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


def against_shots(plot: Plot, cells: list[Cell]) -> None:
    for agent, own in _agents(cells, "budget"):
        shots = own[-1].first["checkpoints"][::-4]
        values, low, high = np.transpose([stratified_estimate(at) for at in own[-1].curves[::-4]])
        plot.axes.fill_between(
            shots, low, high, color=plot.styles[agent]["color"], alpha=0.18, lw=0
        )
        plot.line(agent, shots, values, marker="")
        plot.points(agent, [c.budget for c in own], [c.estimate for c in own], linestyle="")
    top = plot.axes.dataLim.ymax
    if known := [cell for cell in cells if cell.limit]:
        score = max(known, key=lambda cell: cell.budget).first
        limits = np.array(score["limits"])
        plot.guide(LIMIT, score["checkpoints"], np.where(limits < 2 * top, limits, np.nan))
    plot.logarithmic()
    plot.axes.set(xlabel="shots N", ylabel=cells[0].metric)


def improvement(plot: Plot, cells: list[Cell]) -> None:
    pairs = list(summary.improvements(cells))
    for row, (_, _, chance) in enumerate(pairs):
        plot.axes.plot(chance[1:], [row, row], color="#333333")
        plot.axes.plot(chance.value, row, "o", color="#333333")
    labels = [textwrap.shorten(f"{first} / {second}", 40) for first, second, _ in pairs]
    plot.axes.set_yticks(range(len(pairs)), labels, fontsize=min(8, 120 / max(len(pairs), 1)))
    plot.axes.axvline(0.5, color="k", linestyle=":", linewidth=1)
    plot.axes.set(xlim=(-0.05, 1.05), ylim=(len(pairs), -1), xlabel="P(the first ends lower)")


def rates(plot: Plot, cells: list[Cell]) -> None:
    for agent, own in _agents(cells):
        plot.points(agent, _sizes(own), [summary.rate(cell, "empirical") for cell in own])
        theory, note = (
            ("hessian", "Hessian") if summary.samples_generations(own[0]) else ("pl", "PL")
        )
        predicted = [summary.rate(cell, theory).value for cell in own]
        plot.line(agent, _sizes(own), predicted, f": {note} prediction", linestyle="--", mfc="w")
    _qubit_axis(plot, cells, "rate per query")


def wasserstein(plot: Plot, cells: list[Cell]) -> None:
    for cell in cells:
        distances = interquartile_mean(cell.traced_curves("wasserstein"), axis=0)
        plot.line(cell.agent, cell.traced("shots")[0, 0], distances)
    plot.logarithmic()
    plot.axes.set(xlabel="shots N", ylabel="W₂ to the optimum (radians)")


def _noise(plot: Plot, cells: list[Cell], field: str, label: str) -> None:
    for cell in cells:
        if noise := summary.gradient_noise(cell):
            plot.line(cell.agent, noise.shots, getattr(noise, field))
    plot.logarithmic()
    plot.axes.set(xlabel="shots spent learning", ylabel=label)


def variance(plot: Plot, cells: list[Cell]) -> None:
    _noise(plot, cells, "variance", "variance of one sample")


def signal(plot: Plot, cells: list[Cell]) -> None:
    _noise(plot, cells, "needed", "shots for signal = noise")


def conditions(plot: Plot, cells: list[Cell]) -> None:
    places = {name: index for index, (name,) in enumerate(grouped(cells, "condition"))}
    agents = list(_agents(cells))
    for index, (agent, own) in enumerate(agents):
        shift = 0.6 * ((index + 0.5) / len(agents) - 0.5)
        x = [places[cell.condition] + shift for cell in own]
        plot.points(agent, x, [cell.estimate for cell in own], linestyle="")
    if limit := next((cell.limit for cell in cells if not cell.condition), None):
        plot.guide(LIMIT, [-0.5, len(places) - 0.5], [limit, limit])
    plot.logarithmic(x=False)
    labels = [textwrap.fill(name or "geometric", 24, max_lines=2) for name in places]
    plot.axes.set_xticks(range(len(places)), labels, rotation=30, ha="right")
    plot.axes.set(ylabel=cells[0].metric)
