"""Wrappers, factories, grids and an agent's own observations."""

import contextlib
import functools

import cloudpickle
import gymnasium as gym
import numpy as np
import pytest

import exactrl
from exactrl.envs.families.river_swim import river_swim

SHORT = {"horizon": 4, "observation": "index"}


class Echo:
    """Its action is the parity of what it sees."""

    def __init__(self, env):
        self.env = env

    def action_probabilities(self, observations):
        return np.eye(self.env.action_space.n)[np.asarray(observations) % 2]

    def learn(self, steps):
        seen, over = None, True
        while True:
            seen = self.env.reset()[0] if over else seen
            seen, _, *ends, _ = self.env.step(seen % 2)
            over = any(ends)


class Shows(gym.ObservationWrapper):
    def __init__(self, env, value=0):
        super().__init__(env)
        self.value = value

    def observation(self, observation):
        return self.value


class Sticky(gym.Wrapper):
    def step(self, action):
        self.last = getattr(self, "last", 0) if np.random.random() < 0.05 else action
        return self.env.step(self.last)


class Impatient(gym.Wrapper):
    def step(self, action):
        observation, reward, ended, cut, info = self.env.step(action)
        return observation, reward, ended, cut or reward > 0, info


class Swapped(gym.ActionWrapper):
    def action(self, action):
        return 1 - action


def river(**entry):
    return {"id": "RiverSwim", "args": SHORT} | entry


def curves(results):
    return [{name: it.tolist() for name, it in run.curves.items() if name != "seconds"} for run in runs(results)]


def runs(results):
    assert not results.failures
    return [run for group in results.groups for run in group.runs]


def always(action):
    mdp = river_swim(horizon=4)
    return exactrl.evaluate(mdp, np.full(mdp.n_states, action)).value


@pytest.mark.parametrize(
    ("agent", "wrapper", "env_id", "args"),
    [
        ("random-start-npg", "RandomStart", "RandomStartLock", {"probability": 0.3}),
        (Echo, "RandomStart", "RandomStartLock", {"probability": 0.3}),  # which is spared the forced actions
        ("reset-npg", "ResetAnywhere", "ResetLock", {}),
    ],
)
def test_a_wrapper_gives_the_runs_of_the_id_that_has_it(compare, agent, wrapper, env_id, args):
    expected = curves(compare({"id": env_id, "args": SHORT | args}, agent))
    made = functools.partial(getattr(exactrl, wrapper), **args)
    for env in (
        {"id": "CombinationLock", "args": SHORT, "wrappers": [{"name": wrapper, "args": args}]},
        {"id": "CombinationLock", "args": SHORT, "wrappers": lambda env: made(env)},
        lambda: made(gym.make("ExactRL/CombinationLock-v0", **SHORT)),
    ):
        assert curves(compare(env, agent)) == expected


@pytest.mark.parametrize("env_id", ["RiverSwim", "DeepSea", "LevelledLinearMDP"])
def test_both_npg_agents_run_once_the_key_that_they_ask_for_is_added(compare, env_id):
    for agent, wrapper in (("random-start-npg", "RandomStart"), ("reset-npg", "ResetAnywhere")):
        with pytest.raises(ValueError, match=rf'add wrappers = \["{wrapper}"\]'):
            compare(env_id, agent)
        plain = {"name": agent, "args": {"compiled": env_id != "LevelledLinearMDP"}}  # it would compile anew
        assert "policy_regret" in runs(compare({"id": env_id, "wrappers": [wrapper]}, plain, seeds=1))[0].curves


def test_an_algorithm_that_chooses_starts_is_told_the_key_before_it_runs(compare):
    @exactrl.algorithm
    class Chooser:
        def __init__(self, problem): ...
        def policy(self, state, out): ...
        def observe(self, step): ...
        def choose_start(self):
            return 0, -1

    with pytest.raises(ValueError, match=r'add wrappers = \["ResetAnywhere"\]'):
        compare("RiverSwim", Chooser)


def test_an_agent_is_scored_through_the_users_wrapper_whose_grid_is_data(compare):
    results = compare(river(label="river", wrappers=[{"name": Shows, "grid": {"value": [0, 1]}}]), Echo, seeds=1)
    assert [run.curves["return"][-1] for run in runs(results)] == pytest.approx([always(0), always(1)])
    cells = results.manifest.cells
    assert [(cell.env_name, cell.env_grid) for cell in cells] == [("river", {"Shows.value": it}) for it in (0, 1)]


