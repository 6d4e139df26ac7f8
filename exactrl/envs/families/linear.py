"""Random low-rank MDPs."""

from collections.abc import Sequence

import numpy as np

from exactrl import checks
from exactrl.arrays import Floats, Ints
from exactrl.envs.families.random_parts import GRID, instance_generator, peaked_distributions, random_entries
from exactrl.mdp import MDP
from exactrl.mdp.entries import require_few_enough
from exactrl.mdp.readers.factors import mix_in, read_low_rank

_RESIDUAL_BRANCHING = 5
_REDRAWS = 100


def linear_mdp(
    n_states: int = 50,
    dim: int = 8,
    n_actions: int = 4,
    gamma: float = 0.9,
    ties: int | Sequence[int] | None = None,
    misspecification: float = 0.0,
    instance_seed: int = 0,
) -> MDP:
    """Can the agent learn from features, in one unbroken trajectory?

    The setting of Hu, Ji and Telgarsky, "Actor-critic is implicitly biased towards high entropy optimal policies".
    Every policy's Q is linear in the features, whose norms lie in [1/2, 1]. Rewards lie in [0, 1]. The features are
    exact in float32, so the model and the observations agree.

    Looking ahead pays. Over the instances 0 to 99, acting greedily on the immediate reward leaves a median of 19% of
    the uniform policy's suboptimality. With `ties=1` it does worse than the uniform policy.

    Args:
        n_states: The number of states. The start is state 0.
        dim: The length of the features, from 2 to `n_states`.
        n_actions: The number of actions.
        gamma: The discount, below 1.
        ties: Plants this many optimal actions in each state, and any other is worse by 0.05 or more.
            A list is cycled over blocks of states.
        misspecification: The weight of sparse random transitions that are mixed in, which the features do not explain.
        instance_seed: Picks the features, the transitions and the rewards.
    """
    n_states, n_actions = checks.integer("n_states", n_states, 2), checks.integer("n_actions", n_actions)
    dim = checks.integer("dim", dim, 2)
    if dim > n_states:
        raise ValueError(f"dim must be at most n_states, {n_states}, got {dim}")
    gamma = checks.discount("gamma", gamma)
    misspecification = checks.number("misspecification", misspecification, 0, 1)
    checks.size("the linear MDP", n_states * dim * n_actions)
    if misspecification > 0:
        require_few_enough("the residual transitions", n_states * n_actions * _RESIDUAL_BRANCHING)
    rng = instance_generator(instance_seed)

    if ties is None:
        features, mu, reward_weights = _random_factors(rng, n_states, dim, n_actions)
    else:
        listed = list(ties) if np.ndim(ties) == 1 and np.size(ties) else [ties]  # type: ignore[arg-type]
        counts = [checks.integer("ties", count, 1, n_actions) for count in listed]
        features, mu, reward_weights = _plant_ties(rng, n_states, dim, n_actions, gamma, counts)
    transitions = read_low_rank(features, mu)
    if misspecification > 0:
        residual = random_entries(rng, n_states, n_actions, min(_RESIDUAL_BRANCHING, n_states))
        transitions = mix_in(transitions, residual, misspecification)
    return MDP(transitions, transitions.features @ reward_weights, gamma=gamma)


def levelled_linear_mdp(
    n_states: int = 50, dim: int = 8, n_actions: int = 4, horizon: int = 10, instance_seed: int = 0
) -> MDP:
    """Can the agent learn from features, over episodes of a fixed length?

    `linear_mdp` with a horizon. At each level every policy's Q is linear in the first `dim` features. The others are
    a one-hot code of the level.

    Args:
        n_states: The states in a level. Level 0 has only the start.
        dim: The length of the features without that code, from 2 to `n_states`.
        n_actions: The number of actions.
        horizon: The number of steps in an episode.
        instance_seed: Picks the features, the transitions and the rewards, as for `linear_mdp`.
    """
    horizon = checks.integer("horizon", horizon)
    return linear_mdp(n_states, dim, n_actions, instance_seed=instance_seed).with_horizon(horizon)


def _features(rng: np.random.RandomState, n_states: int, blocks: Ints) -> Floats:
    """Distinct distributions. That of state s has at least 1/2 at `s mod dim`, and the rest in the same block."""
    dim = len(blocks)
    features, pending = np.empty((n_states, dim)), np.arange(n_states)
    for _ in range(_REDRAWS):
        main = pending % dim
        features[pending] = peaked_distributions(rng, main, blocks[main, None] == blocks, 0.5)
        pending = _repeats(features)
        if not pending.size:
            return features
    raise ValueError(f"float32 features of dim {dim} cannot tell {n_states} states apart: raise dim")


def _repeats(features: Floats) -> Ints:
    """The rows that equal an earlier one."""
    # Sorting whole rows is slow, so first keep those that share a hash. It is exact, so equal rows do share it.
    keys = (features * GRID).astype(np.uint64) @ np.random.PCG64(0).random_raw(features.shape[1])
    ordered = np.sort(keys)
    suspects = np.flatnonzero(np.isin(keys, ordered[1:][ordered[1:] == ordered[:-1]]))
    _, firsts = np.unique(features[suspects].view(f"V{features.strides[0]}"), return_index=True)
    return np.delete(suspects, firsts)


def _random_factors(
    rng: np.random.RandomState, n_states: int, dim: int, n_actions: int
) -> tuple[Floats, Floats, Floats]:
    """Half of a reward belongs to the state, and an action favours one kind of state: so looking ahead pays."""
    features = _features(rng, n_states, blocks=np.zeros(dim, int))
    mu = np.full((dim, n_actions, n_states), 0.05 / n_states)
    for pair, kind in np.ndenumerate(rng.randint(dim, size=(dim, n_actions), dtype=np.int64)):
        favoured = mu[pair][kind::dim]
        favoured += 0.95 * rng.dirichlet(np.full(len(favoured), 0.3))
    return features, mu, (rng.random_sample((dim, 1)) + rng.random_sample((dim, n_actions))) / 2


def _plant_ties(
    rng: np.random.RandomState, n_states: int, dim: int, n_actions: int, gamma: float, counts: list[int]
) -> tuple[Floats, Floats, Floats]:
    """Choose V* and the action gaps first, and then the rewards that make them so."""
    n_blocks = min(n_actions, dim // 2)
    blocks, heights = np.arange(dim) % n_blocks, np.arange(dim) // n_blocks % 2
    features = _features(rng, n_states, blocks)
    tied = np.array([rng.permutation(n_actions) < counts[block % len(counts)] for block in range(n_blocks)])[blocks]
    gaps = np.where(tied, 0, rng.uniform(0.05, 0.1, (dim, n_actions)))
    value_weights = 0.55 / (1 - gamma) + 0.45 * heights

    # Optimal actions lead to the states of high value, so that the immediate reward misleads.
    high = heights[np.arange(n_states) % dim] == 1
    mu = np.full((dim, n_actions, n_states), 0.2 / n_states)
    for factor, action in np.ndindex(dim, n_actions):
        targets = high == tied[factor, action]
        mu[factor, action, targets] += 0.8 * rng.dirichlet(np.full(targets.sum(), 0.3))
    return features, mu, value_weights[:, None] - gaps - gamma * (mu @ (features @ value_weights))
