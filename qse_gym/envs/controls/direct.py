"""The suite's control: the agent places both its estimate and the next probe."""

import math

import numpy as np

from qse_gym import checks
from qse_gym.compiled import compiled
from qse_gym.devices.readings import Readings
from qse_gym.envs.controls.base import SUMMARY, Control, clip, wrapped
from qse_gym.errors import InputError
from qse_gym.physics.counts import ENDLESS
from qse_gym.sampling.streams import bits
from qse_gym.tasks.base import Brief

SLOPE, DIRECTION, PROBE, ESTIMATE, SIGNS, COUNTS = range(6)  # Each begins at its number × d.
SURPRISE, MEAN, RADIUS, USED, EFFORT, LAST = range(-SUMMARY, 0)

STEP, STEP_RANGE = 0.5, 1.5  # An action of ±1 multiplies the step by e^±1.5.
MIDDLE_RADIUS, RADIUS_RANGE = 0.35, 1.2  # In widths: up to 133° on a state.
RUN_UNIT = 1.4  # With runs, steps and radii scale by this × the root of the measured loss.
PASS_SHARE, PASS_RANGE = 0.06, 3.0  # M, as a share of the passes so far. The best is near 0.16.
FORGETTING = 0.15  # The weight of a step in the running mean and variance of the successes.
_FIRST_MOMENTS = 0.5, 0.1
_FIRST_LEVEL = 0.1, 0.01  # The same of log(1 + count) / 5, when a step takes runs.


