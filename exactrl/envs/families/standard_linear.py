"""Random linear MDPs with features of the state and the action.

The features of a pair are a distribution over factors, with 0.7 or more on its main one. The factor that is drawn
decides the next state. The odd states are rich, and the factors take turns in three roles:

| Role | Reward weight | Chance of a rich state | Main factor of |
|---|---|---|---|
| Lure | 0.25 to 0.35 | 0 to 0.1 | All actions but one, in every state |
| Investment | 0 to 0.1 | 0.9 to 1 | The remaining action of a state that is not rich |
| Prize | 0.9 to 1 | 0.7 to 0.8 | The remaining action of a rich state |
"""

import numpy as np

from exactrl import checks
from exactrl.arrays import Floats, Ints
from exactrl.envs.families.random_parts import instance_generator, peaked_distributions
from exactrl.mdp import MDP

# Factor j plays role `j mod 3`. Each role has the least of its rewards, and of its chances of leading to a rich state.
_LURE, _INVESTMENT, _PRIZE = _ROLES = range(3)
_LEAST_REWARDS, _LEAST_CHANCES, _RANGE = np.array([0.25, 0.0, 0.9]), np.array([0.0, 0.9, 0.7]), 0.1
_MOST_SPREAD = 0.3


def standard_linear_mdp(
    n_states: int = 100, dim: int = 6, n_actions: int = 4, gamma: float = 0.9, instance_seed: int = 0
) -> MDP:
    """Can the agent learn from features of the state and the action, with one weight for each?

    The linear MDP of Jin, Yang, Wang and Jordan, "Provably Efficient Reinforcement Learning with Linear Function
    Approximation". Each pair's features are a distribution over `dim` factors, and rewards lie in [0, 1].

    Odd states are rich: one of their actions wins a prize. In the other states one action pays little and leads to a
    rich state, and the rest pay more and do not. So looking ahead pays. Raising `dim` leaves the values and the gaps
    about the same, and adds directions to be learnt.

    Args:
        n_states: The number of states. The start is state 0.
        dim: The length of the features, from 3 to `n_states`. With 2, the greatest reward would always be best.
        n_actions: The number of actions, 2 or more.
        gamma: The discount, below 1.
        instance_seed: Picks the features, the transitions and the rewards.
    """
    n_states, n_actions = checks.integer("n_states", n_states, 3), checks.integer("n_actions", n_actions, 2)
    dim, gamma = checks.integer("dim", dim, len(_ROLES)), checks.discount("gamma", gamma)
    if dim > n_states:
        raise ValueError(f"dim must be at most n_states, {n_states}, got {dim}")
    checks.size("the linear MDP", n_states * n_actions * dim)
    rng = instance_generator(instance_seed)

    roles = np.arange(dim) % len(_ROLES)
    reward_weights = _LEAST_REWARDS[roles] + rng.uniform(0, _RANGE, dim)
    mu = _measures(rng, n_states, _LEAST_CHANCES[roles] + rng.uniform(0, _RANGE, dim))
    main = _main_factors(rng, n_states, n_actions, roles).ravel()
    features = peaked_distributions(rng, main, np.ones((1, dim), bool), _MOST_SPREAD)
    return MDP.low_rank(features.reshape(n_states, n_actions, dim), mu, reward_weights, gamma=gamma)


def levelled_standard_linear_mdp(
    n_states: int = 100, dim: int = 6, n_actions: int = 4, horizon: int = 10, instance_seed: int = 0
) -> MDP:
    """Can the agent learn from features of the state and the action, over episodes of a fixed length?

    `standard_linear_mdp` with a horizon. At each level every policy's Q is linear in the first `dim` columns of the
    observation. The others are a one-hot code of the level.

    Args:
        n_states: The states in a level. Level 0 has only the start.
        dim: The length of the features without that code, from 3 to `n_states`.
        n_actions: The number of actions, 2 or more.
        horizon: The number of steps in an episode.
        instance_seed: Picks the features, the transitions and the rewards, as for `standard_linear_mdp`.
    """
    horizon = checks.integer("horizon", horizon)
    return standard_linear_mdp(n_states, dim, n_actions, instance_seed=instance_seed).with_horizon(horizon)


def _measures(rng: np.random.RandomState, n_states: int, chances: Floats) -> Floats:
    """Row j puts `chances[j]` on the rich states."""
    mu = np.empty((len(chances), n_states))
    for states, shares in ((mu[:, 0::2], 1 - chances), (mu[:, 1::2], chances)):
        states[:] = shares[:, None] * rng.dirichlet(np.ones(states.shape[1]), len(chances))
    return mu


def _main_factors(rng: np.random.RandomState, n_states: int, n_actions: int, roles: Ints) -> Ints:
    """The factor that each pair mostly draws. It is a lure, but for one action of each state."""
    states, of_pairs = np.arange(n_states), np.full((n_states, n_actions), _LURE)
    of_pairs[states, rng.randint(n_actions, size=n_states, dtype=np.int64)] = np.where(states % 2, _PRIZE, _INVESTMENT)
    ranks = (rng.random_sample(of_pairs.shape) * np.bincount(roles)[of_pairs]).astype(np.int64)
    return of_pairs + len(_ROLES) * ranks
