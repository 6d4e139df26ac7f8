"""`exactrl diagnose`."""

import contextlib
import os
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

_EXIT_CODES = {"correct": 0, "bugs": 1, "inconclusive": 3}  # 2 is a mistake in the command


def diagnose_command(
    train: Annotated[
        str, typer.Argument(metavar="MODULE:FUNCTION", help="A function train(env_id, gamma, steps, seed).")
    ],
    seed: Annotated[int, typer.Option(help="Picks the seeds that it is given.")] = 0,
    max_steps: Annotated[int | None, typer.Option(help="The largest budget. By default 96,000.")] = None,
    scaled_rewards: Annotated[bool, typer.Option("--scaled-rewards", help="It scales rewards by any factor.")] = False,
    plot: Annotated[Path | None, typer.Option(help="Draw the diagnosis into this file.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the diagnosis as JSON.")] = False,
) -> None:
    """Name the bugs in a training loop of your own. A bug exits with 1, and an inconclusive diagnosis with 3."""
    from exactrl.debugging import diagnose

    if plot is not None:
        _require_drawable(plot)
    limit = {} if max_steps is None else {"max_steps": max_steps}
    with _output_to_stderr(), _no_arguments():
        diagnosis = diagnose(_load(train), seed=seed, scaled_rewards=scaled_rewards, **limit)
    if diagnosis.error is not None:
        traceback.print_exception(diagnosis.error)
    print(diagnosis.to_json() if as_json else diagnosis)
    if plot is not None:
        diagnosis.plot().figure.savefig(plot, dpi=150)  # type: ignore[union-attr]
    raise typer.Exit(_EXIT_CODES[diagnosis.verdict])


def _load(name: str) -> Any:
    """The function that `module:function` or `path/to/file.py:function` names."""
    from exactrl.experiments.spec.importing import imported

    try:
        return imported(name, Path(), "MODULE:FUNCTION, such as my_ppo:train")
    except (Exception, SystemExit) as error:  # left alone, these would exit with the code of a verdict
        if any(frame.name == "<module>" for frame in traceback.extract_tb(error.__traceback__)):
            traceback.print_exception(error)
        raise ValueError(f"cannot load {name}: {type(error).__name__}: {error}") from error


def _require_drawable(path: Path) -> None:
    """Minutes of training must not end in a misspelt file name."""
    from matplotlib.backend_bases import FigureCanvasBase

    from exactrl import checks

    checks.choice("the ending of --plot", path.suffix[1:].lower(), list(FigureCanvasBase.get_supported_filetypes()))
    if not path.parent.is_dir():
        raise ValueError(f"--plot needs the folder {path.parent}, which does not exist")


@contextlib.contextmanager
def _output_to_stderr() -> Iterator[None]:
    """What the training prints, also from other processes, stays out of the diagnosis."""
    sys.stdout.flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)


@contextlib.contextmanager
def _no_arguments() -> Iterator[None]:
    """A script that parses its command line gets its defaults, and not our arguments."""
    kept, sys.argv = sys.argv, sys.argv[:1]
    try:
        yield
    finally:
        sys.argv = kept
