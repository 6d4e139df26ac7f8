"""Agents that step the env themselves: what they see, what they step, and how they are stopped."""

import contextlib
import copy
import multiprocessing
import pickle
import platform
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest

import exactrl
from exactrl.agents import DirectPG, RandomStartNPG
from exactrl.envs.env import MDPEnv
from exactrl.envs.registry import IDS
from exactrl.scoring.views import same_model

# Two steps along a chain. Action 0 pays 1 and action 1 pays 1/4, so V* is 2, then 1, and the one gap is 3/4.
CHAIN = exactrl.MDP([[[0, 1, 0]] * 2, [[0, 0, 1]] * 2, [[0, 0, 1]] * 2], [[1, 0.25], [1, 0.25], [0, 0]], terminal=[2])
INDEXED = {"id": CHAIN, "args": {"observation": "index"}}
LOCK = {"id": "RandomStartLock", "args": {"observation": "index", "horizon": 3, "probability": 0.5}}


def learning(function, **members):
    """A factory of an agent whose `learn` is `function(env)`."""
    return lambda env: SimpleNamespace(learn=lambda steps: function(env), **members)


def play(*envs, action=1):
    """An episode in each, in turn."""
    for env in envs:
        env.reset()
        while not env.step(action)[2]:
            pass


def forever(env):
    env.reset()
    while True:
        env.step(np.ones(env.num_envs, int))


def flipped(env):
    return gym.wrappers.TransformObservation(env, lambda state: 2 - state, None)


def by_observation(observations):
    """Optimal behind `flipped`, and 3/4 short on the bare env."""
    return np.eye(2)[(observations == 0).astype(int)]


@pytest.fixture
def run(compare):
    def only_run(agent, env=INDEXED, **options):
        (group,) = compare(env, agent, **{"timesteps": 40, "seeds": 1} | options).groups
        return group.runs[0]

    return only_run


@pytest.fixture
def failure(compare):
    def error_of(agent, env=INDEXED):
        with pytest.warns(RuntimeWarning, match="failed"):
            return compare(env, agent, timesteps=400, seeds=1).groups[0].failures[0].error

    return error_of


@pytest.mark.parametrize(
    "learn",
    [
        lambda env: play(flipped(env)),
        lambda env: play(gym.wrappers.RecordEpisodeStatistics(flipped(env)), flipped(copy.deepcopy(env))),
        lambda env: forever(gym.vector.SyncVectorEnv([lambda: flipped(env)])),
        lambda env: forever(gym.wrappers.vector.TransformObservation(gym.make_vec(env.spec, 3), lambda s: 2 - s)),
    ],
)
def test_an_agent_is_scored_through_wrappers_that_only_its_learn_knows(learn, run):
    assert not run(learning(learn, action_probabilities=by_observation)).curves["suboptimality"].any()


def test_the_same_policy_on_the_bare_env_is_not_optimal(run):
    assert set(run(learning(play, action_probabilities=by_observation)).curves["suboptimality"]) == {0.75}


class HomeMade:
    def __init__(self, env):
        self.env = env

    def reset(self):
        return self.env.reset()

    def step(self, action):
        return self.env.step(action)


@pytest.mark.parametrize(
    ("learn", "reason"),
    [
        (lambda env: play(gym.wrappers.FrameStackObservation(env, 2)), "FrameStackObservation may have memory"),
        (lambda env: play(*[env] * 15, flipped(env)), "in different ways"),
        (lambda env: play(HomeMade(env)), "HomeMade may change observations"),
    ],
)
def test_a_score_that_might_be_wrong_is_left_out_of_the_whole_run_with_the_reason(learn, reason, compare):
    results = compare(INDEXED, learning(learn, action_probabilities=by_observation), timesteps=40, seeds=1)
    (found,) = results.groups[0].runs
    assert list(found.curves) == ["steps", "episodes", "seconds", "regret"]
    assert found.curves["regret"][-1] == 30
    assert reason in found.left_out["suboptimality"]
    assert reason in results.to_markdown()


