"""The tokens and the classical expressions of OpenQASM 3.

A value is a Python number where the file fixes it, and a Qiskit bit, register or expression where
only a run can tell. Qubits and slices of registers are lists.
"""

import math
import operator
import re
from collections import ChainMap
from itertools import islice
from typing import Any, NamedTuple

from qiskit.circuit import ClassicalRegister, Clbit, Qubit
from qiskit.circuit.classical import expr, types

from qse_gym.errors import InputError

_NUMBER = r"(?:\d[\d_]*\.?[\d_]*|\.\d[\d_]*)(?:[eE][-+]?\d+)?"
_TOKEN = re.compile(
    rf"""[^\W\d]\w*|[][(){{}},;]|0[xXbBo]\w+|{_NUMBER}|\$\d+|"[^"\n]*"|'[^'\n]*'"""
    r"|->|\+\+|&&|\|\||(?:\*\*|<<|>>|[-+*/%&|^<>=!])=?|\S"
)
_NO_EFFECT = re.compile(r"^[ \t]*(?:#?pragma\b|@[^\W\d]).*", re.MULTILINE)  # And annotations.
_SECONDS = {"s": 1, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ns": 1e-9, "dt": None}
_CONSTANTS = {"true": True, "false": False, "pi": math.pi, "tau": math.tau, "euler": math.e}
_CONSTANTS |= {"π": math.pi, "τ": math.tau, "ℇ": math.e}
_FUNCTIONS: dict[str, Any] = {
    **{name: getattr(math, name) for name in ("sin", "cos", "tan", "exp", "log", "sqrt", "floor")},
    **{"arcsin": math.asin, "arccos": math.acos, "arctan": math.atan, "ceiling": math.ceil},
    **{"mod": operator.mod, "pow": math.pow, "popcount": int.bit_count},
}
TYPES = ("int", "uint", "float", "angle", "bool", "duration")


class Duration(NamedTuple):
    """A time in the unit "s" or "dt"."""

    length: float
    unit: str


def truth(value: Any) -> Any:
    """Whether a measured value is other than 0. Aer gets Qiskit's cast to a boolean wrong."""
    lifted = expr.lift(value)
    return lifted if lifted.type == types.Bool() else expr.not_equal(lifted, 0)


def _divided(a: Any, b: Any) -> Any:
    if not (isinstance(a, int) and isinstance(b, int)):
        return a / b
    if a % b:
        raise InputError(
            f"{a}/{b} divides integers, which OpenQASM 3 rounds and other tools do not. "
            f"Write {a}.0/{b}, or floor({a}.0/{b})"
        )
    return a // b


def _power(a: Any, b: Any) -> Any:
    value = math.pow(a, b)  # It overflows where Python's integers would fill the memory.
    return a**b if isinstance(a, int) and isinstance(b, int) and b >= 0 else value


def _product(a: Any, b: Any) -> Any:
    float(product := a * b)  # As above.
    return product


def _remainder(a: Any, b: Any) -> Any:
    return type(a + b)(math.fmod(a, b))  # With the sign of `a`, as in C.


# By operator: how tightly it binds, its value on numbers, and its Qiskit expression.
_BINARY: dict[str, tuple[int, Any, Any]] = {
    "||": (1, lambda a, b: bool(a or b), lambda a, b: expr.logic_or(truth(a), truth(b))),
    "&&": (2, lambda a, b: bool(a and b), lambda a, b: expr.logic_and(truth(a), truth(b))),
    "|": (3, operator.or_, expr.bit_or),
    "^": (4, operator.xor, expr.bit_xor),
    "&": (5, operator.and_, expr.bit_and),
    "==": (6, operator.eq, expr.equal),
    "!=": (6, operator.ne, expr.not_equal),
    "<": (7, operator.lt, expr.less),
    "<=": (7, operator.le, expr.less_equal),
    ">": (7, operator.gt, expr.greater),
    ">=": (7, operator.ge, expr.greater_equal),
    "<<": (8, lambda a, b: _product(a, _power(2, b)), expr.shift_left),
    ">>": (8, operator.rshift, expr.shift_right),
    "+": (9, operator.add, expr.add),
    "-": (9, operator.sub, expr.sub),
    "*": (10, _product, expr.mul),
    "/": (10, _divided, expr.div),
    "%": (10, _remainder, None),
    "**": (12, _power, None),
}
_SIGN = 11  # How tightly a sign binds.
_MEASURED = (Clbit, ClassicalRegister, expr.Expr)


class Expressions:
    """A cursor in a program's tokens, which evaluates the expressions that it passes."""

    def __init__(self, source: str) -> None:
        self.source = _NO_EFFECT.sub("", source)
        self.tokens, self.at = [*_TOKEN.findall(self.source), ""], 0
        self.names: ChainMap[str, Any] = ChainMap({}, _CONSTANTS)
        self.physical: dict[int, Qubit] = {}

    @property
    def line(self) -> int:
        """The line of the token that was taken last."""
        last = next(islice(_TOKEN.finditer(self.source), max(self.at - 1, 0), None), None)
        return 1 + self.source.count("\n", 0, last.start() if last else len(self.source.rstrip()))

    def take(self, expected: str | None = None) -> str:
        """The next token, which must be `expected` if that is given."""
        token = self.tokens[self.at]
        self.at += 1
        if not token or expected not in (None, token):
            raise SyntaxError(token)
        return token

    def accept(self, token: str) -> bool:
        """Pass `token` if it comes next."""
        found = self.tokens[self.at] == token
        self.at += found
        return found

    def name(self) -> str:
        """The next token, which must be an identifier."""
        if not (token := self.take()).isidentifier():
            raise SyntaxError(token)
        return token

    def values(self, end: str) -> list[Any]:
        """Expressions between commas, up to the token `end`."""
        values = []
        while not self.accept(end):
            values.append(self.value())
            if not self.accept(","):
                self.take(end)
                break
        return values

    def enclosed(self, opening: str, closing: str) -> Any:
        """The expression between these brackets, or None if they do not come next."""
        if not self.accept(opening):
            return None
        value = self.value()
        self.take(closing)
        return value

    def value(self, binding: int = 0) -> Any:
        """An expression, up to the first operator that binds no more tightly than `binding`."""
        value = self._atom()
        while True:
            if (token := self.tokens[self.at]) == "[":
                value = self._indexed(value)
            elif token in _BINARY and (level := _BINARY[token][0]) > binding:
                self.at += 1
                value = combined(token, value, self.value(level - (token == "**")))
            else:
                return value

    def indices(self, size: int | None = None) -> Any:
        """After a "[": a number, a set, or a range with both ends. `size` gives a missing end."""
        if self.accept("{"):
            chosen = self.values("}")
            self.take("]")
            return chosen
        parts: list[Any] = [None if self.tokens[self.at] == ":" else self.value()]
        while self.accept(":"):
            parts.append(None if self.tokens[self.at] in ":]" else self.value())
        if self.take("]") and len(parts) == 1:
            return parts[0]
        first, step, last = parts[0], parts[1] if len(parts) == 3 else 1, parts[-1]
        if size is not None:
            ends = zip((first, last), (0, -1) if step > 0 else (-1, 0), strict=True)
            first, last = (default if end is None else end for end, default in ends)
            first, last = first + size * (first < 0), last + size * (last < 0)
        return range(first, last + (1 if step > 0 else -1), step)

    def _atom(self) -> Any:
        token = self.take()
        if token[0].isdigit() or (token[0] == "." and token[1:]):
            return self._number(token)
        if (value := self.names.get(token)) is not None:
            return value
        if token == "(":
            self.at -= 1
            return self.enclosed("(", ")")
        if token == "-":
            return combined("*", -1, self.value(_SIGN))
        if token in ("!", "~"):
            if isinstance(value := self.value(_SIGN), _MEASURED):
                return expr.logic_not(truth(value)) if token == "!" else expr.bit_not(value)
            if token == "!":
                return not value
        elif token[0] == "$":
            return self.physical[int(token[1:])]
        elif token in TYPES:
            return cast(token, self.enclosed("[", "]"), self.enclosed("(", ")"))
        elif token in _FUNCTIONS and self.take("("):
            return _FUNCTIONS[token](*self.values(")"))
        if token.isidentifier():
            raise InputError(f"{token!r} is not defined, or has no value")
        raise SyntaxError(token)

    def _number(self, token: str) -> Any:
        plain = token.replace("_", "")
        if plain[1:2] in ("x", "X", "b", "B", "o"):
            return int(plain, 0)
        number = int(plain) if plain.isdigit() else float(plain)
        if self.tokens[self.at] not in _SECONDS:
            return number
        scale = _SECONDS[self.take()]
        return Duration(number, "dt") if scale is None else Duration(number * scale, "s")

    def _indexed(self, value: Any) -> Any:
        self.take("[")
        if isinstance(value, int):
            return bool(value >> self.indices() & 1)
        chosen, size = self.indices(len(value)), len(value)
        for index in [chosen] if isinstance(chosen, int) else chosen:
            if not -size <= index < size:
                raise InputError(f"index {index} is outside a register of {size}")
        return value[chosen] if isinstance(chosen, int) else [value[index] for index in chosen]


def combined(symbol: str, a: Any, b: Any) -> Any:
    """`a symbol b`."""
    _, fixed, measured = _BINARY[symbol]
    if isinstance(a, _MEASURED) or isinstance(b, _MEASURED):
        if symbol == "==" and isinstance(b, int) and not isinstance(a, expr.Expr):
            return expr.equal(a, bool(b) if isinstance(a, Clbit) and b < 2 else b)
        return measured(a, b)
    if isinstance(b, Duration) and symbol == "*":
        a, b = b, a
    if isinstance(a, Duration) and symbol in ("*", "/") and not isinstance(b, Duration):
        return Duration(fixed(float(a.length), b), a.unit)
    if isinstance(a, Duration) and symbol in ("+", "-") and a.unit == getattr(b, "unit", None):
        return Duration(fixed(a.length, b.length), a.unit)
    if isinstance(a, list | Duration) or isinstance(b, list | Duration):
        raise InputError(f"{symbol} does not apply to these values")
    return fixed(a, b)


def cast(kind: str, width: int | None, value: Any) -> Any:
    """`value` as the classical type `kind[width]`."""
    if isinstance(value, _MEASURED) and kind in ("bool", "int", "uint"):
        return truth(value) if kind == "bool" else value
    if kind in ("int", "uint") and width is not None:
        low = -_power(2, width - 1) if kind == "int" else 0
        return (int(value) - low) % _power(2, width) + low
    if kind == "angle":
        step = math.tau / _power(2, width or 52)
        return round(value / step) * step % math.tau
    if kind == "duration":
        return Duration(*value)
    return {"float": float, "bool": bool}.get(kind, int)(value)
