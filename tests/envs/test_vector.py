"""The compiled vector envs against Gymnasium's and SB3's own, which step single envs."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import vector as wrappers

import exactrl
from exactrl.envs.registry import IDS
from exactrl.envs.vector import MDPVectorEnv
from tests.support import masked_model

N = 5
CHAIN = exactrl.MDP([[[0, 1, 0]], [[0, 0, 1]], [[0, 0, 1]]], [[1], [2], [0]], terminal=[2])
CASES = [
    *(
        (name, {"max_episode_steps": 9} if IDS[name].truncated else {})
        for name in IDS
        if not name.startswith(("Reset", "MDP"))
    ),
    ("MDP", {"mdp": masked_model(0, terminal=[5], terminal_rewards="ignore"), "max_episode_steps": 4}),
    ("MDP", {"mdp": exactrl.MDP(*CHAIN.to_dense(), advised=[[True], [False], [True]])}),
    ("MDP", {"mdp": CHAIN, "observation": "index", "max_episode_steps": 2}),
    ("DiabolicalLock", {"swap": 0, "observation": "onehot"}),
    ("RandomStartLock", {"probability": 0.6, "slip": 0.2, "max_episode_steps": 4, "observation": "index"}),
    ("LinearMDP", {"misspecification": 0.3, "reward_noise": "bernoulli", "max_episode_steps": -1}),
]


def pair(name, mode=AutoresetMode.NEXT_STEP, **arguments):
    ours = gym.make_vec(f"ExactRL/{name}-v0", N, autoreset_mode=mode, **arguments)
    assert isinstance(ours, MDPVectorEnv) and ours.metadata["autoreset_mode"] is mode
    return ours, gym.make_vec(f"ExactRL/{name}-v0", N, "sync", {"autoreset_mode": mode}, **arguments)


def assert_alike(envs, call):
    """Compared in type, dtype, keys and every bit."""
    ours, theirs = map(call, envs)
    assert data_equivalence(ours, theirs, exact=True), (ours, theirs)
    return ours


def actions_for(envs, steps):
    return np.random.default_rng(0).integers(
        envs.action_space.nvec[0] if hasattr(envs, "single_action_space") else envs.action_space.n, size=(steps, N)
    )


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(("name", "arguments"), CASES)
def test_it_equals_sync_vector_env(name, arguments, mode):
    envs = pair(name, mode, **arguments)
    assert_alike(envs, lambda it: repr((it.observation_space, it.action_space, it.single_observation_space)))
    assert_alike(envs, lambda it: it.reset(seed=7))
    for step, actions in enumerate(actions_for(envs[0], 60)):
        _, _, terminated, truncated, _ = assert_alike(envs, lambda it, actions=actions: it.step(actions))
        assert data_equivalence(tuple(envs[0].action_masks()), envs[1].call("action_masks"))
        mask = (terminated | truncated) & (mode is AutoresetMode.DISABLED) | (np.arange(N) == step - 13)
        seeds = [step, None, 2**70, None, 0] if step % 3 == 0 else None
        options = {"reset_mask": mask} | ({"state": 1} if step % 4 == 0 else {})
        if mask.any():
            assert_alike(envs, lambda it, seeds=seeds, options=options: it.reset(seed=seeds, options=dict(options)))


@pytest.mark.parametrize(
    ("arguments", "truncated"), [({}, True), ({"max_episode_steps": None}, True), ({"max_episode_steps": -1}, False)]
)
def test_the_time_limit_is_as_in_gym_make(arguments, truncated):
    for envs in pair("ContinuingLock", **arguments):
        envs.reset()
        assert [envs.step([0] * N)[3][0] for _ in range(1000)] == [False] * 999 + [truncated]


def test_the_final_observation_survives_an_autoreset():
    envs, _ = pair("MDP", AutoresetMode.SAME_STEP, mdp=CHAIN, observation="index")
    envs.reset()
    envs.step([0] * N)
    observations, rewards, terminated, _, info = envs.step([0] * N)
    assert (observations[0], info["final_obs"][0], rewards[0], terminated[0]) == (0, 2, 2, True)


def test_envs_share_no_metadata_for_a_vectoriser_to_write_into():
    gym.make("ExactRL/ResetLock-v0").metadata["autoreset_mode"] = AutoresetMode.SAME_STEP
    assert "autoreset_mode" not in gym.make("ExactRL/ResetLock-v0").metadata


def test_unseeded_envs_are_independent():
    walks = []
    for _ in range(2):
        envs = gym.make_vec("ExactRL/Garnet-v0", 2000, observation="index")
        envs.reset()
        walks.append(np.array([envs.step(np.zeros(2000, int))[0] for _ in range(30)]).T)
    assert len(np.unique(np.concatenate(walks), axis=0)) == 4000
    first_steps = np.bincount(walks[0][:, 0], minlength=100) / 2000
    np.testing.assert_allclose(first_steps, exactrl.model_of(envs).to_dense()[0][0, 0], atol=0.07)


def test_what_a_step_returns_is_the_callers():
    envs = pair("RandomStartLock", AutoresetMode.SAME_STEP, horizon=2, observation="index")
    assert_alike(envs, lambda it: it.reset(seed=0))
    for actions in actions_for(envs[0], 10):
        *arrays, info = assert_alike(envs, lambda it, actions=actions: it.step(actions))
        arrays += [value for value in info.values() if isinstance(value, np.ndarray)]
        assert not any(np.shares_memory(one, other) for i, one in enumerate(arrays) for other in arrays[:i])
        for array in arrays:
            array[:] = 0


def test_gymnasiums_vector_wrappers_work():
    def wrapped(envs):
        envs = wrappers.NormalizeReward(wrappers.NormalizeObservation(wrappers.RecordEpisodeStatistics(envs)))
        return wrappers.DictInfoToList(envs)

    def without_times(envs, actions):
        *results, infos = envs.step(actions)
        return results, [{**info, "episode": info.get("episode", {}).get("r")} for info in infos]

    envs = tuple(map(wrapped, pair("RandomStartLevelledMDP")))
    assert_alike(envs, lambda it: it.reset(seed=0))
    for actions in actions_for(envs[0], 20):
        assert_alike(envs, lambda it, actions=actions: without_times(it, actions))


def test_copies_and_a_remade_spec_go_on_alike():
    envs, _ = pair("RandomStartLevelledMDP", AutoresetMode.SAME_STEP, probability=0.5, max_episode_steps=4)
    remade = gym.make_vec(envs.spec)
    for it in (envs, remade):
        it.reset(seed=0)
        it.step([1] * N)
    others = remade, copy.deepcopy(envs), pickle.loads(pickle.dumps(envs))
    expected = [envs.step(actions) for actions in actions_for(envs, 20)]
    for other in others:
        assert data_equivalence([other.step(actions) for actions in actions_for(envs, 20)], expected, exact=True)


@pytest.mark.parametrize("render_mode", ["ansi", "rgb_array"])
def test_it_renders_each_env(render_mode):
    envs = pair("RandomStartLock", probability=1, render_mode=render_mode)
    assert_alike(envs, lambda it: (it.reset(seed=0), it.render()))


def test_bad_actions_raise_and_move_no_env():
    envs = pair("Garnet")
    assert_alike(envs, lambda it: it.reset(seed=0))
    for last in (-1, 4, 1.5, np.nan, None, "1", 2**63, 10**30, [0]):
        with pytest.raises(ValueError, match="actions must be"):
            envs[0].step([0, 0, 0, 0, last])
    for actions in (0, [], [0] * 4, [0] * 6, np.zeros((N, 1), int), np.zeros(N), None, np.full(N, 2**63, np.uint64)):
        with pytest.raises(ValueError, match="actions must be"):
            envs[0].step(actions)
    for actions in ([1] * N, np.ones(N, np.uint8), np.ones(N, ">i4"), np.arange(2 * N)[::2] % 4, np.broadcast_to(3, N)):
        assert_alike(envs, lambda it, actions=actions: it.step(np.asarray(actions)))


def test_an_action_that_is_ignored_may_be_anything():
    envs = pair("RandomStartLock", horizon=1, probability=1)
    assert_alike(envs, lambda it: (it.reset(seed=0), it.step(np.full(N, -1)), it.step(np.full(N, 10**9))))


def test_stepping_outside_an_episode_raises():
    envs, _ = pair("CombinationLock", AutoresetMode.DISABLED, horizon=1)
    for unstarted in (envs, pair("CombinationLock")[0]):
        with pytest.raises(ResetNeeded):
            unstarted.step([0] * N)
    with pytest.raises(ResetNeeded, match="every env"):
        envs.reset(options={"reset_mask": np.arange(N) < 2})
    envs.reset()
    envs.step([0] * N)
    envs.reset(options={"reset_mask": np.arange(N) != 3})
    with pytest.raises(ResetNeeded, match="env 3"):
        envs.step([0] * N)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"seed": -1}, "seed"),
        ({"seed": "0"}, "seed"),
        ({"seed": [0, 1]}, "one for each"),
        ({"seed": [0, 1, 2, 3, 0.5]}, "seed"),
        ({"options": {"reset_mask": [1] * N}}, "booleans"),
        ({"options": {"reset_mask": [True]}}, "booleans"),
        ({"options": {"state": 99}}, "start state"),
        ({"options": {"mask": None}}, "unknown reset option"),
        ({"options": 3}, "dict"),
    ],
)
def test_a_bad_reset_is_named(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        pair("CombinationLock")[0].reset(**arguments)


@pytest.mark.parametrize(
    ("name", "value"),
    [("num_envs", 0), ("num_envs", 2.5), ("num_envs", 10**12), ("max_episode_steps", 0), ("autoreset_mode", "Soon")],
)
def test_a_bad_argument_is_named(name, value):
    with pytest.raises(ValueError, match=f"{name}|limit"):
        gym.make_vec("ExactRL/Garnet-v0", **{name: value})


def test_every_id_runs_in_worker_processes():
    for name in IDS:
        arguments = {"mdp": CHAIN} if name == "MDP" else {}
        envs = [gym.make_vec(f"ExactRL/{name}-v0", 1, mode, **arguments) for mode in ("async", "sync")]
        try:
            assert_alike(envs, lambda it: [it.reset(seed=0), *(it.step(np.array([0])) for _ in range(12))])
        finally:
            envs[0].close()


class TestStableBaselines:
    @pytest.fixture(autouse=True)
    def _needs_sb3(self):
        self.sb3 = pytest.importorskip("stable_baselines3")

    @pytest.mark.parametrize(("name", "arguments"), [*CASES[-6:], ("RandomStartLevelledMDP", {}), ("ResetLock", {})])
    def test_it_equals_dummy_vec_env(self, name, arguments):
        env_id, arguments = f"ExactRL/{name}-v0", arguments | {"render_mode": "rgb_array"}
        ours = exactrl.sb3.make_vec_env(env_id, N, seed=3, **arguments).venv
        envs = ours, self.sb3.common.vec_env.DummyVecEnv([lambda: gym.make(env_id, **arguments)] * N)
        envs[1].seed(3)
        assert_alike(envs, lambda it: (it.set_options([{}, {"state": 1}, {}, {}, {}]), it.reset(), it.reset_infos))
        for actions in actions_for(ours, 40):
            assert_alike(envs, lambda it, actions=actions: (it.step(actions), it.reset_infos, it.get_attr("state", 2)))
            assert_alike(envs, lambda it: (it.env_method("action_masks"), it.get_attr("action_masks", 3)[0]()))
        assert_alike(envs, lambda it: (it.render() if name == "MDP" else None, it.reset()))  # pictures are slow

    def test_ppo_runs_on_it_and_is_scored(self):
        envs = exactrl.sb3.make_vec_env("ExactRL/CombinationLock-v0", 8, horizon=1)
        agent = self.sb3.PPO("MlpPolicy", envs, n_steps=16, learning_rate=0.01, seed=0).learn(500)
        assert exactrl.evaluate(exactrl.model_of(envs), exactrl.policy_table(agent, envs)).value > 0.7
        assert self.sb3.common.evaluation.evaluate_policy(agent, envs) == (1, 0)

    def test_what_it_cannot_do_is_refused(self):
        with pytest.raises(ValueError, match="not an ExactRL env"):
            exactrl.sb3.make_vec_env("FrozenLake-v1", 2)
        with pytest.raises(ValueError, match="n_envs"):
            exactrl.sb3.make_vec_env("ExactRL/Garnet-v0", 0)
        envs = exactrl.sb3.make_vec_env("ExactRL/Garnet-v0", 2)
        with pytest.raises(AttributeError, match="share one env"):
            envs.set_attr("state", 3)
        with pytest.raises(AttributeError, match="share one env"):
            envs.env_method("reset")
        for options in ([{"state": 100}, {}], [{"state": 1}]):
            envs.set_options(options)
            with pytest.raises(ValueError, match=r"start state|one for each"):
                envs.reset()
