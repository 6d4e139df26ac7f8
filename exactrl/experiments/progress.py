"""Showing how many of a study's runs are done, in a terminal or in a notebook."""

import contextlib
import importlib
import math
import time
from collections.abc import Callable, Iterator

from rich import progress
from rich.console import Console

_SECONDS_BETWEEN_UPDATES = 0.25

Update = Callable[[int], None]


def progress_bar(total: int, wanted: bool) -> contextlib.AbstractContextManager[Update]:
    """Gives a function to call with the number of finished runs. Nothing is written to a file or a pipe."""
    console = Console(stderr=True)
    if wanted and console.is_jupyter:
        return _in_notebook(total)
    if wanted and console.is_terminal:
        return _in_terminal(total, console)
    return contextlib.nullcontext(lambda _: None)


@contextlib.contextmanager
def _in_terminal(total: int, console: Console) -> Iterator[Update]:
    columns = progress.BarColumn(), progress.MofNCompleteColumn(), "runs", progress.TimeElapsedColumn()
    rate = 1 / _SECONDS_BETWEEN_UPDATES
    with progress.Progress(*columns, console=console, refresh_per_second=rate, redirect_stdout=False) as bar:
        row = bar.add_task("runs", total=total)
        yield lambda done: bar.update(row, completed=done)


@contextlib.contextmanager
def _in_notebook(total: int) -> Iterator[Update]:
    """Plain HTML, since rich's bar needs ipywidgets there, and is lost when the notebook is saved."""
    began, shown_at, latest = time.monotonic(), -math.inf, 0

    def content() -> dict[str, str]:
        text = f"{latest:,}/{total:,} runs, {time.monotonic() - began:.0f} s"
        return {"text/plain": text, "text/html": f'<progress value="{latest}" max="{total}"></progress> {text}'}

    def update(done: int) -> None:
        nonlocal shown_at, latest
        latest = done
        if time.monotonic() - shown_at >= _SECONDS_BETWEEN_UPDATES:
            shown_at = time.monotonic()
            output.update(content(), raw=True)

    output = importlib.import_module("IPython.display").display(content(), raw=True, display_id=True)
    try:
        yield update
    finally:
        output.update(content(), raw=True)
