"""The default control: the agent moves an estimate, and the environment probes around it."""

import math

import numpy as np

from qse_gym.compiled import compiled
from qse_gym.devices.readings import Readings
from qse_gym.envs.controls.base import PER_ANGLE, SUMMARY, Control, Taken, clip, track
from qse_gym.sampling.streams import bits
from qse_gym.tasks.base import Brief

STEP_RANGE = 2.0  # An action of ±1 multiplies the step by e^±2.
RADIUS, RADIUS_RANGE = 0.9, 0.3
MOMENTUM = 0.1  # The weight of one step in the smoothed slope.
LEAST_PATIENCE, PATIENCE_RUNS = 256, 24  # Any good policy has gained after 24·d² runs.


class GuidedControl(Control):
    """Action: a move of each of the d angles, a log step size, a log probe radius.

    Moves and probes are in units of width / √(d·(1 + running mean count)), so one policy serves
    every accuracy. The probe is estimate + radius × a random sign vector. Every second step
    mirrors the offset of the one before, radius included, which cancels the curvature along it.

    Observation: signs × surprise, its running mean, the estimate / π; then the summary, which
    ends with whether the next probe is a mirror, and the last radius action.
    """

    def __init__(self, brief: Brief, size: int, streams: np.ndarray) -> None:
        d = brief.n_angles
        super().__init__(brief, size, streams, d + 2, PER_ANGLE * d + SUMMARY)
        self.offsets = np.zeros((size, d))  # Of the last probe from the estimate.
        self.patience = max(LEAST_PATIENCE, PATIENCE_RUNS * d * d // brief.runs)

    def reset(self, rows: np.ndarray) -> None:
        super().reset(rows)
        self.observation[rows, 2 * self.brief.n_angles : -SUMMARY] = self.brief.start / np.pi

    def propose(self, rows: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return _propose(
            rows,
            actions,
            self.estimate,
            self.offsets,
            self.level,
            self.observation,
            self.streams,
            self.brief.width,
        )

    def observe(self, rows: np.ndarray, readings: Readings, used: np.ndarray) -> np.ndarray:
        return _observe(rows, self._taken(readings, used), self.offsets)


@compiled(error_model="numpy")
def _propose(
    rows: np.ndarray,
    actions: np.ndarray,
    estimate: np.ndarray,
    offsets: np.ndarray,
    level: np.ndarray,
    observation: np.ndarray,
    streams: np.ndarray,
    width: float,
) -> np.ndarray:
    d = estimate.shape[1]
    mirror = observation.shape[1] - 2
    probes = np.empty((len(rows), 1, d))
    unit = width / math.sqrt(d)
    for i, row in enumerate(rows):
        log_radius = clip(actions[i, d + 1], 1.0)
        step = unit * 3 / (d + 3) * math.exp(STEP_RANGE * clip(actions[i, d], 1.0) - level[row] / 2)
        radius = unit * RADIUS * math.exp(RADIUS_RANGE * log_radius - level[row] / 2)
        mirrored = observation[row, mirror] > 0
        word = np.uint64(0)
        for j in range(d):
            if mirrored:
                offsets[row, j] = -offsets[row, j]
            else:
                word = bits(streams, row) if j % 64 == 0 else word >> np.uint64(1)
                offsets[row, j] = radius * (2.0 * np.int64(word & np.uint64(1)) - 1.0)
            estimate[row, j] += step * clip(actions[i, j], 1.0)
            probes[i, 0, j] = estimate[row, j] + offsets[row, j]
            observation[row, 2 * d + j] = clip(estimate[row, j] * (1 / math.pi), 4.0)
        observation[row, mirror] = not mirrored
        if not mirrored:
            observation[row, mirror + 1] = log_radius
    return probes


@compiled(error_model="numpy")
def _observe(rows: np.ndarray, taken: Taken, offsets: np.ndarray) -> np.ndarray:
    score, complete, shots, _, _, observation, smoothing, _ = taken
    d = offsets.shape[1]
    changes = np.empty(len(rows))
    for i, row in enumerate(rows):
        rate = smoothing * complete[i, 0]
        surprise, changes[i] = track(taken, row, score[i, 0], rate, shots[i, 0], d)
        for j in range(d):
            slope = surprise * math.copysign(1.0, offsets[row, j])
            observation[row, j] = slope
            observation[row, d + j] += MOMENTUM * (3 * slope - observation[row, d + j])
    return changes
