"""The world that stands in for one of our envs and its wrappers, so that no step calls Python."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from exactrl.arrays import frozen
from exactrl.envs.dynamics import NO_LIMIT, executed_action
from exactrl.envs.starts import START_UNIFORMS, RandomStarts
from exactrl.envs.uniforms import Uniforms
from exactrl.jit import helper
from exactrl.mdp.sampling import BernoulliSampler
from exactrl.rollouts.episode_records import EpisodeRecords
from exactrl.rollouts.stack import Stack
from exactrl.wrappers.limits import set_elapsed_steps
from exactrl.wrappers.regret import Costs, Ledger

# Absent wrappers, masks and reward noise have the same types as present ones, so that one compiled loop serves all.
_NO_STARTS = RandomStarts(0.0, False, frozen(np.empty(0, np.int64)), 0)
_NO_CHOICES, _NO_EXECUTED = frozen(np.empty((0, 0), np.int32)), frozen(np.empty(0, np.int32))
_NO_COSTS = Costs(frozen(np.empty((0, 0))), frozen(np.empty(0)), frozen(np.empty(0, bool)), 0.0, False, False)


class CompiledWorld:
    """Moves the env's own episode by the env's own noise, and leaves each wrapper as stepping would have."""

    def __init__(self, stack: Stack, n_actions: int) -> None:
        assert stack.base is not None
        self._terminal = stack.base.mdp.terminal
        self._stack, self._base, self._n_actions = stack, stack.base, n_actions
        self._dynamics = stack.base.dynamics._replace(time_limit=stack.time_limit or NO_LIMIT)
        self._starts = _NO_STARTS if stack.random_start is None else stack.random_start.starts
        if self._dynamics.executed is None:
            self._dynamics = self._dynamics._replace(executed=_NO_EXECUTED)
        if not isinstance(sampler := self._dynamics.sampler, BernoulliSampler):
            self._dynamics = self._dynamics._replace(sampler=BernoulliSampler(sampler.uniforms, sampler, is_on=False))
        if self._starts.choices is None:
            self._starts = self._starts._replace(choices=_NO_CHOICES)
        self._start_noise = Uniforms(np.random.default_rng(0))
        self._counts_regret = stack.regret is not None
        self._ledger = Ledger(_NO_COSTS) if stack.regret is None else stack.regret.ledger
        for table in (*self._starts, *self._ledger.costs):
            if isinstance(table, np.ndarray):
                frozen(table)  # a copy of the env has writable ones, which numba would compile for again
        self._records, self._grants_starts = EpisodeRecords(stack.recorders), stack.reset_anywhere is not None

    @contextlib.contextmanager
    def running(self, steps: int) -> Iterator[None]:
        """Around each call of the loop, which takes at most `steps` steps."""
        self._episode, self._noise = self._base.episode, self._base.noise  # a seeded reset replaces the streams
        if self._stack.random_start is not None:
            self._start_noise = self._stack.random_start.noise
        self._records.make_room(steps)
        try:
            yield
        finally:
            # The time limit is its wrapper's again, and a truncated env may be stepped on.
            set_elapsed_steps(self._stack.env, self._episode.time)
            self._episode.over = self._episode.time > 0 and bool(self._dynamics.ends[self._episode.state])
            self._records.hand_over()

    @helper
    def restart(self, state: int, action: int) -> tuple[int, int]:
        """Start at a chosen state, or where the env would if that is -1. Gives the state and the forced action."""
        chosen, terminal = state >= 0, self._terminal
        if not chosen:
            action = -1
            if self._starts.probability > 0:
                state, action = self._starts.choose(self._start_noise.block, self._start_noise.take(START_UNIFORMS))
        elif not self._grants_starts:
            raise ValueError("this algorithm chooses where episodes start: wrap the env in exactrl.ResetAnywhere")
        elif state >= len(terminal) or terminal[state] or not -1 <= action < self._n_actions:
            raise ValueError("choose_start must give a state that is not terminal, and an action or -1")
        elif action >= 0 and self._dynamics.masked:
            action = executed_action(self._dynamics.executed, state * self._n_actions, action)
        self._dynamics.restart(self._episode, state, action, self._noise.block[self._noise.take(1)])
        if self._counts_regret:
            self._ledger.restart(chosen, action >= 0)
        if self._records.is_on:
            self._records.restart()
        return self._episode.state, action

    @helper
    def switch(self, copy: int, state: int, time: int, chosen_start: bool) -> None:
        """Stand where another copy does. Its state is -1 before its first episode."""
        if state >= 0:
            self._episode.state, self._episode.time = state, time
        self._ledger.resume(state, chosen_start)

    @helper
    def advance(self, action: int, algorithm: Any) -> tuple[int, float, int, bool, bool]:
        """Gives the executed action, the reward, the next state, `terminated` and `truncated`."""
        episode, at = self._episode, self._noise.take(self._dynamics.sampler.uniforms)
        state = episode.state
        reward, terminated, truncated = self._dynamics.advance(episode, action, self._noise.block, at)
        action, next_state = episode.action, episode.state
        if self._counts_regret:
            self._ledger.charge(state, action, next_state)
        if self._records.is_on:
            self._records.add(reward, terminated or truncated)
        return action, reward, next_state, terminated, truncated
