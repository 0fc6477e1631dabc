"""`estimate` beside qiskit-experiments' `StateTomography`: the same states and the same shots."""

import time
from collections.abc import Iterator
from functools import partial

import numpy as np
from qiskit import QuantumCircuit, transpile
from qiskit.quantum_info import random_statevector
from qiskit_aer import AerSimulator
from qiskit_aer.primitives import SamplerV2
from qiskit_experiments.library import StateTomography

from benchmarks.timing import Row, seconds
from qse_agents import estimate

PEER = "qiskit-experiments"
SHOTS = 10**6
STATES = {3: 40, 4: 6, 5: 2}  # One error scatters by 1/sqrt(2^n - 1), so few qubits need many.
REPEATS = 4  # Of our estimate of each state, to steady its mean.
SAMPLERS = {"Aer": "aer", "Aer's SamplerV2": SamplerV2()}


def prepared(state: np.ndarray) -> QuantumCircuit:
    circuit = QuantumCircuit(len(state).bit_length() - 1)
    circuit.prepare_state(state)
    return transpile(circuit, basis_gates=["u", "cx"], optimization_level=0)


def peer(circuit: QuantumCircuit, seed: int) -> np.ndarray:
    """The density matrix of its default fit."""
    shots = -(-SHOTS // 3**circuit.num_qubits)
    # Its sampler would give every circuit the same seed, and the shared noise would spoil its fit.
    options = {"backend_run": True, "shots": shots, "seed_simulator": seed}
    data = StateTomography(circuit).run(AerSimulator(), **options)
    return data.block_for_results().analysis_results("state", dataframe=True).value.iloc[0].data


def compare(n: int, count: int) -> Iterator[Row]:
    errors, times, on_aer = [], [], []
    for seed in range(2027, 2027 + count):
        state = random_statevector(2**n, seed).data
        circuit = prepared(state)
        start = time.process_time()
        rho = peer(circuit, seed * 10**6)
        middle = time.process_time()
        ours = [estimate(circuit, SHOTS, seed=seed * REPEATS + i).state for i in range(REPEATS)]
        times.append(((time.process_time() - middle) / REPEATS, middle - start))
        if len(on_aer) < 5:  # Right after the peer, as Aer's speed wanders.
            calls = (partial(estimate, circuit, SHOTS, sampler=s) for s in SAMPLERS.values())
            on_aer.append([middle - start, *map(seconds, calls)])
        top = np.linalg.eigh(rho)[1][:, -1]
        overlaps = np.mean(np.abs(ours @ state.conj()) ** 2), np.vdot(state, rho @ state).real
        errors.append(1 - np.array([*overlaps, abs(np.vdot(state, top)) ** 2]))
    error, default, top = np.mean(errors, axis=0)
    our_time, peer_time = np.median(times, axis=0)
    case = f"{n} qubits, 1e6 shots"
    mean = f"Mean infidelity of {count} Haar states, {case}"
    yield Row(mean, error, {f"{PEER}' default fit": default}, 100, "")
    yield Row(mean, error, {"that fit's top eigenvector": top}, 2, "")
    yield Row(f"estimate, {case}", our_time, {f"{PEER} on Aer": peer_time}, 2)
    peer_time, *costs = np.median(on_aer, axis=0)
    for name, cost in zip(SAMPLERS, costs, strict=True):
        yield Row(f"estimate on {name}, {case}", cost, {f"{PEER} on Aer": peer_time})


def run(quick: bool) -> Iterator[Row]:
    for n, count in ({3: 5} if quick else STATES).items():
        yield from compare(n, count)
