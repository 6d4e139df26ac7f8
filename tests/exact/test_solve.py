import tracemalloc
from fractions import Fraction

import gymnasium as gym
import numpy as np
import pytest

from exactrl import MDP
from exactrl.exact import evaluate, solve
from exactrl.mdp.entries import Entries
from exactrl.mdp.readers.factors import mix_in
from tests.exact.oracles import (
    assert_accurate,
    dense_values,
    exact_optimum,
    exact_values,
    from_branches,
    grid,
    random_low_rank,
    random_policy,
    random_sparse,
    resetting_lock,
)

GAMMAS = [0, 0.5, 0.99, 1 - 1e-4, 1 - 1e-6]


def with_residual(mdp, successors, weight):
    transitions = mix_in(mdp.transitions, Entries.from_branches(successors, 1 / successors.shape[2]), weight)
    return MDP(transitions, mdp.rewards, gamma=mdp.gamma)


def small_model(kind, rng, gamma):
    if kind in ("low rank", "mixed"):
        mdp = random_low_rank(rng, 6, 3, gamma)
        return mdp if kind == "low rank" else with_residual(mdp, rng.integers(6, size=(6, 3, 2)), 0.7)
    rewards = rng.normal(size=(7, 3)) * {"huge": 1e200, "tiny": 1e-200}.get(kind, 1)
    if kind == "forbidden actions":
        rewards[:, 0] = -1e100
    branches = {"deterministic": 1, "dense": 20}.get(kind, 2)
    terminal = [6] if kind == "ending" else None
    return random_sparse(
        rng, 7, branches, -abs(rewards) if kind == "costs" else rewards, gamma=gamma, terminal=terminal
    )


@pytest.mark.parametrize("gamma", GAMMAS)
@pytest.mark.parametrize(
    "kind",
    ["sparse", "deterministic", "dense", "ending", "costs", "huge", "tiny", "forbidden actions", "low rank", "mixed"],
)
def test_small_models_agree_with_exact_fractions(kind, gamma):
    for seed in range(2):
        mdp = small_model(kind, np.random.default_rng(seed), gamma)
        best = solve(mdp)
        V, Q = exact_optimum(mdp, best.policy.argmax(axis=1))
        assert_accurate(best.V, V)
        assert_accurate(best.Q, Q, V)
        assert_accurate(best.value, V[0], V)
        assert np.array_equal(best.policy > 0, V[:, None] == Q)

        found, (V, Q) = evaluate(mdp, random_policy(mdp)), exact_values(mdp, random_policy(mdp))
        assert_accurate(found.V, V)
        assert_accurate(found.Q, Q, V)


def larger_model(kind, gamma):
    rng = np.random.default_rng(1)
    ring = np.broadcast_to((np.arange(400)[:, None, None] + [[1], [-1], [0]]) % 400, (400, 3, 1))
    return {
        "mixing": lambda: random_sparse(rng, 400, 4, gamma=gamma),
        "dense": lambda: MDP(rng.dirichlet(np.ones(100), (100, 4)), rng.random((100, 4)), gamma=gamma),
        "dense, close rewards": lambda: MDP(
            rng.dirichlet(np.full(100, 0.05), (100, 4)) + 1e-12, rng.random((100, 1)).repeat(4, 1), gamma=gamma
        ),
        "dense, slow to mix": lambda: MDP(
            0.99 * np.eye(400)[ring[..., 0]] + 0.01 / 400, rng.random((400, 3)), gamma=gamma
        ),
        "deterministic": lambda: random_sparse(rng, 400, 1, gamma=gamma),
        "rarely ending": lambda: random_sparse(rng, 400, 4, gamma=gamma, terminal=[399]),
        "grid with a goal": lambda: grid(20, 0.4, -1.0, gamma=gamma, terminal=[210]),
        "grid with random rewards": lambda: grid(20, 2 / 3, rng.normal(size=(400, 1)), gamma=gamma),
        "low rank": lambda: random_low_rank(rng, 400, 5, gamma),
        "high rank": lambda: random_low_rank(rng, 400, 60, gamma, concentration=0.002),
        "low rank and a ring": lambda: with_residual(random_low_rank(rng, 400, 4, gamma), ring, 0.9999),
    }[kind]()


