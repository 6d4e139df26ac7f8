"""The env under exploration: put in a state, run, and watched."""

import contextlib
import math
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from exactrl.mdp.readers.exploration.arrivals import Arrival, Key, distinct
from exactrl.mdp.readers.exploration.draws.branches import MAX_DRAWS, Branches
from exactrl.mdp.readers.exploration.draws.generator import BranchingGenerator
from exactrl.mdp.readers.exploration.draws.guards import Guards, StrayDraw
from exactrl.mdp.readers.exploration.draws.uniform import USED_AS_NUMBER
from exactrl.mdp.readers.exploration.layers import ELAPSED, Layers
from exactrl.mdp.readers.exploration.observations import ObservationReader
from exactrl.mdp.readers.exploration.refusals import DrawRefused, ExplorationError, Interruption, failing_line
from exactrl.mdp.readers.exploration.state.changes import ChangeTracker, Variable
from exactrl.mdp.readers.exploration.state.snapshots import Snapshot, Variables, shown

_FEW_OUTCOMES, _MANY_OUTCOMES = 8, 64
_new = tuple.__new__  # a named tuple's own constructor takes twice as long
_GENERATOR, _SEED = "_np_random", "_np_random_seed"
_STEP_FAILS = (
    ". An action that is not allowed in some states needs a mask, and an episode that cannot go on must terminate, "
    "since a truncation is no ending"
)


class NewVariable(Exception):
    """Something that was taken as constant has changed, so what was found so far may be wrong."""


