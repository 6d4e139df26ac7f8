"""`RandomStart` and `ResetAnywhere`."""

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

from exactrl import RandomStart, RecordRegret, ResetAnywhere, model_of


def lock(**arguments):
    return gym.make("ExactRL/CombinationLock-v0", horizon=3, observation="index", **arguments)


def test_random_starts_are_uniform_over_the_live_pairs():
    env, counts = RandomStart(lock(), probability=0.3), np.zeros((7, 5))
    env.reset(seed=0)
    for _ in range(20_000):
        state, info = env.reset()
        counts[state, info["forced_action"]] += 1
    assert not counts[5:].any() and not counts[1:, -1].any()
    assert stats.chisquare([counts[0, -1], *counts[:5, :4].flat], [14_000, *[300] * 20]).pvalue > 1e-3
    assert model_of(env).initial[0] == 1


def test_the_state_alone_can_be_drawn():
    env = RandomStart(lock(), probability=1, force_action=False)
    env.reset(seed=0)
    assert {tuple(env.reset()[1].values()) for _ in range(100)} == {(state, -1) for state in range(5)}


@pytest.mark.parametrize(
    "wrap",
    [
        RandomStart,
        ResetAnywhere,
        lambda env: RandomStart(ResetAnywhere(env), 1),
        lambda env: ResetAnywhere(RandomStart(env, 1)),
    ],
)
def test_a_forced_action_is_announced_executed_once_and_reported(wrap):
    env, successors, forced_starts = wrap(lock()), model_of(lock()).to_dense()[0].argmax(axis=-1), 0
    env.reset(seed=0)
    for episode in range(200):
        chosen = episode % 2 and "ResetAnywhere" in str(env)
        state, info = env.reset(options={"state": 1, "action": 3} if chosen else None)
        assert not chosen or (state, info["forced_action"]) == (1, 3)
        forced_starts += info["forced_action"] >= 0
        executed, ended = info["forced_action"] if info["forced_action"] >= 0 else 2, False
        while not ended:
            successor, _, ended, _, info = env.step(2)
            assert (info["action"], successor) == (executed, successors[state, executed])
            state, executed = successor, 2
    assert forced_starts > 10


def test_a_reset_drops_a_forced_action():
    env = ResetAnywhere(lock())
    env.reset(options={"state": 0, "action": 3})
    assert env.reset(options={"state": 0})[1]["forced_action"] == -1 and env.step(1)[4]["action"] == 1


def test_random_starts_leave_the_envs_own_noise_alone():
    plain, wrapped = lock(slip=0.5), RandomStart(lock(slip=0.5), probability=0)
    for env in (plain, wrapped):
        env.reset(seed=0)
    assert all(plain.step(0)[0] == wrapped.step(0)[0] and plain.reset()[0] == wrapped.reset()[0] for _ in range(50))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"action": 1}, '"state" too'),
        ({"state": 0, "action": 4}, "first action"),
        ({"state": 0, "action": -1}, "first action"),
    ],
)
def test_a_bad_first_action_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        ResetAnywhere(lock()).reset(options=options)


def test_a_first_action_needs_the_wrapper():
    with pytest.raises(ValueError, match="ResetAnywhere"):
        RandomStart(lock()).reset(options={"state": 0, "action": 1})


@pytest.mark.parametrize("arguments", [{"probability": -0.1}, {"probability": np.nan}, {"force_action": "no"}])
def test_a_bad_argument_is_named(arguments):
    with pytest.raises((TypeError, ValueError), match=next(iter(arguments))):
        RandomStart(lock(), **arguments)


@pytest.mark.parametrize("wrapper", [RandomStart, ResetAnywhere, RecordRegret])
def test_a_wrapper_refuses_what_it_cannot_serve(wrapper):
    with pytest.raises(ValueError, match="from_gymnasium"):
        wrapper(gym.make("FrozenLake-v1"))
    with pytest.raises(ValueError, match="already"):
        wrapper(wrapper(lock()))
    with pytest.raises(ValueError, match="RecordRegret"):
        wrapper(RecordRegret(lock()))
    if wrapper is not RecordRegret:
        with pytest.raises(TypeError, match=r"wrappers=\[exactrl\."):
            wrapper(gym.make_vec("ExactRL/Garnet-v0", 2))


def test_the_spec_remakes_a_stack_of_wrappers():
    env = RecordRegret(ResetAnywhere(RandomStart(lock(), probability=0.4, force_action=False)))
    remade = gym.make(env.spec)
    assert str(remade) == str(env) and (remade.env.env.probability, remade.env.env.force_action) == (0.4, False)


@pytest.mark.parametrize(
    ("env", "native"),
    [
        (gym.make("ExactRL/RandomStartLock-v0", probability=0.5), True),
        (gym.make("ExactRL/RandomStartLock-v0", probability=0.5, force_action=False, max_episode_steps=3), True),
        (gym.make("ExactRL/ResetLock-v0"), False),
        (RandomStart(lock(), 0.5), False),
        (RecordRegret(gym.make("ExactRL/RandomStartLock-v0", probability=0.5)), False),
    ],
)
def test_the_spec_makes_copies_of_the_env(env, native):
    envs = gym.make_vec(env.spec, 2)
    assert isinstance(envs, gym.vector.SyncVectorEnv) != native
    assert str(gym.make(env.spec)) == str(env)
    for seed in range(20):
        infos, info = envs.reset(seed=seed)[1], env.reset(seed=seed)[1]
        assert {key: infos[key][0] for key in info} == info


def test_the_ids_take_force_action():
    envs = gym.make_vec("ExactRL/RandomStartLock-v0", 50, probability=1, force_action=False)
    env = gym.make("ExactRL/RandomStartLock-v0", probability=1, force_action=False)
    assert (envs.reset(seed=0)[1]["forced_action"] == -1).all() and env.reset()[1]["forced_action"] == -1
