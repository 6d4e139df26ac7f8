"""Gamma 1 where every state can end: the best of the policies that do, which Bertsekas and Tsitsiklis call proper."""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from exactrl.arrays import Floats, Ints
from exactrl.exact.accuracy import ACCURACY, Inaccurate, advantages, largest_residual, scale_of
from exactrl.exact.criterion import cost_and_prize, paid_horizon, variant
from exactrl.exact.linalg.policy_system import PolicySystem
from exactrl.exact.policies import uniform_policy
from exactrl.exact.solvers.decimal_iteration import decimal_optimum
from exactrl.exact.solvers.modified_policy_iteration import FINEST, OutwardIteration
from exactrl.exact.solvers.plateaus import is_within_across_plateaus, least_shortfall
from exactrl.exact.solvers.policy_iteration import action_values_of, deterministic, is_within, policy_iteration
from exactrl.exact.solvers.solved import Solved
from exactrl.exact.solvers.ties import NARROWEST, WIDEST, tie_tolerance, uniform_over_best
from exactrl.exact.termination import ending_actions, restricted
from exactrl.mdp import MDP

_POLISHED = "modified policy iteration, then policy iteration"


class Optimum(NamedTuple):
    """The optimal V and Q, and `actions` that attain them."""

    values: Floats
    action_values: Floats
    actions: Ints
    steps: float  # a bound on the length of their episodes, which may be infinite
    method: str


def solve(mdp: MDP) -> Solved:
    """The optimum, with a policy that is as even as it can be shown to attain it."""
    best = optimum(mdp, ACCURACY / 2)
    return Solved(best.values, best.action_values, _spread_over_ties(mdp, best), best.method, best.actions)


def optimum(mdp: MDP, accuracy: float) -> Optimum:
    """Sweeps, then policy iteration, then the same in decimals: each only if the last cannot show the `accuracy`."""
    with np.errstate(over="ignore", invalid="ignore"):  # the advantages report an overflow
        lowest = np.where(mdp.ends, 0.0, max(mdp.n_states * min(mdp.rewards.min(), 0), -1e300))
        values, actions, _ = OutwardIteration(mdp, mdp.ends).run(lowest, FINEST, 60 + math.isqrt(mdp.n_states) // 2)
    gains, sizes = advantages(mdp, mdp.rewards, values)
    residual, settled = largest_residual(gains, sizes, values, 2 * FINEST)
    if settled and residual < accuracy * scale_of(values) / 2 / (steps := paid_horizon(mdp, values)):
        return Optimum(values, gains + values[:, None], actions, steps, "modified policy iteration")

    actions = ending_actions(mdp, gains >= (gains.max(axis=1) - FINEST * np.abs(values))[:, None])
    return _polished(mdp, accuracy, values, actions, try_prize=True)


def _polished(mdp: MDP, accuracy: float, values: Floats, actions: Ints, try_prize: bool) -> Optimum:
    """By policy iteration from `actions`, which end, and a guess at their `values`."""
    with suppress(Inaccurate):
        values, actions, found = policy_iteration(mdp, mdp.rewards, values, actions)
        allowed, steps = accuracy * scale_of(values), paid_horizon(mdp, values)
        if try_prize and (best := _near_the_prize(allowed, mdp, values, actions)):
            return best
        if is_within(allowed, mdp, values, actions, found) or is_within_across_plateaus(allowed, mdp, values, actions):
            return Optimum(values, found.gains + values[:, None], actions, steps, _POLISHED)
    values, actions = decimal_optimum(mdp, actions, accuracy)
    return Optimum(values, action_values_of(mdp, values), actions, math.inf, f"{_POLISHED} in decimals")


def _near_the_prize(allowed: float, mdp: MDP, values: Floats, actions: Ints) -> Optimum | None:
    """The optimum, if it can be shown by comparison with an easier task. `values` are those of `actions`.

    Ties wander longest among the states that are all but sure of the greatest prize. Paying it to them at once, as if
    they were an end, can only raise the optimum.
    """
    cost, prize = cost_and_prize(mdp)
    if cost != 0 or not ((values >= prize - allowed / 4) & ~mdp.ends).any():
        return None
    actions = least_shortfall(mdp, prize, values, actions)
    system = PolicySystem(mdp, deterministic(mdp, actions))
    values, error = system.certified(mdp.rewards, system.refined(mdp.rewards, values, each_state=True))
    sure = (values >= prize - allowed / 4) & ~mdp.ends
    bound, others, method = np.where(sure, prize, 0.0), ~(sure | mdp.ends), _POLISHED
    if others.any():
        paid = variant(mdp, rewards=mdp.rewards + mdp.transitions.expect(bound))
        easier = restricted(paid, mdp.available & others[:, None])
        rest = _polished(easier, ACCURACY / 8, values * others, actions, try_prize=False)
        bound += rest.values + ACCURACY / 8 * scale_of(rest.values)
        method = max(method, rest.method, key=len)
    if not (bound - values).max() + error <= allowed:
        return None
    return Optimum(values, advantages(mdp, mdp.rewards, values).gains + values[:, None], actions, math.inf, method)


def _spread_over_ties(mdp: MDP, best: Optimum) -> Floats:
    """Unless steps cost, nothing bounds how long ties can wander, and so how much tiny gaps add up to."""
    values, action_values, actions, steps, _ = best
    size = min(max(np.abs(values).max(), np.abs(mdp.rewards).max()), 1)  # `steps` allows for values of at least 1
    if steps < math.inf and (tolerance := tie_tolerance(mdp, 4 * steps * size)) > NARROWEST:
        return uniform_over_best(mdp, values, action_values, tolerance)
    policy = deterministic(mdp, actions)
    for tolerance in (WIDEST, NARROWEST):
        tied = (uniform_over_best(mdp, values, action_values, tolerance) + policy) > 0
        spread = tied / tied.sum(axis=1, keepdims=True)
        with suppress(ValueError):  # raised if it wanders for too long to be evaluated
            if np.abs(PolicySystem(mdp, spread).values(mdp.rewards) - values).max() <= ACCURACY / 2 * scale_of(values):
                return spread
    policy[mdp.ends] = uniform_policy(mdp)[mdp.ends]
    return policy
