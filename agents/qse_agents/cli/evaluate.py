"""`qse evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from qse_agents.cli.console import AsJson, Settings, parse_pairs
from qse_agents.cli.run import Plot, Seed, Seeds, compare


def command(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder from `qse train`.")],
    seeds: Seeds = 100,
    seed: Seed = 0,
    settings: Settings = None,
    plot: Plot = None,
    as_json: AsJson = False,
) -> None:
    """Score a trained policy on new instances of the task that it was trained on."""
    from qse_agents.policies.stored import StoredPolicy

    policy = StoredPolicy(folder)
    keywords = policy.task_keywords(parse_pairs(settings))
    compare(policy.recipe.env_id, {str(folder): policy}, seeds, seed, keywords, {}, plot, as_json)