@pytest.mark.parametrize(
    ("learn", "on_copies"),
    [
        (lambda env: play(env, copy.deepcopy(env)), 20),
        (lambda env: play(env, pickle.loads(pickle.dumps(env))), 20),
        (lambda env: play(env, *(gym.make("ExactRL/MDP-v0", mdp=CHAIN) for _ in range(3))), 30),
        (lambda env: play(env.unwrapped), 0),
        (lambda env: play(env, gym.make("ExactRL/RiverSwim-v0")), 0),  # another model
        (lambda env: forever(gym.make_vec(env.spec, 7)), 40),
        (lambda env: forever(gym.make_vec(env.spec, 7, autoreset_mode="SameStep")), 40),
        (lambda env: forever(gym.make_vec(env.spec, 7, "sync")), 40),
    ],
)
def test_steps_on_every_copy_count_towards_the_budget_and_the_regret(learn, on_copies, compare):
    plain = MDPEnv.step
    results = compare(INDEXED, learning(learn), timesteps=40, seeds=1, checkpoints=[1, 2, 3, 17])
    (found,) = results.groups[0].runs
    assert found.curves["steps"].tolist() == [0, 1, 2, 3, 17, 40]
    assert np.array_equal(found.curves["regret"], 0.75 * found.curves["steps"])
    assert found.steps_on_copies == on_copies
    assert (f"{on_copies} steps a run on other copies" in results.to_markdown()) == bool(on_copies)
    assert MDPEnv.step is plain


@pytest.mark.parametrize("name", [name for name in IDS if name != "MDP"])
def test_a_pickled_or_remade_model_is_known_for_the_same(name):
    mdp, again = (exactrl.model_of(gym.make(f"ExactRL/{name}-v0")) for _ in range(2))
    assert same_model(mdp, again)
    assert same_model(mdp, pickle.loads(pickle.dumps(mdp)))


def test_an_episode_is_abandoned_by_a_reset_or_with_its_copy(run):
    def resetting(env):
        env.reset()
        env.step(0)

    def dropping(env):
        cycle = [copy.deepcopy(env)]
        cycle.append(cycle)
        resetting(cycle[0])

    # Each episode but the last, which the budget cut short, forfeits V* = 1.
    for learn in (resetting, dropping):
        assert run(learning(learn)).curves["regret"][-1] == 39


def test_a_start_that_the_agent_arranges_costs_the_optimal_value(run):
    def teleporting(env):
        env.reset()
        env.unwrapped.state = 1
        env.step(0)

    def wrapping(env):
        exactrl.RandomStart(env, 1.0, force_action=False).reset()
        env.step(0)

    for learn in (teleporting, wrapping):
        assert run(learning(learn)).curves["regret"][-1] == 2 * 40


def test_the_whole_curve_is_a_gap_sum_once_an_abandoned_episode_has_no_price(run):
    def learn(env):
        play(*[env] * 15)
        env.reset()
        env.step(0)

    costly = exactrl.MDP(CHAIN.to_dense()[0], [[-1, -2], [-1, -2], [0, 0]], terminal=[2])
    found = run(learning(learn), costly)
    assert "regret" not in found.curves
    assert found.curves["gap_sum"][-1] == 39


def test_an_agent_that_hands_the_env_to_ours_gets_its_regret(compare):
    def holder(env, seed, budget):
        agent = DirectPG(env, seed, budget)
        return SimpleNamespace(learn=agent.learn, action_probabilities=agent.action_probabilities)

    ours, held = compare("LevelledMDP", ["direct-pg", holder], timesteps=1000).groups
    assert held.curves["regret"] == pytest.approx(ours.curves["regret"])
    assert held.curves["suboptimality"] == pytest.approx(ours.curves["suboptimality"])


@pytest.mark.parametrize(
    "learn",
    [
        lambda env: gym.make_vec(env.spec, 2, "async"),
        lambda env: multiprocessing.Pipe()[0].send(env),  # as to a pool that was started earlier
        lambda env: subprocess.run([sys.executable, "-c", "pass"]),
    ],
)
def test_an_agent_that_uses_other_processes_is_refused(learn, failure):
    assert "cannot be counted" in failure(learning(lambda env: (play(env), learn(env))))


def test_asking_for_the_platform_is_no_use_of_other_processes(run):
    assert run(learning(lambda env: (platform.architecture(), play(env)))).curves["regret"][-1] == 30


