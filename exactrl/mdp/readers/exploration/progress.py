"""The report of a long exploration."""

import sys
import time

from exactrl.mdp.readers.exploration.runner import Runner

_QUIET_SECONDS = 3


class Progress:
    """Says on standard error how far a long exploration has come, and makes the slow checks now and then."""

    def __init__(self, runner: Runner) -> None:
        self._runner, self._ticks, self._next_check = runner, 0, 64
        self._due, self._overwrites = time.monotonic() + _QUIET_SECONDS, sys.stderr is not None and sys.stderr.isatty()

    def tick(self, doing: str, done: int, states: int) -> None:
        """After each state."""
        self._ticks += 1
        if self._ticks == self._next_check:
            self._next_check *= 4
            self._runner.check()
        if time.monotonic() > self._due:
            line = f"{doing} {self._runner.name}: {done:,} of {states:,} states so far"
            print(
                f"{line}\x1b[K" if self._overwrites else line, end="\r" if self._overwrites else "\n", file=sys.stderr
            )
            self._due = time.monotonic() + (0.5 if self._overwrites else 10)
