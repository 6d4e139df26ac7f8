"""The combination lock."""

import numpy as np

from exactrl import checks
from exactrl.envs.families.random_parts import instance_generator
from exactrl.mdp import MDP
from exactrl.mdp.entries import Entries, require_few_enough


def combination_lock(
    horizon: int = 10, n_actions: int = 4, decoy: float = 0.0, slip: float = 0.0, instance_seed: int = 0
) -> MDP:
    """Can the agent find a reward that chance finds once in `n_actions ** horizon` episodes?

    One secret action a level stays on the live track, and the last one pays 1. Any other leads to a dead track.
    It is the example in Remark 3.2 of Hu, Ji and Telgarsky, and in footnote 3 of Dim and Mansour.

    Args:
        horizon: The length of the secret.
        n_actions: The number of actions.
        decoy: A reward that is paid once, on entering the dead track.
        slip: The chance that a right action leads there too.
        instance_seed: Picks the secret.
    """
    horizon, n_actions = checks.integer("horizon", horizon), checks.integer("n_actions", n_actions, 2)
    decoy, slip = checks.number("decoy", decoy), checks.number("slip", slip, 0, 1)
    require_few_enough("the lock", 2 * (2 * horizon + 1) * n_actions)
    secret = instance_generator(instance_seed).randint(n_actions, size=horizon, dtype=np.int64)

    # State 0 is the start. Level h has the live state 2h - 1 and the dead state 2h.
    levels = np.arange(1, 2 * horizon + 2) // 2
    live = np.maximum(2 * np.arange(horizon) - 1, 0)
    stays_alive = np.zeros((len(levels), n_actions))
    stays_alive[live, secret] = 1 - slip
    probabilities = np.stack([stays_alive, 1 - stays_alive], axis=-1)
    next_live = 2 * np.minimum(levels + 1, horizon) - 1
    successors = np.broadcast_to(next_live[:, None, None] + [0, 1], probabilities.shape)
    rewards = np.zeros(probabilities.shape)
    rewards[live[-1], :, 0] = 1
    rewards[live, :, 1] = decoy
    return MDP(Entries.from_branches(successors, probabilities), rewards.ravel(), levels=levels)
