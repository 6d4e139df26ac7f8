"""The default schedules learn, on instances that they were not tuned on, and fail where they must."""

import gymnasium as gym
import numpy as np
import pytest

import exactrl
from exactrl.agents import DirectPG, LinearActorCritic, RandomStartNPG, ResetNPG
from tests.support import gap_closed, make, value_of

INSTANCES = range(5)


@pytest.mark.parametrize(
    ("kind", "name", "share"), [(LinearActorCritic, "LinearMDP", 0.95), (DirectPG, "LevelledMDP", 0.8)]
)
def test_closes_the_gap(kind, name, share):
    envs = [make(name, instance_seed=instance, max_episode_steps=-1) for instance in range(20)]
    closed = np.array([gap_closed(kind(env, seed=seed).learn(10**6), env) for seed, env in enumerate(envs)])
    assert closed[0] > share
    assert closed.mean() > share
    assert (closed > share).mean() >= 0.9


def regret_of(kind, name, steps, instances, settings=None, **arguments):
    envs = [exactrl.RecordRegret(make(name, instance_seed=instance, **arguments)) for instance in instances]
    for seed, env in enumerate(envs):
        kind(env, seed=seed, **(settings or {})).learn(steps)
    return np.mean([env.total for env in envs])


@pytest.mark.parametrize(
    ("kind", "name", "arguments", "most"),
    [
        (LinearActorCritic, "LinearMDP", {}, 3000),
        (LinearActorCritic, "LinearMDP", {"gamma": 0.99}, 3000),
        (LinearActorCritic, "LinearMDP", {"gamma": 0.95, "n_states": 200, "dim": 12, "n_actions": 5}, 3000),
        (DirectPG, "LevelledMDP", {}, 11_000),
        (ResetNPG, "ResetLevelledMDP", {}, 14_000),
    ],
)
def test_regret_of_a_million_steps(kind, name, arguments, most):
    assert regret_of(kind, name, 10**6, INSTANCES if kind is LinearActorCritic else range(20), **arguments) < most


def test_the_baseline_and_a_warm_start_each_lower_the_regret():
    settings = {"baseline": False}, {}, {"warm_start": True}
    plain, default, warm = (regret_of(LinearActorCritic, "LinearMDP", 10**5, range(20), it) for it in settings)
    assert warm < default < min(500, plain / 5)


@pytest.mark.parametrize("gamma", [0.9, 0.99])
def test_actor_critic_keeps_its_entropy_while_its_gap_falls(gamma):
    envs, gaps = [make("LinearMDP", ties=2, gamma=gamma, instance_seed=instance) for instance in range(3)], []
    for steps in (30_000, 300_000, 3_000_000):
        runs = [(LinearActorCritic(env, seed=seed).learn(steps), env) for seed, env in enumerate(envs)]
        entropies = [exactrl.exact.entropy(exactrl.model_of(env), agent.state_policy(env)) for agent, env in runs]
        assert np.mean(entropies) > 0.55
        gaps.append(np.mean([1 - gap_closed(agent, env) for agent, env in runs]))
    assert gaps[0] > gaps[1] > gaps[2]


def test_warm_start_learns_at_a_long_lookahead():
    env = make("LinearMDP", gamma=0.99, max_episode_steps=-1)
    assert gap_closed(LinearActorCritic(env, seed=0, warm_start=True).learn(10**6), env) > 0.98


@pytest.mark.parametrize("instance", INSTANCES)
@pytest.mark.parametrize(("kind", "name"), [(RandomStartNPG, "RandomStartLock"), (ResetNPG, "ResetLock")])
def test_npg_opens_the_lock(kind, name, instance):
    env = make(name, instance_seed=instance)
    agent = kind(env, seed=instance).learn(10**6)
    assert value_of(agent, env) > 0.95

    plain = make("CombinationLock", instance_seed=instance)
    (observation, _), terminated = plain.reset(), False
    while not terminated:
        observation, reward, terminated, _, _ = plain.step(agent.predict(observation, deterministic=True)[0])
    assert reward == 1


def test_direct_pg_opens_a_short_lock_but_not_the_default_one():
    short, default = make("CombinationLock", horizon=3), make("CombinationLock")
    assert value_of(DirectPG(short, seed=0).learn(10**6), short) > 0.8
    assert value_of(DirectPG(default, seed=0).learn(10**6), default) < 0.01


def test_actor_critic_learns_on_frozen_lake():
    agent = LinearActorCritic(gym.make("FrozenLake-v1"), seed=0).learn(100_000)
    lake = exactrl.MDP.from_gymnasium(gym.make("FrozenLake-v1"), gamma=0.99)
    assert value_of(agent, make("MDP", mdp=lake, observation="index")) > 0.15  # the uniform policy has 0.012