@pytest.mark.parametrize(
    ("wrappers", "message"),
    [
        ([Sticky], "change the steps"),
        ([{"name": "StickyAction", "args": {"repeat_action_probability": 1e-9}}], "change the actions"),
        ([Impatient], "where episodes end"),
        (["RandomStrat"], "did you mean 'RandomStart'"),
        ([{"name": "RandomStart", "args": {"probabilty": 1}}], "did you mean 'probability'"),
        (["RecordRegret"], "records the regret itself"),
        ([lambda env: Shows(exactrl.RandomStart(env))], "list RandomStart itself"),
        ([lambda env: None], "must return a gymnasium.Wrapper"),
        ([{"name": Shows, "args": {"value": 1}}, Shows], "give each a label"),
    ],
)
def test_a_wrapper_that_would_make_a_measure_wrong_is_refused(compare, wrappers, message):
    with pytest.raises(ValueError, match=message):
        compare(river(wrappers=wrappers), Echo)


class EndsAtTheFarBank(gym.Wrapper):
    def step(self, action):
        observation, reward, ended, cut, info = self.env.step(action)
        return observation, reward, ended or reward > 0.9, cut, info


class SlipsOnce(gym.Wrapper):
    steps = 0

    def step(self, action):
        self.steps += 1
        return self.env.step(1 - action if self.steps == 3000 else action)


class Noisy(gym.RewardWrapper):
    def __init__(self, env, seed):
        super().__init__(env)
        self.rng = np.random.default_rng(seed)
        self.offset = self.rng.integers(1000)

    def reward(self, reward):
        return self.offset + self.rng.random()


class Lefts:
    """It catches everything, and tells its first rewards through a failure if asked to."""

    def __init__(self, env, tell=False):
        self.env, self.tell = env, tell

    def learn(self, steps):
        self.env.reset()
        while True:
            with contextlib.suppress(Exception):
                rewards = self.env.step(np.zeros(self.env.num_envs, int))[1]
            if self.tell:
                raise RuntimeError(f"{len(set(rewards))} rewards,\n{len(set(rewards // 1))} offset")


def test_a_change_where_no_random_walk_gets_is_refused(compare):
    with pytest.raises(ValueError, match="where episodes end"):
        compare({"id": "RiverSwim", "args": {"n_states": 20, "horizon": 30}, "wrappers": [EndsAtTheFarBank]}, Echo)


@pytest.mark.parametrize("agent", [Echo, {"name": Lefts, "n_envs": 2}])
def test_a_change_that_is_too_rare_for_the_check_fails_the_run_in_which_it_happens(compare, agent):
    assert runs(compare(river(wrappers=[SlipsOnce]), agent, seeds=1, timesteps=2999))
    with pytest.warns(RuntimeWarning, match="wrappers change the steps"):
        assert compare(river(wrappers=[SlipsOnce]), agent, seeds=1, timesteps=6002).failures


def test_an_agent_may_pickle_an_env_whose_wrapper_is_being_checked(compare):
    class Pickler(Echo):
        def learn(self, steps):
            self.env = cloudpickle.loads(cloudpickle.dumps(self.env))
            super().learn(steps)

    class Logs(gym.Wrapper):
        def step(self, action):
            return self.env.step(action)

    assert runs(compare(river(wrappers=[Logs]), Pickler, seeds=1))[0].steps_on_copies == 200


def test_each_copy_of_a_wrapper_has_noise_of_its_own_and_keeps_what_it_drew_when_it_was_made(compare):
    with pytest.warns(RuntimeWarning, match="RuntimeError: 3 rewards, 1 offset"):
        compare(river(wrappers=[Noisy]), {"name": Lefts, "n_envs": 3, "args": {"tell": True}}, seeds=1)


def test_our_agents_keep_the_range_of_rewards_where_it_must_hold_and_a_note_says_what_they_lost(compare):
    cliff = {"id": exactrl.MDP.from_gymnasium(gym.make("CliffWalking-v1"), gamma=1).with_horizon(4)}
    agent = {"name": "ucbvi", "args": {"compiled": False}, "observation": "index"}
    same = functools.partial(gym.wrappers.TransformObservation, func=np.copy, observation_space=None)
    (run,) = runs(compare(cliff | {"wrappers": [same]}, agent, seeds=1, timesteps=20))  # it pays -1 and -100
    assert "range of rewards" not in " ".join(run.notes)
    (run,) = runs(compare(river(wrappers=[SlipsOnce]), agent, seeds=1, timesteps=20))
    assert any("not told the range of rewards" in note and "same dynamics" in note for note in run.notes)
    agent["args"] |= {"reward_range": (0, 1), "pool": True}
    (run,) = runs(compare(river(wrappers=[SlipsOnce]), agent, seeds=1, timesteps=20))
    assert not any("range of rewards" in note or "same dynamics" in note for note in run.notes)


