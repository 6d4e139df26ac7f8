"""Where episodes start, and whether that depends on the episode before."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from exactrl.mdp.readers.exploration.arrivals import Arrival, listed
from exactrl.mdp.readers.exploration.draws.guards import StrayDraw
from exactrl.mdp.readers.exploration.draws.uniform import Unknown
from exactrl.mdp.readers.exploration.refusals import DrawRefused, ExplorationError
from exactrl.mdp.readers.exploration.runner import Runner
from exactrl.mdp.readers.exploration.state.snapshots import Snapshot, is_object

_TRIAL_SEEDS = range(8)
_MOST_RESETS = 16  # in a row, by which the starts must have come round again
_SPARE_CALLS, _CALLS_A_VALUE = 10_000, 8  # of reset, to try all its outcomes after what an episode leaves


class Starts:
    """Every outcome of `reset`, or else its outcome for each of `seeds`."""

    def __init__(self, runner: Runner, seeds: Sequence[int] | None) -> None:
        self._runner, self._seeds, self._trials, self._moves = runner, seeds, 0, 0
        self._usual: dict[int, Arrival] = {}
        self._generators: list[bytes] = []  # where the latest seeded reset left them
        self._rng, self._spares_generators = np.random.default_rng(0), False
        self._tried: set[Any] = set()
        self._leftovers, self._unusual, self._known = set[Hashable](), set[Hashable](), set[Hashable]()
        self._heeded: list[int] | None = None
        self._calls = 0
        self._latest: tuple[Snapshot, Snapshot | None, list[Arrival]] | None = None

    def all(self, kept: Snapshot, held: Snapshot | None) -> list[Arrival]:
        """The starts that can follow a state."""
        if self._latest is None or self._latest[0] is not kept or self._latest[1] is not held:
            self._latest = kept, held, self._enumerated(kept, held)
        return self._latest[2]

    def draw(self, rng: np.random.Generator) -> Arrival:
        """Reset the env from where it stands."""
        if self._seeds is None:
            return self._runner.play(None, rng)
        return self._seeded(self._seeds[int(rng.integers(len(self._seeds)))])

    def after(self, kept: Snapshot, held: Snapshot | None) -> list[Arrival] | None:
        """The starts after an episode that stops in a state, if they are not as any so far.

        One reset is tried for each new value of a variable. All are, within a budget, if `reset` heeds that one.
        """
        if self._heeded is None:
            self._heeded = self._find_heeded(kept, held)
        tokens = list(map(repr, kept.tokens))
        parts = {kept.graph.digest, *enumerate(tokens)}
        heeded = [tokens[place] for place in self._heeded]
        has_objects = self._runner.kept.count > len(tokens) or any(is_object(kept.tokens[it]) for it in self._heeded)
        leftover = (*heeded, kept.graph.digest if has_objects else None)
        is_new = leftover not in self._leftovers and self._calls < _SPARE_CALLS + _CALLS_A_VALUE * len(self._tried)
        if not is_new and parts <= self._tried:
            return None
        self._tried |= parts
        if is_new:
            self._leftovers.add(leftover)
        if not (self._trial_differs(kept, held) or is_new):
            return None
        starts = self.all(kept, held)
        self._calls += len(starts)
        if (chances := listed(starts)) in self._known:
            return None
        self._known.add(chances)
        return starts

    def first(self) -> list[Arrival]:
        """The starts of the first episode."""
        starts = self.all(*self._runner.origin)
        self._known.add(listed(starts))
        return starts

    def _enumerated(self, kept: Snapshot, held: Snapshot | None) -> list[Arrival]:
        if self._seeds is not None:
            self._spares_generators, self._moves = False, 0
            self._trial(max(self._seeds) + 1, kept, held)  # shows whether the seed reaches the generator
            starts = [self._repeatable(seed, kept, held) for seed in self._seeds]
            self._spares_generators = not self._moves
            return [start._replace(probability=1 / len(starts)) for start in starts]
        try:
            return self._runner.outcomes(kept, held, None, whole=True)
        except DrawRefused as error:
            remedy = "Or pass seeds, as in MDP.from_gymnasium(env, seeds=range(10)), for only the starts that they give"
            raise ExplorationError(f"{error}. {remedy}") from error.__cause__

    def _find_heeded(self, kept: Snapshot, held: Snapshot | None) -> list[int]:
        """The attributes that `reset` reads or leaves, found by giving them a value that cannot be used."""

        def forgets(places: Sequence[int]) -> bool:
            values = [Unknown(self._runner.branches) if at in places else it for at, it in enumerate(kept.values)]
            try:
                return listed(self._enumerated(kept._replace(values=values), held)) == usual
            except ExplorationError:
                return False

        places, usual = range(len(kept.values)), listed(self.all(kept, held))
        return [] if forgets(places) else [place for place in places if not forgets([place])]

    def _trial_differs(self, kept: Snapshot, held: Snapshot | None) -> bool:
        runner, seeds = self._runner, self._seeds or _TRIAL_SEEDS
        seed, self._trials = seeds[self._trials % len(seeds)], self._trials + 1
        if seed not in self._usual:
            self._usual[seed] = self._trial(seed, runner.origin[0], held)
        start = self._trial(seed, kept, held)
        if start.key == self._usual[seed].key or start.key in self._unusual:
            return False
        self._unusual.add(start.key)
        seen = [start]
        for _ in range(_MOST_RESETS):  # a count of the episodes would never come round again
            seen.append(self._trial(seed, seen[-1].kept, held))
            if any(it.key == seen[-1].key for it in seen[:-1]):
                return True
        raise self.carried_over(*seen[:2])

    def carried_over(self, one: Arrival, other: Arrival) -> ExplorationError:
        """The refusal of two starts that differ only through what came before."""
        first, second = (self._runner.describe(it.kept, it.held) for it in (one, other))
        paths = [path for path in first if first[path][0] != second[path][0] and not self._runner.is_ignored(path)]
        if not paths:
            return ExplorationError("reset does not forget the episodes before, so later ones start with other chances")
        examples = "; ".join(f"{path} is {first[path][1]} in one and {second[path][1]} in another" for path in paths)
        return ExplorationError(
            f"reset does not forget the episodes before, so they start differently: {examples}. Set that in reset, "
            f"or pass ignore={paths} if it plays no part"
        )

    def _trial(self, seed: int, kept: Snapshot, held: Snapshot | None) -> Arrival:
        self._runner.place(kept, held)
        return self._runner.play(None, np.random.default_rng(seed)) if self._seeds is None else self._seeded(seed)

    def _seeded(self, seed: int) -> Arrival:
        """A seeded reset may seed any generator and draw from it. No other call may."""
        guards = self._runner.guards
        if self._spares_generators:  # if it ever does not, that is a stray draw like any other
            return self._runner.play(None, self._rng, seed)
        if guards.moved():
            raise StrayDraw
        start = self._runner.play(None, self._rng, seed)
        self._generators = guards.states()
        guards.rewind()
        return start

    def _repeatable(self, seed: int, kept: Snapshot, held: Snapshot | None) -> Arrival:
        """The start for a seed, provided that the seed alone decides it."""
        runner, guards = self._runner, self._runner.guards
        start, ended, rested = self._trial(seed, kept, held), self._generators, guards.states()
        if ended != rested:  # a generator that was not seeded first ends elsewhere if it begins elsewhere
            self._moves += 1
            runner.place(kept, held)
            guards.shift()
            runner.play(None, self._rng, seed)
            again = guards.states()
            guards.rewind()
            if any(rest != one != other for rest, one, other in zip(rested, ended, again, strict=True)):
                runner.place(kept, held)
                error = guards.blame(lambda: runner.layers.kept[0].reset(seed=seed))
                guards.rewind()
                raise error
        return start
