"""`success_probability` on a GPU beside one CPU thread, in wall-clock seconds a circuit."""

import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from qiskit import QuantumCircuit

from benchmarks.simulator import DEPTHS, UNTUNED, layers, problem
from benchmarks.timing import Row, seconds
from qse_gym.backends.simulator import Simulator

BATCHES = {4: 2**20, 8: 2**17, 10: 2**15, 12: 2**13, 16: 2**9, 20: 2**5}


def wall(call: Callable[[], object]) -> float:
    return seconds(lambda: (call(), torch.cuda.synchronize()), 0.3, time.perf_counter)


def rows(name: str, circuit: QuantumCircuit, batch: int, every_input: bool) -> Iterator[Row]:
    cpu, gpu = (Simulator(circuit, device).success_probability for device in ("cpu", "cuda"))
    state, angles = problem(circuit, batch)
    part = angles[: max(1, batch // 32)]
    np.testing.assert_allclose(gpu(state, angles)[: len(part)], cpu(state, part), rtol=1e-9)
    peers = {"one CPU thread": wall(partial(cpu, state, part)) / len(part)}
    on_gpu = [torch.tensor(array, device="cuda") for array in (state, angles)]
    inputs = {"tensors on the GPU": on_gpu}
    if every_input:
        inputs["tensors, a state a row"] = [on_gpu[0].repeat(batch, 1), on_gpu[1]]
        inputs["NumPy, with transfers"] = [state, angles]
    n_qubits = circuit.num_qubits
    for kind, arrays in inputs.items():
        case, cost = (
            f"{name}, {n_qubits} qubits, batch {batch:,}, {kind}",
            wall(partial(gpu, *arrays)),
        )
        yield Row(case, cost / batch, peers, 50 if every_input and n_qubits == 16 else None)


def run(quick: bool) -> Iterator[Row]:
    if not torch.cuda.is_available():
        raise SystemExit("The gpu section needs a CUDA GPU.")
    for n_qubits, batch in BATCHES.items():
        yield from rows("RY-RZ/CX", layers(n_qubits, DEPTHS[n_qubits]), batch, True)
    if quick:
        return
    for batch in 1, 64, 4096:
        yield from rows("RY-RZ/CX", layers(8, DEPTHS[8]), batch, True)
    for name, build in UNTUNED.items():
        for n_qubits in 8, 16:
            yield from rows(name, build(n_qubits, DEPTHS[n_qubits]), BATCHES[n_qubits], False)
