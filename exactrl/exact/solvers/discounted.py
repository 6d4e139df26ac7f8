"""Gamma below 1: modified policy iteration where the model is sparse, and policy iteration for what that leaves."""

import math

import numpy as np

from exactrl.arrays import Floats
from exactrl.exact.accuracy import ACCURACY, ROUNDING, UNIT, Advantages, advantages, largest_residual, scale_of
from exactrl.exact.criterion import effective_horizon
from exactrl.exact.linalg.relaxation import full_rows, relaxation
from exactrl.exact.solvers.dense_iteration import dense_advantages
from exactrl.exact.solvers.modified_policy_iteration import FINEST, modified_policy_iteration
from exactrl.exact.solvers.policy_iteration import certified_optimum, evaluate_policy
from exactrl.exact.solvers.solved import Solved
from exactrl.exact.solvers.ties import tie_tolerance, uniform_over_best
from exactrl.jit import kernel
from exactrl.mdp import MDP
from exactrl.mdp.transitions import LowRankTransitions

_SMALL = 4096  # entries of `mu`, up to which the calls of the general method cost more than its arithmetic


def solve(mdp: MDP) -> Solved:
    """Values whose Bellman residual is at most `1 - gamma` times the error that is allowed."""
    if mdp.transitions.is_sparse:
        values, action_values, method = _solve_sparse(mdp)
    else:
        values, action_values, _ = certified_optimum(mdp, np.zeros(mdp.n_states), mdp.rewards.argmax(axis=1))
        method = "policy iteration"
    return Solved(values, action_values, uniform_over_best(mdp, values, action_values, tie_tolerance(mdp)), method)


def evaluate(mdp: MDP, policy: Floats) -> tuple[Floats, Floats]:
    """By a shortcut if there is one and its residual is small enough, and otherwise from the linear system."""
    transitions, leak = mdp.transitions, 1 - mdp.gamma
    rewards, size = _mean_rewards(mdp.rewards, policy)
    if isinstance(transitions, LowRankTransitions):
        if transitions.residual is None and transitions.size <= _SMALL and leak > 1e-6 and size < 1e100:
            factors = transitions.features.reshape(-1, len(transitions.mu)), transitions.hubs
            values, action_values, residual = _low_rank_values(*factors, mdp.rewards, policy, rewards, mdp.gamma)
            if residual <= ACCURACY * leak:
                return values, action_values
    elif (relax := relaxation(mdp, policy)) is not None:
        values = np.zeros(mdp.n_states)
        # Small models can afford a few digits to spare. If rewards cancel, it may take all that there are.
        for enough in (ACCURACY * min(max(mdp.n_states / 1e5, 1e-3), 0.1) * size, 0.0):
            if not math.isfinite(shift := relax(rewards, values, enough, FINEST) / leak):
                break
            values += shift
            gains, sizes = _advantages(mdp, values)
            if _to_action_values(gains, sizes, policy, values) <= ACCURACY * leak:
                return values, gains
    return evaluate_policy(mdp, policy)


def _advantages(mdp: MDP, values: Floats) -> Advantages:
    dense = full_rows(mdp)
    return advantages(mdp, mdp.rewards, values) if dense is None else dense_advantages(mdp, dense, values)


def _solve_sparse(mdp: MDP) -> tuple[Floats, Floats, str]:
    tolerance = tie_tolerance(mdp) / 4
    values, by_sweeps_alone = modified_policy_iteration(mdp, max(tolerance / 2, FINEST))
    gains, sizes = _advantages(mdp, values)
    residual, settled = largest_residual(gains, sizes, values, tolerance)
    if by_sweeps_alone and settled and residual * effective_horizon(mdp) <= ACCURACY * scale_of(values):
        return values, np.add(gains, values[:, None], out=gains), "modified policy iteration"
    values, action_values, _ = certified_optimum(mdp, values, gains.argmax(axis=1))
    return values, action_values, "modified policy iteration, then policy iteration"


@kernel
def _mean_rewards(rewards: Floats, policy: Floats) -> tuple[Floats, float]:
    """Those of each state, and their mean size."""
    means, size = np.zeros(len(policy)), 0.0
    for state in range(len(policy)):
        for action in range(policy.shape[1]):
            means[state] += policy[state, action] * rewards[state, action]
        size += abs(means[state]) / len(policy)
    return means, size


def _low_rank_values(
    features: Floats, hubs: Floats, rewards: Floats, policy: Floats, mean_rewards: Floats, gamma: float
) -> tuple[Floats, Floats, float]:
    """V by Woodbury's identity, and what `_to_action_values` makes of it.

    `features` has a row for each state, or one for each pair. The algebra is NumPy's, as it takes seconds to compile.
    """
    draws = _hub_chances(features, policy, len(hubs), gamma)
    if len(hubs) < len(policy):
        values = mean_rewards + draws.dot(_fixed_point(hubs.dot(draws), hubs.dot(mean_rewards)))
    else:
        values = _fixed_point(draws.dot(hubs), mean_rewards)
    gains = features.dot(hubs.dot(values).reshape(features.shape[1], -1)).reshape(policy.shape)
    return values, gains, _from_next_values(gains, rewards, policy, values, features.shape[1], gamma)


def _fixed_point(matrix: Floats, right: Floats) -> Floats:
    """The x with `x = right + matrix @ x`. It overwrites the matrix."""
    from scipy.linalg import lapack

    matrix.ravel()[:: len(matrix) + 1] -= 1
    return lapack.dgesv(matrix, -right)[2]


@kernel
def _hub_chances(features: Floats, policy: Floats, n_hubs: int, gamma: float) -> Floats:
    """The discounted chance that the policy's step from each state goes through each hub."""
    n_states, n_actions = policy.shape
    draws, by_pair = np.zeros((n_states, n_hubs)), len(features) > n_states
    for state in range(n_states):
        for factor in range(features.shape[1]):
            for action in range(n_actions):
                row, hub = (state * n_actions + action, factor) if by_pair else (state, factor * n_actions + action)
                draws[state, hub] += gamma * features[row, factor] * policy[state, action]
    return draws


@kernel
def _from_next_values(gains: Floats, rewards: Floats, policy: Floats, values: Floats, dim: int, gamma: float) -> float:
    """`_to_action_values` for `gains` that hold each pair's next value. Each term of a sum may cost a rounding."""
    sizes, largest = np.zeros(policy.shape), 0.0
    for value in values:
        largest = max(largest, abs(value))
    size = (3 + (len(values) + dim) * UNIT / ROUNDING) * largest
    for state in range(len(values)):
        for action in range(policy.shape[1]):
            gains[state, action] = rewards[state, action] + gamma * gains[state, action] - values[state]
            sizes[state, action] = abs(rewards[state, action]) + size
    return _to_action_values(gains, sizes, policy, values)


@kernel
def _to_action_values(gains: Floats, sizes: Floats, policy: Floats, values: Floats) -> float:
    """Add V to the advantages. Returns a bound on the policy's residual, relative to `max(1, |V|_inf)`."""
    largest, scale = 0.0, 1.0
    for state in range(len(values)):
        residual = size = 0.0
        for action in range(policy.shape[1]):
            residual += policy[state, action] * gains[state, action]
            size += policy[state, action] * sizes[state, action]
            gains[state, action] += values[state]
        largest = max(largest, abs(residual) + (ROUNDING + policy.shape[1] * UNIT) * size)
        scale = max(scale, abs(values[state]))
    return largest / scale
