"""Policy iteration at gamma 1 in decimals, for when gains below float64's rounding add up over very long episodes.

The upper bound is the optimum of the same task with a tiny bonus for each step: no action improves on that, with the
bonus to spare for rounding. The lower bound is the value of a policy without the bonus. Digits are added, and the
bonus shrinks, until the two agree.
"""

from decimal import Decimal
from typing import NamedTuple

import numpy as np

from exactrl.arrays import Floats, Ints
from exactrl.exact.accuracy import inaccurate
from exactrl.exact.graphs import Arrivals, end_components
from exactrl.exact.linalg.decimals import DecimalChain, Decimals, Row, decimals, digits, mean, pair_rows, rounded
from exactrl.exact.solvers.policy_iteration import deterministic
from exactrl.exact.termination import ending_actions
from exactrl.mdp import MDP

_DIGITS = (114, 228, 456, 912)  # the module `decimal` works in words of 19 digits
_NOISY_DIGITS = 12


class _Choice(NamedTuple):
    reward: Decimal
    row: Row


def decimal_optimum(mdp: MDP, actions: Ints, accuracy: float) -> tuple[Floats, Ints]:
    """V* to within `accuracy`, and actions that attain it, from `actions` that end.

    A cycle without rewards would collect the bonus for ever, so its states are merged into one, their leader.
    """
    free, labels = end_components(mdp, mdp.rewards == 0)
    leaders = np.unique(labels, return_index=True)[1][labels]
    # Each leader begins with the action of the member that is nearest to an end, so that this policy ends too.
    nearest_last = Arrivals(mdp).search(mdp.ends, deterministic(mdp, actions) > 0)[1][::-1]
    nearest_last = nearest_last[~mdp.ends[nearest_last]]
    first_pairs = nearest_last * mdp.n_actions + mdp.executed[nearest_last, actions[nearest_last]]
    policy = dict(zip(leaders[nearest_last].tolist(), first_pairs.tolist(), strict=True))
    for count in _DIGITS:
        with digits(count):
            task = _MergedTask(mdp, pair_rows(mdp, mdp.available & ~free & ~mdp.ends[:, None]), leaders.tolist())
            bonus = Decimal(np.abs(mdp.rewards).max() or 1.0).scaleb(_NOISY_DIGITS - count)
            attained, slowest = task.values(policy)[0], dict(policy)
            if (upper := task.optimum(slowest, bonus, accuracy)) is None:
                continue
            values = task.values(slowest)[0]
            allowed = Decimal(accuracy / 2) * max(abs(values).max(), 1)
            if (upper - attained).max() > allowed:
                # With a charge in place of the bonus, the policy becomes the quickest of the best.
                policy = slowest
                task.optimum(policy, -bonus, accuracy)
                attained = task.values(policy)[0]
            if (upper - attained).max() <= allowed:
                exits = np.isin(np.arange(free.size), list(policy.values())).reshape(free.shape)
                taken = np.where(exits.any(axis=1, keepdims=True), exits, free)
                return rounded(values[leaders]), ending_actions(mdp, taken)
    raise inaccurate(mdp)


class _MergedTask:
    """Each leader chooses among the pairs of all its members. A policy maps leaders to pairs."""

    def __init__(self, mdp: MDP, rows: dict[int, Row], leaders: list[int]) -> None:
        self._mdp, self._steps = mdp, decimals(~mdp.ends)
        self._choices: dict[int, dict[int, _Choice]] = {}
        self._solved: tuple[dict[int, int], tuple[Decimals, Decimals]] | None = None
        for pair, row in rows.items():
            merged: Row = {}
            for successor, chance in row.items():
                merged[leaders[successor]] = merged.get(leaders[successor], 0) + chance
            choice = _Choice(Decimal(mdp.rewards.flat[pair]), merged)
            self._choices.setdefault(leaders[pair // mdp.n_actions], {})[pair] = choice

    def values(self, policy: dict[int, int]) -> tuple[Decimals, Decimals]:
        """The total reward from each leader, and the number of steps."""
        if self._solved is None or self._solved[0] != policy:
            taken, rewards = {state: self._choices[state][pair] for state, pair in policy.items()}, 0 * self._steps
            rewards[list(taken)] = [choice.reward for choice in taken.values()]
            try:
                chain = DecimalChain({state: choice.row for state, choice in taken.items()})
            except ZeroDivisionError:  # the bonus is enough to go round a cycle whose rewards cancel
                raise inaccurate(self._mdp) from None
            self._solved = dict(policy), (chain.solve(rewards), chain.solve(self._steps))
        return self._solved[1]

    def optimum(self, policy: dict[int, int], bonus: Decimal, accuracy: float) -> Decimals | None:
        """Improve `policy` in place, and return its values with the bonus. None if more digits are needed."""
        while True:
            totals, steps = self.values(policy)
            if abs(bonus) * steps.max() > Decimal(accuracy / 8) * max(abs(totals).max(), 1):
                return None
            values, changed = (totals + bonus * steps).tolist(), False
            # Rounding is far below this margin. It leaves half of the bonus to make the upper bound strict.
            margin = abs(bonus) / 2 - bonus
            for state, choices in self._choices.items():
                best, pair = max((reward + mean(row, values), pair) for pair, (reward, row) in choices.items())
                if best - values[state] > margin:
                    if pair == policy[state] and not changed:
                        return None
                    policy[state], values[state], changed = pair, best + bonus, True
            if not changed:
                return np.array(values, object)
