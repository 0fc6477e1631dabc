"""`qse study`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from qse_agents.cli import report
from qse_agents.progress import progress_bar


def command(
    file: Annotated[Path, typer.Argument(metavar="FILE.toml", help="The study's design.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new folder, or this study's to resume.")
    ] = None,
    workers: Annotated[
        int | None, typer.Option(min=0, help="Processes; 0 runs in this one. Default: all cores.")
    ] = None,
    ray: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this existing Ray cluster.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the jobs; run none.")] = False,
) -> None:
    """Run the missing jobs of a study, and write its report."""
    from qse_agents.study.jobs import RESULT, Store
    from qse_agents.study.launch import run_study
    from qse_agents.study.plan import make_plan
    from qse_gym.errors import InputError

    if out is None and not dry_run:
        raise InputError("Give a folder for the results: --out DIR.")
    plan = make_plan(file)
    if dry_run or out is None:
        for job in plan.jobs:
            done = out and (Store(out).folder(job) / RESULT).exists()
            print(job.id, "done   " if done else "missing", job.label)
        print(f"Jobs: {len(plan.jobs):,}")
        return
    try:
        with progress_bar(plan.design.name, len(plan.jobs)) as advance:
            tally = run_study(plan, out, workers=workers, ray=ray, progress=advance)
    except KeyboardInterrupt:
        print("Interrupted. The same command resumes the study.", file=sys.stderr)
        raise
    for message in tally.damaged:
        print(f"Redone: {message}", file=sys.stderr)
    for text in dict.fromkeys(tally.tracebacks.values()):  # Many jobs may meet one bug.
        print(text, file=sys.stderr)
    for key, message in tally.failed.items():
        print(f"Failed: {message} ({out / 'jobs' / key})", file=sys.stderr)
    print(f"Jobs: {len(tally.ran):,} run, {len(tally.kept):,} kept, {len(tally.failed):,} failed")
    if not tally.ran and not tally.kept:
        raise typer.Exit(1)
    report.command(out)
