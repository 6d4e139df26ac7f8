"""RiverSwim."""

import numpy as np

from exactrl import checks
from exactrl.envs.families.random_parts import instance_generator
from exactrl.mdp import MDP
from exactrl.mdp.entries import Entries, require_few_enough


def continuing_river_swim(n_states: int = 6, gamma: float = 0.95, instance_seed: int = 0) -> MDP:
    """Will the agent swim against the current for a large reward, when a small one lies at hand?

    Action 0 drifts left, and pays 0.005 at the left bank, where the agent starts. Action 1 swims right, mostly
    in vain, and pays 1 at the right bank. Sources differ on the numbers: these are those of Osband's TabulaRL.

    Args:
        n_states: The width of the river.
        gamma: The discount, below 1.
        instance_seed: Changes nothing, since there is only one river.
    """
    n_states, gamma = checks.integer("n_states", n_states, 2), checks.discount("gamma", gamma)
    require_few_enough("the river", n_states * 2 * 3)
    instance_generator(instance_seed)

    # The branches are: back, stay, advance.
    probabilities = np.tile([[1, 0, 0], [0.05, 0.6, 0.35]], (n_states, 1, 1))
    probabilities[0, 1], probabilities[-1, 1] = (0, 0.4, 0.6), (0.4, 0.6, 0)
    successors = np.clip(np.arange(n_states)[:, None, None] + np.tile([-1, 0, 1], (2, 1)), 0, n_states - 1)
    rewards = np.zeros((n_states, 2))
    rewards[0, 0], rewards[-1, 1] = 0.005, 1
    return MDP(Entries.from_branches(successors, probabilities), rewards, gamma=gamma)


def river_swim(n_states: int = 6, horizon: int = 20, instance_seed: int = 0) -> MDP:
    """Will the agent swim against the current for a large reward, in the time that an episode gives it?

    `continuing_river_swim` with a horizon. A state's position is its place in the river.

    Args:
        n_states: The width of the river.
        horizon: The number of steps in an episode.
        instance_seed: Changes nothing, since there is only one river.
    """
    return continuing_river_swim(n_states, instance_seed=instance_seed).with_horizon(horizon)
