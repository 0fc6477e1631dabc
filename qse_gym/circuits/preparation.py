"""A user's circuit, reduced to the unitary gates that prepare its state."""

import math
from collections.abc import Iterator, Sequence

from qiskit.circuit import (
    BoxOp,
    ControlFlowOp,
    ForLoopOp,
    Gate,
    Instruction,
    Operation,
    QuantumCircuit,
)
from qiskit.circuit.library import Initialize

from qse_gym.checks import qubit_count
from qse_gym.errors import InputError

MAX_GATES = 1_000_000
_IDLE = ("barrier", "delay", "u0")  # Qiskit would expand OpenQASM 2's u0(n) to n identities.


def preparation(circuit: QuantumCircuit) -> QuantumCircuit:
    """`circuit` without barriers, delays, opening resets and final measurements."""
    if not circuit.num_qubits:
        raise InputError("The circuit has no qubits.")
    unitary = QuantumCircuit(qubit_count(circuit.num_qubits))
    if _size(circuit, {}) > MAX_GATES:
        raise InputError(f"The circuit unrolls to more than the limit of {MAX_GATES:,} gates.")
    touched: set[int] = set()
    measured: set[int] = set()
    for operation, qubits in _unrolled(circuit, range(circuit.num_qubits), unitary):
        name = operation.name
        if name == "measure":
            measured.update(qubits)
        elif name in _IDLE:
            continue
        elif isinstance(operation, ControlFlowOp):
            raise InputError(
                f"The circuit has classical control ({name}), which needs a mid-circuit "
                "measurement, so it prepares no single state."
            )
        elif name == "reset":
            if qubits[0] in touched:
                raise InputError(f"The circuit has a reset of qubit {qubits[0]} after the start.")
        elif early := measured.intersection(qubits):
            raise InputError(
                f"The circuit has a mid-circuit measurement: {name} acts on qubit {min(early)} "
                "after it is measured."
            )
        elif any(
            isinstance(p, float) and not math.isfinite(p) for p in getattr(operation, "params", ())
        ):
            raise InputError(f"An angle of the circuit's {name} gate is NaN or infinite.")
        else:
            touched.update(qubits)
            unitary.append(operation, qubits, copy=False)
    if names := [parameter.name for parameter in unitary.parameters]:
        listed = ", ".join(names[:5]) + ", ..." * (len(names) > 5)
        raise InputError(f"The circuit has unbound parameters: {listed}. Give each a value.")
    return unitary


def _body(operation: Operation) -> QuantumCircuit | None:
    """What a user's own gate, sub-circuit or loop holds. Qiskit's library gates stay whole."""
    if isinstance(operation, ForLoopOp | BoxOp):
        return operation.blocks[0]
    kind = getattr(operation, "base_class", type(operation))
    if kind in (Gate, Instruction, Initialize) or kind.__name__ == "_DefinedGate":  # OpenQASM 2's
        if operation.definition is None:
            raise InputError(f"The circuit has an opaque gate, {operation.name!r}: define it.")
        return operation.definition
    return None


def _size(circuit: QuantumCircuit, known: dict[str, int]) -> int:
    """Its unrolled length, found without unrolling: n nested gates can hold 2^n."""
    total = 0
    for instruction in circuit.data:
        name = instruction.name
        if instruction.is_standard_gate():
            total += 1
        elif isinstance(loop := instruction.operation, ForLoopOp):
            total += len(loop.params[0][: MAX_GATES + 1]) * (1 + _size(loop.blocks[0], known))
        elif name in known:
            total += known[name]
        else:
            body = _body(instruction.operation)
            total += (size := 1 + (0 if body is None else _size(body, known)))
            if name != "box":
                known[name] = size
    return total


def _unrolled(
    circuit: QuantumCircuit, wires: Sequence[int], out: QuantumCircuit
) -> Iterator[tuple[Operation, list[int]]]:
    """Each operation with its qubits among `wires`. Global phases are added to `out`."""
    out.global_phase += circuit.global_phase
    wire = dict(zip(circuit.qubits, wires, strict=True))
    for instruction in circuit.data:
        operation, qubits = instruction.operation, [wire[qubit] for qubit in instruction.qubits]
        if (body := _body(operation)) is None:
            yield operation, qubits
        elif isinstance(operation, ForLoopOp):
            values, variable, _ = operation.params
            for value in values:
                bound = (
                    body.assign_parameters({variable: value}, strict=False) if variable else body
                )
                yield from _unrolled(bound, qubits, out)
        else:
            yield from _unrolled(body, qubits, out)
