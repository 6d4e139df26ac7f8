"""Leaving an agent's `learn` from inside one of its steps, even if it swallows every exception."""

import dis
import functools
import sys
import threading
import weakref
from collections.abc import Callable
from types import FrameType
from typing import Any, NoReturn

_LOOPS = {code for name, code in dis.opmap.items() if "JUMP_BACKWARD" in name and "NO_INTERRUPT" not in name}


class _Stop(BaseException):
    """It is no `Exception`, so that most handlers let it through."""


class Exit:
    """A way out of the function that `call` runs.

    Once that has swallowed the exception, it is raised anew whenever one of its loops comes round, until none is
    left. Ctrl-C arrives at the same places, so every `with` and `finally` is still entered.
    """

    def __init__(self) -> None:
        self._entrance: FrameType | None = None
        self._asked = False

    def call(self, function: Callable[[], object]) -> None:
        """Run `function` until it returns or `leave` is called. What it raises while it is left does not count."""
        tracer, self._entrance = sys.gettrace(), sys._getframe()
        try:
            function()
        except _Stop:
            pass
        except (Exception, SystemExit):
            if not self._asked:
                raise
        finally:
            self._entrance = None
            if sys.gettrace() is not tracer and self._asked:
                sys.settrace(tracer)

    def leave(self) -> NoReturn:
        """Raise, and from the second time on see to it that the exception gets out."""
        frame: FrameType | None = sys._getframe(1)
        while self._asked and frame is not None and frame is not self._entrance:
            if frame.f_globals.get("__name__", "").partition(".")[0] not in sys.stdlib_module_names:  # a pool's loop
                self._trap(frame, threading.get_ident())
            frame = frame.f_back
        self._asked = True
        raise _Stop

    def _trap(self, frame: FrameType, thread: int) -> None:
        if self._entrance is None or thread != threading.get_ident():
            return
        # Python turns tracing off when a tracer raises, and drops that tracer: its finalizer sets the next one.
        tracer = functools.partial(_stop_at_a_loop)
        weakref.finalize(tracer, self._trap_again, thread).atexit = False
        frame.f_trace_opcodes, frame.f_trace = True, tracer
        sys.settrace(_trace_nothing_new)

    def _trap_again(self, thread: int) -> None:
        if sys.gettrace() is None:
            self._trap(sys._getframe(2), thread)  # beyond the finalizer's own frame


def _stop_at_a_loop(frame: FrameType, event: str, _: Any) -> None:
    if event == "opcode" and frame.f_code.co_code[frame.f_lasti] in _LOOPS:
        raise _Stop


def _trace_nothing_new(*_: Any) -> None:
    return None
