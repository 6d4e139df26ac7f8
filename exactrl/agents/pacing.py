"""`learn` takes its steps in chunks, between which Python hears Ctrl-C and draws the progress bar."""

import contextlib
from collections.abc import Callable, Iterator

_MOST_STEPS, _SECONDS = 2**17, 0.05


class Chunk:
    """The number of steps to take at a time. No result depends on it."""

    def __init__(self) -> None:
        self.steps = 1

    def resize(self, taken: int, seconds: float) -> None:
        """Size the next by the last. It at most doubles, since the last may have held no update."""
        if seconds < _SECONDS:
            self.steps = min(max(self.steps, 2 * taken), _MOST_STEPS)
        else:
            self.steps = max(int(taken * _SECONDS / seconds), 1)


@contextlib.contextmanager
def progress_bar(title: str, total: int, wanted: bool) -> Iterator[Callable[[int], None]]:
    """Gives a function that shows how many steps are done."""
    if not wanted:
        yield lambda _: None
        return
    from rich import progress

    with progress.Progress(*progress.Progress.get_default_columns(), progress.MofNCompleteColumn()) as bar:
        task = bar.add_task(title, total=total)
        yield lambda done: bar.update(task, completed=done)
