"""Tries a held number at every value that could make a difference, which the env's own comparisons tell."""

import itertools
import math
import numbers
import operator
from collections.abc import Callable, Iterator
from typing import Any

from exactrl.mdp.readers.exploration.arrivals import Arrival, listed
from exactrl.mdp.readers.exploration.counters import is_number
from exactrl.mdp.readers.exploration.draws.branches import Branches
from exactrl.mdp.readers.exploration.draws.uniform import Unknown
from exactrl.mdp.readers.exploration.refusals import ExplorationError, Mismatch
from exactrl.mdp.readers.exploration.runner import Runner
from exactrl.mdp.readers.exploration.search import Search
from exactrl.mdp.readers.exploration.starts import Starts
from exactrl.mdp.readers.exploration.state.snapshots import Snapshot
from exactrl.mdp.readers.exploration.validation.verification import Verification

_SPARE_TRIES, _TRIES_A_PAIR = 10_000, 10  # how many values of the step counters may be tried
_NEAR_AND_FAR = (1, 2, 3, 10, 10**2, 10**3, 10**4, 10**6, 10**9)  # are added to a number that is not just compared


class Count(Unknown):
    """Stands in for a number that moves by `rate` at each tick. It may only be added to and compared.

    Each comparison adds to `turns` the ticks, counted from now, at which its result may change.
    """

    __slots__ = ("_rate", "_turns", "value")

    def __init__(self, branches: Branches, value: float, rate: int, turns: set[int]) -> None:
        self._branches, self.value, self._rate, self._turns = branches, value, rate, turns

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.value)

    def __add__(self, other: Any) -> "Count":
        if not issubclass(type(other), numbers.Real):
            self._refuse()
        return Count(self._branches, self.value + other, self._rate, self._turns)

    __radd__ = __add__

    def __sub__(self, other: Any) -> "Count":
        return self + -other

    def __bool__(self) -> bool:
        return self.compare(operator.ne, 0)

    def compare(self, comparison: Callable[[Any, Any], Any], other: Any) -> bool:
        """The result for the present value."""
        if not issubclass(type(other), numbers.Real):
            self._refuse()
        if math.isfinite(other):
            tick = math.floor((other - self.value) / self._rate)
            self._turns.update((tick - 1, tick, tick + 1) if tick < 0 else (tick, tick + 1))
        return bool(comparison(self.value, other))


for _name in ("lt", "le", "gt", "ge", "eq", "ne"):
    setattr(Count, f"__{_name}__", lambda self, other, name=_name: self.compare(getattr(operator, name), other))


