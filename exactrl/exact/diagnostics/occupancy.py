"""Where a policy spends its time."""

from typing import Any

import numpy as np

from exactrl.arrays import Bools, Floats
from exactrl.exact.graphs import reachable
from exactrl.exact.linalg.backward_pass import unrolled_visits
from exactrl.exact.linalg.policy_system import PolicySystem
from exactrl.exact.policies import Policy, read_policy
from exactrl.mdp import MDP
from exactrl.mdp.readers.arrays import read_initial
from exactrl.mdp.transitions import UnrolledTransitions


def occupancy(mdp: MDP, policy: Policy, start: Any = None) -> Floats:
    """The expected number of steps taken from each state, where the step at time t counts `gamma ** t`.

    It is 0 at terminal states. The errors sum to at most 1e-9 of the total.

    Args:
        mdp: The model.
        policy: A policy in any form that `evaluate` takes.
        start: The start state, a distribution, or a dict of chances. By default it is the model's own start.
    """
    return PolicySystem(mdp, read_policy(mdp, policy)).visits(read_start(mdp, start))


def visitation(mdp: MDP, policy: Policy, start: Any = None) -> Floats:
    """The `occupancy` for the same arguments, scaled to sum to 1."""
    visits = occupancy(mdp, policy, start)
    if not visits.any():
        raise ValueError("every episode from this start is over before its first step, so nothing is visited")
    return visits / visits.sum()


def visited_states(mdp: MDP, policy: Floats, starts: Bools) -> Bools:
    """The states whose occupancy is above 0, even if it underflows, for a checked `policy` from `starts`."""
    if mdp.gamma == 0:
        return starts & ~mdp.ends
    if isinstance(mdp.transitions, UnrolledTransitions):
        return unrolled_visits(mdp.transitions, np.sign(policy), starts.astype(np.float64), np.sign) > 0
    return reachable(mdp, policy > 0, starts) & ~mdp.ends


def read_start(mdp: MDP, start: Any) -> Floats:
    """A checked distribution, from a state, a distribution, or None for `mdp.initial`."""
    return mdp.initial if start is None else read_initial(start, mdp.terminal, mdp.state_names)
