"""A circuit in a device's own gates."""

from typing import Any, NamedTuple

from qiskit import QuantumCircuit, transpile
from qiskit.transpiler import Target

from qse_gym.errors import InputError

_PLAIN_GATES = "u p rx ry rz h x y z s sdg t tdg sx cx cy cz cp swap rzz ccx".split()  # noqa: SIM905


class Transpiled(NamedTuple):
    circuit: QuantumCircuit
    kept: list[int]  # Which of the original's parameters it still has.

    @classmethod
    def of(cls, circuit: QuantumCircuit, target: Target | None, model: Any) -> "Transpiled":
        """`circuit`, whose parameters are one vector, for a device or an Aer noise model."""
        if target is not None and circuit.num_qubits > (target.num_qubits or circuit.num_qubits):
            raise InputError(
                f"The state has {circuit.num_qubits} qubits; the device has {target.num_qubits}."
            )
        if target is not None and (model is None or target.build_coupling_map() is not None):
            ready = transpile(circuit, target=target, optimization_level=1, seed_transpiler=0)
        else:  # Only translated, so that each of the user's gates is noisy.
            gates = _PLAIN_GATES if model is None else model.basis_gates
            ready = transpile(circuit, basis_gates=gates, optimization_level=0)
            if model is not None:
                _require_touched(model, ready)
        return cls(ready, [parameter.index for parameter in ready.parameters])


def _require_touched(model: Any, circuit: QuantumCircuit) -> None:
    present = {
        (gate.name, tuple(circuit.find_bit(qubit).index for qubit in gate.qubits))
        for gate in circuit.data
    }
    for error in model.to_dict()["errors"]:
        places = [tuple(qubits) for qubits in error.get("gate_qubits", [])]
        if any(n in error["operations"] and (q in places or not places) for n, q in present):
            return
    raise InputError(
        f"The NoiseModel touches no gate of the circuit: it has errors on "
        f"{sorted(model.noise_instructions)}, and the circuit holds {sorted(circuit.count_ops())}."
    )
