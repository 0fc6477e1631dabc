"""Measure the fidelity's error bar past 10 qubits, and print the tables of the manual."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from qiskit import QuantumCircuit
from qiskit.quantum_info import Statevector

from estimator_accuracy import SEED, Table, main
from qse_agents import Tomography, estimate
from qse_agents.tomography import settings
from qse_gym.devices.apparatus import Notes, Order


def ghz(n: int) -> QuantumCircuit:
    circuit = QuantumCircuit(n)
    circuit.h(0)
    circuit.cx(range(n - 1), range(1, n))
    return circuit


class NoisyGHZ:
    """`ghz(n)` with depolarising after each CX, then a chance of Z on each qubit, then misreading.

    Each shot's errors are followed as Pauli operators, which is a thousand times quicker than Aer.
    """

    def __init__(
        self, n: int, dephasing: float, cx: float, flips: Sequence[float], seed: int
    ) -> None:
        self.n, self.dephasing, self.cx, self.flips = n, dephasing, cx, flips
        self.rng = np.random.default_rng(seed)

    @property
    def fidelity(self) -> float:
        """The Z errors must be even in number, and the X errors on no qubit or on all."""
        chances = np.eye(2)[[0, 0]]  # [X on all earlier qubits, X on the newest]
        for _ in range(self.n - 1):
            chances = (1 - self.cx) * np.diag(np.diag(chances)) + self.cx / 4 * chances.sum(1)[
                :, None
            ]
        coherence = (1 - self.cx) ** (self.n - 1) * (1 - 2 * self.dephasing) ** self.n
        return (np.trace(chances) + coherence) / 2

    def run(self, orders: Sequence[Order], notes: Notes) -> Iterator[Mapping[int, dict]]:
        ids, rows, shots = map(np.array, zip(*orders, strict=True))
        letters = np.repeat(np.abs(settings.axes(rows[:, 1:])).argmax(axis=2), shots, axis=0)
        known = np.repeat(settings.bits_of(rows, self.n), shots, axis=0)
        bits = np.where(np.repeat(rows[:, :1], shots, axis=0), self._read(letters), known)
        bits ^= self.rng.random(bits.shape) < np.array(self.flips)[bits]
        words = (
            (bits[:, ::-1] + ord("0"))
            .astype(np.uint8)
            .copy()
            .view(f"S{self.n}")
            .ravel()
            .astype(str)
        )
        parts = (
            np.unique(part, return_counts=True) for part in np.split(words, shots.cumsum()[:-1])
        )
        yield {
            int(i): dict(zip(k.tolist(), c.tolist(), strict=True))
            for i, (k, c) in zip(ids, parts, strict=True)
        }

    def _read(self, letters: np.ndarray) -> np.ndarray:
        rng, count = self.rng, len(letters)
        x, z = np.zeros((2, self.n, count), bool)
        for q in range(self.n - 1):
            x[q + 1] ^= x[q]
            z[q] ^= z[q + 1]
            hit = np.flatnonzero(rng.random(count) < self.cx)
            for errors in (x, z):
                errors[q : q + 2, hit] ^= rng.random((2, len(hit))) < 0.5
        z ^= rng.random(z.shape) < self.dephasing
        bits = np.where(
            letters == 2, rng.integers(2, size=(count, 1)), rng.integers(2, size=letters.shape)
        )
        ys = (letters == 1).sum(axis=1)
        fixed = (letters < 2).all(axis=1) & (ys % 2 == 0)
        bits[:, 0] ^= fixed * (bits.sum(axis=1) + ys // 2) % 2
        return bits ^ (x.T & (letters > 0)) ^ (z.T & (letters < 2))


def coverage(runs: int = 100) -> Table:
    """GHZ states, 10,000 shots: runs whose interval covers the true fidelity."""
    yield (
        "Qubits",
        "Z error",
        "CX error",
        "Misread 0, 1",
        "Fidelity",
        "Covered",
        "Bias",
        "Half-width",
    )
    for n, dephasing, cx, flips in (
        (30, 0.005, 0.005, (0.005, 0.015)),
        (100, 0.002, 0.003, (0.002, 0.008)),
        (30, 0.005, 0.005, (0, 0)),
        (100, 0.002, 0.003, (0, 0)),
        (100, 0.02, 0.01, (0, 0)),
    ):
        rows = []
        for seed in range(SEED, SEED + (runs if any(flips) else runs // 2)):
            tomography = Tomography(n, 10_000, target=ghz(n), calibrate=any(flips), seed=seed)
            tomography.run(device := NoisyGHZ(n, dephasing, cx, flips, seed))
            result = tomography.result()
            rows.append([result.target_fidelity, *result.target_fidelity_interval])
        (value, low, high), truth = np.transpose(rows), device.fidelity
        covered = f"{np.sum((low <= truth) & (truth <= high))} of {len(rows)}"
        figures = f"{truth:.3f}", covered, f"{value.mean() - truth:+.4f}"
        yield n, dephasing, cx, flips, *figures, f"{np.mean(high - low) / 2:.4f}"


def planted() -> Table:
    """An X rotation of 0.2 radians on qubit 17 of a 50-qubit GHZ state, on Aer, 100,000 shots."""
    yield "Found", "Qubits corrected", "Fidelity", "True fidelity, before", "After the correction"
    (faulty := ghz(50)).rx(0.2, 17)
    result = estimate(faulty, ideal=ghz(50), sampler="aer", seed=SEED)
    turned = [result.correction.find_bit(step.qubits[0]).index for step in result.correction.data]
    (small := ghz(len(turned) + 1)).rx(0.2, turned.index(17))  # The others are as one qubit.
    for qubit, step in enumerate(result.correction.data):
        small.append(step.operation, [qubit])
    after = abs(Statevector(ghz(len(turned) + 1)).inner(Statevector(small))) ** 2
    found = f"{result.misrotation[17, 0]:.3f} ± {result.misrotation_error[17, 0]:.3f}"
    yield found, turned, result.headline, f"{np.cos(0.1) ** 2:.4f}", f"{after:.5f}"


if __name__ == "__main__":
    main(__doc__, coverage, planted)
