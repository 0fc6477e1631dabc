"""The simulator on two threads beside one, in wall-clock seconds a circuit. Needs idle cores."""

import os
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from unittest.mock import patch

from benchmarks.simulator import DEPTHS, layers, problem
from benchmarks.timing import Row, seconds
from qse_gym.backends.simulator import Simulator

# (qubits, batch) and the target. Small batches use one thread, so their ratio should be about 1.
CASES = {(4, 2**17): 1.7, (8, 2**14): 1.7, (12, 512): 1.7, (16, 64): 1.7}
CASES |= {(20, 4): 1.7, (20, 32): 1.7}
CASES |= {(4, 1): 0.9, (4, 64): 0.9, (4, 4096): 0.9}


def cost(case: tuple[int, int]) -> float:
    n_qubits, batch = case
    circuit = layers(n_qubits, DEPTHS[n_qubits])
    call = partial(Simulator(circuit).success_probability, *problem(circuit, batch))
    return seconds(call, 0.4, time.perf_counter) / batch


def costs(threads: int, cases: list[tuple[int, int]]) -> list[float]:
    """From a new process, because Numba reads its thread count as it loads."""
    with (
        patch.dict(os.environ, NUMBA_NUM_THREADS=str(threads)),
        ProcessPoolExecutor(1, get_context("spawn")) as process,
    ):
        return list(process.map(cost, cases))


def run(quick: bool) -> Iterator[Row]:
    cases = [(8, 2**14), (4, 64)] if quick else list(CASES)
    for case, two, one in zip(cases, costs(2, cases), costs(1, cases), strict=True):
        name = "two threads, {} qubits, batch {:,}".format(*case)
        yield Row(name, two, {"one thread": one}, CASES[case])
