"""The gates of OpenQASM 3: their definitions, calls and modifiers."""

import math
from abc import ABC, abstractmethod
from collections import ChainMap
from typing import Any, NamedTuple

from qiskit.circuit import Gate, QuantumCircuit, Qubit

from qse_gym.circuits.qasm3_expressions import Expressions
from qse_gym.circuits.unrolling import MAX_GATES, TOO_LONG, standard_gates
from qse_gym.errors import InputError

_SYNONYMS = {  # The language's own, then Amazon Braket's.
    **{"U": "u", "gphase": "global_phase", "CX": "cx", "phase": "p", "cphase": "cp"},
    **{"cnot": "cx", "ccnot": "ccx", "i": "id", "si": "sdg", "ti": "tdg", "v": "sx", "vi": "sxdg"},
    **{"phaseshift": "p", "cphaseshift": "cp", "xx": "rxx", "yy": "ryy", "zz": "rzz", "prx": "r"},
}


class _Definition(NamedTuple):
    parameters: list[str]
    qubits: list[str]
    body: int  # The position of its opening brace.
    size: int  # Of the body, unrolled.


class Gates(Expressions, ABC):
    """The part of a program's reader that adds gates to `circuit`, and counts its work."""

    def __init__(self, source: str) -> None:
        super().__init__(source)
        self.circuit = QuantumCircuit()
        self.definitions: dict[str, _Definition] = {}
        self.gates: dict[tuple, Gate] = {}  # By name and arguments.
        self.work, self.repeats = 0, 1  # Steps so far, and the turns of the open loops.

    @abstractmethod
    def statement(self) -> None:
        """Run one statement or block."""

    def skip(self, word: str = "") -> None:
        """Pass one statement or block without running it."""
        first = self.tokens[self.at]
        if first == "{":
            self._skip_brackets()
        elif first in ("if", "while", "for", "box"):
            while self.take() != ("in" if first == "for" else first):
                pass
            if first != "box" or self.tokens[self.at] == "[":
                self._skip_brackets()
            self.skip()
            if first == "if" and self.accept("else"):
                self.skip()
        else:
            while self.take() != ";":
                pass

    def definition(self, word: str) -> None:
        """After `gate`: note where its body is, and how long it unrolls to."""
        name, parameters, qubits = self.name(), [], []
        if self.accept("("):
            while not self.accept(")"):
                parameters.append(self.name())
                self.accept(",")
        while self.tokens[self.at] != "{":
            qubits.append(self.name())
            self.accept(",")
        body = self.at
        self.skip()
        inner, known = self.tokens[body : self.at], self.definitions
        size = inner.count(";") + sum(known[token].size for token in inner if token in known)
        if name in known:
            raise InputError(f"the gate {name!r} is defined twice")
        known[name] = _Definition(parameters, qubits, body, size)

    def call(self) -> None:
        """Apply a gate to qubits, or to whole registers."""
        modifiers = []
        while (name := self.name()) in ("inv", "pow", "ctrl", "negctrl"):
            modifiers.append((name, self.enclosed("(", ")")))
            self.take("@")
        gate = self._gate(name, self.values(")") if self.accept("(") else [])
        for modifier, value in reversed(modifiers):
            gate = _modified(gate, modifier, value)
        operands = self.values(";")
        if name == "gphase" and not gate.num_qubits:
            self.circuit.global_phase += gate.params[0]
            return
        if len(operands) != gate.num_qubits:
            raise InputError(f"{name} acts on {gate.num_qubits} qubits, not {len(operands)}")
        if len(sizes := {len(each) for each in operands if isinstance(each, list)}) > 1:
            raise InputError(f"{name} is given registers of different sizes")
        for index in range(count := sizes.pop() if sizes else 1):
            qubits = [each[index] if isinstance(each, list) else each for each in operands]
            if not all(isinstance(qubit, Qubit) for qubit in qubits):
                raise InputError(f"{name} is given something other than a qubit")
            self.circuit.append(gate, qubits, copy=False)
        self._spend(count - 1)

    def _gate(self, name: str, values: list[Any]) -> Gate:
        angles, own = [float(value) for value in values], self.definitions.get(name)
        model: Any = standard_gates().get(_SYNONYMS.get(name, name))
        if own is None and model is None:
            raise InputError(f"the gate {name!r} is not defined. Add its `gate` definition")
        if len(angles) != (wanted := len(model.params if own is None else own.parameters)):
            raise InputError(f"{name} takes {wanted} angles, not {len(angles)}")
        if own is None:
            return model.base_class(*angles)
        if own.size * self.repeats > MAX_GATES:
            raise InputError(TOO_LONG)
        if (name, *angles) not in self.gates:
            self.gates[name, *angles] = self._built(name, own, angles)
        return self.gates[name, *angles]

    def _built(self, name: str, own: _Definition, angles: list[float]) -> Gate:
        gate, body = Gate(name, len(own.qubits), angles), QuantumCircuit(len(own.qubits))
        local = dict(zip(own.parameters + own.qubits, angles + body.qubits, strict=True))
        outer = self.circuit, self.names, self.at
        self.circuit, self.names, self.at = body, ChainMap(local, *self.names.maps[-2:]), own.body
        self.statement()
        self.circuit, self.names, self.at = outer
        gate.definition = body
        return gate

    def _skip_brackets(self) -> None:
        depth = 0
        while depth := depth + ((token := self.take()) in "([{") - (token in ")]}"):
            pass

    def _spend(self, steps: int) -> None:
        """A loop's own turns count as steps too, hence the margin."""
        self.work += steps
        if self.work > 3 * MAX_GATES or self.repeats > MAX_GATES:
            raise InputError(TOO_LONG)


def _modified(gate: Gate, modifier: str, value: Any) -> Gate:
    if modifier == "inv":
        return gate.inverse()
    if modifier == "pow":
        if not math.isfinite(value) or gate.num_qubits > 10:
            raise InputError("pow takes a finite power of a gate on at most 10 qubits")
        return gate.power(value)
    count = 1 if value is None else value
    if not 0 < count <= 24:
        raise InputError(f"a gate takes 1 to 24 controls, not {count}")
    return gate.control(count, ctrl_state=0 if modifier == "negctrl" else None, annotated=False)
