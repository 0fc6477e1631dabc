"""Refusals of bad input that name the cause, and the limits they enforce."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np
import psutil

from qse_gym.errors import InputError, InputTypeError

MAX_QUBITS = 24
MAX_SHOTS = 10**12  # Beyond this, rounding in 1 - p would show in the counts.
_ALWAYS_FITS = 2**26  # Bytes. Asking the system costs more than a small batch does.

T = TypeVar("T")


def unknown(what: str, name: object, known: Iterable[str]) -> str:
    """The message for a name that is not among `known`, with the nearest one suggested."""
    names = {option.lower(): option for option in known}
    nearest = get_close_matches(str(name).lower(), names, n=1, cutoff=0.5)
    hint = f" Did you mean {names[nearest[0]]!r}?" if nearest else ""
    return f"Unknown {what} {name!r}.{hint} Choose from: {', '.join(names.values()) or '(none)'}."


def choose(what: str, name: object, table: Mapping[str, T]) -> T:
    """Look `name` up in `table`."""
    if not isinstance(name, str) or name not in table:
        raise InputError(unknown(what, name, table))
    return table[name]


def one_of(what: str, name: object, known: Iterable[str]) -> str:
    """Return `name` if it is among `known`."""
    return choose(what, name, {option: option for option in known})


def keywords_of(function: Callable[..., Any]) -> list[str]:
    """The names that `function` takes by keyword."""
    parameters = inspect.signature(function).parameters.values()
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]


def options_of(cls: type) -> list[str]:
    """The keyword-only parameters of each `__init__` along the bases of `cls`."""
    inits = (vars(base)["__init__"] for base in cls.__mro__[:-1] if "__init__" in vars(base))
    return [name for init in inits for name in inspect.getfullargspec(init).kwonlyargs]


def options_among(keywords: Mapping[str, T], cls: type) -> dict[str, T]:
    """Those of `keywords` that are options of `cls`."""
    return {key: keywords[key] for key in options_of(cls) if key in keywords}


def require_keywords(given: Iterable[str], known: Iterable[str], what: str = "keyword") -> None:
    """Refuse the first of `given` that is not among `known`."""
    known = sorted(set(known))
    for name in given:
        if name not in known:
            raise InputTypeError(unknown(what, name, known))


def whole(name: str, value: object, low: int = 1, high: float = math.inf) -> int:
    """Return `value` as an int in [low, high]. A float such as 1e5 counts as whole."""
    if isinstance(value, bool) or not (
        isinstance(value, (int, Integral)) or (isinstance(value, float) and value.is_integer())
    ):
        raise InputError(f"{name} must be a whole number, got {value!r}.")
    number = int(value)
    if number < low:
        raise InputError(f"{name} must be at least {low:,}, got {number:,}.")
    if number > high:
        raise InputError(f"{name} must be at most {high:,}, got {number:,}.")
    return number


def real(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    """Return `value` as a finite float in [low, high]."""
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, got {value!r}.")
    if not low <= float(value) <= high:
        span = f"be at least {low:g}" if high == math.inf else f"lie between {low:g} and {high:g}"
        raise InputError(f"{name} must {span}, got {value!r}.")
    return float(value)


def flag(name: str, value: object) -> bool:
    """`value`, which must be True or False: a word such as "no" would count as true."""
    if not isinstance(value, bool | np.bool_):
        raise InputTypeError(f"{name} must be true or false, got {value!r}.")
    return bool(value)


def qubit_count(value: object, low: int = 1) -> int:
    """Return `value` as a number of qubits that the simulator can hold."""
    n_qubits = whole("n_qubits", value, low)
    if n_qubits > MAX_QUBITS:
        raise InputError(f"{n_qubits} qubits is past the limit of {MAX_QUBITS} qubits.")
    return n_qubits


def shot_count(value: object) -> int:
    return whole("shots", value, 1, MAX_SHOTS)


def run_count(value: object) -> int:
    return whole("runs_per_step", value, 1, 10**6)


def require_memory(n_bytes: float, what: str) -> None:
    """Refuse work that needs more memory than this process can get, before any is taken."""
    if n_bytes <= _ALWAYS_FITS:
        return
    free = psutil.virtual_memory().available
    if psutil.LINUX:
        process = psutil.Process()
        cap = process.rlimit(psutil.RLIMIT_AS)[0]
        if cap != psutil.RLIM_INFINITY:
            free = min(free, cap - process.memory_info().vms)
    if n_bytes > free:
        raise InputError(
            f"{what} needs {n_bytes / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free."
        )
