"""Read a toy-text table, `P[state][action] = [(probability, next state, reward, terminated), ...]`, or an env's."""

from collections.abc import Iterable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from exactrl import checks
from exactrl.arrays import Bools, Ints
from exactrl.mdp.distributions import is_nothing
from exactrl.mdp.entries import MAX_TRANSITIONS, Entries, require_few_enough
from exactrl.mdp.readers.arrays import read_distribution
from exactrl.mdp.readers.outcomes import Outcomes
from exactrl.mdp.wrapping import require_harmless, type_name

_STARTS = ("initial_state_distrib", "isd")
_OLD_GYM_MAKE = {
    "gym.wrappers.env_checker.PassiveEnvChecker",
    "gym.wrappers.order_enforcing.OrderEnforcing",
    "gym.wrappers.time_limit.TimeLimit",
}


class NoTable(ValueError):
    """No table describes the env."""


def read_table(
    table: Any, initial: Any, shape: tuple[int, int] | None = None, from_start_only: bool = False
) -> dict[str, Any]:
    """The arguments of `MDP`. States and actions keep their numbers. `shape` is their number, if that is known.

    With `from_start_only`, a state may be terminal although one that the start never reaches passes through it.
    """
    outcomes = _outcomes(table, shape)
    n_states, successors, sources = outcomes.entries.n_states, outcomes.entries.successors, outcomes.sources()
    chances = checks.floats("initial", 0 if isinstance(initial, Mapping) else initial)
    if chances.ndim == 1 and sources.max(initial=0) < len(chances) < n_states:
        initial = np.pad(chances, (0, n_states - len(chances)))  # the table names ends that it has no rows for
    initial = read_distribution(initial, n_states)

    def marked(states: Ints) -> Bools:
        return np.bincount(states[states >= 0], minlength=n_states) > 0

    live = _reachable(initial > 0, sources[~outcomes.ends], successors[~outcomes.ends])
    if (missing := np.flatnonzero(live & ~marked(sources))).size:
        raise ValueError(f"P[{missing[0]}] lists no outcome, but an episode can be in that state without having ended")
    # Only endings that can happen make a state terminal. Any other keeps its row, unless nothing happens in it.
    idle = ~marked(sources[~outcomes.ends | (outcomes.rewards != 0)])
    terminal = ~live & (idle | marked(successors[outcomes.ends & live[sources]]))
    if not from_start_only:
        terminal &= idle | ~_reachable(~terminal, sources[~outcomes.ends], successors[~outcomes.ends])
    return outcomes.arguments(initial, terminal)


def read_env(env: Any, initial: Any = None) -> dict[str, Any]:
    """The arguments of `MDP` from the table of an env, of Gymnasium or of the old Gym. Raises `NoTable`."""
    owner = _table_owner(env)
    name, spaces = type(owner).__name__, (owner.observation_space, owner.action_space)
    if not all(type(space).__name__ == "Discrete" and getattr(space, "start", 0) == 0 for space in spaces):
        raise NoTable(f"the observations and actions of {name} must be Discrete, from 0")
    n_states, n_actions = (int(space.n) for space in spaces)
    if initial is None:
        attribute = next((attribute for attribute in _STARTS if hasattr(owner, attribute)), None)
        if attribute is None:
            raise NoTable(f"{name} has a table P, but neither {' nor '.join(_STARTS)}: pass its start as initial")
        initial = checks.floats(attribute, getattr(owner, attribute))
        if initial.shape != (n_states,):
            raise ValueError(f"{attribute} must have shape ({n_states},), got {initial.shape}")
    # Taxi lists rows for after the delivery, which mean nothing and are not worth a state more than its 500.
    arguments = read_table(owner.P, initial, (n_states, n_actions), from_start_only=is_taxi(owner))
    if is_taxi(owner):
        arguments["advised"] = np.ones((len(arguments["terminal"]), n_actions), bool)
        arguments["advised"][:n_states] = list(map(owner.action_mask, range(n_states)))
    return arguments


def is_taxi(env: object) -> bool:
    """Whether this is Gymnasium's Taxi, which executes the actions that its mask advises against."""
    return any(
        f"{kind.__module__}.{kind.__name__}" == "gymnasium.envs.toy_text.taxi.TaxiEnv" for kind in type(env).mro()
    )