@pytest.mark.parametrize("gamma", [0.9, 0.9999])
@pytest.mark.parametrize(
    "kind",
    [
        *("mixing", "deterministic", "rarely ending", "grid with a goal", "grid with random rewards"),
        *("low rank", "high rank", "low rank and a ring"),
        *("dense", "dense, close rewards", "dense, slow to mix"),
    ],
)
def test_larger_models_agree_with_dense_linear_algebra(kind, gamma):
    mdp = larger_model(kind, gamma)
    best, (P, R) = solve(mdp), mdp.to_dense()
    V = dense_values(mdp, best.policy)
    assert_accurate(best.V, V)
    assert_accurate(best.Q, R + gamma * P @ V, V)
    assert ((R + gamma * P @ V).max(axis=1) - V).max() < 1e-12 * np.abs(V).max()
    assert_accurate(evaluate(mdp, random_policy(mdp)).V, dense_values(mdp, random_policy(mdp)))


@pytest.mark.parametrize("kind", ["sparse", "ending", "huge", "low rank", "mixed"])
def test_levelled_models_agree_with_backward_induction(kind):
    base = small_model(kind, np.random.default_rng(2), 0.5)
    mdp, (P, R) = base.with_horizon(5), base.to_dense()
    Q = np.zeros((6, *R.shape))
    for level in reversed(range(5)):
        Q[level] = R + P @ Q[level + 1].max(axis=1)
    best = solve(mdp)
    assert_accurate(best.Q, Q[mdp.levels, mdp.positions])
    assert_accurate(best.V, Q.max(axis=2)[mdp.levels, mdp.positions])
    assert_accurate(evaluate(mdp, best.policy).V, best.V)
    assert_accurate(evaluate(mdp, random_policy(mdp)).V, dense_values(mdp, random_policy(mdp)))
    assert (best.V[mdp.terminal] == 0).all() and (best.policy[mdp.terminal] == 1 / 3).all()


def test_levels_that_repeat_grow_shrink_or_alternate_agree_with_dense_linear_algebra():
    for seed in range(60):
        rng = np.random.default_rng(seed)
        initial = np.append(rng.dirichlet(np.ones(5)), 0) if seed % 2 else 0
        base = random_sparse(rng, 6, rng.integers(1, 3), n_actions=rng.integers(1, 3), initial=initial, terminal=[5])
        mdp = base.with_horizon(rng.integers(1, 9))
        assert_accurate(evaluate(mdp, random_policy(mdp)).V, dense_values(mdp, random_policy(mdp)))
        best, (P, R) = solve(mdp), mdp.to_dense()
        assert_accurate(best.Q, R + P @ dense_values(mdp, best.policy))
        assert_accurate(best.V, best.Q.max(axis=1))


def test_a_low_rank_horizon_too_large_for_plain_sums():
    base = random_low_rank(np.random.default_rng(0), 10_000, 2, 1, n_actions=1)
    V = np.zeros(base.n_states)
    for _ in range(100):
        V = base.rewards[:, 0] + base.features @ (base.transitions.mu[:, 0] @ V)
    assert_accurate(solve(base.with_horizon(100)).value, V[0])


@pytest.mark.parametrize("n_states", [3, 300])
def test_equal_rewards_have_no_span_to_divide_by(n_states):
    best = solve(random_sparse(np.random.default_rng(0), n_states, 3, np.ones((n_states, 3)), gamma=0.9))
    assert_accurate(best.V, np.full(n_states, 10))
    assert (best.policy == 1 / 3).all()


def test_a_stable_policy_is_no_reason_to_stop():
    wait, cut = [[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]], [[1, 0, 0]] * 3
    best = solve(MDP(np.stack([wait, cut], axis=1), [[0, 0], [0, 1], [4, 2]], gamma=0.9))
    assert_accurate(best.V, [26.244, 29.484, 33.484])


