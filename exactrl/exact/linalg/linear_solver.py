"""An approximate inverse of `I - gamma P_pi`, by the cheapest method that the model's structure allows."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np

from exactrl import checks
from exactrl.arrays import Bools, Floats, Ints, Sparse
from exactrl.exact.accuracy import TINY
from exactrl.exact.linalg.gth import Chain, Factors, chain_of, eliminate, substitute
from exactrl.mdp import MDP
from exactrl.mdp.transitions import LowRankTransitions, listed

Preconditioner: TypeAlias = Callable[[Floats, bool], Floats]  # takes the right-hand side, and whether to transpose
Methods: TypeAlias = Iterator[tuple[Preconditioner, bool]]  # by rising cost; each with whether it is exact

_SMALL_RANK = 128  # up to here, the direct low-rank solution costs no more than Krylov steps
_WORTH_DENSE = 10_000  # entries
_BLOCK = 1 << 20  # entries of a temporary array
_ELIMINATIONS = ((20, 0.0), (100, 1e-2), (400, 1e-3), (2000, 1e-4), (10_000, 0.0))  # effort, and what is negligible


class LinearSolver:
    """Solves the system to several digits, which refinement multiplies. `idle` states are left out, and get 0."""

    def __init__(self, mdp: MDP, policy: Floats, idle: Bools) -> None:
        self._policy, self._idle, transitions = policy, idle, mdp.transitions
        self._chain: Chain | None = None
        self._low_rank: LowRankTransitions | None = None
        if isinstance(transitions, LowRankTransitions):
            share = mdp.gamma * transitions.residual_weight
            if transitions.residual is not None:
                self._chain = chain_of(transitions.residual, policy, share, idle)
            self._low_rank = replace(transitions, residual=None, residual_weight=0.0)
            self._policy = (mdp.gamma - share) * policy * ~idle[:, None]
            self._methods = _low_rank_methods(self._low_rank, self._policy, self._chain)
        else:
            self._chain = chain_of(listed(transitions), policy, mdp.gamma, idle)
            self._methods = _sparse_methods(self._chain)
        self._preconditioner, self._direct = next(self._methods)

    def solve(self, right: Floats, transposed: bool = False, precision: float = 1e-8) -> Floats:
        """`(I - gamma P_pi)^-1 right`, or the same with the transpose. Krylov steps stop at a relative `precision`."""
        right, solution = np.where(self._idle, 0.0, right), np.zeros(len(right))
        size = np.abs(right).max()
        if size < TINY:
            return solution
        while not self._direct:
            solution, converged = self._iterate(right / size, solution, transposed, precision)
            if converged or (stronger := next(self._methods, None)) is None:
                return np.where(self._idle, 0.0, solution * size)
            self._preconditioner, self._direct = stronger
        return np.where(self._idle, 0.0, self._preconditioner(right, transposed))

    @property
    def subtracts_nothing(self) -> bool:
        """Whether `solve` is now a full elimination, which gives each entry to nearly its last digit."""
        return self._direct and self._low_rank is None

    def times(self, vector: Floats, transposed: bool) -> Floats:
        """`(I - gamma P_pi) vector`, or the same with the transpose."""
        product = vector
        if self._chain is not None:
            product = product - (self._matrix.T if transposed else self._matrix) @ vector
        if self._low_rank is not None and transposed:
            product = product - self._low_rank.push(vector[:, None] * self._policy)
        elif self._low_rank is not None:
            product = product - np.einsum("sa,sa->s", self._policy, self._low_rank.expect(vector))
        return product

    @cached_property
    def _matrix(self) -> Any:
        assert self._chain is not None
        is_full = len(self._chain.weights) > len(self._idle) ** 2 / 2 > _WORTH_DENSE
        return _with_repeats(self._chain).toarray() if is_full else _as_matrix(self._chain)

    def _iterate(self, right: Floats, guess: Floats, transposed: bool, precision: float) -> tuple[Floats, bool]:
        """Krylov steps, for as long as they make good progress, and whether they got there."""
        from scipy.sparse.linalg import LinearOperator, gcrotmk

        shape, goal = (len(right), len(right)), precision * np.linalg.norm(right)
        system = LinearOperator(shape, lambda vector: self.times(vector, transposed), dtype=np.float64)
        rough = LinearOperator(shape, lambda vector: self._preconditioner(vector, transposed), dtype=np.float64)
        recycled: list[Any] = []
        miss = np.linalg.norm(right - system @ guess)
        while miss > goal:
            found, _ = gcrotmk(system, right, guess, rtol=precision, maxiter=2, M=rough, m=10, k=6, CU=recycled)
            previous, miss = miss, np.linalg.norm(right - system @ found)
            guess = found if miss < previous else guess
            if not miss < previous / 8:
                break
        return guess, bool(miss <= goal)


def _as_matrix(chain: Chain) -> Sparse:
    matrix = _with_repeats(chain).copy()
    matrix.sum_duplicates()
    return matrix


def _with_repeats(chain: Chain) -> Sparse:
    from scipy.sparse import csr_array

    arrays = chain.weights, chain.columns.view(np.int32), chain.starts.view(np.int32)
    return csr_array(arrays, shape=(len(chain.leaks), len(chain.leaks)))


def _sparse_methods(chain: Chain) -> Methods:
    """Small and banded models are eliminated at once, and those that mix fast need only Krylov steps."""
    if factors := eliminate(chain, _ELIMINATIONS[0][0]):
        yield partial(substitute, factors), True
    yield _unchanged, False

    from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee

    matrix = _as_matrix(chain)
    # A narrow band keeps the factors sparse, and so does putting upstream components first. SciPy numbers them last.
    order = reverse_cuthill_mckee(matrix)
    order = order[np.argsort(-connected_components(matrix, connection="strong")[1][order], kind="stable")]
    matrix = matrix[order][:, order]
    chain = Chain(matrix.indptr.astype(np.uint32), matrix.indices.astype(np.uint32), matrix.data, chain.leaks[order])
    for effort, negligible in _ELIMINATIONS:
        if factors := eliminate(chain, effort, negligible):
            yield partial(_solve_in_order, factors, order), negligible == 0


def _low_rank_methods(transitions: LowRankTransitions, weights: Floats, residual: Chain | None) -> Methods:
    """Woodbury's identity, in which a step is a draw of a row of mu, and then a draw from that row."""
    from scipy.linalg import lu_factor, lu_solve

    mu = transitions.hubs
    rank = len(mu)
    if rank > _SMALL_RANK:
        yield _unchanged, False
    checks.size("the linear system of this slowly mixing low-rank model", rank**2)
    core, step = np.eye(rank), max(_BLOCK // rank, 1)
    for block in (slice(first, first + step) for first in range(0, len(weights), step)):
        core -= mu[:, block] @ transitions.hub_chances(weights, block).T
    factors = lu_factor(core, check_finite=False)

    def solve(right: Floats, transposed: bool) -> Floats:
        if transposed:
            return right + lu_solve(factors, transitions.to_hubs(right[:, None] * weights), 1, False, False) @ mu
        coefficients = lu_solve(factors, mu @ right, check_finite=False)
        return right + np.einsum("sa,sa->s", weights, transitions.from_hubs(coefficients))

    if residual is None:
        yield solve, True
    else:
        for sparse, _ in _sparse_methods(residual):
            yield partial(_solve_in_turn, sparse, solve), False


def _unchanged(right: Floats, transposed: bool) -> Floats:
    return right


def _solve_in_order(factors: Factors, order: Ints, right: Floats, transposed: bool) -> Floats:
    solution = np.empty(len(right))
    solution[order] = substitute(factors, right[order], transposed)
    return solution


def _solve_in_turn(first: Preconditioner, second: Preconditioner, right: Floats, transposed: bool) -> Floats:
    return second(first(right, transposed), transposed)
