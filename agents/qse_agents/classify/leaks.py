"""Features that give the label away."""

import numpy as np
import pandas as pd

from qse_agents.classify.columns import MAX_CLASSES
from qse_gym.kernels.folds import equal_rows

_GIVEN_AWAY = 0.05  # Of the changes of class that chance gives: about one wrong row in a hundred.


def telltales(features: pd.DataFrame, labels: np.ndarray) -> list[str]:
    """The columns that each tell the class of nearly every row.

    Sorted by such a column, neighbouring rows hardly ever differ in class. Where a column has few
    values, neighbours are compared only if they have the same one.
    """
    ranks = [pd.factorize(column.to_numpy(), sort=True)[0] for _, column in features.items()]
    # A repeated row is its own neighbour, and the order of the file must not break ties.
    rows = np.unique(equal_rows(np.column_stack([*ranks, labels])), return_index=True)[1]
    rows = np.random.default_rng(0).permutation(rows)
    shares = np.bincount(labels[rows]) / len(rows)
    found = []
    for name, rank in zip(features, ranks, strict=True):
        order = rows[rank[rows].argsort(kind="stable")]
        changes = np.diff(labels[order]) != 0
        borders = len(shares) - 1
        if rank.max() < min(MAX_CLASSES, len(rows) / 4):
            changes, borders = changes[np.diff(rank[order]) == 0], 0
        if changes.sum() - borders <= _GIVEN_AWAY * len(changes) * (1 - shares @ shares):
            found.append(str(name))
    return found
