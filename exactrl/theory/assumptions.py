"""Which of each paper's assumptions a model meets."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from exactrl import exact
from exactrl.exact.diagnostics.feature_blocks import features_of
from exactrl.exact.diagnostics.linearity import RESOLUTION
from exactrl.exact.diagnostics.occupancy import visited_states
from exactrl.exact.policies import require_model
from exactrl.mdp import MDP
from exactrl.theory.bounds import has_unit_rewards


class Assumption(NamedTuple):
    """One assumption of a paper, checked on a model.

    Attributes:
        statement: What is assumed.
        met: Whether the model meets it.
        evidence: The measurement behind that verdict, if there is one.
    """

    statement: str
    met: bool
    evidence: str = ""

    def __repr__(self) -> str:
        evidence = self.evidence and f"; {self.evidence}"
        return f"Assumption({self.statement}: {'met' if self.met else 'NOT MET'}{evidence})"


def actor_critic_assumptions(mdp: MDP, features: ArrayLike | None = None) -> list[Assumption]:
    """Check a model against the assumptions of Hu, Ji and Telgarsky.

    The list stops early if the task can end or has unavailable actions, since the other assumptions then do not apply.

    Args:
        mdp: The model.
        features: The features of the states. By default they are the model's, or one-hot if it has none.
    """
    continuing = require_model(mdp).gamma < 1 and not mdp.terminal.any()
    setting = Assumption("Discounted, and never ends", continuing, f"gamma {mdp.gamma:g}, {_ends(mdp)}")
    if not continuing:
        return [setting]
    if mdp.masked:
        return [setting, *_masks(mdp)]
    given, optimal = features_of(mdp, features), exact.solve(mdp).policy
    norms = np.ones(1) if given is None else np.linalg.norm(given, axis=-1)
    irreducible = exact.is_irreducible(mdp, optimal)
    period = exact.period(mdp, optimal) if irreducible else None
    reward, next_features, low_rank = exact.linear_residuals(mdp, features)
    return [
        setting,
        *([] if given is None or given.ndim == 2 else [Assumption("Features are of the state alone (1.1)", False)]),
        _unit_rewards(mdp),
        Assumption(
            "Feature norms in [1/2, 1] (1.1)",
            bool(0.5 - RESOLUTION <= norms.min() <= norms.max() <= 1 + RESOLUTION),
            "one-hot" if given is None else f"from {norms.min():.3g} to {norms.max():.3g}",
        ),
        Assumption("An optimal policy is irreducible (1.1)", irreducible),
        Assumption("It is aperiodic too (section 1.3)", period == 1, f"period {period}" if period else "reducible"),
        Assumption("Rewards are linear (1.3)", reward <= RESOLUTION, f"residual {reward:.2g}"),
        Assumption("Next features are linear (1.3)", next_features <= RESOLUTION, f"residual {next_features:.2g}"),
        Assumption("Transitions are low-rank (1.3, corrected)", low_rank == 0, f"residual {low_rank:.2g}"),
    ]


def policy_gradient_assumptions(mdp: MDP) -> list[Assumption]:
    """Check a model against the assumptions in section 2 of Dim and Mansour.

    For a model without levels, the list has only the first assumption.
    """
    if require_model(mdp).horizon is None:
        return [Assumption("Levelled", False, "with_horizon(H) gives it levels")]
    reached = visited_states(mdp, mdp.available.astype(np.float64), mdp.initial > 0)
    starts, missed = np.count_nonzero(mdp.initial), int(np.count_nonzero(~reached & ~mdp.terminal))
    return [
        Assumption("Levelled", True, f"horizon {mdp.horizon}"),
        *([] if mdp.gamma == 1 else [Assumption("Undiscounted", False, f"gamma {mdp.gamma:g}")]),
        *_masks(mdp),
        _unit_rewards(mdp),
        Assumption("One start state", bool(starts == 1), f"it has {starts}"),
        Assumption("Every non-terminal state can be reached", missed == 0, f"{missed} cannot" if missed else ""),
    ]


def _unit_rewards(mdp: MDP) -> Assumption:
    return Assumption("Rewards in [0, 1]", has_unit_rewards(mdp), "from {:.3g} to {:.3g}".format(*mdp.reward_range))


def _masks(mdp: MDP) -> list[Assumption]:
    missing = np.count_nonzero(~mdp.available)
    return [Assumption("Every action is available", False, f"{missing} pairs are not")] if missing else []


def _ends(mdp: MDP) -> str:
    return "episodes end" if mdp.terminal.any() else "no terminal state"
