"""How hard a model is: its action gaps and its mismatch coefficient."""

import numpy as np

from exactrl import checks
from exactrl.arrays import Bools, Floats, Ints
from exactrl.exact.diagnostics.occupancy import visited_states
from exactrl.exact.policies import require_model
from exactrl.exact.solution import solve
from exactrl.exact.solvers.ties import tie_tolerance, uniform_over_best
from exactrl.mdp import MDP

MAX_MISMATCH_WORK = 10**10  # states times the numbers that the transitions hold

_ENTRIES_A_BLOCK = 2**22


def action_gaps(mdp: MDP) -> Floats:
    """The `(S, A)` gaps `V*(s) - Q*(s, a)`. They are exactly 0 for optimal actions, and infinite for unavailable ones.

    At gamma 1, all available actions have a gap of 0 in a state whose optimal value is not finite.
    """
    best = solve(mdp)
    values = np.where(np.isfinite(best.V), best.V, 0.0)
    # At gamma 1 the policy leaves out ties among which it would wander for too long.
    defined = np.where(np.isnan(best.Q), -np.inf, best.Q)
    defined[~np.isfinite(best.V)] = 0
    tied = best.policy + uniform_over_best(mdp, values, defined, tie_tolerance(mdp)) > 0
    return np.where(mdp.available, np.where(tied, 0.0, np.maximum(values[:, None] - best.Q, 0)), np.inf)


def mismatch_coefficient(mdp: MDP, min_probability: float) -> float:
    """Dim and Mansour's distribution mismatch coefficient `D_rho`.

    It is the largest ratio of a state's occupancy under the optimal policy of `solve` to its occupancy under any policy
    that gives each available action a probability of at least rho. It is infinite if that is too large for a float.

    Args:
        mdp: A levelled model. Its number of states times its number of transitions may be at most 1e10.
        min_probability: rho, from 0 to `1 / A`.
    """
    require_model(mdp)
    if mdp.levels is None:
        raise ValueError("the mismatch coefficient is defined for levelled models: use mdp.with_horizon(H)")
    rho = checks.number("min_probability", min_probability, 0, 1 / mdp.n_actions)
    if (work := mdp.n_states * mdp.transitions.size) > MAX_MISMATCH_WORK:
        raise ValueError(
            f"the mismatch coefficient needs all pairs of states, so the limit on states times transitions is "
            f"{MAX_MISMATCH_WORK:.0e}, and this model has {work:.1e}"
        )
    optimal, reachable = solve(mdp).policy, visited_states(mdp, np.ones(mdp.rewards.shape), mdp.initial > 0)
    targets = np.flatnonzero(reachable)
    block = max(_ENTRIES_A_BLOCK // (int(np.bincount(mdp.levels).max()) * mdp.n_actions), 1)
    blocks = np.split(targets, range(block, len(targets), block))
    return max(_mismatch(mdp, optimal, rho, reachable, some) for some in blocks)


def _mismatch(mdp: MDP, optimal: Floats, rho: float, reachable: Bools, targets: Ints) -> float:
    """Go backwards with the chance of reaching each target: by the optimal policy, and by the one that shuns it."""
    assert mdp.levels is not None
    last = int(mdp.levels[targets[-1]])
    firsts = np.searchsorted(mdp.levels, np.arange(last + 3)).tolist()
    sought = shunned = np.empty((firsts[last + 2] - firsts[last + 1], 0))
    for level in range(last, -1, -1):
        here, after = slice(*firsts[level : level + 2]), slice(*firsts[level + 1 : level + 3])
        by_action = mdp.transitions.expect_between(here, after, np.hstack([sought, shunned]))
        by_action[~reachable[here]] = 0  # or their chances would set the scale below
        sought, shunned = np.split(by_action, 2, axis=2)
        sought = np.einsum("sa,sat->st", optimal[here], sought)
        available = mdp.available[here, :, None]
        rest = np.maximum(1 - available.sum(axis=1) * rho, 0)
        shunned = rho * shunned.sum(axis=1, where=available) + rest * shunned.min(axis=1)
        # Only their ratio counts, and both could underflow.
        scales = np.maximum(sought, shunned).max(axis=0, initial=np.finfo(float).tiny)
        arrived = np.arange(here.start, here.stop)[:, None] == targets[mdp.levels[targets] == level]
        sought, shunned = np.hstack([sought / scales, arrived]), np.hstack([shunned / scales, arrived])
    most, least = mdp.initial[: firsts[1]] @ sought, mdp.initial[: firsts[1]] @ shunned
    with np.errstate(divide="ignore", over="ignore"):
        return float((most[most > 0] / least[most > 0]).max(initial=0))