@pytest.mark.parametrize(
    ("name", "gamma", "horizon", "value"),
    [
        ("FrozenLake-v1", 0.99, None, 0.5420259320),
        ("FrozenLake-v1", 1, 100, 0.7441902878),
        ("FrozenLake-v1", 1, None, 14 / 17),
        ("FrozenLake8x8-v1", 1, None, 1),
        ("CliffWalking-v1", 0.99, None, -12.2478977001),
        ("CliffWalking-v1", 1, None, -13),
        ("Taxi-v4", 0.99, None, 6.3274643149),
        ("Taxi-v4", 1, 200, 7.93),
        ("Taxi-v4", 1, None, 7.93),
    ],
)
def test_toy_text_values(name, gamma, horizon, value):
    mdp = MDP.from_gymnasium(gym.make(name), gamma=gamma)
    mdp = mdp.with_horizon(horizon) if horizon else mdp
    best = solve(mdp)
    assert best.value == pytest.approx(value, abs=1e-10)
    assert_accurate(evaluate(mdp, best.policy).V, best.V)
    assert (best.V[mdp.terminal] == 0).all() and (best.policy[mdp.terminal] == 1 / mdp.n_actions).all()


def test_a_slippery_lock_worth_almost_nothing_keeps_its_one_action():
    rewards = np.zeros((41, 2))
    rewards[39, 0] = 0.5
    mdp = resetting_lock(40, 0.5, rewards).with_horizon(40)
    best, on_track = solve(mdp), (mdp.levels == mdp.positions) & ~mdp.terminal
    assert best.value == 0.5**40
    assert (best.policy[on_track] == [1, 0]).all() and (best.policy[~on_track] == 0.5).all()


@pytest.mark.parametrize("success", [1, 0.8])
def test_far_states_of_a_discounted_chain_keep_their_one_action(success):
    rewards = np.zeros((1001, 2))
    rewards[999, 0] = 1
    best = solve(resetting_lock(1000, success, rewards, gamma=0.9))
    chance, gamma = Fraction(success), Fraction(0.9)
    resets = gamma * (1 - chance) * (1 - (gamma * chance) ** 1000) / (1 - gamma * chance)
    assert best.value == pytest.approx(float((gamma * chance) ** 999 / (1 - resets)), rel=1e-11, abs=0)
    assert (best.policy[:-1] == [1, 0]).all()


def test_far_states_of_a_grid_head_for_the_goal_and_tie_on_the_diagonal():
    rewards = np.zeros((1600, 1))
    rewards[-1] = 1
    best = solve(grid(40, 0.2, rewards, gamma=0.3))
    assert 0 < best.value < 1e-25
    assert not best.policy[:, 2:].any()
    assert (best.policy[::41, :2] == 0.5).all() and best.policy[1].max() == 1
    np.testing.assert_allclose(best.V, best.V.reshape(40, 40).T.ravel(), rtol=1e-12)


@pytest.mark.parametrize("gamma", [0.5, 0.9, 0.999, 0.99999])
@pytest.mark.parametrize("n_states", [50, 5000])
def test_planted_ties_in_a_low_rank_model_are_found(n_states, gamma):
    rng = np.random.default_rng(3)
    mu = rng.dirichlet(np.ones(n_states), (4, 4))
    blocks = np.arange(n_states) % 2
    features = np.zeros((n_states, 2, 2))
    features[np.arange(n_states), blocks] = rng.dirichlet([1, 1], n_states)
    features = features.reshape(n_states, 4)
    gaps = np.repeat([[0, 0, 0, 0.05], [0.1, 0, 0.05, 0]], 2, axis=0)
    level, offsets = 0.5 / (1 - gamma), rng.random(4)
    weights = 0.5 + offsets[:, None] - gaps - gamma * mu @ (features @ offsets)
    best = solve(MDP.low_rank(features, mu, weights, gamma=gamma))
    assert_accurate(best.V, level + features @ offsets)
    assert np.array_equal(best.policy > 0, gaps[2 * blocks] == 0)


@pytest.mark.parametrize("levelled", [False, True])
def test_rewards_that_cancel_further_on_tie_with_no_reward(levelled):
    successors = np.array([[1, 5], [2, 2], [3, 3], [4, 4], [5, 5], [5, 5]])[:, :, None]
    rewards = np.repeat([[0], [0], [0.3], [-0.2 / 0.5], [-0.1 / 0.25], [0]], 2, axis=1)
    if levelled:
        rewards[3:5] = [[-0.2], [-0.1]]
    mdp = from_branches(successors, 1.0, rewards, gamma=0.5, terminal=[5])
    best = solve(mdp.with_horizon(5) if levelled else mdp)
    assert best.Q[0, 0] != best.Q[0, 1]
    assert (best.policy[0] == 0.5).all()


