"""OpenQASM 3, run statement by statement to build a circuit.

Loops, constants and tests that the file fixes are carried out here. Tests of measured bits become
Qiskit's control flow. Qiskit's own importers do not serve: the native one reads no expression, loop
or gate definition, and the other takes milliseconds a gate and misorders a gate's parameters.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from qiskit.circuit import ClassicalRegister, Clbit, QuantumCircuit, Qubit
from qiskit.circuit.classical import expr
from qiskit.exceptions import QiskitError

from qse_gym.circuits.qasm3_expressions import TYPES, Duration, cast, combined, truth
from qse_gym.circuits.qasm3_gates import Gates
from qse_gym.circuits.unrolling import MAX_GATES
from qse_gym.circuits.written import PHYSICAL
from qse_gym.errors import InputError

MAX_BITS = 10_000
TOO_WIDE = f"It declares more than the limit of {MAX_BITS:,} bits and qubits."
_UNSUPPORTED = (
    *("def", "defcal", "cal", "extern", "switch", "break", "continue", "end", "array", "complex"),
    "stretch",
)


def read_qasm3(source: str) -> QuantumCircuit:
    """The circuit of a program from which the comments have been removed."""
    program = _Program(source)
    try:
        return program.run()
    except SyntaxError as error:
        where = f"at {error.msg!r}" if error.msg else "where it ends too soon"
        raise InputError(f"It has a syntax error in line {program.line}, {where}.") from None
    except InputError as error:
        raise InputError(f"line {program.line}: {str(error).rstrip('.')}.") from None
    except (QiskitError, TypeError, ValueError, ArithmeticError) as error:
        cause = getattr(error, "message", error)
        raise InputError(f"line {program.line} cannot be carried out: {cause}.") from None


class _Program(Gates):
    def __init__(self, source: str) -> None:
        super().__init__(source)
        self.types: dict[str, tuple[str, int | None]] = {}  # Of the variables that may change.
        self.undecided = 0  # Open blocks that a measured result decides on.

    def run(self) -> QuantumCircuit:
        if named := [int(token[1:]) for token in self.tokens if token[:1] == "$" and token[1:]]:
            self.physical = dict(enumerate(self._new_qubits(max(named) + 1)))
            self.circuit.metadata[PHYSICAL] = True
        while self.tokens[self.at]:
            self.statement()
        return self.circuit

    def statement(self) -> None:
        self._spend(1)
        word = self.tokens[self.at]
        if word in _STATEMENTS:
            _STATEMENTS[word](self, self.take())
        elif word in _UNSUPPORTED and self.take():
            raise InputError(f"{word!r} is not supported. Write it out, or save the circuit as QPY")
        elif word in self.names and self.tokens[self.at + 1].endswith(("=", "[")):
            self.assignment()
        else:
            self.call()

    def block(self, brace: str) -> None:
        with self._scope({}):
            while not self.accept("}"):
                self.statement()

    def register(self, word: str) -> None:
        size = self.enclosed("[", "]")
        name = self.name()
        size = self.enclosed("[", "]") if word.endswith("reg") else size
        count = 1 if size is None else size
        if word[0] == "q":
            bits: Any = self._new_qubits(count)
        else:
            self._require_room(count)
            self.circuit.add_register(bits := ClassicalRegister(count, f"c{self.circuit.width()}"))
        self._declare(name, bits[0] if size is None else bits)
        if self.accept("="):
            self._measure_into(self.names[name])
        else:
            self.take(";")

    def variable(self, word: str) -> None:
        if word == "input":
            self.take(), self.enclosed("[", "]")
            raise InputError(f"The circuit has unbound parameters: {self.name()}. Give it a value")
        if word == "output":
            return self.statement()
        kind = self.take() if word == "const" else word
        if kind not in TYPES:
            raise InputError(f"a constant of type {kind!r} is not supported. Use an integer")
        width, name = self.enclosed("[", "]"), self.name()
        self.types[name] = kind, width
        self._declare(name, cast(kind, width, self._fixed()) if self.accept("=") else None)
        self.take(";")
        return None

    def alias(self, word: str) -> None:
        name, _, value = self.name(), self.take("="), self.value()
        while self.accept("++"):
            value = _bits(value) + _bits(self.value())
        self._declare(name, value)
        self.take(";")

    def assignment(self) -> None:
        name = self.tokens[self.at]
        if name not in self.types or isinstance(self.names[name], Clbit | ClassicalRegister):
            bits, _ = self.value(), self.take("=")
            return self._measure_into(bits)
        self.take()
        if not (symbol := self.take()).endswith("=") or self.undecided:
            raise InputError(f"{name!r} cannot be changed bit by bit, or by a measured result")
        value = self._fixed()
        value = value if symbol == "=" else combined(symbol[:-1], self.names[name], value)
        next(s for s in self.names.maps if name in s)[name] = cast(*self.types[name], value)
        self.take(";")
        return None

    def measurement(self, word: str) -> None:
        qubits = _bits(self.value())
        if self.accept("->"):
            bits = _bits(self.value())
        else:  # The result is dropped.
            self._require_room(len(qubits))
            self.circuit.add_bits(bits := [Clbit() for _ in qubits])
        self._measure(qubits, bits)

    def instruction(self, word: str) -> None:
        time = self.enclosed("[", "]") if word == "delay" else None
        qubits = [q for value in self.values(";") for q in _bits(value)] or self.circuit.qubits
        self._spend(len(qubits))
        if word != "delay":
            getattr(self.circuit, word)(qubits)
        elif not isinstance(time, Duration):
            raise InputError("a delay needs a time with a unit, such as delay[100ns]")
        else:
            length = round(time.length) if time.unit == "dt" else time.length
            self.circuit.delay(length, qubits, unit=time.unit)

    def box(self, word: str) -> None:
        self.enclosed("[", "]")
        self.statement()

    def loop(self, word: str) -> None:
        if self.tokens[self.at + 1] != "in":
            self.take(), self.enclosed("[", "]")
        name, _ = self.name(), self.take("in")
        values = self.values("}") if self.accept("{") else self.take("[") and self.indices()
        body, outer = self.at, self.repeats
        self.repeats *= len(values[: MAX_GATES + 1])
        self._spend(0)
        for value in values:
            self.at = body
            with self._scope({name: value}):
                self.statement()
        self.at, self.repeats = body, outer
        self.skip()

    def repetition(self, word: str) -> None:
        start = self.at
        while isinstance(test := self.enclosed("(", ")"), int | float):
            if not test:
                return self.skip()
            self.statement()
            self.at = start
        return self._when_run(self.circuit.while_loop(_condition(test)))

    def branch(self, word: str) -> None:
        if isinstance(test := self.enclosed("(", ")"), int | float):
            self.statement() if test else self.skip()
            if self.accept("else"):
                self.skip() if test else self.statement()
            return
        otherwise = self._when_run(self.circuit.if_test(_condition(test)))
        if self.accept("else"):
            self._when_run(otherwise)

    @contextmanager
    def _scope(self, names: dict[str, Any]) -> Iterator[None]:
        types, self.names = dict(self.types), self.names.new_child(names)
        yield
        self.types, self.names = types, self.names.parents

    def _when_run(self, builder: Any) -> Any:
        """Put the next statement into a block that a measured result decides on."""
        self.undecided += 1
        with builder as otherwise:
            self.statement()
        self.undecided -= 1
        return otherwise

    def _declare(self, name: str, value: Any) -> None:
        if name in self.names.maps[0]:
            raise InputError(f"{name!r} is declared twice")
        self.names[name] = value

    def _fixed(self) -> Any:
        if self.tokens[self.at] != "measure" and isinstance(
            v := self.value(), int | float | Duration
        ):
            return v
        raise InputError("only a `bit` can hold a measured result")

    def _measure_into(self, bits: Any) -> None:
        if self.accept("measure"):
            self._measure(_bits(self.value()), _bits(bits))
        elif self.take().strip("\"'0_") or not self.accept(";") or self.circuit.count_ops():
            raise InputError("bits can only be set by `measure`. Hold other values in a `uint`")

    def _measure(self, qubits: list[Any], bits: list[Any]) -> None:
        if self.take(";") and len(qubits) != len(bits):
            raise InputError(f"{len(qubits)} qubits are measured into {len(bits)} bits")
        self._spend(len(qubits))
        self.circuit.measure(qubits, bits)

    def _new_qubits(self, count: int) -> list[Qubit]:
        self._require_room(count)
        self.circuit.add_bits(qubits := [Qubit() for _ in range(count)])
        return qubits

    def _require_room(self, count: int) -> None:
        if self.circuit.width() + count > MAX_BITS:
            raise InputError(TOO_WIDE)


_STATEMENTS: dict[str, Callable[[_Program, str], Any]] = {
    word: method
    for words, method in {
        ("OPENQASM", "include", "defcalgrammar"): _Program.skip,
        ("{",): _Program.block,
        ("qubit", "qreg", "bit", "creg"): _Program.register,
        ("const", "input", "output", *TYPES): _Program.variable,
        ("let",): _Program.alias,
        ("measure",): _Program.measurement,
        ("reset", "barrier", "delay"): _Program.instruction,
        ("box",): _Program.box,
        ("gate",): _Program.definition,
        ("for",): _Program.loop,
        ("while",): _Program.repetition,
        ("if",): _Program.branch,
    }.items()
    for word in words
}


def _bits(value: Any) -> list[Any]:
    if not isinstance(value, Qubit | Clbit | list | ClassicalRegister):
        raise InputError(f"expected qubits or bits, got {value}")
    return [value] if isinstance(value, Qubit | Clbit) else list(value)


def _condition(test: Any) -> Any:
    """Devices that branch all take a bit or a register beside a number; fewer take expressions."""
    if isinstance(test, Clbit):
        return test, True
    match test:
        case expr.Binary(op=expr.Binary.Op.EQUAL, left=expr.Var(), right=expr.Value()):
            return test.left.var, test.right.value
    return truth(test)
