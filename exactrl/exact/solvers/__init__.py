"""A solver module for each criterion, and the iterations that they share.

A levelled model takes one backward pass. Other sparse models begin with modified policy iteration, and low-rank ones
with policy iteration. Average reward uses policy iteration from a discounted solution. Where the first method cannot
prove the accuracy, policy iteration goes on from its result, and at gamma 1 in decimals if need be.
"""

from typing import Protocol

from exactrl.arrays import Floats
from exactrl.exact.criterion import Criterion
from exactrl.exact.solvers import discounted, finite_horizon, total
from exactrl.exact.solvers.solved import Solved
from exactrl.mdp import MDP


class Solver(Protocol):
    """What a criterion's module has. Each function bounds the error of its values, or raises.

    The `evaluate` of `average` also returns the gain.
    """

    def solve(self, mdp: MDP) -> Solved:
        """The optimum."""

    def evaluate(self, mdp: MDP, policy: Floats) -> tuple[Floats, Floats]:
        """V and Q of a table that `read_policy` has checked. `finite_horizon` checks it for itself."""


SOLVERS: dict[Criterion, Solver] = {
    Criterion.FINITE_HORIZON: finite_horizon,
    Criterion.DISCOUNTED: discounted,
    Criterion.TOTAL: total,
}
