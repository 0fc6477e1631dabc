"""How a call is timed, and the row that a section reports."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Row:
    """Our cost beside the peers', in one `unit` where less is better."""

    case: str
    ours: float
    peers: Mapping[str, float] = field(default_factory=dict)
    target: float | None = None  # The least ratio that we aim for.
    unit: str = "s"

    @property
    def ratio(self) -> float | None:
        return min(self.peers.values()) / self.ours if self.peers else None


def seconds(
    call: Callable[[], object],
    spend: float = 0.2,
    clock: Callable[[], float] = time.process_time,
) -> float:
    """Seconds a call: the best of up to five rounds after a warm-up, in about `spend` seconds.

    The default clock counts CPU time over all threads, so other programs disturb it little.
    """
    call()
    start = clock()
    call()
    once = max(clock() - start, 1e-7)
    if once > spend:
        return once
    calls = max(1, int(spend / 5 / once))
    best = once
    for _ in range(min(5, int(spend / once))):
        start = clock()
        for _ in range(calls):
            call()
        best = min(best, (clock() - start) / calls)
    return best
