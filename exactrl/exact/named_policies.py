"""Policies that speak of states by their names or observations, and of actions by their names."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

from exactrl import checks
from exactrl.arrays import Floats
from exactrl.mdp import MDP, names

_TRIALS = 1000  # calls, so that a function which samples its action is not mistaken for a deterministic one


def from_rule(mdp: MDP, rule: Any) -> Floats:
    """The unchecked table of a dict or a function. It is not asked about the states where episodes end."""
    key_of: Callable[[int], Any] = int
    if mdp.state_names is not None:
        key_of = mdp.state_names.__getitem__
    elif mdp.observed is not None:
        key_of = mdp.observed.of_state
    elif not isinstance(rule, Mapping):
        raise TypeError(
            "a policy can be a function only where the states have names or observations of their own. Pass an array, "
            "or exactrl.policy_table(policy, env) for an agent or a function of an env's observations"
        )
    if isinstance(rule, Mapping):
        return _table(mdp, lambda state: _look_up(rule, key_of(state)))
    tables = (_table(mdp, lambda state: rule(key_of(state))) for _ in range(2 + _TRIALS // mdp.n_states))
    first = next(tables)
    if not all(np.array_equal(first, table, equal_nan=True) for table in tables):
        raise ValueError(
            "the policy gave two different answers for one state. If it chooses at random, return the chance of each "
            "action, as a list or a dict, in place of a sample"
        )
    return first


def from_action_names(mdp: MDP, actions: Any) -> Floats | None:
    """The unchecked table of a list with an action's name for each state. None if it is no such list."""
    if mdp.action_names is None or not isinstance(actions, list | tuple | np.ndarray) or isinstance(actions[0], list):
        return None
    if not _has_one_a_state(mdp, actions):
        raise ValueError(f"policy must name an action for each of the {mdp.n_states} states, got {len(actions)}")
    return _table(mdp, actions.__getitem__)


def lists_action_names(mdp: MDP, policy: Any) -> bool:
    """Whether a list holds an action's name for each state. Names such as an `IntEnum`'s also pass for numbers."""
    if mdp.action_names is None or not isinstance(policy, list | tuple) or not _has_one_a_state(mdp, policy):
        return False
    numbers, choices = names.numbered(mdp.action_names), [policy[state] for state in np.flatnonzero(~mdp.ends)]
    if any(names.find(choice, numbers) is None for choice in choices):
        return False
    are_numbers = all(type(it) is int or isinstance(it, np.integer) for it in choices)
    are_numbers = are_numbers and all(0 <= it < mdp.n_actions for it in choices)
    if are_numbers and any(numbers[it] != it for it in choices):
        raise ValueError(
            "the list could hold the names of actions or their numbers, which differ here. For names pass a dict from "
            "states to actions, and for numbers pass np.array(policy)"
        )
    return not are_numbers


def _has_one_a_state(mdp: MDP, actions: Any) -> bool:
    return bool(mdp.n_states - mdp.terminal[-1] <= len(actions) <= mdp.n_states)


def _look_up(rule: Mapping[Any, Any], key: Any) -> Any:
    try:
        return rule[tuple(key.tolist()) if isinstance(key, np.ndarray) else key]
    except (KeyError, TypeError):
        raise ValueError(f"the policy has no entry for {key!r}, and needs one wherever an episode goes on") from None


def _table(mdp: MDP, choice_in: Callable[[int], Any]) -> Floats:
    """A choice is an action, a dict from actions to their chances, or a row of probabilities."""
    table, numbers = np.zeros(mdp.rewards.shape), names.numbered(mdp.action_names or ())
    if not any(isinstance(name, int | float | np.number) for name in numbers):  # so a number can mean nothing else
        numbers |= {action: action for action in range(mdp.n_actions)}
    for state in np.flatnonzero(~mdp.ends).tolist():
        choice = choice_in(state)
        try:
            _fill(table[state], choice, numbers)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"in the policy's choice for state {names.shown(state, mdp.state_names)}, {error}"
            ) from None
    return table


def _fill(row: Floats, choice: Any, numbers: dict[Hashable, int]) -> None:
    if isinstance(choice, np.ndarray | np.generic):
        choice = choice.tolist()
    if isinstance(choice, list):
        if (chances := checks.floats("a list", choice)).shape != row.shape:
            raise ValueError(f"a list must hold a probability for each of the {len(row)} actions, got {choice}")
        row[:] = chances
        return
    for action, chance in choice.items() if isinstance(choice, Mapping) else [(choice, 1)]:
        row[names.index_of(action, numbers, "action")] += checks.number("a chance", chance)
