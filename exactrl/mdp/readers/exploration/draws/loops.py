"""The exact outcomes of a call with a loop that draws until it is satisfied, whose tree of draws has no end.

The call is stopped whenever it comes to the head of a `while` loop after a draw. Two stops at one place, with equal
variables in the env and in every running function, have the same future. So the stops are the states of a finite
Markov chain, and the chance of each outcome follows from the expected number of visits to each of them. The return from
a function with such a loop is a stop too, so that what follows is run once, however many draws the loop refused.

Python also keeps values that no variable shows, such as the iterator of a `for` loop or the first half of a sum. So two
stops count as one only if they have the same origin: the same draws led to a point since which none of those values
can have changed. That point is the call of the function, or in a function that has such values, the entry to the loop.
Such a value may also be an object that the function changes, as `__init__` does with one that has no name yet. So what
its arguments and the env's attributes were at the call counts among the variables at each of its stops.
"""

import dis
import functools
import math
import sys
from collections.abc import Callable, Hashable, Iterator
from types import CodeType, FrameType
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra
from scipy.sparse.linalg import spsolve

from exactrl.arrays import Floats
from exactrl.mdp.readers.exploration.draws.branches import MAX_BRANCHES, NO_CHOICES, Branches, Choices
from exactrl.mdp.readers.exploration.draws.uniform import Unknown
from exactrl.mdp.readers.exploration.refusals import DrawRefused, ExplorationError, frames_of_call, in_library

_Result = TypeVar("_Result")

_END = -1  # stands for the end of the call, among the numbers of the stops
_MOST_ROUNDS = 6  # of one loop, by which its variables must have come round again
_NEVER_ENDS = "a loop that draws until it is satisfied may never be satisfied, or too seldom to compute with"
_NEVER_REPEATS = (
    "a loop draws again and again, and its variables never repeat, as when it counts its tries. Draw once, from a "
    "list of the outcomes that are allowed"
)


class _Places(NamedTuple):
    """The offsets in a function's code at which it may be stopped, and whether it keeps values out of sight there."""

    heads: frozenset[int]
    returns: frozenset[int]
    jumps: dict[int, int]  # from Python 3.12 on, a loop on one line is reported at its jump, and not at the target
    hides_values: bool


class _Origin(NamedTuple):
    """A point in a run: its number among the origins, and how many choices came before it."""

    serial: int
    depth: int


