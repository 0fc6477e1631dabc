"""`qse kernel`."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from qse_agents.cli.console import AsJson, print_table
from qse_agents.progress import progress_bar

Text = str | None
Columns = list[str] | None


def command(
    file: Annotated[Path | None, typer.Argument(help="A CSV or TSV table.")] = None,
    dataset: Annotated[
        Text,
        Option(help="In place of FILE: breast-cancer, ionosphere, spambase (online), example."),
    ] = None,
    label: Annotated[Text, Option(help="The class column: a name, or a number from 1.")] = None,
    drop: Annotated[Columns, Option(help="A column to leave out. Repeatable.")] = None,
    keep: Annotated[
        Columns, Option(help="A column that only looks like an ID. Repeatable.")
    ] = None,
    positive: Annotated[Text, Option(help="The class that F1 scores. Default: the rarer.")] = None,
    paper: Annotated[bool, Option("--paper", help="Tune nothing, as the paper does.")] = False,
    qubits: Annotated[int, Option(help="Principal components, one for each qubit.")] = 8,
    folds: Annotated[int, Option(help="Stratified folds.")] = 10,
    feature_map: Annotated[str, Option(help="z, zz, or Pauli strings such as Y,ZZ.")] = "zz",
    shots: Annotated[
        int | None, Option(help="Shots for each kernel entry. Default: exact.")
    ] = None,
    runs: Annotated[int | None, Option(help="Geometric counts for each kernel entry.")] = None,
    variational: Annotated[
        Text, Option(metavar="AGENT", help="Add a variational classifier, trained by e.g. es.")
    ] = None,
    seed: Annotated[int, Option(help="Picks the folds and the shot noise.")] = 0,
    device: Annotated[str, Option(help="cpu or cuda, for the quantum kernel.")] = "cpu",
    header: Annotated[
        bool | None, Option("--header/--no-header", help="Default: judged from the file.")
    ] = None,
    decimal: Annotated[
        Text, Option(help="The decimal mark. Default: judged from the file.")
    ] = None,
    encoding: Annotated[str, Option(help="The file's text encoding.")] = "utf-8-sig",
    out: Annotated[Path | None, Option(help="A new folder for results.json and folds.png.")] = None,
    as_json: AsJson = False,
) -> None:
    """Compare a quantum-kernel SVM with classical SVMs on a table."""
    from qse_gym.errors import InputError

    if (file is None) == (dataset is None):
        raise InputError("Give either a FILE or --dataset NAME, such as --dataset example.")
    from qse_agents import cells, storage
    from qse_agents.classify import compare, datasets, models, report, table

    settings = models.Settings(
        qubits=qubits,
        folds=folds,
        paper=paper,
        feature_map=models.parse_feature_map(feature_map),
        shots=shots,
        runs=runs,
        variational=variational,
        positive=positive,
        seed=seed,
        device=device,
    )
    source = file.name if file else str(dataset)
    read = (
        cells.read_cells(file, header, decimal, encoding) if file else datasets.load_cells(source)
    )
    data = table.to_table(read, label, drop or (), keep or ())
    log = sys.stderr if as_json else sys.stdout
    print(*report.describe(data), sep="\n", file=log, flush=True)
    compare.check(data, settings)
    if out:
        storage.require_fresh(out)
        out.mkdir(parents=True, exist_ok=True)
    # Whatever a user's optimiser prints stays out of the results.
    with redirect_stdout(sys.stderr), progress_bar("Folds", folds) as advance:
        result = {"source": source, **compare.compare(data, settings, lambda: advance(1))}
    if as_json:
        print(json.dumps(result))
    else:
        for name in result["models"]:
            print_table(*report.fold_table(result, name))
        print_table(*report.summary_table(result))
        print("", *report.conclusions(result), sep="\n")
    if out:
        report.save(result, source, out)
        print(f"Saved results.json and folds.png in {out}", file=log)
