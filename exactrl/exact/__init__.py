"""Ground truth: optimal values, and the value of any policy."""

from exactrl.exact.diagnostics.diameter import diameter
from exactrl.exact.diagnostics.gradients import direct_gradient, natural_gradient, softmax_gradient
from exactrl.exact.diagnostics.hardness import action_gaps, mismatch_coefficient
from exactrl.exact.diagnostics.information import entropy, kl_from_optimal
from exactrl.exact.diagnostics.linearity import LinearResiduals, linear_residuals, td_fixed_point
from exactrl.exact.diagnostics.mixing import is_irreducible, mixing_time, period, stationary_distribution
from exactrl.exact.diagnostics.occupancy import occupancy, visitation
from exactrl.exact.evaluation import evaluate
from exactrl.exact.policies import uniform_policy
from exactrl.exact.results import Evaluation, Solution
from exactrl.exact.solution import solve
from exactrl.exact.termination import NeverEnds

__all__ = [
    "Evaluation",
    "LinearResiduals",
    "NeverEnds",
    "Solution",
    "action_gaps",
    "diameter",
    "direct_gradient",
    "entropy",
    "evaluate",
    "is_irreducible",
    "kl_from_optimal",
    "linear_residuals",
    "mismatch_coefficient",
    "mixing_time",
    "natural_gradient",
    "occupancy",
    "period",
    "softmax_gradient",
    "solve",
    "stationary_distribution",
    "td_fixed_point",
    "uniform_policy",
    "visitation",
]
