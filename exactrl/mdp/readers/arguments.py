"""From the arguments of `MDP` to its attributes."""

from typing import Any

import numpy as np

from exactrl import checks
from exactrl.arrays import Bools, Floats, frozen
from exactrl.mdp import names
from exactrl.mdp.entries import Entries, SortedEntries
from exactrl.mdp.levels import NO_LEVELS, read_levels
from exactrl.mdp.observed import read_observed
from exactrl.mdp.readers import arrays, layouts
from exactrl.mdp.readers.rewards import read_rewards
from exactrl.mdp.readers.steps import read_steps
from exactrl.mdp.transitions import LowRankTransitions


def read_arguments(
    transitions: Any,
    rewards: Any,
    gamma: float,
    initial: Any,
    terminal: Any,
    available: Any,
    action_first: bool | None,
    terminal_rewards: str | None,
    features: Any,
    levels: Any,
    advised: Any,
    state_names: Any,
    action_names: Any,
    grid: Any,
    observations: Any,
    observation_space: Any,
) -> dict[str, Any]:
    """Check everything, and copy it."""
    gamma = checks.number("gamma", gamma, 0, 1)
    checks.choice("terminal_rewards", terminal_rewards, (None, "ignore", "pay"))
    transitions, rewards = _read_tables(transitions, rewards, action_first)
    n_states, n_actions = shape = transitions.n_states, transitions.n_actions
    state_names = names.read_names("state_names", state_names, n_states)
    terminal = arrays.read_terminal(terminal, n_states, state_names)
    initial = arrays.read_distribution(initial, n_states, state_names)
    if levels is not None:
        levels = read_levels(levels, n_states)
        terminal |= levels.last()
    if isinstance(transitions, LowRankTransitions):
        transitions.require_fit(levels, terminal)
        if features is None or np.array_equal(features, transitions.features):
            features = transitions.features
        elif transitions.by_pair:
            features = arrays.read_features(features, *shape)
        else:
            raise ValueError("the features of a low-rank model are those of its transitions")
    elif features is not None:
        features = arrays.read_features(features, *shape)
    advised = None if advised is None else arrays.read_mask("advised", advised, shape)
    observed = read_observed(observations, observation_space, n_states)

    steps = read_steps(
        transitions, rewards, terminal, arrays.read_mask("available", available, shape), terminal_rewards
    )
    if len(steps.terminal) > n_states:  # an end was appended, after the terminal states that pay
        initial, features, advised = _padded(initial, 0), _padded(features, 0), _padded(advised, True)
        state_names = state_names and (*state_names, names.END)
        observed = observed and observed.at(np.append(np.arange(n_states), terminal.argmax()))
        if levels is not None:
            if (terminal & ~steps.terminal[:-1] & ~levels.last()).any():
                raise ValueError(
                    "in a levelled model, only terminal states of the last level can pay: add the reward to the "
                    'step that enters the state, and pass terminal_rewards="ignore"'
                )
            levels = levels.with_end()
    steps.transitions.require_fit(levels, steps.terminal)
    initial = arrays.read_initial(initial, steps.terminal)
    if levels is not None and initial[levels.of_state > 0].any():
        raise ValueError("a levelled model must start at level 0")
    if advised is not None:
        advised = frozen(advised | ~(advised & steps.available).any(axis=1, keepdims=True))  # no advice is any action
    return {
        "base": None,
        "n_states": len(steps.terminal),
        "n_actions": n_actions,
        "gamma": gamma,
        "transitions": steps.transitions,
        "rewards": steps.rewards,
        "transition_rewards": steps.transition_rewards,
        "outcomes": steps.outcomes,
        "initial": initial,
        "terminal": frozen(steps.terminal),
        "available": frozen(steps.available),
        "advised": advised,
        "given_features": features,
        "state_names": state_names,
        "action_names": names.read_names("action_names", action_names, n_actions),
        "observed": observed,
        "grid": names.read_grid(grid, state_names, n_actions),
    } | (NO_LEVELS if levels is None else levels.attributes())


def _read_tables(
    transitions: Any, rewards: Any, action_first: bool | None
) -> tuple[SortedEntries | LowRankTransitions, Floats | SortedEntries | None]:
    """The transitions, and the rewards unless those are among the entries."""
    if action_first is not None:
        checks.flag("action_first", action_first)
    if not isinstance(transitions, Entries):
        read = layouts.read_transitions(transitions, action_first)
    elif np.ndim(rewards) == 1:
        return transitions.sorted(checks.floats("rewards", rewards)), None
    else:
        read = transitions.sorted()
    action_first = layouts.is_by_action(transitions) or action_first
    return read, read_rewards(rewards, (read.n_states, read.n_actions), action_first)


def _padded(per_state: Floats | Bools | None, value: float) -> Any:
    if per_state is None:
        return None
    return frozen(np.concatenate([per_state, np.full_like(per_state[:1], value)]))
