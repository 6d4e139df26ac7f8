"""What can be read straight off a critic, beyond the state values that the signatures predict."""

from collections.abc import Sequence

import numpy as np

from exactrl.debugging.matching import Comparison, Match
from exactrl.debugging.probe import NAMES, look
from exactrl.debugging.signatures import DECISIONS, RETURNS

_SUNK = 0.5  # by which the value of an action may lie below both its exact value and 0


def applied_discount(window: Sequence[Comparison]) -> float:
    """The weight of the next value in a target, from two time limits that pay alike and cut at different states."""
    values = np.mean([each.values for each in window], axis=0)
    gap = values[look("win")] - values[look("lose")]
    return float((values[look("cut-at-once")] - values[look("cut")]) / gap) if gap > 0 else 0.0


def kind_of_returns(match: Match) -> str:
    """A recursion that carries nothing gives right one-step returns, so only its author can tell that it is wrong."""
    if RETURNS[match.at[1], 1] < 0.5:
        return "Its targets look like one-step returns, or GAE with a small lambda."
    return "Its targets look like multi-step returns."


def sunk_action(comparison: Comparison, right: Match) -> str:
    """That a Q puts the worse action far too low, if it does. One that is seldom tried may well stay near its start."""
    if not comparison.run.has_action_values:
        return ""
    exact = comparison.predicted[right.at].copy()
    exact[DECISIONS] -= np.abs(comparison.signatures.gaps[right.at])
    lowest = comparison.run.critic.min(axis=1) / comparison.scale[right.at]
    state = int(np.argmin(margins := lowest - np.minimum(exact, 0)))
    if margins[state] > -_SUNK:
        return ""
    return (
        f"The greedy values are right, but the other action at {NAMES[state]} is {lowest[state]:.2f} for "
        f"{exact[state]:.2f}. See that the error is measured from the value of the action that was taken."
    )


def unseen_gap(comparison: Comparison, right: Match, state: int) -> str:
    """That a Q does not tell the better action at `state` from the worse, if it does not."""
    if not comparison.run.has_action_values or state not in DECISIONS:
        return ""
    better = int(comparison.preferences[right.at][DECISIONS.index(state)] > 0)
    values = comparison.run.critic[state]
    if values[better] - values[1 - better] > np.abs(values).max() / 2:
        return ""
    return (
        f"At {NAMES[state]}, action {better} is worth 1 more than the other, but the critic gives the two "
        f"{values[better]:.2f} and {values[1 - better]:.2f}. See that each update goes to the action that was taken, "
        "and that the loop keeps trying both."
    )
