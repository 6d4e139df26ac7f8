"""The diameter: how long the quickest policy takes to go from one state to another."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from exactrl.arrays import Ints
from exactrl.exact.accuracy import ACCURACY
from exactrl.exact.diagnostics.mixing import is_irreducible
from exactrl.exact.policies import uniform_policy
from exactrl.exact.solution import solve
from exactrl.mdp import MDP
from exactrl.mdp.transitions import Transitions, listed

MAX_SPARSE_STATES, MAX_LOW_RANK_STATES = 4000, 1500

_TARGETS_A_BLOCK = 32
_SWEEPS, _SWEEPS_A_SOLVE = 400, 50
_ROUNDING = 1e-11  # of a rise, after that many sweeps


def diameter(mdp: MDP) -> float:
    """The longest expected journey from one state to another, when each journey uses the quickest policy.

    It is infinite if some state cannot reach another, as in any model with a terminal state.

    Raises:
        ValueError: If it is finite and the model has over 4,000 states, or over 1,500 for a low-rank model.
    """
    if not is_irreducible(mdp, uniform_policy(mdp)):
        return math.inf
    if mdp.n_states > (limit := MAX_SPARSE_STATES if mdp.transitions.is_sparse else MAX_LOW_RANK_STATES):
        raise ValueError(f"the diameter needs all pairs of states, so the limit is {limit:,} states")
    entries = cache(lambda: listed(mdp.transitions))  # the bounds may spare every solve

    def longest_to(target: int) -> float:
        ends = np.arange(mdp.n_states) == target
        journey = MDP(entries(), np.full(mdp.rewards.shape, -1.0), initial=ends.argmin(), terminal=ends)
        return -float(solve(journey).V.min())

    longest = 0.0
    for targets in np.array_split(np.arange(mdp.n_states), math.ceil(mdp.n_states / _TARGETS_A_BLOCK)):
        longest = _longer(mdp.transitions, targets, longest, longest_to)
    return longest


def _longer(transitions: Transitions, targets: Ints, longest: float, longest_to: Callable[[int], float]) -> float:
    """The longest journey to any of `targets`, or `longest`. Bounds from value iteration spare most of them a solve.

    Its iterates T rise from 0 to the true times. If a sweep adds at most `rise`, those are at most `T / (1 - rise)`.
    """
    times = np.zeros((transitions.n_states, len(targets)))
    for sweep in range(1, _SWEEPS + 1):
        later = 1 + transitions.expect(times).min(axis=1)
        later[targets, np.arange(len(targets))] = 0
        room = 1 - (later - times).max(axis=0) - _ROUNDING
        at_most = np.divide(times.max(axis=0), room, out=np.full(len(targets), np.inf), where=room > 0)
        longest = max(longest, float(later.max()))
        if sweep % _SWEEPS_A_SOLVE == 0:
            longest, at_most[at_most.argmax()] = max(longest, longest_to(targets[at_most.argmax()])), 0
        undecided = at_most > longest * (1 + ACCURACY / 2)
        if not undecided.any():
            return longest
        targets, times = targets[undecided], np.compress(undecided, later, axis=1)
    return max(longest, *map(longest_to, targets))
