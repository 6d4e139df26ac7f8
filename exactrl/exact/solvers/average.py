"""The average reward per step, by Howard's policy iteration for chains with any number of closed classes.

See chapter 9 of Puterman's "Markov Decision Processes".
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from exactrl.arrays import Bools, Floats, Ints
from exactrl.exact.accuracy import ACCURACY, ROUNDING, UNIT, Inaccurate, advantages, read_only, scale_of
from exactrl.exact.criterion import variant
from exactrl.exact.graphs import end_components
from exactrl.exact.linalg.long_run import Averages, averages, shared_reward
from exactrl.exact.policies import uniform_policy
from exactrl.exact.solvers import shortest_path
from exactrl.exact.solvers.modified_policy_iteration import FINEST, modified_policy_iteration
from exactrl.exact.solvers.policy_iteration import action_values_of, deterministic, policy_iteration
from exactrl.exact.solvers.solved import Solved
from exactrl.exact.solvers.ties import NARROWEST, WIDEST, uniform_over_best
from exactrl.exact.termination import restricted
from exactrl.mdp import MDP
from exactrl.mdp.entries import Entries
from exactrl.mdp.transitions import listed

_PATIENT = 1 - 1e-7  # the discount of the first guess
_SAME_GAIN = 1e-13  # relative to the rewards


class _Outlook(NamedTuple):
    """What each action would do to a policy's `averages`, if it were taken once."""

    averages: Averages
    rises: Floats  # of the gain, or 0 where that is only rounding
    yields: Floats  # `r + P h - h`, which is the gain for the policy's own actions
    rounding: Floats  # of `yields`

    @property
    def advantages(self) -> Floats:
        """Of the actions that keep the gain. The others lose without bound."""
        return np.where(self.rises < 0, -np.inf, self.yields - self.averages.gain[:, None])

    def attains(self, bound: Floats) -> bool:
        """Whether the gain is so near `bound` that some of the accuracy is left for ties."""
        return bool((bound - self.averages.gain).max() <= 3 / 4 * ACCURACY * scale_of(self.averages.gain))


def solve(mdp: MDP) -> Solved:
    """A policy with the greatest gain in every state, and among those the greatest bias.

    No policy gains more a step than the greatest `r + P h - h` among the actions that it keeps taking, whatever h is.
    """
    mdp = variant(mdp, gamma=1.0)
    actions, found = _howard(mdp, _first_guess(mdp))
    bound = np.full(mdp.n_states, (found.yields + found.rounding).max())
    if not found.attains(bound):
        bound, settling = _best_settling(mdp, actions)
        if not found.attains(bound):
            actions, found = _howard(mdp, settling)
    actions, found, tied = _most_bias(mdp, actions, found)
    if not found.attains(bound):
        raise Inaccurate(
            f"cannot show that the gain is within {ACCURACY:g} of the best in float64: the long run takes too long to "
            'set in, or large rewards cancel. Leave out criterion="average", and try a gamma below 1'
        )
    policy, found = _spread_over_ties(mdp, actions, found, tied)
    gain, bias = found.averages
    return Solved(bias, found.advantages + bias[:, None], policy, "policy iteration", actions, gain)


def evaluate(mdp: MDP, policy: Floats) -> tuple[Floats, Floats, Floats]:
    """The bias of each state and of each pair, and the gain."""
    mdp = variant(mdp, gamma=1.0)
    gain, bias = averages(mdp, policy)
    return bias, action_values_of(mdp, bias) - gain[:, None], gain


def _first_guess(mdp: MDP) -> Ints:
    """From a poor guess, policy iteration can pass through policies whose bias overflows."""
    rewards = read_only(mdp.rewards - shared_reward(mdp))
    patient = variant(mdp, gamma=_PATIENT, rewards=rewards)
    if not mdp.transitions.is_sparse:
        return policy_iteration(patient, rewards, np.zeros(mdp.n_states), rewards.argmax(axis=1))[1]
    return advantages(mdp, rewards, modified_policy_iteration(patient, FINEST)[0]).gains.argmax(axis=1)


def _howard(mdp: MDP, actions: Ints) -> tuple[Ints, _Outlook]:
    """Raise the gain wherever an action can. Only then raise the bias, by actions that keep the gain."""
    states, seen = np.arange(mdp.n_states), set()
    while True:
        seen.add(hash(actions.tobytes()))
        found = _outlook(mdp, deterministic(mdp, actions))
        improved = np.where(found.rises.max(axis=1) > 0, found.rises.argmax(axis=1), actions)
        if (improved == actions).all():
            assured = found.advantages - found.rounding
            best, own = assured.argmax(axis=1), (np.abs(found.advantages) + found.rounding)[states, actions]
            noise = own + NARROWEST * np.abs(found.averages.bias).max()
            improved = np.where(assured[states, best] > noise, best, actions)
        if hash(improved.tobytes()) in seen:
            return actions, found
        actions = improved


