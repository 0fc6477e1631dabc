"""The notebook of control="gates" with `gate_steps`: what was tried, and what the shots said.

A *trial* is a stretch of steps that make the same move. As like gates merge, it tries several
angles of one gate. Its *points* are the total turns that it has measured, 0 among them. A point's
*height* is arcsin √(its share of successes), whose noise is 1/(2√shots) at any fidelity.
"""

import math

import numpy as np

from qse_gym.compiled import compiled
from qse_gym.devices.readings import Readings
from qse_gym.envs.controls.base import wrapped

NOTES = 10  # Entries that follow two blocks for the moves and two for the angles.
TURN, RISE, BACK, DROP, CHANGE, TRIES, HEIGHT, NOISE, STEP, ENDING = range(NOTES)
_POINTS = 8  # Past so many, a new point replaces the lowest.
_AT, _SUCCESSES, _SHOTS = range(3)
_MOVE, _NOW, _KEPT, _TRIES, _STEPS = range(5)
_SAME = 1e-9  # Radians.


class Trials:
    """Writes these entries of the observation, from the actions and the counts alone.

    For each move, the total turn of its last trial; then that trial's rise in height. For each
    angle, whether it would lead the current trial to a measured point; then that point's height
    over the current one. Then, of the current trial: its turn and its rise; the turn to its highest
    point, and how much higher that is; the last step's change in height; log(1 + its steps); the
    current height and its noise. Last, log(1 + the episode's steps) and 1/(1 + the steps left).

    Args:
        size: The rows of the batch.
        turns: [moves, angles]: how far each action turns. A gate that is its own inverse turns π.
        budget: The shots of an episode.
        each: The shots of a step.
    """

    def __init__(self, size: int, turns: np.ndarray, budget: int, each: int) -> None:
        self.turns, self._shots = turns, (budget, each)
        self.width = 2 * sum(turns.shape) + NOTES
        self._points = np.zeros((size, _POINTS, 3))
        self._counters = np.zeros((size, 5), np.int64)

    def reset(self, rows: np.ndarray) -> None:
        """Begin an episode in `rows`."""
        self._points[rows], self._counters[rows] = 0, 0

    def note(
        self,
        rows: np.ndarray,
        actions: np.ndarray,
        readings: Readings,
        used: np.ndarray,
        entries: np.ndarray,
    ) -> None:
        """Take in the rows' `actions[B, 2]` and their tallies, and write `entries[B, width]`."""
        taken = readings.counts, readings.shots, used, *self._shots
        _note(rows, actions, self.turns, *taken, self._points, self._counters, entries)


@compiled()
def _find(points: np.ndarray, kept: int, turn: float) -> int:
    found = -1
    for point in range(kept):
        if abs(wrapped(points[point, _AT] - turn)) < _SAME:
            found = point
    return found


@compiled()
def _fill(heights: np.ndarray, points: np.ndarray, kept: int) -> None:
    for point in range(kept):
        share = points[point, _SUCCESSES] / max(points[point, _SHOTS], 1.0)
        heights[point] = math.asin(math.sqrt(share))


@compiled()
def _go(points: np.ndarray, own: np.ndarray, heights: np.ndarray, move: int, turn: float) -> int:
    """Make an action in the notebook, and return the point that it left."""
    if move != own[_MOVE] or not own[_KEPT]:  # The circuit as it stands is a new trial's point 0.
        for column in (_SUCCESSES, _SHOTS):
            points[0, column] = points[own[_NOW], column]
        own[_MOVE], own[_NOW], own[_KEPT], own[_TRIES] = move, 0, 1, 0
    left, turn = own[_NOW], wrapped(points[own[_NOW], _AT] + turn)
    now = _find(points, own[_KEPT], turn)
    if now < 0:
        now = own[_KEPT]
        if now == _POINTS:
            _fill(heights, points, _POINTS)
            heights[0] = heights[left] = math.pi
            now = np.argmin(heights)
        points[now, _AT], points[now, _SUCCESSES], points[now, _SHOTS] = turn, 0, 0
        own[_KEPT] = max(own[_KEPT], now + 1)
    own[_NOW], own[_TRIES], own[_STEPS] = now, own[_TRIES] + 1, own[_STEPS] + 1
    return left


@compiled(error_model="numpy")
def _note(
    rows: np.ndarray,
    actions: np.ndarray,
    turns: np.ndarray,
    counts: np.ndarray,
    shots: np.ndarray,
    used: np.ndarray,
    budget: int,
    each: int,
    all_points: np.ndarray,
    counters: np.ndarray,
    entries: np.ndarray,
) -> None:
    (m, n_angles), heights = turns.shape, np.empty(_POINTS)
    for i, row in enumerate(rows):
        points, own, seen, move = all_points[row], counters[row], entries[row], actions[row, 0]
        left = _go(points, own, heights, move, turns[move, actions[row, 1]])
        now, kept = own[_NOW], own[_KEPT]
        points[now, _SUCCESSES] += counts[i, 0, 0]
        points[now, _SHOTS] += shots[i, 0]
        _fill(heights, points, kept)
        turn, height, best = points[now, _AT], heights[now], np.argmax(heights[:kept])
        seen[move], seen[m + move] = turn, height - heights[0]
        for angle in range(n_angles):
            there = _find(points, kept, turn + turns[move, angle])
            known = there >= 0 and points[there, _SHOTS] > 0
            seen[2 * m + angle] = known
            seen[2 * m + n_angles + angle] = heights[there] - height if known else 0
        notes = seen[-NOTES:]
        notes[TURN], notes[RISE] = turn, height - heights[0]
        notes[BACK], notes[DROP] = wrapped(points[best, _AT] - turn), heights[best] - height
        notes[CHANGE], notes[TRIES] = height - heights[left], math.log(1 + own[_TRIES])
        notes[HEIGHT], notes[NOISE] = height, 0.5 / math.sqrt(max(points[now, _SHOTS], 1.0))
        notes[STEP] = math.log(1 + own[_STEPS])
        notes[ENDING] = 1 / (1 + math.ceil((budget - used[row]) / each))
