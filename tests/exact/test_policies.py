"""Unavailable actions, and the forms of a policy, through every function that takes one."""

import itertools

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose

import exactrl
from exactrl import MDP, exact
from exactrl.exact.criterion import variant
from exactrl.mdp.horizon import unroll
from exactrl.mdp.transitions import UnrolledTransitions
from tests.exact.oracles import assert_accurate, dense_system, dense_values, random_policy, random_sparse

EPISODIC = ["occupancy", "visitation", "entropy", "kl_from_optimal", "is_irreducible", "td_fixed_point"]
EPISODIC += ["direct_gradient", "softmax_gradient", "natural_gradient"]
KINDS = {
    "discounted": (0.9, [], None),
    "total": (1, [5], None),
    "levelled": (1, [5], 4),
    "discounted levels": (0.8, [5], 4),
}


def twins(kind, seed):
    """A model with two actions, the same with an unavailable one put anywhere, and the columns of the first two."""
    rng, (gamma, terminal, horizon) = np.random.default_rng(seed), KINDS[kind]
    P, R = rng.dirichlet(np.ones(6), (6, 2)), rng.normal(size=(6, 2))
    P[0, 1], R[0, 1], R[terminal] = P[0, 0], R[0, 0], 0  # a tie
    available = np.arange(3) != rng.integers(3, size=(6, 1))
    wide_P, wide_R = np.zeros((6, 3, 6)), np.zeros((6, 3))
    wide_P[available], wide_R[available] = P.reshape(12, 6), R.ravel()
    options = {"gamma": gamma, "terminal": terminal, "features": rng.random((6, 2))}
    plain, masked = MDP(P, R, **options), MDP(wide_P, wide_R, **options)
    if horizon:
        plain, masked = (it.with_horizon(horizon, gamma=gamma) for it in (plain, masked))
        available = available[masked.positions]
    return plain, masked, available


def widened(table, available, filler=0.0):
    wide = np.full(available.shape, filler)
    wide[available] = table.ravel()
    return wide


@pytest.mark.parametrize(("kind", "seed"), list(itertools.product(KINDS, range(3))))
def test_an_unavailable_action_is_as_if_it_were_not_there(kind, seed):
    plain, masked, available = twins(kind, seed)
    policy, live = random_policy(plain), ~plain.terminal
    wide = widened(policy, available)

    def same(found, table, filler=0.0):
        assert_allclose(found[live], widened(table, available, filler)[live], atol=1e-9)

    for criterion in (None, "average")[: 1 if plain.horizon else 2]:
        ours, theirs = (exact.solve(it, criterion=criterion) for it in (masked, plain))
        same(ours.Q, theirs.Q, -np.inf)
        same(ours.policy, theirs.policy)
        assert theirs.policy[0].tolist() == [0.5, 0.5]
        found = exact.evaluate(masked, wide, criterion=criterion)
        same(found.Q, exact.evaluate(plain, policy, criterion=criterion).Q, -np.inf)
    same(exact.uniform_policy(masked), np.full(policy.shape, 0.5))
    same(exact.action_gaps(masked), exact.action_gaps(plain), np.inf)
    for gradient in (exact.direct_gradient, exact.softmax_gradient, exact.natural_gradient):
        same(gradient(masked, wide), gradient(plain, policy))
    for measure in (exact.entropy, exact.kl_from_optimal):
        assert_accurate(measure(masked, wide), measure(plain, policy))
        assert_accurate(measure(masked, logits=widened(np.log(policy), available, 7.0)), measure(plain, policy))
    assert_allclose(exact.diameter(masked), exact.diameter(plain))
    if plain.horizon:
        assert_allclose(exact.mismatch_coefficient(masked, 0.2), exact.mismatch_coefficient(plain, 0.2))


def test_a_linear_model_stays_linear_where_actions_are_unavailable():
    P, features = np.eye(4)[[[0, 2], [0, 2], [1, 3], [1, 3]]], np.eye(2)[[0, 0, 1, 1]]
    mdp = MDP(P, [[1, 2], [1, -np.inf], [-np.inf, 4], [3, 4]], gamma=0.5, features=features)
    assert_allclose(exact.linear_residuals(mdp), 0, atol=1e-12)


