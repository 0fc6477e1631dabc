"""Feature maps: circuits that write a row of data into a state."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import combinations, pairwise
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

import qse_gym
from qse_gym import checks
from qse_gym.errors import InputError, InputTypeError
from qse_gym.physics.gates import Circuit, Gate

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

FeatureMap: TypeAlias = "str | Sequence[str] | QuantumCircuit | Circuit"

NAMED = {"z": ("Z",), "zz": ("Z", "ZZ")}
ENTANGLEMENTS: dict[str, Callable[[int, int], list[tuple[int, ...]]]] = {
    "full": lambda n, size: list(combinations(range(n), size)),
    "linear": lambda n, size: [tuple(range(i, i + size)) for i in range(n - size + 1)],
}


def paulis_of(feature_map: FeatureMap) -> tuple[str, ...] | None:
    """The Pauli strings that a name or a list stands for, and None for a circuit."""
    if isinstance(feature_map, str):
        return checks.choose("feature map", feature_map.lower(), NAMED)
    if isinstance(feature_map, Circuit) or hasattr(feature_map, "num_parameters"):
        return None
    if not isinstance(feature_map, Sequence) or not feature_map:
        raise InputTypeError(
            "feature_map must be 'z', 'zz', a list of Pauli strings or a parameterised "
            f"circuit, got {feature_map!r}."
        )
    for pauli in feature_map:
        if not isinstance(pauli, str) or set(pauli.upper()) - set("IXYZ") or not pauli.strip("Ii"):
            raise InputError(f"{pauli!r} is not a Pauli string such as 'Z', 'YY' or 'XIZ'.")
    return tuple(pauli.upper() for pauli in feature_map)


def _pauli_rotation(pauli: str, qubits: tuple[int, ...], parameter: int) -> list[Gate]:
    """exp(-i angle P). The string's last letter acts on the first qubit, as in Qiskit."""
    axes = {q: axis for q, axis in zip(qubits, pauli[::-1], strict=True) if axis != "I"}
    to_z = [
        Gate("h", (q,)) if axis == "X" else Gate("rx", (q,), math.pi / 2)
        for q, axis in axes.items()
        if axis != "Z"
    ]
    active = tuple(axes)
    to_z += [Gate("cx", pair) for pair in pairwise(active[:-1])]
    turn = Gate("rz" if len(active) == 1 else "rzz", active[-2:], 2.0, parameter)
    back = [replace(gate, angle=-gate.angle) if gate.name == "rx" else gate for gate in to_z]
    return [*to_z, turn, *back[::-1]]


class PauliEncoder:
    """The map of Havlíček et al. (Nature 567, 209), equal to Qiskit's `pauli_feature_map`.

    Each of `reps` layers is H on every qubit, then a rotation about each Pauli string on each
    set S of qubits: by 2 x_i if S = {i}, and by 2 Π (π - x_i) otherwise.
    """

    def __init__(
        self, paulis: tuple[str, ...], n_qubits: int, reps: int, entanglement: str, device: str
    ) -> None:
        subsets = {
            len(pauli): ENTANGLEMENTS[entanglement](n_qubits, len(pauli)) for pauli in paulis
        }
        index = {qubits: i for i, qubits in enumerate(s for by in subsets.values() for s in by)}
        if not index:
            raise InputError(f"The Pauli strings {paulis} need more than {n_qubits} feature(s).")
        layer = [Gate("h", (qubit,)) for qubit in range(n_qubits)]
        for pauli in paulis:
            for qubits in subsets[len(pauli)]:
                layer += _pauli_rotation(pauli, qubits, index[qubits])
        self.n_qubits = n_qubits
        self._subsets = [np.array(by) for by in subsets.values() if by]
        circuit = Circuit(n_qubits, tuple(layer) * reps, len(index))
        self._simulator = qse_gym.Simulator(circuit, device=device)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        angles = [
            x[:, by[:, 0]] if by.shape[1] == 1 else (np.pi - x)[:, by].prod(axis=2)
            for by in self._subsets
        ]
        return self._simulator.apply(None, np.concatenate(angles, axis=1))


@lru_cache(maxsize=32)
def pauli_encoder(
    paulis: tuple[str, ...], n_features: int, reps: int, entanglement: str, device: str
) -> PauliEncoder:
    """One encoder for all the kernels of a grid search."""
    if n_features > checks.MAX_QUBITS:
        raise InputError(
            f"{n_features} features need {n_features} qubits, past the limit of "
            f"{checks.MAX_QUBITS}. Reduce them first, for example with PCA(8)."
        )
    return PauliEncoder(paulis, n_features, reps, entanglement, device)


class CircuitEncoder:
    """The user's circuit, with feature i bound to parameter i."""

    def __init__(self, circuit: QuantumCircuit | Circuit, device: str) -> None:
        own = isinstance(circuit, Circuit)
        self.n_qubits = circuit.n_qubits if own else circuit.num_qubits  # type: ignore[union-attr]
        self._n_features = circuit.n_angles if own else circuit.num_parameters  # type: ignore[union-attr]
        self._simulator = qse_gym.Simulator(circuit, device=device)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        if x.shape[1] != self._n_features:
            raise InputError(
                f"The data have {x.shape[1]} features, "
                f"but the feature map has {self._n_features} parameters."
            )
        return self._simulator.apply(None, x)
