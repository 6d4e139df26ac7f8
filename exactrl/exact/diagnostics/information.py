"""The entropy of a policy, and its KL divergence from the maximum-entropy optimal policy. Both are in nats."""

import math
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from exactrl import checks
from exactrl.arrays import Floats
from exactrl.exact.diagnostics.occupancy import read_start, visitation, visited_states
from exactrl.exact.policies import Policy, read_policy, require_model
from exactrl.exact.solution import solve
from exactrl.mdp import MDP

# A learning curve asks about one model many times.
_references: WeakKeyDictionary[MDP, tuple[Floats, Floats]] = WeakKeyDictionary()


def entropy(mdp: MDP, policy: Policy | None = None, *, logits: ArrayLike | None = None, start: Any = None) -> float:
    """The entropy of a policy's actions in nats, averaged over the `visitation` of the policy that `solve` gives.

    So all policies are judged on the same states. The arguments are those of `kl_from_optimal`.
    """
    logs = log_policy(mdp, policy, logits)
    _, weights = _reference(mdp, start)
    terms = np.exp(logs)
    np.multiply(terms, logs, out=terms, where=terms > 0)
    return 0.0 - float(weights @ terms.sum(axis=1))


def kl_from_optimal(
    mdp: MDP, policy: Policy | None = None, *, logits: ArrayLike | None = None, start: Any = None
) -> float:
    """`KL(optimal, policy)` in nats, averaged over the `visitation` of the optimal policy that `solve` gives.

    It is infinite only if an optimal action has probability 0 in a state that the optimal policy visits.

    Args:
        mdp: The model.
        policy: A policy in any form that `evaluate` takes.
        logits: The `(S, A)` logits or log-probabilities, in place of `policy`. Use these for a softmax policy, whose
            probabilities may underflow to 0. The logits of unavailable actions are left out of the softmax.
        start: The start state, a distribution, or a dict of chances. By default it is the model's own start.
    """
    logs = log_policy(mdp, policy, logits)
    optimal, weights = _reference(mdp, start)
    divergences = kl_by_state(optimal, logs)
    infinite = np.isinf(divergences)
    if infinite.any() and visited_states(mdp, optimal, read_start(mdp, start) > 0)[infinite].any():
        return math.inf
    return float(weights[~infinite] @ divergences[~infinite])


def kl_by_state(reference: Floats, logs: Floats) -> Floats:
    """The KL divergence from each row of probabilities in `reference` to that row of log-probabilities."""
    support = reference > 0
    terms = np.log(reference, out=np.zeros(reference.shape), where=support)
    np.subtract(terms, logs, out=terms, where=support)
    terms *= reference
    return np.maximum(terms.sum(axis=1), 0.0)


def log_policy(mdp: MDP, policy: Policy | None, logits: ArrayLike | None) -> Floats:
    """Checked log-probabilities, from whichever of the two is given."""
    if policy is not None and logits is None:
        with np.errstate(divide="ignore"):
            return np.log(read_policy(mdp, policy))
    if policy is not None or logits is None:
        raise TypeError("give either policy or logits")
    table = checks.floats("logits", logits)
    if table.shape != require_model(mdp).rewards.shape:
        raise ValueError(f"logits must have shape {mdp.rewards.shape}, a row for each state, got {table.shape}")
    table = np.where(mdp.available, table, -np.inf)
    ignored = mdp.ends & ~np.isfinite(table.max(axis=1))
    table[ignored] = np.where(mdp.available[ignored], 0.0, -np.inf)
    largest = table.max(axis=1, keepdims=True)
    if (wrong := np.flatnonzero(~np.isfinite(largest))).size:
        raise ValueError(f"the logits of state {wrong[0]} must include a finite, available one, and no NaN or +inf")
    table -= largest  # in place, here and above: under a long horizon a table is large
    table -= np.logaddexp.reduce(table, axis=1, keepdims=True)
    return table


def _reference(mdp: MDP, start: Any) -> tuple[Floats, Floats]:
    """The maximum-entropy optimal policy, and its visitation from `start`."""
    if mdp not in _references:
        optimal = solve(mdp).policy
        _references[mdp] = optimal, visitation(mdp, optimal)
    optimal, weights = _references[mdp]
    return optimal, weights if start is None else visitation(mdp, optimal, start)
