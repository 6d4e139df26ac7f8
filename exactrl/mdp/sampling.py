"""Drawing steps in constant time, by Walker's alias method.

Each draw is written once, as a function of given uniforms. A single env runs it as Python; the vector env and
the compiled collector inline it.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
import itertools
from math import trunc
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from exactrl import checks
from exactrl.arrays import Floats, Ints, frozen
from exactrl.jit import compiled, helper

_WORTH_COMPILING = 200_000  # entries: Python builds fewer in less time than numba takes to load
_SLOTS_A_CALL = 2**22  # so that Ctrl-C is prompt
_WORTH_LISTING = 100_000  # entries: Python indexes a list fastest, but it takes four times the memory
_ALWAYS_PADDED = 4096  # slots

_Tables = TypeVar("_Tables")


class AliasTable(NamedTuple):
    """Many distributions. Row r has the slots `starts[r]:starts[r + 1]`, which are equally likely.

    Slot i gives `outcomes[2 * i]` with probability `thresholds[i]`, and else `outcomes[2 * i + 1]`.
    """

    starts: Ints
    thresholds: Floats
    outcomes: NDArray[np.uint32]  # unsigned, so that compiled code need not allow for negative indices
    width: int  # the slots in every row, or 0 if rows differ

    @classmethod
    def build(cls, starts: Ints, probabilities: Floats, labels: Ints) -> AliasTable:
        """Entry i has the probability `probabilities[i]` within its row, and the outcome `labels[i]`."""
        sizes = np.diff(starts)
        width = int(sizes.max())
        if len(labels) < len(sizes) * width <= min(2 * len(labels) + _ALWAYS_PADDED, checks.MAX_ENTRIES):
            # With rows of one width, most of a draw can be worked out before the row is known: twice as fast.
            padded, used = np.zeros((len(sizes), width)), np.arange(width) < sizes[:, None]
            padded[used] = probabilities
            labels = labels[starts[:-1, None] + np.where(used, np.arange(width, dtype=np.int32), 0)].ravel()
            starts, probabilities = np.arange(0, padded.size + 1, width, dtype=np.int32), padded.ravel()
        thresholds, outcomes = np.array(probabilities), np.repeat(labels, 2).view(np.uint32)
        worklist = np.empty(width, np.int32)
        arrays = frozen(starts), thresholds, outcomes, worklist
        if len(thresholds) > _WORTH_COMPILING:
            cuts = starts.searchsorted(np.arange(0, len(thresholds), _SLOTS_A_CALL))
            for first, last in itertools.pairwise([*cuts, len(starts) - 1]):
                compiled(_pair_slots)(starts[first : last + 1], *arrays[1:])
        else:
            _pair_slots(*(array.data for array in arrays))
        return cls(starts, frozen(thresholds), frozen(outcomes), width if len(labels) == len(sizes) * width else 0)

    @classmethod
    def from_dense(cls, rows: Floats) -> AliasTable:
        """Each row's outcomes are the columns where it is positive."""
        positive = rows > 0
        starts = np.concatenate([[0], np.cumsum(positive.sum(axis=1))]).astype(np.int32)
        columns = np.broadcast_to(np.arange(rows.shape[1], dtype=np.int32), rows.shape)
        return cls.build(starts, rows.ravel() if positive.all() else rows[positive], columns[positive])

    @helper
    def pick(self, row: int, uniform: float) -> int:
        """The outcome of `row` that a uniform in [0, 1) stands for."""
        if self.width:
            first, spot = row * self.width, uniform * self.width
        else:
            first = self.starts[row]
            spot = uniform * (self.starts[row + 1] - first)
        whole = trunc(spot)  # in Python, quicker than int()
        slot = first + whole
        return self.outcomes[2 * slot + (spot - whole >= self.thresholds[slot])]


