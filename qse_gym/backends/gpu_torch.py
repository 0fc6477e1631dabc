"""The passes of a plan as Torch products, on any device."""

import torch
from torch import Tensor

from qse_gym.backends.gpu_plan import Diagonal, GpuPlan, Layer, Matrix, Places


def angles_of(records: Tensor, values: Tensor) -> Tensor:
    """Rows that start with an `Angle`, on `values[width, B]`."""
    return records[:, :1] + records[:, 1:2] * values[records[:, 2].long()]


def _rotate(a: Tensor, b: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    return a * x - b.conj() * y, b * x + a.conj() * y


def matrices(plan: GpuPlan, values: Tensor) -> Tensor:
    """The pair (a, b) of every turn, as complex128[turns, 2, B]."""
    angles = angles_of(plan.factors, values)[:, None]
    pairs = torch.complex(plan.factors[:, 3::2], plan.factors[:, 4::2])[..., None]
    factors = angles.cos() * pairs[:, :2] + angles.sin() * pairs[:, 2:]
    first, lengths = plan.bounds[:-1], plan.bounds.diff()
    result = factors[first]
    for place in range(1, max(lengths.tolist(), default=0)):
        longer = (lengths > place).nonzero()[:, 0]
        a, b = factors[first[longer] + place].unbind(1)
        product = _rotate(a, b, result[longer, 0], result[longer, 1])
        result[longer] = torch.stack(product, 1)
    return result


def layer(state: Tensor, step: Layer, turns: Tensor) -> None:
    table = step.places.table()
    part = state[table]  # [2^w, rest, B]
    for turn in range(step.first, step.first + len(table).bit_length() - 1):
        part = torch.cat(_rotate(turns[turn, 0], turns[turn, 1], part[0::2], part[1::2]))
    state[table] = part  # Each turn moved the lowest qubit to the top, so the order is back.


def matrix(state: Tensor, step: Matrix) -> None:
    table = step.places.table()
    state[table] = torch.tensordot(step.matrix, state[table], 1)


def diagonal(state: Tensor, step: Diagonal, values: Tensor) -> None:
    phases = step.low @ (step.high[..., None] * -angles_of(step.angles, values))
    state *= torch.polar(phases.new_ones(()), phases).view(state.shape)


def project(state: Tensor, final: Places, targets: Tensor, rows: Tensor) -> Tensor:
    """The inner product of column b of `state` with `targets[rows[b]]`."""
    return torch.linalg.vecdot(state[final.table()[0]].T, targets[rows])
