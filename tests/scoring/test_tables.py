"""Agents that learnt on a toy-text env are scored on its model."""

import gymnasium as gym
import numpy as np
import pytest

import exactrl
from exactrl import MDP


class Loop(gym.Env):
    """Its ending leads to the start, so its model has a state more than it has observations."""

    observation_space, action_space = gym.spaces.Discrete(2), gym.spaces.Discrete(2)

    def __init__(self):
        self.isd = [1, 0]
        self.P = [[[(1, 0, 0, True)], [(1, 1, 0, False)]], [[(1, 0, 3, True)], [(1, 0, 1, True)]]]


@pytest.mark.parametrize("make", [lambda: gym.make("FrozenLake-v1"), lambda: gym.make("Taxi-v4"), Loop])
def test_the_original_env_gives_a_table_for_its_model(make):
    env = make()
    mdp = MDP.from_gymnasium(env, gamma=0.9)
    best = exactrl.solve(mdp)
    rows = best.policy[: env.observation_space.n]
    table = exactrl.policy_table(lambda seen: rows[seen], env)
    assert exactrl.evaluate(mdp, table).value == pytest.approx(best.value)


def test_the_line_that_a_refusal_gives_has_the_observations_of_the_original():
    lake = gym.make("FrozenLake-v1")
    with pytest.raises(ValueError, match='observation="original"'):
        exactrl.policy_table(lambda seen: np.full((len(seen), 4), 0.25), gym.wrappers.FlattenObservation(lake))
    mdp = MDP.from_gymnasium(lake)
    assert gym.make("ExactRL/MDP-v0", mdp=mdp, observation="original").observation_space == lake.observation_space
    assert gym.make("ExactRL/MDP-v0", mdp=mdp).observation_space.shape == (16,)
    with pytest.raises(ValueError, match='observation="index"'):
        exactrl.policy_table(exactrl.agents.QLearning(lake), gym.make("ExactRL/MDP-v0", mdp=mdp))


def test_an_env_or_an_agent_in_the_wrong_place_is_told_the_line_to_type():
    lake = gym.make("FrozenLake-v1")
    with pytest.raises(TypeError, match=r"pass exactrl\.MDP\.from_gymnasium"):
        exactrl.solve(lake)
    with pytest.raises(TypeError, match=r"pass exactrl\.model_of"):
        exactrl.solve(gym.make("ExactRL/RiverSwim-v0"))
    with pytest.raises(TypeError, match="policy_table") as caught:
        exactrl.evaluate(MDP.from_gymnasium(lake), exactrl.agents.QLearning(lake))
    assert caught.value.__context__ is None
