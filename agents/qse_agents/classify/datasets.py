"""The study's datasets by name, through scikit-learn's loaders."""

from collections.abc import Callable
from functools import partial
from typing import Any

from sklearn import datasets

from qse_agents.cells import Cells, parse_cells
from qse_gym import checks


def _fetch(name: str) -> Any:
    try:
        bunch = datasets.fetch_openml(name, version=1, as_frame=True, n_retries=1)
    except OSError as error:
        raise OSError(
            f"Could not fetch {name!r} from OpenML ({error}). "
            "Offline, pass a file or use --dataset example."
        ) from None
    return bunch.data.assign(label=bunch.target)


def _bundled() -> Any:
    bunch = datasets.load_breast_cancer(as_frame=True)
    return bunch.data.assign(label=bunch.target_names[bunch.target])


DATASETS: dict[str, Callable[[], Any]] = {
    "breast-cancer": partial(_fetch, "breast-w"),
    "ionosphere": partial(_fetch, "ionosphere"),
    "spambase": partial(_fetch, "spambase"),
    "example": _bundled,
}


def load_cells(name: str) -> Cells:
    """A dataset as if read from a file, so that it is cleaned by the same rules."""
    frame = checks.choose("dataset", name.lower().replace("_", "-"), DATASETS)()
    return parse_cells(frame.to_csv(index=False, lineterminator="\n"), header=True, decimal=".")
