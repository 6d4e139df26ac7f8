"""The value of a given policy."""

import math

import numpy as np

from exactrl.arrays import Floats
from exactrl.exact.criterion import Criterion, criterion_of
from exactrl.exact.policies import Policy, read_policy, require_model, unchecked_table
from exactrl.exact.results import Evaluation
from exactrl.exact.solvers import SOLVERS, average
from exactrl.mdp import MDP


def evaluate(mdp: MDP, policy: Policy, *, criterion: str | None = None) -> Evaluation:
    """The exact values of a policy, to within `1e-9 * max(1, max(abs(V)))`.

    At gamma 1, a state from which the policy may never end is worth `-inf` if it costs for ever, and otherwise NaN.

    Args:
        mdp: The model.
        policy: An `(S, A)` table of action probabilities, or one action for each state. Terminal states are ignored,
            and a terminal last state may be left out. It may also be a dict or a function, which gets a state's name,
            or its observation if the states have no names. That gives an action, a dict from actions to their chances,
            or a list of probabilities. Where actions have names, a dict or a function uses those, and an array uses
            their numbers. A list may use either, and is refused if it could mean both.
        criterion: "average" for the reward per step in the long run, whatever gamma is.

    Raises:
        NeverEnds: If an episode can start in a state that is worth NaN.
        ValueError: If the policy takes an unavailable action. Also if the accuracy cannot be proved, as when
            `1 - gamma` is below about 1e-6.
    """
    chosen, gain = criterion_of(require_model(mdp), criterion), None
    # A backward pass checks the rows as it reads them, but knows nothing of masks.
    table = (unchecked_table if mdp.horizon and not mdp.masked else read_policy)(mdp, policy)
    if chosen is Criterion.AVERAGE:
        values, action_values, gain = average.evaluate(mdp, table)
    else:
        values, action_values = SOLVERS[chosen].evaluate(mdp, table)
    return Evaluation(*reported(mdp, chosen, values, action_values, gain), gain=gain, mdp=mdp)


def reported(
    mdp: MDP, criterion: Criterion, values: Floats, action_values: Floats, gain: Floats | None
) -> tuple[float, Floats, Floats]:
    """The value, V and Q. To the solvers an unavailable action is a copy of another, and only here is it worth less."""
    if mdp.masked:
        action_values[~mdp.available] = -math.inf
    worth = values if gain is None else gain
    if criterion is Criterion.TOTAL:
        worth = np.where(mdp.initial > 0, worth, 0.0)
    return float(mdp.initial.dot(worth)), values, action_values
