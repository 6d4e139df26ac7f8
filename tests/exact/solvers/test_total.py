import itertools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from numpy.testing import assert_allclose

from exactrl import MDP
from exactrl.exact import NeverEnds, action_gaps, evaluate, occupancy, softmax_gradient, solve
from exactrl.exact.solvers.decimal_iteration import decimal_optimum
from exactrl.exact.termination import ending_actions
from tests.exact.oracles import (
    assert_accurate,
    cesaro,
    dense_values,
    exact_optimum,
    exact_values,
    from_branches,
    grid,
    random_low_rank,
    resetting_lock,
)


def deterministic(successors, rewards):
    return from_branches(np.array(successors)[:, :, None], 1.0, rewards, terminal=[len(successors) - 1])


def worth(mdp, actions):
    """Of each state, from powers of the chain: its total if it is sure to end, and which signs of gain it can meet."""
    policy = np.eye(mdp.n_actions)[list(actions)]
    limit, gain, bias = cesaro(mdp, policy)
    settles = limit > 1e-9
    ending = ~settles[:, ~mdp.ends].any(axis=1)
    return np.where(ending, bias, np.nan), (settles @ (gain < -1e-9)), (settles @ (gain > 1e-9))


@pytest.mark.parametrize("seed", range(80))
def test_every_state_has_the_worth_that_trying_all_policies_gives(seed):
    rng = np.random.default_rng(seed)
    P = np.eye(6)[np.clip(np.arange(6)[:, None, None] + rng.integers(-2, 3, (6, 2, 1 + seed % 2)), 0, 5)].mean(axis=2)
    P[:2] = np.eye(6)[rng.choice(2 + (seed % 3 == 0), size=(2, 2))]  # mostly a trap
    rewards = rng.choice([0, 0, -1, -1, -3, 1 if seed % 4 == 0 else 0], size=(6, 2)) + P[:, :, 5] * rng.choice([-2, 2])
    mdp = MDP(P, rewards, initial=4, terminal=[5], terminal_rewards="ignore")
    policies = [(*actions, 0) for actions in itertools.product(range(2), repeat=5)]
    totals, costs, pays = map(np.array, zip(*(worth(mdp, actions) for actions in policies), strict=True))

    for index in rng.integers(32, size=3):
        truth = np.where(costs[index] & ~pays[index], -np.inf, totals[index])
        if np.isnan(truth[4]):
            with pytest.raises(NeverEnds, match="may never end from state 4"):
                evaluate(mdp, policies[index])
        else:
            assert_allclose(evaluate(mdp, policies[index]).V, truth, atol=1e-9)

    truth = np.where(pays.any(axis=0), np.nan, np.where(costs.all(axis=0), -np.inf, np.fmax.reduce(totals)))
    if not np.isfinite(truth[4]):
        with pytest.raises(ValueError, match=r"(no policy ends from state 4|earns reward for ever).*with_horizon"):
            solve(mdp)
        return
    best, sure = solve(mdp), np.isfinite(truth)
    assert_allclose(best.V, truth, atol=1e-9)
    assert_allclose(np.fmax.reduce(best.Q[sure], axis=1), truth[sure], atol=1e-9)
    assert_allclose(evaluate(mdp, best.policy).V[sure], truth[sure], atol=1e-9)


def test_a_policy_that_meets_a_costly_trap_is_worth_minus_infinity():
    mdp = deterministic([[1, 2], [1, 1], [2, 2]], [[5, 1], [-1, -2], [0, 0]])
    assert solve(mdp).Q.tolist() == [[-np.inf, 1], [-np.inf, -np.inf], [0, 0]]
    assert evaluate(mdp, np.full((3, 2), 0.5)).value == -np.inf
    assert action_gaps(mdp).tolist() == [[np.inf, 0], [0, 0], [0, 0]]
    assert not softmax_gradient(mdp, [1, 0, 0]).any()
    with pytest.raises(NeverEnds, match="from state 0"):
        occupancy(mdp, [0, 0, 0])


def test_a_low_rank_model_may_have_an_end_that_absorbs_and_a_trap():
    mu = np.array([[[0.5, 0.5, 0], [0, 0, 1]], [[0, 1, 0]] * 2, [[0, 0, 1]] * 2])
    mdp = MDP.low_rank(np.eye(3), mu, [[-1, 5], [0, 0], [-1, -1]])
    assert_allclose(solve(mdp).V, [-2, 0, -np.inf])
    assert_allclose(evaluate(mdp, [0, 0, 0]).Q[0], [-2, -np.inf])


