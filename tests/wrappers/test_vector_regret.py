"""`RecordRegret` around a vector gives what it gives around each copy."""

import copy
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

import exactrl
import exactrl.sb3

CASES = [
    ("ExactRL/RandomStartLock-v0", {"horizon": 4}, "regret"),
    ("ExactRL/RiverSwim-v0", {"horizon": 5}, "regret"),
    ("ExactRL/RiverSwim-v0", {"horizon": 5, "max_episode_steps": 3}, "gap_sum"),
    ("ExactRL/ContinuingRiverSwim-v0", {"max_episode_steps": 7}, "gap_sum"),
]
needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="without fork the processes take seconds to start")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def makers(env_id, arguments, wrap=lambda env: env):
    return [lambda: wrap(gym.make(env_id, **arguments))] * 3


def play_gymnasium(envs, mode):
    """Each step's regrets, under random actions with some resets in mid-episode and some chosen starts."""
    rng, rows = np.random.default_rng(0), []
    envs.reset(seed=0)
    for step in range(80):
        _, _, terminated, truncated, info = envs.step(rng.integers(2, size=3))
        rows.append(info.get("regret", np.zeros(3)) + info.get("final_info", {}).get("regret", 0))
        mask = (rng.random(3) < 0.1) | ((terminated | truncated) & (mode is AutoresetMode.DISABLED))
        if mask.any():
            envs.reset(options={"reset_mask": mask} | ({"state": 1} if step % 3 == 0 else {}))
    return np.array(rows)


def play_sb3(envs):
    rng, rows = np.random.default_rng(0), []
    envs.seed(0)
    for step in range(80):
        if step % 13 == 0:
            envs.set_options([{}, {"state": 1} if step % 2 else {}, {}])
            envs.reset()
        rows.append([info["regret"] for info in envs.step(rng.integers(2, size=3))[3]])
    return np.array(rows)


def assert_same(vector, ours, singles, theirs, name):
    assert ours == pytest.approx(theirs) and vector.total > 0
    assert vector.total == pytest.approx(sum(env.total for env in singles.envs))
    assert {vector.name} == {env.name for env in singles.envs} == {name}


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    ("env_id", "arguments", "name", "kind"),
    [
        *((*case, kind) for case in CASES for kind in ("native", "sync")),
        *(pytest.param(*case, "async", marks=needs_fork) for case in CASES[::2]),
    ],
)
def test_gymnasiums_vectors(env_id, arguments, name, kind, mode):
    singles = gym.vector.SyncVectorEnv(makers(env_id, arguments, exactrl.RecordRegret), autoreset_mode=mode)
    if kind == "native":
        inner = gym.make_vec(env_id, 3, autoreset_mode=mode, **arguments)
    elif kind == "sync":
        inner = gym.vector.SyncVectorEnv(makers(env_id, arguments), autoreset_mode=mode)
    else:
        inner = gym.vector.AsyncVectorEnv(makers(env_id, arguments), context="fork", autoreset_mode=mode)
    vector = exactrl.RecordRegret(inner)
    assert_same(vector, play_gymnasium(vector, mode), singles, play_gymnasium(singles, mode), name)
    vector.close()


@pytest.mark.parametrize("kind", ["native", "dummy", pytest.param("subproc", marks=needs_fork)])
@pytest.mark.parametrize(("env_id", "arguments", "name"), CASES)
def test_stable_baselines3s_vectors(env_id, arguments, name, kind):
    vec_env = pytest.importorskip("stable_baselines3.common.vec_env")
    singles = vec_env.DummyVecEnv(makers(env_id, arguments, exactrl.RecordRegret))
    if kind == "native":
        inner = exactrl.sb3.make_vec_env(env_id, 3, **arguments)
    elif kind == "dummy":
        inner = vec_env.DummyVecEnv(makers(env_id, arguments))
    else:
        inner = vec_env.SubprocVecEnv(makers(env_id, arguments), "fork")
    vector = exactrl.RecordRegret(inner)
    assert_same(vector, play_sb3(vector), singles, play_sb3(singles), name)
    vector.close()


def test_the_callback_logs_the_vectors_total():
    sb3 = pytest.importorskip("stable_baselines3")
    envs = exactrl.RecordRegret(exactrl.sb3.make_vec_env("ExactRL/RiverSwim-v0", 4))
    sb3.A2C("MlpPolicy", envs, gamma=1.0, seed=0).learn(40, callback := exactrl.sb3.ExactCallback())
    assert callback.history[-1]["regret"] == envs.total > 0


def test_a_copy_goes_on_by_itself():
    envs = exactrl.RecordRegret(gym.make_vec("ExactRL/RiverSwim-v0", 2))
    envs.reset(seed=0)
    envs.step([0, 0])
    twin, total = copy.deepcopy(envs), envs.total
    twin.step([0, 0])
    assert twin.total > total == envs.total and exactrl.model_of(twin) is exactrl.model_of(envs)


def test_what_it_refuses():
    envs = gym.make_vec("ExactRL/RiverSwim-v0", 2)
    with pytest.raises(ValueError, match="NormalizeReward may change the problem"):
        exactrl.RecordRegret(gym.wrappers.vector.NormalizeReward(envs))
    with pytest.raises(ValueError, match="not an ExactRL env"):
        exactrl.RecordRegret(gym.make_vec("FrozenLake-v1", 2))
    envs.reset()
    with pytest.raises(gym.error.ResetNeeded):
        exactrl.RecordRegret(envs).step([0, 0])
