"""Counts in JSON files and in tables, as the arguments of `fit_counts`."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from qse_agents.tomography.count_tables import (
    COUNT_NAME,
    OUTCOME_NAME,
    SETTING,
    Entry,
    gathered,
    plain,
    read_table,
)
from qse_gym import checks
from qse_gym.errors import InputError

MAX_BYTES = 200_000_000
_PARTS = ("counts", "operators", "calibration", "target")


def read_counts(
    path: Path, decimal: str | None = None, encoding: str = "utf-8-sig"
) -> dict[str, Any]:
    """The keywords of `fit_counts` that a file holds.

    Settings that are bitstrings, such as "00", are prepared states and go to `calibration`.
    """
    if (size := path.stat().st_size) > MAX_BYTES:
        raise InputError(f"{path} has {size:,} bytes, past the limit of {MAX_BYTES:,}.")
    checks.require_memory(20 * size, f"Reading {path}")
    with path.open("rb") as file:
        is_json = path.suffix.lower() == ".json" or re.match(rb'\s*(\[\s*)?{\s*"', file.read(200))
    try:
        parts = (
            _json(path, encoding) if is_json else {"counts": read_table(path, decimal, encoding)}
        )
    except InputError as error:
        raise InputError(f"Cannot read {path}: {error}") from None
    if isinstance(counts := parts["counts"], dict):
        known = {key: counts.pop(key) for key in list(counts) if re.fullmatch("[01 ]+", key)}
        parts |= {"calibration": known} if known else {}
    return parts


def read_state(path: Path) -> Any:
    """A target's amplitudes or matrix from JSON; any other file is left to `fit_counts`."""
    try:
        return _complex(_parsed(path, "utf-8-sig")) if path.suffix.lower() == ".json" else path
    except InputError as error:
        raise InputError(f"Cannot read {path}: {error}") from None


def is_log(path: Path) -> bool:
    """Whether `path` is a measurement log of ours."""
    with path.open("rb") as file:
        return b'"qse-gym/measurement-log"' in file.read(100)


def _parsed(path: Path, encoding: str) -> Any:
    try:
        return json.loads(path.read_text(encoding), object_pairs_hook=_unrepeated)
    except (ValueError, LookupError, RecursionError) as error:
        raise InputError(f"it is not JSON in {encoding.removesuffix('-sig')}: {error}.") from None


def _json(path: Path, encoding: str) -> dict[str, Any]:
    content = _parsed(path, encoding)
    parts = {key.lower(): content[key] for key in content} if isinstance(content, dict) else {}
    parts = {key: parts[key] for key in _PARTS if key in parts} if "counts" in parts else {}
    if not parts and isinstance(content, dict):  # The counts stand at the top, beside the rest.
        parts = {key: content.pop(key) for key in _PARTS if key in content}
    parts = {"counts": content} | parts
    if "operators" in parts:
        parts["operators"] = _complex(parts["operators"])
    elif isinstance(records := parts["counts"], list):
        parts["counts"] = gathered(entry for record in records for entry in _record(record))
    if parts.get("target") is not None:
        parts["target"] = _complex(parts["target"])
    return parts


def _unrepeated(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(content := dict(pairs)) < len(pairs):
        raise ValueError(
            f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} repeats"
        )
    return content


def _complex(value: Any) -> Any:
    """JSON has no complex numbers: they are strings such as "0.5-0.5j", or {"real", "imag"}."""
    try:
        if isinstance(value, dict):
            return np.array(value["real"], float) + 1j * np.array(value.get("imag", 0), float)
        text = np.char.replace(np.char.replace(np.array(value).astype(str), " ", ""), "i", "j")
        return text.astype(complex)
    except (KeyError, TypeError, ValueError):
        raise InputError(
            'operators and target must be arrays of numbers or of strings such as "0.5-0.5j", or '
            '{"real": [...], "imag": [...]}.'
        ) from None


def _record(record: Any) -> Iterator[Entry]:
    """The entries of one object such as {"basis": "XZ", "counts": {...}}."""
    fields = {key.lower(): record[key] for key in record} if isinstance(record, dict) else {}
    settings = [key for key in fields if SETTING.fullmatch(plain(fields[key]))]
    counts = [key for key in fields if COUNT_NAME.search(key)]
    outcomes = [fields[key] for key in fields if OUTCOME_NAME.search(key) and key not in counts]
    if len(settings) != 1 or len(counts) != 1:
        raise InputError('each item of a list must be like {"setting": "XZ", "counts": {...}}.')
    setting, given = plain(fields[settings[0]]), fields[counts[0]]
    if isinstance(given, dict):
        yield from ((setting, outcome, count) for outcome, count in given.items())
    else:
        yield setting, str(outcomes[0]) if outcomes else None, given
