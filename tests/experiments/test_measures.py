import itertools
import random
import time
from types import SimpleNamespace

import gymnasium as gym
import numba
import numpy as np
import pytest

import exactrl
from exactrl.agents import AGENTS, DirectPG, LinearActorCritic
from exactrl.experiments.run.training.policy_regret import PolicyRegret
from exactrl.experiments.run.training.stopwatch import Stopwatch
from exactrl.scoring.scores import Scorer

ONE_CHOICE = exactrl.MDP([[[0, 1], [0, 1]], [[0, 1], [0, 1]]], [[0.25, 1], [0, 0]], terminal=[1])
ACTION = 0


class Stubborn:
    """Always takes action 0, for ever, and swallows every error."""

    def __init__(self, env):
        self.env = env

    def learn(self, steps):
        self.env.reset()
        while True:
            try:
                if self.env.step(0)[2]:
                    self.env.reset()
            except Exception:
                pass


class Drawing:
    """Draws its actions from the global generators, as does asking for its policy. Each `learn` is one episode."""

    def __init__(self, env, delay=0.0):
        self.env, self.delay = env, delay

    def learn(self, steps):
        self.env.reset()
        while not self.env.step((np.random.randint(3) + random.randrange(3)) % 3)[2]:
            pass

    def action_probabilities(self, observations):
        np.random.random(), random.random()
        time.sleep(self.delay)
        return np.full((len(observations), 3), 1 / 3)


def final(results):
    return results.frame().groupby(["agent", "seed"], sort=False).last().reset_index()


def test_our_agent_gets_the_numbers_of_a_plain_unbroken_run(compare):
    found = final(compare("LinearMDP", "actor-critic", timesteps=5000, seeds=[3], instance_seeds=[2])).iloc[0]
    env = exactrl.RecordRegret(gym.make("ExactRL/LinearMDP-v0", instance_seed=2, max_episode_steps=-1))
    agent = LinearActorCritic(env, seed=2_000_003).learn(5000)
    mdp, table = exactrl.model_of(env), exactrl.policy_table(agent, env)
    assert found["gap_sum"] == pytest.approx(env.total, rel=1e-12)
    assert found["suboptimality"] == exactrl.solve(mdp).value - exactrl.evaluate(mdp, table).value
    assert found["entropy"] == pytest.approx(exactrl.exact.entropy(mdp, table))
    assert found["kl"] == pytest.approx(exactrl.exact.kl_from_optimal(mdp, logits=agent.state_logits(env)))
    assert not {"regret", "policy_regret"} & set(found.index)


@pytest.mark.parametrize(
    ("name", "agent_name"),
    [
        ("LevelledMDP", "direct-pg"),
        ("LevelledMDP", "psrl"),
        ("LevelledMDP", "q-learning"),
        ("RandomStartLevelledMDP", "random-start-npg"),
        ("ResetLevelledMDP", "reset-npg"),
    ],
)
def test_policy_regret_is_the_papers_sum_over_episodes(name, agent_name, compare, monkeypatch):
    monkeypatch.setattr("exactrl.rollouts.policy_log._ENTRIES", 24)  # room for three tables
    arguments, episodes = {"horizon": 2, "width": 2, "n_actions": 2}, 200
    env = gym.make(f"ExactRL/{name}-v0", **arguments)
    mdp, agent = exactrl.model_of(env), AGENTS[agent_name](env, seed=0, budget=2 * episodes)
    best, expected = exactrl.solve(mdp), [0.0]
    for _ in range(2 * episodes):
        if agent.num_timesteps == 0 or mdp.terminal[env.unwrapped.state]:
            values = exactrl.evaluate(mdp, exactrl.policy_table(agent, env))
        finished, resets = agent.num_episodes, agent.num_reset_episodes
        agent.learn(1)
        cost = best.value - values.value
        if name.startswith("RandomStart"):
            cost = 0.9 * cost + 0.1 * (best.Q - values.Q)[~mdp.terminal].mean()
        if agent.num_reset_episodes > resets:
            cost = best.value
        expected.append(expected[-1] + (agent.num_episodes - finished) * cost)
    results = compare({"id": name, "args": arguments}, agent_name, timesteps=2 * episodes, seeds=1, checkpoints=30)
    frame = results.frame()
    assert np.ptp(np.diff(expected)[np.diff(expected) > 0]) > 0
    assert frame["policy_regret"].to_numpy() == pytest.approx(np.array(expected)[frame["steps"]])


