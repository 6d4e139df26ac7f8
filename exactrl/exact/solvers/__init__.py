"""A solver module for each criterion, and the iterations that they share."""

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
