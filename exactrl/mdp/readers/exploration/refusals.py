"""How exploring says that it cannot give a right model."""

import functools
import sys
import traceback
from collections.abc import Iterator
from types import FrameType

_CALLERS = (f"{__package__}.runner", "exactrl.mdp.readers.purity")
_LIBRARIES = ("numpy.", "scipy.", "gymnasium.spaces.", "gymnasium.utils.", "gymnasium.core.", "exactrl.mdp.")


class ExplorationError(ValueError):
    """The env cannot be explored as asked.

    Attributes:
        counters: The step counters that `ignore` would have to name, if that would settle it.
    """

    counters: tuple[str, ...] = ()


class DrawRefused(ExplorationError):
    """Randomness that cannot be enumerated."""


class Mismatch(ExplorationError):
    """Two states that were merged behave differently."""


class Interruption(BaseException):
    """Leaves the env's code at a draw that cannot be enumerated. The env's `except Exception` does not stop it."""


def calling_line(frame: FrameType | None = None) -> str:
    """The line of the env's own code that is running, with its place."""
    frame = frame or sys._getframe()
    while frame.f_back is not None and in_library(frame):
        frame = frame.f_back
    return quoted_line(frame, frame.f_lineno)


def frames_of_call(frame: FrameType | None) -> Iterator[FrameType]:
    """The frames from this one out to our call of the user's code, or to the end if we did not call it."""
    while frame is not None and frame.f_globals.get("__name__") not in _CALLERS:
        yield frame
        frame = frame.f_back


def failing_line(error: BaseException | None) -> str | None:
    """The last line of the env's own code that an error came through, if any."""
    places = list(traceback.walk_tb(None if error is None else error.__traceback__))
    return next((quoted_line(*it) for it in reversed(places) if not in_library(it[0])), None)


def quoted_line(frame: FrameType, number: int) -> str:
    """A line of the frame's file, with its place."""
    line = traceback.FrameSummary(frame.f_code.co_filename, number, frame.f_code.co_name)
    return f"{line.filename}, line {number}" + (f" (`{line.line}`)" if line.line else "")


def in_library(frame: FrameType) -> bool:
    """Whether the frame runs code that only draws on behalf of its caller."""
    return _is_library(frame.f_globals.get("__name__", ""))


@functools.cache
def _is_library(module: str) -> bool:
    return module.partition(".")[0] in sys.stdlib_module_names or f"{module}.".startswith(_LIBRARIES)
