"""The cells of a delimited file: its separator, its header and how it writes numbers."""

import csv
import io
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import mode

import numpy as np
import pandas as pd

from qse_gym import checks
from qse_gym.errors import InputError

MAX_ROWS = 20_000
MAX_CELLS = 5_000_000
MAX_BYTES = 100_000_000
_HEAD = 200  # Rows that the layout is judged on.

# Spellings of "no value", in lower case. In a column of numbers, NOT_A_NUMBER counts too.
MISSING = {"", "?", "na", "n/a", "nan", "null", "#n/a", "#div/0!", "#value!", "#ref!", "#num!"}
NOT_A_NUMBER = {"-", ".", "none", "inf", "-inf", "+inf", "infinity", "-infinity"}
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(([1-9]\d{{0,2}}([{group} ']\d{{3}})+|\d+)([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?",
        re.ASCII | re.IGNORECASE,
    )
    for mark, group in (".,", ",.")
}


@dataclass(frozen=True)
class Cells:
    """A table's body. Both frames are indexed by the row's number in the file, from 1."""

    text: pd.DataFrame  # Trimmed, and "" where a value is missing.
    numbers: pd.DataFrame  # NaN where a cell holds no finite number.
    header_row: int | None
    skipped_rows: list[int]  # Titles and the like, above the data.


def read_cells(
    path: Path, header: bool | None = None, decimal: str | None = None, encoding: str = "utf-8-sig"
) -> Cells:
    """Read a file. `header` and `decimal` are worked out from it where they are None."""
    if (size := path.stat().st_size) > MAX_BYTES:
        raise InputError(
            f"{path} has {size / 1e6:,.0f} MB, past the limit of {MAX_BYTES / 1e6:.0f} MB."
        )
    checks.require_memory(10 * size, f"Reading {path}")
    try:
        content = path.read_text(encoding=encoding).replace("\0", "")
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding.removesuffix('-sig')} text. Save it as CSV in UTF-8, "
            "or name its encoding, as in --encoding cp1252 or --encoding utf-16."
        ) from None
    except LookupError:
        raise InputError(f"Unknown encoding {encoding!r}.") from None
    return parse_cells(content, header, decimal)


def parse_cells(content: str, header: bool | None = None, decimal: str | None = None) -> Cells:
    """`read_cells` for text in memory."""
    separator, widths = _layout(content)
    raw = _split(content, separator, max(widths))
    codes, spellings = pd.factorize(raw.to_numpy().ravel())
    codes = codes.reshape(raw.shape)
    words = [unicodedata.normalize("NFKC", s).strip().replace("−", "-") for s in spellings]
    values = _to_numbers(words, decimal or _decimal_mark(words, separator))
    written = pd.DataFrame(np.array(words, object)[codes], raw.index + 1, dtype=object)
    present = np.array(["" if word.lower() in MISSING else word for word in words], object)
    text = pd.DataFrame(present[codes], written.index, dtype=object)
    numbers = pd.DataFrame(values[codes], written.index)

    filled = np.array([word != "" for word in words])[codes]
    rows, columns = written.index[filled.any(axis=1)], written.columns[filled.any(axis=0)]
    head = (rows[:_HEAD], columns)
    header_row, start = _find_header(written.loc[head], text.loc[head], numbers.loc[head], header)
    body = rows[rows >= start]
    if body.empty:
        raise InputError("The file has no rows of data.")
    if len(body) > MAX_ROWS:
        raise _too_large(f"{len(body):,} rows")
    _refuse_long_rows(filled, body, widths, header_row)
    columns = written.columns[filled[body - 1].any(axis=0)]
    titles = [""] * raw.shape[1] if header_row is None else list(written.loc[header_row])
    if header_row is not None and widths[header_row - 1] == columns[-1]:
        titles = ["", *titles]  # R leaves the column of row names out of its header.
    if header_row is not None:
        columns = written.columns[[i in columns or bool(titles[i]) for i in written.columns]]
    names = _distinct([titles[i] or f"column {i + 1}" for i in columns])
    return Cells(
        text.loc[body, columns].set_axis(names, axis=1),
        numbers.loc[body, columns].set_axis(names, axis=1),
        header_row,
        [int(row) for row in rows[rows < start] if row != header_row],
    )


def _too_large(found: str) -> InputError:
    return InputError(
        f"The table has {found}, past the limit of {MAX_ROWS:,} rows and {MAX_CELLS:,} cells. "
        "A kernel matrix grows with the square of the rows: use a random sample."
    )


def _refuse_long_rows(
    filled: np.ndarray, body: pd.Index, widths: list[int], header_row: int | None
) -> None:
    """An unquoted separator shifts the rest of its row into the wrong columns."""
    usual = mode([widths[row - 1] for row in body[body <= len(widths)]] or [filled.shape[1]])
    if header_row is not None:
        usual = max(usual, widths[header_row - 1])
    long = body[filled[body - 1, usual:].any(axis=1)]
    if len(long):
        raise InputError(
            f"Row {long[0]} has more than the {usual} fields of the other rows. "
            "Put quotes around a value that holds the separator."
        )


