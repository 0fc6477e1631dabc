"""Which column of a table is the label, and which cannot be learnt from."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from qse_agents.classify.cells import Cells
from qse_gym import checks
from qse_gym.errors import InputError

MAX_CLASSES = 50  # Also the most categories that a text feature may have.
_LABEL_NAMES = ("label", "class", "target", "diagnosis", "outcome", "species")
_ID_NAME = re.compile(
    r"(?i:(.*[ _.-])?(id|uuid)|id[ _.-].*|index|idx|row|#|unnamed: 0)|.*[a-z](Id|ID)"
)


def choose_columns(
    cells: Cells, label: str | int | None, drop: Sequence[str], keep: Sequence[str]
) -> tuple[str, str, dict[str, str]]:
    """The label, why it is the label, and each column to leave out with its reason."""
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
    return label, reason, dropped


def _column(key: str | int, names: list[str]) -> str:
    """The column that a name, in any letter case, or a number stands for."""
    key = str(key).strip()
    if key in names:
        return key
    for name in names:
        if name.casefold() == key.casefold():
            return name
    if not re.fullmatch(r"-?\d+", key):
        raise InputError(checks.unknown("column", key, names))
    if not 1 <= abs(int(key)) <= len(names):
        raise InputError(f"There is no column {key}: they run from 1 to {len(names)}.")
    return names[int(key) - (int(key) > 0)]


def mostly_distinct_integers(numbers: pd.Series) -> bool:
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
    if mostly_distinct_integers(numbers):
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
        raise InputError("Every column is empty or an ID.")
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
    raise InputError(
        f"The last column, {names[-1]!r}, has {cells.text[names[-1]].nunique():,} different "
        f"values, too many for classes.{hint} Name the label with --label."
    )
