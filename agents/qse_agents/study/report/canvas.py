"""Pages of small plots that share one legend, with one colour and marker for each agent."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from qse_agents.study.cells import Cell
from qse_agents.study.statistics import PointEstimate

STYLE: Any = {
    "text.parse_math": False,  # Names from a study's file stay text.
    "font.size": 8.5,
    "axes.titlesize": 9,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    "pdf.fonttype": 42,
}
_COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#666666"]
_COLOURS += ["#882255", "#999933"]
_PER_PAGE = 12
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


class Plot:
    """One small plot. What it draws joins its page's legend."""

    def __init__(self, axes: Axes, styles: Mapping[str, Any], legend: dict[str, Any]) -> None:
        self.axes, self.styles, self.legend = axes, styles, legend

    def line(self, agent: str, x: Any, y: Any, note: str = "", **style: Any) -> None:
        """Draw in the colour and marker of `agent`."""
        self.legend[agent + note] = self.axes.plot(x, y, **self.styles[agent] | style)[0]

    def points(self, agent: str, x: Any, estimates: Sequence[PointEstimate], **style: Any) -> None:
        """Draw a line through estimates, with a bar for each interval."""
        values, low, high = np.transpose(estimates)
        self.axes.vlines(x, low, high, self.styles[agent]["color"], linewidth=1)
        self.line(agent, x, values, **style)

    def band(self, agent: str, x: Any, estimates: Any, **style: Any) -> None:
        """Draw a line through (value, low, high) triples, shaded from low to high."""
        values, low, high = np.transpose(estimates)
        self.axes.fill_between(x, low, high, color=self.styles[agent]["color"], alpha=0.18, lw=0)
        self.line(agent, x, values, **style)

    def guide(self, label: str, x: Any, y: Any, style: str = "k--") -> None:
        """Draw a black line that belongs to no agent."""
        self.legend[label] = self.axes.plot(x, y, style, linewidth=1)[0]

    def logarithmic(self, x: bool = True) -> None:
        """Call it after drawing. Values of 0 or less are left out."""
        if self.axes.dataLim.ymax > 0:
            self.axes.set_yscale("log", nonpositive="mask")
            _decades(self.axes.yaxis)
        if x and self.axes.dataLim.xmax > 0:
            self.axes.set_xscale("log")
            _decades(self.axes.xaxis)


def _decades(axis: Axis) -> None:
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1,) if high > 50 * low else (1, 2, 5), numticks=7))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(_power)


def _power(value: float, position: float) -> str:
    if 0.01 <= value < 100:
        return f"{value:.3g}"
    digits, exponent = f"{value:.1e}".split("e")
    factor = "" if digits == "1.0" else f"{float(digits):g}×"
    return f"{factor}10{str(int(exponent)).translate(_RAISED)}"


class Canvas:
    """Makes the figures of one report. A name keeps its colour and marker in all of them."""

    def __init__(self, agents: Sequence[str]) -> None:
        looks = ({"color": c, "marker": m} for c, m in zip(cycle(_COLOURS), cycle("os^Dv<>P")))
        self.styles = defaultdict(looks.__next__, zip(agents, looks, strict=False))

    def pages(
        self, groups: Mapping[str, list[Cell]], draw: Callable[[Plot, list[Cell]], None]
    ) -> Iterator[Figure]:
        """A plot of each group, under its key."""
        titles = list(groups)
        for start in range(0, len(titles), _PER_PAGE):
            own = titles[start : start + _PER_PAGE]
            columns = 4 if len(own) in (4, 7, 8) else min(3, len(own))
            rows = math.ceil(len(own) / columns)
            figure, legend = Figure(layout="constrained"), dict[str, Any]()
            for index, title in enumerate(own, 1):
                axes = figure.add_subplot(rows, columns, index)
                axes.set_title(textwrap.fill(title, 36, max_lines=3))
                draw(Plot(axes, self.styles, legend), groups[title])
            lines = math.ceil(len(legend) / (columns + 1))
            figure.set_size_inches(max(3.2 * columns, 5), 2.45 * rows + 0.3 + 0.2 * lines)
            if legend:
                labels = [textwrap.fill(label, 40, max_lines=2) for label in legend]
                place: Any = {"loc": "outside lower center", "ncols": columns + 1, "frameon": False}
                figure.legend(legend.values(), labels, **place)
            yield figure
