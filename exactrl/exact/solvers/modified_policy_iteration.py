"""A fast estimate of a sparse model's optimal values, by modified policy iteration.

Nothing here is trusted. A solver checks the estimate, and goes on with policy iteration if it falls short.
"""

import math

import numpy as np

from exactrl.arrays import Bools, Floats, Ints
from exactrl.exact.accuracy import UNIT, advantages
from exactrl.exact.graphs import Arrivals
from exactrl.exact.linalg.gth import Chain, eliminate, substitute
from exactrl.exact.linalg.policy_system import PolicySystem
from exactrl.exact.linalg.relaxation import full_rows, pulls_of, relax_rows, spreads_fast
from exactrl.exact.solvers import gauss_seidel
from exactrl.exact.solvers.dense_iteration import dense_iteration
from exactrl.exact.solvers.gauss_seidel import Rows, Sweeper
from exactrl.exact.solvers.policy_iteration import deterministic
from exactrl.jit import kernel
from exactrl.mdp import MDP

FINEST = 24 * UNIT  # the least tolerance that sweeps can meet
_SMALL = 64  # states, up to which elimination beats sweeps whatever the model
_SWEEPS_A_ROUND = 12
_ROUNDS, _LATER_ROUNDS = 60, 15  # before the first evaluation by Krylov steps, and between two
_EVALUATIONS = 200  # before plain policy iteration takes over


@np.errstate(over="ignore", invalid="ignore")  # the check reports an overflow
def modified_policy_iteration(mdp: MDP, tolerance: float) -> tuple[Floats, bool]:
    """Values whose Bellman residual should be within `tolerance` of each state's own, for gamma below 1.

    Also whether sweeps alone got there. If not, some errors fade slowly, and can be far larger than their residual.
    """
    if mdp.n_states > _SMALL and _may_forget_soon(mdp):
        dense = full_rows(mdp)
        values = _relaxed_iteration(mdp, tolerance) if dense is None else dense_iteration(mdp, dense, tolerance)
        if values is not None:
            return values, True
    # From below, values only rise, so a sweep carries good news along a whole path.
    lowest = min(np.maximum.reduce(list(mdp.rewards.T)).min(), 0) / (1 - mdp.gamma)
    outwards = OutwardIteration(mdp, np.arange(mdp.n_states) == mdp.rewards.argmax() // mdp.n_actions)
    values = np.where(mdp.terminal, 0.0, lowest)
    for evaluations in range(_EVALUATIONS):
        values, actions, done = outwards.run(values, tolerance, _LATER_ROUNDS if evaluations else _ROUNDS)
        if done:
            break
        residual = advantages(mdp, mdp.rewards, values).gains[np.arange(mdp.n_states), actions]
        values += PolicySystem(mdp, deterministic(mdp, actions)).solver.solve(residual, precision=1e-4)
    return values, evaluations == 0


class OutwardIteration:
    """Sweeps that move outwards from the `sources`. Where elimination is cheap, as on a chain, it replaces them."""

    def __init__(self, mdp: MDP, sources: Bools) -> None:
        reached = Arrivals(mdp).search(sources)[1]
        others = np.ones(mdp.n_states, bool)
        others[reached] = False
        self._order = np.concatenate([np.flatnonzero(others)[::-1], reached])
        self._places = np.empty(mdp.n_states, np.int32)
        self._places[self._order] = np.arange(mdp.n_states)
        rows, self._leaks = gauss_seidel.reordered(mdp, self._order, self._places)
        self._sweeper = Sweeper(rows, 1.0, mdp.n_states)
        self._is_dense = mdp.n_states > _SMALL and mdp.transitions.size > mdp.rewards.size * mdp.n_states / 4
        self._eliminating = mdp.gamma < 1  # at gamma 1, a greedy policy need not end

    def run(self, values: Floats, tolerance: float, rounds: int = _ROUNDS) -> tuple[Floats, Ints, bool]:
        """Better values, the actions that they suggest, and whether sweeps have no more to offer."""
        values = values[self._order]
        if self._is_dense:  # news spreads in one sweep, and Krylov steps remove the slow error that is left
            rounds = min(rounds, 2)
        for _ in range(rounds + len(values)):
            first, end, switched = self._sweeper.improve(values, tolerance)
            if first >= end or not rounds:
                break
            rows = self._sweeper.own_rows()
            if (solved := self._eliminated(rows)) is not None:
                values = solved
                if not switched + self._sweeper.improve(values, tolerance, backwards=True).switched:
                    break
                continue
            rounds -= 1
            gauss_seidel.sweep(rows, values, first, end, _SWEEPS_A_ROUND)
        return values[self._places], self._sweeper.actions[self._places], first >= end or rounds > 0

    def _eliminated(self, rows: Rows) -> Floats | None:
        if not self._eliminating:
            return None
        leaks = self._leaks[np.arange(len(self._leaks)), self._sweeper.actions]
        factors = eliminate(Chain(*rows[:3], leaks), effort=8)
        self._eliminating = factors is not None
        return factors and substitute(factors, rows.rewards)


def _relaxed_iteration(mdp: MDP, tolerance: float) -> Floats | None:
    """For a model that soon forgets where it began, or None once that proves false."""
    sweeper = Sweeper(gauss_seidel.rows_of(mdp), mdp.gamma, mdp.n_states)
    values, drift, stalls, finished = np.zeros(mdp.n_states), np.inf, 0, False
    for _ in range(_ROUNDS):
        before = values.copy()
        first, end, switched = sweeper.improve(values, tolerance, drift)
        if finished and first >= end:
            return values
        # Evaluate only as well as the policy deserves, judging by how much of it has just changed.
        reduction, rows = min(0.3 * switched / mdp.n_states, 0.1), sweeper.own_rows()
        if drift == np.inf or reduction > 0.02 or stalls:
            pulls = pulls_of(*rows[:3])
        enough = reduction * _span(values, before)
        offset = relax_rows(*rows[:3], pulls, rows.rewards, values, enough, tolerance / 4)
        if math.isnan(offset):
            if (stalls := stalls + 1) > 2:
                break
        else:
            values += offset / (1 - mdp.gamma)
        finished, drift = not (enough or math.isnan(offset)), _span(values, before)
    return None


@kernel
def _span(values: Floats, before: Floats) -> float:
    return float(np.ptp(values - before))


def _may_forget_soon(mdp: MDP) -> bool:
    """Certain steps lead round a cycle, so that only a strong discount makes such a model forget."""
    return not (mdp.terminal.any() or (mdp.transitions.certain and mdp.gamma > 0.9)) and spreads_fast(mdp)
