"""Train a mesh with hidden phase errors toward an output distribution, from samples alone."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from qse_gym import checks
from qse_gym.physics import optics
from qse_gym.physics.mesh import mesh_unitary
from qse_gym.physics.streams import normals
from qse_gym.tasks.base import Brief, Meter, Readings, Task
from qse_gym.tasks.photonic import Schedule

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_MODES = 64
Target = Sequence[int] | Mapping[tuple[int, ...] | str, float] | None


@dataclass(frozen=True, eq=False)
class MeshModel:
    """The public side of the interferometer, found at `brief.model`."""

    inputs: tuple[int, ...]
    patterns: np.ndarray  # [P, modes]: what each entry of the counts stands for.
    target: np.ndarray  # [P] probabilities
    schedule: Schedule


class InterferometerTask(Task):
    """Set the m(m−1) phases of a mesh of `n_modes` modes so that its output follows `target`.

    One photon enters each of the first `n_photons` modes, unless `inputs` gives a pattern. Every
    cell starts balanced. `target` is a pattern such as (0, 1, 1, 0), a mapping from patterns (or
    texts such as "0,1,1,0") to weights, or by default what a flawless mesh gives at the start.

    Counts: how often each of `brief.model.patterns` came in `samples_per_evaluation` samples.
    Score: F/(1 − F + 1/samples), where F = (Σ √(frequency × target))².
    Hidden: an error ~ N(0, `spread`²) radians on each phase.
    Error: 1 − F with the true probabilities. For one pattern, F is that pattern's probability.
    """

    def __init__(
        self,
        size: int,
        *,
        n_modes: int = 4,
        n_photons: int | None = None,
        inputs: Sequence[int] | None = None,
        target: Target = None,
        spread: float = 0.4,
        visibility: float = 1.0,
        evaluations: int = 200,
        samples_per_evaluation: int = 500,
        runs_per_step: int = 1,
    ) -> None:
        self.n_modes = m = checks.whole("n_modes", n_modes, 2, MAX_MODES)
        self.spread = checks.real("spread", spread, 0, 1000)
        schedule = Schedule.checked(
            evaluations, "samples_per_evaluation", samples_per_evaluation, runs_per_step
        )
        photons = _inputs(m, n_photons, inputs)
        self._source = optics.Source(m, photons, visibility)
        patterns = self._source.patterns
        checks.require_memory(32 * size * (len(patterns) + m * m), f"A batch of {size:,} meshes")
        start = np.tile([np.pi / 2, 0], m * (m - 1) // 2)
        if target is None:
            goal = optics.output_distribution(mesh_unitary(start, m), photons)
        else:
            goal = _distribution(target, patterns)
        goal.setflags(write=False)
        self.model = MeshModel(photons, patterns, goal, schedule)
        self.brief = Brief(
            "interferometer", start, schedule.shots, schedule.runs, 3.0, 0.2, self.model
        )
        self._root = np.sqrt(goal)
        self.targets = np.zeros((size, len(start)))  # The hidden phase errors.

    def reset(self, rows: np.ndarray, streams: np.ndarray) -> None:
        self.targets[rows] = self.spread * normals(streams, rows, self.brief.n_angles)

    def measure(
        self, rows: np.ndarray, probes: np.ndarray, runs: int, max_shots: int, meter: Meter
    ) -> Readings:
        waves = self._output(probes + self.targets[rows, None])[:, :, None]
        counts, shots, complete = self.model.schedule.tally(waves, rows, runs, max_shots, meter)
        hits = np.minimum(self._overlap(counts), shots)  # F × samples
        return Readings(counts, shots, hits / (shots - hits + 1), complete)

    def error(self, rows: np.ndarray, angles: np.ndarray) -> np.ndarray:
        return np.maximum(1 - self._overlap(self._output(angles + self.targets[rows])), 0)

    def draw(self, axes: Axes, row: int, angles: np.ndarray) -> None:
        output, goal = self._output(angles + self.targets[row]), self.model.target
        shown = np.sort(np.argsort(-np.maximum(output, goal))[:20])
        x = np.arange(len(shown))
        axes.bar(x, output[shown], label="mesh")
        axes.hlines(goal[shown], x - 0.4, x + 0.4, "k", label="target")
        names = ["".join(map(str, pattern)) for pattern in self.model.patterns[shown]]
        axes.set_xticks(x, names, rotation=90)
        axes.set(title="Output patterns", ylabel="probability")
        axes.legend(fontsize="x-small")

    def _output(self, phases: np.ndarray) -> np.ndarray:
        return self._source.distribution(mesh_unitary(phases, self.n_modes))

    def _overlap(self, weights: np.ndarray) -> np.ndarray:
        # Not a matrix product, whose rounding would depend on the size of the batch.
        return (np.sqrt(weights) * self._root).sum(axis=-1) ** 2


def _inputs(n_modes: int, n_photons: int | None, inputs: Sequence[int] | None) -> tuple[int, ...]:
    if inputs is None:
        k = checks.whole("n_photons", 2 if n_photons is None else n_photons, 1, n_modes)
        return (1,) * k + (0,) * (n_modes - k)
    k = len(optics.photon_modes("inputs", inputs, n_modes))
    if not k or n_photons not in (None, k):
        raise ValueError(f"inputs holds {k} photons; expected {n_photons or 'at least 1'}.")
    return tuple(int(n) for n in inputs)


def _distribution(target: Target, patterns: np.ndarray) -> np.ndarray:
    weights, k = np.zeros(len(patterns)), int(patterns[0].sum())
    for key, weight in target.items() if isinstance(target, Mapping) else [(target, 1)]:
        pattern: Any = key
        if isinstance(key, str):
            pattern = [int(n) if n.strip().isdecimal() else n for n in key.split(",")]
        if len(optics.photon_modes("target", pattern, patterns.shape[1])) != k:
            raise ValueError(f"The target pattern {key!r} must hold the {k} photons that go in.")
        weights[(patterns == pattern).all(axis=1)] += checks.real("A target weight", weight, 0)
    if not weights.any():
        raise ValueError("The target gives no pattern a positive weight.")
    return weights / weights.sum()