def test_direct_pg_learns_on_frozen_lake():
    env = gym.make("FrozenLake-v1", is_slippery=False, max_episode_steps=12)
    agent = DirectPG(env, seed=0).learn(100_000)
    assert gap_closed(agent, make("MDP", mdp=exactrl.MDP.from_gymnasium(env).with_horizon(12))) > 0.6


def test_direct_pg_improves_on_the_slippery_lake():
    env = gym.make("FrozenLake-v1")
    unrolled = make("MDP", mdp=exactrl.MDP.from_gymnasium(env).with_horizon(100))
    agent = DirectPG(env, seed=0)
    uniform = value_of(agent, unrolled)
    assert value_of(agent.learn(100_000), unrolled) > 1.5 * uniform


@pytest.mark.parametrize("seed", range(4))
def test_actor_critic_stays_finite_on_cart_pole(seed):
    agent = LinearActorCritic(gym.make("CartPole-v1"), seed=seed).learn(20_000)
    assert agent.num_updates >= 8
    assert np.isfinite(agent.weights).all() and agent.weights.any()


@pytest.mark.parametrize("steps", [30_000, 100_000])
def test_actor_critic_learns_from_costs(steps):
    def costly(instance):
        mdp = exactrl.model_of(make("LinearMDP", instance_seed=instance))
        transitions, rewards = mdp.to_dense()
        return make("MDP", mdp=exactrl.MDP(transitions, -rewards, gamma=0.9, features=mdp.features))

    envs = map(costly, INSTANCES)
    assert np.mean([gap_closed(LinearActorCritic(env, seed=0).learn(steps), env) for env in envs]) > 0.6


@pytest.mark.parametrize("scale", [1e-4, 1e4])
def test_defaults_follow_the_scale_of_rewards(scale):
    def rescaled(name, **options):
        mdp = exactrl.model_of(make(name))
        transitions, rewards = mdp.to_dense()
        return make("MDP", mdp=exactrl.MDP(transitions, scale * rewards, gamma=mdp.gamma, **options))

    levelled = rescaled("LevelledMDP", levels=exactrl.model_of(make("LevelledMDP")).levels)
    assert gap_closed(DirectPG(levelled, seed=0).learn(10**6), levelled) > 0.8
    assert gap_closed(ResetNPG(exactrl.ResetAnywhere(levelled), seed=0).learn(10**6), levelled) > 0.95
    linear = rescaled("LinearMDP", features=exactrl.model_of(make("LinearMDP")).features * scale)
    assert gap_closed(LinearActorCritic(linear, seed=0).learn(10**6), linear) > 0.95


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize(
    ("kind", "name", "settings", "advice"),
    [
        (LinearActorCritic, "LinearMDP", {"critic_lr": 50}, "lower critic_lr"),
        (LinearActorCritic, "LinearMDP", {"critic_lr": 50, "critic_steps": 96, "warm_start": True}, "lower critic_lr"),
        (LinearActorCritic, "LinearMDP", {"actor_lr": 1e308}, "lower actor_lr"),
        (DirectPG, "LevelledMDP", {"lr": 1e308}, "lower lr"),
        (RandomStartNPG, "RandomStartLevelledMDP", {"lr": 1e308}, "lower lr"),
        (ResetNPG, "ResetLevelledMDP", {"lr": 1e308}, "lower lr"),
    ],
)
def test_divergence_is_an_error_that_spares_the_policy(kind, name, settings, advice, compiled):
    env = make(name)
    agent = kind(env, seed=0, compiled=compiled, **settings)
    with pytest.raises(ValueError, match=advice):
        agent.learn(10**5)
    np.testing.assert_allclose(agent.state_policy(env), 1 / env.action_space.n)


def test_unscaled_features_with_a_fixed_step_size_are_named():
    env = make("LinearMDP")
    env = gym.wrappers.TransformObservation(env, lambda x: 100 * x, gym.spaces.Box(0, 100, (8,)))
    with pytest.raises(ValueError, match="scale the observations"):
        LinearActorCritic(env, seed=0, critic_lr=0.5).learn(5000)


def test_a_critic_that_diverges_slowly_is_caught_and_one_on_tiny_features_is_not():
    with pytest.raises(ValueError, match="lower critic_lr"):
        LinearActorCritic(make("LinearMDP"), seed=0, critic_lr=4, critic_steps=200).learn(1000)
    mdp = exactrl.MDP(np.ones((1, 2, 1)), [[0, 1]], gamma=0.5, features=[[1e-12]])
    agent = LinearActorCritic(make("MDP", mdp=mdp), seed=0, critic_lr=0.5e24, critic_steps=100).learn(1000)
    assert agent.weights[0, 1] > 1e12
