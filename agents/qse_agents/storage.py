"""Stored files: written whole or not at all, stamped, and never over a user's earlier work."""

import json
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from qse_gym.errors import InputError, OutputExistsError

PathLike = str | os.PathLike[str]
_PACKAGES = (
    "qse-gym",
    "numpy",
    "numba",
    "gymnasium",
    "torch",
    "stable-baselines3",
    "evotorch",
    "qiskit",
    "scipy",
    "scikit-learn",
    "pandas",
)


@cache
def package_versions() -> dict[str, str]:
    return {name: version(name) for name in _PACKAGES}


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """A hidden scratch path with the same suffix, which becomes `path` if the block succeeds."""
    path = Path(path)
    scratch = path.with_name(f".{uuid.uuid4().hex}.part{path.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        scratch.unlink(missing_ok=True)


def stamped(kind: str, format_version: int, content: Mapping[str, Any]) -> dict[str, Any]:
    """`content`, which holds its resolved configuration, under the header of every stored file."""
    header = {"format": f"qse-gym/{kind}", "format_version": format_version}
    return {**header, "packages": package_versions(), **content}


def write_record(
    path: PathLike, kind: str, format_version: int, content: Mapping[str, Any]
) -> None:
    with atomic(path) as scratch:
        scratch.write_text(json.dumps(stamped(kind, format_version, content), indent=1), "utf-8")


def parse_record(text: str | bytes, source: PathLike, kind: str, newest: int) -> dict[str, Any]:
    """A stamped JSON record of `kind`, whose format is no newer than `newest`."""
    try:
        record = json.loads(text)
    except ValueError as error:
        raise InputError(f"{source} is damaged: {error}.") from error
    if not isinstance(record, dict) or record.get("format") != f"qse-gym/{kind}":
        raise InputError(f"{source} is not a qse-gym {kind} file.")
    if not isinstance(found := record.get("format_version"), int | float) or found < 1:
        raise InputError(f"{source} is damaged: its format version is {found!r}.")
    if found not in range(1, newest + 1):
        raise InputError(
            f"{source} has format version {found}, and this qse-gym reads "
            f"up to {newest}. Upgrade qse-gym."
        )
    return record


def read_record(path: PathLike, kind: str, newest: int) -> dict[str, Any]:
    return parse_record(Path(path).read_bytes(), path, kind, newest)


def fresh_folder(path: PathLike) -> Path:
    """Make the folder `path`, or take it if it is empty."""
    path = Path(path)
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise OutputExistsError(f"{path} already exists. Choose another folder, or remove it.")
    path.mkdir(parents=True, exist_ok=True)
    return path


def numbered_folder(path: PathLike) -> Path:
    """Make the first of `path`, `path-2`, `path-3`, ... that does not exist yet."""
    candidate, number = Path(path), 1
    while candidate.exists():
        number += 1
        candidate = Path(f"{os.fspath(path)}-{number}")
    candidate.mkdir(parents=True)
    return candidate
