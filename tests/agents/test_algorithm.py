"""A user's own algorithm: what it may do, and what it is told when it makes a mistake."""

import copy
import dataclasses
import pickle
import re
from types import SimpleNamespace
from typing import NamedTuple

import gymnasium as gym
import numba
import numpy as np
import pytest

import exactrl
from exactrl.agents import Agent, DirectPG, QLearning
from tests.support import Tape, gap_closed, make

SETTINGS = SimpleNamespace(decay=0.9)


@exactrl.algorithm
class Greedy:
    """A Q-learner whose method names are those of ours, and of the agent."""

    def __init__(self, problem, lr=0.5):
        self.q, self.lr, self.gamma = np.full((problem.n_states, problem.n_actions), 5.0), lr, problem.gamma

    def greedy(self, state):
        return self.q[state].argmax()

    def policy(self, state, out):
        out[self.greedy(state)] = 1

    def learn(self, state, action, target, weight=1.0):
        self.q[state, action] += weight * self.lr * (target - self.q[state, action])

    def observe(self, step):
        self.learn(step.state, step.action, step.reward + self.gamma * self.q[step.next_state].max())


def garnet(**arguments):
    return make("Garnet", n_states=4, n_actions=3, branching=2, observation="index", **arguments)


def q_learning(steps, q, lr, gamma):
    """Watkins' rule on recorded steps. Gives the table before each step, and the last."""
    tables = [q]
    for step in steps:
        s, a, q = step["observation"], step["action"], q.copy()
        future = 0 if step["terminated"] else gamma * q[step["next_observation"]].max()
        q[s, a] += lr(s, a) * (step["reward"] + future - q[s, a])
        tables.append(q)
    return tables


def test_each_action_follows_the_step_before_it_on_every_path():
    tape = Tape(garnet(max_episode_steps=7))
    agents = [Greedy(tape, seed=0), Greedy(garnet(max_episode_steps=7), seed=0)]
    agents += [Greedy(garnet(max_episode_steps=7), seed=0, compiled=False)]
    for agent in agents:
        agent.learn(300)
    *before, last = q_learning(tape.steps, np.full((4, 3), 5.0), lambda s, a: 0.5, 0.95)
    assert [q[step["observation"]].argmax() for q, step in zip(before, tape.steps, strict=True)] == [
        step["action"] for step in tape.steps
    ]
    assert sum(step["observation"] == step["next_observation"] for step in tape.steps) > 20
    for agent in agents:
        np.testing.assert_allclose(agent.q, last, rtol=1e-12)


@pytest.mark.parametrize("settings", [{}, {"lr": 0.3, "epsilon": 0.2, "initial_value": 2, "gamma": 0.5}])
def test_the_built_in_q_learner_is_watkins_rule(settings):
    tape, visits = Tape(gym.make("FrozenLake-v1", desc=["SF", "HG"], max_episode_steps=4)), np.zeros((4, 4))
    agent = QLearning(tape, seed=0, **settings).learn(2000)

    def lr(s, a):
        visits[s, a] += 1
        return settings.get("lr", 101 / (100 + visits[s, a]))

    start, gamma = np.full((4, 4), float(settings.get("initial_value", 0))), settings.get("gamma", 0.99)
    q = q_learning(tape.steps, start, lr, gamma)[-1]
    np.testing.assert_allclose(agent.q_values, q, rtol=1e-9)
    epsilon = settings.get("epsilon", np.sqrt(40 / visits[0].sum()))
    np.testing.assert_allclose(agent.action_probabilities(0), epsilon / 4 + (1 - epsilon) * (q[0] == q[0].max()))


@pytest.mark.parametrize("name", ["Garnet", "LevelledMDP"])
def test_the_built_in_q_learner_finds_the_optimal_values(name):
    env = make(name)
    agent, mdp = QLearning(env, seed=0).learn(10**7), exactrl.model_of(env)
    assert gap_closed(agent, env) > 0.95
    assert np.median(np.abs(agent.q_values - exactrl.solve(mdp).Q)) < 0.02


