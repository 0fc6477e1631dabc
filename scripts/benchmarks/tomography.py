"""`estimate` beside qiskit-experiments' `StateTomography`: the same states and the same shots."""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product

import numpy as np
from qiskit import QuantumCircuit, transpile
from qiskit.quantum_info import random_statevector
from qiskit_aer import AerSimulator
from qiskit_aer.primitives import SamplerV2
from qiskit_experiments.library import StateTomography
from qiskit_experiments.library.tomography.basis import PauliMeasurementBasis
from qiskit_experiments.library.tomography.fitters import cvxpy_gaussian_lstsq

from benchmarks.timing import Row, seconds
from qse_agents import estimate, fit_counts
from tomography_accuracy import SEED, MixedState, distance, noisy_state

PEER = "qiskit-experiments"
FITTER = "cvxpy_gaussian_lstsq"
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


def pauli_counts(rho: np.ndarray, shots: int) -> tuple[dict[str, dict[str, int]], tuple]:
    """The same counts for `fit_counts`, and as the arrays that the peer's fitters take."""
    n = len(rho).bit_length() - 1
    words = np.array(list(product(range(3), repeat=n)))
    table = MixedState(rho, (0, 0), SEED).counts(np.eye(3)[words[:, ::-1]], shots)
    keys = [f"{i:0{n}b}" for i in range(2**n)]
    ours = {
        "".join("XYZ"[i] for i in word): dict(zip(keys, row, strict=True))
        for word, row in zip(words, table.tolist(), strict=True)
    }
    return ours, (table[None], table.sum(axis=1), (words[:, ::-1] + 1) % 3, words[:, :0])


def fits(kinds: Sequence[str]) -> Iterator[Row]:
    """1,000 shots for each Pauli setting. Our time includes the intervals."""
    rng, times = np.random.default_rng(SEED), []
    for kind in kinds:
        target, rho = noisy_state(kind, 5, rng)
        counts, arrays = pauli_counts(rho, 1000)
        start = time.process_time()
        theirs = cvxpy_gaussian_lstsq(*arrays, measurement_basis=PauliMeasurementBasis(), trace=1)[
            0
        ]
        times.append(time.process_time() - start)
        ours = seconds(partial(fit_counts, counts, target))
        yield Row(f"fit_counts, 5 qubits, {kind}", ours, {FITTER: times[-1]}, 50)
        ours, theirs = (distance(x, rho) for x in (fit_counts(counts).density_matrix, theirs))
        yield Row(f"Trace distance, 5 qubits, {kind}", ours, {FITTER: theirs}, 1, "")
    target, rho = noisy_state("full rank", 8, rng)
    counts, start = pauli_counts(rho, 1000)[0], time.process_time()
    case = f"fit_counts, 8 qubits, at rank {fit_counts(counts, target).rank}"
    yield Row(case, time.process_time() - start, {f"{FITTER} on 5 qubits": np.median(times)}, 1)


def run(quick: bool) -> Iterator[Row]:
    yield from fits(["full rank"] if quick else ["pure", "dephased", "depolarised", "full rank"])
    for n, count in ({3: 5} if quick else STATES).items():
        yield from compare(n, count)
