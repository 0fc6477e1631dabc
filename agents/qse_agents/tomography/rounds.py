"""Ask and tell: tomography in any laboratory, with a log that survives it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from qse_agents import storage
from qse_agents.tomography import design
from qse_agents.tomography.ansatz import Ansatz
from qse_agents.tomography.likelihood import Tallies
from qse_agents.tomography.result import LOG, LOG_VERSION, Estimate
from qse_gym import checks
from qse_gym.errors import InputError, OutputExistsError
from qse_gym.physics import ansaetze

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

ROUNDS = 8
MAX_QUBITS = {"bitstring": 10, "counts": 7}
MAX_DEPTH = 20


class Request(NamedTuple):
    """Run `circuit` on the state, `shots` times."""

    circuit: QuantumCircuit
    shots: int


class Tomography:
    """Hands out rounds of measuring circuits, takes their counts, and fits the state.

    Each circuit is random rotations of every qubit around `depth` CX chains, then a measurement.
    """

    def __init__(
        self,
        n_qubits: int,
        shots: int = 100_000,
        *,
        readout: str = "bitstring",
        depth: int = 1,
        seed: int = 0,
    ) -> None:
        most = checks.choose("readout", readout, MAX_QUBITS)
        self.n_qubits = checks.whole("n_qubits", n_qubits)
        if self.n_qubits > most:
            raise InputError(
                f"{n_qubits} qubits is past the limit of {most} for an estimate of any state "
                f"with readout={readout!r}."
            )
        self.shots = checks.shot_count(shots)
        self.readout = readout
        self.depth = checks.whole("depth", depth, 0, MAX_DEPTH)
        self.seed = checks.whole("seed", seed, 0)
        self.source: dict[str, Any] = {}  # What was measured; JSON values, kept in the log.
        self._ansatz = Ansatz(ansaetze.hea(self.n_qubits, self.depth))
        self._tallies = Tallies(self._ansatz, readout)
        self._pending: np.ndarray | None = None  # The angles that were asked for and not yet told.

    @property
    def settings(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in checks.keywords_of(Tomography)}

    @property
    def shots_used(self) -> int:
        return self._tallies.shots

    @property
    def done(self) -> bool:
        return self.shots_used >= self.shots

    def ask_angles(self) -> tuple[np.ndarray, np.ndarray]:
        """The next round as angles [K, P] of `hea` and shots [K]. The same until `tell`."""
        if self.done:
            raise InputError(f"All {self.shots:,} shots are spent. Raise .shots to measure more.")
        probes = design.random_probes(2 ** (self.n_qubits + 1) - 2, self._tallies.binary) // ROUNDS
        each = math.ceil(self.shots / (ROUNDS * probes))  # Equal shots let a device batch them.
        if self._pending is None:
            rng = np.random.default_rng([self.seed, len(self._tallies.angles)])
            count = min(probes, math.ceil((self.shots - self.shots_used) / each))
            self._pending = self._ansatz.random(count, rng)
        total = min(len(self._pending) * each, self.shots - self.shots_used)
        shots = design.shared(total, len(self._pending))
        self._pending = self._pending[: len(shots)]
        return self._pending.copy(), shots

    def ask(self, preparation: QuantumCircuit | None = None) -> list[Request]:
        """The next round as circuits, each behind `preparation` if given. The same until `tell`."""
        from qiskit import QuantumCircuit

        from qse_gym.circuits.targets import read_target

        template = QuantumCircuit(self.n_qubits)
        if preparation is not None:
            state, front = read_target(preparation)
            if front is None or len(state) != 2**self.n_qubits:
                raise InputError(f"preparation must be a circuit of {self.n_qubits} qubits.")
            template.compose(front, inplace=True)
            template.barrier()  # A compiler must not merge the state into its measurement.
        template.compose(self._ansatz.gates.to_qiskit(), inplace=True)
        template.measure_all()
        pairs = zip(*self.ask_angles(), strict=True)
        return [Request(template.assign_parameters(angles), int(shots)) for angles, shots in pairs]

    def tell(self, counts: Sequence[Mapping[str, int] | Sequence[int]] | np.ndarray) -> None:
        """Take each asked circuit's counts, in order. Every shot in them is charged.

        Counts are a dict such as {"01": 7}, with qubit 0 rightmost, or a list of all 2^n tallies.
        Under `readout="counts"` a list may also be (all zeros, anything else).
        """
        if self._pending is None:
            raise InputError("No round is waiting for counts: call ask() first.")
        if isinstance(counts, Mapping) or len(counts) != len(self._pending):
            raise InputError(f"Expected a list of counts for {len(self._pending)} circuits.")
        self._add(self._pending, counts)
        self._pending = None

    def result(self) -> Estimate:
        """Fit all the counts so far."""
        if not self.shots_used:
            raise InputError("There are no counts to fit yet.")
        return Estimate.fitted(self._tallies, self._log())

    def save(self, path: storage.PathLike) -> None:
        """Write the log. It replaces only an earlier log of this same measurement."""
        if Path(path).exists() and not self._extends(Tomography.load(path)):
            raise OutputExistsError(f"{path} holds other measurements. Choose another file.")
        storage.write_record(path, LOG, LOG_VERSION, self._log())

    @classmethod
    def load(cls, path: storage.PathLike) -> Tomography:
        """Carry on from a log, or refit it with `result`."""
        record = storage.read_record(path, LOG, LOG_VERSION)
        try:
            loaded = cls(**record["settings"])
            loaded.source = dict(record["source"])
            if len(record["angles"]) != len(record["counts"]):
                raise InputError("its angles and counts differ in number")
            if record["angles"]:
                loaded._add(loaded._angles(record["angles"]), record["counts"])
            if record["pending"] is not None:
                loaded._pending = loaded._angles(record["pending"])
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} is damaged: {error}") from error
        return loaded

    def _log(self) -> dict[str, Any]:
        return {
            "settings": self.settings,
            "source": dict(self.source),
            "angles": self._tallies.angles.tolist(),
            "counts": self._tallies.counts.astype(np.int64).tolist(),
            "pending": None if self._pending is None else self._pending.tolist(),
        }

    def _angles(self, rows: Any) -> np.ndarray:
        angles = np.array(rows, float)
        if angles.shape[1:] != (self._ansatz.n_angles,) or not np.isfinite(angles).all():
            raise InputError(f"each circuit needs {self._ansatz.n_angles} finite angles")
        return angles

    def _add(self, angles: np.ndarray, counts: Any) -> None:
        d = 2**self.n_qubits
        rows = [_row(one, self.n_qubits) if isinstance(one, Mapping) else one for one in counts]
        sizes = {2, d} if self._tallies.binary else {d}
        if len(shapes := {np.shape(row) for row in rows}) > 1 or shapes - {(s,) for s in sizes}:
            raise InputError(f"Each circuit's counts must be a dict, or a list of {d} tallies.")
        table = np.array(rows)
        if table.dtype.kind not in "iuf" or not np.all(
            (table >= 0) & (table <= checks.MAX_SHOTS) & (table == np.floor(table))
        ):
            raise InputError("Counts must be whole numbers of at least 0, not probabilities.")
        if not table.any():
            raise InputError("These counts hold no shots.")
        if self._tallies.binary:
            table = np.column_stack([table[:, 0], table[:, 1:].sum(axis=1)])
        self._tallies.add(angles, table)

    def _extends(self, earlier: Tomography) -> bool:
        ours, theirs = self._tallies, earlier._tallies
        count = len(theirs.angles)
        if not count and self.settings | {"shots": 0} != earlier.settings | {"shots": 0}:
            return False
        pairs = (ours.angles, theirs.angles), (ours.counts, theirs.counts)
        return all(np.array_equal(new[:count], old) for new, old in pairs)


def _row(counts: Mapping[str, int], n: int) -> list[int]:
    row = [0] * 2**n
    for bits, count in counts.items():
        if not isinstance(bits, str) or len(bits) != n or set(bits) - {"0", "1"}:
            raise InputError(f"{bits!r} is not a string of {n} bits.")
        row[int(bits, 2)] = count
    return row
