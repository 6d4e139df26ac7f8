"""The Markov chain that a policy makes of a continuing task: its classes, its stationary distribution, its mixing."""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from exactrl import checks
from exactrl.arrays import Bools, Floats, Ints, Sparse
from exactrl.exact.criterion import variant
from exactrl.exact.diagnostics.occupancy import read_start
from exactrl.exact.graphs import closed_classes, reachable
from exactrl.exact.linalg.policy_system import PolicySystem
from exactrl.exact.policies import Policy, read_policy
from exactrl.mdp import MDP
from exactrl.mdp.transitions import LowRankTransitions, SparseTransitions, listed

MAX_MIXING_STATES = 2000

_MAX_SQUARINGS = 40
_MOST_ELIMINATED = 1000  # states of a sparse chain: elimination takes a second for so many
_SETTLING_STEPS = 100
_LONGEST_RETURN = 1e250  # a state that takes longer could have a large share, and be reached only by an underflow
_ROUNDING = 1e-14  # a distance of exactly epsilon is enough


def is_irreducible(mdp: MDP, policy: Policy) -> bool:
    """Whether `policy` can lead from every state to every other, with however small a probability.

    It is false for a model with a terminal state.
    """
    table = read_policy(mdp, policy)
    if mdp.terminal.any():
        return False
    recurrent = _closed_class(_graph(mdp, table))
    return recurrent is not None and bool(recurrent[: mdp.n_states].all())


def period(mdp: MDP, policy: Policy) -> int:
    """The period of the states that `policy` keeps visiting. A period of 1 means that its chain is aperiodic.

    Raises:
        ValueError: If the model has terminal states, or the chain has several closed classes.
    """
    graph = _graph(mdp, read_policy(mdp, policy))
    if (recurrent := _closed_class(graph)) is None:
        raise ValueError("the policy's chain has several closed classes, so its period depends on the start")
    return _period(graph, recurrent)


def stationary_distribution(mdp: MDP, policy: Policy, start: Any = None) -> Floats:
    """The share of time that a policy spends in each state in the long run, on average over its runs.

    Even tiny shares keep their digits for an exactly low-rank model, and for up to 1,000 recurrent states of any other.
    Beyond that, the result has the accuracy of `occupancy`. The start matters only if there are several closed classes.

    Args:
        mdp: The model.
        policy: A policy in any form that `evaluate` takes.
        start: The start state, a distribution, or a dict of chances. By default it is the model's own start.

    Raises:
        ValueError: If the model has terminal states, or a large chain mixes too slowly for that accuracy.
    """
    table, starts = read_policy(mdp, policy), read_start(mdp, start)
    nodes = _reached_classes(mdp, table, starts)
    classes = nodes[: mdp.n_states]
    recurrent, sizes = classes >= 0, np.bincount(classes[classes >= 0])
    shares = recurrent.astype(np.float64)
    for label in np.flatnonzero(sizes > 1):
        shares[classes == label] = _within_class(mdp, table, nodes == label)[classes == label]
    if np.count_nonzero(sizes) > 1:
        on_the_way = PolicySystem(variant(mdp, gamma=1.0, ends=recurrent), table).visits(starts)
        arriving = starts + mdp.transitions.push(on_the_way[:, None] * table)
        shares[recurrent] *= np.bincount(classes[recurrent], arriving[recurrent])[classes[recurrent]]
    return shares


def mixing_time(mdp: MDP, policy: Policy, epsilon: float = 0.25) -> float:
    """The fewest steps that bring the chain from any start to within `epsilon` of its stationary distribution.

    It is infinite if the chain is periodic or has several closed classes.

    Args:
        mdp: The model.
        policy: A policy in any form that `evaluate` takes.
        epsilon: The distance in total variation, from 1e-9 to 0.49.

    Raises:
        ValueError: If the model has terminal states or over 2,000 states, or the answer is over `2 ** 40`.
    """
    table, epsilon = read_policy(mdp, policy), checks.number("epsilon", epsilon, 1e-9, 0.49)
    graph = _graph(mdp, table)
    recurrent = _closed_class(graph)
    if recurrent is None or _period(graph, recurrent) > 1:
        return math.inf
    if mdp.n_states > MAX_MIXING_STATES:
        raise ValueError(f"the mixing time needs all pairs of states, so the limit is {MAX_MIXING_STATES:,} states")
    limit = stationary_distribution(mdp, table)

    def mixed(power: Floats) -> bool:
        return bool(np.abs(power - limit).sum(axis=1).max() <= 2 * epsilon + _ROUNDING)

    # The distance never rises: double the time until it is enough, and then find the last that is not, bit by bit.
    powers = [mdp.transitions.chain(table, np.ones(mdp.n_states, bool))]
    while not mixed(powers[-1]):
        if len(powers) > _MAX_SQUARINGS:
            raise ValueError(f"the mixing time is finite, but beyond the {2**_MAX_SQUARINGS:.1e} steps that are tried")
        square = powers[-1] @ powers[-1]
        powers.append(square / square.sum(axis=1, keepdims=True))
    steps, reached = 0, np.eye(mdp.n_states)
    if mixed(reached):
        return 0.0
    for bit in reversed(range(len(powers) - 1)):
        if not mixed(later := reached @ powers[bit]):
            steps, reached = steps + 2**bit, later
    return steps + 1.0


def recurrent_states(mdp: MDP, policy: Floats) -> Bools:
    """The states whose stationary share is above 0, for a checked `policy`."""
    return _reached_classes(mdp, policy, mdp.initial)[: mdp.n_states] >= 0


