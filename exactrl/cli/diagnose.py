"""`exactrl diagnose`."""

import contextlib
import functools
import importlib.util
import operator
import os
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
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
        diagnosis = diagnose(_announcing(_load(train)), seed=seed, scaled_rewards=scaled_rewards, **limit)
    if diagnosis.error is not None:
        traceback.print_exception(diagnosis.error)
    print(diagnosis.to_json() if as_json else diagnosis)
    if plot is not None:
        diagnosis.plot().figure.savefig(plot, dpi=150)  # type: ignore[union-attr]
    raise typer.Exit(_EXIT_CODES[diagnosis.verdict])


def _announcing(train: Any) -> Any:
    """A diagnosis may take minutes, so each run says that it has begun."""

    @functools.wraps(train)
    def announced(env_id: str, gamma: float, steps: int, seed: int) -> Any:
        print(f"Training for {steps:,} steps", flush=True)
        return train(env_id, gamma, steps, seed)

    return announced if callable(train) else train


def _load(name: str) -> Any:
    """The function that `module:function` or `path/to/file.py:function` names."""
    module, _, function = name.rpartition(":")
    if not module or not function:
        raise ValueError(f"expected MODULE:FUNCTION, such as my_ppo:train, got {name!r}")
    path = Path(module).resolve(strict=True) if module.endswith(".py") else None
    sys.path.insert(0, str(Path.cwd() if path is None else path.parent))
    try:
        return operator.attrgetter(function)(importlib.import_module(module) if path is None else _run_file(path))
    except (Exception, SystemExit) as error:  # left alone, these would exit with the code of a verdict
        if not isinstance(error, AttributeError | ModuleNotFoundError):
            traceback.print_exception(error)
        raise ValueError(f"cannot load {name}: {type(error).__name__}: {error}") from error


def _run_file(path: Path) -> ModuleType:
    """The file as a module. It keeps its name where that is free, so that other processes can import it."""
    name = "_diagnosed" if path.stem in sys.modules or "." in path.stem else path.stem
    spec: Any = importlib.util.spec_from_file_location(name, path)
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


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
