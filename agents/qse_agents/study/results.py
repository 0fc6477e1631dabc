"""A study's stored results: as cells of arrays, as a tidy table, and as CSV."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from qse_agents.storage import PathLike, atomic, read_record
from qse_agents.study.jobs import Store, digest
from qse_agents.study.statistics import PointEstimate, stratified_estimate
from qse_gym.errors import InputError

MANIFEST = "study.json"
CELL = ("setting", "condition", "n_qubits", "budget", "agent")
_EPISODE = ("instance_seed", "error", "shots_used", "queries")
_COLUMNS = ("study", "env_id", *CELL, "seed", "instance", *_EPISODE, "metric", "limit")
_FORMULA = ("=", "+", "-", "@", "\t", "\r")


@dataclass(eq=False)
class Cell:
    """One agent on one task with one budget, over all seeds."""

    env_id: str
    setting: str  # The environment, apart from its size and its condition.
    condition: str  # The count law and noise; empty for geometric counts without noise.
    n_qubits: int | None
    budget: int
    agent: str
    scores: dict[int, dict[str, Any]] = field(default_factory=dict)  # By seed.
    traces: dict[int, list[dict[str, Any]]] = field(default_factory=dict)
    trainings: dict[str, dict[str, Any]] = field(default_factory=dict)  # By job.
    seconds: list[tuple[float, float]] = field(default_factory=list)  # Wall and CPU, by seed.

    @property
    def first(self) -> dict[str, Any]:
        return next(iter(self.scores.values()))

    @property
    def metric(self) -> str:
        return self.first["metric"].replace("_", " ")

    @property
    def limit(self) -> float | None:
        return self.first["limits"][-1]

    @cached_property
    def errors(self) -> np.ndarray:
        """[seeds, instances]"""
        return np.array([score["error"] for score in self.scores.values()])

    @cached_property
    def curves(self) -> np.ndarray:
        """[checkpoints, seeds, instances]"""
        return np.array([score["curves"] for score in self.scores.values()]).transpose(2, 0, 1)

    @cached_property
    def estimate(self) -> PointEstimate:
        return stratified_estimate(self.errors)

    def traced(self, key: str) -> np.ndarray:
        """[seeds, instances, ...] of a diagnostic, with NaN where it does not apply."""
        return np.array([[run[key] for run in runs] for runs in self.traces.values()], float)

    def traced_curves(self, key: str) -> np.ndarray:
        """[seeds × instances, points] of a diagnostic that follows the run."""
        return np.concatenate(self.traced(key))


def grouped(cells: Iterable[Cell], *names: str) -> dict[tuple, list[Cell]]:
    groups = defaultdict(list)
    for cell in cells:
        groups[tuple(getattr(cell, name) for name in names)].append(cell)
    return dict(groups)


class Results:
    """All that `folder` holds. `problems` names each result that is damaged or missing."""

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder)
        if not (path := self.folder / MANIFEST).exists():
            raise InputError(f"{folder} holds no study: there is no {MANIFEST} in it.")
        record = read_record(path, "study", 1)
        if record.get("checksum") != digest(study := record.get("study", {})):
            raise InputError(f"{path} is damaged. Run `qse study` again to write it anew.")
        self.name, self.description = study["name"], study["description"]
        self.config, self.packages = study["config"], record["packages"]
        self.problems: list[str] = []
        store = Store(folder)
        records = {key: self._read(store, key, label) for key, label in study["jobs"].items()}
        self.cells = _cells(study["runs"], records)

    def _read(self, store: Store, key: str, label: str) -> dict[str, Any] | None:
        try:
            if (record := store.get(key)) is None:
                self.problems.append(f"No result for: {label}.")
        except (ValueError, OSError) as error:
            self.problems.append(str(error))
            return None
        return record

    def episodes(self) -> pd.DataFrame:
        """One row for each episode. It holds no time, so equal studies give equal tables."""
        rows = []
        for cell in self.cells:
            place = self.name, cell.env_id, *(getattr(cell, name) for name in CELL)
            for seed, score in cell.scores.items():
                for index, episode in enumerate(zip(*map(score.get, _EPISODE), strict=True)):
                    rows.append((*place, seed, index, *episode, score["metric"], cell.limit))
        return pd.DataFrame(rows, columns=_COLUMNS).astype({"n_qubits": "Int64", "limit": float})

    def costs(self) -> pd.DataFrame:
        """One row for each cell: the mean cost of one training, and of one episode."""
        rows = []
        for cell in self.cells:
            row = {name: getattr(cell, name) for name in CELL}
            for key in ("steps", "shots", "seconds", "cpu_seconds"):
                row[f"training_{key}"] = np.mean([t[key] for t in cell.trainings.values()] or [0])
            wall, cpu = np.sum(cell.seconds, axis=0) / cell.errors.size
            rows.append(row | {"episode_seconds": wall, "episode_cpu_seconds": cpu})
        return pd.DataFrame(rows)


def _cells(runs: list[dict[str, Any]], records: Mapping[str, Any]) -> list[Cell]:
    cells: dict[tuple, Cell] = {}
    for run in runs:
        found = {work: records[key] for work, key in run["jobs"].items() if records[key]}
        if "evaluate" not in found:
            continue
        place = tuple(run[name] for name in CELL)
        cell = cells.setdefault(place, Cell(run["env_id"], *place))
        cell.scores[run["seed"]] = found["evaluate"]["value"]
        cell.seconds.append((found["evaluate"]["seconds"], found["evaluate"]["cpu_seconds"]))
        if "diagnose" in found:
            cell.traces[run["seed"]] = found["diagnose"]["value"]
        if "train" in found:
            cell.trainings[run["jobs"]["train"]] = found["train"]["value"]
    return list(cells.values())


def load_results(folder: PathLike, partial: bool = False) -> pd.DataFrame:
    """The episodes of the study in `folder`. An incomplete one is refused, unless `partial`."""
    results = Results(folder)
    if results.problems and not partial:
        raise InputError(
            f"{len(results.problems):,} of the study's results cannot be read. "
            f"{results.problems[0]} Run the study again, or pass partial=True."
        )
    return results.episodes()


def write_csv(table: pd.DataFrame, path: PathLike) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    table = table.copy()
    for name in table.select_dtypes(exclude="number"):
        formula = table[name].astype(str).str.lstrip(" ").str.startswith(_FORMULA)
        table[name] = table[name].mask(formula, "'" + table[name].astype(str))
    with atomic(path) as scratch:
        table.to_csv(scratch, index=False)
