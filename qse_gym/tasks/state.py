"""State estimation: find the angles that turn a hidden state back to |0...0>."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from qse_gym import checks
from qse_gym.backends.simulator import Simulator
from qse_gym.circuits.targets import read_target
from qse_gym.devices.outcomes import Bitstrings
from qse_gym.devices.readers import RunReader
from qse_gym.devices.readings import Meter, Readings
from qse_gym.devices.state import make_device
from qse_gym.devices.state_model import StateModel, compiled_ansatz
from qse_gym.errors import InputError, InputTypeError
from qse_gym.physics import bounds, states
from qse_gym.physics.counts import CountLaw
from qse_gym.physics.gates import Circuit
from qse_gym.physics.noise import Noise, is_aer_model
from qse_gym.sampling.states import haar_states, random_rotations
from qse_gym.sampling.streams import generator
from qse_gym.tasks.base import ASYMPTOTIC, SMOOTHED_RUNS, Brief, Task

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from qiskit import QuantumCircuit

TargetSampler = Callable[[np.random.Generator], Any]


class StateTask(Task):
    """A nominal state with each qubit turned at random, or with no nominal a Haar-random state."""

    def __init__(
        self,
        size: int,
        n_qubits: int,
        preparation: Circuit | QuantumCircuit | None = None,
        nominal: np.ndarray | None = None,
        *,
        spread: float | str | None = None,
        ansatz: str | QuantumCircuit = "hea",
        depth: int | None = None,
        shots: int = 100_000,
        runs_per_step: int = 8,
        count_law: str = "geometric",
        count_cap: int | None = None,
        count_failures: int | None = None,
        readout: str = "counts",
        noise: Any = None,
        backend: Any = None,
        device: str = "cpu",
        target_sampler: TargetSampler | None = None,
    ) -> None:
        shots, runs = checks.shot_count(shots), checks.run_count(runs_per_step)
        law = CountLaw.named(count_law, count_cap, count_failures)
        checks.one_of("readout", readout, bounds.READOUTS)
        if isinstance(spread, str):
            checks.one_of("spread", spread, ["haar"])
        elif spread is not None:
            spread = checks.real("spread", spread, 0, 1000)
        self.set_target_sampler(target_sampler)
        checks.require_memory(
            16 * 2**n_qubits * (2 * size + 6), f"A batch of {size:,} states of {n_qubits} qubits"
        )
        name, gates, simulator = compiled_ansatz(ansatz, n_qubits, depth, preparation, device)
        self.model = StateModel(name, gates, simulator, readout, law, spread)
        start = np.zeros(simulator.n_angles)
        self.brief = Brief(
            kind="state",
            start=start,
            shots=shots,
            runs=runs,
            width=2.0,  # A qubit turned by θ loses sin²(θ/2).
            smoothing=runs / (runs + SMOOTHED_RUNS),
            model=self.model,
            n_counts=2 if readout == "counts" else 2**n_qubits,
        )
        self.device = make_device(size, self.model, noise, backend, preparation)
        self.simulated = backend is None or isinstance(backend, str)
        quiet = not is_aer_model(noise) and Noise.of(noise) == Noise()
        self.ideal = self.simulated and quiet and law.name != "poisson"  # The limits assume it.
        if nominal is None and preparation is not None:
            nominal = Simulator(preparation).apply(None, np.zeros((1, 0)))[0]
        self.nominal, self.preparation = nominal, preparation
        self.targets = np.zeros((size, 2**n_qubits), complex)

    def set_target_sampler(self, sampler: TargetSampler | None) -> None:
        if sampler is not None and not callable(sampler):
            raise InputTypeError(
                "target_sampler must be a function from a NumPy Generator to a state."
            )
        self.target_sampler = sampler

    def reset(self, rows: np.ndarray, streams: np.ndarray) -> None:
        n, spread, turns = self.model.n_qubits, self.model.spread, None
        if self.target_sampler is not None:
            for row in rows:
                state = read_target(self.target_sampler(generator(streams, row)))[0]
                if len(state) != 2**n:
                    raise InputError(
                        f"target_sampler gave {len(state)} amplitudes; {n} qubits have {2**n}."
                    )
                self.targets[row] = state
        elif self.nominal is None:
            self.targets[rows] = haar_states(n, streams, rows)
        else:
            self.targets[rows] = self.nominal
            turns = np.zeros((len(rows), 0, 4))
            if spread:
                turns = random_rotations(n, spread, streams, rows)
                states.rotate(self.targets, rows, turns)
        self.device.reset(rows, streams, turns)

    def measure(
        self, rows: np.ndarray, probes: np.ndarray, runs: int, max_shots: int, meter: Meter
    ) -> Readings:
        return self.device.measure(self.targets, rows, probes, runs, max_shots, meter)

    def sample(
        self, rows: np.ndarray, probes: np.ndarray, shots: np.ndarray, meter: Meter
    ) -> Readings:
        return self.device.sample(self.targets, rows, probes, shots, meter)

    def reader(self, rng: np.random.Generator) -> RunReader:
        outcomes = Bitstrings(self.model.n_qubits, binary=self.model.readout == "counts")
        return RunReader(outcomes, self.model.count_law, rng)

    def error(self, rows: np.ndarray, angles: np.ndarray) -> np.ndarray:
        # The weight on the other outcomes keeps its digits where 1 - p would lose them.
        angles = np.ascontiguousarray(angles, float)
        rest = self.model.simulator.apply_rows(self.targets, rows, angles)[:, 1:]
        return np.minimum(np.vecdot(rest, rest).real, 1)

    def forecast(self, rows: np.ndarray, angles: np.ndarray) -> np.ndarray:
        return 1 - self.model.simulator.overlap(self.targets, rows, angles)

    @cached_property
    def _parameters(self) -> int | None:
        if self.nominal is None or not self.model.spread:
            return None
        return bounds.local_parameters(self.nominal)

    def limit(self, shots: float) -> float | None:
        model, size = self.model, 2**self.model.n_qubits
        known = self.nominal is not None and not model.spread and model.ansatz in ("local", "gates")
        if known or self.target_sampler is not None or not self.ideal:
            return None
        limit = bounds.infidelity_limit(model.n_qubits, shots, model.readout, self._parameters)
        unmeasured = 1 - 1 / size
        if self._parameters and isinstance(model.spread, float):
            unmeasured = min(unmeasured, self._parameters * model.spread**2 / 4)
        if limit <= ASYMPTOTIC * unmeasured:
            return limit
        # On Haar-random states this holds for any number of shots, and any measurement.
        return (size - 1) / (shots + size) if self.nominal is None else None

    def draw(self, axes: Axes, row: int, angles: np.ndarray) -> None:
        # An entangled state's own Bloch vectors are all zero, so show the state after the circuit.
        rotated = self.model.simulator.apply_rows(self.targets, np.array([row]), angles[None])[0]
        vectors = states.bloch_vectors(rotated)
        qubits = np.arange(len(vectors))
        for axis, name in enumerate("XYZ"):
            axes.bar(qubits + (axis - 1) / 4, vectors[:, axis], 1 / 4, label=f"⟨{name}⟩")
        axes.axhline(0, color="gray", linewidth=0.5)
        axes.axhline(1, color="C2", linestyle=":", label="goal of ⟨Z⟩")
        axes.set(title="Bloch vectors after the circuit", xlabel="qubit", ylim=(-1.05, 1.4))
        axes.set(xticks=qubits[:: 1 + len(qubits) // 13], yticks=[-1, -0.5, 0, 0.5, 1])
        axes.legend(loc="upper center", ncols=4, fontsize="small", columnspacing=1, frameon=False)
