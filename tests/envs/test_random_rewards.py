"""A step that can pay several rewards on its way to one state pays each of them, and not their mean."""

import pickle

import gymnasium as gym
import numpy as np
import pytest

from exactrl import MDP, solve
from exactrl.mdp.horizon import unroll
from exactrl.mdp.model import with_attributes
from tests.mdp.readers.exploration.toys import Line

PAID, CHANCES = [-1, 0, 3], [0.5, 0.3, 0.2]


def bandit():
    """Action 0 is unavailable, so that action 1 stands in for it."""
    return MDP.from_table({0: {1: [(p, 0, r, False) for p, r in zip(CHANCES, PAID, strict=True)]}}, gamma=0.5)


def saved(mdp, path):
    mdp.save(path)
    return MDP.load(path)


MODELS = {
    "table": lambda _: bandit(),
    "explored": lambda _: MDP.from_gymnasium(Line(lambda env: env.np_random.choice(PAID, p=CHANCES)), 0.5),
    "horizon": lambda _: bandit().with_horizon(3),
    "long horizon": lambda _: with_attributes(unroll(bandit(), 3, 1, worth_copying=0)),
    "pickled": lambda _: pickle.loads(pickle.dumps(bandit().with_horizon(3))),
    "saved": lambda folder: saved(bandit(), folder / "model.npz"),
}


@pytest.mark.parametrize("kind", MODELS)
def test_each_reward_is_paid_as_often_as_it_should_be(kind, tmp_path):
    mdp = MODELS[kind](tmp_path)
    assert mdp.rewards[0, 0] == pytest.approx(0.1) and mdp.reward_range[0] == -1 and not mdp.aliased
    env = gym.make("ExactRL/MDP-v0", mdp=mdp)
    env.reset(seed=0)
    values, counts = np.unique([env.reset() and env.step(0)[1] for _ in range(2000)], return_counts=True)
    assert values.tolist() == PAID and counts / 2000 == pytest.approx(CHANCES, abs=0.04)


def test_a_vector_env_draws_them_although_the_next_state_is_certain():
    envs = gym.make_vec("ExactRL/MDP-v0", 200, mdp=bandit())
    envs.reset(seed=0)
    assert np.unique(envs.step(np.ones(200, int))[1]).tolist() == PAID
    assert solve(bandit()).value == pytest.approx(0.2)
