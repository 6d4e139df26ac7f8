"""Finds the attributes that count an episode's steps, and those that grow without bound."""

import bisect
import math
from typing import Any

import numpy as np

from exactrl.mdp.readers.exploration.arrivals import Arrival
from exactrl.mdp.readers.exploration.refusals import ExplorationError
from exactrl.mdp.readers.exploration.runner import Runner
from exactrl.mdp.readers.exploration.starts import Starts
from exactrl.mdp.readers.exploration.state.snapshots import Snapshot

_STEPS, _LONG_WALK = 100, 1000
_FAR = 10**9  # steps, which is past any time limit
_NUMBERS = (int, float, np.integer, np.floating)


def step_counters(runner: Runner, starts: Starts) -> tuple[dict[str, float], Arrival]:
    """From a short real run: each attribute that changed by the same amount at every step, and a start."""
    rng, paths = np.random.default_rng(0), [it.path for it in (*runner.kept.attributes, *runner.held.attributes)]
    changes: dict[str, set[float]] = {path: set() for path in paths}
    runner.place(*runner.origin)
    start = arrival = starts.draw(rng)
    for _ in range(_STEPS):
        actions, before = runner.actions(arrival.key), arrival
        arrival = runner.play(actions[int(rng.integers(len(actions)))], rng)
        for path, old, new in zip(paths, _values(before), _values(arrival), strict=True):
            changes[path].add(float(new) - float(old) if is_number(old) and is_number(new) else 0)
        if arrival.terminated or arrival.truncated:
            arrival = starts.draw(rng)
    runner.check()
    return {path: min(change) for path, change in changes.items() if len(change) == 1 and 0 not in change}, start


def episode_counters(runner: Runner, starts: Starts) -> dict[str, float]:
    """Each number in the state that the same reset moves further every time, with its first move."""
    runner.place(*runner.origin)
    resets = [starts.draw(np.random.default_rng(0)).kept.values for _ in range(3)]
    numbers = [(it.path, *values) for it, *values in zip(runner.kept.attributes, *resets, strict=True)]
    return {path: b - a for path, a, b, c in numbers if all(map(is_number, (a, b, c))) and (a < b < c or a > b > c)}


def is_number(value: object) -> bool:
    """Whether it is an integer or a float, and no boolean."""
    return issubclass(type(value), _NUMBERS) and type(value) is not bool


def far_ahead(runner: Runner, start: Arrival, path: str, change: float, steps: int = _FAR) -> str | None:
    """How a step ends once a counter has run for long: "truncated", "terminated", or None if the episode goes on."""
    try:
        action = runner.actions(start.key)[0]
        arrivals = runner.outcomes(_advanced(runner, start, path, change * steps), start.held, action)
    except (ExplorationError, OverflowError):
        return "terminated"
    if all(it.terminated for it in arrivals):
        return "terminated"
    return "truncated" if all(it.terminated or it.truncated for it in arrivals) else None


def episode_length(runner: Runner, start: Arrival, counters: dict[str, float]) -> float:
    """About how many steps a time limit or one of the counters allows, which is infinite if none truncates."""

    def truncates(steps: int) -> bool:
        return any(far_ahead(runner, start, path, change, steps) == "truncated" for path, change in counters.items())

    own = bisect.bisect_left(range(_FAR), True, key=truncates) + 1 if truncates(_FAR) else math.inf
    return min(own, runner.layers.time_limit or math.inf)


def is_left_out(runner: Runner, start: Arrival, path: str, change: float) -> bool:
    """Whether the user's `state` seems to take no notice of a counter."""
    try:
        later = [_advanced(runner, start, path, change * steps) for steps in (0, 1, 2, _FAR)]
        return len({runner.name_of(kept, start.held) for kept in later}) == 1
    except Exception:  # the user's function may raise anything at a count that no episode reaches
        return False


def grows_without_bound(runner: Runner, start: Arrival, held: Snapshot | None, path: str) -> bool:
    """Whether an episode can go on and on while a log lengthens, or while a number moves far beyond its range."""
    paths, start = [it.path for it in runner.kept.attributes], start._replace(held=held)
    if path not in paths or not is_number(start.kept.values[place := paths.index(path)]):
        walk = _walk(runner, start, start.kept)
        return bool(walk) and walk[-1].graph.parts - walk[0].graph.parts > _LONG_WALK / 2
    for shift in (_FAR, -_FAR):
        try:
            values = [it.values[place] for it in _walk(runner, start, _advanced(runner, start, path, shift))]
        except OverflowError:
            return False
        if not all(is_number(it) and abs(it) > _FAR / 2 for it in values) or len(set(values)) < 2:
            return False
    return True


def _walk(runner: Runner, start: Arrival, kept: Snapshot) -> list[Snapshot]:
    """The states of a long random walk that shuns the endings. Empty if it cannot go on."""
    rng, key, walk = np.random.default_rng(0), start.key, [kept]
    for _ in range(_LONG_WALK):
        outcomes = (runner.outcomes(walk[-1], start.held, it) for it in rng.permutation(runner.actions(key)).tolist())
        try:
            live = next(filter(None, ([it for it in arrivals if not it.terminated] for arrivals in outcomes)))
        except (ExplorationError, StopIteration):
            return []
        arrival = live[int(rng.integers(len(live)))]
        key = arrival.key
        walk.append(arrival.kept)
    return walk


def _advanced(runner: Runner, start: Arrival, path: str, by: float) -> Snapshot:
    variables = zip(runner.kept.attributes, start.kept.values, strict=True)
    return start.kept._replace(
        values=[value + type(value)(by) if it.path == path else value for it, value in variables]
    )


def _values(arrival: Arrival) -> list[Any]:
    assert arrival.held is not None
    return [*arrival.kept.values, *arrival.held.values]
