"""From cells to features and labels, with an account of everything left out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from qse_agents.classify.cells import MAX_CELLS, NOT_A_NUMBER, Cells, read_cells
from qse_gym import checks

MAX_CLASSES = 50  # Also the most categories that a text feature may have.
_LABEL_NAMES = ("label", "class", "target", "diagnosis", "outcome", "species")
_ID_NAME = re.compile(
    r"(?i:(.*[ _.-])?(id|uuid)|id[ _.-].*|index|idx|row|#|unnamed: 0)|.*[a-z](Id|ID)"
)


@dataclass(frozen=True)
class Table:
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
) -> Table:
    """Read a CSV or TSV file. Columns are given by name, or by number from 1 (-1 is the last)."""
    return to_table(read_cells(Path(path), header, decimal, encoding), label, drop, keep)


def to_table(
    cells: Cells, label: str | int | None = None, drop: Sequence[str] = (), keep: Sequence[str] = ()
) -> Table:
    """Choose the label, leave out what cannot be learnt from, and encode the rest."""
    text, numbers = cells.text, cells.numbers
    names = list(text.columns)
    kept = {_column(name, names) for name in keep}
    dropped = {_column(name, names): "asked for with --drop" for name in drop}
    unusable = {name: _unusable(text[name], numbers[name], name == names[0]) for name in names}
    dropped |= {name: why for name, why in unusable.items() if why and name not in kept}
    if label is None:
        label, reason = _guess_label(cells, [name for name in names if name not in dropped])
    else:
        label, reason = _column(label, names), "asked for with --label"
    dropped.pop(label, None)

    labelled = text[label].ne("")
    lost = {"above the table": cells.skipped_rows, "no label": text.index[~labelled].tolist()}
    notes: list[str] = []
    columns: dict[str, pd.Series] = {}
    for name in (name for name in names if name != label and name not in dropped):
        values = _values(text.loc[labelled, name], numbers.loc[labelled, name], notes)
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
        raise ValueError("No row has both a label and a value in every column.")
    labels, classes = _encode_labels(text.loc[frame.index, label], numbers[label], notes)
    constant = frame.columns[frame.nunique() == 1]
    dropped |= dict.fromkeys(constant, "constant")
    features = _encode_features(frame.drop(columns=constant), dropped, notes)
    return Table(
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


def _column(key: str | int, names: list[str]) -> str:
    """The column that a name, in any letter case, or a number stands for."""
    key = str(key).strip()
    if key in names:
        return key
    for name in names:
        if name.casefold() == key.casefold():
            return name
    if not re.fullmatch(r"-?\d+", key):
        raise ValueError(checks.unknown("column", key, names))
    if not 1 <= abs(int(key)) <= len(names):
        raise ValueError(f"There is no column {key}: they run from 1 to {len(names)}.")
    return names[int(key) - (int(key) > 0)]


def _mostly_distinct_integers(numbers: pd.Series) -> bool:
    values = numbers.to_numpy()
    values = values[~np.isnan(values)]
    whole = (values >= 0).all() and (values % 1 == 0).all()
    return bool(whole and len(np.unique(values)) >= max(10, 0.85 * len(numbers)))


def _unusable(text: pd.Series, numbers: pd.Series, first: bool) -> str | None:
    """Why a column is no feature, if it is none."""
    if (missing := (text.to_numpy() == "").mean()) > 0.5:
        return f"{missing:.0%} of its values are missing"
    if _ID_NAME.fullmatch(str(text.name)):
        return "an ID, by its name"
    if _mostly_distinct_integers(numbers):
        values = numbers.dropna()
        counts_rows = np.ptp(values) < 1.1 * len(values) or values.is_monotonic_increasing
        if first or counts_rows:
            return "an ID: whole numbers, nearly all different"
    return None


def _guess_label(cells: Cells, names: list[str]) -> tuple[str, str]:
    """A column named as a label; else the last one; else the only one that could hold classes."""

    def holds_classes(name: str) -> bool:
        return cells.text[name].nunique() <= min(MAX_CLASSES, max(2, len(cells.text) / 2))

    if not names:
        raise ValueError("Every column is empty or an ID.")
    for wanted in _LABEL_NAMES:
        for name in names:
            if name.casefold() == wanted:
                return name, "by its name"
    if holds_classes(names[-1]):
        return names[-1], "the last column" if names[-1] == cells.text.columns[-1] else (
            "the last usable column"
        )
    others = [name for name in names if holds_classes(name) and cells.text[name].nunique() > 1]
    if len(others) == 1:
        return others[0], "the only column with few different values"
    hint = f" These have few: {', '.join(others[:10])}." if others else ""
    raise ValueError(
        f"The last column, {names[-1]!r}, has {cells.text[names[-1]].nunique():,} different "
        f"values, too many for classes.{hint} Name the label with --label."
    )


def _categories(text: pd.Series, notes: list[str]) -> pd.Series:
    """Text with one spelling for words that differ only in letter case, and NaN for ""."""
    first: dict[str, str] = {}
    spelling = {
        word: first.setdefault(word.casefold() if len(word) > 1 else word, word)
        for word in text.unique()
        if word
    }
    merged = [f"{word!r} as {other!r}" for word, other in spelling.items() if word != other]
    if merged and len(first) <= MAX_CLASSES:
        notes.append(f"In {text.name}, read {', '.join(merged[:5])}.")
    return text.map(spelling).astype(object)


def _values(text: pd.Series, numbers: pd.Series, notes: list[str]) -> pd.Series:
    """A feature as floats or as categories, with NaN where it is missing."""
    words = text[np.isnan(numbers.to_numpy()) & (text.to_numpy() != "")]
    strays = words[~words.str.lower().isin(NOT_A_NUMBER)] if len(words) else words
    if strays.empty and numbers.notna().any():
        if _mostly_distinct_integers(numbers):
            notes.append(f"{text.name} is used as a feature. If it is an ID, pass it to --drop.")
        return numbers
    # Levels such as 2, 3, 4 and "5 or more" are categories; a few words among numbers are slips.
    levels = len(strays) >= 0.1 * len(text) and text.nunique() <= 10
    if numbers.count() > len(strays) and not levels:
        raise ValueError(
            f"Row {strays.index[0]} has {strays.iloc[0][:40]!r} in {text.name!r}, a column of "
            "numbers. Correct or empty that cell, or pass the column to --drop."
        )
    return _categories(text, notes)


def _encode_labels(
    text: pd.Series, numbers: pd.Series, notes: list[str]
) -> tuple[np.ndarray, list[str]]:
    values = numbers[text.index].dropna()
    text = text.copy()
    text[values.index] = [f"{value:.15g}" for value in values]  # 1 and 1.0 are one class.
    codes, classes = pd.factorize(_categories(text, notes))
    if len(classes) == 1:
        raise ValueError(
            f"The label {text.name!r} has a single class, {classes[0]!r}; at least two are needed. "
            "If another column is the label, name it with --label."
        )
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"The label {text.name!r} has {len(classes):,} different values, past the limit of "
            f"{MAX_CLASSES} classes. If another column is the label, name it with --label."
        )
    order = np.argsort(-np.bincount(codes), kind="stable")
    return np.argsort(order)[codes], list(classes[order])


def _encode_features(
    frame: pd.DataFrame, dropped: dict[str, str], notes: list[str]
) -> pd.DataFrame:
    """Numbers as they are, and a 0/1 column for each category."""
    if frame.columns.empty:
        causes = "".join(f" {name}: {why}." for name, why in list(dropped.items())[:10])
        raise ValueError(f"No column is left to use as a feature.{causes}")
    levels = frame.loc[:, frame.dtypes == np.dtype(object)].nunique()
    if len(frame) * levels.sum() > MAX_CELLS:
        raise ValueError(
            f"The text columns have {levels.sum():,} categories, which takes the table past the "
            f"limit of {MAX_CELLS:,} cells. Pass some of them to --drop."
        )
    notes += [
        f"{name} is text: each of its {n} values is a 0/1 feature." for name, n in levels.items()
    ]
    # In order of appearance, so that no score depends on what the categories are called.
    frame = frame.astype({name: pd.CategoricalDtype(frame[name].unique()) for name in levels.index})
    return pd.get_dummies(frame, columns=list(levels.index), prefix_sep="=")