class HeldNumbers:
    """Compares each state and action with the model, at the values of the held numbers. Raises `Mismatch`.

    Attributes:
        is_episodic: Whether `reset` sets the step counters back.
        cleared: The step counters that are proved to play no part, with all else that is held at its first value.
    """

    def __init__(self, runner: Runner, starts: Starts, search: Search, verification: Verification) -> None:
        self._starts, self.is_episodic, self.cleared = starts, True, set[str]()
        self._runner, self._search, self._verification = runner, search, verification
        assert search.first_held is not None
        self._first, self._paths = search.first_held, [it.path for it in runner.held.attributes]
        values = zip(self._paths, self._first.values, strict=True)
        self._numbers = {path: it for path, it in values if is_number(it)}
        self._limit = runner.layers.time_limit
        self._own_limit: int | None = None
        self._is_proof, self._used_by_reset = True, set[str]()
        self._tries = _SPARE_TRIES + _TRIES_A_PAIR * len(search.examples) * runner.reader.n_actions

    def run(self, step_counters: dict[str, float]) -> None:
        """Try each held number alone, and then the `step_counters` together, at every step that an episode has."""
        rates = {path: int(rate) for path, rate in step_counters.items() if self._is_integer(path, rate)}
        for path in self._numbers:
            self._over_reset(path, rates.get(path))
            if path not in rates:
                self._over_states({path: 1}, is_time=False)
        if not rates:
            return
        if self.is_episodic:
            self._find_own_limit(rates)
        else:
            self._limit = None  # a count of all steps runs on past the end of an episode
            self._over_states(rates, is_time=False)
        if self._over_states(rates, is_time=True) and self._start_alike(rates):
            self.cleared = rates.keys() - self._used_by_reset

    def _start_alike(self, rates: dict[str, int]) -> bool:
        places = [self._paths.index(path) for path in rates]
        return len({tuple(it.held.values[at] for at in places) for it in self._search.starts if it.held}) == 1

    def _is_integer(self, path: str, rate: float) -> bool:
        return isinstance(self._numbers.get(path), numbers.Integral) and rate.is_integer()

    def _over_reset(self, path: str, rate: int | None) -> None:
        """The starts must not depend on what the episodes before have left in a held number."""
        kept, rates, turns = self._search.starts[0].kept, {path: rate or 1}, set[int]()
        try:
            starts = self._starts.all(kept, self._counting(rates, 0, turns))
            carries = any(type(it.held.values[self._paths.index(path)]) is Count for it in starts if it.held)
        except ExplorationError:
            turns, carries = set(_NEAR_AND_FAR), True
            self._used_by_reset.add(path)
        self.is_episodic &= not (rate and carries)
        usual = listed(self._starts.all(kept, self._first))
        for tick in sorted(it for it in turns if it > 0 or rate is None):
            try:
                starts = self._starts.all(kept, held := self._at(rates, tick))
            except (ExplorationError, OverflowError):  # the number never has such a value
                continue
            if listed(starts) != usual:
                first, value = (it.values[self._paths.index(path)] for it in (self._first, held))
                raise Mismatch(f"Episodes start otherwise after {path}={value} than after {path}={first}")

    def _find_own_limit(self, rates: dict[str, int]) -> None:
        """The first step at which the env truncates an episode that stands at its start."""
        start = self._search.starts[0]._replace(held=self._first)
        action = self._runner.actions(start.key)[0]
        for tick in itertools.islice(self._ticks(start, action, rates, 0), _SPARE_TRIES // 5):
            if all(it.truncated for it in self._runner.outcomes(start.kept, self._at(rates, tick), action)):
                self._limit = self._own_limit = tick + 1
                return

    def _over_states(self, rates: dict[str, int], *, is_time: bool) -> bool:
        search, self._is_proof = self._search, True
        for state, kept in search.examples.items():
            arrival = Arrival(1.0, 0.0, False, False, search.keys[state], kept, self._first)
            for action in self._runner.actions(arrival.key):
                if is_time:
                    self._over_time(arrival, action, rates, search.depths[state])
                else:
                    self._over_values(arrival, action, rates)
            search.progress.tick("Checking", state, len(search.keys))
            if is_time and self._tries <= 0:
                return False
        return self._is_proof

    def _over_values(self, arrival: Arrival, action: int, rates: dict[str, int]) -> None:
        turns = self._turns(arrival, action, rates, 0)
        for tick in sorted(_NEAR_AND_FAR if turns is None else turns):
            try:
                self._verification.compare(arrival._replace(held=self._at(rates, tick)), action, None)
            except Mismatch:
                raise
            except (ExplorationError, OverflowError):  # the number never has such a value
                continue

    def _over_time(self, arrival: Arrival, action: int, rates: dict[str, int], earliest: int) -> None:
        for tick in self._ticks(arrival, action, rates, earliest):
            arrivals = self._verification.compare(arrival._replace(held=self._at(rates, tick)), action, tick)
            self._require_ticked(arrivals, rates, tick)
            if tick + 1 == self._own_limit:
                self._is_proof &= all(it.truncated or it.terminated for it in arrivals)

    def _ticks(self, arrival: Arrival, action: int, rates: dict[str, int], earliest: int) -> Iterator[int]:
        """The steps, from the `earliest` up to the time limit, at which the outcome may differ from the one before."""
        pending = set() if self._own_limit is None else {self._own_limit - 1}
        turns, tick = self._turns(arrival, action, rates, 0), 0
        while self._tries > 0:
            self._tries -= 1
            pending |= {tick + it for it in ((1,) if turns is None else turns)}
            pending = {it for it in pending if it > tick}
            tick = max(min(pending, default=0), earliest)
            if not pending or tick >= (self._limit or math.inf):
                return
            yield tick
            if turns is not None and tick + 1 != self._limit:
                turns = self._turns(arrival, action, rates, tick)

    def _turns(self, arrival: Arrival, action: int, rates: dict[str, int], tick: int) -> set[int] | None:
        """The ticks from this one at which a comparison turns, or None if the numbers are put to another use."""
        turns = set[int]()
        try:
            arrivals = self._runner.outcomes(arrival.kept, self._counting(rates, tick, turns), action, whole=True)
        except ExplorationError:
            return None
        self._require_ticked(arrivals, rates, tick)
        return turns

    def _require_ticked(self, arrivals: list[Arrival], rates: dict[str, int], tick: int) -> None:
        """The proof takes it that each step moves each counter on by its rate."""
        expected = self._at(rates, tick + 1).values
        for arrival in arrivals:
            assert arrival.held is not None
            for path, value, wanted in zip(self._paths, arrival.held.values, expected, strict=True):
                if path in rates and not arrival.terminated:
                    value = value.value if type(value) is Count else value
                    self._is_proof &= issubclass(type(value), numbers.Integral) and bool(value == wanted)

    def _counting(self, rates: dict[str, int], tick: int, turns: set[int]) -> Snapshot:
        values, branches = zip(self._paths, self._at(rates, tick).values, strict=True), self._runner.branches
        counts = [Count(branches, it, rates[path], turns) if path in rates else it for path, it in values]
        return self._first._replace(values=counts)

    def _at(self, rates: dict[str, int], tick: int) -> Snapshot:
        values = zip(self._paths, self._first.values, strict=True)
        return self._first._replace(values=[it + rates[path] * tick if path in rates else it for path, it in values])
