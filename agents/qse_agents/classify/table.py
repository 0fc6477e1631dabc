"""From cells to features and labels, with an account of everything left out."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from qse_agents.classify.cells import Cells, read_cells
from qse_agents.classify.columns import MAX_CLASSES, choose_columns
from qse_agents.classify.encoding import encode_features, encode_labels, feature_values
from qse_gym.errors import InputError


@dataclass(frozen=True)
class Dataset:
    """A classification problem, and how it came out of its source."""

    features: np.ndarray  # [rows, features]
    labels: np.ndarray  # [rows], indices into `classes`
    classes: list[str]  # The commonest first, so that no score depends on what they are called.
    feature_names: list[str]
    rows: np.ndarray  # [rows], each one's number in the file
    label: str
    label_reason: str
    header_row: int | None
    dropped_rows: dict[str, list[int]]  # reason -> numbers in the file
    dropped_columns: dict[str, str]  # name -> reason
    notes: list[str]

    def summary(self) -> dict[str, object]:
        """Everything but the values, for JSON."""
        return {
            "rows": len(self.labels),
            "features": self.feature_names,
            "label": self.label,
            "label_reason": self.label_reason,
            "classes": dict(zip(self.classes, np.bincount(self.labels).tolist(), strict=True)),
            "header_row": self.header_row,
            "dropped_rows": self.dropped_rows,
            "dropped_columns": self.dropped_columns,
            "notes": self.notes,
        }


def read_table(
    path: str | Path,
    label: str | int | None = None,
    *,
    drop: Sequence[str] = (),
    keep: Sequence[str] = (),
    header: bool | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
) -> Dataset:
    """Read a CSV or TSV file. Columns are given by name, or by number from 1 (-1 is the last)."""
    return to_table(read_cells(Path(path), header, decimal, encoding), label, drop, keep)


def to_table(
    cells: Cells, label: str | int | None = None, drop: Sequence[str] = (), keep: Sequence[str] = ()
) -> Dataset:
    """Choose the label, leave out what cannot be learnt from, and encode the rest."""
    text, numbers = cells.text, cells.numbers
    names = list(text.columns)
    label, reason, dropped = choose_columns(cells, label, drop, keep)
    labelled = text[label].ne("")
    lost = {"above the table": cells.skipped_rows, "no label": text.index[~labelled].tolist()}
    notes: list[str] = []
    columns: dict[str, pd.Series] = {}
    for name in (name for name in names if name != label and name not in dropped):
        values = feature_values(text.loc[labelled, name], numbers.loc[labelled, name], notes)
        if values.dtype == object and values.nunique() > min(MAX_CLASSES, len(values) / 2):
            dropped[name] = f"text with {values.nunique():,} different values"
        else:
            columns[name] = values
    frame = pd.DataFrame(columns, text.index[labelled])
    gaps = frame.isna()
    incomplete = gaps.any(axis=1)
    for row, gap in zip(frame.index[incomplete], gaps[incomplete].to_numpy(), strict=True):
        lost.setdefault(f"no value in {frame.columns[gap.argmax()]}", []).append(int(row))
    frame = frame[~incomplete]
    if len(frame) == 0:
        raise InputError("No row has both a label and a value in every column.")
    labels, classes = encode_labels(text.loc[frame.index, label], numbers[label], notes)
    constant = frame.columns[frame.nunique() == 1]
    dropped |= dict.fromkeys(constant, "constant")
    features = encode_features(frame.drop(columns=constant), dropped, notes)
    return Dataset(
        features.to_numpy(np.float64),
        labels,
        classes,
        list(features.columns),
        frame.index.to_numpy(),
        label,
        reason,
        cells.header_row,
        {why: rows for why, rows in lost.items() if rows},
        {name: dropped[name] for name in names if name in dropped},
        notes,
    )
