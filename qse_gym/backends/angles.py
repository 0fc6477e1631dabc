"""The angle of a gate as a function of the circuit's parameters.

Backends read a table of values with one row per circuit. Its first columns are the parameters, and
each nonlinear step of an expression adds one. A gate's angle is linear in one column.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from qse_gym.errors import InputError

UNDEFINED = "A parameter expression of the circuit is not a finite real number at these angles."


class Angle(NamedTuple):
    """`offset + scale * values[column]`: a constant if `scale` is 0."""

    offset: float = 0.0
    scale: float = 0.0
    column: int = 0

    def times(self, factor: float) -> Angle:
        return Angle(self.offset * factor, self.scale * factor, self.column)


class AngleOperation(NamedTuple):
    """One call of `function` that fills several columns."""

    function: str  # A name that NumPy and Torch share.
    columns: Any  # int[k]
    operands: list[tuple[Any, Any, Any]]  # offset[k, 1], scale[k, 1], column[k]


class Formulas:
    """Collects the derived columns. Equal subexpressions share one."""

    def __init__(self, n_angles: int) -> None:
        self._columns: dict[tuple[str, tuple[Angle, ...]], int] = {}
        self._depths = [0] * n_angles

    @property
    def width(self) -> int:
        return len(self._depths)

    def call(self, function: str, *operands: Angle) -> Angle:
        """The angle `function(*operands)`."""
        first, last = operands[0], operands[-1]
        if not (first.scale or last.scale):
            return Angle(float(getattr(np, function)(*(a.offset for a in operands))))
        if function == "add" and (first.column == last.column or not first.scale * last.scale):
            column = first.column if first.scale else last.column
            return Angle(first.offset + last.offset, first.scale + last.scale, column)
        if function == "multiply" and not (first.scale and last.scale):
            return first.times(last.offset) if first.scale else last.times(first.offset)
        if function == "divide" and not last.scale and last.offset:
            return first.times(1 / last.offset)
        if (function, operands) not in self._columns:
            self._columns[function, operands] = self.width
            self._depths.append(1 + max(self._depths[a.column] for a in operands))
        return Angle(0.0, 1.0, self._columns[function, operands])

    def steps(self) -> list[AngleOperation]:
        """The fewest array calls that fill every derived column, in a valid order."""
        groups = defaultdict(list)
        for (function, operands), column in self._columns.items():
            groups[self._depths[column], function].append((column, operands))
        steps = []
        for (_, function), group in sorted(groups.items()):
            columns, operands = zip(*group, strict=True)
            tables = np.array(operands, float).transpose(1, 0, 2)  # [operand, k, field]
            parts = [(t[:, :1], t[:, 1:2], t[:, 2].astype(np.int64)) for t in tables]
            steps.append(AngleOperation(function, np.array(columns), parts))
        return steps


def derive(xp: Any, steps: list[AngleOperation], values: Any) -> None:
    """Fill the derived rows of `values[width, B]`, with NumPy or Torch as `xp`."""
    for function, columns, operands in steps:
        arguments = (offset + scale * values[column] for offset, scale, column in operands)
        values[columns] = getattr(xp, function)(*arguments)
    if not xp.isfinite(values).all():
        raise InputError(UNDEFINED)
