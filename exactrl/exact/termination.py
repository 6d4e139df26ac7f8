"""Ending an undiscounted task: the states from which a policy may not, and actions that are sure to."""

import numpy as np

from exactrl.arrays import Bools, Floats, Ints
from exactrl.exact.graphs import Arrivals, may_end
from exactrl.mdp import MDP
from exactrl.mdp.transitions import listed

REMEDIES = 'Give a gamma below 1, or use mdp.with_horizon(H) or criterion="average"'


class NeverEnds(ValueError):
    """An undiscounted episode may go on for ever, so its value is undefined."""


def require_ends(mdp: MDP) -> None:
    """Refuse a continuing task."""
    if not mdp.ends.any():
        raise NeverEnds(f"this model has no terminal state, so at gamma=1 it has no values. {REMEDIES}")


def endless_states(mdp: MDP, policy: Floats) -> Bools:
    """The states from which `policy` may never end."""
    require_ends(mdp)
    if ((taken := policy > 0) & may_end(mdp)).any(axis=1).all():
        return np.zeros(mdp.n_states, bool)
    arrivals = Arrivals(mdp)
    return arrivals.leading_to(~arrivals.leading_to(mdp.ends, taken), taken)


def ending_actions(mdp: MDP, allowed: Bools) -> Ints:
    """An action for each state, such that every episode ends: an `allowed` one wherever those lead to an end."""
    transitions, arrivals = listed(mdp.transitions), Arrivals(mdp)
    steps = arrivals.search(mdp.ends, allowed)[0]
    if (stuck := np.isinf(steps)).any():
        allowed = allowed | stuck[:, None]
        steps = arrivals.search(mdp.ends, allowed)[0]
    nearest = np.minimum.reduceat(steps[transitions.successors], transitions.starts[:-1]).reshape(allowed.shape)
    # Any action that can get nearer would do, but one that mostly slips back takes exponentially long.
    return np.where(allowed & (nearest < steps[:, None]), transitions.expect(steps), np.inf).argmin(axis=1)


def restricted(mdp: MDP, pairs: Bools) -> MDP:
    """The undiscounted model in which only `pairs` are available, and the states without any are terminal."""
    live = np.asarray(pairs.any(axis=1))
    rewards, available = np.where(pairs, mdp.rewards, 0.0), (pairs & mdp.available) | ~live[:, None]
    return MDP(listed(mdp.transitions), rewards, initial=live.argmax(), terminal=~live, available=available)
