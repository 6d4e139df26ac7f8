"""What holds for every id as `gym.make` returns it."""

import copy
import pickle
import subprocess
import sys
import tracemalloc
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env, data_equivalence
from scipy import stats

from exactrl import MDP, evaluate, model_of, solve
from exactrl.envs.registry import IDS
from exactrl.envs.uniforms import Uniforms
from tests import support

LAKE = MDP.from_gymnasium(gym.make("FrozenLake-v1"))
every_id = pytest.mark.parametrize("name", IDS)


def make(name, **arguments):
    return support.make(name, **arguments | ({"mdp": LAKE} if name == "MDP" else {}))


def walk(env, steps):
    """All that `env` returns, over several episodes."""
    seen = []
    for action in np.random.default_rng(0).integers(env.action_space.n, size=steps):
        seen.append(env.step(action))
        if any(seen[-1][2:4]):
            seen.append(env.reset())
    return seen


@every_id
@pytest.mark.parametrize("observation", ["features", "onehot", "index"])
def test_both_checkers_pass(name, observation):
    sb3_checker = pytest.importorskip("stable_baselines3.common.env_checker")
    env = make(name, observation=observation)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", ".*different from the unwrapped version")
        if "StandardLinear" in name:  # its own policies flatten a matrix
            warnings.filterwarnings("ignore", ".*neither an image, nor a 1D vector")
        check_env(env, skip_render_check=observation != "features")
        sb3_checker.check_env(env)


@every_id
def test_a_seed_reproduces_every_episode_in_a_remade_env(name):
    env = make(name, max_episode_steps=30)
    other = gym.make(env.spec)
    assert str(other) == str(env) and other.spec == env.spec
    other.reset(seed=9)
    walk(other, 7)
    assert data_equivalence([env.reset(seed=3), walk(env, 300)], [other.reset(seed=3), walk(other, 300)], exact=True)


def test_other_seeds_and_no_seed_give_other_noise():
    walks = set()
    for seed in (0, 1, None, None):
        env = make("Garnet", observation="index")
        env.reset(seed=seed)
        walks.add(repr(walk(env, 50)))
    assert len(walks) == 4


@every_id
def test_a_copy_made_within_an_episode_goes_on_alike(name):
    env = make(name, max_episode_steps=30, render_mode="ansi")
    env.reset(seed=0)
    walk(env, 33)
    env.render()
    copies = copy.deepcopy(env), pickle.loads(pickle.dumps(env))
    expected = walk(env, 100)
    assert all(data_equivalence(walk(other, 100), expected, exact=True) for other in copies)


@pytest.mark.parametrize("name", [name for name in IDS if name != "MDP"])
def test_a_spec_survives_json(name):
    env = make(name, instance_seed=3)
    assert gym.make(gym.envs.registration.EnvSpec.from_json(env.spec.to_json())).spec == env.spec


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("Garnet", {"n_states": 8, "reward_noise": "bernoulli"}),
        ("LinearMDP", {"n_states": 8, "dim": 3}),
        ("LinearMDP", {"n_states": 8, "dim": 3, "misspecification": 0.4}),
        ("LevelledLinearMDP", {"n_states": 5, "dim": 3, "horizon": 3}),
        ("CombinationLock", {"horizon": 2, "n_actions": 2, "slip": 0.3, "decoy": 0.5}),
        ("DiabolicalLock", {"horizon": 2, "n_actions": 2, "swap": 0.2}),
        ("MDP", {}),
    ],
)
def test_sampled_steps_agree_with_the_model(name, arguments):
    env = make(name, observation="index", **arguments).unwrapped
    (P, R), rng = env.mdp.to_dense(), np.random.default_rng(0)
    counts, paid = np.zeros_like(P), np.zeros_like(R)
    env.reset(seed=0)
    starts = rng.choice(np.flatnonzero(~env.mdp.terminal), 40_000)
    for state, action in zip(starts.tolist(), rng.integers(env.mdp.n_actions, size=40_000).tolist(), strict=True):
        env.state = state
        successor, reward, terminated, _, _ = env.step(action)
        counts[state, action, successor] += 1
        paid[state, action] += reward
        assert terminated == env.mdp.terminal[successor] and (reward in (0, 1) or env.reward_noise is None)
    visits = counts.sum(axis=-1)
    assert not counts[P == 0].any()
    tails = stats.binom.cdf(counts, visits[..., None], P), stats.binom.sf(counts - 1, visits[..., None], P)
    assert np.min(tails) > 1e-6
    assert (np.abs(paid - visits * R) <= 2.5 * np.sqrt(visits)).all()


