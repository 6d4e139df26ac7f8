"""Policy iteration to the last digits, and a bound on how far its values can be from the optimal ones."""

import numpy as np

from exactrl.arrays import Bools, Floats, Ints
from exactrl.exact import accuracy
from exactrl.exact.accuracy import ACCURACY, MARGIN, ROUNDING, TINY, UNIT, Advantages, advantages, scale_of
from exactrl.exact.criterion import Criterion, criterion_of, effective_horizon, paid_horizon
from exactrl.exact.graphs import end_components
from exactrl.exact.linalg.policy_system import PolicySystem
from exactrl.exact.solvers.ties import WIDEST
from exactrl.exact.termination import REMEDIES
from exactrl.mdp import MDP


class EarnsForEver(ValueError):
    """An undiscounted cycle through `state` earns reward, so the states that lead there have no optimal value."""

    def __init__(self, state: int) -> None:
        super().__init__(state)
        self.state = state

    def __str__(self) -> str:
        return f"a cycle through state {self.state} earns reward for ever, so gamma=1 has no optimum. {REMEDIES}"


def deterministic(mdp: MDP, actions: Ints) -> Floats:
    """The table of the policy that takes `actions`, or the available ones that they are copies of."""
    policy, states = np.zeros(mdp.rewards.shape), np.arange(mdp.n_states)
    policy[states, mdp.executed[states, actions] if mdp.masked else actions] = 1
    return policy


def evaluate_policy(mdp: MDP, policy: Floats) -> tuple[Floats, Floats]:
    """V and Q of a checked table, from its linear system."""
    values = PolicySystem(mdp, policy).values(mdp.rewards)
    return values, action_values_of(mdp, values)


@np.errstate(over="ignore")
def action_values_of(mdp: MDP, values: Floats) -> Floats:
    """`r + gamma P V`."""
    action_values = mdp.rewards + mdp.gamma * mdp.transitions.expect(values)
    if np.isinf(action_values).any():
        raise accuracy.overflow()
    return action_values


def certified_optimum(mdp: MDP, values: Floats, actions: Ints) -> tuple[Floats, Floats, Ints]:
    """V, Q and a best action for each state, from a guess. The error is bounded, or it raises."""
    values, actions, found = policy_iteration(mdp, mdp.rewards, values, actions)
    if not is_within(ACCURACY * scale_of(values), mdp, values, actions, found):
        raise accuracy.inaccurate(mdp)
    return values, found.gains + values[:, None], actions


def is_within(allowed: float, mdp: MDP, values: Floats, actions: Ints, found: Advantages) -> bool:
    """Whether `values`, which are those of `actions` and have the advantages `found`, are surely so near the best."""
    steps = 2 * paid_horizon(mdp, values) if criterion_of(mdp) is Criterion.TOTAL else effective_horizon(mdp)
    residual = accuracy.largest_residual(*found, values, 0.0)[0]
    return residual < allowed / steps or error_bound(mdp, values, actions, found, allowed) <= allowed


def policy_iteration(
    mdp: MDP, rewards: Floats, values: Floats, actions: Ints, negligible: Floats | float = 0.0, most: float = np.inf
) -> tuple[Floats, Ints, Advantages]:
    """The best values and actions for `rewards`, from a guess at them. At gamma 1 the given `actions` must end.

    It passes over gains that are `negligible`, which may be an `(S, A)` table, and stops early at a value over `most`.
    """
    states, seen = np.arange(mdp.n_states), set()
    for _ in range(1000 + 10 * mdp.n_states):
        seen.add(hash(actions.tobytes()))
        values = PolicySystem(mdp, deterministic(mdp, actions)).refined(rewards, values, each_state=True)
        gains, sizes = found = advantages(mdp, rewards, values)
        assured = gains - ROUNDING * sizes - negligible
        best = assured.argmax(axis=1)
        # Only a gain that rounding cannot explain changes an action, so that ties do not take turns.
        noise = ROUNDING * sizes[states, actions] + 8 * UNIT * np.abs(values) + 1000 * TINY
        improved = np.where(assured[states, best] > np.maximum(gains[states, actions], 0) + noise, best, actions)
        if criterion_of(mdp) is Criterion.TOTAL and (improved != actions).any():
            clear = assured[states, best] > WIDEST * (np.abs(values) + sizes[states, best]) + noise
            improved = _still_ending(mdp, actions, improved, clear)
        if hash(improved.tobytes()) in seen or values.max() > most:
            return values, actions, found
        actions = improved
    raise accuracy.inaccurate(mdp)


def error_bound(mdp: MDP, values: Floats, actions: Ints, found: Advantages, most: float = np.inf) -> float:
    """A bound on `|values - V*|` that sums the errors along episodes, for when no bound on their length will do.

    From below, V* is at least the value of `actions`. From above, it is at most any U that no action improves on,
    and U is `values` plus the best total of the advantages, each rounded up. Past `most` it gives up.
    """
    scale = scale_of(values)
    achieved, error = PolicySystem(mdp, deterministic(mdp, actions)).certified(mdp.rewards, values)
    error += float((values - achieved).max())

    doubt = ROUNDING * found.sizes + MARGIN * scale
    # Rounded up, a cycle that earns nothing would earn without bound, so its advantages are rounded down.
    cyclic: Bools = np.zeros(doubt.shape, bool)
    if criterion_of(mdp) is Criterion.TOTAL:
        cyclic, labels = end_components(mdp, found.gains >= -1e-6 * scale)
        error = max(error, _spread_within_free_cycles(mdp, values, cyclic, labels))
    rounded = np.where(mdp.ends[:, None], 0.0, found.gains + np.where(cyclic, -doubt, 2 * doubt))
    excess, _, (gains, sizes) = policy_iteration(mdp, rounded, np.zeros(mdp.n_states), actions, doubt / 2, most)
    holds = (cyclic | (gains + ROUNDING * sizes <= doubt)).all()
    return max(error, float(excess.max())) if holds else np.inf


def _spread_within_free_cycles(mdp: MDP, values: Floats, cyclic: Bools, labels: Ints) -> float:
    """States that can reach each other surely and for nothing have one optimal value."""
    if mdp.rewards[cyclic].any():
        cyclic, labels = end_components(mdp, mdp.rewards == 0)
    highest = np.full(mdp.n_states, -np.inf)
    np.maximum.at(highest, labels, values)
    return float((highest[labels] - values).max())


def _still_ending(mdp: MDP, actions: Ints, improved: Ints, clear: Bools) -> Ints:
    """`improved`, less the changes that close a cycle. One that is a `clear` gain, in a cycle that pays, raises."""
    while True:
        taken, labels = end_components(mdp, deterministic(mdp, improved) > 0)
        closing = taken.any(axis=1) & (improved != actions)
        if not closing.any():
            return improved
        paying = np.isin(labels, labels[(taken & (mdp.rewards > 0)).any(axis=1)])
        if (earning := np.flatnonzero(closing & clear & paying)).size:
            raise EarnsForEver(int(earning[0]))
        improved = np.where(closing, actions, improved)
