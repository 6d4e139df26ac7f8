"""What features can express: the fixed point of linear TD, and the distance from a linear MDP."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from exactrl import checks
from exactrl.arrays import Floats
from exactrl.exact.criterion import variant
from exactrl.exact.diagnostics.feature_blocks import Block, as_table, blocks_of, features_of
from exactrl.exact.diagnostics.mixing import recurrent_states, stationary_distribution
from exactrl.exact.diagnostics.occupancy import occupancy, visited_states
from exactrl.exact.evaluation import evaluate
from exactrl.exact.policies import Policy, read_policy
from exactrl.exact.termination import NeverEnds
from exactrl.mdp import MDP

RESOLUTION = 1e-6  # of `low_rank`, which is the root of a difference of squares

_SPANNED = 1e-11  # a state's features are in a span if no more than this share of them is left
_MOST_DROPPED = 1e-6  # what is left then, as a share of the features' least singular value
_LEAST_ROOT = 1e-250  # a weight that underflows still decides what the others leave open


class LinearResiduals(NamedTuple):
    """The largest errors that remain when a model is fitted to its features by least squares.

    Features of the state get a fit for each action. Features of the state and the action get one fit, or after
    `with_horizon` one for each level. Assumption 1.3 of Hu, Ji and Telgarsky says that `reward` and `next_features` are
    0. The Q of every policy is linear in the features if `reward` and `low_rank` are 0.

    Attributes:
        reward: The error in a mean reward.
        next_features: The error in an entry of the expected features of the next state.
        low_rank: The error in a distribution of the next state, relative to its Euclidean norm. Below 1e-6 it is 0.
    """

    reward: float
    next_features: float
    low_rank: float


def td_fixed_point(mdp: MDP, policy: Policy, features: ArrayLike | None = None) -> Floats:
    """The weights U at which the expected update of linear TD under a policy is 0. They estimate Q as `features @ U`.

    Steps are weighted by the stationary distribution, or by the visits of an episode if episodes end. A step counts
    however rare it is. If the steps do not determine U, the solution with the least norm is returned.

    Args:
        mdp: The model.
        policy: A policy in any form that `evaluate` takes.
        features: Shape `(S, d)` or `(S, A, d)`. By default they are `mdp.features`, or one-hot if that is None. It is
            None for `LevelledMDP` and the locks, so pass their observations to work with those.

    Returns:
        Shape `(d, A)` for features of the state, and `(d,)` for features of the state and the action. After
            `with_horizon`, the latter have a column for each level.

    Raises:
        ValueError: If the features are nearly dependent, with a condition number of about 1e10 or more.
    """
    table, blocks = read_policy(mdp, policy), blocks_of(mdp, features)
    undiscounted = variant(mdp, gamma=1.0, ends=mdp.ends)
    if episodic := mdp.ends.any():
        seen = visited_states(undiscounted, table, mdp.initial > 0)
    else:
        seen = recurrent_states(mdp, table)
    taken = seen[:, None] & (table > 0)
    if blocks is None:
        return np.where(taken, evaluate(mdp, table).Q, 0.0)

    unknowns = blocks[0].features.shape[1] * len(blocks)
    checks.size("the TD fixed point's equations", max(unknowns, mdp.n_states) * unknowns)
    try:
        states = occupancy(undiscounted, table) if episodic else stationary_distribution(mdp, table)
    except NeverEnds:
        raise ValueError("an episode may never end under this policy, so its visits cannot weigh TD's steps") from None
    roots = np.maximum(np.sqrt(states)[:, None] * np.sqrt(table), _LEAST_ROOT) * taken
    fits = [_weighted_fit(block.features, block.of(roots)) for block in blocks]

    def fitted(targets: Floats) -> Floats:
        return np.concatenate([fit.solver @ block.of(targets) for fit, block in zip(fits, blocks, strict=True)])

    onward = [
        fitted(mdp.transitions.expect((as_table(mdp, [block], [column]) * table).sum(axis=1)))
        for fit, block in zip(fits, blocks, strict=True)
        for column in fit.columns
    ]
    system = np.eye(len(onward)) - mdp.gamma * np.reshape(onward, (len(onward), len(onward))).T
    if onward and np.linalg.svdvals(system)[-1] < 1e-12:
        raise ValueError("TD has no single fixed point here: its discount must be below 1, or its episodes must end")
    parts = np.split(np.linalg.solve(system, fitted(mdp.rewards)), np.cumsum([len(fit.columns) for fit in fits])[:-1])
    weights = np.stack([np.linalg.pinv(fit.directions) @ part for fit, part in zip(fits, parts, strict=True)], axis=1)
    return weights[:, 0] if len(blocks) == 1 and blocks[0].actions == slice(None) else weights


def linear_residuals(mdp: MDP, features: ArrayLike | None = None) -> LinearResiduals:
    """How far a model is from being linear in its features, over the available actions of its non-terminal states.

    Args:
        mdp: The model.
        features: Shape `(S, d)` or `(S, A, d)`. By default they are `mdp.features`, or one-hot if that is None. It is
            None for `LevelledMDP` and the locks, so pass their observations to work with those.
    """
    given, blocks = features_of(mdp, features), blocks_of(mdp, features)
    if given is None or blocks is None:
        return LinearResiduals(0.0, 0.0, 0.0)
    live = mdp.available & ~mdp.terminal[:, None]
    masks = [(block, block.of(live)[:, None]) for block in blocks if block.of(live).any()]
    bases = [block._replace(features=_span(block.features * mask)[0] * mask) for block, mask in masks]

    def error(targets: Floats) -> float:
        parts = ((basis.features, basis.of(targets * live)) for basis in bases)
        return max(float(np.abs(part - basis @ (basis.T @ part)).max()) for basis, part in parts)

    next_features = max(error(mdp.transitions.expect(feature)) for feature in given.reshape(mdp.n_states, -1).T)
    norms = mdp.transitions.squared_norms()
    worst = max(float(_unexplained(mdp, basis, basis.of(norms))[basis.of(live)].max()) for basis in bases)
    return LinearResiduals(error(mdp.rewards), next_features, worst**0.5 if worst > RESOLUTION**2 else 0.0)


def _span(features: Floats) -> tuple[Floats, Floats]:
    """The left singular vectors and the singular values, less those that are only rounding."""
    basis, scales, _ = np.linalg.svd(features, full_matrices=False)
    kept = scales > scales[0] * max(features.shape) * np.finfo(float).eps
    return basis[:, kept], scales[kept]


class _Fit(NamedTuple):
    """The weighed states' features are `columns.T @ directions`, and `solver @ y` is the fit of y on `columns`."""

    columns: Floats
    directions: Floats
    solver: Floats


