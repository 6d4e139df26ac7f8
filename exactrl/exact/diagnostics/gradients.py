"""The gradient of a policy's value, for the two tabular parameterisations. Each is an `(S, A)` array.

An unavailable action has no parameter, and its entry is 0.
"""

import numpy as np

from exactrl.arrays import Floats
from exactrl.exact.diagnostics.occupancy import occupancy, visited_states
from exactrl.exact.evaluation import evaluate
from exactrl.exact.policies import Policy, read_policy
from exactrl.mdp import MDP


def direct_gradient(mdp: MDP, policy: Policy) -> Floats:
    """The `(S, A)` gradient of a policy's value in its action probabilities: `d(s) Q(s, a)`, where d is the occupancy.

    It is 0 for an unavailable action. At gamma 1 it is `-inf` or NaN for an action after which the policy might never
    end.
    """
    return _weighed(evaluate(mdp, policy).Q, occupancy(mdp, policy)[:, None] * mdp.available)


def softmax_gradient(mdp: MDP, policy: Policy) -> Floats:
    """The `(S, A)` gradient of a policy's value in its logits: `d(s) pi(a | s) (Q(s, a) - V(s))`, d the occupancy."""
    table, values = read_policy(mdp, policy), evaluate(mdp, policy)
    return _weighed(values.Q, occupancy(mdp, table)[:, None] * table, values.V[:, None])


def natural_gradient(mdp: MDP, policy: Policy) -> Floats:
    """The softmax gradient times the pseudo-inverse of the Fisher matrix, which is averaged over the visitation.

    That equals the advantage times the total occupancy, minus a constant in each state. It is 0 for the pairs of a
    state and an action that the policy never takes.
    """
    table, action_values = read_policy(mdp, policy), evaluate(mdp, policy).Q
    centres = action_values.mean(axis=1, keepdims=True, where=table > 0)
    taken = visited_states(mdp, table, mdp.initial > 0)[:, None] & (table > 0)
    return _weighed(action_values, occupancy(mdp, table).sum() * taken, centres)


@np.errstate(invalid="ignore")
def _weighed(values: Floats, weights: Floats, baseline: Floats | float = 0.0) -> Floats:
    """A value without weight need not be finite: its action may be unavailable, or its state a trap."""
    return np.where(weights > 0, weights * (values - baseline), 0.0)