def test_an_optimist_learns_to_end_a_costly_episode_where_states_look_alike(compare):
    class Toll(gym.Env):
        """To leave costs 2, and to stay costs 1. A coin that is never shown says where it leaves to."""

        observation_space, action_space = gym.spaces.Discrete(3), gym.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.coin = int(self.np_random.integers(2))
            return 0, {}

        def step(self, action):
            return (0, -1.0, False, False, {}) if action else (1 + self.coin, -2.0, True, False, {})

    toll = {"id": Toll, "args": {"gamma": 1, "max_episode_steps": 10}}
    agent = {"name": "ucbvi", "args": {"compiled": False}}
    (run,) = runs(compare(toll, agent, seeds=1, timesteps=None, episodes=300, checkpoints=[200]))
    assert np.diff(run.curves["gap_sum"])[-1] < 10  # a uniform policy loses 1 an episode


def test_the_return_under_average_reward_is_called_the_gain(compare):
    entry = {"id": "ContinuingRiverSwim", "criterion": "average", "args": {"observation": "index"}}
    assert compare(entry, Echo, seeds=1, measures=["return"]).plot("return").get_ylabel() == "gain"


def test_a_factory_gives_a_model_or_an_env_for_each_instance(compare):
    def model(instance_seed, horizon):
        return gym.make("ExactRL/CombinationLock-v0", instance_seed=instance_seed, horizon=horizon).unwrapped.mdp

    def env(instance_seed, **args):
        return gym.make("ExactRL/CombinationLock-v0", instance_seed=instance_seed, **args)

    expected = curves(compare({"id": "CombinationLock", "args": SHORT}, Echo, instance_seeds=3))
    for factory in (model, env):
        assert curves(compare({"id": factory, "args": SHORT}, Echo, instance_seeds=3)) == expected
    wrapped = compare(lambda: Shows(gym.make("ExactRL/RiverSwim-v0", **SHORT), 1), Echo)
    assert runs(wrapped)[0].curves["return"][-1] == pytest.approx(always(1))


def test_the_wrappers_of_a_foreign_env_become_part_of_its_model(compare):
    class Coin(gym.Env):
        observation_space = action_space = gym.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            return 0, {}

        def step(self, action):
            return 1, float(action), True, False, {}

    results = compare([Coin, {"id": Coin, "wrappers": [Swapped]}], Echo, seeds=1, timesteps=10)
    assert results.envs == ["Coin", "Coin + Swapped"]
    assert [run.curves["return"][-1] for run in runs(results)] == [0, 1]


def test_agents_with_other_observations_share_an_env(compare):
    agents = [{"name": Echo, "observation": "index"}, {"name": "direct-pg", "grid": {"observation": ["onehot"]}}]
    results = compare({"id": "RiverSwim", "args": {"horizon": 4}}, agents)
    assert len(results.envs) == 1
    assert curves(results)[:2] == curves(compare(river(), Echo))
    assert results.manifest.cells[1].agent_grid == {"observation": "onehot"}


def test_runs_are_not_reused_across_a_changed_wrapper_factory_or_measure(compare, tmp_path, capsys):
    setting = tmp_path / "setting.txt"

    def wrapper(env):
        return Shows(env, int(setting.read_text()))

    def factory():
        return river_swim(horizon=4 + int(setting.read_text()))

    def measure(mdp, policy):
        return int(setting.read_text())

    studies = {
        "the file": ({"envs": river(wrappers=[wrapper])}, "return"),
        "what the env's factory makes": ({"envs": {"id": factory, "args": {"observation": "index"}}}, "return"),
        "the file ": ({"envs": river(), "measures": [measure]}, "measure"),
    }
    for number, (reason, (study, column)) in enumerate(studies.items()):
        found = []
        for value in "010":
            setting.write_text(value)
            found += runs(compare(**study, agents=Echo, seeds=1, out=tmp_path / str(number)))
        assert f"because of a change in {reason}" in capsys.readouterr().err
        assert found[0].curves[column][-1] != found[1].curves[column][-1]
        assert found[0].curves["seconds"][-1] == found[2].curves["seconds"][-1]  # the first run is used again

    for value in (0, 1):  # the same names, and other code
        study = river(wrappers=[lambda env, value=value: Shows(env, value)])
        assert runs(compare(study, Echo, out=tmp_path))[0].curves["return"][-1] == pytest.approx(always(value))
        study = {"name": lambda mdp, policy, value=value: value, "label": "own"}
        assert runs(compare(river(), Echo, measures=study, out=tmp_path))[0].curves["own"][-1] == value
