"""Transitions as a plain list of entries: the one form in which every sparse model is checked and compressed."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from exactrl.arrays import Bools, Floats, Ints

MAX_TRANSITIONS = 100_000_000  # checking and sorting takes about 80 bytes for each


def require_few_enough(what: str, transitions: int) -> None:
    """Refuse a sparse model that is too large, before any of it is made."""
    if transitions > MAX_TRANSITIONS:
        raise ValueError(f"{what} would hold {transitions:,} transitions, and the limit is {MAX_TRANSITIONS:,}")


class Entries(NamedTuple):
    """Entry i leads from the pair `rows[i] = s * n_actions + a` to `successors[i]`. Entries may repeat, or be 0."""

    n_states: int
    n_actions: int
    rows: Ints
    successors: Ints
    probabilities: Floats

    @classmethod
    def from_branches(cls, successors: ArrayLike, probabilities: ArrayLike = 1.0) -> Entries:
        """From `(S, A, branches)` successors, and probabilities that broadcast to them."""
        successors = np.asarray(successors)
        n_states, n_actions, branches = successors.shape
        rows = np.repeat(np.arange(n_states * n_actions), branches)
        weights = np.broadcast_to(np.asarray(probabilities, np.float64), successors.shape)
        return cls(n_states, n_actions, rows, successors.ravel(), weights.ravel())

    def sorted(self, rewards: Floats | None = None) -> SortedEntries:
        """The same entries, with the reward of each if there is one. Repeats keep their order."""
        n_states, n_actions, rows, successors, probabilities = self
        require_few_enough("the model", n_states * n_actions)
        for indices, limit in ((rows, n_states * n_actions), (successors, n_states)):
            if indices.size and not 0 <= indices.min() <= indices.max() < limit:
                raise ValueError(
                    f"a transition names a state or an action outside {n_states} states, {n_actions} actions"
                )
        if rewards is not None and rewards.shape != rows.shape:
            raise ValueError(f"{len(rows)} transitions need as many rewards, got {len(rewards)}")
        order = np.argsort(rows * np.int64(n_states) + successors, kind="stable")
        starts = starts_of(np.bincount(rows, minlength=n_states * n_actions))
        return SortedEntries(n_states, n_actions, starts, successors.astype(np.int32), probabilities, rewards).pick(
            order, starts
        )


class SortedEntries(NamedTuple):
    """Row r holds the entries `starts[r]:starts[r + 1]`, by rising successor. They are not checked yet.

    No array is a user's own, so one that is writeable may be changed.
    """

    n_states: int
    n_actions: int
    starts: Ints
    successors: Ints
    probabilities: Floats
    rewards: Floats | None = None

    @classmethod
    def from_dense(cls, dense: Floats) -> SortedEntries:
        """The entries of an `(S, A, S)` array that are not 0."""
        n_states, n_actions, _ = dense.shape
        listed = dense != 0
        require_few_enough("the model", count := int(np.count_nonzero(listed)))
        columns = np.broadcast_to(np.arange(n_states, dtype=np.int32), dense.shape)
        if count == dense.size:  # copying is several times as fast as selecting
            starts = starts_of(np.full(n_states * n_actions, n_states))
            return cls(n_states, n_actions, starts, columns.flatten(), dense.flatten())
        return cls(n_states, n_actions, starts_of(listed.sum(axis=2).ravel()), columns[listed], dense[listed])

    def counts(self) -> Ints:
        """The number of entries in each row."""
        return np.diff(self.starts)

    def rows(self) -> Ints:
        """The row of each entry."""
        return np.repeat(np.arange(len(self.starts) - 1, dtype=np.int32), self.counts())

    def row_of(self, entry: int) -> int:
        """The row of one entry."""
        return int(self.starts.searchsorted(entry, "right")) - 1

    def totals(self, values: Floats) -> Floats:
        """The sum over each row of a value for each entry."""
        totals, filled = np.zeros(len(self.starts) - 1), self.counts() > 0
        totals[filled] = np.add.reduceat(values, self.starts[:-1][filled])
        return totals

    def pick(self, entries: Ints | Bools, starts: Ints) -> SortedEntries:
        """The chosen entries, in rows that begin at `starts`."""
        rewards = None if self.rewards is None else self.rewards[entries]
        return SortedEntries(*self[:2], starts, self.successors[entries], self.probabilities[entries], rewards)

    def only(self, kept: Bools) -> SortedEntries:
        """Without the entries that are not `kept`."""
        return self if kept.all() else self.pick(kept, starts_of(kept)[self.starts])

    def has_several_rewards(self) -> bool:
        """Whether some transition is listed with two different rewards."""
        if self.rewards is None or (is_first := self._first_listings()).all():
            return False
        return bool((~is_first[1:-1] & (self.rewards[1:] != self.rewards[:-1])).any())

    def merged(self) -> SortedEntries:
        """One entry for each transition, with the mean of its rewards."""
        *_, starts, successors, probabilities, rewards = self
        if (is_first := self._first_listings()).all():
            return self
        firsts = np.flatnonzero(is_first[:-1])
        totals = np.add.reduceat(probabilities, firsts)
        if rewards is not None:
            # Averaging the departures from the first reward keeps equal rewards exact.
            departures = rewards - np.repeat(rewards[firsts], np.diff(firsts, append=len(rewards)))
            rewards = rewards[firsts] + np.add.reduceat(probabilities * departures, firsts) / totals
        return SortedEntries(*self[:2], starts_of(is_first[:-1])[starts], successors[firsts], totals, rewards)

    def _first_listings(self) -> Bools:
        """Whether each entry is no repeat of the one before it, and then True."""
        is_first = np.ones(len(self.successors) + 1, bool)
        np.not_equal(self.successors[1:], self.successors[:-1], out=is_first[1:-1])
        is_first[self.starts] = True
        return is_first

    def with_rows(self, sources: Ints, certain: Ints) -> SortedEntries:
        """Row r is a copy of row `sources[r]`. Where `certain[r]` is not -1, it leads there instead, and pays 0."""
        fixed = certain >= 0
        counts = np.where(fixed, 1, self.counts()[sources])
        require_few_enough("the model", int(counts.sum()))
        starts = starts_of(counts)
        copied = np.arange(starts[-1], dtype=np.int32) + np.repeat(self.starts[sources] - starts[:-1], counts)
        made = starts[:-1][fixed]

        def column(values: np.ndarray, fill: ArrayLike) -> np.ndarray:
            new = values.take(copied, mode="clip") if values.size else np.empty(len(copied), values.dtype)
            new[made] = fill
            return new

        successors, probabilities = column(self.successors, certain[fixed]), column(self.probabilities, 1.0)
        rewards = None if self.rewards is None else column(self.rewards, 0.0)
        return SortedEntries(len(sources) // self.n_actions, self.n_actions, starts, successors, probabilities, rewards)


def starts_of(counts: Ints | Bools) -> Ints:
    """Where each of some consecutive rows of these lengths begins, and where the last one ends."""
    starts = np.zeros(len(counts) + 1, np.int32)
    np.cumsum(counts, out=starts[1:], dtype=np.int32)
    return starts