def test_a_small_gap_that_adds_up_over_a_long_future_is_no_tie():
    best = solve(MDP(np.ones((1, 2, 1)), [[1, 1 - 1e-7]], gamma=1 - 1e-6))
    assert best.policy.tolist() == [[1, 0]]


def test_a_low_rank_model_stays_factored():
    mdp = random_low_rank(np.random.default_rng(0), 30_000, 4, 0.99)
    solve(random_low_rank(np.random.default_rng(0), 5, 4, 0.99).with_horizon(2))
    tracemalloc.start()
    best = solve(mdp)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * mdp.n_states
    assert_accurate(evaluate(mdp, best.policy).V, best.V)


def test_values_that_cannot_be_shown_accurate_are_refused():
    mdp = MDP([[[0, 1]], [[1, 0]]], [[1], [-1]], gamma=1 - 1e-12)
    with pytest.raises(ValueError, match="too near 1"):
        solve(mdp)
    with pytest.raises(ValueError, match="too near 1"):
        evaluate(mdp, [[1], [1]])


@pytest.mark.parametrize("horizon", [None, 30])
@pytest.mark.parametrize("kind", ["sparse", "large", "low rank"])
def test_overflow_is_an_error(kind, horizon):
    rng, n_states = np.random.default_rng(0), 200 if kind == "large" else 4
    transitions = random_low_rank(rng, 4, 2, 0.9).transitions if kind == "low rank" else None
    transitions = transitions or rng.dirichlet(np.ones(n_states), (n_states, 3))
    mdp = MDP(transitions, np.full((n_states, 3), 1e307), gamma=0.99)
    mdp = mdp.with_horizon(horizon) if horizon else mdp
    with pytest.raises(ValueError, match="overflow"):
        solve(mdp)
    with pytest.raises(ValueError, match="overflow"):
        evaluate(mdp, random_policy(mdp))


@pytest.mark.parametrize(
    ("mdp", "method"),
    [
        (small_model("sparse", np.random.default_rng(0), 0.9).with_horizon(3), "backward induction"),
        (small_model("sparse", np.random.default_rng(0), 0.9), "modified policy iteration"),
        (small_model("low rank", np.random.default_rng(0), 0.9), "policy iteration"),
        (grid(3, 0.2, -1.0, terminal=[8]), "modified policy iteration"),
        (resetting_lock(3, 1, np.eye(4, 2, -2), gamma=1), "modified policy iteration, then policy iteration"),
    ],
)
def test_a_solution_names_its_method(mdp, method):
    assert solve(mdp).method == method


def test_an_env_is_not_a_model():
    with pytest.raises(TypeError, match="from_gymnasium"):
        solve(gym.make("FrozenLake-v1"))


@pytest.mark.parametrize("seed", range(5))
def test_separate_cycles_of_equal_worth_tie(seed):
    mdp = random_sparse(np.random.default_rng(seed), 60, 1, np.full((60, 2), -1e-9), n_actions=2, gamma=1 - 1e-6)
    assert (solve(mdp).policy == 0.5).all()


def test_two_goals_of_equal_worth_tie_halfway():
    rewards = np.zeros((41, 41))
    rewards[20, [5, 35]] = 1
    policy = solve(grid(41, 0.25, rewards.reshape(-1, 1), gamma=0.9999)).policy.reshape(41, 41, 4)
    assert policy[20, 20].tolist() == [0.5, 0, 0.5, 0]


def test_a_horizon_so_long_that_rounding_adds_up():
    mdp = MDP(np.ones((1, 2, 1)), [[0.1, 0]]).with_horizon(400_000)
    best = solve(mdp)
    assert best.value == pytest.approx(40_000, rel=1e-14)
    assert (best.policy[:-1] == [1, 0]).all()
    assert best.method == "backward induction, then policy iteration"
