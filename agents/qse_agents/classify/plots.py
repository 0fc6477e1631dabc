"""Each model's scores fold by fold, and the gap between the kernels over a sweep."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from qse_agents.classify.compare import METRICS

_STYLES = {"accuracy": ("#0072B2", "o"), "f1": ("#D55E00", "s"), "roc_auc": ("#009E73", "^")}
_PROTOCOL_STYLES = {"tuned": ("#0072B2", "o"), "untuned": ("#D55E00", "s")}


def fold_figure(result: dict[str, Any], title: str) -> Figure:
    """One panel a model, on a shared scale, from the result of `compare`."""
    models = result["models"]
    figure = Figure(figsize=(3.4 * len(models), 3.3), layout="constrained")
    panels = figure.subplots(1, len(models), sharey=True, squeeze=False)[0]
    for axes, (name, model) in zip(panels, models.items(), strict=True):
        for metric, (colour, marker) in _STYLES.items():
            values = [fold[metric] for fold in model["folds"]]
            numbers = range(1, len(values) + 1)
            axes.plot(numbers, values, marker=marker, ms=4, color=colour, label=METRICS[metric])
        axes.set_title(f"{name}: accuracy {model['accuracy']:.3f}", fontsize=10)
        axes.set_xlabel("Fold")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid(axis="y", alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("Score on the held-out fold")
    figure.legend(handles=panels[0].lines, loc="outside lower center", ncols=3, frameon=False)
    protocol = "untuned" if result["settings"]["paper"] else "tuned"
    figure.suptitle(f"{title}, {result['qubits']} qubits, {protocol}", parse_math=False)
    return figure


def sweep_figure(result: dict[str, Any]) -> Figure:
    """A column for each table of a sweep: the gap against qubits above, and against rows below."""
    tables = result["tables"]
    figure = Figure(figsize=(1 + 3 * len(tables), 5.8), layout="constrained")
    panels = figure.subplots(2, len(tables), sharey="col", squeeze=False)
    for (top, bottom), (name, curves) in zip(panels.T, tables.items(), strict=True):
        _draw_gaps(top, curves["qubits"], "qubits")
        _draw_gaps(bottom, curves["rows"], "rows")
        top.set_title(name, fontsize=10, parse_math=False)
        top.set_xlabel(f"Qubits, at {curves['qubits'][0]['rows']:,} rows")
        bottom.set_xlabel(f"Rows, at {curves['rows'][0]['qubits']} qubits")
    figure.supylabel("Accuracy of qsvm minus svm, with its 95% interval", fontsize=10)
    handles, labels = panels[0, 0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=2, frameon=False)
    return figure


def _draw_gaps(axes: Axes, points: list[dict[str, Any]], axis: str) -> None:
    sizes = [point[axis] for point in points]
    for protocol, (colour, marker) in _PROTOCOL_STYLES.items():
        mean, low, high = (
            [point[protocol]["gap"][key] for point in points] for key in ("mean", "low", "high")
        )
        axes.plot(sizes, mean, marker=marker, ms=4, color=colour, label=f"Both {protocol}")
        axes.fill_between(sizes, low, high, color=colour, alpha=0.15, lw=0)
        axes.vlines(sizes, low, high, color=colour, alpha=0.4, lw=1)
    axes.axhline(0, color="black", lw=0.7)
    if axis == "rows":
        axes.set_xscale("log")
        axes.minorticks_off()
    axes.set_xticks(sizes, [str(size) for size in sizes], fontsize=8)
    axes.spines[["top", "right"]].set_visible(False)
