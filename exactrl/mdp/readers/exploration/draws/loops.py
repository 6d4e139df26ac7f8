"""The exact outcomes of a call with a loop that draws until it is satisfied, whose tree of draws has no end.

The call is stopped each time that a `while` loop comes round after a draw. Two stops in the same loop, with equal
variables in the env and in every running function, have the same future. So the stops are the states of a finite
Markov chain, and the chance of each outcome follows from the expected number of visits to each of them.

Python also keeps values that no variable shows, such as the iterator of a `for` loop. They cannot change while one
`while` loop runs, so two stops count as one only if the same draws led into their loop.
"""

import dataclasses
import dis
import math
import sys
from collections.abc import Callable, Hashable, Iterator
from types import FrameType
from typing import Any, TypeVar

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra
from scipy.sparse.linalg import spsolve

from exactrl.arrays import Floats
from exactrl.mdp.readers.exploration.draws.branches import MAX_BRANCHES, NO_CHOICES, Branches, Choices
from exactrl.mdp.readers.exploration.refusals import DrawRefused, ExplorationError, frames_of_call, in_library

_Result = TypeVar("_Result")

_END = -1  # stands for the end of the call, among the numbers of the stops
_MOST_ROUNDS = 6  # of one loop, by which its variables must have come round again
_FOR_ITER, _EXTENDED_ARG = dis.opmap["FOR_ITER"], dis.opmap["EXTENDED_ARG"]
_NEVER_ENDS = "a loop that draws until it is satisfied may never be satisfied, or too seldom to compute with"
_NEVER_REPEATS = (
    "a loop draws again and again, and its variables never repeat, as when it counts its tries. Draw once, from a "
    "list of the outcomes that are allowed"
)


@dataclasses.dataclass(slots=True)
class _Line:
    """A place that a running function has reached. The depths count the choices made by its first and latest visit."""

    offset: int
    serial: int
    first_depth: int
    latest_depth: int
    rounds: int = 0


class Loops:
    """Enumerates one call. `digest` stands for the env's variables together with some further values."""

    def __init__(self, branches: Branches, digest: Callable[[list[Any]], Hashable]) -> None:
        self._branches, self._digest = branches, digest
        self._stops: dict[Hashable, int] = {None: 0}  # the call's beginning is the first
        self._pending: list[tuple[int, Choices]] = [(0, NO_CHOICES)]
        self._replayed = self._serial = 0
        self._stops_at_new = True
        self._reached = _END
        self._error: Exception | None = None

    def require_repeats(self, run: Callable[[], Any], endless: Choices) -> None:
        """Follow one run that would not end, and refuse it unless it comes back to a stop. This is far quicker."""
        self._branches.restart(endless)
        self._stops_at_new = False
        self._traced(run)

    def outcomes(self, run: Callable[[], _Result]) -> list[tuple[_Result, float]]:
        """Each result of `run`, with its probability. A result may be listed several times."""
        results, moves = [], []
        for runs, (stop, reached, result, chance) in enumerate(self._runs(run)):
            if runs > MAX_BRANCHES:
                raise DrawRefused(f"the loops of one call have more than {MAX_BRANCHES:,} outcomes. Draw less")
            if reached == _END:
                results.append((stop, result, chance))
            if reached != stop:
                moves.append((stop, reached, chance))
        visits = _expected_visits(len(self._stops), moves).tolist()
        outcomes = [(result, visits[stop] * chance) for stop, result, chance in results]
        if not math.isclose(math.fsum(chance for _, chance in outcomes), 1, rel_tol=1e-12):
            raise DrawRefused(_NEVER_ENDS)
        return outcomes

    def _runs(self, run: Callable[[], Any]) -> Iterator[tuple[int, int, Any, float]]:
        """Every way from each stop to the next one or to the end of the call, with its result and its chance."""
        branches = self._branches
        while self._pending:
            stop, choices = self._pending.pop()  # the latest first, so that a loop that never repeats shows soon
            branches.restart(choices)
            self._replayed, more = branches.fixed, True
            while more:
                result = self._traced(run)
                yield stop, self._reached, result, branches.free_probability()
                more = branches.advance()

    def _traced(self, run: Callable[[], Any]) -> Any:
        self._reached, self._serial, before = _END, 0, sys.gettrace()
        sys.settrace(self._follow)
        try:
            return run()
        except DrawRefused:
            if self._error is not None:
                raise self._error from None
            if self._reached == _END:
                raise
        finally:
            sys.settrace(before)

    def _follow(self, frame: FrameType, *_: Any) -> Any:
        """The tracer of one function's lines. To come to a place again, without going further back, is to loop."""
        lines: list[_Line] = []

        def trace(frame: FrameType, event: str, _: Any) -> Any:
            if event == "line":
                offset, depth = frame.f_lasti, self._branches.depth
                while lines and lines[-1].offset > offset:
                    lines.pop()
                if not lines or lines[-1].offset < offset:
                    self._serial += 1
                    lines.append(_Line(offset, self._serial, depth, depth))
                elif depth > (line := lines[-1]).latest_depth and not _is_for_loop(frame):
                    line.latest_depth, line.rounds = depth, line.rounds + 1
                    if depth > self._replayed:
                        self._stop(frame, line)
            return trace

        return None if in_library(frame) else trace

    def _stop(self, frame: FrameType, line: _Line) -> None:
        if line.rounds > _MOST_ROUNDS:
            self._branches.refuse(_NEVER_REPEATS)
        choices = self._branches.choices()
        try:
            values = [part for it in frames_of_call(frame) for part in (None, *it.f_locals.items())]
            key = line.serial, choices.taken[: line.first_depth], self._digest(values)
        except ExplorationError:  # a variable cannot be read, so the loop must end by itself
            return
        except Exception as error:  # it is raised again outside, where the env cannot catch it
            self._error = error
        else:
            if key not in self._stops:
                self._stops[key] = len(self._stops)
                self._pending.append((self._stops[key], choices))
                if not self._stops_at_new:
                    return
            self._reached = self._stops[key]
        self._branches.refuse("the loop is stopped")


def _is_for_loop(frame: FrameType) -> bool:
    operations = frame.f_code.co_code[frame.f_lasti :: 2]
    return next(it for it in operations if it != _EXTENDED_ARG) == _FOR_ITER


def _expected_visits(count: int, moves: list[tuple[int, int, float]]) -> Floats:
    """To each stop, from the chance of each move to another stop, or to the end."""
    sources, targets, chances = map(np.array, zip(*moves, strict=True))
    inner = targets != _END
    # The chance of leaving is summed, since subtracting that of staying from 1 would lose a small one.
    places = np.append(sources, targets[inner]), np.append(sources, sources[inner])
    balance = coo_array((np.append(chances, -chances[inner]), places), (count, count))
    steps_to_an_end = dijkstra(abs(balance), indices=np.unique(sources[~inner]), unweighted=True, min_only=True)
    if not np.isfinite(steps_to_an_end).all():
        raise DrawRefused(_NEVER_ENDS)
    return spsolve(balance.tocsc(), np.eye(1, count)[0])