class Runner:
    """Runs the user's own env, in place. Closing `undo` leaves that as it was.

    Attributes:
        careful: Whether every call is checked for stray draws, which is slow, but finds the one that makes them.
        reads_seed: Whether the env's own code looks at its seed.
        has_state_function: Whether the user's function says what the state is.
        holds: Whether any variable is held.
        merges: Whether either is so, in which case states that differ are taken as one.
        profiles: Whether every call is checked for reading the clock, which is also slow.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        ignore: Collection[str],
        state: Callable[[Any], Any] | None,
        undo: contextlib.ExitStack,
    ) -> None:
        self.env, self.ignore, self._state, self.careful, self.profiles = env, tuple(ignore), state, False, True
        self.layers = layers = Layers(env, undo)
        self.reader, self.name = ObservationReader(env, layers), type(layers.inner).__name__
        self._top, self._attributes, self.branches = layers.kept[0], vars(layers.inner), Branches()
        self._generator = BranchingGenerator(self.branches)
        self._first_action: Any = self.reader.first_action
        self.guards, self._seed_of = Guards(self.branches), dict[str, int]()
        self._loops_in: set[bool] = set()  # True for `reset` and False for `step`, once that has had an endless loop

        own = self._attributes.get(_GENERATOR)
        layers.replace(layers.inner, _GENERATOR, self._generator)
        layers.replace(layers.inner, _SEED, self._attributes.get(_SEED) or 0)
        for limit in layers.limits:
            layers.replace(limit, ELAPSED, 0)
        self.tracker = ChangeTracker(layers.kept, self.is_ignored, self.guards.notice)
        if own is not None:  # the env may know its generator by other names too
            undo.callback(self.tracker.substitute, self._generator, own)
            self.tracker.substitute(own, self._generator)
        undo.callback(self.tracker.put_back)
        undo.callback(self.tracker.unlock_arrays, watch=False)
        undo.enter_context(self.guards.standing())
        if layers.heeded_records and "episode" in self.tracker.code.names:
            raise ExplorationError(
                "a wrapper may read the statistics of episodes that are kept inside it. Keep them outside"
            )
        self.reads_seed = not {"np_random_seed", _SEED}.isdisjoint(self.tracker.code.names)
        if ELAPSED in self.tracker.code.names:
            layers.limits.clear()  # the env's own code reads their counts, which are thus variables like any other
        if type(layers.inner).step.__module__.startswith("gymnasium.envs.") and "P" not in self.tracker.code.names:
            self.tracker.trust("P")  # Gymnasium's own steps only read their table, and it is large
        self.regroup(())

    def is_ignored(self, path: str) -> bool:
        """Whether the user's `ignore` covers the path."""
        return any(covers(name, path) for name in self.ignore)

    def regroup(self, counters: tuple[str, ...]) -> None:
        """Begin again from the env as it was given, holding `ignore` and these `counters`."""
        self.counters = counters
        self.tracker.rewind()
        self.tracker.watch()
        groups: dict[bool, list[Variable]] = {False: [], True: []}
        for variable in self.tracker.variables.values():
            groups[self.is_ignored(variable.path) or variable.path in self.counters].append(variable)
        self.kept, self.held = (Variables(self.tracker, groups[it], self.guards.notice, it) for it in (False, True))
        self.holds, self.has_state_function = bool(groups[True]), self._state is not None
        self.merges = self.holds or self.has_state_function
        self.origin = self.kept.capture(), self.held.capture()

    def actions(self, key: Key) -> Sequence[int]:
        """Those that can be taken in a state."""
        return self.reader.allowed(key[2])

    def place(self, kept: Snapshot, held: Snapshot | None) -> None:
        """Put the env in a state."""
        if self.holds:
            assert held is not None
            if held.graph.contents:  # they may share objects with the state
                self.held.forget()
                self.kept.forget()
            self.held.restore(held)
        self.kept.restore(kept)

    def outcomes(
        self, kept: Snapshot, held: Snapshot | None, action: int | None, *, whole: bool = False, late: bool = False
    ) -> list[Arrival]:
        """Every outcome of an action, or of `reset` for None. If `late`, the time limits are about to run out."""
        endless = None
        if (action is None) not in self._loops_in:
            try:
                return self._leaves(kept, held, action, whole, late)
            except DrawRefused:
                if self.branches.draws <= MAX_DRAWS:
                    raise
            endless = self.branches.choices()
            self.check()
        from exactrl.mdp.readers.exploration.draws.loops import Loops  # it loads SciPy

        def run() -> Arrival:
            self.place(kept, held)
            self.layers.wind(to_the_end=late)
            return self._run(action, None, whole, (kept, held))

        if endless is not None:
            Loops(self.branches, self.kept.values, self._digest).require_repeats(run, endless)
        arrivals = distinct(Loops(self.branches, self.kept.values, self._digest).outcomes(run))
        self._loops_in.add(action is None)
        return arrivals

    def play(self, action: int | None, rng: np.random.Generator, seed: int | None = None) -> Arrival:
        """Go on from where the env stands, with real draws. A reset may be given a seed."""
        before = (self.kept.capture(), self.held.capture()) if self.careful else None
        self._generator.real = rng
        self.branches.restart()
        self.kept.settle()
        try:
            return self._run(action, seed, True, before)
        finally:
            self._generator.real = None

    def check(self) -> None:
        """Make the checks that are too slow for every step."""
        if self.guards.moved():
            raise StrayDraw
        if self.tracker.learn():
            raise NewVariable

    def name_of(self, kept: Snapshot, held: Snapshot | None) -> Hashable:
        """What the user's function says of a state."""
        assert self._state is not None
        self.place(kept, held)
        return _hashable(self._state(self.env))

    def describe(self, kept: Snapshot, held: Snapshot | None) -> dict[str, tuple[bytes, str]]:
        """A digest and a short text for each variable of a state."""
        self.place(kept, held)
        described = self.kept.describe() | self.held.describe()
        return {path: (digest, shown(value)) for path, (digest, value) in described.items()}

    def _leaves(
        self, kept: Snapshot, held: Snapshot | None, action: int | None, whole: bool, late: bool
    ) -> list[Arrival]:
        """As `outcomes`, for a call whose tree of draws is finite."""
        arrivals: list[Arrival] = []
        branches = self.branches
        branches.restart()
        while True:
            self.place(kept, held)
            if late:
                self.layers.wind(to_the_end=True)
            # A change to a large table lasts, so among very many outcomes it is looked for only now and then.
            tables = len(arrivals) < _FEW_OUTCOMES or len(arrivals) % _MANY_OUTCOMES == 0
            arrivals.append(self._run(action, None, whole, (kept, held), tables))
            if not branches.advance():
                if not (tables or self.tracker.unchanged()) and self.tracker.learn():
                    raise NewVariable
                return arrivals

    def _digest(self, values: list[Any]) -> Hashable:
        """Stands for the variables in the middle of a call, together with `values`."""
        if not self.tracker.unchanged(exactly=True) and self._has_news():
            raise NewVariable
        return self.kept.digest_with(values), self.held.digest_with([])

    def _run(self, action: int | None, seed: int | None, whole: bool, before: Any, tables: bool = True) -> Arrival:
        branches = self.branches
        try:
            result = self.guards.profiled(self._call, action, seed) if self.profiles else self._call(action, seed)
        except (Exception, Interruption) as error:
            raise self._failure(action, error) from (None if isinstance(error, Interruption) else error)
        if branches.refusal is not None:
            raise self._failure(action, None)
        if action is None:
            self._take_back_generator(seed)
        if self.careful and seed is None and self.guards.moved():
            self.kept.forget()
            self.place(*before)
            self.branches.repeat()
            raise self.guards.blame(lambda: self._call(action, seed))
        if self.layers.limits:
            self.layers.wind()
        if not self.tracker.unchanged(exactly=action is None, tables=tables) and self._has_news():
            raise NewVariable

        observation, reward, terminated, truncated, mask, name = result
        kept, held = self.kept.capture(), self.held.capture() if whole else None
        key = None if terminated else kept.key if self._state is None else name, observation, mask
        return _new(Arrival, (branches.probability, reward, terminated, truncated, key, kept, held))

    def _call(self, action: int | None, seed: int | None) -> tuple[int, float, bool, bool, bytes | None, Hashable]:
        if action is None:
            (observation, info), reward, terminated, truncated = self._top.reset(seed=seed), 0.0, False, False
        else:
            observation, reward, terminated, truncated, info = self._top.step(action + self._first_action)
            if type(reward) is not int and not math.isfinite(reward := float(reward)):
                raise ExplorationError(f"its reward is {reward}, which is not finite")
        if terminated:
            return self.reader.number(observation), reward, True, bool(truncated), None, None
        name = None if self._state is None else (_hashable(self._state(self.env)),)
        return self.reader.number(observation), reward, False, bool(truncated), self.reader.mask(info), name

    def _has_news(self) -> bool:
        if self._attributes.get(_GENERATOR) is not self._generator:
            raise ExplorationError("step replaces its np_random. Seed that only in reset")
        return self.tracker.learn()

    def _take_back_generator(self, seed: int | None) -> None:
        """A seeded reset makes a real generator."""
        made = self._attributes.get(_GENERATOR)
        if made is self._generator:
            return
        if seed is None:
            raise DrawRefused(
                "reset replaces its np_random although it is given no seed. Call super().reset(seed=seed) instead"
            )
        self._attributes[_GENERATOR] = self._generator
        if not self.reads_seed:
            self._attributes[_SEED] = self.tracker.nodes[id(self._attributes)].first()[_SEED]
        if not self.tracker.unchanged(exactly=True) and self.tracker.learn():
            raise NewVariable
        if not isinstance(made, np.random.Generator):
            raise ExplorationError(
                f"reset makes a {type(made).__name__} its np_random, which must be a NumPy Generator"
            )
        # If two seeds leave the generator alike, the seed is a constant, and then later draws are not random at all.
        if self._seed_of.setdefault(str(made.bit_generator.state), seed) != seed:
            self._generator.fault = "np_random is drawn from, but reset seeds it with a constant. Pass on reset's seed"
        for group in (self.kept, self.held):
            group.substitute(made, self._generator)

    def _failure(self, action: int | None, error: BaseException | None) -> Exception:
        refusal, self.branches.refusal = self.branches.refusal, None
        self.kept.forget()
        self.held.forget()
        if refusal is not None:
            return DrawRefused(refusal)
        if isinstance(error, ExplorationError):
            return ExplorationError(str(error))
        if "read-only" in str(error) and self.tracker.unlock_arrays(watch=True):
            return NewVariable()
        if isinstance(error, AttributeError) and type(error.obj) is int is type(self._first_action):
            self._first_action = np.int64(self._first_action)  # it counts on NumPy's integers, which are slower
            return NewVariable()
        call, where = "reset" if action is None else f"step({action + self._first_action})", failing_line(error)
        if where is None:
            return ExplorationError(
                f"{call} does not follow Gymnasium's interface, with one number as its reward: {error}"
            )
        if "Uniform" in str(error):
            return DrawRefused(f"at {where}, {USED_AS_NUMBER}")
        hint = "" if action is None else _STEP_FAILS
        return ExplorationError(f"at {where}, {call} failed with {error!r}{hint}")


def covers(name: str, path: str) -> bool:
    """Whether a name in `ignore` stands for the path, or for something that holds it."""
    return any(f"{it}.".startswith((f"{name}.", f"{name}[")) for it in (path, path.partition(".")[2]))


def _hashable(value: Any) -> Hashable:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, dict):
        return frozenset(map(_hashable, value.items()))
    if isinstance(value, set):
        return frozenset(value)
    if isinstance(value, list | tuple):
        return tuple(map(_hashable, value))
    if type(value).__hash__ is None:
        raise ExplorationError(
            f"state must give numbers, text or arrays, or tuples of them, got {type(value).__name__}"
        )
    return value