class InBatches:
    """Like a script, it takes whole batches of 6 steps, and so may return before its budget is spent."""

    def __init__(self, env, afresh):
        self.env, self.afresh, self.action = env, afresh, 1

    def action_probabilities(self, states):
        return np.eye(2)[np.full(len(states), self.action)]

    def learn(self, steps):
        self.action = 1 if self.afresh else self.action
        for _ in range(steps // 6):
            play(*[self.env] * 3, action=self.action)
            self.action = 0


def test_an_agent_that_starts_afresh_in_its_second_learn_is_not_scored_as_untrained(run, failure):
    assert "learn(400) returned after 396 steps" in failure({"name": InBatches, "args": {"afresh": True}})
    for afresh, steps in [(False, 40), (True, 42)]:
        done = run({"name": InBatches, "args": {"afresh": afresh}}, timesteps=steps, checkpoints=[36])
        assert done.curves["steps"].tolist() == [0, 36, steps]
        assert (done.curves["suboptimality"].tolist(), done.notes) == ([1.5, 0, 0], [])
    assert "called again" in run(learning(play)).notes[0]


def test_an_agent_may_vouch_for_its_other_processes(run):
    def learn(env):
        ends = multiprocessing.Pipe()
        ends[0].send("work")
        play(env)

    assert run(learning(learn, steps_only_in_this_process=True)).curves["regret"][-1] == 30


def checking_transitions(env):
    """Raises on a transition that its own action cannot have caused."""
    P, rng = exactrl.model_of(env).to_dense()[0], np.random.default_rng(0)
    while True:
        state, ended = env.reset()[0], False
        while not ended:
            action = rng.integers(env.action_space.n)
            after, _, ended, _, _ = env.step(action)
            assert P[state, action, after] > 0, "another action was executed"
            state = after


def test_only_an_agent_that_reads_forced_actions_is_given_them(compare, failure):
    agents = [learning(checking_transitions), learning(lambda env: checking_transitions(gym.make(env.spec)))]
    entries = [{"name": agent, "label": str(number)} for number, agent in enumerate(agents)]
    notes = compare(LOCK, [*entries, RandomStartNPG], timesteps=600).summary()["notes"]
    assert ["drew the state alone" in note for note in notes] == [True, True, False]
    assert "drew the state and the first action" in notes[2]
    assert "another action was executed" in failure(learning(checking_transitions, reads_forced_actions=True), LOCK)


@pytest.mark.parametrize("make", [gym.make, lambda name, **arguments: gym.make_vec(name, 50, **arguments)])
def test_a_copy_that_would_force_an_action_unawares_fails_the_run(make, failure):
    def learn(env):
        make("ExactRL/RandomStartLock-v0", horizon=3, probability=1.0).reset()

    assert "force_action=False" in failure(learning(learn), LOCK)


@pytest.mark.parametrize("aware", [False, True])
@pytest.mark.parametrize("vectorised", [False, True])
def test_the_studys_random_starts_are_counted_as_record_regret_counts_them(aware, vectorised, run):
    def learn(env):
        envs = gym.make_vec(env.spec, 1, "vector_entry_point" if vectorised else "sync")
        envs.reset(seed=3)
        while True:
            envs.step(np.ones(1, int))

    env = exactrl.RecordRegret(gym.make("ExactRL/RandomStartLock-v0", force_action=aware, **LOCK["args"]))
    env.reset(seed=3)
    for _ in range(300):
        if env.step(1)[2]:
            env.reset()
    assert run(learning(learn, reads_forced_actions=aware), LOCK, timesteps=300).curves["regret"][-1] == env.total > 0


def swallowing(env):
    while True:
        try:
            while True:
                with contextlib.suppress(BaseException):
                    try:
                        play(env)
                    except:  # noqa: E722
                        continue
        except BaseException:
            env.reset()


def cleaning_up(env):
    with contextlib.ExitStack() as stack:
        stack.callback(threading.current_thread().__setattr__, "cleaned_up", True)
        swallowing(env)


def converting(env):
    try:
        play(*[env] * 100)
    except BaseException as error:
        raise RuntimeError("training was cut short") from error


def in_threads(env):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(swallowing, env).result()


@pytest.mark.parametrize("learn", [swallowing, cleaning_up, converting, in_threads])
def test_whatever_an_agent_does_with_the_end_of_its_budget_its_run_ends_right(learn, run):
    tracer = sys.gettrace()
    assert run(learning(learn)).curves["regret"][-1] == 30
    assert sys.gettrace() is tracer
    assert vars(threading.current_thread()).pop("cleaned_up", False) == (learn is cleaning_up)


def test_an_agent_cannot_swallow_an_error_in_measuring_it(failure):
    assert "ZeroDivisionError" in failure(learning(swallowing, action_probabilities=lambda observations: 1 / 0))


def test_policy_regret_is_left_out_where_a_chosen_start_has_no_price(run):
    def resetting(env, seed, budget):
        return exactrl.agents.ResetNPG(env, seed, budget)

    discounted = exactrl.MDP([[[1.0], [1.0]]], [[0.0, 1.0]], gamma=0.9).with_horizon(3, gamma=0.9)
    found = run(resetting, {"id": discounted, "wrappers": "ResetAnywhere"}, timesteps=200)
    assert "policy_regret" not in found.curves
    assert "no price" in found.left_out["policy_regret"]
    assert run(resetting, {"id": "ResetLock", "args": {"horizon": 3}}, timesteps=200).curves["policy_regret"][-1] > 0
