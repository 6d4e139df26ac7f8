"""Catches randomness that does not come from the env's `np_random`, however rarely it is drawn.

Every step that the env can take is run, so it is enough to notice each draw. A draw from a generator that exists
moves its state. A new generator asks the system for entropy. The clock is read by a call, which a profiler sees.
Writing a file is refused too, since state in a file could be neither seen nor put back.
"""

import builtins
import contextlib
import datetime
import functools
import io
import os
import pickle
import random
import sys
import threading
import time
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from exactrl.mdp.readers.exploration.draws.branches import Branches
from exactrl.mdp.readers.exploration.draws.generator import GENERATORS, BranchingGenerator
from exactrl.mdp.readers.exploration.refusals import (
    DrawRefused,
    ExplorationError,
    frames_of_call,
    in_library,
    quoted_line,
)
from exactrl.mdp.wrapping import type_name

_CLOCKS = {
    f"{name}{unit}"
    for name in ("time", "perf_counter", "monotonic", "process_time", "thread_time", "clock_gettime")
    for unit in ("", "_ns")
} | {"localtime", "gmtime", "ctime", "asctime", "strftime", "times", "get_ticks"}
_DATES = {"now", "utcnow", "today"}
_ENTROPY = {"urandom", "getrandom"}
# "time" is too common a name to go by: the module or the function itself must be within reach.
_SUSPECT_NAMES = (_CLOCKS | _DATES | _ENTROPY | {"Random", "seed", "uuid1", "uuid4"}) - {"time", "times", "seed"}
_SUSPECTS = (time, datetime, random.Random, datetime.datetime, datetime.date)
_CACHED = type(functools.cache(len))
_ASIDE = ("importlib", "linecache", "logging", "matplotlib", "numba")
_SEEDED = "a generator is seeded by the system"
_WITHOUT_FILES = "Keep the state in attributes, and turn any log file off while the env is explored"
_ADVICE = "Draw from self.np_random instead"


class StrayDraw(Exception):
    """Some generator has been drawn from, in a step that is not known yet."""


