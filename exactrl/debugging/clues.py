"""What can be read straight off a critic and its policy, where the signatures do not tell the whole story."""

from collections.abc import Sequence

import numpy as np

from exactrl.arrays import Bools, Floats
from exactrl.debugging.matching import BEFORE_DECISIONS, CLEAR_CHANCE, TOLERANCE, Comparison, Match
from exactrl.debugging.probe import GAMMA, NAMES, look
from exactrl.debugging.signatures import DECISIONS, RETURNS

LONGER = "Train for longer, or with a higher learning rate and a faster target network."
_SWOLLEN = 0.06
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


def swollen_trace(comparison: Comparison, right: Match) -> str:
    """That later errors count for more than in a Monte Carlo return, if they do. Short rollouts show little of it."""
    hint = comparison.values[look("hint")] / comparison.scale[right.at][0]
    if hint < 1 + GAMMA + _SWOLLEN:
        return ""
    return (
        f"The value of hint is {hint:.2f}, and no return can make it more than {1 + GAMMA:.2f}. See that the next "
        "advantage is multiplied by both gamma and lambda."
    )


def with_own_returns(window: Sequence[Comparison], right: Match) -> Match:
    """Right code with the kind of return that the hints show. The best fit would blame them for other errors."""
    hints = [look("hint"), look("before-hint")]
    misses = sum(np.abs(each.errors[right.at[0]][:, hints]) @ [2, 1] for each in window)
    return right if right.close else right._replace(at=(right.at[0], int(np.argmin(misses))))


def sunk_action(comparison: Comparison, right: Match) -> str:
    """That a Q puts the worse action far too low, if it does. One that is seldom tried may well stay near its start."""
    if not comparison.run.has_action_values:
        return ""
    exact = comparison.predicted[right.at].copy()
    exact[DECISIONS] -= np.abs(comparison.signatures.gaps[right.at])
    lowest = comparison.run.critic.min(axis=1) / comparison.scale[right.at]
    margins = lowest - np.minimum(exact, 0) + comparison.signatures.noise[right.at]
    state = int(margins.argmin())
    if margins[state] > -_SUNK:
        return ""
    return (
        f"The greedy values are right, but the other action at {NAMES[state]} is {lowest[state]:.2f} for "
        f"{exact[state]:z.2f}. See that the error is measured from the value of the action that was taken."
    )


def _classic_slip(values: Floats, wrong: Bools) -> str:
    """The likely cause of some patterns that are common, but too rough to rest a name on."""
    win, lose, stop, first = values[[look(name) for name in ("win", "lose", "stop", "three-steps")]]
    if stop - win > GAMMA / 2 and abs(first - win) < 2 * TOLERANCE:
        return "The target seems to bootstrap only after termination. See that the mask is 1 - terminated."
    if wrong[[look("zero"), look("stop"), look("stop-at-limit")]].any() or not wrong[look("lose")]:
        return ""
    if win - lose < 1:
        return (
            "The states that come later in an episode, such as win and lose, have not been learnt. See that the loop "
            "moves on with obs = next_obs, and that it stores every step."
        )
    if lose > -1:
        return (
            "The value of lose is too high, though its target is only a reward. See that no gradient flows through "
            f"the next value: detach the target. If none does, the critic is slow. {LONGER}"
        )
    return ""


def _poor_next_action(comparison: Comparison, right: Match) -> str:
    """That a Q is too low before the states with a better action, if that is all that is wrong."""
    errors = comparison.errors[right.at]
    wrong = np.abs(errors) > comparison.tolerance[right.at]
    if not comparison.run.has_action_values or (wrong & ~(BEFORE_DECISIONS & (errors < -TOLERANCE))).any():
        return ""
    if not wrong[[look("before-left"), look("before-right")]].any():
        return ""
    return (
        "The values are too low where the next state has a better and a worse action. See that the target takes the "
        "best action of the next state. For SARSA, return the policy with its exploration."
    )


def _unseen_gap(comparison: Comparison, right: Match, state: int) -> str:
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


def better_chances(comparison: Comparison, right: Match) -> list[tuple[str, float]]:
    """The policy's chance of the better action, at each state that has one."""
    better = (comparison.preferences[right.at] > 0).astype(int)
    return [
        (NAMES[state], float(comparison.run.policy[state, action]))
        for state, action in zip(DECISIONS, better, strict=True)
    ]


def unexplained(window: Sequence[Comparison], right: Match) -> str:
    """What is wrong with runs that fit neither right code nor any bug, and what to try."""
    last = window[-1]
    exact, tolerance = last.predicted[right.at], last.tolerance[right.at]
    values = last.values / last.scale[right.at]
    if right.close:
        chances = [pair for each in window for pair in better_chances(each, right)]
        if wrong := dict.fromkeys(state for state, chance in chances if chance <= CLEAR_CHANCE):
            advice = "Explore more" if last.run.has_action_values else "See that the actor's loss reaches its weights"
            return (
                f"The critic is right, but the policy has not learnt the better action at {', '.join(wrong)}. "
                f"{advice}, or train for longer."
            )
    weights = exact / tolerance**2
    factor = (weights @ values) / (weights @ exact)
    if abs(factor - 1) > TOLERANCE / 2 and (np.abs(values - factor * exact) < abs(factor) * tolerance).all():
        advice = "If you scale rewards, pass scaled_rewards=True." if factor > 0 else "Look for a wrong sign."
        return f"The values are {factor:.2f} times the exact ones. {advice}"
    if np.ptp(values) < 0.5 * np.ptp(exact) and abs(factor) < 0.3:
        return f"The critic has learnt next to nothing. See that its loss reaches its weights. {LONGER}"

    misses = np.abs(values - exact) / tolerance
    if misses.max() <= 1:
        return f"The last run has the exact values, but the one before it has not. {LONGER}"
    if (
        advice := _classic_slip(values, misses > 1)
        or _poor_next_action(last, right)
        or _unseen_gap(last, right, int(misses.argmax()))
    ):
        return advice
    seen = f"No known bug explains the critic, which is furthest off at {NAMES[misses.argmax()]}."
    discount = applied_discount(window)
    if misses[[look("win"), look("lose")]].max() <= 1 and abs(discount - GAMMA) > TOLERANCE:
        seen += f" At a time limit it discounts the next value by {discount:z.2f}, and gamma is {GAMMA}."
    return (
        f"{seen} Follow the targets of the wrong states through your update. If they are right, the critic is noisy or "
        "slow: change its learning rate, or train for longer."
    )
