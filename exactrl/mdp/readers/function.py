"""Read a model from a function that yields what can follow a state and an action."""

import bisect
import math
import reprlib
from array import array
from collections.abc import Callable, Hashable, Iterable, Mapping, Set
from typing import Any, TypeAlias

import numpy as np

from exactrl import checks
from exactrl.mdp.distributions import TOLERANCE, is_nothing, normalised
from exactrl.mdp.entries import MAX_TRANSITIONS, Entries, require_few_enough
from exactrl.mdp.readers.outcomes import Outcomes

Step: TypeAlias = Callable[[Any, Any], Iterable[tuple[float, Any, float, bool]]]
Actions: TypeAlias = Iterable[Hashable] | Callable[[Any], Iterable[Hashable]]

_short = reprlib.Repr()
_short.maxother = _short.maxstring = 100


def read_function(step: Step, start: Any, actions: Actions, max_states: int) -> dict[str, Any]:
    """The arguments of `MDP`, by a breadth-first search. States are numbered as they are found."""
    if not callable(step):
        raise TypeError(f"step must be a function of a state and an action, got {type(step).__name__}")
    max_states = checks.integer("max_states", max_states, 1, MAX_TRANSITIONS)
    starts = _starts(start)
    if isinstance(actions, Mapping) and all(isinstance(actions.get(state), list | range | Set) for state in starts):
        raise TypeError(
            "actions is a dict that may hold each state's actions. If it does, pass actions.get. "
            "If its keys are the actions, pass list(actions)"
        )
    from exactrl.mdp.readers.purity import Purity  # it loads parts of the explorer, which most programs never need

    search = _Search(step, starts, actions, max_states)
    Purity([step, actions, next(iter(starts))]).run(search.run, search.repeat)
    return search.arguments()


class _Search:
    """Calls `step` once for each state and action, and keeps what it yields."""

    def __init__(self, step: Step, starts: dict[Hashable, float], actions: Any, max_states: int) -> None:
        self._step, self._starts, self._actions, self._max_states = step, starts, actions, max_states
        is_function = callable(actions) and not isinstance(actions, Iterable)  # an `Enum` is both
        self._fixed = None if is_function else _listed(actions, "actions")
        self._numbers = {state: number for number, state in enumerate(starts)}
        self._action_numbers = {action: number for number, action in enumerate(self._fixed or ())}
        self._live = set(self._numbers.values())  # an episode can pass through these states
        self._pairs = array("q")  # for each call: the state, the action, and the number of outcomes
        self._columns: tuple[Any, ...] = array("q"), array("d"), array("d"), array("b")

    def run(self) -> int:
        """Find every state, and return the number of calls."""
        step, numbers, action_numbers, max_states = self._step, self._numbers, self._action_numbers, self._max_states
        pending, live, pairs = list(self._starts), self._live, self._pairs
        successors, probabilities, rewards, ends = self._columns
        for state in pending:
            source, first = numbers[state], len(successors)
            for action in self._actions_of(state):
                total, before, outcomes = 0.0, len(successors), step(state, action)
                for outcome in outcomes if isinstance(outcomes, Iterable) else [outcomes]:
                    try:
                        probability, successor, reward, done = outcome
                        if probability <= 0 and is_nothing(probability):
                            continue
                        if not (probability > 0 and reward < math.inf and done in (True, False)):
                            raise ValueError("it needs a positive probability, a finite reward, and True or False")
                        number = numbers.setdefault(successor, len(numbers))
                        probabilities.append(probability)
                        rewards.append(reward)
                    except (TypeError, ValueError) as error:
                        raise ValueError(
                            f"{_call(state, action)} must yield (probability, next_state, reward, done), "
                            f"but gave {_short.repr(outcome)}: {error}"
                        ) from None
                    if number >= max_states or len(rewards) > MAX_TRANSITIONS:
                        require_few_enough("the model", len(rewards))
                        raise ValueError(
                            f"there are more than {max_states:,} states, the latest being {_short.repr(successor)}. "
                            "Bound what keeps growing, or raise max_states"
                        )
                    successors.append(number)
                    ends.append(bool(done))
                    total += probabilities[-1]
                    if not done and number not in live:
                        live.add(number)
                        pending.append(successor)
                if len(successors) > before and not abs(total - 1) <= TOLERANCE:
                    raise ValueError(f"the probabilities that {_call(state, action)} yields sum to {total:.9g}, not 1")
                pairs.extend((source, action_numbers.setdefault(action, len(action_numbers)), len(successors) - before))
            if len(successors) == first:
                raise ValueError(
                    f"state {_short.repr(state)} has no action with an outcome. "
                    "If episodes end there, yield done=True on entering it"
                )
        self._sources, self._taken, self._counts = np.reshape(pairs, (-1, 3)).T.copy()
        self._firsts = np.append(0, self._counts.cumsum())
        self._states, self._action_names = tuple(numbers), tuple(action_numbers)
        return len(self._counts)

    def repeat(self, call: int) -> str | None:
        """Make a call again. If the answer is another, say which call it is."""
        source, taken, count = self._pairs[3 * call : 3 * call + 3]
        state, action, first = self._states[source], self._action_names[taken], self._firsts.item(call)
        if self._fixed is None and (call == 0 or self._pairs[3 * call - 3] != source):
            end = bisect.bisect_left(self._sources, True, call, key=lambda it: it != source)
            if set(map(self._action_numbers.get, self._actions_of(state))) != set(self._taken[call:end].tolist()):
                return f"actions({_short.repr(state)})"
        known = list(zip(*[column[first : first + count] for column in self._columns], strict=True))
        again = [
            (self._numbers.get(successor, -1), float(probability), float(reward), bool(done))
            for probability, successor, reward, done in self._step(state, action)
            if probability > 0
        ]
        return None if again == known or sorted(again) == sorted(known) else _call(state, action)

    def arguments(self) -> dict[str, Any]:
        """Those of `MDP`."""
        successors, probabilities, rewards, ends = map(np.asarray, self._columns)
        n_states, n_actions = len(self._states), len(self._action_names)
        rows = np.repeat(self._sources * n_actions + self._taken, self._counts)
        initial, terminal = np.zeros(n_states), np.ones(n_states, bool)
        initial[: len(self._starts)], terminal[list(self._live)] = list(self._starts.values()), False
        found = Outcomes(Entries(n_states, n_actions, rows, successors, probabilities), rewards, ends.astype(bool))
        return found.arguments(initial, terminal, self._states) | {"action_names": self._action_names}

    def _actions_of(self, state: Any) -> list[Hashable]:
        return _listed(self._actions(state), "actions(state)") if self._fixed is None else self._fixed


def _starts(start: Any) -> dict[Hashable, float]:
    if not isinstance(start, Mapping):
        try:
            return {start: 1.0}
        except TypeError:
            raise TypeError(
                f"start must be a hashable state, such as a tuple, or a dict of chances, got {_short.repr(start)}"
            ) from None
    chances = normalised(checks.floats("the chances in start", [*start.values(), 0]), lambda _: "the chances in start")
    return {state: chance for state, chance in zip(start, chances.tolist(), strict=False) if chance}


def _listed(actions: Any, name: str) -> list[Hashable]:
    """Each action once. A set is sorted, since its own order differs from run to run."""
    try:
        return list(dict.fromkeys(sorted(actions, key=repr) if isinstance(actions, Set) else actions))
    except TypeError as error:
        raise TypeError(f"{name} must be a list of hashable actions, got {_short.repr(actions)}") from error


def _call(state: Any, action: Any) -> str:
    return f"step({_short.repr(state)}, {_short.repr(action)})"
