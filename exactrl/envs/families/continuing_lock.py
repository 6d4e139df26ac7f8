"""The combination lock as a task that never ends."""

import numpy as np

from exactrl import checks
from exactrl.envs.families.random_parts import instance_generator
from exactrl.mdp import MDP
from exactrl.mdp.entries import Entries, require_few_enough


def continuing_lock(length: int = 6, n_actions: int = 2, gamma: float = 0.9, instance_seed: int = 0) -> MDP:
    """Can the agent explore in one unbroken trajectory, where every mistake undoes its progress?

    The state counts the secret actions taken in a row. A wrong action leads back to the start. So does the last
    secret action, which pays 1.

    Args:
        length: The length of the secret.
        n_actions: The number of actions.
        gamma: The discount, below 1.
        instance_seed: Picks the secret.
    """
    length, n_actions = checks.integer("length", length), checks.integer("n_actions", n_actions, 2)
    gamma = checks.discount("gamma", gamma)
    require_few_enough("the lock", length * n_actions)
    secret = instance_generator(instance_seed).randint(n_actions, size=length, dtype=np.int64)

    states = np.arange(length)
    successors = np.zeros((length, n_actions, 1), np.int64)
    successors[states, secret, 0] = (states + 1) % length
    rewards = np.zeros((length, n_actions))
    rewards[-1, secret[-1]] = 1
    return MDP(Entries.from_branches(successors), rewards, gamma=gamma)
