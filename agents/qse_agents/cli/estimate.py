"""`qse estimate`."""

from __future__ import annotations

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from qse_agents.cli._estimates import present
from qse_agents.cli.console import AsJson, parse_pairs
from qse_agents.progress import progress_bar


def command(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE", help="OpenQASM 2 or 3, QPY or .npy; or a .json log, which is refitted."
        ),
    ],
    shots: Annotated[
        float | None, typer.Option(metavar="N", help="The budget. Default: 100000.")
    ] = None,
    readout: Annotated[
        str | None, typer.Option(help="bitstring (default), or counts: success or failure only.")
    ] = None,
    backend: Annotated[str | None, typer.Option(help="aer, in place of our simulator.")] = None,
    noise: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="A rate, such as depolarising=0.01. Repeatable."),
    ] = None,
    depth: Annotated[
        int | None, typer.Option(help="CX chains in a measuring circuit. Default: 0.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Picks the circuits. Default: 0.")] = None,
    log: Annotated[
        Path | None, typer.Option(help="Keep the counts in this file, and carry on from it.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="A new folder for the amplitudes, OpenQASM and picture.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Estimate the state of your own circuit, with an error bar."""
    from qse_agents import storage
    from qse_agents.tomography.estimation import estimate
    from qse_agents.tomography.rounds import Tomography
    from qse_gym.errors import InputError

    options: dict = {"shots": shots, "readout": readout, "sampler": backend, "depth": depth}
    options |= {"noise": parse_pairs(noise) or None, "seed": seed, "log": log}
    given = {key: value for key, value in options.items() if value is not None}
    if out and log and log.resolve().is_relative_to(out.resolve()):
        raise InputError("Keep --log outside --out, which must be empty.")
    if out:
        storage.require_fresh(out)  # Refused before any shot is spent.
    if file.suffix.lower() != ".json":
        try:
            with progress_bar("measuring", int(shots or 100_000)) as advance:
                result = estimate(file, **given, progress=advance)
        except KeyboardInterrupt as error:
            for note in getattr(error, "__notes__", ()):  # Where the counts so far are.
                print(note, file=sys.stderr)
            raise
    elif given:
        raise InputError("A log is refitted as it is: only --out and --json apply.")
    else:
        result = Tomography.load(file).result()
    with storage.fresh_folder(out) if out else nullcontext() as folder:
        present(result, as_json, folder)