def _pair_slots(starts: Any, thresholds: Any, outcomes: Any, worklist: Any) -> None:
    """Vose's construction, in place: top up each slot that is under its share from one that is over."""
    for row in range(len(starts) - 1):
        first, size = starts[row], starts[row + 1] - starts[row]
        under, over = 0, size  # two stacks, at the two ends of the worklist
        for slot in range(first, first + size):
            thresholds[slot] *= size
            if thresholds[slot] < 1:
                worklist[under] = slot
                under += 1
            else:
                over -= 1
                worklist[over] = slot
        while under > 0 and over < size:
            under -= 1
            taker, giver = worklist[under], worklist[over]
            outcomes[2 * taker + 1] = outcomes[2 * giver]
            thresholds[giver] -= 1 - thresholds[taker]
            if thresholds[giver] < 1:
                over += 1
                worklist[under] = giver
                under += 1


class SparseSampler(NamedTuple):
    """Picks one of a pair's entries. Like every sampler, it reads `uniforms` numbers from `noise[at:]`."""

    uniforms: int
    n_actions: int
    entries: AliasTable
    successors: Ints
    rewards: Floats

    @helper
    def draw(self, state: int, action: int, noise: Floats, at: int) -> tuple[int, float]:
        """The next state and the reward."""
        entry = self.entries.pick(state * self.n_actions + action, noise[at])
        return self.successors[entry], self.rewards[entry]


class LowRankSampler(NamedTuple):
    """Picks a factor j by the features, and then the next state from `mu[j, a]`, or from `mu[j]` if `by_pair`."""

    uniforms: int
    n_actions: int
    by_pair: bool  # whether the features are those of the state and the action
    factors: AliasTable
    successors: AliasTable
    rewards: Floats

    @helper
    def draw(self, state: int, action: int, noise: Floats, at: int) -> tuple[int, float]:
        pair = state * self.n_actions + action
        if self.by_pair:
            row = self.factors.pick(pair, noise[at])
        else:
            row = self.factors.pick(state, noise[at]) * self.n_actions + action
        return self.successors.pick(row, noise[at + 1]), self.rewards[pair]


class MixedSampler(NamedTuple):
    """Follows the residual transitions with probability `weight`, and else the low-rank ones."""

    uniforms: int
    weight: float
    residual: SparseSampler
    low_rank: LowRankSampler

    @helper
    def draw(self, state: int, action: int, noise: Floats, at: int) -> tuple[int, float]:
        if noise[at] < self.weight:
            return self.residual.draw(state, action, noise, at + 1)
        return self.low_rank.draw(state, action, noise, at + 1)


class UnrolledSampler(NamedTuple):
    """Moves between positions by the model that was unrolled, and on by one level."""

    uniforms: int
    base: Sampler
    positions: Ints
    next_level: Ints  # where each state's next level begins in `state_at`
    state_at: Ints

    @helper
    def draw(self, state: int, action: int, noise: Floats, at: int) -> tuple[int, float]:
        position, reward = self.base.draw(self.positions[state], action, noise, at)
        return self.state_at[self.next_level[state] + position], reward


class BernoulliSampler(NamedTuple):
    """Pays 1 with the probability that `base` gives as the reward, and else 0. Unless it `is_on`, it is just `base`."""

    uniforms: int
    base: Sampler
    is_on: bool = True

    @helper
    def draw(self, state: int, action: int, noise: Floats, at: int) -> tuple[int, float]:
        successor, mean = self.base.draw(state, action, noise, at + self.is_on)
        if not self.is_on:
            return successor, mean
        return successor, 1.0 if noise[at] < mean else 0.0


Sampler: TypeAlias = SparseSampler | LowRankSampler | MixedSampler | UnrolledSampler | BernoulliSampler


def for_python(tables: _Tables) -> _Tables:
    """The same tables, with the same methods, in objects that Python reads quickly and that give plain numbers."""
    converted: Any = tables
    if isinstance(tables, np.ndarray):
        converted = tables.tolist() if tables.size <= _WORTH_LISTING else tables.data
    elif isinstance(tables, tuple):
        converted = _with_slots(type(tables))(*map(for_python, tables))
    return converted


@functools.cache
def _with_slots(kind: Any) -> type:
    """A class with the fields and helpers of a `NamedTuple`. Python reads a slot three times as fast as a field."""
    helpers = {name: value for name, value in vars(kind).items() if inspect.isfunction(value) and name[0] != "_"}
    return dataclasses.make_dataclass(kind.__name__, kind._fields, namespace=helpers, slots=True)
