"""One self-contained page, with its figures and tables, from a study's stored results alone."""

import base64
import json
import re
from collections.abc import Callable, Iterator
from html import escape
from pathlib import Path

import matplotlib

from qse_agents.storage import atomic
from qse_agents.study.report import figures, summary
from qse_agents.study.report.canvas import STYLE, Canvas, Plot
from qse_agents.study.report.summary import ReportTable, largest, title
from qse_agents.study.results import Cell, Results, grouped, write_csv

_OPEN_ROWS = 30  # A longer table starts folded.
_CSS = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1b1b1b; background: #fff;
       max-width: 1040px; margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere }
h2 { border-bottom: 1px solid #ccc; margin-top: 2em }
figure { margin: 1.5em 0; break-inside: avoid } img { max-width: 100% }
figcaption { color: #444; font-size: 14px }
details { margin: 1em 0; overflow-x: auto } summary { font-weight: 600; cursor: pointer }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: .2em .7em; border-bottom: 1px solid #e4e4e4 }
th { overflow-wrap: normal } td { white-space: nowrap }
.problems { background: #fff3e6; border-left: 4px solid #d55e00; padding: .5em 1em }
"""
METHOD = (
    "Points are interquartile means (IQM) of the true error of the estimate that an agent submits. "
    "Bars, bands and brackets are 95% bootstrap intervals, which resample seeds and then the "
    "instances of each. All agents meet the same instances with the same shots. A limit bounds the "
    "mean error for large budgets and noiseless geometric counts, so an IQM can lie below it."
)
CAPTIONS = {
    "improvement": "How often one agent ends below another on the same instance, over all sizes "
    "and budgets.",
    "qubits": "Error against the number of qubits, at the largest budget.",
    "shots": "Error along the runs with the largest budget. Markers: where each budget ends.",
    "rates": "The rate λ in e^(−λt), per query, while the infidelity first falls 30-fold (or over "
    "the whole run, if it never does). Dashed: 2μh, where h is the gradient step that the run's "
    "moves amount to, and μ is the least curvature of the smoothed infidelity at the optimum "
    "(Hessian) or the Polyak-Łojasiewicz constant along the run (PL). Agents differ in the runs "
    "that they take at a query, so compare each with its own prediction.",
    "wasserstein": "The distance from the search Gaussian to a point mass at the optimum that the "
    "run ends nearest.",
    "variance": "An ES estimates a gradient in the angles, within an episode: a sample is a probe "
    "or a mirrored pair. A policy estimates one in its weights, over training: a sample is one "
    "environment's rollout. The units differ, so compare trends and not heights.",
    "signal": "The shots that an estimate needs before its variance falls to the squared length of "
    "its mean. This has no units. A gap marks a signal too weak to resolve.",
    "conditions": "Final error under each count law and noise. The Poisson surrogate is no "
    "sequence of shots, so the limit does not bind it.",
}


class _Page:
    """Each method yields HTML, in which all text is escaped."""

    def __init__(self, results: Results) -> None:
        self.results, self.folder = results, results.folder / "figures"
        self.canvas = Canvas([agent for (agent,) in grouped(results.cells, "agent")])
        self.written: set[Path] = set()

    def figure(
        self,
        name: str,
        draw: Callable[[Plot, list[Cell]], None],
        groups: dict[str, list[Cell]],
        prefix: str = "",
    ) -> Iterator[str]:
        for number, figure in enumerate(self.canvas.pages(groups, draw), 1):
            stem = prefix + name + (f"-{number}" if number > 1 else "")
            for path in (png := self.folder / f"{stem}.png", self.folder / f"{stem}.pdf"):
                with atomic(path) as scratch:
                    figure.savefig(scratch, dpi=150)
                figure.set_layout_engine("none")  # Once is enough.
                self.written.add(path)
            data, width = base64.b64encode(png.read_bytes()).decode(), 100 * figure.get_figwidth()
            yield (
                f'<figure><img alt="{name}" width="{width:.0f}" src="data:image/png;base64,{data}">'
                f"<figcaption>{escape(CAPTIONS[name])} (figures/{stem}.pdf)</figcaption></figure>"
            )

    def scaling(self, cells: list[Cell], prefix: str = "") -> Iterator[str]:
        sized = _by_task(largest(cells), differing="n_qubits")
        yield from self.figure("qubits", figures.against_qubits, sized, prefix)
        yield from _table(summary.qubit_slopes(cells))
        yield from self.figure("shots", figures.against_shots, _by_task(cells, True), prefix)
        yield from _table(summary.shot_slopes(cells))

    def rates(self, cells: list[Cell], prefix: str = "") -> Iterator[str]:
        traced = [cell for cell in cells if cell.traces]
        yield from self.figure("rates", figures.rates, _by_task(traced), prefix)
        yield from _table(summary.rates(traced))
        searches = _by_task([cell for cell in traced if summary.samples_generations(cell)], True)
        yield from self.figure("wasserstein", figures.wasserstein, searches, prefix)

    def noise(self, cells: list[Cell], prefix: str = "") -> Iterator[str]:
        known = [cell for cell in cells if cell.traces and summary.gradient_noise(cell)]
        yield from self.figure("variance", figures.variance, _by_task(known, True), prefix)
        yield from self.figure("signal", figures.signal, _by_task(known, True), prefix)
        yield from _table(summary.noise_table(known))

    def robustness(self, varied: list[Cell]) -> Iterator[str]:
        groups = {
            f"{setting}{f', n = {n}' if n else ''}, {budget:,} shots": group
            for (setting, n, budget), group in grouped(
                self.results.cells, "setting", "n_qubits", "budget"
            ).items()
            if len(grouped(group, "condition")) > 1
        }
        yield from self.figure("conditions", figures.conditions, groups)
        for panel in (self.scaling, self.rates, self.noise):
            yield from panel(varied, "conditions-")

    def overview(self, cells: list[Cell]) -> Iterator[str]:
        yield f"<p>{escape(METHOD)}</p>"
        yield from _table(summary.scores(cells))
        yield from _table(summary.costs(self.results))
        contested = _by_task(cells, differing="agent")
        yield from self.figure("improvement", figures.improvement, contested)
        yield from _table(summary.improvement_table(cells))

    def body(self) -> Iterator[str]:
        results, cells = self.results, self.results.cells
        yield f"<h1>{escape(results.name)}</h1><p>{escape(results.description)}</p>"
        if results.problems:
            items = "".join(f"<li>{escape(problem)}</li>" for problem in results.problems)
            yield f'<div class="problems"><strong>Incomplete.</strong><ul>{items}</ul></div>'
        plain = {cell.setting for cell in cells if not cell.condition}
        main = [cell for cell in cells if not cell.condition or cell.setting not in plain]
        varied = [cell for cell in cells if cell.condition and cell.setting in plain]
        for heading, section in {
            "Results": self.overview(cells),
            "1. Scaling with qubits and shots": self.scaling(main),
            "2. Convergence rates": self.rates(main),
            "3. Gradient variance": self.noise(main),
            "4. Count laws and noise": self.robustness(varied),
        }.items():
            if content := "\n".join(section):
                yield f"<h2>{heading}</h2>{content}"
        record = {"design": results.config, "packages": results.packages}
        text = escape(json.dumps(record, indent=1, ensure_ascii=False))
        yield f"<details><summary>Design and versions</summary><pre>{text}</pre></details>"


def _by_task(cells: list[Cell], size: bool = False, differing: str = "") -> dict[str, list[Cell]]:
    """The cells of each plot. With `differing`, only plots with several values of that field."""
    groups = grouped(cells, "setting", "condition", *["n_qubits"] * size).values()
    kept = (group for group in groups if not differing or len(grouped(group, differing)) > 1)
    return {title(group[0], size): group for group in kept}


def _table(table: ReportTable) -> Iterator[str]:
    def line(tag: str, row: list[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(text)}</{tag}>" for text in row) + "</tr>\n"

    if table.rows:
        lines = line("th", table.header) + "".join(line("td", row) for row in table.rows)
        yield (
            f"<details{' open' if len(table.rows) <= _OPEN_ROWS else ''}>"
            f"<summary>{escape(table.title)}</summary><table>{lines}</table></details>"
        )


def write_report(results: Results) -> Path:
    """Write report.html, results.csv, costs.csv and figures/ beside the results."""
    write_csv(results.episodes(), results.folder / "results.csv")
    write_csv(results.costs(), results.folder / "costs.csv")
    page = _Page(results)
    page.folder.mkdir(exist_ok=True)
    with matplotlib.rc_context(STYLE):
        body = "\n".join(page.body())
    with atomic(path := results.folder / "report.html") as scratch:
        scratch.write_text(
            '<!doctype html><html lang="en"><meta charset="utf-8">'
            '<meta name="viewport" content="width=device-width, initial-scale=1">'
            f'<link rel="icon" href="data:,"><title>{escape(results.name)}</title>'
            f"<style>{_CSS}</style>\n{body}</html>\n",
            "utf-8",
        )
    stems = "|".join(CAPTIONS)
    for old in set(page.folder.iterdir()) - page.written:  # Figures of an earlier design.
        if re.fullmatch(rf"(conditions-)?({stems})(-\d+)?\.(png|pdf)", old.name):
            old.unlink()
    return path