def _layout(content: str) -> tuple[str, list[int]]:
    """The separator that splits the first rows most evenly, and the fields in each of them."""
    if not content.strip():
        raise InputError("The file is empty.")
    lines = content.split("\n", 2 * _HEAD)[: 2 * _HEAD]
    best: tuple[float, str, list[int]] = (0.0, "", [])
    # A tie goes to the earlier one: commas split "1,5;2,5" evenly too.
    for separator in "\t;|, ":
        if separator == " " and best[0] > 0.5:
            break
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        try:
            records = list(islice(reader, 2 * _HEAD))
        except csv.Error:  # An overlong field: this is not the separator.
            continue
        widths = Counter(len(record) for record in records if "".join(record).strip())
        evenness = max((n for width, n in widths.items() if width > 1), default=0)
        if evenness and evenness / widths.total() > best[0]:
            best = (evenness / widths.total(), separator, [len(record) for record in records])
    if not best[1]:
        raise InputError("Found only one column. Separate columns by commas, semicolons or tabs.")
    return best[1], best[2]


def _split(content: str, separator: str, width: int) -> pd.DataFrame:
    """Every field as text. Blank lines are kept, so that rows keep their numbers."""
    content = content.rstrip(f"\n {separator}")
    lines = sum(1 for line in io.StringIO(content) if line.strip(f"\n {separator}"))
    if lines > MAX_ROWS + _HEAD or (lines - 1) * width > MAX_CELLS:
        raise _too_large(f"{lines:,} lines of {width:,} columns")
    checks.require_memory(200 * (content.count("\n") + 1) * width, "Reading the table")
    try:
        return pd.read_csv(
            io.StringIO(separator.join(map(str, range(width))) + "\n" + content),
            sep=r"\s+" if separator == " " else separator,
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        # pandas counts the line of column numbers that was put in front.
        cause = re.sub(r"(?<=line )\d+", lambda line: str(int(line[0]) - 1), str(error))
        raise InputError(
            f"The file is not a table: {cause.split('error: ')[-1].strip()}."
        ) from None


def _decimal_mark(words: list[str], separator: str) -> str:
    """The mark that more of the numbers need."""
    point, comma = _NUMBER["."].fullmatch, _NUMBER[","].fullmatch
    commas = sum(1 for word in words if "," in word and comma(word) and not point(word))
    needing_point = (word for word in words if point(word) and not comma(word))
    points = len(list(islice(needing_point, commas + 1)))
    if commas == points == 0:
        for word in filter(point, words):
            if "," in word or (separator == ";" and "." in word):
                raise InputError(
                    f"{word!r} could have a decimal mark or a thousands mark. "
                    "Say which mark is the decimal one: --decimal , or --decimal ."
                )
    return "," if commas > points else "."


def _to_numbers(words: list[str], decimal: str) -> np.ndarray:
    """The finite number that each word spells, or NaN."""
    is_number = checks.choose("decimal mark", decimal, _NUMBER).fullmatch
    group = "," if decimal == "." else "."
    plain = (
        w.replace(group, "").replace(" ", "").replace("'", "") if is_number(w) else "nan"
        for w in words
    )
    values = np.array([float(word.replace(",", ".")) for word in plain])
    return np.where(np.isfinite(values), values, np.nan)


def _find_header(
    written: pd.DataFrame, text: pd.DataFrame, numbers: pd.DataFrame, header: bool | None
) -> tuple[int | None, int]:
    """The header's row, if there is one, and the row at which the data start."""
    filled = written.ne("").sum(axis=1)
    full = (filled >= 2) & (2 * filled > filled.median())
    if not full.any():
        raise InputError("The file has no rows of data.")
    unlike = _unlike_data(text[full], numbers[full])
    first = unlike.index[0]
    if header is False:
        return None, first
    unlike[first] |= bool(header) or len(unlike) == 1
    start = unlike.idxmin() if not unlike.all() else unlike.index[-1] + 1
    above = written.loc[unlike.index[unlike.index < start]]
    if above.empty:
        return None, start
    # Among titles, group names and units, the header has the most different names over the data.
    used = written.loc[start:].ne("").any()
    names = above.where(above.ne(""))
    fit = names.loc[:, used].nunique(axis=1) - names.loc[:, ~used].count(axis=1) / len(used)
    return int(fit.idxmax()), start


def _unlike_data(text: pd.DataFrame, numbers: pd.DataFrame) -> pd.Series:
    """Which rows hold names where the other rows hold numbers or repeated categories."""
    given = text.ne("")
    numeric = 2 * numbers.notna().sum() >= given.sum().clip(lower=1)
    words = (given & numbers.isna()).loc[:, numeric].sum(axis=1)
    unlike = (words > 0) & (2 * words >= given.loc[:, numeric].sum(axis=1))
    # Some headers are numbers, such as wavelengths. Then the categories' names give them away.
    categories = text.loc[:, ~numeric & (4 * text.nunique() <= len(text)) & (given.mean() > 0.5)]
    if not categories.empty:
        once = categories.apply(lambda column: ~column.duplicated(keep=False) & column.ne(""))
        unlike |= 2 * once.sum(axis=1) > once.shape[1]
    # pandas names columns 0, 1, 2, ..., and the last may have been given a name.
    top = numbers.iloc[0].dropna().to_numpy()
    if len(top) >= max(3, text.shape[1] - 2) and np.array_equal(top, np.arange(len(top))):
        unlike.iloc[0] = True
    return unlike


def _distinct(names: list[str]) -> list[str]:
    counts = Counter(names)
    return [f"{name} ({i + 1})" if counts[name] > 1 else name for i, name in enumerate(names)]
