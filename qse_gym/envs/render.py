"""A picture of the first row's episode, for a person: it shows what agents cannot see."""

from typing import Any

import numpy as np

from qse_gym.checks import one_of
from qse_gym.envs.core import Episodes
from qse_gym.errors import InputError

RENDER_METADATA: dict[str, Any] = {"render_modes": ["rgb_array", "human"], "render_fps": 10}
_FIRST = np.zeros(1, np.int64)
_FIGURE: dict[str, Any] = {"figsize": (12, 3.6), "dpi": 80}
# Fixed, so that the panels stand still in a film.
_PANELS = {"left": 0.06, "right": 0.975, "bottom": 0.18, "top": 0.9, "wspace": 0.27}
_MOST_BARS = 40


class Viewer:
    """Follows the first row of `core`, and draws it."""

    def __init__(self, mode: str, core: Episodes) -> None:
        self.mode = one_of("render_mode", mode, RENDER_METADATA["render_modes"])
        self.core, core.recorder = core, self.record
        self.history: list[tuple[int, float]] = []  # (shots, true error)
        self.counts = np.zeros(0)
        self._figure: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_figure": None}

    def record(self, counts: np.ndarray | None) -> None:
        """Note a step's counts, or with None the start of an episode."""
        if counts is None:
            self.history = []
        self.counts = np.zeros(0) if counts is None else counts.flatten()
        error = self.core.task.error(_FIRST, self.core.control.estimate[:1])[0]
        self.history.append((int(self.core.meter.used[0]), float(error)))
        if self.mode == "human":
            self.frame()

    def frame(self) -> np.ndarray | None:
        """The picture as an RGB array, or in a window."""
        if not self.history:
            raise InputError("There is nothing to render before reset().")
        if self.mode == "human":
            from matplotlib import pyplot

            self._figure = self._figure or pyplot.figure("qse-gym", **_FIGURE)
            self._draw()
            pyplot.pause(1 / RENDER_METADATA["render_fps"])
            return None
        from matplotlib.backends.backend_agg import FigureCanvasAgg
        from matplotlib.figure import Figure

        self._figure = self._figure or FigureCanvasAgg(Figure(**_FIGURE)).figure
        self._draw()
        self._figure.canvas.draw()
        return np.asarray(self._figure.canvas.buffer_rgba())[..., :3].copy()

    def _draw(self) -> None:
        self._figure.clear()
        instance, counts, progress = self._figure.subplots(1, 3, gridspec_kw=_PANELS)
        self.core.task.draw(instance, 0, self.core.control.estimate[0])
        self._draw_counts(counts)
        self._draw_progress(progress)

    def _draw_counts(self, axes: Any) -> None:
        size, step = len(self.counts), len(self.history) - 1
        if size > _MOST_BARS:
            axes.stairs(self.counts, np.arange(size + 1) + 0.5, fill=True)
        else:
            axes.bar(np.arange(1, size + 1), self.counts)
        axes.set(xlim=(0.4, max(size, 1) + 0.6), ylim=(0, 1.05 * self.counts.max(initial=1)))
        axes.set(title=f"Counts of step {step}" if step else "No counts yet", ylabel="count")
        in_runs = self.core.brief.steps and self.core.control.shots is None
        axes.set_xlabel("run" if in_runs else "entry")
        axes.locator_params(integer=True, min_n_ticks=1)

    def _draw_progress(self, axes: Any) -> None:
        task, budget = self.core.task, self.core.brief.shots
        shots, errors = np.array(self.history).T
        shown = np.maximum(errors, 1e-16)
        axes.loglog(np.maximum(shots, 1), shown, "o-", markevery=[-1], label="estimate")
        low, high = 10 ** np.floor(np.log10([shown.min() / 1.2, shown.max() * 12]))
        if limit := task.limit(budget):
            grid = np.geomspace(1, budget, 20)
            limits = np.array([task.limit(n) for n in grid], float)  # NaN where none holds.
            axes.loglog(grid, limits, "k--", label="physical limit")
            low = min(low, limit / 2)
        title = f"{task.metric.replace('_', ' ').capitalize()} {errors[-1]:.2g}"
        axes.set(title=f"{title} after {int(shots[-1]):,} shots", xlabel="shots")
        axes.set(xlim=(0.7, 1.5 * budget), ylim=(low, high))
        axes.minorticks_off()
        axes.legend(loc="lower left")

    def close(self) -> None:
        """Close the window, if there is one."""
        if self.mode == "human" and self._figure:
            from matplotlib import pyplot

            pyplot.close(self._figure)
        self._figure = None
