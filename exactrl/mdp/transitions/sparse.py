"""Transitions that list the successors of each state and action."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from exactrl import checks
from exactrl.arrays import ONE, Bools, Floats, Ints, Sparse, frozen
from exactrl.jit import kernel
from exactrl.mdp.distributions import is_nothing, normalisers, require_probabilities
from exactrl.mdp.entries import Entries, SortedEntries
from exactrl.mdp.levels import Levels
from exactrl.mdp.sampling import AliasTable, SparseSampler
from exactrl.mdp.transitions.interface import Transitions, two_sum


@dataclass(frozen=True, eq=False, repr=False)
class SparseTransitions(Transitions):
    """Compressed rows: row r holds entries `starts[r]:starts[r + 1]`, all positive, by increasing successor.

    The row of a pair that is not `available` is a copy of the row of its state's first available action.
    """

    starts: Ints
    successors: Ints
    probabilities: Floats
    available: Bools | None = None  # None if all are

    is_sparse = True

    @property
    def certain(self) -> bool:
        return self.size == self.n_states * self.n_actions

    @property
    def size(self) -> int:
        return len(self.successors)

    @cached_property
    def unsigned(self) -> tuple[Ints, Ints, Floats]:
        """The three arrays for compiled code. Unsigned indices spare it a test for negative ones at each look-up."""
        return self.starts.view(np.uint32), self.successors.view(np.uint32), self.probabilities

    def rows(self) -> Ints:
        """The row of each entry."""
        return self.every_entry().rows()

    def entries(self) -> Entries:
        """Those of the available pairs, which `compress` would turn into these transitions."""
        own = self.own_entries()
        return Entries(self.n_states, self.n_actions, own.rows(), own.successors, own.probabilities)

    def own_entries(self, rewards: Floats | None = None) -> SortedEntries:
        """The entries of the available pairs, with the reward of each transition if they have one."""
        every = self.every_entry(rewards)
        return every if self.available is None else every.only(np.repeat(self.available.ravel(), every.counts()))

    def every_entry(self, rewards: Floats | None = None) -> SortedEntries:
        """The same, with the copies that stand for unavailable pairs."""
        return SortedEntries(self.n_states, self.n_actions, self.starts, self.successors, self.probabilities, rewards)

    @classmethod
    def of(cls, entries: SortedEntries, available: Bools | None = None) -> "SparseTransitions":
        """From entries that are known to be right."""
        mask = None if available is None or available.all() else frozen(available)
        arrays = frozen(entries.starts), frozen(entries.successors), frozen(entries.probabilities)
        return cls(entries.n_states, entries.n_actions, *arrays, mask)

    def to_sparse(self) -> Sparse:
        """P as a read-only `(S * A, S)` matrix."""
        return self._matrix

    def expect(self, values: Floats) -> Floats:
        return (self._matrix @ values).reshape(self.n_states, self.n_actions, *values.shape[1:])

    def expect_between(self, sources: slice | Ints, successors: slice | Ints, values: Floats) -> Floats:
        matrix: Any = self._matrix
        if isinstance(sources, slice):  # which SciPy cuts out at once
            block = matrix[sources.start * self.n_actions : sources.stop * self.n_actions, successors]
        else:
            block = matrix[(sources[:, None] * self.n_actions + np.arange(self.n_actions)).ravel()][:, successors]
        return (block @ values).reshape(block.shape[0] // self.n_actions, self.n_actions, values.shape[1])

    def push(self, flow: Floats) -> Floats:
        return np.asarray(self._transposed @ flow.ravel())

    def squared_norms(self) -> Floats:
        return np.add.reduceat(self.probabilities**2, self.starts[:-1]).reshape(self.n_states, -1)

    def absorbing(self) -> Bools:
        alone = self.entries_by_state == self.n_actions
        firsts = self.successors[self.starts[:-1]].reshape(self.n_states, self.n_actions)
        return alone & (firsts == np.arange(self.n_states)[:, None]).all(axis=1)

    def to_dense(self) -> Floats:
        dense = np.zeros((self.n_states * self.n_actions, self.n_states))
        dense[self.rows(), self.successors] = self.probabilities
        return dense.reshape(self.n_states, self.n_actions, self.n_states)

    def sampler(self, rewards: Floats, transition_rewards: Floats | None = None) -> SparseSampler:
        if transition_rewards is None:
            transition_rewards = frozen(np.repeat(rewards.ravel(), np.diff(self.starts)))
        table = AliasTable.build(self.starts, self.probabilities, np.arange(self.size, dtype=np.int32))
        return SparseSampler(1, self.n_actions, table, self.successors, transition_rewards)

    def content(self) -> dict[str, Any]:
        return {"sparse": self.entries()._asdict()}

    def require_fit(self, levels: Levels | None, terminal: Bools) -> None:
        if levels is None:
            return
        level, (states, actions) = levels.of_state, np.divmod(self.rows(), self.n_actions)
        if (wrong := np.flatnonzero((level[self.successors] != level[states] + 1) & ~terminal[states])).size:
            state, action, successor = states[wrong[0]], actions[wrong[0]], self.successors[wrong[0]]
            raise ValueError(
                f"state {state}, action {action} leads from level {level[state]} to state {successor} at level "
                f"{level[successor]}, but a levelled model moves on one level a step"
            )

    def drift(self, values: Floats, origins: Floats) -> tuple[Floats, Floats]:
        means, sizes = np.empty((self.n_states, self.n_actions)), np.empty((self.n_states, self.n_actions))
        _drift(*self.unsigned, values, origins, means, sizes)
        return means, sizes

    def graph(self, taken: Bools) -> Sparse:
        from scipy.sparse import csr_array

        rows = self.rows()
        kept = taken.ravel()[rows]
        ends = rows[kept] // self.n_actions, self.successors[kept]
        return 2 * csr_array((kept[kept], ends), shape=(self.n_states, self.n_states)).astype(np.float64)

    def chain(self, policy: Floats, states: Bools) -> Floats:
        rows, chain = np.flatnonzero(states) * self.n_actions, np.zeros((states.sum(), states.sum()))
        for action, chances in enumerate(policy[states].T):
            chain += chances[:, None] * self._matrix[rows + action][:, states].toarray()
        return chain

    def _successors_of(self, states: Bools) -> Bools:
        # Without SciPy, which making an env would otherwise have to load.
        return np.bincount(self.successors[np.repeat(states, self.entries_by_state)], minlength=self.n_states) > 0

    @property
    def entries_by_state(self) -> Ints:
        """The number of entries of each state."""
        return np.diff(self.starts[:: self.n_actions])

    @cached_property
    def _matrix(self) -> Sparse:
        from scipy.sparse import csr_array

        shape = (self.n_states * self.n_actions, self.n_states)
        return csr_array((self.probabilities, self.successors, self.starts), shape=shape)

    @cached_property
    def _transposed(self) -> Any:
        """A view. SciPy takes longer to make it than to multiply by a small one."""
        return self._matrix.T


class SplitByReward(NamedTuple):
    """Transitions that are listed once for each of their rewards. Steps are drawn from these, and nothing is solved."""

    transitions: SparseTransitions
    rewards: Floats


def listed(transitions: Transitions) -> SparseTransitions:
    """Any form as compressed rows. One that is not sparse goes through a dense array, unless it knows better."""
    if isinstance(rows := transitions.listed(), SparseTransitions):
        return rows
    checks.size("a dense copy of this model", transitions.n_states**2 * transitions.n_actions)
    return compress(SortedEntries.from_dense(transitions.to_dense()))[0]


def compress(
    entries: SortedEntries, terminal: Bools | None = None, available: Bools | None = None, *, merge: bool = True
) -> tuple[SparseTransitions, Floats | None]:
    """Check the entries, make terminal states absorb, and `merge` repeats with the mean of their rewards.

    What the rows of terminal states and unavailable pairs hold does not matter. Every state needs an available action.
    """
    n_states, n_actions = entries[:2]
    terminal = np.zeros(n_states, bool) if terminal is None else terminal
    available = np.ones((n_states, n_actions), bool) if available is None else available | terminal[:, None]
    used = (available & ~terminal[:, None]).ravel()

    def describe(row: int) -> str:
        return f"the transition probabilities of state {row // n_actions}, action {row % n_actions}"

    if not used.all():
        entries = entries.only(np.repeat(used, entries.counts()))
    if not entries.probabilities.min(initial=1) > 0:
        entries = entries.only(~is_nothing(entries.probabilities))
        require_probabilities(entries.probabilities, lambda entry: describe(entries.row_of(entry)))
    entries = entries.merged() if merge else entries
    divisors = normalisers(np.where(used, entries.totals(entries.probabilities), 1.0), describe)
    if (off := divisors != 1).any():
        # In place, which spares a dense model a third of its time. Another model's entries are read-only.
        probabilities, counts = np.require(entries.probabilities, requirements="W"), entries.counts()
        probabilities[np.repeat(off, counts)] /= np.repeat(divisors[off], counts[off])
        entries = entries._replace(probabilities=probabilities)
    if not used.all():
        states = np.arange(n_states)
        sources = states[:, None] * n_actions + executed_actions(available)
        entries = entries.with_rows(sources.ravel(), np.repeat(np.where(terminal, states, -1), n_actions))
    return SparseTransitions.of(entries, available), None if entries.rewards is None else frozen(entries.rewards)


def executed_actions(available: Bools) -> Ints:
    """For each pair, its action if that is available, and else its state's first available one."""
    actions = np.arange(available.shape[1], dtype=np.int32)
    return np.where(available, actions, available.argmax(axis=1).astype(np.int32)[:, None])


@kernel
def _drift(
    starts: Ints, successors: Ints, probabilities: Floats, values: Floats, origins: Floats, means: Floats, sizes: Floats
) -> None:
    n_states, n_actions = means.shape
    for state in range(n_states):
        origin = origins[state]
        for action in range(n_actions):
            row = np.uint64(state * n_actions + action)
            total = lost = size = 0.0
            entry, end = np.uint64(starts[row]), np.uint64(starts[row + ONE])
            while entry < end:
                term = probabilities[entry] * (values[successors[entry]] - origin)
                total, lost = two_sum(total, lost, term)
                size, entry = size + abs(term), entry + ONE
            means[state, action], sizes[state, action] = total + lost, size