class Guards:
    """Knows the state of each generator within the env's reach.

    Args:
        branches: Is told of a refusal.
        advice: What to do in place of a draw.
        without_files: What to do in place of writing a file.

    Attributes:
        suspicious: Whether the env's code could read the clock or the system's entropy, so that it must be profiled.
    """

    def __init__(self, branches: Branches, advice: str = _ADVICE, without_files: str = _WITHOUT_FILES) -> None:
        self._branches, self.suspicious = branches, False
        self._advice, self._without_files = advice, without_files
        self._generators: dict[int, tuple[Any, Any]] = {}
        self._originals: list[tuple[Any, Any]] = []
        for generator in (random.random.__self__, np.random.random.__self__):  # type: ignore[attr-defined]
            self.notice(generator)
        if (torch := sys.modules.get("torch")) is not None:
            self._add(torch.default_generator)

    def notice(self, it: Any) -> None:
        """Take note of an object that the env can reach."""
        cls = type(it)
        if issubclass(cls, GENERATORS) and not issubclass(cls, random.SystemRandom):
            self._add(it.bit_generator if issubclass(cls, np.random.Generator) else it)
        elif type_name(it) == "torch._C.Generator":
            self._add(it)
        elif cls is types.BuiltinFunctionType:
            self.suspicious |= _source(it) is not None
        elif cls is types.FunctionType:
            self.suspicious |= it.__module__ == "uuid"
        elif cls is functools.partial and type(it.func) is types.BuiltinFunctionType and _source(it.func):
            raise ExplorationError(f"{_source(it.func)} through {it!r}. {self._advice}")  # no profiler sees that call
        elif cls is _CACHED and hasattr(it.__wrapped__, "__code__"):
            if "np_random" in (code := it.__wrapped__.__code__).co_names:
                raise ExplorationError(
                    f"at {_place(code)} keeps its draws in a cache, which outlasts the episode. Keep them in an "
                    "attribute that reset clears"
                )
        elif cls.__module__.startswith("numba.") and hasattr(it, "py_func"):
            self._require_no_draws(it.py_func)
        else:
            self.suspicious |= any(it is suspect for suspect in _SUSPECTS)

    def suspects(self, names: set[str]) -> bool:
        """Whether code that uses these names must be profiled."""
        if names & _DATES and names & {"datetime64", "Timestamp", "to_datetime"}:
            raise ExplorationError(f"its code can ask NumPy or pandas for the present time. {self._advice}")
        seeds_torch = "torch" in sys.modules and {"Generator", "seed"} <= names
        return self.suspicious or seeds_torch or not _SUSPECT_NAMES.isdisjoint(names)

    def moved(self) -> bool:
        """Whether any generator has been drawn from."""
        return any(_digest(_state(it)) != _digest(state) for it, state in self._generators.values())

    def states(self) -> list[bytes]:
        """Where the generators stand that were there from the beginning."""
        return [_digest(_state(it)) for it, _ in self._originals]

    def shift(self) -> None:
        """Draw once from each of those."""
        for it, _ in self._originals:
            if isinstance(it, np.random.BitGenerator):
                it.random_raw()
            elif hasattr(it, "random"):
                it.random()
            else:
                sys.modules["torch"].rand(1, generator=it)

    def rewind(self) -> None:
        """Put every generator back where it stood when it was first seen."""
        for generator, state in self._generators.values():
            _set_state(generator, state)

    @contextlib.contextmanager
    def standing(self) -> Iterator[None]:
        """Refuse new generators and the writing of files within, and leave the old generators as they were."""
        thread, urandom, open_file = threading.get_ident(), os.urandom, io.open
        self._originals = list(self._generators.values())

        def forbid(reason: str) -> None:
            if threading.get_ident() == thread and not _is_aside(sys._getframe()):
                self._branches.refuse(reason)

        def entropy(size: int) -> bytes:
            forbid(f"a new generator is made, or the system's randomness is read. {self._advice}")
            return urandom(size)

        def guarded_open(file: Any, mode: str = "r", *arguments: Any, **keywords: Any) -> Any:
            if set(mode) & set("wax+") and file != os.devnull:
                forbid(f"the file {file} is written, which cannot be undone. {self._without_files}")
            return open_file(file, mode, *arguments, **keywords)

        # NumPy and `secrets` ask for entropy through `random`, and `pathlib` opens files through `io`.
        patches = [(vars(random), "_urandom", entropy), *((vars(it), "open", guarded_open) for it in (builtins, io))]
        with contextlib.ExitStack() as undo:
            undo.callback(self.rewind)
            for scope, name, replacement in patches:
                undo.callback(scope.__setitem__, name, scope[name])
                scope[name] = replacement
            yield

    def profiled(self, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        """Call `function`, and refuse it the clock and the system's entropy."""
        before = sys.getprofile()
        sys.setprofile(self._profile)
        try:
            return function(*arguments, **keywords)
        finally:
            sys.setprofile(before if callable(before) else None)

    def blame(self, run: Callable[[], Any]) -> ExplorationError:
        """The refusal of a stray draw that `run` makes, with its line."""
        self.rewind()
        lines: list[str] = []
        running: list[tuple[types.FrameType, int]] = []

        def trace(frame: types.FrameType, event: str, _: Any) -> Any:
            if lines or in_library(frame):
                return None
            if running and self.moved():
                lines.append(quoted_line(*running[0]))
            caller = frame.f_back if event == "return" else None
            running[:] = [(caller or frame, (caller or frame).f_lineno)]
            return trace

        before = sys.gettrace()
        sys.settrace(trace)
        try:
            with contextlib.suppress(Exception):
                run()
        finally:
            sys.settrace(before)
        where = f"at {lines[0]}, " if lines else ""
        return DrawRefused(f"{where}the env draws from another generator than its np_random. {self._advice}")

    def _add(self, generator: Any) -> None:
        if id(generator) not in self._generators and not isinstance(generator, BranchingGenerator):
            self._generators[id(generator)] = generator, _state(generator)

    def _profile(self, frame: types.FrameType, event: str, called: Any) -> None:
        if event == "c_call":
            source = _source(called)
            if called.__name__ == "seed" and frame.f_code is random.Random.seed.__code__:
                source = _SEEDED if frame.f_locals["a"] is None else None
            if source is not None and not _is_aside(frame):
                self._branches.refuse(f"{source}, which cannot be enumerated. {self._advice}, and count time in steps")

    def _require_no_draws(self, compiled: Any) -> None:
        code = compiled.__code__
        owners = [getattr(compiled.__globals__.get(name), "__self__", None) for name in code.co_names]
        if "random" in code.co_names or any(isinstance(it, GENERATORS) for it in owners):
            raise ExplorationError(f"at {_place(code)} draws in compiled code. {self._advice}, in plain Python")


def _place(code: types.CodeType) -> str:
    return f"{code.co_filename}, line {code.co_firstlineno}, {code.co_name}"


def _source(function: Any) -> str | None:
    """What a built-in function does that differs from one call to the next."""
    name, owner = function.__name__, getattr(function, "__self__", None)
    module = owner.__name__ if isinstance(owner, types.ModuleType) else None
    if name in _ENTROPY and module == os.name:
        return "the system's randomness is read"
    if name == "seed" and type_name(owner) == "torch._C.Generator":
        return _SEEDED
    is_date = name in _DATES and isinstance(owner, type) and issubclass(owner, datetime.date)
    return "the clock is read" if is_date or (name in _CLOCKS and module in ("time", os.name, "pygame.time")) else None


def _is_aside(frame: types.FrameType | None) -> bool:
    """Whether the call comes from importing, compiling, drawing or logging, on which no outcome depends."""
    frames = list(frames_of_call(frame))
    packages = {str(it.f_globals.get("__name__")).partition(".")[0] for it in frames}
    return not packages.isdisjoint(_ASIDE) or (bool(frames) and frames[-1].f_back is None)


def _state(generator: Any) -> Any:
    if isinstance(generator, np.random.BitGenerator):
        return generator.state
    return generator.getstate() if isinstance(generator, random.Random) else generator.get_state()


def _set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.BitGenerator):
        generator.state = state
    else:
        (generator.setstate if isinstance(generator, random.Random) else generator.set_state)(state)


def _digest(state: Any) -> bytes:
    return pickle.dumps(state.numpy() if hasattr(state, "numpy") else state)
