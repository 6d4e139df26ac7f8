"""What a step does, from transitions, rewards, terminal states and available actions, which all bear on each other."""

from typing import NamedTuple

import numpy as np

from exactrl.arrays import Bools, Floats, frozen
from exactrl.mdp.entries import SortedEntries
from exactrl.mdp.readers.rewards import exit_rewards, of_entries
from exactrl.mdp.transitions import LowRankTransitions, Transitions
from exactrl.mdp.transitions.sparse import SparseTransitions, SplitByReward, compress, executed_actions


class Steps(NamedTuple):
    """Checked parts of a model. They have one state more than was given if a terminal state pays."""

    transitions: Transitions
    rewards: Floats
    transition_rewards: Floats | None
    terminal: Bools
    available: Bools
    outcomes: SplitByReward | None = None


def read_steps(
    transitions: SortedEntries | LowRankTransitions,
    rewards: Floats | SortedEntries | None,
    terminal: Bools,
    available: Bools,
    terminal_rewards: str | None,
) -> Steps:
    """`rewards` are as `read_rewards` gives them, or None if the entries hold their own."""
    if isinstance(rewards, np.ndarray) and rewards.ndim == 1:
        rewards, terminal_rewards = np.broadcast_to(rewards[:, None], available.shape), terminal_rewards or "pay"
    by_pair = rewards if isinstance(rewards, np.ndarray) and rewards.ndim == 2 else None
    if isinstance(transitions, LowRankTransitions):
        if by_pair is None or not available.all() or np.isneginf(by_pair).any():
            raise ValueError(
                "a low-rank model has (S,) or (S, A) rewards, and every action is available. "
                "For more than that, start from mdp.to_dense()"
            )
        return Steps(transitions, _finite(by_pair, terminal), None, terminal, available)

    entries = transitions
    if by_pair is None and rewards is not None:
        entries = entries._replace(rewards=of_entries(rewards, entries.rows(), entries.successors))
    entries = entries.only(entries.probabilities != 0)
    filled = entries.counts().reshape(available.shape) > 0
    table = _mean_rewards(entries) if by_pair is None else by_pair
    # Masks often give a terminal state no action, which must not lose what it pays.
    available = (available | (terminal & ~available.any(axis=1))[:, None]) & (table != -np.inf)
    if terminal.any():
        if by_pair is None and rewards is not None:  # a row that leads nowhere has the reward of staying
            empty = np.flatnonzero(~filled & terminal[:, None])
            table.flat[empty] = of_entries(rewards, empty, empty // entries.n_actions)
        paid = _paid(entries, table, available & filled & ~terminal[:, None])
        meant = np.where(available | ~available.any(axis=1, keepdims=True), table, 0.0)  # a row of -inf is no 0
        if (exits := exit_rewards(terminal_rewards, meant, terminal, paid)).any():
            entries, table = _with_last_steps(entries, table, exits)
            terminal = np.append(terminal & ~exits, True)
            available, filled = (np.pad(mask, ((0, 1), (0, 0))) for mask in (available, filled | exits[:, None]))
    available = available & filled | terminal[:, None]
    if (stuck := np.flatnonzero(~available.any(axis=1))).size:
        raise ValueError(
            f"state {stuck[0]} has no available action: each has no transitions, a reward of -inf, or is marked as "
            "unavailable. If episodes end there, list it in terminal"
        )

    sparse, transition_rewards, outcomes = _compressed(entries, terminal, available)
    if transition_rewards is not None:
        table = _mean_rewards(sparse.every_entry(transition_rewards))
    elif sparse.available is not None:
        table = np.take_along_axis(table, executed_actions(available), axis=1)
    return Steps(sparse, _finite(table, terminal), transition_rewards, terminal, available, outcomes)


def _compressed(
    entries: SortedEntries, terminal: Bools, available: Bools
) -> tuple[SparseTransitions, Floats | None, SplitByReward | None]:
    """As `compress`. A transition with several rewards has their mean, and the outcomes keep each of them."""
    if not entries.has_several_rewards():
        return *compress(entries, terminal, available), None
    apart, rewards = compress(entries, terminal, available, merge=False)
    every = apart.every_entry(rewards)
    together = every.merged()
    assert rewards is not None and together.rewards is not None
    outcomes = SplitByReward(apart, rewards) if every.has_several_rewards() else None  # those rows may have been unused
    return SparseTransitions.of(together, apart.available), frozen(together.rewards), outcomes


@np.errstate(invalid="ignore", over="ignore")  # rows may hold anything until it is known which are used
def _mean_rewards(entries: SortedEntries) -> Floats:
    assert entries.rewards is not None
    return entries.totals(entries.probabilities * entries.rewards).reshape(entries.n_states, -1)


def _paid(entries: SortedEntries, table: Floats, live: Bools) -> Floats:
    """The rewards that the `live` pairs pay."""
    if entries.rewards is None:
        return table[live]
    return np.append(table[live], entries.rewards[np.repeat(live.ravel(), entries.counts())])


def _with_last_steps(entries: SortedEntries, table: Floats, exits: Bools) -> tuple[SortedEntries, Floats]:
    """Append a state, to which every action of the `exits` leads."""
    n_states, n_actions = table.shape
    leaves = np.repeat(np.append(exits, True), n_actions)
    entries = entries.with_rows(np.arange(len(leaves)) * ~leaves, np.where(leaves, n_states, -1))
    table = np.pad(table, ((0, 1), (0, 0)))
    if entries.rewards is not None:
        entries.rewards[entries.starts[:-1][leaves]] = table.ravel()[leaves]
    return entries, table


def _finite(table: Floats, terminal: Bools) -> Floats:
    """A copy, in which terminal states pay 0."""
    table = np.ascontiguousarray(np.where(terminal[:, None], 0.0, table))
    if not np.isfinite(table).all():
        state, action = np.argwhere(~np.isfinite(table))[0]
        raise ValueError(f"the reward of state {state}, action {action} is {table[state, action]}, which is not finite")
    return frozen(table)
