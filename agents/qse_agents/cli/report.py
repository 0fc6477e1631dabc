"""`qse report`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

_SHOWN = 10  # Problems; the page lists them all.


def command(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder from `qse study`.")],
) -> None:
    """Write a study's HTML page, figures and CSV tables from its stored results."""
    from qse_agents.study.report.page import write_report

    results = write_report(folder)
    for problem in results.problems[:_SHOWN]:
        print(problem, file=sys.stderr)
    print(f"Report: {folder / 'report.html'}")
    if results.problems:
        count = len(results.problems)
        print(f"It lacks {count:,} results. `qse study` redoes only those.", file=sys.stderr)
        raise typer.Exit(1)
