"""Counts in JSON files and in tables, as the arguments of `fit_counts`."""

import ast
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from qse_gym import checks
from qse_gym.errors import InputError

MAX_BYTES = 200_000_000
_PARTS = ("counts", "operators", "calibration", "target")
_SETTING = re.compile(r"[XYZ]+|[HVDARL]+")
_COUNT_NAME = re.compile(r"coinc|count|^n$|^cc$|freq|occurr|events")
_OUTCOME_NAME = re.compile(r"outcome|bit|result|read|measured")
_LAYOUTS = (
    "Give columns (setting, outcome, count), or a setting and one column for each outcome, or "
    "(projector, count) for photons."
)
Entry = tuple[str, str | None, Any]  # A setting, its outcome unless it is a projector, and a count.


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
        parts = _json(path, encoding) if is_json else {"counts": _table(path, decimal, encoding)}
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
        parts["counts"] = _gathered(entry for record in records for entry in _record(record))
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
    settings = [key for key in fields if _SETTING.fullmatch(_plain(fields[key]))]
    counts = [key for key in fields if _COUNT_NAME.search(key)]
    outcomes = [fields[key] for key in fields if _OUTCOME_NAME.search(key) and key not in counts]
    if len(settings) != 1 or len(counts) != 1:
        raise InputError('each item of a list must be like {"setting": "XZ", "counts": {...}}.')
    setting, given = _plain(fields[settings[0]]), fields[counts[0]]
    if isinstance(given, dict):
        yield from ((setting, outcome, count) for outcome, count in given.items())
    else:
        yield setting, str(outcomes[0]) if outcomes else None, given


def _table(path: Path, decimal: str | None, encoding: str) -> dict[str, Any]:
    from qse_agents.cells import read_cells

    cells = read_cells(path, decimal=decimal, encoding=encoding)
    if len(cells.text) == 1 and all(_SETTING.fullmatch(_plain(name)) for name in cells.text):
        return _gathered(
            (_plain(name), None, count) for name, count in cells.numbers.iloc[0].items()
        )
    first = cells.text.iloc[0]
    if cells.header_row is None and not any(_SETTING.fullmatch(_plain(cell)) for cell in first):
        cells = read_cells(path, True, decimal, encoding)  # Names such as 00 and 01 look like data.
    text, numbers = cells.text, cells.numbers
    shares = text.map(lambda cell: bool(_SETTING.fullmatch(_plain(cell)))).mean()
    if not (named := list(text.columns[shares > 0.5])):
        raise InputError(f"no column holds settings such as XZ or HV. {_LAYOUTS}")
    settings = text[named].map(_plain).sum(axis=1)
    rest = [name for name in text.columns if name not in named]
    photons = bool(settings.str.fullmatch("[HVDARL]+").any())
    wide = [name for name in rest if re.fullmatch(r"\D*[01 ]+\W*", name)]
    nested = [name for name in rest if text[name].str.startswith("{").all()]
    entries: list[Entry] = []
    if len(wide) > 1 and not photons:
        for name in wide:
            counts = numbers[name].where(text[name] != "", 0)
            entries += zip(settings, [re.sub("[^01]", "", name)] * len(text), counts, strict=True)
    elif len(nested) == 1:
        for setting, cell in zip(settings, text[nested[0]], strict=True):
            entries += ((setting, *pair) for pair in _dictionary(cell).items())
    else:
        count = _column(rest[::-1], _COUNT_NAME, "counts", 1 if photons else 2)
        others = [name for name in rest if name != count]
        outcomes = (
            [None] * len(text) if photons else text[_column(others, _OUTCOME_NAME, "outcomes")]
        )
        entries += zip(settings, outcomes, numbers[count], strict=True)
    if photons:
        _require_equal_times(
            numbers[[name for name in rest if re.search("(?i)time|durat|secs?", name)]]
        )
    # A row of totals, or a note, has no setting. A mistyped setting must not be skipped, though.
    return _gathered(entry for entry in entries if not entry[0].startswith(("TOTAL", "SUM")))


def _column(names: list[str], pattern: re.Pattern[str], what: str, expected: int = 1) -> str:
    """The column whose name says that it holds `what`, or the first if there is no choice."""
    found = [name for name in names if pattern.search(name.lower())]
    found = [name for name in found if not re.search("(?i)single|accid|dark", name)]
    if len(found) == 1 or (len(found) == 0 and len(names) == expected):
        return (found or names)[0]
    if len(found) > 1:
        raise InputError(f"the {what} could be in any of the columns {found}. Keep only one.")
    raise InputError(f"no column is named for the {what}. {_LAYOUTS}")


def _require_equal_times(times: Any) -> None:
    if (uneven := times.columns[times.nunique() > 1]).size:
        raise InputError(
            f"the column {uneven[0]!r} varies, and photon counts must be taken for equal times. "
            "In Python, scale each projector by its time and pass them as operators=."
        )


def _dictionary(cell: str) -> dict[Any, Any]:
    try:
        return dict(ast.literal_eval(cell))
    except (ValueError, TypeError, SyntaxError, RecursionError):
        raise InputError(f"{cell[:40]!r} is not a dictionary of counts.") from None


def _plain(cell: Any) -> str:
    """A setting without the marks that people put around and between its letters."""
    return re.sub(r"[\s,;_|<>⟩()\[\]'\"⊗-]", "", str(cell)).upper()


def _gathered(entries: Any) -> dict[str, Any]:
    """Counts by setting. Repeated settings add up, and lost leading zeros are put back."""
    entries = list(entries)
    n = max((len(setting) for setting, _, _ in entries if _SETTING.fullmatch(setting)), default=0)
    outcomes = {re.sub(r"[\s|<>⟩'\"]|\.0$|^0b", "", str(key)) for _, key, _ in entries}
    decimal = any(re.fullmatch(r"\d*[2-9]\d*", outcome) for outcome in outcomes)
    projectors: Counter[str] = Counter()
    counts: dict[str, Any] = defaultdict(Counter)
    for setting, outcome, count in entries:
        if not isinstance(count, int | float) or not count >= 0:
            where = setting if outcome is None else f"{setting}, {outcome}"
            raise InputError(f"the count of {where} is missing, negative or no number.")
        setting = setting.zfill(n) if setting.isdecimal() else setting
        if outcome is None:
            if setting in projectors:
                raise InputError(
                    f"the projector {setting} repeats. Pass such counts in Python, with operators=."
                )
            projectors[setting] = count
            continue
        key = re.sub(r"[\s|<>⟩'\"]|\.0$|^0b", "", str(outcome))
        counts[setting][(int(key) if decimal else key.zfill(n)) if key.isdecimal() else key] += (
            count
        )
    return {**projectors, **counts}
