"""From a column's cells to numbers or categories. Each function adds what it did to `notes`."""

import numpy as np
import pandas as pd

from qse_agents.classify.cells import MAX_CELLS, NOT_A_NUMBER
from qse_agents.classify.columns import MAX_CLASSES, mostly_distinct_integers
from qse_gym.errors import InputError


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


def feature_values(text: pd.Series, numbers: pd.Series, notes: list[str]) -> pd.Series:
    """A feature as floats or as categories, with NaN where it is missing."""
    words = text[np.isnan(numbers.to_numpy()) & (text.to_numpy() != "")]
    strays = words[~words.str.lower().isin(NOT_A_NUMBER)] if len(words) else words
    if strays.empty and numbers.notna().any():
        if mostly_distinct_integers(numbers):
            notes.append(f"{text.name} is used as a feature. If it is an ID, pass it to --drop.")
        return numbers
    # Levels such as 2, 3, 4 and "5 or more" are categories; a few words among numbers are slips.
    levels = len(strays) >= 0.1 * len(text) and text.nunique() <= 10
    if numbers.count() > len(strays) and not levels:
        raise InputError(
            f"Row {strays.index[0]} has {strays.iloc[0][:40]!r} in {text.name!r}, a column of "
            "numbers. Correct or empty that cell, or pass the column to --drop."
        )
    return _categories(text, notes)


def encode_labels(
    text: pd.Series, numbers: pd.Series, notes: list[str]
) -> tuple[np.ndarray, list[str]]:
    values = numbers[text.index].dropna()
    text = text.copy()
    text[values.index] = [f"{value:.15g}" for value in values]  # 1 and 1.0 are one class.
    codes, classes = pd.factorize(_categories(text, notes))
    if len(classes) == 1:
        raise InputError(
            f"The label {text.name!r} has a single class, {classes[0]!r}; at least two are needed. "
            "If another column is the label, name it with --label."
        )
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"The label {text.name!r} has {len(classes):,} different values, past the limit of "
            f"{MAX_CLASSES} classes. If another column is the label, name it with --label."
        )
    order = np.argsort(-np.bincount(codes), kind="stable")
    return np.argsort(order)[codes], list(classes[order])


def encode_features(frame: pd.DataFrame, dropped: dict[str, str], notes: list[str]) -> pd.DataFrame:
    """Numbers as they are, and a 0/1 column for each category."""
    if frame.columns.empty:
        causes = "".join(f" {name}: {why}." for name, why in list(dropped.items())[:10])
        raise InputError(f"No column is left to use as a feature.{causes}")
    levels = frame.loc[:, frame.dtypes == np.dtype(object)].nunique()
    if len(frame) * levels.sum() > MAX_CELLS:
        raise InputError(
            f"The text columns have {levels.sum():,} categories, which takes the table past the "
            f"limit of {MAX_CELLS:,} cells. Pass some of them to --drop."
        )
    notes += [
        f"{name} is text: each of its {n} values is a 0/1 feature." for name, n in levels.items()
    ]
    # In order of appearance, so that no score depends on what the categories are called.
    frame = frame.astype({name: pd.CategoricalDtype(frame[name].unique()) for name in levels.index})
    return pd.get_dummies(frame, columns=list(levels.index), prefix_sep="=")
