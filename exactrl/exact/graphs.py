"""Which states can reach which, however unlikely that is: searches, closed classes and end components."""

from typing import Any

import numpy as np

from exactrl.arrays import Bools, Floats, Ints, Sparse
from exactrl.jit import kernel
from exactrl.mdp import MDP
from exactrl.mdp.transitions import listed


class Arrivals:
    """For each state, the pairs that can lead to it."""

    def __init__(self, mdp: MDP) -> None:
        self._transitions, self._everything = listed(mdp.transitions), np.ones(mdp.rewards.shape, bool)
        columns = self._transitions.to_sparse().tocsc()
        self._arrays: tuple[Any, Any] = columns.indptr.astype(np.uint32), columns.indices.astype(np.uint32)

    def search(self, targets: Bools, allowed: Bools | None = None) -> tuple[Floats, Ints]:
        """The fewest `allowed` steps from each state to `targets`, and the states that have a way, nearest first."""
        steps, queue = np.where(targets, 0.0, np.inf), np.argsort(~targets, kind="stable")
        allowed = self._everything if allowed is None else allowed & self._everything
        return steps, queue[: _search(*self._arrays, allowed, steps, queue, int(targets.sum()))]

    def leading_to(self, targets: Bools, allowed: Bools | None = None) -> Bools:
        """The states from which `allowed` actions may reach `targets`."""
        return self.search(targets, allowed)[0] < np.inf if targets.any() else targets

    def surely_reaching(self, targets: Bools) -> Bools:
        """The pairs after which `targets` can still be reached with probability 1, and those of the targets."""
        safe, hopeful = self._everything.copy(), self.leading_to(targets)
        while safe[~hopeful].any():
            safe[~hopeful] = False
            self.drop_dead_ends(safe, targets)
            hopeful = self.leading_to(targets, safe)
        return safe

    def drop_dead_ends(self, inside: Bools, spared: Bools) -> None:
        """Take out of `inside` each pair that can lead to another state with no way on, unless that is `spared`."""
        starts, successors, _ = self._transitions.unsigned
        states = np.arange(len(inside))[:, None]
        moves = (np.diff(starts) > 1).reshape(inside.shape) | (successors[starts[:-1]].reshape(inside.shape) != states)
        ways_on, kept = (inside & moves).sum(axis=1) + spared * inside.size, inside[spared]
        _drop_dead_ends(*self._arrays, inside, ways_on, np.argsort(ways_on))
        inside[spared] = kept


def may_end(mdp: MDP) -> Bools:
    """The pairs that may end an episode at once. Where every state has one, they spare a search."""
    return (mdp.transitions.expect(mdp.ends.astype(np.float64)) > 0) | mdp.ends[:, None]


def end_components(mdp: MDP, allowed: Bools) -> tuple[Bools, Ints]:
    """The `allowed` actions that can be taken again and again for ever, and a label for each state's component.

    These are the maximal end components of de Alfaro's "Formal Verification of Probabilistic Systems".
    """
    from scipy.sparse.csgraph import connected_components

    if not (inside := allowed & ~may_end(mdp)).any():
        return inside, np.arange(mdp.n_states)
    transitions, arrivals = listed(mdp.transitions), Arrivals(mdp)
    rows = transitions.rows()
    sources = rows // mdp.n_actions
    while True:
        arrivals.drop_dead_ends(inside, np.zeros(mdp.n_states, bool))
        _, labels = connected_components(transitions.graph(inside), connection="strong")
        leaving = rows[labels[transitions.successors] != labels[sources]]
        if not inside.flat[leaving].any():
            return inside, labels
        inside.flat[leaving] = False


def reachable(mdp: MDP, taken: Bools, starts: Bools, backwards: bool = False) -> Bools:
    """The states to which the pairs `taken` can lead from `starts`, or `backwards`, from which they can lead there."""
    from scipy.sparse.csgraph import dijkstra

    graph = mdp.transitions.graph(taken)
    distances = dijkstra(graph.T if backwards else graph, indices=np.flatnonzero(starts), min_only=True)
    return np.isfinite(distances[: mdp.n_states])


def closed_classes(graph: Sparse) -> Ints:
    """For each node, the number of its class if no edge leaves that, and otherwise -1."""
    from scipy.sparse.csgraph import connected_components

    count, classes = connected_components(graph, connection="strong")
    sources, closed = np.repeat(classes, np.diff(graph.indptr)), np.ones(count, bool)
    closed[sources[sources != classes[graph.indices]]] = False
    return np.where(closed, np.cumsum(closed) - 1, -1)[classes]


@kernel
def _search(starts: Ints, rows: Ints, allowed: Bools, steps: Floats, queue: Ints, tail: int) -> int:
    """Breadth first, from the `tail` states with which `queue` begins. Returns how many it then holds."""
    head, n_actions, pairs = 0, np.uint32(allowed.shape[1]), allowed.ravel()
    while head < tail:
        reached = queue[head]
        head += 1
        for entry in range(starts[reached], starts[reached + 1]):
            state = rows[entry] // n_actions
            if steps[state] == np.inf and pairs[rows[entry]]:
                steps[state], queue[tail] = steps[reached] + 1, state
                tail += 1
    return tail


@kernel
def _drop_dead_ends(starts: Ints, rows: Ints, inside: Bools, ways_on: Ints, queue: Ints) -> None:
    """Drop each action that can lead to another state with no way on. `queue` begins with those states."""
    head = tail = 0
    for count in ways_on:
        tail += count == 0
    while head < tail:
        dead_end = queue[head]
        head += 1
        for entry in range(starts[dead_end], starts[dead_end + 1]):
            state, action = divmod(np.int64(rows[entry]), inside.shape[1])
            if state != dead_end and inside[state, action]:
                inside[state, action] = False
                ways_on[state] -= 1
                if ways_on[state] == 0:
                    queue[tail] = state
                    tail += 1
