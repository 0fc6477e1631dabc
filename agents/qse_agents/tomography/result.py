"""What an estimate holds, and the files that it is saved as."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from qse_agents import storage
from qse_agents.tomography import fit, model_check
from qse_agents.tomography.likelihood import Tallies

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from qiskit import QuantumCircuit

FORMAT_VERSION = 1
LOG, LOG_VERSION = "measurement-log", 1


@dataclass(frozen=True, eq=False)
class Estimate:
    """The leading eigenvector of the device's fitted state ρ, and how far to trust it."""

    state: np.ndarray  # [2^n] in Qiskit's order; the largest amplitude is real and positive.
    shots_used: int
    infidelity_interval: tuple[float, float]  # 95%, from the data alone.
    fidelity: float  # <state|ρ|state>: 1 if the device's state is pure.
    purity: float  # tr ρ²
    readout_error: np.ndarray | None  # [n, 2]: P(read 1 | 0), P(read 0 | 1), if the data show any.
    model_check: model_check.ModelCheck
    settings: dict[str, Any] = field(repr=False)
    log: dict[str, Any] = field(repr=False)  # Every circuit's angles and counts.
    infidelity_to_target: float | None = None  # To the ideal state; the fit never sees that.

    @classmethod
    def fitted(cls, tallies: Tallies, log: dict[str, Any]) -> Estimate:
        settings = log["settings"] | log["source"]
        rng = np.random.default_rng(settings["seed"])
        starts = (fit.random_state(tallies.ansatz.dimension, rng) for _ in range(2))
        pure = fit.likeliest(fit.from_afar(tallies, start) for start in starts)
        model = model_check.enlarged(tallies, pure, rng)
        test = model_check.check(tallies, model)
        weights, (state, *_) = model_check.spectrum(model)
        doubt = 0.0
        if model.flips is not None and (settings["depth"] == 0 or settings["n_qubits"] == 1):
            weights, vectors = np.linalg.eigh(model_check.flips_as_depolarising(model))
            doubt = 1 - abs(np.vdot(vectors[:, -1], state)) ** 2
        return cls(
            state * np.exp(-1j * np.angle(state[np.abs(state).argmax()])),
            tallies.shots,
            model_check.interval(tallies, model, test, doubt),
            min(float(weights.max()), 1.0),
            min(float(weights @ weights), 1.0),
            model.flips,
            test,
            settings,
            log,
        )

    @property
    def n_qubits(self) -> int:
        return len(self.state).bit_length() - 1

    @cached_property
    def circuit(self) -> QuantumCircuit:
        """Prepares `state` from |0...0>, up to a global phase."""
        from qse_agents.tomography.preparation import preparing_circuit

        return preparing_circuit(self.state)

    @property
    def qasm(self) -> str:
        """`circuit` as OpenQASM 2."""
        from qiskit import qasm2

        return qasm2.dumps(self.circuit)

    def figure(self) -> Figure:
        """The largest amplitudes' probabilities and phases."""
        from qse_agents.tomography.picture import draw

        return draw(self.state, self.infidelity_interval, self.fidelity, self.model_check.rejected)

    def record(self) -> dict[str, Any]:
        """Everything as JSON values. An amplitude is [real, imaginary]."""
        errors = self.readout_error
        return {
            "settings": self.settings,
            "shots_used": self.shots_used,
            "infidelity_interval": list(self.infidelity_interval),
            "infidelity_to_target": self.infidelity_to_target,
            "fidelity": self.fidelity,
            "purity": self.purity,
            "readout_error": None if errors is None else errors.tolist(),
            "model_check": {**asdict(self.model_check), "rejected": self.model_check.rejected},
            "state": self.state.view(float).reshape(-1, 2).tolist(),
            "circuit": self.qasm,
        }

    def save(self, folder: storage.PathLike) -> None:
        """Write the record, log, amplitudes, circuit and picture to a new or empty folder."""
        with storage.fresh_folder(folder) as folder:
            storage.write_record(folder / "log.json", LOG, LOG_VERSION, self.log)
            storage.write_record(
                folder / "estimate.json", "estimate", FORMAT_VERSION, self.record()
            )
            with storage.atomic(folder / "state.npy") as scratch:
                np.save(scratch, self.state)
            with storage.atomic(folder / "circuit.qasm") as scratch:
                scratch.write_text(self.qasm + "\n", "utf-8")
            with storage.atomic(folder / "state.png") as scratch:
                self.figure().savefig(scratch, dpi=150)
