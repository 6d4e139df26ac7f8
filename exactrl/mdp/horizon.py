"""A model's task of a given number of steps, which has a level for each."""

import dataclasses
from typing import Any

import numpy as np

from exactrl import checks
from exactrl.arrays import frozen
from exactrl.mdp.transitions import Transitions, UnrolledTransitions, listed

# Entries. A copy for each level spares every step a look-up, but only a small one is worth its memory.
WORTH_COPYING = 1_000_000


def unroll(base: Any, horizon: int, gamma: float, worth_copying: int = WORTH_COPYING) -> dict[str, Any]:
    """The attributes of `base.with_horizon(horizon, gamma)`."""
    horizon, gamma = checks.integer("horizon", horizon), checks.number("gamma", gamma, 0, 1)
    levels = base.transitions.reachable_levels(base.initial > 0, base.terminal, horizon)
    positions = levels.positions
    terminal = frozen(base.terminal[positions] | levels.last())
    shared = UnrolledTransitions(len(positions), base.n_actions, base.transitions, levels, terminal)
    transitions: Transitions = shared
    transition_rewards = outcomes = None
    if base.transitions.is_sparse and listed(base.transitions).entries_by_state[positions].sum() <= worth_copying:
        transitions, transition_rewards = shared.copied(base.transition_rewards)
        if base.outcomes is not None:
            apart = dataclasses.replace(shared, base=base.outcomes.transitions)
            outcomes = base.outcomes._make(apart.copied(base.outcomes.rewards))
    rewards = base.rewards[positions]
    rewards[terminal] = 0
    if base.features is not None:
        checks.size("the features of the unrolled model", len(positions) * base.features[0].size)
    return {
        "base": base,
        "n_states": len(positions),
        "n_actions": base.n_actions,
        "gamma": gamma,
        "transitions": transitions,
        "rewards": frozen(rewards),
        "transition_rewards": transition_rewards,
        "outcomes": outcomes,
        "initial": frozen(np.where(levels.of_state == 0, base.initial[positions], 0.0)),
        "terminal": terminal,
        "available": frozen(base.available[positions] | terminal[:, None]),
        "advised": None if base.advised is None else frozen(base.advised[positions]),
        "given_features": None if base.features is None else frozen(base.features[positions]),
        "action_names": base.action_names,
        "grid": None,
        "observed": base.observed and base.observed.at(positions),
    } | levels.attributes()
