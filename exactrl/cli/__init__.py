"""The `exactrl` command. Each command imports what it needs as it runs, so that `--help` stays quick."""

import atexit
import gc
import io
import sys
from typing import Annotated

import typer

from exactrl import __version__
from exactrl.cli.diagnose import diagnose_command
from exactrl.cli.envs import list_command, solve_command
from exactrl.cli.plot import plot_command
from exactrl.cli.studies import compare_command, report_command
from exactrl.cli.verify import verify_command

app = typer.Typer(
    help="Gymnasium environments that know their own answers, and the provable algorithms that run on them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command("list")(list_command)
app.command("solve")(solve_command)
app.command("compare")(compare_command)
app.command("report")(report_command)
app.command("plot")(plot_command)
app.command("diagnose")(diagnose_command)
app.command("verify")(verify_command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"exactrl {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """The options that come before a command."""


def main(arguments: list[str] | None = None) -> None:
    """Run a command, and exit. A user's mistake, raised as a `ValueError`, `TypeError` or `OSError`, is one line."""
    if arguments is None:  # the process is the command's own, and most of its objects are those of libraries
        arguments = sys.argv[1:]
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label may not fit the console's encoding
    try:
        app(arguments, prog_name="exactrl", obj=arguments)
    except (ImportError, OSError, TypeError, ValueError) as error:
        print(f"exactrl: {error}", file=sys.stderr)
        sys.exit(2)
