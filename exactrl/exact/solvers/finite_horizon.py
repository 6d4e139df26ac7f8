"""A levelled model: backward induction."""

import numpy as np
from numpy.typing import ArrayLike

from exactrl import checks
from exactrl.arrays import Floats
from exactrl.exact.linalg.backward_pass import GREEDY, backward
from exactrl.exact.policies import read_policy
from exactrl.exact.solvers.policy_iteration import certified_optimum, evaluate_policy
from exactrl.exact.solvers.solved import Solved
from exactrl.exact.solvers.ties import tie_tolerance, uniform_over_best
from exactrl.mdp import MDP
from exactrl.mdp.model import with_own_transitions


def solve(mdp: MDP) -> Solved:
    """One backward pass. Policy iteration follows only where its rounding errors could add up to too much."""
    values, action_values, accurate = backward(mdp, mdp.rewards, GREEDY)
    method = "backward induction"
    if not accurate:
        values, action_values, _ = certified_optimum(with_own_transitions(mdp), values, action_values.argmax(axis=1))
        method += ", then policy iteration"
    return Solved(values, action_values, uniform_over_best(mdp, values, action_values, tie_tolerance(mdp)), method)


def evaluate(mdp: MDP, policy: Floats) -> tuple[Floats, Floats]:
    """One backward pass, or the linear system where that is not accurate enough."""
    values, action_values, accurate = backward(mdp, mdp.rewards, policy)
    if not accurate:  # perhaps only for a row that is yet to be checked
        values, action_values, accurate = backward(mdp, mdp.rewards, policy := read_policy(mdp, policy))
    return (values, action_values) if accurate else evaluate_policy(with_own_transitions(mdp), policy)


def evaluate_many(mdp: MDP, policies: ArrayLike) -> tuple[Floats, Floats]:
    """V, `(N, S)`, and Q, `(N, S, A)`, of a stack of N policy tables: for each, what `exactrl.evaluate` gives."""
    if mdp.horizon is None:
        raise ValueError("a stack of policies is evaluated on a levelled model: use mdp.with_horizon(H)")
    tables = np.require(checks.floats("policies", policies), requirements=["C", "W"])
    if tables.shape[1:] != mdp.rewards.shape:
        raise ValueError(f"policies must have shape (N, {mdp.n_states}, {mdp.n_actions}), got {tables.shape}")
    values, action_values, accurate = backward(mdp, mdp.rewards, tables)
    if mdp.masked:  # which a backward pass does not check
        accurate &= ~tables.any(axis=(1, 2), where=~mdp.available)
    for index in np.flatnonzero(~accurate):
        table = read_policy(mdp, tables[index]) if mdp.masked else tables[index]
        values[index], action_values[index] = evaluate(mdp, table)
    if mdp.masked:
        action_values[:, ~mdp.available] = -np.inf
    return values, action_values