class Schedule(NamedTuple):
    start: float
    floor: float


@numba.njit
def halved(x):
    return x / 2


def decayed(x, schedule):
    return max(SETTINGS.decay * x, schedule.floor)


class Counter:
    def __init__(self, shape):
        self.visits, self.at_update = np.zeros(shape, int), np.zeros(shape, int)

    @property
    def total(self):
        return self.visits.sum()

    def has_doubled(self, pair):
        self.visits[pair] += 1
        return self.visits[pair] >= 2 * self.at_update[pair]


@exactrl.algorithm
class Busy:
    """Does most things that plain Python may do."""

    GROWTH = 2

    def __init__(self, problem, rng, start=0.5, noise=halved):
        self.problem, self.rng, self.noise, self.notes = problem, rng, noise, ["never compiled", {(1, 2): 3}]
        self.counter, self.schedule = Counter((problem.n_states, problem.n_actions)), Schedule(start, 0.01)
        self.q = self.target = rng.random((problem.n_states, problem.n_actions))
        self.epsilon, self.history, self.size, self.warm = start, np.zeros(1), 0, False

    def policy(self, state, out):
        best = self.target[state] == self.target[state].max()
        out[:] = self.epsilon / self.problem.n_actions + (1 - self.epsilon) * best / best.sum()

    def observe(self, step):
        if self.size == len(self.history):
            self.history = np.concatenate((self.history, np.zeros((self.GROWTH - 1) * self.size)))
        self.history[self.size] = step.reward + self.noise(self.rng.random())
        self.size += 1
        self.q[step.state, step.action] += 0.1 * step.reward
        if self.counter.has_doubled((step.state, step.action)):
            return True

    def update(self, rng):
        self.counter.at_update = self.counter.visits.copy()
        self.target, self.warm = self.q + rng.random(self.q.shape), self.counter.total > 10
        self.q -= self.q[0]  # the row changes while it is read
        self.epsilon = decayed(self.epsilon, self.schedule)


def assert_same(first, second):
    for name in ("q", "target", "history", "epsilon", "size", "warm", "num_updates"):
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name))
    np.testing.assert_array_equal(first.counter.at_update, second.counter.at_update)


def test_compiled_code_does_what_python_does():
    compiled, plain = (Busy(garnet(), seed=1, compiled=flag).learn(400).learn(600) for flag in (True, False))
    assert_same(compiled, plain)
    assert (compiled.size, len(compiled.history), compiled.warm) == (1000, 1024, True)
    assert 12 < compiled.num_updates <= 12 * np.log2(8 * 1000 / 12)  # the bound of Jaksch, Ortner and Auer


@pytest.mark.parametrize("steps", [0, 333])
def test_it_is_saved_copied_and_pickled_whole(steps, tmp_path):
    agent = Busy(garnet(), seed=1, start=0.3).learn(steps)
    agent.notes.append("more")
    agent.save(tmp_path / "agent")
    copies = [Agent.load(tmp_path / "agent", garnet()), copy.deepcopy(agent), pickle.loads(pickle.dumps(agent))]
    agent.learn(500)
    for other in copies:
        assert_same(other.learn(500), agent)
        assert other.notes == ["never compiled", {(1, 2): 3}, "more"]
    assert copies[0].hyperparameters == (0.3, halved)
    with pytest.raises(TypeError, match="cannot save noise"):
        Busy(garnet(), noise=abs).save(tmp_path / "agent")
    with pytest.raises(ValueError, match=r"its table .* has shape"):
        Busy.load(tmp_path / "agent", make("Garnet"))


def test_what_python_changes_between_calls_takes_effect(monkeypatch):
    agents = [Greedy(garnet(), seed=0, compiled=flag).learn(50) for flag in (True, False)]
    for agent in agents:
        agent.lr = 0.25
        agent.q = np.asfortranarray(agent.q + 1)
        agent.learn(50)
    np.testing.assert_array_equal(agents[0].algorithm.q, agents[1].algorithm.q)

    @exactrl.algorithm
    class Reading(Greedy):
        def observe(self, step):
            self.lr = SETTINGS.decay

    agent = Reading(garnet()).learn(1)
    monkeypatch.setattr(SETTINGS, "decay", 0.125)
    assert (agent.lr, agent.learn(1).lr) == (0.9, 0.125)


