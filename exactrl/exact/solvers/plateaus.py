"""Plateaus: regions of nearly equal value at gamma 1, in which free steps let ties wander almost for ever.

Rounding errors add up over such episodes, so float64 cannot bound the optimum of the task itself. It often can bound
that of an easier task without the wandering, whose optimum is no lower and hardly higher.
"""

import numpy as np

from exactrl.arrays import Floats, Ints
from exactrl.exact.accuracy import MARGIN, read_only
from exactrl.exact.criterion import cost_and_prize
from exactrl.exact.linalg.policy_system import PolicySystem
from exactrl.exact.solvers.policy_iteration import deterministic, is_within, policy_iteration
from exactrl.mdp import MDP
from exactrl.mdp.entries import Entries
from exactrl.mdp.transitions import listed

_FLATNESS = (1e-14, 1e-13)  # relative steps in value within a plateau, each tried in turn


def is_within_across_plateaus(allowed: float, mdp: MDP, values: Floats, actions: Ints) -> bool:
    """Whether `values`, those of `actions`, are so near the best even for one who can jump about each plateau."""
    if cost_and_prize(mdp)[0] != 0:
        return False
    attained, error = PolicySystem(mdp, deterministic(mdp, actions)).certified(mdp.rewards, values)
    for flatness in _FLATNESS:
        easier = _with_jumps(mdp, values, flatness)
        upper, best, found = policy_iteration(easier, easier.rewards, values, actions)
        if not np.maximum(upper - attained, np.abs(values - attained)).max() + error <= 3 / 4 * allowed:
            return False
        if is_within(allowed / 4, easier, upper, best, found):
            return True
    return False


def least_shortfall(mdp: MDP, prize: float, values: Floats, actions: Ints) -> Ints:
    """Better `actions` for the states that are worth nearly the `prize`, by counting values down from that.

    A shortfall of 1e-20 then keeps its digits. A tiny charge for each step keeps episodes short enough to be checked.
    """
    endings = mdp.transitions.expect(mdp.ends.astype(np.float64))
    losses = np.where(mdp.ends[:, None], 0.0, np.minimum(mdp.rewards - prize * endings, 0) - MARGIN * max(prize, 1))
    kept = np.where(values < prize / 2, np.inf, 0.0)[:, None]  # these have more digits when counted from 0
    return policy_iteration(mdp, read_only(losses), np.zeros(mdp.n_states), actions, negligible=kept)[1]


def _with_jumps(mdp: MDP, values: Floats, flatness: float) -> MDP:
    """With one more action, which is free. It leads to the first state of a plateau, and from there to any other."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    n_states, n_actions, rows, successors, probabilities = listed(mdp.transitions).entries()
    sources = rows // n_actions
    flat = np.abs(values[successors] - values[sources]) <= flatness * np.abs(values[sources])
    flat &= ~mdp.ends[sources] & ~mdp.ends[successors]
    links = csr_array((np.ones(flat.sum()), (sources[flat], successors[flat])), shape=(n_states, n_states))
    plateaus = connected_components(links, directed=False)[1]
    firsts, sizes = (it[plateaus] for it in np.unique(plateaus, return_index=True, return_counts=True)[1:])
    others = np.flatnonzero(firsts != np.arange(n_states))
    jumps = np.append(others, firsts[others]) * (n_actions + 1) + n_actions
    entries = Entries(
        n_states,
        n_actions + 1,
        np.append(rows + sources, jumps),
        np.concatenate([successors, firsts[others], others]),
        np.concatenate([probabilities, np.ones(len(others)), 1 / (sizes[others] - 1)]),
    )
    rewards = np.pad(mdp.rewards, ((0, 0), (0, 1)))
    return MDP(entries, rewards, initial=mdp.ends.argmin(), terminal=mdp.ends, terminal_rewards="ignore")