def test_a_start_that_only_absorbs_is_worth_nothing():
    assert solve(MDP(np.ones((1, 3, 1)), np.zeros((1, 3)))).value == 0


def lake(size, frozen, success_rate, seed):
    rows = generate_random_map(size, frozen, seed)
    return MDP.from_gymnasium(gym.make("FrozenLake-v1", desc=rows, success_rate=success_rate))


@pytest.mark.parametrize("seed", [0, 2, 4])
@pytest.mark.parametrize("in_decimals", [False, True])
def test_a_lake_with_very_long_episodes_agrees_with_fractions(seed, in_decimals, monkeypatch):
    for shortcut in ("_near_the_prize", "is_within_across_plateaus") if in_decimals else ():
        monkeypatch.setattr(f"exactrl.exact.solvers.shortest_path.{shortcut}", lambda *_: None)
    mdp = lake(5, 0.85, 1 - 2**-30, seed)
    best = solve(mdp)
    assert best.method.endswith("in decimals") == in_decimals
    assert_accurate(best.V, exact_optimum(mdp, ending_actions(mdp, best.policy > 0))[0])
    assert_accurate(best.V, exact_values(mdp, best.policy)[0])
    assert_accurate(evaluate(mdp, best.policy).V, best.V)


@pytest.mark.parametrize(("frozen", "success_rate", "seed"), [(0.87, 0.95, 2), (0.85, 0.999, 41), (0.85, 0.999, 5)])
def test_plateaus_need_no_decimals_and_one_action_a_state_attains_their_values(frozen, success_rate, seed):
    mdp = lake(12, frozen, success_rate, seed)
    best = solve(mdp)
    truth = decimal_optimum(mdp, ending_actions(mdp, mdp.available), 1e-13)[0]
    assert "decimals" not in best.method
    for values in (best.V, evaluate(mdp, best.policy).V, evaluate(mdp, best.actions).V):
        assert_accurate(values, truth)


def test_the_limit_on_decimals_is_an_error_that_names_the_remedies(monkeypatch):
    monkeypatch.setattr("exactrl.exact.linalg.decimals.MAX_OPERATIONS", 1)
    with pytest.raises(ValueError, match=r"limit is 1 operations.*with_horizon"):
        solve(lake(12, 0.85, 0.999, 47))


def test_ending_at_a_cost_beats_never_ending():
    best = solve(deterministic([[0, 1], [1, 1]], [[0, -5], [0, 0]]))
    assert best.value == -5
    assert best.policy[0].tolist() == [0.5, 0.5]


def test_a_cycle_whose_rewards_cancel_earns_nothing():
    best = solve(deterministic([[1, 2], [0, 2], [2, 2]], [[0.1, 0], [-0.1, 3], [0, 0]]))
    assert_accurate(best.V, [3.1, 3, 0])


@pytest.mark.parametrize("gain", [1, 1e-13])
@pytest.mark.parametrize("back", [0, 1])
def test_a_cycle_that_earns_reward_is_refused(gain, back):
    with pytest.raises(ValueError, match="earns reward for ever"):
        solve(deterministic([[1, 2], [back, 2], [2, 2]], [[0, 1], [gain, 1], [0, 0]]))


def test_a_model_without_an_end_is_refused():
    linear = random_low_rank(np.random.default_rng(0), 4, 2, 1)
    for mdp in (MDP(np.ones((1, 3, 1)), np.ones((1, 3))), MDP(linear.transitions, np.abs(linear.rewards))):
        with pytest.raises(NeverEnds, match="no terminal state"):
            solve(mdp)
        with pytest.raises(NeverEnds, match="no terminal state"):
            evaluate(mdp, np.full((mdp.n_states, 3), 1 / 3))


@pytest.mark.parametrize("low_rank", [False, True])
def test_without_an_end_a_policy_that_costs_for_ever_is_worth_minus_infinity(low_rank):
    mu, rewards = np.eye(3)[[[1, 0], [0, 1], [2, 2]]], [[1, 0], [-2, 1], [0, 0.5]]
    mdp = MDP.low_rank(np.eye(3), mu, rewards) if low_rank else MDP(mu, rewards)
    np.testing.assert_array_equal(evaluate(mdp, [0, 0, 1]).V, [-np.inf, -np.inf, np.nan])
    with pytest.raises(NeverEnds):
        evaluate(mdp, [1, 0, 0])


