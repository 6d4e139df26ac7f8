"""The stream of samples that a learner stores on the probe, as a Markov chain of moves. A bug is an edit of it."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from exactrl.arrays import Bools, Floats, Ints
from exactrl.debugging.probe import GAMMA, MOVE_AFTER, MOVES, N_ACTIONS, STARTS, Move, look


class Steps(NamedTuple):
    """What the env gave at some steps. `move` is each one's index in its chain."""

    move: Ints
    seen: Ints
    reward: Floats
    next_seen: Ints
    terminated: Bools
    truncated: Bools

    @property
    def ended(self) -> Bools:
        return self.terminated | self.truncated

    @property
    def cut(self) -> Bools:
        """Whether the episode ended by its time limit alone."""
        return self.truncated & ~self.terminated

    def at(self, indices: Ints) -> Steps:
        """Those at `indices`."""
        return Steps._make(np.asarray(field)[indices] for field in self)


class Chain:
    """The moves in the order in which they can follow each other, across the ends of episodes.

    A sample is a move with the one before and the one after it, which is as far as any edit reaches.

    Args:
        with_autoresets: Put in the step that a next-step autoreset takes, from a last observation to a first.
    """

    def __init__(self, with_autoresets: bool) -> None:
        resets = {_reset(move, start): None for move in MOVES if _ends(move) for start in _starts_after(move)}
        moves = [*MOVES, *(resets if with_autoresets else ())]
        self._by_action = np.zeros((N_ACTIONS, len(moves), len(moves)))
        for index, move in enumerate(moves):
            states = _starts_after(move) if _ends(move) else (move.to,)
            for state, action in ((state, action) for state in states for action in range(N_ACTIONS)):
                result = _reset(move, state) if with_autoresets and _ends(move) else MOVE_AFTER[state, action]
                self._by_action[action, index, moves.index(result)] += 1 / len(states)

        terminated, truncated = np.array([(move.terminated, move.truncated) for move in moves]).T
        seen, next_seen = np.array([(look(move.state), look(move.to)) for move in moves]).T
        rewards = np.array([move.reward for move in moves], float)
        self.moves = Steps(np.arange(len(moves)), seen, rewards, next_seen, terminated, truncated)
        self.is_reset = np.arange(len(moves)) >= len(MOVES)
        possible = self._by_action.sum(axis=0) > 0
        self.before, self.now, self.after = map(self.moves.at, np.nonzero(possible[:, :, None] & possible))
        self.next_start = self.after.next_seen if with_autoresets else self.after.seen

    def transitions(self, policy: Floats) -> Floats:
        """The chance of each move after each other, for a `policy` with a row for each observation."""
        return np.einsum("aij,ja->ij", self._by_action, policy[self.moves.seen])


@dataclass(frozen=True)
class Stream:
    """What a learner makes of each sample. Its target is `reward + gamma * bootstraps * V[next_seen]`.

    Attributes:
        carries: Whether the next sample's advantage flows into this one's.
        folded: A weight on `V[folded_seen]` that has been added to the reward.
        frozen: Which values never change: none, those of the `"target"`, or `"both"` those and the baseline's.
        frozen_at: The value that they keep.
        shuffled: What comes from another sample: its `"reward"`, `"next"` observation or whole `"target"`.
        pooled: Every value is pulled to the mean target of its batch.
        kept: The share of samples that a shuffle leaves in place, or of a pooled batch that are neighbours in time.
        sign: Of the advantage by which the policy moves.
        skips_resets: The steps of an autoreset are in the returns, but are left out of the loss.
    """

    chain: Chain
    reward: Floats
    next_seen: Ints
    gamma: Floats
    bootstraps: Bools
    carries: Bools
    folded: Floats
    folded_seen: Ints
    frozen: str = ""
    frozen_at: float = 0.0
    shuffled: str = ""
    pooled: bool = False
    kept: float = 0.0
    sign: int = 1
    skips_resets: bool = False

    @property
    def before(self) -> Steps:
        return self.chain.before

    @property
    def now(self) -> Steps:
        return self.chain.now

    @property
    def after(self) -> Steps:
        return self.chain.after

    def but(self, where: Bools | bool = True, **changes: object) -> Stream:
        """This stream, with other values for some fields at the samples that `where` picks."""
        for name, value in changes.items():
            if isinstance(old := getattr(self, name), np.ndarray):
                changes[name] = np.where(where, value, old)  # type: ignore[call-overload]
        return replace(self, **changes)  # type: ignore[arg-type]


@functools.cache
def right_stream(with_autoresets: bool = False) -> Stream:
    """The stream of a learner that gets each sample right."""
    chain = Chain(with_autoresets)
    now, zeros = chain.now, np.zeros(len(chain.now.move))
    return Stream(chain, now.reward, now.next_seen, zeros + GAMMA, ~now.terminated, ~now.ended, zeros, now.next_seen)


def _ends(move: Move) -> bool:
    return move.terminated or move.truncated


def _starts_after(move: Move) -> tuple[str, ...]:
    return STARTS if move.then is None else (move.then,)


def _reset(last: Move, start: str) -> Move:
    return Move(last.to, 0, start)
