"""The course of an exploration: a short real run, the search, and the checks."""

import contextlib
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import gymnasium as gym

from exactrl import checks
from exactrl.mdp.readers.exploration.assembly import arguments_of
from exactrl.mdp.readers.exploration.counters import (
    episode_counters,
    episode_length,
    far_ahead,
    is_left_out,
    step_counters,
)
from exactrl.mdp.readers.exploration.draws.guards import StrayDraw
from exactrl.mdp.readers.exploration.refusals import ExplorationError, Mismatch
from exactrl.mdp.readers.exploration.runner import NewVariable, Runner, covers
from exactrl.mdp.readers.exploration.search import Endless, Search
from exactrl.mdp.readers.exploration.starts import Starts
from exactrl.mdp.readers.exploration.state.changes import Variable
from exactrl.mdp.readers.exploration.validation.audit import audited


class HeldCounterWarning(UserWarning):
    """Rewards depend on a counter that is held."""


class Explored(NamedTuple):
    """The arguments of `MDP`, and the number of steps after which an episode is truncated, if that is known."""

    arguments: dict[str, Any]
    time_limit: int | None


def explore(
    env: gym.Env[Any, Any],
    seeds: Iterable[int] | None = None,
    ignore: Iterable[str] = (),
    state: Callable[[Any], Any] | None = None,
    max_states: int = 10**6,
) -> Explored:
    """Take every branch of the env's own `step`. Raises `ExplorationError`. The env is left as it was."""
    seeds, ignore, max_states = _read_seeds(seeds), _read_names(ignore), checks.integer("max_states", max_states)
    if not (state is None or callable(state)):
        raise TypeError(f"state must be a function of the env, got {type(state).__name__}")
    try:
        with contextlib.ExitStack() as undo:
            runner = Runner(env, ignore, state, undo)
            _require_known(runner)
            if runner.reads_seed and seeds is None:
                raise ExplorationError("it reads np_random_seed, so each seed is another env. Pass seeds=[0, ...]")
            explored, rewards_vary = _with_restarts(runner, seeds, max_states)
    except ExplorationError as error:
        error.args = (f"cannot explore {type(env.unwrapped).__name__}: {error}",)
        raise
    if rewards_vary:
        held = ", ".join(f"{name}={value}" for name, value in explored.arguments["observations"].held.items())
        message = f"the env's rewards depend on a held counter, so the model pays at every step what it pays at {held}"
        warnings.warn(message, HeldCounterWarning, stacklevel=4)
    return explored


def _with_restarts(runner: Runner, seeds: Sequence[int] | None, max_states: int) -> tuple[Explored, bool]:
    """Begin again whenever a constant turns out to vary, and once more to find the line of a stray draw."""
    runner.tracker.lock_arrays()
    while True:
        try:
            return _attempt(runner, seeds, max_states)
        except NewVariable:
            continue
        except (ExplorationError, StrayDraw) as error:
            if runner.careful or not runner.guards.moved():
                if isinstance(error, StrayDraw):
                    raise runner.guards.blame(lambda: None) from None
                raise
            runner.careful = True
            runner.guards.rewind()


def _attempt(runner: Runner, seeds: Sequence[int] | None, max_states: int) -> tuple[Explored, bool]:
    runner.regroup(())
    runner.profiles = True
    first_starts = Starts(runner, seeds)
    first_starts.all(*runner.origin)
    counters, start = step_counters(runner, Starts(runner, seeds))
    runner.profiles = runner.guards.suspects(runner.tracker.code.names)
    unheld = [path for path in counters if not runner.is_ignored(path)]
    longest = episode_length(runner, start, {path: counters[path] for path in unheld})

    def search(timers: tuple[str, ...], stops_at_truncation: bool = False) -> tuple[Explored, bool]:
        starts = first_starts
        if timers or runner.counters:
            runner.regroup(timers)
            starts = Starts(runner, seeds)
        found = Search(runner, starts, max_states, longest, stops_at_truncation=stops_at_truncation)
        found.run()
        verification = audited(runner, starts, found, counters, max_states)
        limits = [it for it in (verification.longest, runner.layers.time_limit) if it is not None]
        return Explored(arguments_of(runner, starts, found), min(limits, default=None)), verification.rewards_vary

    if runner.has_state_function:
        moving = {path: counters[path] for path in unheld} | episode_counters(runner, Starts(runner, seeds))
        return search(tuple(path for path in moving if is_left_out(runner, start, path, moving[path])))
    ends = {path: far_ahead(runner, start, path, counters[path]) for path in unheld}
    if not (timers := tuple(path for path, end in ends.items() if end != "terminated")):
        return search(())
    try:  # a counter that only cuts episodes short is a time limit, and is left out if that is proved
        return search(timers)
    except Mismatch as mismatch:
        remedy = "End the episode with terminated=True at the limit, so that the count stays finite"
        if mismatch.counters:
            remedy = (
                f"Pass ignore={[*runner.ignore, *timers]} to hold that at its first value, which changes the problem"
            )
        mismatch.args = (f"{', '.join(timers)} counts steps without end. {mismatch}. {remedy}",)
        if "truncated" in ends.values():
            raise
        refusal = mismatch
    try:
        return search((), stops_at_truncation=True)
    except Endless:
        raise refusal from None


def _read_seeds(seeds: Any) -> list[int] | None:
    if seeds is None:
        return None
    if not isinstance(seeds, Iterable) or isinstance(seeds, str):
        raise TypeError(f"seeds must be a list of seeds, such as [0] or range(10), got {seeds!r}")
    checks.integer(
        "the number of seeds", len(seeds) if isinstance(seeds, range) else len(seeds := list(seeds)), 1, 10**6
    )
    return [checks.integer("a seed", seed, 0) for seed in seeds]


def _read_names(ignore: Any) -> tuple[str, ...]:
    names = (ignore,) if isinstance(ignore, str) or not isinstance(ignore, Iterable) else tuple(ignore)
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"ignore must be a list of the names of attributes, got {ignore!r}")
    return names


def _require_known(runner: Runner) -> None:
    """Refuse a name in `ignore` that neither the env nor its code has."""
    owners = [node for node in runner.tracker.nodes.values() if node.owner is not None]
    paths = {Variable(node, name).path for node in owners for name in node.target}
    for name in runner.ignore:
        if name not in runner.tracker.code.names and not any(covers(name, path) for path in paths):
            known = [it for layer in runner.layers.kept for it in vars(layer) if not it.startswith("_np_random")]
            remedy = checks.suggestion(name, known) if known else "name one of its attributes"
            if not name.isidentifier():
                remedy = "to leave out a part of a dict, or of an object that reset makes, pass a function `state`"
            raise ExplorationError(f"ignore names {name!r}, which it does not have: {remedy}")
