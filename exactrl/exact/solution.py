"""The optimal values and policy."""

from exactrl.exact.criterion import Criterion, criterion_of
from exactrl.exact.evaluation import reported
from exactrl.exact.policies import require_model
from exactrl.exact.results import Solution
from exactrl.exact.solvers import SOLVERS, average
from exactrl.mdp import MDP


def solve(mdp: MDP, *, criterion: str | None = None) -> Solution:
    """The optimal values, to within `1e-9 * max(1, |V|_inf)`, and the maximum-entropy optimal policy.

    Actions tie if they differ by at most 1e-12 of their state's own values, or by less where episodes are so long
    that such gaps would add up. At gamma 1 the optimum is over the policies that end, and the one returned ends too.
    If a uniform choice among its ties would wander for too long, it takes one best action a state. A state from which
    no policy is sure to end is worth `-inf` if staying costs for ever, and else NaN.

    Args:
        criterion: "average" for the greatest reward per step in the long run, whatever gamma is.

    Raises:
        ValueError: If gamma is 1 and the start cannot be sure to end, or can reach a cycle that earns reward. Also if
            that accuracy cannot be shown, as when `1 - gamma` is below about 1e-6.
    """
    chosen = criterion_of(require_model(mdp), criterion)
    best = average.solve(mdp) if chosen is Criterion.AVERAGE else SOLVERS[chosen].solve(mdp)
    values = reported(mdp, chosen, best.values, best.action_values, best.gain)
    return Solution(*values, best.policy, best.method, gain=best.gain, mdp=mdp, _actions=best.actions)