def test_the_envs_code_sees_the_algorithm_as_it_stands():
    @exactrl.algorithm
    class Counting(Greedy):
        def observe(self, step):
            self.lr += 1.0

    seen = []
    agent = Counting(gym.wrappers.TransformReward(garnet(), lambda reward: seen.append(agent.lr) or reward), lr=0.0)
    agent.learn(20)
    assert seen == list(range(20))


def test_a_variant_of_a_built_in_agent():
    @exactrl.algorithm
    class Pessimist(DirectPG):
        def __init__(self, problem, scale=-1.0, **settings):
            super().__init__(problem, **settings)
            self.scale = scale

        def observe(self, step):
            return DirectPG.observe(self, exactrl.agents.Step(*step[:2], self.scale * step.reward, *step[3:]))

    env = make("LevelledMDP")
    assert gap_closed(Pessimist(env, seed=0, min_probability=0.01).learn(100_000), env) < -0.3
    assert issubclass(Pessimist, DirectPG) and Pessimist.traits == DirectPG.traits._replace(check_bounds=True)

    class Forgetful(DirectPG):
        def observe(self, step):
            pass

    with pytest.raises(TypeError, match=r"observe, so it needs @exactrl\.algorithm too"):
        Forgetful(env)


def test_the_problem_and_the_features_are_the_models():
    for name, observation in (("LevelledLinearMDP", "features"), ("LevelledMDP", "onehot")):
        env = exactrl.RandomStart(make(name, observation=observation), 0.3)
        mdp, problem = exactrl.model_of(env), Greedy(env).problem
        shape = mdp.n_states, mdp.n_actions, 1, mdp.horizon, mdp.reward_range, 0.3, False
        names = "n_states", "n_actions", "gamma", "horizon", "reward_range", "random_start", "resets"
        assert tuple(getattr(problem, name) for name in names) == shape
        np.testing.assert_array_equal(problem.levels.of_state, mdp.levels)
        table, weights = problem.features.table(), np.random.default_rng(0).random(problem.features.dim)
        np.testing.assert_array_equal(table[3], env.reset(options={"state": 3})[0])
        assert problem.features.dot(3, weights) == pytest.approx(table[3] @ weights)
    counted = DirectPG(make("LinearMDP"), horizon=3).problem
    assert counted.features.squared_norm(2 * 50 + 7) == pytest.approx((counted.features.table()[7] ** 2).sum())


def variant(body, method="observe(self, step)", init="pass", decorator="exactrl.algorithm", folder=None):
    source = f"""import numpy as np, exactrl
from numpy.random import normal
@{decorator}
class Mine:
    def __init__(self, problem, rng):
        self.q, self.total, self.rng = np.zeros((problem.n_states, problem.n_actions)), 0, rng
        {init}
    def policy(self, state, out): out[0] = 1
    def observe(self, step): pass
    def {method}:
        {body}
"""
    (folder / "mine.py").write_text(source)
    exec(compile(source, str(folder / "mine.py"), "exec"), names := {"__name__": "mine"})
    return names["Mine"]