@pytest.mark.parametrize(("force_action", "elsewhere"), [(True, (0.5 + 0 + 0 + 0) / 4), (False, (1.25 + 0.5) / 2)])
def test_the_policy_regret_of_a_random_start_in_closed_form(force_action, elsewhere):
    # Two steps along a chain, where action 0 pays 1 and the other ends it: the uniform policy is worth 3/4 and 1/2.
    chain = exactrl.MDP(
        [[[0, 1, 0], [0, 0, 1]], [[0, 0, 1]] * 2, [[0, 0, 1]] * 2], [[1, 0], [1, 0], [0, 0]], terminal=[2]
    )
    mdp = chain.with_horizon(2)
    env = exactrl.RandomStart(gym.make("ExactRL/MDP-v0", mdp=mdp), 0.2, force_action)
    regret = PolicyRegret(env, Scorer(env), Stopwatch())
    regret.take_in(np.full((2, mdp.n_states, 2), 0.5), np.array([4, 6]))
    regret.chosen_episodes = 3
    assert regret.total_so_far() == pytest.approx(10 * (0.8 * 1.25 + 0.2 * elsewhere) + 3 * 2)


def test_policy_regret_is_left_out_for_a_policy_that_changes_within_episodes(compare):
    @exactrl.algorithm
    class Fickle:
        def __init__(self, problem, period):
            self.steps, self.period = 0, period

        def policy(self, state, out):
            out[self.steps // self.period % len(out)] = 1

        def observe(self, step):
            self.steps += 1

    agents = [{"name": Fickle, "args": {"period": period, "compiled": False}} for period in (5, 7)]
    steady, fickle = compare("LevelledMDP", agents, timesteps=15, seeds=1).groups
    mdp = exactrl.model_of(gym.make("ExactRL/LevelledMDP-v0"))
    values = [exactrl.evaluate(mdp, np.tile(row, (mdp.n_states, 1))).value for row in np.eye(3)]
    assert steady.curves["policy_regret"][0, -1] == pytest.approx(3 * exactrl.solve(mdp).value - sum(values))
    assert "within an episode" in fickle.runs[0].left_out["policy_regret"]


def test_an_agent_with_only_learn_is_cut_at_its_budget_and_gets_regret(compare):
    frame = compare(ONE_CHOICE, Stubborn).frame()
    assert list(frame.columns[5:]) == ["episodes", "regret", "seconds"]
    assert frame["steps"].max() == 200
    assert np.array_equal(frame["regret"], 0.75 * frame["steps"])


def test_a_time_limit_that_cuts_episodes_makes_it_a_gap_sum(compare):
    envs = {"id": "LevelledMDP", "grid": {"max_episode_steps": [4, 5]}}
    summary = compare(envs, "actor-critic").summary()
    assert summary[["gap_sum", "regret"]].notna().to_numpy().tolist() == [[True, False], [False, True]]


@pytest.mark.parametrize(("staying", "loss", "text"), [(-1, np.inf, "inf"), (0, np.nan, "undefined")])
def test_a_policy_that_never_ends_has_no_finite_suboptimality(compare, staying, loss, text):
    class Staying(Stubborn):
        def action_probabilities(self, observations):
            return np.tile([1.0, 0.0], (len(observations), 1))

    mdp = exactrl.MDP([[[1, 0], [0, 1]], [[0, 1], [0, 1]]], [[staying, 0], [0, 0]], terminal=[1])
    results = compare(mdp, Staying)
    np.testing.assert_array_equal(results.frame()["suboptimality"], loss)
    assert f"| {text} |" in results.to_markdown()


@pytest.mark.parametrize("draw", [random.randrange, np.random.randint])
def test_a_function_of_a_global_generator_follows_each_runs_seed(draw, compare):
    class Drawn(Stubborn):
        def learn(self, steps):
            self.env.reset()
            self.env.step(draw(2))

    def regret(seed):
        random.seed(seed)
        np.random.seed(seed)
        return 0.75 * sum(draw(2) == 0 for _ in range(200))

    first = compare(ONE_CHOICE, Drawn, seeds=4).groups[0]
    assert first.curves["regret"][:, -1].tolist() == [regret(seed) for seed in range(4)]
    assert compare(ONE_CHOICE, Drawn, seeds=4).groups[0].cell.keys == first.cell.keys


def test_a_run_in_this_process_leaves_the_users_class_with_its_own_globals(compare, monkeypatch, tmp_path):
    class Global(Stubborn):
        def learn(self, steps):
            self.env.reset()
            self.env.step(ACTION)

    assert compare(ONE_CHOICE, Global, out=tmp_path).summary()["regret"].item() == 150
    monkeypatch.setitem(globals(), "ACTION", 1)
    assert compare(ONE_CHOICE, Global, out=tmp_path).summary()["regret"].item() == 0


def test_measuring_changes_no_stream_and_is_not_charged(compare, monkeypatch):
    slept = []
    monkeypatch.setattr(time, "sleep", slept.append)
    monkeypatch.setattr(time, "perf_counter", lambda: sum(slept))
    np.random.seed(5)
    rarely = final(compare("LevelledMDP", Drawing, checkpoints=1, measures="regret"))
    often = final(compare("LevelledMDP", {"name": Drawing, "args": {"delay": 0.06}}, checkpoints=4))
    assert np.array_equal(rarely["regret"], often["regret"])
    assert rarely["regret"].nunique() == 2
    assert often["seconds"].max() == 0 < sum(slept)
    assert np.random.random() == np.random.RandomState(5).random_sample()  # nor the caller's


def test_compiling_is_not_charged(compare, monkeypatch):
    clock = itertools.count()

    class Compiling(Stubborn):
        def learn(self, steps):
            with numba.core.compiler_lock.global_compiler_lock:
                for _ in range(1000):
                    time.perf_counter()
            super().learn(steps)

    monkeypatch.setattr(time, "perf_counter", lambda: next(clock))
    assert 0 < compare("LevelledMDP", Compiling).frame()["seconds"].max() < 1000


def test_a_factory_gets_the_seed_the_budget_and_gamma(compare):
    def factory(env, seed, budget, gamma, lr):
        return LinearActorCritic(env, seed, budget, gamma=gamma, actor_lr=lr)

    agents = [{"name": factory, "args": {"lr": 2}}, {"name": LinearActorCritic, "args": {"actor_lr": 2}}]
    own, built_in = compare("LinearMDP", agents, timesteps=2000).groups
    assert built_in.cell.agent == "actor-critic (actor_lr=2)"
    assert np.array_equal(own.curves["suboptimality"], built_in.curves["suboptimality"])
    assert own.runs[0].hyperparameters["gamma"] == 0.9


def test_our_agent_behind_a_wrapper_is_scored_on_what_it_sees(compare):
    def factory(env, seed, budget):
        return LinearActorCritic(gym.wrappers.TransformObservation(env, np.negative, None), seed, budget)

    env = gym.make("ExactRL/LinearMDP-v0", max_episode_steps=-1)
    mdp, agent = exactrl.model_of(env), factory(env, 0, 2000).learn(2000)
    expected = exactrl.solve(mdp).value - exactrl.evaluate(mdp, agent.action_probabilities(-mdp.features)).value
    assert final(compare("LinearMDP", factory, timesteps=2000, seeds=1))["suboptimality"].item() == pytest.approx(
        expected
    )


def test_steps_that_cannot_be_counted_fail_the_run(compare):
    class Delegating:
        def __init__(self, env):
            self.learn = lambda steps: env.unwrapped.reset()

    with pytest.warns(RuntimeWarning, match="2 of 4 runs failed.*did not call step"):
        results = compare("LevelledMDP", [Delegating, DirectPG])
    assert results.summary()[["runs", "failed"]].to_numpy().tolist() == [[0, 2], [2, 0]]


@pytest.mark.parametrize(
    ("name", "arguments", "budget"),
    [("ppo", {"n_steps": 32, "batch_size": 32, "n_epochs": 1}, 64), ("a2c", {}, 40), ("dqn", {}, 120)],
)
def test_sb3_runs_as_it_would_unmeasured(name, arguments, budget, compare):
    sb3 = pytest.importorskip("stable_baselines3")
    results = compare("LinearMDP", {"name": name, "args": arguments}, timesteps=budget, seeds=[4], checkpoints=10)
    env = exactrl.RecordRegret(gym.make("ExactRL/LinearMDP-v0", max_episode_steps=-1))
    agent = getattr(sb3, name.upper())("MlpPolicy", env, gamma=0.9, seed=4, **arguments).learn(budget)
    mdp, found = exactrl.model_of(env), final(results).iloc[0]
    assert found["gap_sum"] == env.total
    expected = exactrl.solve(mdp).value - exactrl.evaluate(mdp, exactrl.policy_table(agent, env)).value
    assert found["suboptimality"] == pytest.approx(expected, abs=1e-6)
    assert results.groups[0].runs[0].hyperparameters.items() > ({"gamma": 0.9} | arguments).items()
    assert ("critic_error" in found) == (name != "dqn")


def test_an_agents_own_sb3_model_gets_the_numbers_of_the_built_in_one(compare):
    sb3 = pytest.importorskip("stable_baselines3")

    def factory(env, seed, gamma):
        return sb3.A2C("MlpPolicy", env, seed=seed, gamma=gamma, device="cpu")

    def holder(env, seed, gamma):
        model = factory(env, seed, gamma)
        return SimpleNamespace(model=model, learn=model.learn)

    built_in, own, held = compare("LinearMDP", ["a2c", factory, holder], timesteps=22, seeds=1).groups
    assert np.array_equal(own.curves["critic_error"], built_in.curves["critic_error"])
    assert np.array_equal(held.curves["gap_sum"], built_in.curves["gap_sum"])


def test_ppo_does_not_finish_its_rollout(compare):
    pytest.importorskip("stable_baselines3")
    mdp = exactrl.MDP([[[1], [1]]], [[0, 1]], gamma=0.5)
    found = final(compare(mdp, "ppo", timesteps=50, seeds=1)).iloc[0]
    assert found["steps"] == 50
    assert 10 < found["gap_sum"] <= 50


def test_policy_regret_is_not_charged_for_levels_that_a_time_limit_cuts_off(compare):
    envs = {"id": "RiverSwim", "grid": {"max_episode_steps": [5, 20]}}
    cut, whole = compare(envs, "psrl").groups
    assert "before the horizon" in cut.left_out["policy_regret"][0] and "policy_regret" not in cut.curves
    assert "policy_regret" in whole.curves


def test_the_interval_of_the_return_mirrors_that_of_the_suboptimality(compare):
    row = compare("RiverSwim", "psrl", seeds=3).summary().iloc[0]
    best = exactrl.solve(exactrl.model_of(gym.make("ExactRL/RiverSwim-v0"))).value
    assert [row["return_low"], row["return_high"]] == pytest.approx(
        [best - row["suboptimality_high"], best - row["suboptimality_low"]]
    )