def _weighted_fit(features: Floats, roots: Floats) -> _Fit:
    """Least squares with the weights `roots ** 2`, which under a softmax policy lie hundreds of digits apart.

    A pseudo-inverse would drop the directions that only light states have. So, as in Hough and Vavasis's "Complete
    Orthogonal Decomposition for Weighted Least Squares", the heaviest state gives each next direction, and a state that
    those so far span has no say in the later ones.
    """
    left, negligible = features * (roots > 0)[:, None], _SPANNED * np.linalg.norm(features, axis=1)
    finest = _span(left)[1].min(initial=np.inf)
    columns, directions, tests = [], [], []
    for _ in range(features.shape[1]):
        norms = np.linalg.norm(left, axis=1)
        if (norms[norms <= negligible] > _MOST_DROPPED * finest).any():
            raise ValueError("the features are too nearly dependent for float64: make them orthogonal first")
        left[norms <= negligible] = 0
        if not left.any():
            break
        heaviest = np.where(norms > negligible, roots * norms, 0).argmax()
        direction = left[heaviest].copy()
        column = left @ direction / norms[heaviest] ** 2
        left -= np.outer(column, direction)
        shares, size = roots / roots[heaviest], np.abs(column).max()
        columns.append(column / size)
        directions.append(direction * size)
        tests.append(column * shares * shares * size)
    stacked, equations = (np.reshape(rows, (-1, len(features))) for rows in (columns, tests))
    solver = np.linalg.solve(equations @ stacked.T, equations).astype(np.float64)
    return _Fit(stacked, np.reshape(directions, (-1, features.shape[1])), solver)


def _unexplained(mdp: MDP, basis: Block, norms: Floats) -> Floats:
    """`|p - f|^2 / |p|^2` for each row p and its fit f. As `|p|^2 - 2 p.f + |f|^2` it needs no `S x S` array."""
    transitions, columns = mdp.transitions, basis.features.T
    rows = np.array([transitions.push(as_table(mdp, [basis], [column])) for column in columns]).reshape(
        -1, mdp.n_states
    )
    overlap = sum(column * basis.of(transitions.expect(row)) for column, row in zip(columns, rows, strict=True))
    fitted = (basis.features @ (rows @ rows.T) * basis.features).sum(axis=1)
    return (norms - 2 * overlap + fitted) / norms