class DirectControl(Control):
    """The agent sets its estimate and the next probe separately; nothing is searched for it.

    A step takes `shots_per_step` shots at the probe: by default a hundredth of the budget, or one
    evaluation on a photonic task. After the last shots comes one more step, which takes none and
    whose action only sets the final estimate.

    Action: a move of each of the d angles, a direction of d entries, a log step size and a log
    radius. The estimate moves by move × step, and the step shrinks as the episode goes on, under
    drift by half at most. The probe lies at the radius from the new estimate, along the direction.
    Where a probe has M passes, one more entry sets log M against the passes so far, the step is
    divided by the last M that was asked for, and the control phase is M × the estimate + the
    probe's offset. M is cut to the passes left, and to the most telling number under dephasing.

    With `absolute=True` the action is the estimate / π, then the probe / π, then where there are
    passes an entry a for M = budget^((a + 1)/2). With `shots_per_step="chosen"`, one last entry
    sets the step's shots in the same way. With `runs_per_angle`, a step takes that many runs for
    each angle, under the task's count law, in place of a fixed number of shots. The step and the
    radius are then in proportion to the root of the measured loss, and not to the episode's age.

    Observation: five blocks of d entries. They are the last probe's direction from the estimate ×
    the surprise; that direction, of length √d; the last probe / π; the estimate / π; and fresh
    random signs, from which a deterministic policy can vary its probes. Then the step's counts, as
    shares of its shots. Then the surprise (the share of successes less its running mean, in
    running standard deviations), that mean, the radius in widths, the share of the budget spent,
    log(the step's cost) / log(budget), and 1 if the next action is the last. With runs, the
    surprise and its mean are of log(1 + mean count) / 5, and log(1 + steps / d) / 5 is the cost.
    """

    closing_step = True
    shots_vary = False

    def __init__(
        self,
        brief: Brief,
        size: int,
        streams: np.ndarray,
        *,
        shots_per_step: int | str | None = None,
        absolute: bool = False,
        runs_per_angle: float | None = None,
    ) -> None:
        d, self.chosen = brief.n_angles, shots_per_step == "chosen"
        self.absolute = checks.flag("absolute", absolute)
        if brief.steps is None and shots_per_step is not None:
            raise InputError("A photonic task takes whole evaluations: set runs_per_step.")
        n_actions = 2 * d + 2 * (not absolute) + brief.passes + self.chosen
        super().__init__(brief, size, streams, n_actions, COUNTS * d + brief.n_counts + SUMMARY)
        self.in_runs = runs_per_angle is not None
        if runs_per_angle is not None:
            if brief.steps is None or brief.passes or shots_per_step is not None:
                raise InputError(
                    "runs_per_angle needs a state or phase task, and no shots_per_step."
                )
            wanted = math.ceil(d * checks.real("runs_per_angle", runs_per_angle, 1e-6, 1000))
            self.runs = checks.run_count(wanted)
        elif brief.steps is not None:
            each = 1 if brief.passes else -(-brief.shots // brief.steps)
            each = each if shots_per_step is None or self.chosen else shots_per_step  # type: ignore[assignment]
            self.shots = np.full(size, checks.whole("shots_per_step", each, 1, checks.MAX_SHOTS))
        # A state that drifts needs steps of some size for ever.
        oldest = 2 * d if getattr(brief.model, "drift", None) else ENDLESS
        self.oldest = 0 if self.in_runs else oldest  # With runs, `unit` shrinks the steps instead.
        self.unit = np.ones(size)
        self.used, self.age = np.zeros((2, size), np.int64)
        self.passes = np.ones(size)  # That the last probe asked for.
        self.most_passes = brief.model.best_passes if brief.passes and not absolute else ENDLESS
        self.moments = np.zeros((size, 2))  # The running mean and variance of the successes.

    def reset(self, rows: np.ndarray) -> None:
        super().reset(rows)
        d = self.brief.n_angles
        self.used[rows], self.age[rows], self.passes[rows] = 0, 0, 1
        self.moments[rows] = _FIRST_LEVEL if self.in_runs else _FIRST_MOMENTS
        self.observation[rows, PROBE * d : SIGNS * d] = np.tile(self.brief.start / np.pi, 2)

    def propose(self, rows: np.ndarray, actions: np.ndarray) -> np.ndarray:
        brief = self.brief
        if self.chosen:
            self.shots[rows] = np.rint(brief.shots ** ((actions[:, -1].clip(-1, 1) + 1) / 2))  # type: ignore[index]
        if self.in_runs:
            self.unit = RUN_UNIT * np.exp(-self.level / 2)
        state = (
            self.estimate,
            self.passes,
            self.used,
            np.minimum(self.age, self.oldest),
            self.unit,
            self.observation,
        )
        task = brief.passes, brief.width, brief.shots, self.most_passes
        return _propose(rows, actions, *state, self.absolute, *task)

    def observe(self, rows: np.ndarray, readings: Readings, used: np.ndarray) -> np.ndarray:
        brief = self.brief
        self.used[:] = used
        counts, cost, score = readings.counts, readings.shots, readings.score
        if self.in_runs:
            successes = counts.sum(-1)
            counts = np.stack([successes, cost - successes], -1)
        seen = counts, score, cost, self.in_runs or self.shots is not None, self.in_runs
        state = self.used, self.age, self.moments, self.level, self.observation, self.streams
        return _observe(rows, *seen, *state, brief.n_angles, brief.shots)


@compiled(error_model="numpy")
def _propose(
    rows: np.ndarray,
    actions: np.ndarray,
    estimate: np.ndarray,
    passes: np.ndarray,
    used: np.ndarray,
    age: np.ndarray,
    unit: np.ndarray,
    observation: np.ndarray,
    absolute: bool,
    has_passes: bool,
    width: float,
    budget: int,
    most_passes: int,
) -> np.ndarray:
    d, m = estimate.shape[1], 1.0
    probes, offset = np.empty((len(rows), 1, d + has_passes)), np.empty(d)
    for i, row in enumerate(rows):
        if not absolute:
            shrunk = passes[row] if has_passes else (1 + age[row] / (2 * d)) / unit[row]
            step = STEP * width / (d + 2) * math.exp(STEP_RANGE * clip(actions[i, 2 * d], 1.0))
        if has_passes:
            if absolute:
                wanted = budget ** ((clip(actions[i, 2 * d], 1.0) + 1) / 2)
            else:
                share = PASS_SHARE * math.exp(PASS_RANGE * clip(actions[i, 2 * d + 2], 1.0))
                wanted = share * used[row]
            # A probe that is cut tells less, so the step after it must not grow.
            passes[row] = max(np.rint(wanted), 1.0)
            probes[i, 0, d] = m = max(min(passes[row], most_passes, budget - used[row]), 1.0)
        length = 1e-300
        for j in range(d):
            move, offset[j] = clip(actions[i, j], 1.0), clip(actions[i, d + j], 1.0)
            estimate[row, j] = (
                math.pi * move if absolute else estimate[row, j] + step / shrunk * move
            )
            if absolute:
                probes[i, 0, j] = math.pi * offset[j]
                offset[j] = wrapped(probes[i, 0, j] - m * estimate[row, j])
            length += offset[j] ** 2
        radius = length = math.sqrt(length)
        if not absolute:
            scale = math.exp(RADIUS_RANGE * clip(actions[i, 2 * d + 1], 1.0))
            radius = width * MIDDLE_RADIUS * scale * unit[row]
        for j in range(d):
            if not absolute:
                probe = m * estimate[row, j] + radius * offset[j] / length
                probes[i, 0, j] = wrapped(probe) if has_passes else probe
            observation[row, DIRECTION * d + j] = clip(offset[j] * math.sqrt(d) / length, 3.0)
            observation[row, PROBE * d + j] = clip(probes[i, 0, j] / math.pi, 4.0)
            observation[row, ESTIMATE * d + j] = clip(estimate[row, j] / math.pi, 4.0)
        observation[row, RADIUS] = min(radius / width, 10.0)
    return probes


@compiled(error_model="numpy")
def _observe(
    rows: np.ndarray,
    counts: np.ndarray,
    score: np.ndarray,
    cost: np.ndarray,
    tallied: bool,  # Whether the counts are of shots, the first of them successes.
    in_runs: bool,
    used: np.ndarray,
    age: np.ndarray,
    moments: np.ndarray,
    level: np.ndarray,
    observation: np.ndarray,
    streams: np.ndarray,
    d: int,
    budget: int,
) -> np.ndarray:
    changes = np.zeros(len(rows))
    for i, row in enumerate(rows):
        if not cost[i, 0]:  # The closing step.
            continue
        shots = 0 if tallied else cost[i, 0]
        for j in range(counts.shape[2] * tallied):
            shots += counts[i, 0, j]
        for j in range(counts.shape[2]):
            observation[row, COUNTS * d + j] = counts[i, 0, j] / max(shots, 1)
        share = counts[i, 0, 0] / max(shots, 1) if tallied else score[i, 0] / (1 + score[i, 0])
        share = math.log(1 + score[i, 0]) / 5 if in_runs else share
        age[row] += 1
        rate, miss = max(FORGETTING, 1 / (age[row] + 1)), share - moments[row, 0]
        moments[row, 0] += rate * miss
        moments[row, 1] += rate * (miss**2 - moments[row, 1])
        surprise = miss / math.sqrt(moments[row, 1] + 1e-12)  # At most 1/√FORGETTING.
        changes[i] = rate * (math.log(1 + score[i, 0]) - level[row])
        level[row] += changes[i]
        word = np.uint64(0)
        for j in range(d):
            word = bits(streams, row) if j % 64 == 0 else word >> np.uint64(1)
            observation[row, SIGNS * d + j] = 2.0 * np.int64(word & np.uint64(1)) - 1.0
            observation[row, SLOPE * d + j] = surprise * observation[row, DIRECTION * d + j]
        observation[row, SURPRISE], observation[row, MEAN] = surprise, moments[row, 0]
        observation[row, USED], observation[row, LAST] = used[row] / budget, used[row] >= budget
        effort = math.log(cost[i, 0]) / math.log(max(budget, 2))
        observation[row, EFFORT] = math.log(1 + age[row] / d) / 5 if in_runs else effort
    return changes
