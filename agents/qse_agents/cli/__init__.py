"""The `qse` command. Each subcommand is the function `command` of one module here."""

import io
import sys
import traceback
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

import typer

COMMANDS = tuple(
    name for _, name, _ in iter_modules(__path__) if name[0] != "_" and name != "console"
)
_OURS = ("qse_gym", "qse_agents")


def make_app(commands: tuple[str, ...] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )

    @app.callback()
    def qse() -> None:
        """Learn quantum states and train photonic devices from measurement counts."""

    for name in commands:
        app.command(name)(import_module(f"{__name__}.{name}").command)
    return app


def main(arguments: list[str] | None = None) -> None:
    """Run `qse`. Bad input ends in one line on standard error, and exit status 2."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):  # Not every terminal can show "±" or a class name.
        sys.stdout.reconfigure(errors="backslashreplace")
    named = tuple(name for name in arguments[:1] if name in COMMANDS)
    try:
        make_app(named or COMMANDS)(arguments, prog_name="qse")
    except Exception as error:
        if not _is_refusal(error):
            raise
        notes = getattr(error, "__notes__", ())  # Such as where the counts so far are.
        print(*notes, f"Error: {str(error) or type(error).__name__}", sep="\n", file=sys.stderr)
        sys.exit(2)


def _is_refusal(error: Exception) -> bool:
    """Ours, or the system's answer to a request of ours, with none of a user's code in between."""
    from qse_gym.errors import QSEError

    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    packages = (frame.f_globals.get("__name__", "").partition(".")[0] for frame in frames)
    callers = [name for name in packages if name not in sys.stdlib_module_names]
    if any(_is_users(name) for name in set(callers)):
        return isinstance(error, MemoryError)
    asked_by_us = callers[-1] in _OURS
    return isinstance(error, QSEError | MemoryError) or (asked_by_us and isinstance(error, OSError))


def _is_users(package: str) -> bool:
    """Whether `package` is a file or folder that no installer has put there."""
    if package in _OURS or not (file := getattr(sys.modules.get(package), "__file__", None)):
        return False
    home = Path(file).parents[1 if Path(file).stem == "__init__" else 0]
    return not any(home.glob("*.dist-info"))
