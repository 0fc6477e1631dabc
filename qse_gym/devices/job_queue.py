"""Orders sent as jobs, so that no paid shot is lost or paid for twice.

One note holds what the log's measurements do not: the job that is out, and the counts of orders
that further jobs will finish. It is written before each wait, and after a job's counts are logged.
"""

import signal
import threading
import uuid
import warnings
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import astuple
from typing import Any

from qse_gym.devices.apparatus import Notes, Order
from qse_gym.devices.schedule import Job, Limits, Rounding, Schedule
from qse_gym.devices.service import Counts, JobFailed, Service

NOTE = "jobs"
_ENDED = ("ERROR", "CANCELLED", "FAILED")
_waiting: dict[str, Any] = {}  # This process's open jobs, for a service that cannot look one up.


class JobQueue:
    """One call's `orders` on `service`. `submit(job)` sends a job, and `collect` reads one."""

    def __init__(
        self,
        service: Service,
        orders: Sequence[Order],
        notes: Notes,
        submit: Callable[[Job], Any],
        collect: Callable[[Any, Job], list[Counts]],
    ) -> None:
        self.service, self.orders, self.notes = service, orders, notes
        self._submit, self._collect = submit, collect
        self._keys = [_key(order) for order in orders]
        self._index = {key: index for index, key in enumerate(self._keys)}
        noted = notes.recall(NOTE) or {}
        self._out: dict[str, Any] | None = noted.get("job")
        self._lost: int = noted.get("lost", 0)
        self._partial = {
            self._index[key]: Counter({int(outcome, 16): n for outcome, n in counts.items()})
            for key, counts in noted.get("partial", {}).items()
            if key in self._index
        }
        if service.rounding.granule == 1 and "rounding" in noted:
            service.rounding = Rounding(*noted["rounding"])

    def run(self, shots_left: int, limits: Limits) -> Iterator[dict[int, Counts]]:
        """Yield the counts of the orders that each job finishes, by their index."""
        held = [self._partial.get(k, Counter()).total() for k in range(len(self.orders))]
        wanted = [order.shots - shots for order, shots in zip(self.orders, held, strict=True)]
        schedule = Schedule(wanted, shots_left - sum(held), limits, self.service.rounding)
        job, tables = self._recovered()
        schedule.shots_left -= self._lost
        while True:
            schedule.record(job, [sum(counts.values()) for counts in tables])
            for (index, _), counts in zip(job, tables, strict=True):
                self._partial.setdefault(index, Counter()).update(counts)
            job = schedule.next_job()
            if finished := [index for index in self._partial if not schedule.wanted[index]]:
                yield {index: self._partial.pop(index) for index in finished}
            if self._out is not None:
                _waiting.pop(self._out["key"], None)
                self._note(None)
            if not job:
                return
            tables = self._collect(self._sent(job), job)

    def _sent(self, job: Job) -> Any:
        with nullcontext() if self.service.simulated else _interrupt_held():
            _waiting[key := uuid.uuid4().hex] = handle = self._submit(job)
            job_id = str(handle.job_id()) if hasattr(handle, "job_id") else key
            self._note({"id": job_id, "key": key, "parts": [[self._keys[k], n] for k, n in job]})
        return handle

    def _note(self, out: dict[str, Any] | None) -> None:
        partial = {
            self._keys[index]: {hex(outcome): n for outcome, n in counts.items()}
            for index, counts in self._partial.items()
        }
        self._out, known = out, astuple(self.service.rounding)
        self.notes.note(
            NOTE, {"job": out, "partial": partial, "lost": self._lost, "rounding": known}
        )

    def _recovered(self) -> tuple[Job, list[Counts]]:
        """The job that an interrupted run left out, and its counts."""
        if self._out is None:
            return [], []
        parts = [(self._index.get(key, -1), shots) for key, shots in self._out["parts"]]
        if not (open_parts := [number for number, part in enumerate(parts) if part[0] >= 0]):
            return [], []
        handle = self.service.retrieved(self._out["id"]) or _waiting.get(self._out["key"])
        if handle is None:
            self._write_off(self._out["id"], sum(parts[number][1] for number in open_parts))
            return [], []
        try:
            tables = self._collect(handle, parts)
        except Exception as error:
            if not isinstance(error, JobFailed) and not _failed(handle):
                raise  # The counts may still be there for the next try.
            return [], []
        return [parts[number] for number in open_parts], [tables[number] for number in open_parts]

    def _write_off(self, job_id: str, shots: int) -> None:
        if not self.service.simulated:
            self._lost += shots
            warnings.warn(
                f"{self.service.name} cannot look up job {job_id}. Its {shots:,} shots may have "
                "been paid for, so they count against the budget. Raise it to take them again.",
                RuntimeWarning,
                stacklevel=2,
            )


def unsent(orders: Sequence[Order], noted: dict[str, Any] | None) -> list[int]:
    """Each order's shots, less those that the note `noted` shows to have been sent."""
    partial, out = (noted or {}).get("partial", {}), (noted or {}).get("job") or {"parts": []}
    sent = Counter({key: sum(counts.values()) for key, counts in partial.items()})
    for key, shots in out["parts"]:
        sent[key] += shots
    return [max(order.shots - sent[_key(order)], 0) for order in orders]


def _key(order: Order) -> str:
    """With the setting's checksum, so that counts never answer another order of the same id."""
    return f"{order.id}-{zlib.crc32(order.setting.tobytes()):x}"


@contextmanager
def _interrupt_held() -> Iterator[None]:
    """Keep a first Ctrl-C until the block ends, lest a job be on its way with no id in the log."""
    usual, pressed = signal.getsignal(signal.SIGINT), []
    if usual is None or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, lambda *_: pressed.append(signal.signal(signal.SIGINT, usual)))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
        if pressed:
            signal.raise_signal(signal.SIGINT)


def _failed(handle: Any) -> bool:
    """Qiskit gives a status as an enum, and IBM Runtime as a string."""
    status = handle.status() if hasattr(handle, "status") else "ERROR"
    return str(getattr(status, "name", status)).upper() in _ENDED
