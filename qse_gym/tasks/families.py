"""The hidden states of each state-estimation id."""

import math
from typing import Any

from qse_gym import checks
from qse_gym.circuits.targets import read_target
from qse_gym.errors import InputError
from qse_gym.physics import states
from qse_gym.tasks.state import StateTask

_ROTATED: dict[str, Any] = {"spread": 0.4, "ansatz": "local"}


class GHZTask(StateTask):
    def __init__(self, size: int, *, n_qubits: int = 3, **common: Any) -> None:
        n = checks.qubit_count(n_qubits)
        super().__init__(size, n, states.ghz(n), **_ROTATED | common)


class DickeTask(StateTask):
    def __init__(
        self, size: int, *, n_qubits: int = 4, excitations: int | None = None, **common: Any
    ) -> None:
        n = checks.qubit_count(n_qubits)
        k = min(2, max(n - 1, 1)) if excitations is None else excitations
        preparation = states.dicke(n, checks.whole("excitations", k, 0, n))
        super().__init__(size, n, preparation, **_ROTATED | common)


class SqueezedTask(StateTask):
    def __init__(
        self,
        size: int,
        *,
        n_qubits: int = 3,
        twisting: str = "one-axis",
        strength: float | None = None,
        **common: Any,
    ) -> None:
        n = checks.qubit_count(n_qubits)
        twists = {  # With the strength χt near which each squeezes most.
            "one-axis": (states.one_axis_twisted, states.best_twist(n)),
            "two-axis": (states.two_axis_twisted, math.log(2 * n) / (2 * n)),
        }
        twist, best = checks.choose("twisting", twisting, twists)
        preparation = twist(n, best if strength is None else checks.real("strength", strength))
        super().__init__(size, n, preparation, **_ROTATED | common)


class HaarTask(StateTask):
    def __init__(self, size: int, *, n_qubits: int = 2, **common: Any) -> None:
        if common.get("spread") is not None:
            raise InputError("spread does not apply to Haar-random states.")
        super().__init__(size, checks.qubit_count(n_qubits), **common)


class CustomTask(StateTask):
    def __init__(
        self, size: int, *, target: Any = None, n_qubits: int | None = None, **common: Any
    ) -> None:
        if target is None:
            if common.get("target_sampler") is None or n_qubits is None:
                raise InputError(
                    "QSE-Custom-v0 needs target= (a circuit, a state vector or a file), "
                    "or target_sampler= with n_qubits=."
                )
            if common.get("spread") is not None:
                raise InputError("spread does not apply to the states of a target_sampler.")
            super().__init__(size, checks.qubit_count(n_qubits), **common)
            return
        state, circuit = read_target(target)
        n = len(state).bit_length() - 1
        if n_qubits not in (None, n):
            raise InputError(f"n_qubits is {n_qubits}, but the target has {n} qubits.")
        if (
            circuit is None
            and isinstance(common.get("ansatz"), str)
            and common["ansatz"] == "local"
        ):
            from qiskit import QuantumCircuit

            circuit = QuantumCircuit(n)
            circuit.prepare_state(state)
        super().__init__(size, n, circuit, state, **common)