def test_a_policy_that_takes_an_unavailable_action_is_refused_by_name():
    mdp = MDP(np.ones((1, 2, 1)), [[1, -np.inf]], gamma=0.5, state_names=["home"], action_names=["stay", "fly"])
    for policy in ([[1 - 1e-9, 1e-9]], [1]):
        with pytest.raises(ValueError, match=r"action 1 \('fly'\) in state 0 \('home'\), where it is unavailable"):
            exact.evaluate(mdp, policy)


@pytest.mark.parametrize("name", EPISODIC)
@pytest.mark.parametrize("at_the_end", [0, -1, np.nan])
def test_a_policy_may_be_actions_and_says_nothing_of_terminal_states(name, at_the_end):
    mdp, function = twins("total", 0)[0], getattr(exact, name)
    actions = [*exact.solve(mdp).policy.argmax(axis=1)[:5]]
    table = np.eye(2)[[*actions, 0]]
    for policy in ([*actions, at_the_end], [*table[:5], [at_the_end] * 2], actions, table[:5]):
        assert_allclose(function(mdp, policy), function(mdp, table))


@pytest.mark.parametrize("action", [2, -1, 0.5, np.nan])
def test_an_action_that_does_not_exist_is_refused(action):
    with pytest.raises(ValueError, match="from 0 to 1, but state 3 has"):
        exact.evaluate(twins("discounted", 0)[0], [0, 1, 0, action, 0, 0])


def test_diagnostics_of_discounted_levels_that_share_their_transitions():
    rng = np.random.default_rng(0)
    base = random_sparse(rng, 8, 4, terminal=[7], features=rng.random((8, 2)))
    own = base.with_horizon(5, gamma=0.7)
    shared, policy = variant(own, **unroll(base, 5, 0.7, worth_copying=0)), random_policy(own)
    assert isinstance(shared.transitions, UnrolledTransitions)
    visits = np.linalg.solve(dense_system(own, policy).T, own.initial)
    assert_accurate(exact.occupancy(shared, policy), visits)
    P, R = own.to_dense()
    assert_accurate(exact.direct_gradient(shared, policy), visits[:, None] * (R + 0.7 * P @ dense_values(own, policy)))
    for name in EPISODIC:
        assert_allclose(getattr(exact, name)(shared, policy), getattr(exact, name)(own, policy), atol=1e-9)
    for function in (exact.action_gaps, exact.diameter, exact.linear_residuals):
        assert_allclose(function(shared), function(own), atol=1e-9)
    assert_allclose(exact.mismatch_coefficient(shared, 0.1), exact.mismatch_coefficient(own, 0.1))


class Ledge(gym.Env):
    """Cell 1 may end the episode, so the model has two states for it. Cells past 4 are never seen."""

    action_space = gym.spaces.Discrete(2)

    def __init__(self, n_cells):
        self.observation_space = gym.spaces.Discrete(n_cells)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = 2
        return self.cell, {}

    def step(self, action):
        self.cell = max(self.cell + (1 if action else -1), 0)
        fell = self.cell == 1 and self.np_random.random() < 0.5
        return self.cell, float(self.cell == 4), fell or self.cell == 4, False, {}


@pytest.mark.parametrize("n_cells", [5, 6, 7], ids=["fewer rows than states", "as many", "more"])
def test_a_table_may_have_a_row_for_each_observation(n_cells):
    mdp = exactrl.MDP.from_gymnasium(Ledge(n_cells), gamma=0.9)
    assert mdp.n_states == 6
    table = np.random.default_rng(0).dirichlet(np.ones(2), n_cells)
    (stay, right), chain = table[:4].T, np.zeros((4, 4))
    chain[range(4), [0, 0, 1, 2]], chain[range(3), range(1, 4)] = stay, right[:3]
    chain[:, 1] /= 2
    values = np.linalg.solve(np.eye(4) - 0.9 * chain, [0, 0, 0, right[3]])
    assert exactrl.evaluate(mdp, table).value == pytest.approx(values[2], abs=1e-12)
    assert exactrl.evaluate(mdp, [0, 0, 1, 1, 0, 0, 0][:n_cells]).value == pytest.approx(0.9)
