"""Phase estimation in which the agent also chooses how often a probe passes the phase."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from qse_gym import checks
from qse_gym.compiled import compiled
from qse_gym.devices.outcomes import Bitstrings
from qse_gym.devices.readers import RunReader, Source
from qse_gym.devices.readings import Meter, Readings
from qse_gym.devices.records import drawn_runs, drawn_tallies
from qse_gym.errors import InputError
from qse_gym.physics.counts import CountLaw
from qse_gym.sampling.streams import uniforms
from qse_gym.tasks.base import SMOOTHED_RUNS, Brief, Task

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ROW = np.zeros(1, np.int64)


@dataclass(frozen=True)
class HeisenbergModel:
    """The public side of the task, found at `brief.model`. The phase is uniform on the circle."""

    dephasing: float  # Each pass keeps 1 - dephasing of the fringe's contrast.

    def success(self, phase: np.ndarray, control: np.ndarray, passes: np.ndarray) -> np.ndarray:
        """The chance of a success: (1 + (1 - dephasing)^M · cos(M·φ - θ)) / 2."""
        return (1 + (1 - self.dephasing) ** passes * np.cos(passes * phase - control)) / 2

    def information(self, passes: int) -> float:
        """The most Fisher information for each pass of a shot of M passes: M·v^(2M)."""
        return passes * (1 - self.dephasing) ** (2 * passes)

    @property
    def best_passes(self) -> int:
        """The M with the most `information`. A larger one tells less, and is more ambiguous."""
        lost = self.dephasing * (2 - self.dephasing)  # 1 - v². M + 1 beats M while M < v²/lost.
        return int(1 / max(lost, 1 / checks.MAX_SHOTS))


class HeisenbergTask(Task):
    """Find a phase φ from probes (θ, M): a control phase, and M passes or M qubits in a GHZ state.

    A shot succeeds with (1 + v^M·cos(Mφ − θ))/2, where v = 1 − `dephasing`, and costs M of the
    budget `shots`. Passes that are too few to pay for a shot that was asked for are lost. A probe
    of one angle has M = 1, which is all that an agent with no model of the fringe can use.

    Counts: as on a state task.
    Hidden: φ, uniform on the circle.
    Error: 4·sin²(δ/2) for an estimate that misses by δ, which is δ² when that is small.
    """

    metric = "squared_error"
    worst = 4.0

    def __init__(
        self, size: int, *, shots: int = 400, dephasing: float = 0.0, runs_per_step: int = 1
    ) -> None:
        self.model = HeisenbergModel(checks.real("dephasing", dephasing, 0, 1))
        runs = checks.run_count(runs_per_step)
        self.brief = Brief(
            kind="heisenberg",
            start=np.zeros(1),
            shots=checks.shot_count(shots),
            runs=runs,
            width=2.0,  # With one pass, a miss of δ fails with the chance sin²(δ/2).
            smoothing=runs / (runs + SMOOTHED_RUNS),
            model=self.model,
            passes=True,
        )
        self.targets = np.zeros((size, 1))  # The hidden phases.

    @property
    def resolution(self) -> float:
        """Rare misses of a whole fringe decide the mean error, and a logarithm would hide them."""
        return 0.4

    def reset(self, rows: np.ndarray, streams: np.ndarray) -> None:
        self.targets[rows] = math.pi * (2 * uniforms(streams, rows, 1) - 1)

    def measure(
        self, rows: np.ndarray, probes: np.ndarray, runs: int, max_shots: int, meter: Meter
    ) -> Readings:
        def take(which: slice, shots: Meter) -> Readings:
            p = self._success(rows, probes[:, which])
            return drawn_runs(p, rows, runs, max_shots, CountLaw(), shots)

        return _charged(take, rows, probes, meter)

    def sample(
        self, rows: np.ndarray, probes: np.ndarray, shots: np.ndarray, meter: Meter
    ) -> Readings:
        def take(which: slice, own: Meter) -> Readings:
            return drawn_tallies(self._success(rows, probes[:, which]), rows, shots[:, which], own)

        if probes.shape[2] == 1 or not _charge_whole(probes, shots, rows, meter.used, meter.budget):
            return _charged(take, rows, probes, meter)
        readings = take(slice(None), _shot_meter(meter))
        return readings._replace(shots=shots * probes[..., 1].astype(np.int64))

    def reader(self, rng: np.random.Generator) -> _PassReader:
        return _PassReader(self.brief.shots, rng)

    def error(self, rows: np.ndarray, angles: np.ndarray) -> np.ndarray:
        return 4 * np.sin((angles[:, 0] - self.targets[rows, 0]) / 2) ** 2

    def limit(self, shots: float) -> float | None:
        """The larger of two bounds, which hold at every N and for adaptive agents too.

        One is what the best state of N passes gives (Berry and Wiseman): about (π/N)². The other
        is about 1/F, for the most Fisher information F that N passes can gather. It follows from
        E[cos δ] = E[sin δ · score] ≤ √(F·E[sin² δ]), and nears 2e·dephasing/N.
        """
        best = max(min(self.model.best_passes, int(shots)), 1)
        information = max(shots * self.model.information(best), 1e-300)
        dephased = -2 * math.expm1(-math.log1p(1 / information) / 2)
        return max(4 * math.sin(math.pi / (2 * shots + 4)) ** 2, dephased)

    def draw(self, axes: Axes, row: int, angles: np.ndarray) -> None:
        circle = np.linspace(0, 2 * math.pi, 200)
        axes.plot(np.cos(circle), np.sin(circle), color="gray", linewidth=0.5)
        for phase, style, label in (
            (self.targets[row, 0], "k", "hidden phase"),
            (angles[0], "C1--", "estimate"),
        ):
            axes.plot([0, math.cos(phase)], [0, math.sin(phase)], style, label=label)
        axes.set(title="The phase", aspect="equal")
        axes.legend(loc="lower center", fontsize="x-small")

    def _success(self, rows: np.ndarray, probes: np.ndarray) -> np.ndarray:
        return self.model.success(self.targets[rows], probes[..., 0], _with_passes(probes)[..., 1])


def _with_passes(probes: np.ndarray) -> np.ndarray:
    return probes if probes.shape[-1] == 2 else np.concatenate([probes, np.ones_like(probes)], -1)


def _shot_meter(meter: Meter) -> Meter:
    """One that counts shots from 0, and draws from the streams of `meter`."""
    own = Meter(len(meter.used), meter.budget)
    own.streams = meter.streams
    return own


@compiled()
def _charge_whole(
    probes: np.ndarray, shots: np.ndarray, rows: np.ndarray, used: np.ndarray, budget: int
) -> bool:
    """Charge for all `shots` if every M is valid and every row can pay. Else do nothing."""
    costs = np.zeros(len(rows))
    for i, row in enumerate(rows):
        for k, passes in enumerate(probes[i, :, 1]):
            costs[i] += passes * shots[i, k]
            if passes < 1 or passes % 1 or costs[i] > budget - used[row]:
                return False
    for i, row in enumerate(rows):
        used[row] += int(costs[i])
    return True


def _charged(
    take: Callable[[slice, Meter], Readings], rows: np.ndarray, probes: np.ndarray, meter: Meter
) -> Readings:
    """Let `take` measure the probes on a meter that counts shots, and charge `meter` in passes."""
    if probes.shape[2] == 1:
        return take(slice(None), meter)
    if ((asked := probes[..., 1]) < 1).any() or (asked % 1).any():
        raise InputError("A probe is (θ, M), where M is a whole number of at least 1.")
    own, parts = _shot_meter(meter), []
    for k, passes in enumerate(np.minimum(asked, meter.budget + 1).astype(np.int64).T):
        left = meter.budget - meter.used[rows]
        own.used[rows] = meter.budget - left // passes
        readings = take(slice(k, k + 1), own)
        cut = (own.used[rows] >= own.budget) & readings.censored[:, 0]
        cost = np.where(cut, np.maximum(left, 0), passes * readings.shots[:, 0])
        meter.used[rows] += cost
        parts.append(readings._replace(shots=cost[:, None]))
    return Readings.joined(parts)


class _PassReader:
    """Sends an apparatus the settings (θ, M), and keeps the account of passes."""

    outcomes = Bitstrings(1, binary=True)

    def __init__(self, budget: int, rng: np.random.Generator) -> None:
        self.runs, self.meter = RunReader(self.outcomes, CountLaw(), rng), Meter(1, budget)

    def measure(self, source: Source, probes: np.ndarray, runs: int, most: int) -> Readings:
        def take(which: slice, meter: Meter) -> Readings:
            return self.runs.measure(_Metered(source, meter), probes[which], runs, most).at(None)

        return _charged(take, _ROW, probes[None], self.meter).at(0)

    def sample(self, source: Source, probes: np.ndarray, shots: np.ndarray) -> Readings:
        def take(which: slice, meter: Meter) -> Readings:
            if not (metered := _Metered(source, meter)).shots_left:
                return drawn_tallies(0.0 * shots[None, which], _ROW, shots[None, which], meter)
            return self.runs.sample(metered, probes[which], shots[which]).at(None)

        return _charged(take, _ROW, probes[None], self.meter).at(0)


@dataclass(frozen=True)
class _Metered:
    source: Source
    meter: Meter

    @property
    def shots_left(self) -> int:
        return max(self.meter.budget - int(self.meter.used[0]), 0)

    def take(self, settings: np.ndarray, shots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        tallies, charged = self.source.take(_with_passes(settings), shots)
        self.meter.used += charged.sum()
        return tallies, charged