class Loops:
    """Enumerates one call. `digest` stands for the env's variables together with some further values."""

    def __init__(
        self, branches: Branches, attributes: Callable[[], list[Any]], digest: Callable[[list[Any]], Hashable]
    ) -> None:
        self._branches, self._attributes, self._digest = branches, attributes, digest
        self._stops: dict[Hashable, int] = {None: 0}  # the call's beginning is the first
        self._pending: list[tuple[int, Choices, int]] = [(0, NO_CHOICES, 0)]  # each with the way to it
        self._stops_at_new, self._to_pass = True, 0
        self._passed = self._origins = 0  # in this run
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
            stop, choices, self._to_pass = self._pending.pop()
            branches.restart(choices)
            more = True
            while more:
                result = self._traced(run)
                yield stop, self._reached, result, branches.free_probability()
                more = branches.advance()

    def _traced(self, run: Callable[[], Any]) -> Any:
        self._reached, self._passed, self._origins, before = _END, 0, 0, sys.gettrace()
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
        """The tracer of one function, if it has a `while` loop."""
        if in_library(frame) or not (places := _places(frame.f_code)).heads:
            return None
        called, given = self._origin(), (*frame.f_locals.values(), *self._attributes())
        entered: dict[int, tuple[_Origin, list[int]]] = {}  # each loop under way, and the depth at each of its rounds
        first_locals: dict[int, dict[str, Any]] = {}

        def trace(frame: FrameType, event: str, returned: Any) -> Any:
            offset, depth = places.jumps.get(frame.f_lasti, frame.f_lasti), self._branches.depth
            if event == "return" and offset in places.returns and depth > called.depth:
                self._stop(frame.f_back, called, None, (given, returned))
            elif event == "line":
                for head in [it for it in entered if it > offset]:  # an outer loop has come round
                    del entered[head]
                if offset in places.heads:
                    if offset not in entered:
                        entered[offset] = self._origin() if places.hides_values else called, [called.depth]
                        first_locals[offset] = dict(frame.f_locals)
                    origin, rounds = entered[offset]
                    if depth > rounds[-1]:
                        rounds.append(depth)
                        self._stop(frame, origin, offset, given)
                        if len(rounds) > _MOST_ROUNDS + 1:
                            self._branches.refuse(_why_endless(frame, first_locals[offset]))
            return trace

        return trace

    def _origin(self) -> _Origin:
        self._origins += 1
        return _Origin(self._origins, self._branches.depth)

    def _stop(self, frame: FrameType | None, origin: _Origin, offset: int | None, unnamed: Any) -> None:
        """End the run here, unless it is still on its way to the stop that it goes on from."""
        self._passed += 1
        if self._passed <= self._to_pass:
            return
        choices = self._branches.choices()
        try:
            values = [unnamed, *(part for it in frames_of_call(frame) for part in (None, *it.f_locals.items()))]
            key = origin, choices.taken[: origin.depth], offset, self._digest(values)
        except ExplorationError:  # a variable cannot be read, so the loop must end by itself
            return
        except Exception as error:  # it is raised again outside, where the env cannot catch it
            self._error = error
        else:
            if key not in self._stops:
                self._stops[key] = len(self._stops)
                self._pending.append((self._stops[key], choices, self._passed))
                if not self._stops_at_new:
                    return
            self._reached = self._stops[key]
        self._branches.interrupt("the run is stopped")


def _why_endless(frame: FrameType, before: dict[str, Any]) -> str:
    """Why a loop's variables never repeat, given what they were `before` it."""
    for name, value in frame.f_locals.items():
        if issubclass(type(value), Unknown) and value is not before.get(name):
            return (
                f"a loop keeps a uniform draw in the variable {name}, so no two of its rounds are alike. Compare the "
                "draw where it is made, as in `if self.np_random.random() < p`, or draw with integers or choice"
            )
    return _NEVER_REPEATS


@functools.lru_cache(maxsize=1024)
def _places(code: CodeType) -> _Places:
    instructions = list(dis.get_instructions(code))
    iterates = {it.offset for it in instructions if it.opname in ("FOR_ITER", "SEND")}
    for it in reversed(instructions):  # a jump to a long instruction lands on its prefix
        if it.opname == "EXTENDED_ARG" and it.offset + 2 in iterates:
            iterates.add(it.offset)
    heads = {it.argval for it in instructions if it.opcode in dis.hasjrel and it.argval <= it.offset} - iterates
    returns = {it.offset for it in instructions if it.opname in ("RETURN_VALUE", "RETURN_CONST")}
    jumps = {it.offset: it.argval for it in instructions if it.opname == "JUMP_BACKWARD"}
    return _Places(frozenset(heads), frozenset(returns), jumps, bool(iterates or code.co_exceptiontable))


def _expected_visits(count: int, moves: list[tuple[int, int, float]]) -> Floats:
    """To each stop, from the chance of each move to another stop or to the end."""
    sources, targets, chances = map(np.array, zip(*moves, strict=True))
    inner = targets != _END
    # The chance of leaving is summed, since subtracting that of staying from 1 would lose a small one.
    places = np.append(sources, targets[inner]), np.append(sources, sources[inner])
    balance = coo_array((np.append(chances, -chances[inner]), places), (count, count))
    steps_to_an_end = dijkstra(abs(balance), indices=np.unique(sources[~inner]), unweighted=True, min_only=True)
    if not np.isfinite(steps_to_an_end).all():
        raise DrawRefused(_NEVER_ENDS)
    return spsolve(balance.tocsc(), np.eye(1, count)[0])
