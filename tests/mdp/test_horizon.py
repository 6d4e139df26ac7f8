"""Horizons: discounted or not, with a copy of the transitions for each level or with shared ones."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from exactrl import MDP, evaluate, exact, solve
from exactrl.mdp import horizon
from exactrl.mdp.model import with_own_transitions
from exactrl.mdp.sampling import for_python


def random_base(seed):
    """It has masks, terminal states, and levels that differ."""
    rng = np.random.default_rng(seed)
    P = np.eye(7)[rng.integers(7, size=(7, 3, 2))].mean(axis=2)
    available = (rng.random((7, 3)) < 0.6) | np.eye(3, dtype=bool)[rng.integers(3, size=7)]
    rewards = rng.normal(size=P.shape if seed % 2 else (7, 3))
    return MDP(P, rewards, terminal=[6], available=available, terminal_rewards="ignore")


@pytest.fixture
def _shared(monkeypatch):
    monkeypatch.setattr(horizon.unroll, "__defaults__", (0,))


@pytest.mark.usefixtures("_shared")
@pytest.mark.parametrize("seed", range(8))
def test_shared_and_copied_levels_have_the_values_of_backward_induction(seed):
    base, gamma = random_base(seed), [1, 0.7][seed // 4]
    shared = base.with_horizon(5, gamma)
    copied = with_own_transitions(shared)
    assert copied.transitions.is_sparse and not shared.transitions.is_sparse

    (P, R), uniform = base.to_dense(), base.available / base.available.sum(axis=1, keepdims=True)
    best, mean = np.zeros((2, 6, 7))
    for level in reversed(range(5)):
        best[level] = (R + gamma * P @ best[level + 1]).max(axis=1)
        mean[level] = (uniform * (base.rewards + gamma * P @ mean[level + 1])).sum(axis=1)
    for mdp in (shared, copied, pickle.loads(pickle.dumps(shared))):
        policy = uniform[mdp.positions]
        assert_allclose(solve(mdp).V, best[mdp.levels, mdp.positions], atol=1e-12)
        assert_allclose(evaluate(mdp, policy).V, mean[mdp.levels, mdp.positions], atol=1e-12)
        assert exact.occupancy(mdp, policy) @ (policy * mdp.rewards).sum(axis=1) == pytest.approx(mean[0, 0])


@pytest.mark.usefixtures("_shared")
@pytest.mark.parametrize("seed", range(4))
def test_shared_levels_behave_as_their_copies(seed):
    shared, rng = random_base(seed).with_horizon(4), np.random.default_rng(seed)
    copied = with_own_transitions(shared)
    P, values, flow = copied.to_dense()[0], rng.normal(size=copied.n_states), rng.random(copied.rewards.shape)
    assert_array_equal(shared.to_dense()[0], P)
    assert_allclose(shared.transitions.expect(values), P @ values)
    assert_allclose(shared.transitions.push(flow), np.einsum("sa,sat->t", flow, P))
    assert_allclose(shared.transitions.squared_norms(), (P**2).sum(axis=-1))
    assert shared.reward_range == copied.reward_range
    again = MDP(shared.transitions, shared.rewards, levels=shared.levels, terminal=shared.terminal)
    assert_array_equal(again.available, shared.available)
    assert solve(again).value == pytest.approx(solve(shared).value)
    for state, action in np.argwhere(~shared.terminal[:, None] | np.zeros(3, bool)).tolist():
        one, other = (
            {for_python(it.sampler).draw(state, action, [u], 0) for u in (0.2, 0.7)} for it in (shared, copied)
        )
        assert one == other


@pytest.mark.usefixtures("_shared")
@pytest.mark.parametrize("junk", [0, -1, np.nan])
def test_shared_levels_ignore_what_a_policy_says_of_terminal_states(junk):
    sparse = MDP(np.full((3, 2, 3), 1 / 3), np.ones((3, 2)), terminal=[2])
    linear = MDP.low_rank([[0.5, 0.5], [1, 0]], [[[0.3, 0.7]], [[1, 0]]], [[1], [1]])
    for mdp, value in ((sparse.with_horizon(2), 5 / 3), (linear.with_horizon(2), 2)):
        for policy in (exact.uniform_policy(mdp), np.zeros(mdp.n_states)):
            policy[mdp.terminal] = junk
            found = evaluate(mdp, policy)
            assert found.value == pytest.approx(value) and not found.V[mdp.terminal].any()


def test_a_discounted_horizon_on_a_low_rank_model():
    linear = MDP.low_rank([[0.5, 0.5], [1, 0]], [[[0.3, 0.7]], [[1, 0]]], [[1], [1]])
    assert solve(linear.with_horizon(3, gamma=0.5)).value == pytest.approx(1.75)
    assert repr(linear.with_horizon(3, gamma=0.5)).endswith("horizon=3, gamma=0.5)")


@pytest.mark.usefixtures("_shared")
def test_rewards_that_cancel_are_solved_on_a_copy():
    P = np.eye(4)[[[1, 2], [3, 3], [3, 3], [3, 3]]].mean(axis=1, keepdims=True).repeat(2, axis=1)
    mdp = MDP(P, [[1, 1], [2**18, -(2**18)], [0, 0], [0, 0]], terminal=[3]).with_horizon(2)
    assert evaluate(mdp, np.full(mdp.rewards.shape, 0.5)).value == 1


def test_a_long_horizon_takes_memory_by_its_states_alone(tmp_path):
    base = MDP(np.full((300, 2, 300), 1 / 300), np.ones((300, 2)))
    tracemalloc.start()
    long = base.with_horizon(500)  # copies of its transitions would take 1 GB
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    long.save(tmp_path / "long.npz")
    assert peak < 20e6 and (tmp_path / "long.npz").stat().st_size < 5e6
    assert solve(MDP.load(tmp_path / "long.npz")).value == pytest.approx(500)


def test_another_gamma_keeps_all_else():
    mdp = MDP(np.eye(3)[[[1], [2], [2]]], [[4], [2], [0]], initial=1, state_names=list("abc"))
    assert mdp.ends.tolist() == [False, False, True]
    half = mdp.with_gamma(0.5)
    assert (mdp.gamma, half.state_names, half.ends.any()) == (1, mdp.state_names, False)
    assert (solve(half).value, *solve(half).V) == pytest.approx([2, 5, 2, 0])
    loop = MDP([[[1]]], [[4]]).with_horizon(3)
    assert (solve(loop).value, solve(pickle.loads(pickle.dumps(loop.with_gamma(0.5)))).value) == (12, 7)
