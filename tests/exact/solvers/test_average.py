import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog

from exactrl import MDP
from exactrl.envs.families.river_swim import continuing_river_swim
from exactrl.exact import evaluate, solve, stationary_distribution, uniform_policy
from tests.exact.oracles import assert_accurate, cesaro, grid, random_low_rank, random_policy, random_sparse


def programmed_gain(mdp):
    """Puterman's multichain program: the least g with `g >= P g` and `g + h >= r + P h`."""
    P, n = mdp.to_dense()[0][mdp.available], mdp.n_states
    own = np.eye(n)[np.nonzero(mdp.available)[0]]
    left, right = np.block([[P - own, 0 * P], [-own, P - own]]), np.append(0 * P[:, 0], -mdp.rewards[mdp.available])
    return linprog(np.repeat([1, 0], n), left, right, bounds=(None, None)).x[:n]


def tangle(seed):
    """Few successors, mostly further on, give several classes and periods. Whole rewards give ties."""
    rng = np.random.default_rng(seed)
    n, branches = rng.integers(2, 12), 1 + seed % 3
    P = np.zeros((n, 3, n))
    for state, action, _ in itertools.product(range(n), range(3), range(branches)):
        P[state, action, np.clip(state + rng.choice([-1, 0, 0, 1, 1, 3]), state // 3 * 3, n - 1)] += 1 / branches
    terminal = np.arange(n) == (n - 1 if seed % 5 == 0 else -1)
    rewards = rng.integers(-2, 3, (n, 3)) if seed % 2 else rng.normal(size=(n, 3))
    available = (rng.random((n, 3)) < (0.6 if seed % 4 < 2 else 1)) | (np.arange(3) == rng.integers(3, size=(n, 1)))
    options = {"terminal": terminal, "available": available, "action_first": False}
    return MDP(P, rewards * ~terminal[:, None], gamma=rng.choice([0.5, 1]), **options)


def check_policy(mdp, policy):
    found, (limit, gain, bias) = evaluate(mdp, policy, criterion="average"), cesaro(mdp, policy)
    P, R = mdp.to_dense()
    assert_accurate(found.gain, gain)
    assert_accurate(found.value, mdp.initial @ gain)
    assert_accurate(found.V, bias)
    assert_accurate(found.Q, R - gain[:, None] + P @ bias, bias)
    if not mdp.terminal.any():
        assert_allclose(stationary_distribution(mdp, policy), mdp.initial @ limit, atol=1e-9)
    return found


def check_optimum(mdp):
    best = solve(mdp, criterion="average")
    own = check_policy(mdp, best.policy)
    assert_accurate(best.gain, own.gain)
    assert_accurate(best.V, own.V)
    assert_accurate(best.Q.max(axis=1), best.V)
    assert (mdp.to_dense()[0] @ best.gain <= best.gain[:, None] + 1e-9).all()
    assert np.array_equal(-np.inf < best.Q, mdp.available & (mdp.to_dense()[0] @ best.gain > best.gain[:, None] - 1e-9))
    return best


@pytest.mark.parametrize("seed", range(40))
def test_small_models_agree_with_a_linear_program_and_cesaro_limits(seed):
    mdp = tangle(seed)
    assert_allclose(check_optimum(mdp).gain, programmed_gain(mdp), atol=1e-7)
    check_policy(mdp, uniform_policy(mdp))


@pytest.mark.parametrize("seed", [12, 14, 18, 24, 44, 56, 58, 80, 127, 133])
def test_no_policy_with_the_best_gain_has_a_greater_bias(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(2, 6)
    n_actions = 2 + (n < 4)
    P = np.eye(n)[rng.integers(n, size=(n, n_actions, 1 + seed % 2))].mean(axis=2)
    R = rng.integers(-1, 2, (n, n_actions))
    if seed % 4 == 0:  # waiting is free
        P[:, 0], R[:, 0] = np.eye(n), 0
    mdp, tables = MDP(P, R, action_first=False), np.eye(n_actions)
    every = [cesaro(mdp, tables[list(it)])[1:] for it in itertools.product(range(n_actions), repeat=n)]
    best = check_optimum(mdp)
    greatest = np.max([bias for gain, bias in every if np.allclose(gain, best.gain)], axis=0)
    assert_accurate(best.V, greatest)
    assert_accurate(cesaro(mdp, tables[best.actions])[1:], [best.gain, greatest])


LARGER = {
    "mixing": lambda rng: random_sparse(rng, 200, 4, gamma=0.5),
    "deterministic": lambda rng: random_sparse(rng, 200, 1),
    "dense": lambda rng: MDP(rng.dirichlet(np.ones(80), (80, 3)), rng.random((80, 3))),
    "rarely ending": lambda rng: random_sparse(rng, 200, 3, terminal=[199]),
    "grid": lambda rng: grid(14, 0.4, rng.normal(size=(196, 1))),
    "low rank": lambda rng: random_low_rank(rng, 200, 5, 0.9),
    "high rank": lambda rng: random_low_rank(rng, 200, 50, 1, concentration=0.01),
}


@pytest.mark.parametrize("kind", LARGER)
def test_larger_models_meet_the_optimality_equations(kind):
    mdp = LARGER[kind](np.random.default_rng(0))
    check_optimum(mdp)
    check_policy(mdp, random_policy(mdp))


def test_a_low_rank_model_with_two_classes():
    mu = np.array([[[0.5, 0.5, 0, 0, 0]] * 2, [[0, 0, 0.3, 0.7, 0]] * 2])
    features = [[1, 0], [1, 0], [0, 1], [0, 1], [0.25, 0.75]]
    assert_accurate(check_optimum(MDP.low_rank(features, mu, [[1, 2], [4, 3]], initial=4)).gain, [2, 2, 4, 4, 3.5])


def test_a_period_of_two_has_a_bias_of_a_quarter_each_way():
    best = solve(MDP([[[0, 1]], [[1, 0]]], [[1], [0]]), criterion="average")
    assert_accurate([best.value, *best.V], [0.5, 0.25, -0.25])


def test_tied_actions_share_the_policy():
    assert (solve(grid(3, 0.2, 1.0), criterion="average").policy == 0.25).all()


def test_a_long_river_has_the_gain_of_its_far_end():
    best = solve(continuing_river_swim(2000), criterion="average")
    assert_accurate(best.gain, np.full(2000, 3 / 7))  # the shares fall from the last state by 8/7, and then by 1/7
    assert (best.policy == [0, 1]).all()


@pytest.mark.parametrize("rare", [1e-6, 1e-12, 1e-40, 1e-200])
def test_two_wells_that_rarely_meet(rare):
    P = [[0.5, 0.5, 0, 0], [1, 0, rare, 0], [0, 0, 0.5, 0.5], [3 * rare, 0, 1, 0]]
    P = np.array(P) - np.array([[0, 0, 0, 0], [rare, 0, 0, 0], [0, 0, 0, 0], [0, 0, 3 * rare, 0]])
    found = evaluate(MDP(P[:, None], [[1], [1], [0], [0]]), [0] * 4, criterion="average")
    assert_accurate(found.gain, np.full(4, 0.75))
    assert found.V[0] - found.V[2] == pytest.approx(0.75 / rare, rel=1e-9)


@pytest.mark.parametrize("risk", [1e-3, 1e-20])
def test_a_tiny_risk_of_a_worse_class_is_never_worth_a_better_reward(risk):
    best = solve(
        MDP([[[1, 0], [1 - risk, risk]], [[0, 1]] * 2], [[1, 2], [0, 0]], action_first=False), criterion="average"
    )
    assert best.gain.tolist() == [1, 0]
    assert best.Q[0].tolist() == [0, -np.inf]


def test_only_the_average_criterion_has_a_gain():
    assert solve(tangle(1).with_horizon(2)).gain is None


def test_other_criteria_and_levels_are_refused():
    with pytest.raises(ValueError, match="'average', got 'mean'"):
        solve(tangle(1), criterion="mean")
    with pytest.raises(ValueError, match="no long run"):
        solve(tangle(1).with_horizon(3), criterion="average")


@pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-18, reason="this processor has no wider floats")
def test_rewards_that_dwarf_the_bias_need_no_decimals(monkeypatch):
    """With the rewards `1 + h - P h`, spread by a lot that cancels between two actions, h is the bias."""
    monkeypatch.setattr("exactrl.exact.linalg.decimals.MAX_ENTRIES", 0)
    rng = np.random.default_rng(0)
    plain, bias = random_sparse(rng, 500, 3, n_actions=2), rng.random(500)
    mdp = MDP(plain.transitions, 1 + bias[:, None] - plain.transitions.expect(bias) + [4096, -4096])
    found = evaluate(mdp, uniform_policy(mdp), criterion="average")
    assert_accurate(found.V, bias - stationary_distribution(mdp, uniform_policy(mdp)) @ bias)
    assert_accurate(found.value, 1)


def test_a_cycle_whose_rewards_cancel_gains_as_much_as_an_end():
    mdp = MDP(np.eye(5)[[[1, 4], [2, 2], [3, 3], [1, 1], [4, 4]]], np.repeat([[0], [0.1], [0.2], [-0.3], [0]], 2, 1))
    assert np.isfinite(solve(mdp, criterion="average").Q).all()
