"""`qse estimate`."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from qse_agents.cli.console import AsJson, parse_pairs, print_table
from qse_agents.progress import progress_bar

if TYPE_CHECKING:
    from qse_agents.tomography.result import Estimate

MOST_ROWS = 16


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
        int | None, typer.Option(help="CX chains in a measuring circuit. Default: 1.")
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
    from qse_agents.tomography.rounds import ROUNDS, Tomography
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
            with progress_bar("measuring", ROUNDS) as advance:
                result = estimate(file, **given, progress=lambda _: advance(1))
        except KeyboardInterrupt as error:
            for note in getattr(error, "__notes__", ()):  # Where the counts so far are.
                print(note, file=sys.stderr)
            raise
    elif given:
        raise InputError("A log is refitted as it is: only --out and --json apply.")
    else:
        result = Tomography.load(file).result()
    if as_json:
        print(json.dumps(result.record()))
    else:
        _show(result)
    if out:
        result.save(out)
        print(f"Saved {out}", file=sys.stderr)
    elif not as_json:
        print("\nAdd --out DIR to save the amplitudes, the preparing circuit and a picture.")


def _show(result: Estimate) -> None:
    state, n, test = result.state, result.n_qubits, result.model_check
    shown = sorted((-abs(state)).argsort()[:MOST_ROWS])
    rows = [(f"{i:0{n}b}", f"{state[i]:+z.5f}", f"{abs(state[i]) ** 2:.5f}") for i in shown]
    title = f"The {MOST_ROWS} largest of {len(state):,} amplitudes" if n > 4 else ""
    print_table(("basis state", "amplitude", "probability"), rows, title)
    low, high = result.infidelity_interval
    facts = {"Shots used": f"{result.shots_used:,}", "Infidelity, 95%": f"{low:.2g} to {high:.2g}"}
    if result.infidelity_to_target is not None:
        facts["Infidelity to the file's ideal state"] = f"{result.infidelity_to_target:.2g}"
    facts["Fidelity with the device's state"] = f"{result.fidelity:.4f}"
    facts["Purity of the device's state"] = f"{result.purity:.4f}"
    if result.readout_error is not None:
        rates = (f"{rate:.2%}" for rate in result.readout_error.mean(axis=1))
        facts["Readout error, from qubit 0 on"] = ", ".join(rates)
    outcome = "REJECTED, so the interval is widened" if test.rejected else "passed"
    facts["Model check"] = f"{outcome} (p = {test.p_value:.2g})"
    print()
    for name, value in facts.items():
        print(f"{name + ':':38}{value}")
