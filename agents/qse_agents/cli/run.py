"""`qse run`."""

import json
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from qse_agents.cli.console import AsJson, Options, Settings, parse_pairs, print_table
from qse_agents.progress import progress_bar

Seeds = Annotated[int, typer.Option(help="How many hidden instances.")]
Seed = Annotated[int, typer.Option(help="Picks the instances; the same for every agent.")]
Plot = Annotated[Path | None, typer.Option(help="Save a plot of error against shots here.")]


def command(
    env_id: Annotated[str, typer.Argument(metavar="ID", help="An environment from `qse list`.")],
    agent: Annotated[
        list[str] | None,
        typer.Option(
            help="A name from `qse list`, a folder from `qse train`, or module:Class. "
            "Repeat it to compare agents. Default: es."
        ),
    ] = None,
    seeds: Seeds = 10,
    seed: Seed = 0,
    settings: Settings = None,
    options: Options = None,
    plot: Plot = None,
    as_json: AsJson = False,
) -> None:
    """Run agents on hidden instances, at equal shots."""
    agents, keywords = {name: name for name in agent or ["es"]}, parse_pairs(settings)
    compare(env_id, agents, seeds, seed, keywords, parse_pairs(options), plot, as_json)


def compare(
    env_id: str,
    agents: Mapping[str, Any],
    seeds: int,
    seed: int,
    keywords: Mapping[str, Any],
    options: Mapping[str, Any],
    plot: Path | None,
    as_json: bool,
) -> None:
    """Evaluate each of `agents`, then print and plot the results."""
    from qse_agents.study.report import comparison
    from qse_agents.trials import evaluate, prepare
    from qse_agents.zoo import make_agent, tuned_for

    if plot:
        comparison.require_new_picture(plot)
    results = {}
    with redirect_stdout(sys.stderr):  # Whatever an agent prints stays out of the results.
        made = {
            name: make_agent(agent, tuned_for(agent, env_id, keywords), **options)
            for name, agent in agents.items()
        }
        for solver in made.values():  # Refuse a misfit before any agent has run.
            prepare(env_id, solver, keywords)
        for name, solver in made.items():
            with progress_bar(name, seeds) as advance:
                results[name] = evaluate(
                    env_id, solver, episodes=seeds, seed=seed, progress=advance, **keywords
                )
    if as_json:
        records = [comparison.record(name, seed, options, one) for name, one in results.items()]
        print(json.dumps(records[0] if len(records) == 1 else {"runs": records}, default=str))
    else:
        print_table(*comparison.table(results))
    if plot:
        comparison.save_plot(results, plot)
        print(f"Saved {plot}", file=sys.stderr)