@pytest.mark.parametrize(
    ("body", "init", "cause"),
    [
        ("self.q[step.reward] = 1", "pass", "numba has no setitem"),
        ("self.seen.append(step.state)", "self.seen = []", "seen is a list"),
        ("self.count += 1", "pass", "count does not exist: set it in __init__"),
        ("self.total += step.reward", "pass", "total starts as int64, and here gets float64: start it as a float"),
        ("self.q[0, 0] = np.random.random()", "pass", "draw from the `rng`"),
        ("self.q[0, 0] = normal()", "pass", "draw from the `rng`"),
        ("self.q.flat[10**9] = 1", "pass", "cannot check an index"),
        ("self.q[0] = np.take(self.q, self.at, axis=1)[0]", "self.at = np.arange(3)", "taken along an axis"),
        ("np.outer(self.q[0], self.q[0], self.q)", "pass", "cannot check the `out`"),
        ("self.last = self.q[0], 1", "self.last = self.q[1], 0", "last cannot be replaced"),
        ("self.q[0] = self.q.max(axis=1)", "pass", "takes no axis"),
        ("self.q[0, 0] = step.rewards", "pass", "no field 'rewards'. Its fields are state, action, reward,"),
        ("self.q[0, 0] = np.pad(self.q, 1)[0, 0]", "pass", "pad"),
        ("import math", "pass", "IMPORT_NAME"),
        ("self.total = self.rng.integers(3)", "pass", "rng.integers(0, n)"),
        ("self.total = self.rng.choice(3)", "pass", "has no choice"),
        ("self.q[0, 0] = self.q.sum(3, 4, 5)", "pass", "sum"),
        ("super().observe(step)", "pass", "Parent.method(self"),
    ],
)
def test_code_that_cannot_be_compiled_gets_a_short_message_with_its_line(body, init, cause, tmp_path):
    with pytest.raises(TypeError, match=re.escape(cause)) as raised:
        variant(body, init=init, folder=tmp_path)(garnet()).learn(10)
    message = str(raised.value)
    assert f"Mine.observe ({tmp_path / 'mine.py'}, line 11)\n    {body}\n" in message
    assert len(message) < 600 and ("compiled=False" in message) != ("no field" in message)


def test_an_index_out_of_range_raises_and_plain_python_shows_where(tmp_path):
    body = "self.total += 1; self.read(self.q, self.total)"
    kind = variant(body, init="self.read = __import__('numba').njit(lambda q, at: q[at, 0])", folder=tmp_path)
    agent = kind(garnet())
    with pytest.raises(IndexError, match=r"Mine.*compiled=False"):
        agent.learn(10)
    assert (agent.total, agent.num_timesteps) == (4, 3)
    with pytest.raises(IndexError, match="index -5 is out of bounds") as raised:
        variant("self.q[-5] = 1", folder=tmp_path)(garnet(), compiled=False).learn(10)
    assert (raised.traceback[-1].name, raised.traceback[-1].lineno + 1) == ("observe", 11)


@pytest.mark.parametrize(
    ("method", "body", "decorator", "cause"),
    [
        ("policy(self, state, out)", "self.total += 1", "", "policy changes self.total"),
        ("policy(self, state, out)", "out[self.rng.integers(2)] = 1", "", "policy draws from self.rng"),
        ("policy(self, state, out)", "return out + 1 / 3", "", "must write probabilities into out"),
        ("policy(self, state, out)", "out[:] = 2, -1, 0", "", "must write probabilities into out"),
        ("policy(self, state)", "pass", "", "must have policy(self, state, out)"),
        ("observe(self, step)", "self.q[step.next_action] = 1", "", "next_action=True"),
        ("update(self, rng)", "pass", "", "update would never run"),
        ("choose_start(self)", "return 1, 0", "", "ResetAnywhere"),
        ("__init__(self, problem, budget)", "pass", "", "set_budget"),
        ("__init__(self, problem)", "problem.features.table()", "(tabular=False)", "no table of features"),
        ("other(self)", "pass", "(episodc=True)", "did you mean 'episodic'"),
    ],
)
def test_a_mistake_that_would_give_wrong_numbers_is_named(method, body, decorator, cause, tmp_path):
    with pytest.raises((TypeError, ValueError), match=re.escape(cause)):
        variant(body, method, decorator=f"exactrl.algorithm{decorator}", folder=tmp_path)(
            garnet(), compiled=False
        ).learn(9)


def test_a_table_needs_finitely_many_states_and_known_arguments():
    with pytest.raises(ValueError, match="needs Discrete observations"):
        Greedy(gym.make("CartPole-v1"))
    with pytest.raises(TypeError, match="no argument 'lrr': did you mean 'lr'"):
        Greedy(garnet(), lrr=1)


