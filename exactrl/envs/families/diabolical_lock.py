"""The diabolical combination lock."""

import numpy as np

from exactrl import checks
from exactrl.envs.families.random_parts import instance_generator
from exactrl.mdp import MDP
from exactrl.mdp.entries import Entries, require_few_enough

_PRIZE = 5.0


def diabolical_lock(horizon: int = 10, n_actions: int = 10, swap: float = 0.5, instance_seed: int = 0) -> MDP:
    """Can the agent explore where no fixed sequence of actions works, and the rewards point the wrong way?

    Each level has two live states, each with a secret action of its own, and a dead one. The secret action leads to
    one of the next live states, and any other to the dead track. Staying alive costs `1 / (horizon - 1)` a step,
    but for the last step, which pays 5. So the optimal value is 4. The start is either live state.

    The dynamics are those of `DiabolicalCombinationLock` in the code of HOMER, by Misra, Henaff, Krishnamurthy and
    Langford. Ours shows the state without noise, and leaves out the optional random reward for dying.

    Args:
        horizon: The number of steps in an episode, at least 2.
        n_actions: The number of actions.
        swap: The chance that a secret action crosses to the other live track.
        instance_seed: Picks the secrets.
    """
    horizon, n_actions = checks.integer("horizon", horizon, 2), checks.integer("n_actions", n_actions, 2)
    swap = checks.number("swap", swap, 0, 1)
    require_few_enough("the lock", 2 * (3 * horizon + 2) * n_actions)
    secrets = instance_generator(instance_seed).randint(n_actions, size=(2, horizon), dtype=np.int64)

    # Level h has the live states `firsts[h]` and the next, and then, past level 0, the dead state.
    levels = np.repeat(np.arange(horizon + 1), [2] + [3] * horizon)
    firsts = np.maximum(3 * np.arange(horizon + 1) - 1, 0)
    successors = np.empty((len(levels), n_actions, 2), np.int64)
    successors[:] = firsts[np.minimum(levels + 1, horizon), None, None] + 2
    probabilities = np.tile([1.0, 0.0], (len(levels), n_actions, 1))
    rewards = np.zeros((len(levels), n_actions))
    for track, secret in enumerate(secrets):
        opening = firsts[:-1] + track, secret
        successors[opening] = firsts[1:, None] + [track, 1 - track]
        probabilities[opening] = 1 - swap, swap
        rewards[opening] = np.append(np.full(horizon - 1, -1 / (horizon - 1)), _PRIZE)
    initial = np.where(levels == 0, 0.5, 0.0)
    return MDP(Entries.from_branches(successors, probabilities), rewards, initial=initial, levels=levels)