def _reached_classes(mdp: MDP, policy: Floats, starts: Floats) -> Ints:
    """The `closed_classes` of the states and hubs, less those that `starts` cannot reach."""
    classes = closed_classes(_graph(mdp, policy))
    if classes.max() > 0:
        classes[~np.isin(classes, classes[: mdp.n_states][reachable(mdp, policy > 0, starts > 0)])] = -1
    return classes


def _within_class(mdp: MDP, policy: Floats, nodes: Bools) -> Floats:
    """The stationary distribution of the closed class that has these states and hubs."""
    transitions, (recurrent, hubs) = mdp.transitions, np.split(nodes, [mdp.n_states])
    if isinstance(transitions, LowRankTransitions):
        if 0 < hubs.sum() < recurrent.sum():
            return _through_hubs(transitions, policy, hubs)
        if transitions.residual is not None and not hubs.any():  # it takes every step
            transitions = transitions.residual
    if recurrent.sum() > _MOST_ELIMINATED and not hubs.any():
        return _between_returns(listed(transitions), policy, recurrent)
    shares = np.zeros(mdp.n_states)
    shares[recurrent] = _eliminate(transitions.chain(policy, recurrent))
    return shares


def _graph(mdp: MDP, policy: Floats) -> Sparse:
    if mdp.terminal.any():
        raise ValueError("this model's episodes end, so no policy has a long run: see `visitation`")
    return mdp.transitions.graph(policy > 0)


def _closed_class(graph: Sparse) -> Bools | None:
    """The nodes of the class that no edge leaves. None if there are several such classes."""
    classes = closed_classes(graph)
    return classes == 0 if classes.max() == 0 else None


def _period(graph: Sparse, recurrent: Bools) -> int:
    """Every cycle's length is a sum of the amounts by which its edges miss the shortest paths."""
    from scipy.sparse.csgraph import dijkstra

    distances = dijkstra(graph, indices=[int(recurrent.argmax())])[0]
    sources = np.repeat(distances, np.diff(graph.indptr))
    inside = np.isfinite(sources)
    detours = sources[inside] + graph.data[inside] - distances[graph.indices[inside]]
    return int(np.gcd.reduce(np.flatnonzero(np.bincount(detours.astype(np.int64))))) // 2


def _eliminate(chain: Floats) -> Floats:
    """The stationary distribution of an irreducible chain, each share with a small relative error.

    A chance that underflows may be the only way to half of the mass, so then the work is redone in logarithms.
    """
    try:
        with np.errstate(under="raise", over="raise"):
            shares = _relative_shares(chain.copy(), np.add, np.multiply, np.divide)
            return shares / shares.sum()
    except FloatingPointError:
        with np.errstate(divide="ignore"):
            logs = _relative_shares(np.log(chain), np.logaddexp, np.add, np.subtract)
        shares = np.exp(logs - logs.max())
        return shares / shares.sum()


def _relative_shares(chain: Floats, plus: np.ufunc, times: np.ufunc, over: np.ufunc) -> Floats:
    """The method of Grassmann, Taksar and Heyman, in the given arithmetic. It never subtracts, and uses up `chain`."""
    zero, exits, shares = plus.identity, np.empty(len(chain)), np.full(len(chain), float(times.identity))
    for last in range(len(chain) - 1, 0, -1):
        exits[last] = plus.reduce(chain[last, :last])
        if exits[last] == zero:
            raise ValueError("the policy's chain is held together only by probabilities that underflow")
        first = (chain[:last, last] != zero).argmax()
        detours = times.outer(chain[first:last, last], over(chain[last, :last], exits[last]))
        plus(chain[first:last, :last], detours, out=chain[first:last, :last])
    for last in range(1, len(chain)):
        shares[last] = over(plus.reduce(times(shares[:last], chain[:last, last])), exits[last])
    return shares


def _through_hubs(transitions: LowRankTransitions, policy: Floats, hubs: Bools) -> Floats:
    """The stationary distribution, from that of the small chain of the rows of `mu` that steps are drawn from."""
    leaving = transitions.hubs[hubs]
    if transitions.residual is not None:
        # Between two draws from `mu`, the residual steps make a discounted walk.
        walk = PolicySystem(MDP(transitions.residual, 0 * policy, gamma=transitions.residual_weight), policy)
        leaving = (1 - transitions.residual_weight) * np.array([walk.visits(row) for row in leaving])
    if transitions.by_pair:
        among_hubs = leaving @ transitions.hub_chances(policy, slice(None)).T
    else:  # an action at a time, which takes less memory
        among_hubs = np.stack([leaving @ (transitions.features * action[:, None]) for action in policy.T], axis=2)
    return _eliminate(among_hubs.reshape(len(leaving), -1)[:, hubs]) @ leaving


def _between_returns(transitions: SparseTransitions, policy: Floats, recurrent: Bools) -> Floats:
    """The stationary distribution, as the visits between two returns to a state that is visited often."""
    shares = recurrent / recurrent.sum()
    for _ in range(_SETTLING_STEPS):
        shares = (shares + transitions.push(shares[:, None] * policy)) / 2
    anchor = np.arange(len(shares)) == shares.argmax()
    excursion = MDP(transitions, 0 * policy, initial=anchor.argmin(), terminal=anchor)
    with suppress(ValueError):  # the solver's reasons speak of rewards and discounts
        system = PolicySystem(excursion, policy)
        visits = anchor + system.visits(transitions.push(anchor[:, None] * policy))
        if system.solver.solve(np.ones(len(shares)))[recurrent].max() < _LONGEST_RETURN:
            return visits / visits.sum()
    raise ValueError(f"the chain mixes too slowly for the stationary distribution of over {_MOST_ELIMINATED:,} states")
