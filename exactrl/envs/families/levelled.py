"""Random levelled MDPs."""

import numpy as np

from exactrl import checks
from exactrl.envs.families.random_parts import instance_generator, random_branches
from exactrl.mdp import MDP
from exactrl.mdp.entries import Entries, require_few_enough


def levelled_mdp(
    horizon: int = 5, width: int = 5, n_actions: int = 3, branching: int | None = None, instance_seed: int = 0
) -> MDP:
    """Can the agent assign credit over a horizon, where exploring is easy?

    The setting of Dim and Mansour, "Regret minimization of Tabular Policy Gradient": one start state, one end
    state, every state reachable, and rewards that are uniform in [0, 1].

    Args:
        horizon: The number of steps in an episode.
        width: The states in a level. The first levels are narrower if `branching` could not reach so many.
        n_actions: The number of actions.
        branching: The successors of each state and action. None means the whole next level.
        instance_seed: Picks the transitions and the rewards.
    """
    horizon, width = checks.integer("horizon", horizon), checks.integer("width", width)
    n_actions = checks.integer("n_actions", n_actions)
    branching = width if branching is None else checks.integer("branching", branching, 1, width)
    require_few_enough("the levelled MDP", horizon * width * n_actions * branching)
    rng = instance_generator(instance_seed)

    widths, first, parts = [1], 0, []
    for level in range(1, horizon + 1):
        pairs = widths[-1] * n_actions
        targets = 1 if level == horizon else min(width, pairs * branching)
        branches = min(branching, targets)
        successors, probabilities = random_branches(rng, pairs, targets, branches)
        if branches < targets:
            # Deal the next level out to some of the pairs, so that each of its states can be reached.
            dealt = rng.permutation(pairs)[: -(-targets // branches)]
            successors[dealt] = np.resize(rng.permutation(targets), (len(dealt), branches))
        rows = first * n_actions + np.repeat(np.arange(pairs), branches)
        first += widths[-1]
        parts.append((rows, first + successors.ravel(), probabilities.ravel()))
        widths.append(targets)

    n_states = first + 1
    entries = Entries(n_states, n_actions, *map(np.concatenate, zip(*parts, strict=True)))
    rewards, levels = rng.random_sample((n_states, n_actions)), np.repeat(np.arange(horizon + 1), widths)
    return MDP(entries, rewards, levels=levels, terminal_rewards="ignore")
