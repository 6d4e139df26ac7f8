"""Policies as users give them."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
from gymnasium.spaces import Discrete
from numpy.typing import ArrayLike

from exactrl import checks
from exactrl.arrays import ONE, Bools, Floats, Ints
from exactrl.exact.accuracy import UNIT
from exactrl.exact.named_policies import from_action_names, from_rule, lists_action_names
from exactrl.jit import kernel
from exactrl.mdp import MDP
from exactrl.mdp.distributions import TOLERANCE, normalised_policy
from exactrl.mdp.names import shown

Policy: TypeAlias = ArrayLike | Mapping[Any, Any] | Callable[[Any], Any]


def uniform_policy(mdp: MDP) -> Floats:
    """The `(S, A)` table that gives each state's available actions equal chances."""
    return require_model(mdp).available / mdp.available.sum(axis=1, keepdims=True)


def read_policy(mdp: MDP, policy: Policy) -> Floats:
    """A new, checked `(S, A)` table, from a policy in any form that `evaluate` takes.

    Rows within 1e-6 of a sum of 1 are renormalised. Where episodes end, a row that is no distribution becomes uniform.
    A terminal last state may be left out, since the readers of models append one where they need it.
    If the model has `Discrete` observations that tell its states apart, there may be a row for each of those.
    """
    table = unchecked_table(mdp, policy)
    if _is_clean(table, mdp.available):
        return table
    with np.errstate(invalid="ignore", over="ignore"):
        valid = (table >= 0).all(axis=1) & (np.abs(table.sum(axis=1, where=mdp.available) - 1) <= TOLERANCE)
    ignored = mdp.ends & ~(valid & ~table.any(axis=1, where=~mdp.available))
    table[ignored] = uniform_policy(mdp)[ignored]
    table = normalised_policy(table)
    _require_available(mdp, table > 0)
    return table


def unchecked_table(mdp: MDP, policy: Policy) -> Floats:
    """A new `(S, A)` table, whose rows are yet to be checked."""
    shape = require_model(mdp).rewards.shape
    if type(policy) is not np.ndarray and (isinstance(policy, Mapping) or callable(policy)):
        return from_rule(mdp, policy)
    if hasattr(policy, "predict") or hasattr(policy, "action_probabilities"):
        raise TypeError("policy is an agent: pass its table, exactrl.policy_table(agent, env)")
    if lists_action_names(mdp, policy) and (named := from_action_names(mdp, policy)) is not None:
        return named
    try:
        given = checks.floats("policy", policy)
    except ValueError:
        if (named := from_action_names(mdp, policy)) is None:
            raise
        return named
    if given.shape == shape:
        return given.copy()
    if given.shape == shape[:1]:
        return _from_actions(mdp, given)
    if given.ndim and given.shape[1:] in ((), shape[1:]) and (rows := _rows_of_states(mdp, len(given))) is not None:
        return unchecked_table(mdp, given[rows])
    advice = ""
    if mdp.base is not None and given.shape[:1] == (mdp.base.n_states,):
        advice = ". To follow a policy of the model without its horizon at every step, pass policy[mdp.positions]"
    elif mdp.observed is not None:
        advice = ". For a table with a row for each observation, pass lambda observation: table[observation]"
    raise ValueError(
        f"policy must have shape {shape}, a row for each state, or {shape[:1]}, an action for each, "
        f"got {given.shape}{advice}"
    )


def _rows_of_states(mdp: MDP, n_rows: int) -> Ints | None:
    """The row that each state takes from a table that does not have one for each. None if that is not clear."""
    if mdp.horizon is not None:
        return None
    if mdp.observed is not None:
        space = mdp.observed.space
        if isinstance(space, Discrete) and space.n == n_rows and not mdp.aliased:
            return mdp.observed.columns[0][mdp.observed.rows] - space.start
    elif 0 < n_rows == mdp.n_states - 1 and mdp.terminal[-1]:
        return np.minimum(np.arange(mdp.n_states), n_rows - 1)
    return None


def _require_available(mdp: MDP, taken: Bools) -> None:
    """Refuse a policy that takes an unavailable action."""
    if (wrong := np.argwhere(taken & ~mdp.available)).size:
        state, action = wrong[0]
        raise ValueError(
            f"the policy takes action {shown(action, mdp.action_names)} in state {shown(state, mdp.state_names)}, "
            "where it is unavailable: see mdp.available, and exact.uniform_policy(mdp) for a random policy"
        )


def require_model(mdp: MDP) -> MDP:
    """Refuse anything else, such as the env that shows the model."""
    if not isinstance(mdp, MDP):
        ours, others = "exactrl.model_of(env)", "exactrl.MDP.from_gymnasium(env, gamma=...)"
        advice = f"for one of our envs, pass {ours}, and for any other, {others}"
        if (inner := getattr(mdp, "unwrapped", None)) is not None and not hasattr(inner, "num_envs"):
            advice = f"pass {ours if isinstance(getattr(inner, 'mdp', None), MDP) else others}"
        raise TypeError(f"mdp must be an MDP, got {type(mdp).__name__}: {advice}")
    return mdp


def _from_actions(mdp: MDP, actions: Floats) -> Floats:
    chosen = actions[:, None] == np.arange(mdp.n_actions)
    if (wrong := np.flatnonzero(~chosen.any(axis=1) & ~mdp.ends)).size:
        raise ValueError(
            f"a policy of shape {actions.shape} gives each state an action from 0 to {mdp.n_actions - 1}, "
            f"but state {wrong[0]} has {actions[wrong[0]]:g}"
        )
    return chosen.astype(np.float64)


@kernel
def _is_clean(table: Floats, available: Bools) -> bool:
    """Whether each row is a distribution over the available actions, to the last digits."""
    chances, allowed, n_actions = table.ravel(), available.ravel(), np.uint64(table.shape[1])
    faults, entry = 0, np.uint64(0)
    for pair in range(len(chances)):
        faults += (chances[pair] < 0) | ((chances[pair] > 0) & ~allowed[pair])
    while entry < len(chances):
        total, end = 0.0, entry + n_actions
        while entry < end:
            total, entry = total + chances[entry], entry + ONE
        faults += not abs(total - 1) <= 8 * UNIT
    return faults == 0
