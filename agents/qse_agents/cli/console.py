"""What the commands share: options and tables."""

import json
from collections.abc import Iterable, Sequence
from typing import Annotated, Any

import typer

Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="A keyword of the environment. Repeatable."),
]
Options = Annotated[
    list[str] | None,
    typer.Option("--option", metavar="KEY=VALUE", help="A hyperparameter. Repeatable."),
]
NoiseRates = Annotated[
    list[str] | None,
    typer.Option(metavar="KEY=VALUE", help="A rate, such as depolarising=0.01. Repeatable."),
]
_RESERVED = ("seed", "episodes", "options", "progress", "out", "steps", "callback", "tensorboard")
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]


def parse_pairs(pairs: Iterable[str] | None) -> dict[str, Any]:
    """KEY=VALUE pairs. A value is JSON, a Python literal or else text; `a.b=1` nests."""
    from qse_gym.errors import InputError

    values: dict[str, Any] = {}
    for pair in pairs or ():
        key, equals, text = pair.partition("=")
        if not equals or not key.strip():
            raise InputError(f"Expected KEY=VALUE, got {pair!r}.")
        outer, dot, inner = key.strip().partition(".")
        value = _value(text.strip())
        if outer in _RESERVED:
            raise InputError(f"{outer} cannot be given as KEY=VALUE; see --help for its own flag.")
        values[outer] = {**values.get(outer, {}), inner: value} if dot else value
    return values


def _value(text: str) -> Any:
    from ast import literal_eval

    for parse in (json.loads, literal_eval):
        try:
            return parse(text)
        except (ValueError, SyntaxError):
            continue
    return text


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], title: str = "") -> None:
    """Print a table in which every cell stays text."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for name in header:
        table.add_column(Text(name), overflow="fold")
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    console = Console()
    if not console.is_terminal:
        console.width = 200
    if title:
        print(title)
    console.print(table)
