"""Gamma 1 without levels, where some states may be traps: states from which an episode is not sure to end.

A trap is worth `-inf` if staying costs for ever, and has no value otherwise. The other states are solved without it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from exactrl.arrays import Bools, Floats, Ints
from exactrl.exact.accuracy import Inaccurate
from exactrl.exact.graphs import Arrivals, closed_classes, end_components, reachable
from exactrl.exact.linalg import decimals
from exactrl.exact.linalg.long_run import averages
from exactrl.exact.linalg.policy_system import PolicySystem
from exactrl.exact.policies import uniform_policy
from exactrl.exact.solvers import average, shortest_path
from exactrl.exact.solvers.policy_iteration import EarnsForEver, action_values_of
from exactrl.exact.solvers.solved import Solved
from exactrl.exact.solvers.ties import WIDEST
from exactrl.exact.termination import REMEDIES, NeverEnds, require_ends, restricted
from exactrl.mdp import MDP


def solve(mdp: MDP) -> Solved:
    """The optimum over the policies that end. The start must be able to avoid the traps, and all cycles that pay."""
    require_ends(mdp)
    arrivals = Arrivals(mdp)
    safe = arrivals.surely_reaching(mdp.ends)
    costly = paying = traps = np.asarray(~safe.any(axis=1))
    if (starts := np.flatnonzero(traps & (mdp.initial > 0))).size:
        raise NeverEnds(f"no policy ends from state {starts[0]} for sure, so at gamma=1 it has no value. {REMEDIES}")
    if traps.any():
        repeatable, labels = end_components(mdp, mdp.available & traps[:, None])
        signs = _signs(mdp, repeatable, labels, lambda: average.solve(restricted(mdp, repeatable)).gain)
        havens = mdp.ends | (signs >= 0) | end_components(mdp, repeatable & (mdp.rewards == 0))[0].any(axis=1)
        costly, paying = np.asarray(~arrivals.surely_reaching(havens).any(axis=1)), signs > 0
    while True:
        unbounded = arrivals.leading_to(paying)
        if (unbounded & (mdp.initial > 0)).any():
            raise EarnsForEver(int(np.argmax(paying & reachable(mdp, mdp.available, mdp.initial > 0))))
        traps = traps | unbounded
        try:
            if not traps.any():
                return shortest_path.solve(mdp)
            values, action_values, policy, method, actions, _ = _solve_outside(mdp, safe, traps)
            break
        except EarnsForEver as cycle:
            paying = paying | (np.arange(mdp.n_states) == cycle.state)
    policy[traps | mdp.ends] = uniform_policy(mdp)[traps | mdp.ends]
    return Solved(*_with_traps(mdp, values, action_values, traps, costly, unbounded), policy, method, actions)


def evaluate(mdp: MDP, policy: Floats) -> tuple[Floats, Floats]:
    """V and Q, from the linear system of the states from which `policy` ends."""
    taken, values, endless = policy > 0, np.zeros(mdp.n_states), np.ones(mdp.n_states, bool)
    if mdp.ends.any():
        system = PolicySystem(mdp, policy)
        values, endless = _ending_values(system), system.endless
    elif not (mdp.rewards[taken] < 0).any():
        require_ends(mdp)
    action_values = action_values_of(mdp, values)
    if not endless.any():
        return values, action_values
    classes = closed_classes(mdp.transitions.graph(taken))[: mdp.n_states]
    signs = _signs(mdp, taken & (classes >= 0)[:, None], classes, lambda: averages(mdp, policy).gain)
    costly, unbounded = (reachable(mdp, taken, states, backwards=True) for states in (signs < 0, signs > 0))
    values, action_values = _with_traps(mdp, values, action_values, endless, costly, unbounded)
    if (starts := np.flatnonzero(np.isnan(values) & (mdp.initial > 0))).size:
        require_ends(mdp)
        raise NeverEnds(f"the policy may never end from state {starts[0]}, so at gamma=1 it has no value. {REMEDIES}")
    return values, action_values


def _ending_values(system: PolicySystem) -> Floats:
    """Those of the states from which the policy ends, and 0 elsewhere."""
    try:
        return np.nan_to_num(system.values(system.mdp.rewards))
    except Inaccurate:
        with decimals.policy_chain(system.mdp, system.policy, system.idle) as (chain, _, rewards):
            return decimals.rounded(chain.solve(rewards * ~system.idle))


def _solve_outside(mdp: MDP, safe: Bools, traps: Bools) -> Solved:
    """The traps get the value 0, and their rows mean nothing."""
    if (traps | mdp.ends).all():
        return Solved(np.zeros(mdp.n_states), mdp.rewards.copy(), uniform_policy(mdp), "graph search")
    outside = restricted(mdp, safe & ~(traps | mdp.ends)[:, None])
    best = shortest_path.solve(outside)
    actions = outside.executed[np.arange(mdp.n_states), best.actions]
    return best._replace(action_values=action_values_of(mdp, best.values), actions=actions)


def _signs(mdp: MDP, pairs: Bools, labels: Ints, gains: Callable[[], Any]) -> Floats:
    """Whether taking `pairs` for ever, among the states of one label, pays or costs. NaN for states without a pair.

    Only where their rewards have both signs does it take `gains`, the reward per step from each state.
    """
    pays, costs = (np.isin(labels, labels[(pairs & kind).any(axis=1)]) for kind in (mdp.rewards > 0, mdp.rewards < 0))
    signs = 1.0 * pays - costs
    if (mixed := pays & costs).any():
        gain, stakes = gains(), np.zeros(mdp.n_states)
        np.maximum.at(stakes, labels, np.abs(mdp.rewards).max(axis=1, where=pairs, initial=0))
        signs[mixed] = (np.sign(gain) * (np.abs(gain) > WIDEST * stakes[labels]))[mixed]
    return np.where(pairs.any(axis=1), signs, np.nan)


def _with_traps(
    mdp: MDP, values: Floats, action_values: Floats, traps: Bools, costly: Bools, unbounded: Bools
) -> tuple[Floats, Floats]:
    """Costs without bound outweigh a wait for ever, but cannot be weighed against rewards without bound."""
    for states, worth in ((traps, np.nan), (costly, -np.inf), (unbounded, np.nan)):
        values[states], action_values[mdp.transitions.expect(states.astype(np.float64)) > 0] = worth, worth
    return values, action_values
