"""The transitions of a horizon whose levels share those of one model."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from exactrl.arrays import Bools, Floats, Ints, frozen
from exactrl.mdp.levels import Levels
from exactrl.mdp.sampling import Sampler, UnrolledSampler
from exactrl.mdp.transitions.interface import Transitions
from exactrl.mdp.transitions.sparse import SparseTransitions, listed


@dataclass(frozen=True, eq=False, repr=False)
class UnrolledTransitions(Transitions):
    """State s moves as state `levels.positions[s]` of `base` does, but on to the next level.

    `levels` are the `reachable_levels` of `base`. The `terminal` states absorb, and the last level is among them.
    """

    base: Transitions
    levels: Levels
    terminal: Bools

    @property
    def certain(self) -> bool:
        return self.base.certain

    @property
    def size(self) -> int:
        return self.base.size * self.n_states // self.base.n_states

    @cached_property
    def slices(self) -> list[slice]:
        """The states of each level."""
        edges = self.levels.edges().tolist()
        return list(map(slice, edges, edges[1:]))

    def expect(self, values: Floats) -> Floats:
        expected = np.empty((self.n_states, self.n_actions, *values.shape[1:]))
        for level, later in zip(self.slices, self.slices[1:], strict=False):
            expected[level] = self.base.expect(self._by_position(values, later))[self.levels.positions[level]]
        expected[self.terminal] = values[self.terminal][:, None]
        return expected

    def expect_between(self, sources: slice | Ints, successors: slice | Ints, values: Floats) -> Floats:
        """Only from one level to the next."""
        expected = self.base.expect_between(self.levels.positions[sources], self.levels.positions[successors], values)
        expected[self.terminal[sources]] = 0
        return expected

    def push(self, flow: Floats) -> Floats:
        pushed, moving = np.where(self.terminal, flow.sum(axis=1), 0.0), np.where(self.terminal[:, None], 0.0, flow)
        for level, later in zip(self.slices, self.slices[1:], strict=False):
            pushed[later] += self.base.push(self._by_position(moving, level))[self.levels.positions[later]]
        return pushed

    def squared_norms(self) -> Floats:
        return np.where(self.terminal[:, None], 1.0, self.base.squared_norms()[self.levels.positions])

    def to_dense(self) -> Floats:
        level, positions, ended = self.levels.of_state, self.levels.positions, np.flatnonzero(self.terminal)
        dense = self.base.to_dense()[np.ix_(positions, np.arange(self.n_actions), positions)]
        dense *= ((level[:, None] + 1 == level) & ~self.terminal[:, None])[:, None, :]
        dense[ended, :, ended] = 1
        return dense

    def sampler(self, rewards: Floats, transition_rewards: Floats | None = None) -> Sampler:
        """The rewards are those of `base`."""
        levels, base = self.levels, self.base.sampler(rewards, transition_rewards)
        next_level = frozen((levels.of_state + 1) * levels.width)
        return UnrolledSampler(base.uniforms, base, levels.positions, next_level, levels.state_at().ravel())

    def listed(self) -> Transitions:
        return self.copied()[0] if self.base.is_sparse else self

    def copied(self, transition_rewards: Floats | None = None) -> tuple[SparseTransitions, Floats | None]:
        """A copy of the entries of `base`, and of their rewards, for each level."""
        base, (level, positions, width, _) = listed(self.base), self.levels
        sources = (positions[:, None] * self.n_actions + np.arange(self.n_actions)).ravel()
        loops = np.repeat(np.where(self.terminal, positions, -1), self.n_actions)
        entries = base.every_entry(transition_rewards).with_rows(sources, loops)
        arrivals = np.repeat((level + ~self.terminal) * width, np.diff(entries.starts[:: self.n_actions]))
        entries = entries._replace(successors=self.levels.state_at().ravel()[arrivals + entries.successors])
        available = None if base.available is None else base.available[positions] | self.terminal[:, None]
        return SparseTransitions.of(entries, available), None if entries.rewards is None else frozen(entries.rewards)

    def reachable_levels(self, start: Bools, terminal: Bools, horizon: int) -> Levels:
        raise ValueError("this model has a horizon already: call with_horizon on the one that it was made from")

    def _by_position(self, per_state: Floats, level: slice) -> Floats:
        placed = np.zeros((self.levels.width, *per_state.shape[1:]))
        placed[self.levels.positions[level]] = per_state[level]
        return placed
