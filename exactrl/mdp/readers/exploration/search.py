"""The breadth-first search over the env's states."""

import collections
from array import array
from collections.abc import Hashable

from exactrl.mdp.readers.exploration.arrivals import Arrival, Chances, Key, agree
from exactrl.mdp.readers.exploration.progress import Progress
from exactrl.mdp.readers.exploration.refusals import ExplorationError
from exactrl.mdp.readers.exploration.runner import Runner
from exactrl.mdp.readers.exploration.size_limits import SizeLimits
from exactrl.mdp.readers.exploration.starts import Starts
from exactrl.mdp.readers.exploration.state.snapshots import Snapshot

_EXAMPLES = 1000


class Endless(Exception):
    """The env has truncated an episode while its count of the steps is part of the state."""


class Search:
    """Numbers the states as it finds them, and lists the outcomes of each state's actions.

    Attributes:
        keys: That of each state.
        starts: The outcomes of the first reset.
        later_starts: Those of each reset that differs from it, since an episode left something behind.
        first_held: The values at which the held variables are held.
        examples: The variables from which each live state was expanded: if none is merged, of the first states only.
        depths: The fewest steps that lead to each state.
    """

    def __init__(
        self, runner: Runner, starts: Starts, max_states: int, longest: float, *, stops_at_truncation: bool
    ) -> None:
        self._runner, self._resets, self._stops = runner, starts, stops_at_truncation
        self.numbers: dict[Hashable, int] = {}
        self.keys: list[Key] = []
        self.terminal, self._firsts = array("b"), array("q", [0])
        self.actions, self.successors, self.probabilities, self.rewards = array("i"), array("i"), array("d"), array("d")
        self._pending: collections.deque[Snapshot | None] = collections.deque()
        self.examples: dict[int, Snapshot] = {}
        self.depths, self._depth = array("i"), 0
        self.starts = starts.first()
        self.later_starts: list[list[Arrival]] = []
        self.first_held = self.starts[0].held
        self._size_limits = SizeLimits(runner, self.first_held, max_states, longest)
        self.progress = Progress(runner)

    def run(self) -> None:
        """Find every state."""
        runner, numbers, held, pending = self._runner, self.numbers, self.first_held, self._pending
        add_action, add_successor = self.actions.append, self.successors.append
        add_probability, add_reward = self.probabilities.append, self.rewards.append
        for start in self.starts:
            self._number(start)
        while pending:
            if (kept := pending.popleft()) is not None:
                self._size_limits.leave(kept, len(self.rewards))
                self._depth = self.depths[len(self._firsts) - 1] + 1
                for action in runner.actions(self.keys[len(self._firsts) - 1]):
                    arrivals = runner.outcomes(kept, held, action)
                    for arrival in arrivals:
                        probability, reward, terminated, truncated, key, _, _ = arrival
                        number = numbers.get(key)
                        add_successor(self._number(arrival) if number is None or terminated else number)
                        add_action(action)
                        add_probability(probability)
                        add_reward(reward)
                        if truncated and self._stops and not terminated:
                            raise Endless
                    if runner.layers.limits:
                        self._require_timeless(kept, action, arrivals)
                self.progress.tick("Exploring", len(self._firsts), len(self.keys))
            self._firsts.append(len(self.rewards))
        runner.check()
        if self.later_starts:  # a later episode may reach a state sooner than the first can
            self.depths = array("i", bytes(4 * len(self.keys)))

    def sources(self) -> list[int]:
        """How many of the outcomes belong to each state."""
        return [last - first for first, last in zip(self._firsts, self._firsts[1:], strict=False)]

    def chances(self, state: int, action: int) -> Chances:
        """What the model says can follow."""
        chances: Chances = collections.defaultdict(float)
        for entry in range(self._firsts[state], self._firsts[state + 1]):
            if self.actions[entry] == action:
                chances[self.successors[entry], self.rewards[entry]] += self.probabilities[entry]
        return chances

    def chances_of(self, arrivals: list[Arrival]) -> Chances:
        """The same, from what the env gave."""
        chances: Chances = collections.defaultdict(float)
        for arrival in arrivals:
            chances[self.numbers.get(arrival.key, -1), arrival.reward] += arrival.probability
        return chances

    def _number(self, arrival: Arrival) -> int:
        number = self.numbers.get(arrival.key)
        if number is None:
            number = self.numbers[arrival.key] = len(self.keys)
            self.keys.append(arrival.key)
            self.terminal.append(arrival.terminated)
            self._pending.append(None if arrival.terminated else arrival.kept)
            self._size_limits.enter(arrival, self._depth)
            self.depths.append(self._depth)
            if not arrival.terminated and (self._runner.merges or number < _EXAMPLES):
                self.examples[number] = arrival.kept
        if (later := self._resets.after(arrival.kept, self.first_held)) is not None:
            self.later_starts.append(later)
            for start in later:
                self._number(start)
        return number

    def _require_timeless(self, kept: Snapshot, action: int, arrivals: list[Arrival]) -> None:
        late = self._runner.outcomes(kept, self.first_held, action, late=True)
        if not agree(self.chances_of(arrivals), self.chances_of(late)):
            raise ExplorationError(
                "a wrapper acts on the truncation of a TimeLimit inside it, and a time limit is no part of a model. "
                "Make the env with max_episode_steps=-1, and put any TimeLimit outside"
            )
