"""Checks of what the search found: that merged states behave alike, and that real runs stay within it."""

import collections
import numbers
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from exactrl.mdp.readers.exploration.arrivals import Arrival, Chances, Key, agree
from exactrl.mdp.readers.exploration.refusals import ExplorationError, Mismatch
from exactrl.mdp.readers.exploration.runner import Runner
from exactrl.mdp.readers.exploration.search import Search
from exactrl.mdp.readers.exploration.starts import Starts
from exactrl.mdp.readers.exploration.state.snapshots import Snapshot
from exactrl.mdp.readers.exploration.validation.shortlist import Shortlist

_EPISODE = 1000  # steps, where nothing cuts an episode short


class Verification:
    """Runs the env with nothing held and nothing merged.

    Args:
        paying: The held step counters on which rewards may depend, each with its rise at every step.

    Attributes:
        rewards_vary: Whether rewards were found to depend on those.
        longest: The most steps that an episode took before the env itself truncated it, or None.
    """

    def __init__(self, runner: Runner, starts: Starts, search: Search, paying: dict[str, float]) -> None:
        self._runner, self._starts, self._search, self._paying = runner, starts, search, paying
        self._rng, self._limit = np.random.default_rng(0), runner.layers.time_limit
        self.rewards_vary = False
        self.longest: int | None = None

    def compare_all(self, calls: int) -> bool:
        """Compare each state that the env can reach with the model, nearest first, and say whether that was all.

        Once `calls` are spent, as many more go to the states of a new kind alone.
        """
        seen: set[Hashable] = set()
        shortlist, is_all, least = Shortlist(self._runner), True, -calls
        pending = collections.deque((start, 0) for start in self._search.starts)
        while pending:
            arrival, depth = pending.popleft()
            if calls < 0 and not shortlist.visit(arrival):
                is_all = False
                continue
            for action in self._runner.actions(arrival.key):
                for it in self.compare(arrival, action, depth):
                    calls -= 1
                    assert it.held is not None
                    key = it.kept.key, it.held.key, it.key[1:]
                    if not (it.terminated or it.truncated or depth + 1 == self._limit or key in seen):
                        seen.add(key)
                        pending.append((it, depth + 1))
            if calls < least:
                return False
            self._search.progress.tick("Checking", len(seen) - len(pending), len(seen))
        return is_all

    def compare_far(self, calls: int) -> None:
        """The same along random episodes, which go on for as long as they can, and so reach late steps."""
        while calls > 0:
            arrival = self._search.starts[self._rng.integers(len(self._search.starts))]
            for depth in range(self._limit or calls):
                actions = self._runner.actions(arrival.key)
                arrivals = [it for action in actions for it in self.compare(arrival, action, depth)]
                onward, calls = [it for it in arrivals if not (it.terminated or it.truncated)], calls - len(arrivals)
                if not onward or calls < 0:
                    break
                arrival = onward[self._rng.integers(len(onward))]

    def repeat(self, calls: int) -> None:
        """Take the search's steps again, latest first. State that is out of sight then differs from what it was."""
        runner, search = self._runner, self._search
        for state, kept in reversed(search.examples.items()):
            for action in runner.actions(search.keys[state]) if calls > 0 else ():
                arrivals = runner.outcomes(kept, search.first_held, action)
                calls -= len(arrivals)
                if not agree(search.chances(state, action), search.chances_of(arrivals)):
                    fact = f"action {action} had other outcomes the second time"
                    raise self._unforeseen(fact, arrivals[0]._replace(kept=kept, held=search.first_held))

    def run(self, steps: int) -> None:
        """Play real episodes, one after another, and check that the model has each of their steps."""
        runner, search, rng = self._runner, self._search, self._rng
        starts = {it.key for starts in (search.starts, *search.later_starts) for it in starts}
        runner.place(*runner.origin)
        while steps > 0:
            arrival = self._starts.draw(rng)
            if arrival.key not in starts:
                raise self._unforeseen("a real reset led to a state that is not among the model's starts", arrival)
            for _ in range(min(self._limit or _EPISODE, steps)):
                actions, before, steps = runner.actions(arrival.key), arrival, steps - 1
                action = actions[int(rng.random() * len(actions))]
                arrival, chances = runner.play(action, rng), search.chances(search.numbers[before.key], action)
                if (search.numbers.get(arrival.key), arrival.reward) not in chances:
                    self._require_explained(before, action, arrival)
                if arrival.terminated or arrival.truncated:
                    break
        runner.check()

    def _require_explained(self, before: Arrival, action: int, arrival: Arrival) -> None:
        """A real step that the model lacks must be one whose reward differs through a held counter."""
        outcomes = self.compare(before, action, None) if self._runner.merges else []
        if not any((it.key, it.reward) == (arrival.key, arrival.reward) for it in outcomes):
            raise self._unforeseen(f"in a real run, action {action} had an outcome that the model lacks", before)
        self._runner.place(arrival.kept, arrival.held)

    def compare(self, arrival: Arrival, action: int, depth: int | None) -> list[Arrival]:
        """The outcomes of an action after `depth` steps, provided that they are the model's."""
        runner, search = self._runner, self._search
        assert arrival.held is not None
        expected = modelled = search.chances(search.numbers[arrival.key], action)
        arrivals = runner.outcomes(arrival.kept, arrival.held, action, whole=True)
        found = search.chances_of(arrivals)
        if all(it.truncated or it.terminated for it in arrivals) and any(it.truncated for it in arrivals):
            # The episode stops here, so only what the agent is shown counts, and not a flag that says so.
            self.longest = self.longest if depth is None else max(self.longest or 0, depth + 1)
            found = _summed(((_look(it.key), it.reward), it.probability) for it in arrivals)
            expected = _summed(((_look(search.keys[state]), paid), it) for (state, paid), it in expected.items())
        if agree(expected, found):
            return arrivals
        only_rewards = agree(_unpaid(expected), _unpaid(found))
        if only_rewards and self._paying and all(self._counts_steps(arrival, it) for it in arrivals):
            rewound = search.chances_of(runner.outcomes(arrival.kept, self._rewound(arrival.held), action))
            if agree(modelled, rewound):
                self.rewards_vary = True
                return arrivals
        raise self._mismatch(arrival, action, expected, found, only_rewards)

    def _counts_steps(self, before: Arrival, after: Arrival) -> bool:
        assert before.held is not None and after.held is not None
        values = zip(self._runner.held.attributes, before.held.values, after.held.values, strict=True)
        return all(
            isinstance(new, numbers.Real) and new - old == self._paying[it.path]
            for it, old, new in values
            if it.path in self._paying
        )

    def _rewound(self, held: Snapshot) -> Snapshot:
        assert self._search.first_held is not None
        values = zip(self._runner.held.attributes, self._search.first_held.values, held.values, strict=True)
        return held._replace(values=[first if it.path in self._paying else now for it, first, now in values])

    def _mismatch(self, arrival: Arrival, action: int, expected: Chances, found: Chances, paid: bool) -> Mismatch:
        runner, search = self._runner, self._search
        here = runner.describe(arrival.kept, arrival.held)
        there = runner.describe(search.examples.get(search.numbers[arrival.key], arrival.kept), search.first_held)
        differing = [path for path in here if here[path][0] != there[path][0]]
        shared = ", ".join(f"{path}={here[path][1]}" for path in here if path not in differing)
        one, other = (
            ", ".join(f"{path}={it[path][1]}" for path in differing) or "the rest as it is" for it in (there, here)
        )
        effect = f"leads to other states, observations or endings with {other} than it does with {one}"
        if paid:
            effect = f"pays {_rewards(found)} rather than {_rewards(expected)} when {other} replaces {one}"
        where = f"Where {shared}, action" if shared else "Action"
        error = Mismatch(f"{where} {action + runner.reader.first_action} {effect}")
        error.counters = tuple(runner.counters) if paid else ()
        return error

    def _unforeseen(self, fact: str, arrival: Arrival) -> ExplorationError:
        described = self._runner.describe(arrival.kept, arrival.held)
        state = ", ".join(f"{path}={text}" for path, (_, text) in described.items())
        return ExplorationError(
            f"{fact}, at {state or 'its only state'}. So it has state or randomness that cannot be seen, or that "
            "ignore or state leaves out. Keep its state in its attributes, and draw only from self.np_random"
        )


def _look(key: Key) -> Hashable:
    return key[0] is None, *key[1:]


def _unpaid(chances: Chances) -> Chances:
    return _summed(((state, 0.0), probability) for (state, _), probability in chances.items())


def _summed(outcomes: Iterable[tuple[Any, float]]) -> Chances:
    chances: Chances = collections.defaultdict(float)
    for outcome, probability in outcomes:
        chances[outcome] += probability
    return chances


def _rewards(chances: Chances) -> str:
    return " or ".join(f"{reward:g}" for reward in sorted({reward for _, reward in chances}))
