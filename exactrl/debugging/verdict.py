"""From the runs so far to a verdict, with its evidence or with the reason that there is none yet."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from exactrl.debugging.bugs import BUGS
from exactrl.debugging.clues import (
    LONGER,
    applied_discount,
    better_chances,
    kind_of_returns,
    sunk_action,
    swollen_trace,
    unexplained,
    with_own_returns,
)
from exactrl.debugging.diagnosis import Diagnosis, Evidence, Finding, Values
from exactrl.debugging.matching import (
    MARGIN,
    NORMALISED,
    TOLERANCE,
    Comparison,
    Match,
    differs,
    progress,
    ranked,
)
from exactrl.debugging.probe import GAMMA, NAMES, look

MAX_STEPS = max(bug.patience for bug in BUGS.values())
_PART_WAY, _STILL = 0.3, 0.03  # of the way from the values with a bug to those without: in all, and between two runs


def judge(history: Sequence[Comparison]) -> Diagnosis:
    """The verdict that the last runs bear out."""
    attempts = _attempts(history)
    plainest = next(attempts)
    return next((it for it in itertools.chain([plainest], attempts) if it.verdict != "inconclusive"), plainest)


def _attempts(history: Sequence[Comparison]) -> Iterator[Diagnosis]:
    """Two runs, then three to average out more noise, and then the same if the rewards seem to be normalised."""
    windows, last = [history[-2:], *([history[-3:]] if len(history) > 2 else [])], history[-1]
    yield from (_judge_window(history, window) for window in windows)
    if _seems_normalised(last):
        yield from (_judge_window(history, [each.normalised for each in window]) for window in windows)


def _seems_normalised(comparison: Comparison) -> bool:
    """The state `win` pays 1, so its value is the factor on the rewards. A flat critic tells nothing of that."""
    scale, (lowest, highest) = comparison.values[look("win")], NORMALISED
    if comparison.run.scaled or np.ptp(comparison.values) < 1:
        return False
    return bool(abs(scale - 1) > TOLERANCE / 3 and lowest - TOLERANCE < scale < highest + TOLERANCE)


def _judge_window(history: Sequence[Comparison], window: Sequence[Comparison]) -> Diagnosis:
    last, runs = window[-1], tuple(each.run for each in history)
    by_values = {match.bugs: match for match in ranked(window, whatever_the_policy=True)}
    matches = ranked(window)
    best = _simplest(window, matches) if matches else None
    right = with_own_returns(window, by_values[frozenset()])

    def diagnosis(
        verdict: str, summary: str, findings: Sequence[Finding] = (), suspects: Sequence[Match] = ()
    ) -> Diagnosis:
        shown = best if best is not None and best.close else right
        scale = float(last.scale[shown.at][0])
        predicted = last.predicted[shown.at] if shown.bugs else None
        values = Values(
            last.predicted[right.at[0], shown.at[1]], last.values / scale, predicted, last.tolerance[right.at]
        )
        if scale != 1 and shown.close:
            summary += f" Rewards were scaled by {scale:.3g}, and the agent's values are shown without that."
        names = frozenset(name for match in suspects for name in match.bugs)
        return Diagnosis(verdict, summary, tuple(findings), names, values, runs)

    if best is not None and best.close and not best.bugs:
        if doubt := sunk_action(last, best) or swollen_trace(last, best):
            return diagnosis("inconclusive", doubt)
        summary = "The critic has the exact values of its policy, which takes the better actions."
        return diagnosis("correct", f"{summary} {kind_of_returns(best)}")
    if len(history) > 1 and all(np.array_equal(run.critic, runs[0].critic) for run in runs):
        advice = "See that the optimiser steps it, that the trained one is returned, and that train uses its steps."
        return diagnosis("inconclusive", f"The critic is the same however long it trains. {advice}")
    if best is None or not best.close:
        return diagnosis("inconclusive", unexplained(window, right))

    if rivals := [it for it in matches if _is_rival(window, it, best)]:
        options = " or ".join(_listed(match) for match in (best, *rivals[:3]))
        summary = (
            f"The values fit {options} about as well. Check for each, or lower the noise with a smaller step size."
        )
        return diagnosis("inconclusive", summary, suspects=(best, *rivals[:3]))
    for name in sorted(best.bugs):
        if doubt := _doubt(name, window, best, by_values.get(best.bugs - {name}, right)):
            return diagnosis("inconclusive", f"It looks like {_listed(best)}, but {doubt}", suspects=[best])

    findings = [
        _finding(name, last, best, by_values.get(best.bugs - {name}, right), right) for name in sorted(best.bugs)
    ]
    return diagnosis("bugs", "One bug can hide another, so diagnose again after the fix.", findings)


def _simplest(window: Sequence[Comparison], matches: list[Match]) -> Match:
    """The best match, less any bug that only mends errors within the tolerance."""
    best = matches[0]
    for match in matches:
        if match.bugs < best.bugs and match.close and not differs(window, best, match):
            best = match
    return best


def _is_rival(window: Sequence[Comparison], match: Match, best: Match) -> bool:
    if not match.close or match.bugs >= best.bugs:
        return False
    # With long returns, a frozen target and a missing bootstrap differ by noise alone, and a Q-learner may have either.
    twin = window[-1].run.has_action_values and len(match.bugs) <= len(best.bugs) and not differs(window, best, match)
    return twin or match.cost < best.cost + MARGIN


def _doubt(name: str, window: Sequence[Comparison], match: Match, without: Match) -> str:
    """Why the bug may be a critic that has not finished, if it may."""
    bug, steps = BUGS[name], window[-1].run.steps
    shares, variances = np.array([progress(each, match, without) for each in window]).T
    if shares.mean() > _PART_WAY:
        return f"the values lie {shares.mean():.0%} of the way to those without {name}. {LONGER}"
    if name == "target-frozen" and (discount := applied_discount(window)) > _PART_WAY * GAMMA:
        return f"the next value does count, by {discount:.2f} where gamma is {GAMMA}. Check the discount. {LONGER}"
    if not bug.patience:
        return ""
    if len(window) == 1 and (bug.on_the_way or steps < MAX_STEPS):
        return f"so may an unfinished critic. Add a run of {max(2 * steps, bug.patience):,} steps or more."
    if steps < bug.patience:
        return f"so may an unfinished critic. Train for {bug.patience:,} steps or more."
    if len(window) > 1 and shares[-1] - shares[-2] > max(_STILL, 2 * np.sqrt(variances[-2:].sum())):
        return f"the critic is still moving. {LONGER}"
    return ""


def _finding(name: str, last: Comparison, match: Match, without: Match, right: Match) -> Finding:
    """The evidence is from the states at which the bug makes the most difference."""
    effect = np.abs(last.predicted[match.at] - last.predicted[without.at]) / last.tolerance[match.at]
    exact, predicted = last.predicted[right.at[0], match.at[1]], last.predicted[match.at]
    values = last.values / last.scale[match.at]
    evidence = [
        Evidence(NAMES[state], "value", float(exact[state]), float(values[state]), float(predicted[state]))
        for state in np.argsort(-effect.round(2), kind="stable")[:3]
        if effect[state] > max(effect.max() / 3, 0.5)
    ]
    if (last.preferences[match.at] * last.preferences[without.at] < 0).all() or not evidence:
        worst = sorted(better_chances(last, right), key=lambda pair: pair[1])[:2]
        evidence = [Evidence(state, "chance of the better action", 1.0, chance, 0.0) for state, chance in worst]
    return Finding(name, BUGS[name].mistake, BUGS[name].fix, tuple(evidence))


def _listed(match: Match) -> str:
    return " with ".join(sorted(match.bugs)) or "right code"
