"""The access-control queue."""

import itertools
from collections.abc import Sequence

import numpy as np

from exactrl import checks
from exactrl.envs.families.random_parts import instance_generator
from exactrl.mdp import MDP
from exactrl.mdp.entries import require_few_enough


def access_control(
    n_servers: int = 10,
    priorities: Sequence[float] = (1, 2, 4, 8),
    release: float = 0.06,
    gamma: float = 0.99,
    instance_seed: int = 0,
) -> MDP:
    """Will the agent turn away a customer who pays little, to keep a server for one who pays more?

    Example 10.2 of Sutton and Barto, which is meant for `criterion="average"`. At each step a customer of a uniform
    priority is rejected (action 0), or accepted (action 1) for a reward of that priority. Accepting needs a free
    server. A state is named `(free servers, priority)`, and at the start all servers are free.

    Args:
        n_servers: The number of servers.
        priorities: What each kind of customer pays.
        release: The chance that a busy server comes free, at each step.
        gamma: The discount, below 1. The average reward ignores it.
        instance_seed: Changes nothing.
    """
    n_servers, release = checks.integer("n_servers", n_servers), checks.number("release", release, 0, 1)
    gamma, pays = checks.discount("gamma", gamma), checks.floats("priorities", priorities)
    if pays.ndim != 1 or not 0 < len(pays) == len(set(pays)) or not np.isfinite(pays).all():
        raise ValueError(f"priorities must be a list of different numbers, got {priorities!r}")
    n_states = (n_servers + 1) * len(pays)
    require_few_enough("the queue", 2 * n_states**2)
    instance_generator(instance_seed)

    freed, binomial = np.zeros((n_servers + 1, n_servers + 1)), np.ones(1)  # from so many free servers to so many
    for free in reversed(range(n_servers + 1)):
        freed[free, free:], binomial = binomial, np.convolve(binomial, [1 - release, release])
    free_now = np.repeat(np.arange(n_servers + 1), len(pays))
    left = free_now[:, None] - np.arange(2)
    return MDP(
        np.repeat(freed[left], len(pays), axis=2) / len(pays),
        np.outer(np.tile(pays, n_servers + 1), [0, 1]),
        gamma=gamma,
        initial=(free_now == n_servers) / len(pays),
        available=left >= 0,
        action_first=False,
        state_names=itertools.product(range(n_servers + 1), np.asarray(priorities).tolist()),
        action_names=("reject", "accept"),
    )
