"""A comparison in words and tables, and as stored files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from qse_agents import storage
from qse_agents.classify.compare import METRICS
from qse_agents.classify.table import Dataset

FORMAT_VERSION = 1
_LISTED = 20  # Row numbers that a line shows; the JSON has them all.


def describe(table: Dataset) -> Iterator[str]:
    """What was read and what was left out. Control characters from the file are made harmless."""
    summary: dict[str, Any] = table.summary()
    classes = ", ".join(f"{name} ({count:,})" for name, count in summary["classes"].items())
    header = "no header" if table.header_row is None else f"header in row {table.header_row}"
    lines = [
        f"Using {len(table.labels):,} rows and {len(table.feature_names):,} features; {header}.",
        f"Label: {table.label} ({table.label_reason}). Classes: {classes}.",
    ]
    for name, why in table.dropped_columns.items():
        hint = " If it is a measurement, pass it to --keep." if why.startswith("an ID") else ""
        lines.append(f"Dropped {name} ({why}).{hint}")
    for why, rows in table.dropped_rows.items():
        listed = ", ".join(map(str, rows[:_LISTED])) + (", ..." if len(rows) > _LISTED else "")
        lines.append(f"Dropped {len(rows):,} row{'s' * (len(rows) > 1)} ({why}): {listed}.")
    for line in lines + table.notes:
        yield "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)


def fold_table(result: dict[str, Any], name: str) -> tuple[list[str], list[list[str]], str]:
    """Header, rows and title of one model's scores."""
    model = result["models"][name]
    rows = [
        [
            str(number),
            *(f"{fold[metric]:.3f}" for metric in METRICS),
            ", ".join(f"{key}={value:.3g}" for key, value in fold["parameters"].items()),
        ]
        for number, fold in enumerate(model["folds"], 1)
    ]
    rows.append(["mean ± std", *mean_cells(model), ""])
    return ["Fold", *METRICS.values(), "Parameters"], rows, f"\n{name}"


def mean_cells(model: dict[str, Any]) -> list[str]:
    return [f"{model[metric]:.3f} ± {model['std'][metric]:.3f}" for metric in METRICS]


def summary_table(result: dict[str, Any]) -> tuple[list[str], list[list[str]], str]:
    settings, positive = result["settings"], result["positive_class"]
    title = (
        f"\n{settings['folds']} folds, {result['qubits']} qubits, "
        f"{'untuned' if settings['paper'] else 'qsvm and svm tuned on inner folds'}. "
        f"F1 is {'the mean over classes' if positive is None else f'of class {positive!r}'}."
    )
    rows = [[name, *mean_cells(model)] for name, model in result["models"].items()]
    return ["Model", *METRICS.values()], rows, title


def conclusions(result: dict[str, Any]) -> Iterator[str]:
    yield f"Always answering the commonest class scores {result['majority_accuracy']:.3f}."
    for name, gap in result["qsvm_advantage"].items():
        better = "qsvm" if gap["low"] > 0 else name if gap["high"] < 0 else None
        yield (
            f"Accuracy of qsvm minus {name}: {gap['mean']:+.3f} "
            f"(95%: {gap['low']:+.3f} to {gap['high']:+.3f}), "
            f"{f'{better} is better' if better else 'no clear difference'}."
        )


def save(result: dict[str, Any], title: str, folder: Path) -> None:
    """Write results.json and folds.png."""
    from qse_agents.classify.plots import fold_figure

    storage.write_record(folder / "results.json", "kernel", FORMAT_VERSION, result)
    with storage.atomic(folder / "folds.png") as scratch:
        fold_figure(result, title).savefig(scratch, dpi=130)
