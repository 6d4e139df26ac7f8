"""The optimal values and policy."""

from exactrl.exact.criterion import Criterion, criterion_of
from exactrl.exact.evaluation import reported
from exactrl.exact.policies import require_model
from exactrl.exact.results import Solution
from exactrl.exact.solvers import SOLVERS, average
from exactrl.mdp import MDP


def solve(mdp: MDP, *, criterion: str | None = None) -> Solution:
    """The optimal values, to within `1e-9 * max(1, max(abs(V)))`, and an optimal policy.

    The policy is uniform over each state's best actions. Two actions tie if they differ by at most 1e-12 of their
    state's values, or of the rewards if those cancel. The tolerance is narrower where such gaps would add up over very
    long episodes. At gamma 1 and for average reward, a uniform choice among the ties may lose value, or take too long
    to end. The policy then takes one best action in each state.

    At gamma 1 the optimum is over the policies that are sure to end. A state without such a policy is worth `-inf` if
    it costs for ever, and otherwise NaN.

    Args:
        mdp: The model. For an env, use `exactrl.model_of(env)` or `MDP.from_gymnasium(env)`.
        criterion: "average" for the greatest reward per step in the long run, whatever gamma is.

    Raises:
        NeverEnds: If gamma is 1 and no policy is sure to end from the start.
        ValueError: If gamma is 1 and the start can reach a cycle that earns reward for ever. Also if the accuracy
            cannot be proved, as when `1 - gamma` is below about 1e-6.
    """
    chosen = criterion_of(require_model(mdp), criterion)
    best = average.solve(mdp) if chosen is Criterion.AVERAGE else SOLVERS[chosen].solve(mdp)
    values = reported(mdp, chosen, best.values, best.action_values, best.gain)
    return Solution(*values, best.policy, best.method, gain=best.gain, mdp=mdp, _actions=best.actions)
