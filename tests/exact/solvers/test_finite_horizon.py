import numpy as np
import pytest

from exactrl import MDP
from exactrl.exact import evaluate
from exactrl.exact.solvers.finite_horizon import evaluate_many
from tests.exact.oracles import assert_accurate, dense_values, random_low_rank, random_policy, random_sparse

MODELS = {
    "sparse": random_sparse(np.random.default_rng(0), 8, 3, terminal=[4]).with_horizon(6),
    "low rank": random_low_rank(np.random.default_rng(0), 8, 3, 1, n_actions=9).with_horizon(4),
}
each_model = pytest.mark.parametrize("mdp", MODELS.values(), ids=MODELS)


def stack(mdp, count=5):
    return np.array([random_policy(mdp, seed) for seed in range(count)])


@each_model
def test_a_stack_of_policies_has_the_values_of_each_bit_for_bit(mdp):
    policies = stack(mdp)
    policies[1] = policies[1].astype(np.float32)
    before, (P, R) = policies.copy(), mdp.to_dense()
    for policy, V, Q in zip(policies, *evaluate_many(mdp, policies), strict=True):
        assert_accurate(V, dense_values(mdp, policy / policy.sum(axis=1, keepdims=True)))
        assert_accurate(Q, R + P @ V)
        alone = evaluate(mdp, policy)
        assert np.array_equal(V, alone.V) and np.array_equal(Q, alone.Q)
    assert np.array_equal(policies, before)


@each_model
def test_an_empty_stack_has_no_values(mdp):
    V, Q = evaluate_many(mdp, stack(mdp)[:0])
    assert (V.shape, Q.shape) == ((0, mdp.n_states), (0, *mdp.rewards.shape))


@each_model
def test_a_bad_stack_is_refused(mdp):
    policies = stack(mdp)
    policies[3, 2] *= 0.5
    with pytest.raises(ValueError, match=r"state 2 sum to 0\.5"):
        evaluate_many(mdp, policies)
    with pytest.raises(ValueError, match="policies must have shape"):
        evaluate_many(mdp, policies[0])


def test_a_stack_obeys_the_available_actions():
    mdp = MDP(np.ones((1, 2, 1)), [[-np.inf, 1]]).with_horizon(2)
    assert evaluate_many(mdp, [[[0, 1]] * 3])[1].tolist() == [[[-np.inf, 2], [-np.inf, 1], [0, 0]]]
    with pytest.raises(ValueError, match="unavailable"):
        evaluate_many(mdp, np.full((1, 3, 2), 0.5))


def test_a_stack_needs_levels():
    with pytest.raises(ValueError, match="with_horizon"):
        evaluate_many(MDP([[[1]]], [[1]], gamma=0.5), [[[1]]])
