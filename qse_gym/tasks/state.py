"""State estimation: find the angles that turn a hidden state back to |0...0>."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from qse_gym import checks
from qse_gym.backends.grid import GateGrid
from qse_gym.backends.simulator import Simulator
from qse_gym.physics import ansaetze, bounds, states
from qse_gym.physics.counts import CountLaw
from qse_gym.physics.gates import Circuit
from qse_gym.physics.streams import generator
from qse_gym.tasks.base import Brief, Meter, Readings, Task
from qse_gym.tasks.devices import SimulatedDevice, make_device
from qse_gym.tasks.targets import read_target

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from qiskit import QuantumCircuit

MAX_ANGLES = 50_000
TargetSampler = Callable[[np.random.Generator], Any]


@dataclass(frozen=True, eq=False)
class StateModel:
    """The public side of a state-estimation task, found at `brief.model`."""

    ansatz: str  # "local", "hea", "custom", or "gates" for a `GateGrid`
    gates: Circuit | QuantumCircuit
    simulator: Simulator
    readout: str
    count_law: CountLaw
    spread: float | str | None

    @property
    def n_qubits(self) -> int:
        return self.simulator.n_qubits

    def circuit(self) -> QuantumCircuit:
        """The ansatz as a parameterised Qiskit circuit."""
        return self.gates.to_qiskit() if isinstance(self.gates, Circuit) else self.gates.copy()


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
        shots = checks.whole("shots", shots, 1, checks.MAX_SHOTS)
        runs = checks.whole("runs_per_step", runs_per_step, 1, 10**6)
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
        grid = GateGrid(n_qubits, depth) if ansatz is GateGrid else None
        if grid and device != "cpu":
            raise ValueError(f"control='gates' runs on device='cpu', not {device!r}.")
        gates = Circuit(n_qubits, ()) if grid else _ansatz(ansatz, n_qubits, depth, preparation)
        simulator: Any = grid or Simulator(gates, device=device)
        self.simulator: Simulator = simulator  # A grid stands in for one.
        name = "gates" if grid else ansatz if isinstance(ansatz, str) else "custom"
        self.model = StateModel(name, gates, self.simulator, readout, law, spread)
        start = np.zeros(self.simulator.n_angles)
        self.brief = Brief("state", start, shots, runs, 2.0, runs / (runs + 32), self.model)
        self.device = make_device(
            size, self.simulator, gates, law, readout, noise, backend, preparation
        )
        if grid and not isinstance(self.device, SimulatedDevice):
            from qse_gym.tasks.rebuilt import RebuiltDevice

            self.device = RebuiltDevice(self.device, grid)  # type: ignore[arg-type]
        if nominal is None and preparation is not None:
            nominal = Simulator(preparation).apply(None, np.zeros((1, 0)))[0]
        self.nominal, self.preparation = nominal, preparation
        self.targets = np.zeros((size, 2**n_qubits), complex)

    def set_target_sampler(self, sampler: TargetSampler | None) -> None:
        if sampler is not None and not callable(sampler):
            raise TypeError("target_sampler must be a function from a NumPy Generator to a state.")
        self.target_sampler = sampler

    def reset(self, rows: np.ndarray, streams: np.ndarray) -> None:
        n, spread, turns = self.model.n_qubits, self.model.spread, None
        if self.target_sampler is not None:
            for row in rows:
                state = read_target(self.target_sampler(generator(streams, row)))[0]
                if len(state) != 2**n:
                    raise ValueError(
                        f"target_sampler gave {len(state)} amplitudes; {n} qubits have {2**n}."
                    )
                self.targets[row] = state
        elif self.nominal is None:
            self.targets[rows] = states.haar_states(n, streams, rows)
        else:
            self.targets[rows] = self.nominal
            turns = np.zeros((len(rows), 0, 4))
            if spread:
                turns = states.random_rotations(n, spread, streams, rows)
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

    def error(self, rows: np.ndarray, angles: np.ndarray) -> np.ndarray:
        # The weight on the other outcomes keeps its digits where 1 - p would lose them.
        rest = self.simulator.apply(self.targets[rows], angles)[:, 1:]
        return np.minimum((rest.real**2 + rest.imag**2).sum(axis=1), 1)

    @cached_property
    def _parameters(self) -> int | None:
        if self.nominal is None or not self.model.spread:
            return None
        return bounds.local_parameters(self.nominal)

    def limit(self, shots: float) -> float | None:
        knows_nominal = self.model.ansatz in ("local", "gates")
        known = self.nominal is not None and not self.model.spread and knows_nominal
        if known or self.target_sampler is not None:
            return None
        model = self.model
        return bounds.infidelity_limit(model.n_qubits, shots, model.readout, self._parameters)

    def draw(self, axes: Axes, row: int, angles: np.ndarray) -> None:
        # An entangled state's own Bloch vectors are all zero, so show the state after the circuit.
        vectors = states.bloch_vectors(self.simulator.apply(self.targets[row], angles[None])[0])
        qubits = np.arange(len(vectors))
        for axis, name in enumerate("XYZ"):
            axes.bar(qubits + (axis - 1) / 4, vectors[:, axis], 1 / 4, label=f"⟨{name}⟩")
        axes.axhline(0, color="gray", linewidth=0.5)
        axes.axhline(1, color="C2", linestyle=":", label="goal of ⟨Z⟩")
        axes.set(title="Bloch vectors after the circuit", xlabel="qubit", ylim=(-1.05, 1.4))
        axes.set(xticks=qubits[:: 1 + len(qubits) // 13], yticks=[-1, -0.5, 0, 0.5, 1])
        axes.legend(loc="upper center", ncols=4, fontsize="small", columnspacing=1, frameon=False)


def _ansatz(
    ansatz: str | QuantumCircuit,
    n: int,
    depth: int | None,
    preparation: Circuit | QuantumCircuit | None,
) -> Circuit | QuantumCircuit:
    if isinstance(ansatz, str) and checks.one_of("ansatz", ansatz, ["local", "hea"]) == "hea":
        depth = ansaetze.universal_depth(n) if depth is None else checks.whole("depth", depth, 0)
        if 3 * n * (depth + 1) > MAX_ANGLES:
            raise ValueError(
                f"ansatz='hea' of depth {depth:,} on {n} qubits has {3 * n * (depth + 1):,} "
                f"angles, past the limit of {MAX_ANGLES:,}. Give a smaller depth=."
            )
        return ansaetze.hea(n, depth)
    if depth is not None:
        raise ValueError("depth applies only to ansatz='hea'.")
    if isinstance(ansatz, str):
        if preparation is None:
            raise ValueError("ansatz='local' needs a nominal state to turn; use ansatz='hea'.")
        if isinstance(preparation, Circuit):
            return ansaetze.local(preparation)
        return ansaetze.local(Circuit(n, ())).to_qiskit().compose(preparation.inverse())
    from qiskit import QuantumCircuit

    if not isinstance(ansatz, QuantumCircuit):
        raise TypeError(f"ansatz must be 'local', 'hea' or a QuantumCircuit, got {ansatz!r}.")
    if ansatz.num_qubits != n:
        raise ValueError(f"The ansatz has {ansatz.num_qubits} qubits, and the state has {n}.")
    if not ansatz.num_parameters:
        raise ValueError("The ansatz has no parameters to learn.")
    return ansatz.copy()
