"""The command's entry point. Commands import what they need only when run, so that --help is quick."""

import sys
import warnings
from typing import Annotated

import typer

import askless
from askless.cli import console
from askless.cli.demo import demo
from askless.cli.evaluate import evaluate
from askless.cli.export import export
from askless.cli.fit import estimate, fit, info
from askless.cli.help import FIT_EXAMPLE, GroupedHelp
from askless.cli.interviews import ask, serve
from askless.cli.monitor import monitor
from askless.cli.next import next_steps
from askless.core.errors import AsklessError, on_command_line

USER_ERROR = 2

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
app.command()(demo)
app.command(cls=GroupedHelp, help=FIT_EXAMPLE)(fit)
app.command()(evaluate)
app.command(cls=GroupedHelp)(estimate)
app.command("next")(next_steps)
for command in (ask, serve, export, monitor, info):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(askless.__version__)
        raise typer.Exit


@app.callback()
def _main(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    """Learn which costly features to get for each case, and when to stop."""


def run(arguments: list[str] | None = None) -> None:
    """Run the command. A user's mistake exits with 2 and one message."""
    with warnings.catch_warnings(), on_command_line():
        warnings.showwarning = console.show_warning
        try:
            app(arguments, prog_name="askless")
        except AsklessError as error:
            console.complain("Error", str(error))
            sys.exit(USER_ERROR)