def _table_owner(env: Any) -> Any:
    """The outermost layer that has a table, provided that it says all there is to `env`."""
    if not all(hasattr(env, name) for name in ("observation_space", "action_space", "unwrapped")):
        raise TypeError(f"expected an env from gym.make, got {type(env).__name__}. For a table, use MDP.from_table")
    if isinstance(env, gym.vector.VectorEnv):
        raise TypeError("expected an env from gym.make, got a vector env: pass a single one")
    # The old Gym's wrappers pass on attributes, so `hasattr` would not tell whose they are.
    while "P" not in vars(env) and not hasattr(type(env), "P"):
        if env is env.unwrapped:
            raise NoTable(f"{type(env).__name__} has no table P, as Gymnasium's toy-text envs do")
        try:
            if type_name(env) not in _OLD_GYM_MAKE:
                require_harmless(env)
        except ValueError as error:
            raise NoTable(*error.args) from None
        env = env.env
    if getattr(env, "fickle_passenger", False):
        raise NoTable("Taxi's fickle passenger is not in its table P: make it with fickle_passenger=False")
    for kind in type(env).mro():
        if kind.__module__.startswith(("gymnasium.envs.", "gym.envs.")):
            for method in ("step", "reset"):
                if getattr(type(env), method) is not getattr(kind, method):
                    raise NoTable(
                        f"{type(env).__name__} overrides {kind.__name__}.{method}, so its table P may not describe it"
                    )
    return env


def _outcomes(table: Any, shape: tuple[int, int] | None) -> Outcomes:
    """Each transition that can happen. An ending may name anything as its next state."""
    limits = shape or (MAX_TRANSITIONS, MAX_TRANSITIONS)
    listed, n_states, n_actions = [], *(shape or (1, 1))
    for state, actions in _numbered(table, "P", limits[0]):
        n_states = max(n_states, state + 1)
        for action, outcomes in _numbered(actions, f"P[{state}]", limits[1]):
            n_actions = max(n_actions, action + 1)
            try:
                for probability, successor, reward, ends in outcomes:
                    if probability > 0 or not is_nothing(probability):
                        if not (type(successor) is int and 0 <= successor < limits[0]):
                            successor = _next_state(successor, limits[0], bool(ends))
                        listed.append((state, action, successor, float(probability), float(reward), bool(ends)))
            except (TypeError, ValueError) as error:
                raise ValueError(
                    f"P[{state}][{action}] must list (probability, next state, reward, terminated): {error!r}"
                ) from error
    columns = np.reshape(listed, (-1, 6)).T
    (states, actions, successors), (probabilities, rewards, ends) = columns[:3].astype(np.int64), columns[3:]
    n_states = max(n_states, int(successors.max(initial=0)) + 1)
    require_few_enough(f"{n_states:,} states with {n_actions:,} actions", n_states * n_actions)
    return Outcomes(
        Entries(n_states, n_actions, states * n_actions + actions, successors, probabilities), rewards, ends > 0
    )


def _numbered(items: Any, name: str, limit: int) -> list[tuple[int, Any]]:
    """The items of a list, or of a dict whose keys are numbers below `limit`, in order."""
    if isinstance(items, str) or not isinstance(items, Iterable):
        raise TypeError(f"{name} must be a dict or a list, got {type(items).__name__}")
    keyed = items.items() if isinstance(items, Mapping) else enumerate(items)
    try:
        numbered = [(key if type(key) is int and 0 <= key < limit else _key(name, key, limit), it) for key, it in keyed]
    except TypeError as error:
        raise TypeError(f"{error}. For states or actions with other names, use MDP.from_function") from None
    return sorted(numbered, key=lambda item: item[0])


def _key(name: str, key: Any, limit: int) -> int:
    return checks.integer(f"a key of {name}", key, 0, limit - 1)


def _next_state(successor: Any, limit: int, ends: bool) -> int:
    try:
        return checks.integer("the next state", successor, 0, limit - 1)
    except (TypeError, ValueError):
        if ends:
            return -1
        raise


def _reachable(start: Bools, sources: Ints, targets: Ints) -> Bools:
    """The states that the edges, which are sorted by source, lead to from `start`."""
    firsts = np.searchsorted(sources, np.arange(len(start) + 1)).tolist()
    reached, pending = start.tolist(), np.flatnonzero(start).tolist()
    while pending:
        state = pending.pop()
        for target in targets[firsts[state] : firsts[state + 1]].tolist():
            if not reached[target]:
                reached[target] = True
                pending.append(target)
    return np.array(reached)
