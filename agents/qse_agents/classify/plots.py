"""Each model's scores, fold by fold."""

from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from qse_agents.classify.compare import METRICS

_STYLES = {"accuracy": ("#0072B2", "o"), "f1": ("#D55E00", "s"), "roc_auc": ("#009E73", "^")}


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
