"""Garnets: random sparse MDPs."""

from exactrl import checks
from exactrl.envs.families.random_parts import instance_generator, random_entries
from exactrl.mdp import MDP
from exactrl.mdp.entries import require_few_enough


def garnet(
    n_states: int = 100, n_actions: int = 4, branching: int = 5, gamma: float = 0.95, instance_seed: int = 0
) -> MDP:
    """How does the agent do on a problem that nobody designed?

    Each state and action leads to a few states that are drawn uniformly, with probabilities that are uniform on the
    simplex, and pays a fixed reward that is drawn uniformly from [0, 1]. The start is state 0.
    The family is usually credited to Archibald, McKinnon and Thomas, "On the generation of Markov decision processes".

    Args:
        n_states: The number of states.
        n_actions: The number of actions.
        branching: The successors of each state and action, at most `n_states`.
        gamma: The discount, below 1.
        instance_seed: Picks the transitions and the rewards.
    """
    n_states, n_actions = checks.integer("n_states", n_states), checks.integer("n_actions", n_actions)
    branching, gamma = checks.integer("branching", branching, 1, n_states), checks.discount("gamma", gamma)
    require_few_enough("the Garnet", n_states * n_actions * branching)
    rng = instance_generator(instance_seed)
    entries = random_entries(rng, n_states, n_actions, branching)
    return MDP(entries, rng.random_sample((n_states, n_actions)), gamma=gamma)