@pytest.mark.parametrize("name", ["LevelledMDP", "LevelledLinearMDP", "DiabolicalLock", "RiverSwim", "MDP"])
def test_sampled_returns_agree_with_the_exact_value(name):
    env, rng = make(name, observation="index"), np.random.default_rng(1)
    choices = solve(env.mdp).policy.argmax(axis=1)
    returns, starts = np.zeros(3000), np.zeros(env.mdp.n_states)
    env.reset(seed=1)
    for episode in range(len(returns)):
        state, ended = env.reset()[0], False
        starts[state] += 1
        while not ended:
            state, reward, ended, _, _ = env.step(choices[state] if rng.random() < 0.5 else 1)
            returns[episode] += reward
    actions = np.eye(env.action_space.n)
    exact = evaluate(env.mdp, (actions[choices] + actions[1]) / 2).value
    assert abs(returns.mean() - exact) < 4 * stats.sem(returns)
    np.testing.assert_allclose(starts / len(returns), env.mdp.initial, atol=0.04)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        *((name, {"observation": "features"}) for name in IDS),
        ("Garnet", {"n_states": 300}),
        ("LevelledLinearMDP", {"horizon": 50}),
    ],
)
def test_states_look_distinct_and_alike_one_by_one_and_in_batches(name, arguments):
    env = make(name, **arguments).unwrapped
    states = np.arange(env.mdp.n_states)
    table = env.observer.observe(states)
    np.testing.assert_array_equal(list(map(env.observer.single(), states.tolist())), table)
    np.testing.assert_array_equal(env.observer.states_of(table), states)
    assert len(np.unique(table, axis=0)) == len(states) and all(row in env.observation_space for row in table[::7])
    if env.mdp.features is not None:
        np.testing.assert_array_equal(table, env.mdp.features)
    elif env.mdp.levels is not None:
        codes = np.eye(env.mdp.horizon + 1)[env.mdp.levels], np.eye(env.mdp.width)[env.mdp.positions]
        np.testing.assert_array_equal(table, np.hstack(codes))
    else:
        np.testing.assert_array_equal(table, np.eye(len(states)))


def test_changing_an_observation_changes_no_later_one():
    env = make("CombinationLock")
    env.reset()[0][:] = 7
    assert env.reset()[0].max() == 1


@pytest.mark.parametrize("name", ["Garnet", "LinearMDP"])
def test_memory_grows_with_the_entries(name):
    def peak(n_states):
        tracemalloc.start()
        env = make(name, n_states=n_states, n_actions=1)
        env.reset()
        env.step(0)
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(2000) < 13 * peak(200)


@pytest.mark.parametrize("name", ["CombinationLock", "ResetLock"])
def test_bad_actions_raise_and_change_nothing(name):
    env = make(name)
    env.reset()
    for action in (-1, 4, 1.5, 1.0, np.nan, "1", None, [1], np.array([1]), 10**30):
        with pytest.raises(ValueError, match="integer from 0 to 3"):
            env.step(action)
    assert [env.step(action)[4]["state"] for action in (np.array(0), np.uint8(3), 1)] == [1, 3, 5]


def test_stepping_outside_an_episode_raises():
    env = make("CombinationLock", horizon=1)
    with pytest.raises(ResetNeeded, match="no episode has begun"):
        env.step(0)
    env.reset()
    assert env.step(0)[2]
    with pytest.raises(ResetNeeded, match="the episode ended"):
        env.step(0)


@pytest.mark.parametrize("name", ["CombinationLock", "RandomStartLock", "ResetLock"])
def test_a_start_option_is_obeyed_or_refused(name):
    env = make(name)
    for options, message in [
        ({"state": 99}, "from 0 to 20"),
        ({"state": -1}, "from 0 to 20"),
        ({"state": 1.5}, "integer"),
        ({"state": None}, "integer"),
        ({"state": 20}, "terminal"),
        ({"stat": 1}, "did you mean 'state'"),
        ([], "dict"),
        (0, "dict"),
        (np.arange(2), "dict"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            env.reset(options=options)
    for seed in (-1, 1.5, "0"):
        with pytest.raises((TypeError, ValueError), match="seed"):
            env.reset(seed=seed)
    assert {env.reset(options={"state": np.int64(7)})[1]["state"] for _ in range(50)} == {7}


def test_continuing_tasks_are_truncated_and_never_terminate():
    for name, entry in IDS.items():
        env = make(name)
        assert (
            (env.spec.max_episode_steps == 1000)
            == entry.truncated
            == (name == "GridWorld" or not model_of(env).terminal.any())
        )


def test_uniforms_are_the_generators_whatever_the_blocks():
    noise, taken = Uniforms(np.random.default_rng(0)), []
    for count in np.random.default_rng(1).integers(1, 4, size=5000).tolist():
        if len(taken) % 101 == 0:
            noise.refill()
        elif len(taken) % 103 == 0:
            noise = Uniforms.restored(noise.snapshot())
        at = noise.take(count)
        taken.extend(noise.values[at : at + count])
    assert taken == np.random.default_rng(0).random(len(taken)).tolist()


def test_making_and_stepping_load_nothing_heavy():
    script = f"""
import sys, gymnasium as gym
for name in {list(IDS)[:-1]}:
    env = gym.make(f"exactrl:ExactRL/{{name}}-v0", render_mode="ansi")
    env.reset(), env.step(0), env.render()
print(sys.modules.keys() & {{"numba", "scipy", "torch", "pandas", "matplotlib"}})
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"