def test_a_policy_that_may_loop_has_no_value():
    mdp = deterministic([[1, 2], [1, 2], [2, 2]], np.ones((3, 2)))
    with pytest.raises(NeverEnds, match="from state 0"):
        evaluate(mdp, [[1e-9, 1 - 1e-9], [1, 0], [1, 0]])


def test_loops_that_are_never_reached_leave_the_value_defined():
    found = evaluate(deterministic([[1, 2], [1, 2], [2, 2]], np.ones((3, 2))), [[0, 1], [1, 0], [1, 0]])
    assert found.value == 1
    np.testing.assert_array_equal(found.V, [1, np.nan, 0])
    np.testing.assert_array_equal(found.Q, [[np.nan, 1], [np.nan, 1], [0, 0]])


def test_a_very_long_wait_keeps_its_digits():
    mdp = resetting_lock(15, 1, -np.ones((16, 2)))
    assert_accurate(evaluate(mdp, np.full((16, 2), 0.5)).value, 2 - 2**16)
    rewards = np.zeros((41, 2))
    rewards[39, 0] = 1
    best = solve(resetting_lock(40, 1, rewards))
    assert_accurate(best.V[:-1], np.ones(40))
    assert (best.policy == 0.5).all()


def test_ties_are_broken_where_a_uniform_choice_would_wander_for_too_long():
    rewards = np.zeros((201, 2))
    rewards[199, 0] = 1
    mdp = resetting_lock(200, 1, rewards)
    best = solve(mdp)
    assert_accurate([best.value, evaluate(mdp, best.policy).value], [1, 1])
    assert best.policy[-1].tolist() == [0.5, 0.5]


@pytest.mark.parametrize("length", [20, 70, 150])
@pytest.mark.parametrize("quit_at_once", [True, False])
def test_a_prize_behind_endless_retries_is_never_overlooked(length, quit_at_once):
    """Retrying is free and earns 2 in the end, but its advantage over quitting for 1 is below rounding."""
    P = resetting_lock(length, 0.5, np.zeros((length + 1, 2))).to_dense()[0]
    P[:, 1] = np.eye(length + 1)[length]
    rewards = np.tile([0.0, 1.0], (length + 1, 1))
    if quit_at_once:
        rewards[length - 1, 0] = 1
    else:
        P[length - 1, 0], rewards[length - 1, 1] = np.eye(length + 1)[0], 2
    best = solve(mdp := MDP(P, rewards, terminal=[length], terminal_rewards="ignore"))
    assert_accurate([best.value, evaluate(mdp, best.policy).value], [2, 2])


def test_a_slippery_grid():
    mdp = grid(25, 0.5, -1.0, terminal=[624])
    best, uniform = solve(mdp), np.full((625, 4), 0.25)
    assert_accurate(best.V, dense_values(mdp, best.policy))
    assert_accurate(best.V, (mdp.rewards + mdp.transitions.expect(best.V)).max(axis=1))
    assert_accurate(evaluate(mdp, uniform).V, dense_values(mdp, uniform))


@pytest.mark.parametrize("cost", [1e-6, 1, 1e6])
def test_sweeps_alone_find_the_ties_on_a_diagonal(cost):
    best = solve(grid(40, 0.3, -cost, terminal=[1599]))
    assert best.method == "modified policy iteration"
    assert (best.policy[:-1:41, :2] == 0.5).all() and best.policy[1].max() == 1


@pytest.mark.parametrize("gamma", [0.99, 1])
def test_a_dense_model_that_may_end_at_every_step(gamma):
    rng = np.random.default_rng(0)
    P, R = rng.dirichlet(np.ones(200), (200, 3)), rng.normal(size=(200, 3))
    mdp = MDP(P, R, gamma=gamma, terminal=[199], terminal_rewards="ignore")
    best, uniform = solve(mdp), np.full((200, 3), 1 / 3)
    assert_accurate(best.V, dense_values(mdp, np.eye(3)[best.actions]))
    assert_accurate(best.V[:-1], (R + gamma * P @ best.V).max(axis=1)[:-1])
    assert_accurate(evaluate(mdp, uniform).V, dense_values(mdp, uniform))
