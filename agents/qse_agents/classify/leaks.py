"""Features that give the label away."""

import numpy as np
import pandas as pd

from qse_agents.classify.columns import MAX_CLASSES

_GIVEN_AWAY = 0.05  # Of the changes of class that chance gives: about one wrong row in a hundred.


def telltales(features: pd.DataFrame, labels: np.ndarray) -> list[str]:
    """The columns that each tell the class of nearly every row.

    Sorted by such a column, neighbouring rows hardly ever differ in class. Where a column has few
    values, neighbours are compared only if they have the same one.
    """
    # A repeated row is its own neighbour, and the order of the file must not break ties.
    rows = np.flatnonzero(~features.assign(**{" label": labels}).duplicated())
    rows = np.random.default_rng(0).permutation(rows)
    shares = np.bincount(labels[rows]) / len(rows)
    found = []
    for name, column in features.iloc[rows].items():
        codes, values = column.factorize(sort=True)
        order = codes.argsort(kind="stable")
        changes = np.diff(labels[rows[order]]) != 0
        borders = len(shares) - 1
        if len(values) <= min(MAX_CLASSES, len(rows) / 4):
            changes, borders = changes[np.diff(codes[order]) == 0], 0
        if changes.sum() - borders <= _GIVEN_AWAY * len(changes) * (1 - shares @ shares):
            found.append(str(name))
    return found
