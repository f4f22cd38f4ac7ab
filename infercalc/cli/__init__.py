"""The `infercalc` command. Each subcommand is a module here with a `command` function or group."""

import sys
from collections.abc import Callable
from importlib import import_module

import typer

from infercalc import InputError, __version__
from infercalc.cli.output import note
from infercalc_intake.guard import guarding_files

COMMANDS = {
    "dashboard": "dashboard",
    "model": "model",
    "hardware": "hardware",
    "estimate": "estimate",
    "fits": "fits",
    "plan": "plan",
    "compare": "compare",
    "measure": "measure",
    "loadtest": "loadtest",
    "audit": "audit",
    "import": "import_files",
    "runs": "runs",
    "calibrate": "calibrate",
    "validate": "validate",
}


def _version(wanted: bool) -> None:
    if wanted:
        print(f"infercalc {__version__}")
        raise typer.Exit


def _root(
    version: bool = typer.Option(
        False, "--version", callback=_version, is_eager=True, help="Print the version."
    ),
) -> None:
    """Which GPUs, how many, how fast, and at what cost per token."""


def build(only: str | None = None) -> typer.Typer:
    """The application. Loading `only` the command that will run keeps start-up quick."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_root)
    for name in [only] if only in COMMANDS else COMMANDS:
        command = import_module(f"infercalc.cli.{COMMANDS[name]}").command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def main(
    arguments: list[str] | None = None, on_loaded: Callable[[], object] = lambda: None
) -> None:
    """Run one command and exit: 0 for an answer, 1 for a miss, 2 for bad input."""
    arguments = sys.argv[1:] if arguments is None else arguments
    app = build(arguments[0] if arguments else None)
    try:
        on_loaded()
        with guarding_files():
            app(arguments, prog_name="infercalc")
    except InputError as error:
        note(f"Error: {error}")
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
