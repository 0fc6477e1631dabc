"""The learning curve of a training run."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path

from qse_agents.storage import atomic

COLUMNS = ("steps", "shots", "seconds", "episodes", "mean_return", "median_error")


def save_curve(points: Sequence[Mapping[str, float]], metric: str, title: str, out: Path) -> None:
    """Write curve.csv and curve.png. A point covers the episodes that ended since the last."""
    from matplotlib.figure import Figure

    with atomic(out / "curve.csv") as scratch, scratch.open("w", newline="") as file:
        writer = csv.DictWriter(file, COLUMNS)
        writer.writeheader()
        writer.writerows(points)
    figure = Figure(figsize=(9, 3.4), dpi=110, layout="constrained")
    figure.suptitle(f"{title}: training episodes, with exploration noise")
    labels = {"median_error": f"median {metric.replace('_', ' ')}", "mean_return": "mean return"}
    for axes, (key, label) in zip(figure.subplots(1, 2), labels.items(), strict=True):
        axes.plot([point["steps"] for point in points], [point[key] for point in points], ".-")
        axes.set(xlabel="steps", ylabel=label)
        axes.ticklabel_format(axis="x", scilimits=(0, 4))  # Longer labels would overlap.
        axes.grid(alpha=0.3)
    if any(point["median_error"] > 0 for point in points):
        figure.axes[0].set_yscale("log")
    with atomic(out / "curve.png") as scratch:
        figure.savefig(scratch)
