"""Numba compilation, with a disk cache that is never stale and never required."""

import hashlib
import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from numba import njit

_IMPORT = re.compile(r"^from (qse_[\w.]+) import (\([^)]*\)|.*)", re.MULTILINE)


def compiled(signature: Any = None, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit` with these arguments, cached on disk wherever Numba can write.

    Numba names a cache file after the function, and notices changes only in the function's own
    file. Here the name also holds a digest of all that the file imports from these packages.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        function.__qualname__ += f"_{_digest(function.__module__)}"
        try:
            return njit(signature, cache=True, **options)(function)
        except RuntimeError:  # Neither the install nor the home folder can be written.
            return njit(signature, **options)(function)

    return decorate


@cache
def _digest(module: str) -> str:
    source = Path(str(sys.modules[module].__file__)).read_text("utf-8")
    digest = hashlib.sha256(source.encode())
    for parent, names in _IMPORT.findall(source):
        for name in (parent, *(f"{parent}.{child}" for child in re.findall(r"\w+", names))):
            if name in sys.modules and not hasattr(sys.modules[name], "__path__"):
                digest.update(_digest(name).encode())
    return digest.hexdigest()[:16]
