"""The seam to anything that takes shots: settings go in, and counts come out.

An apparatus knows no hidden state and no score.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np


class Order(NamedTuple):
    """Take `shots` shots at `setting`. No two orders of an experiment share an `id`."""

    id: int
    setting: np.ndarray
    shots: int


class Notes(Protocol):
    """JSON values that outlast a crash, such as the id of a job that is still queued."""

    def recall(self, key: str) -> Any:
        """The value last noted under `key`, or None."""

    def note(self, key: str, value: Any) -> None:
        """Store `value` before returning."""


class Apparatus(Protocol):
    """A simulator, a Qiskit sampler, a person at an optical table, or a user's function."""

    def run(self, orders: Sequence[Order], notes: Notes) -> Iterator[Mapping[int, Any]]:
        """Yield counts by the id of their order, in any sequence, as soon as they exist.

        The caller stores each yield before it asks for the next, so a failure loses nothing.
        """


class FunctionApparatus:
    """`function(setting, shots) -> counts`, called for one order at a time."""

    def __init__(self, function: Callable[[np.ndarray, int], Any]) -> None:
        self.function = function

    def run(self, orders: Sequence[Order], notes: Notes) -> Iterator[Mapping[int, Any]]:
        for order in orders:
            yield {order.id: self.function(order.setting.copy(), order.shots)}