@pytest.mark.parametrize(
    ("body", "init"),
    [
        ("self.total += 1; self.rate()", "self.rate = lambda: 1 / self.total"),
        ("self.q[0, 0] = self.best(0)", "q = self.q; self.best = lambda state: q[state].max()"),
    ],
)
def test_a_closure_may_not_freeze_what_is_learnt(body, init, tmp_path):
    kind = variant(body, init=init, folder=tmp_path)
    with pytest.raises(TypeError, match=r"<lambda> reaches the attribute (total|q) through a global or a closure"):
        kind(garnet())
    kind(garnet(), compiled=False).learn(2)
    variant("self.rate()", init="self.rate = lambda: self.total", folder=tmp_path)(garnet())


def test_a_change_to_the_agents_class_is_not_ignored(monkeypatch):
    class Faster(Busy):
        GROWTH = 3

    with pytest.raises(TypeError, match=r"changes the algorithm's GROWTH, so it needs @exactrl\.algorithm too"):
        Faster(garnet())
    monkeypatch.setattr(Busy, "GROWTH", 3)
    with pytest.raises(TypeError, match=r"set Busy\.definition\.GROWTH instead"):
        Busy(garnet())


def test_a_variant_reaches_its_parents_private_methods_and_is_told_how_to_reach_its_init(tmp_path):
    parent = variant("return 7", "_bonus(self)", folder=tmp_path)

    @exactrl.algorithm
    class Child(parent):
        def __init__(self, problem):
            parent.__init__(self, problem)

    assert parent._bonus(None) == 7
    with pytest.raises(TypeError, match=r"super\(\).__init__"):
        Child(garnet())


def test_a_table_whose_indices_are_not_checked_keeps_its_shape():
    agent = QLearning(garnet())
    agent.q_values = np.ones((4, 3))
    with pytest.raises(ValueError, match=r"must keep its shape \(4, 3\)"):
        agent.q_values = np.ones((2, 3))
    assert agent.algorithm.q_values.sum() == 12


@dataclasses.dataclass(frozen=True)
class Config:
    schedule: Schedule
    rule: object = None


@exactrl.algorithm
class Remembering:
    def __init__(self, problem, config=Config(Schedule(1, 2), halved)):  # noqa: B008
        self.config, self.memory = config, []

    def policy(self, state, out):
        out[0] = 1

    def observe(self, step):
        self.memory.append(step)


@pytest.mark.parametrize("settings", [{}, {"config": Config(Schedule(3, 4))}])
def test_dataclasses_and_named_tuples_are_loaded_where_init_does_not_make_them(settings, tmp_path):
    agent = Remembering(garnet(), compiled=False, **settings).learn(5)
    agent.save(tmp_path / "agent")
    loaded = Remembering.load(tmp_path / "agent")
    assert loaded.config == agent.config and type(loaded.config.schedule) is Schedule
    assert [step.reward for step in loaded.memory] == [step.reward for step in agent.memory] and len(loaded.memory) == 5
    for config in (Counter(1), Config(Schedule(3, 4), halved)):
        with pytest.raises(TypeError, match="cannot save config"):
            Remembering(garnet(), config=config).save(tmp_path / "agent")


def test_a_file_is_refused_by_a_later_version_of_its_class_that_has_another_table(tmp_path):
    def version(table):
        @exactrl.algorithm
        class Edited:
            def __init__(self, problem):
                setattr(self, table, np.zeros(3))

            def policy(self, state, out): ...
            def observe(self, step): ...

        return Edited

    version("q")(make("Garnet")).save(tmp_path / "agent")
    assert "q" in dir(version("q").load(tmp_path / "agent"))
    with pytest.raises(ValueError, match="no array 'values', so another version of Edited saved it"):
        version("values").load(tmp_path / "agent")
    with pytest.raises(TypeError, match="is an agent already"):
        exactrl.algorithm(version("q"))
