"""`qse train`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from qse_agents.cli.console import Options, Settings, parse_pairs, progress_bar


def command(
    algorithm: Annotated[str, typer.Argument(metavar="ALGO", help="A policy from `qse list`.")],
    env_id: Annotated[str, typer.Argument(metavar="ID", help="An environment from `qse list`.")],
    steps: Annotated[float | None, typer.Option(metavar="N", help="Default: the preset's.")] = None,
    out: Annotated[Path | None, typer.Option(help="Default: runs/ALGO-ID.")] = None,
    seed: int = 0,
    settings: Settings = None,
    options: Options = None,
    tensorboard: Annotated[bool, typer.Option(help="Also write TensorBoard logs.")] = False,
) -> None:
    """Train a policy. After Ctrl-C, the same command resumes."""
    from qse_agents.policies.recipe import Recipe

    keywords, chosen = parse_pairs(settings), parse_pairs(options)
    recipe = Recipe.resolve(algorithm, env_id, keywords, steps, seed, chosen)  # type: ignore[arg-type]
    out = out or Path("runs", f"{algorithm}-{recipe.env_id}")
    from qse_agents.policies.training import train

    try:
        with progress_bar(f"Training {algorithm}", recipe.steps) as advance:
            record = train(
                algorithm,
                env_id,
                out=out,
                steps=recipe.steps,
                seed=seed,
                options=chosen,
                tensorboard=tensorboard,
                progress=advance,
                **keywords,
            ).record
    except KeyboardInterrupt:
        print(f"Interrupted. Repeat the command to resume from {out}.", file=sys.stderr)
        raise typer.Exit(130) from None
    print(
        f"Trained {record['steps_done']:,} steps on {record['shots']:.2g} shots "
        f"in {record['seconds']:.0f} CPU seconds.\n"
        f"Score it with: qse evaluate {shlex.quote(str(out))}"
    )