def _outlook(mdp: MDP, policy: Floats) -> _Outlook:
    gain, bias = found = averages(mdp, policy)
    yields, sizes = advantages(mdp, mdp.rewards, bias)
    rises = np.zeros(yields.shape)
    noise = _SAME_GAIN * min(np.abs(policy * mdp.rewards).sum(axis=1).max(), 100 * scale_of(gain))
    if np.ptp(gain) > noise:
        # With gains that differ only by rounding made equal, even a chance of 1e-300 of another one shows.
        ordered = np.sort(gain)
        distinct = ordered[np.diff(ordered, prepend=-np.inf) > noise]
        snapped = distinct[np.searchsorted(distinct, gain, "right") - 1]
        rises, spreads = mdp.transitions.drift(snapped, snapped)
        rises[np.abs(rises) <= np.minimum(4 * noise, spreads / 2)] = 0
        rises[policy == 1] = 0
    return _Outlook(found, rises, yields, ROUNDING * sizes + UNIT * np.abs(gain)[:, None])


def _best_settling(mdp: MDP, actions: Ints) -> tuple[Floats, Ints]:
    """A bound on each state's gain, and actions that attain it, from a guess at them.

    Every run settles in an end component. Each has a best gain of its own, which is the prize for settling there.
    """
    repeatable, labels = end_components(mdp, mdp.available)
    inside, prizes = repeatable.any(axis=1), np.where(mdp.ends, 0.0, -np.inf)
    if inside.any():
        within = restricted(mdp, repeatable)
        actions, found = _howard(within, actions)
        actions, most = within.executed[np.arange(mdp.n_states), actions], np.full(mdp.n_states, -np.inf)
        np.maximum.at(most, labels, (found.yields + found.rounding).max(axis=1))
        prizes[inside] = most[labels[inside]]
    best = shortest_path.optimum(_with_settling(mdp, prizes), ACCURACY / 2)
    journeys = best.actions[:-1]
    settled = np.isin(labels, labels[journeys == mdp.n_actions])
    return best.values[:-1] + ACCURACY / 2 * scale_of(best.values), np.where(settled, actions, journeys)


def _with_settling(mdp: MDP, prizes: Floats) -> MDP:
    """The task without rewards, but for one more action, which ends it with the state's prize or else does nothing."""
    n_states, n_actions, rows, successors, probabilities = listed(mdp.transitions).entries()
    states, rewards = np.arange(n_states), np.zeros((n_states + 1, n_actions + 1))
    rewards[:-1, -1] = np.where(may_settle := prizes > -np.inf, prizes, 0.0)
    rows = np.append(rows + rows // n_actions, states * (n_actions + 1) + n_actions)
    successors = np.append(successors, np.where(may_settle, n_states, states))
    entries = Entries(n_states + 1, n_actions + 1, rows, successors, np.append(probabilities, np.ones(n_states)))
    return MDP(entries, rewards, terminal=[n_states])


def _most_bias(mdp: MDP, actions: Ints, found: _Outlook) -> tuple[Ints, _Outlook, Bools]:
    """Where tied actions can settle among states whose bias h is below 0 on average, settling there raises it to 0.

    A policy with the same gain settles only on ties, and its bias is at most h less the long-run mean of h. So the
    task is that of the average reward -h on the ties, as in Denardo's "Computing a Bias-Optimal Policy in a
    Discrete-Time Markov Decision Problem". It also returns the ties that are left.
    """
    seen = set()
    while True:
        bias, tied = found.averages.bias, _ties(mdp, actions, found)
        slack, key = ACCURACY * scale_of(bias), hash(actions.tobytes())
        if key in seen or np.count_nonzero(tied) == mdp.n_states or bias.min() >= -slack:
            break
        seen.add(key)
        repeatable = end_components(mdp, tied)[0]
        if not (bias[repeatable.any(axis=1)] < -slack).any():
            break
        within = restricted(variant(mdp, rewards=np.broadcast_to(-bias[:, None], tied.shape)), repeatable)
        settling, outlook = _howard(within, actions)
        if not (better := outlook.averages.gain > slack).any():
            break
        actions, found = _howard(mdp, np.where(better, within.executed[np.arange(mdp.n_states), settling], actions))
    return actions, found, tied


def _ties(mdp: MDP, actions: Ints, found: _Outlook) -> Bools:
    """The pairs that are as good as `actions`, which `found` is about."""
    gain, bias = found.averages
    scales = np.full(mdp.n_states, np.abs(bias).max() + np.abs(gain).max())
    tolerance = min(WIDEST, ACCURACY / 4 * scale_of(gain) / max(scales[0], 1))
    return uniform_over_best(mdp, scales, found.advantages, tolerance) + deterministic(mdp, actions) > 0


def _spread_over_ties(mdp: MDP, actions: Ints, found: _Outlook, tied: Bools) -> tuple[Floats, _Outlook]:
    """A uniform choice among the ties, unless that settles elsewhere and so loses bias."""
    (gain, bias), policy = found.averages, deterministic(mdp, actions)
    policy[mdp.ends] = uniform_policy(mdp)[mdp.ends]
    tied = tied | (policy > 0)
    if (tied != (policy > 0)).any():
        spread = tied / tied.sum(axis=1, keepdims=True)
        with suppress(Inaccurate):
            other = _outlook(mdp, spread)
            lost, left = (gain - other.averages.gain).max(), other.advantages.max()
            left = max(left, (bias - other.averages.bias).max())
            if lost <= ACCURACY / 4 * scale_of(gain) and left <= ACCURACY / 4 * scale_of(other.averages.bias):
                return spread, other
    return policy, found
