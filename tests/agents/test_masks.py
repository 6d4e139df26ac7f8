"""Agents on models with unavailable actions, and on envs that show masks of their own."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest

import exactrl
from exactrl.agents import AGENTS, UCBVI, CompiledA2C, DirectPG, QLearning
from exactrl.rollouts.policy_log import PolicyLog
from tests.support import EPISODIC, Tape, make, masked_model

UNEVEN = masked_model(0).with_horizon(3)
SHORT = {"compiled-ppo": {"n_steps": 32, "n_epochs": 2, "ent_coef": 0.1}, "compiled-a2c": {"ent_coef": 0.1}}


def env_for(name, mdp, **arguments):
    env = make("MDP", mdp=mdp, **arguments)
    if name == "random-start-npg":
        return exactrl.RandomStart(env, 0.5)
    return exactrl.ResetAnywhere(env) if name == "reset-npg" else env


def agent_for(name, env, **settings):
    return AGENTS[name](env, 0, budget=2000, **{"compiled": False} | SHORT.get(name, {}) | settings)


def compacted(mdp, choices):
    transitions, rewards = (table[mdp.available] for table in mdp.to_dense())
    return exactrl.MDP(transitions.reshape(mdp.n_states, choices, -1), rewards.reshape(-1, choices), gamma=mdp.gamma)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *((name, {}) for name in ("q-learning", "ucbvi", "optimistic-q", "lsvi-ucb", "direct-pg")),
        *((name, {}) for name in ("random-start-npg", "reset-npg")),
        ("ucbvi", {"schedule": "paper", "bonus_scale": 1e-3}),
        ("optimistic-q", {"schedule": "paper", "bonus_scale": 0.01}),
        ("direct-pg", {"min_probability": 0.4}),
        ("actor-critic", {"critic_steps": 250, "critic_lr": 0.1, "actor_lr": 1.0, "baseline": True}),
    ],
)
def test_it_learns_as_it_does_on_the_model_that_lists_only_the_available_actions(name, settings):
    masked = masked_model(1, n_states=4, n_actions=5, choices=2)
    models = masked.with_horizon(3), compacted(masked, 2).with_horizon(3)
    tables, live = [], ~models[0].terminal
    for mdp in models:
        agent = agent_for(name, env := env_for(name, mdp, observation="onehot"), **settings).learn(1000)
        found = [agent.state_policy(env), *([agent.q_values] if hasattr(agent, "q_values") else [])]
        tables.append([table[live][mdp.available[live]] for table in found])
        assert not found[0][~mdp.available].any() and all((q[~mdp.available] == -np.inf).all() for q in found[1:])
    np.testing.assert_allclose(*tables, atol=1e-9)
    assert np.ptp(tables[0][0]) > 0.1


@pytest.mark.parametrize("name", EPISODIC)
def test_every_path_and_a_loaded_agent_take_the_same_available_actions(name, tmp_path):
    env, tape = env_for(name, UNEVEN), Tape(env_for(name, UNEVEN))
    table = agent_for(name, env, compiled=True).learn(400).state_policy(env)
    wrapped = agent_for(name, tape).learn(400)
    assert all(UNEVEN.available[step["state"], step["action"]] for step in tape.steps)
    if name not in ("lsvi-ucb", "optimistic-q", "psrl", "rlsvi", "ucbvi"):  # these assume less in an unknown wrapper
        np.testing.assert_allclose(wrapped.state_policy(env), table, atol=1e-6)

    agent_for(name, env_for(name, UNEVEN)).learn(200).save(tmp_path / "agent.npz")
    loaded = AGENTS[name].load(tmp_path / "agent.npz", env_for(name, UNEVEN))
    np.testing.assert_allclose(pickle.loads(pickle.dumps(loaded, 5)).learn(200).state_policy(env), table, atol=1e-6)
    alone = AGENTS[name].load(tmp_path / "agent.npz")
    probabilities = alone.action_probabilities(exactrl.observations(env))
    assert not probabilities[~UNEVEN.available].any()
    np.testing.assert_allclose(probabilities, loaded.state_policy(env))
    np.testing.assert_allclose(np.exp(alone.state_logits(env)), probabilities)
    with pytest.raises(ValueError, match="action masks"):
        AGENTS[name].load(tmp_path / "agent.npz", env_for(name, masked_model(0, choices=4).with_horizon(3)))


@pytest.mark.parametrize("name", EPISODIC)
def test_it_finds_the_optimum_of_a_model_whose_rewards_are_costs(name):
    """An action that is never tried would look best here."""
    transitions, rewards = masked_model(2).to_dense()
    mdp = exactrl.MDP(transitions, rewards - 1).with_horizon(3)
    env, best = env_for(name, mdp), exactrl.solve(mdp).value
    agent = AGENTS[name](env, 0, budget=30_000, **({"n_steps": 128} if name == "compiled-ppo" else {}))
    first = exactrl.evaluate(mdp, agent.state_policy(env)).value
    learnt = exactrl.evaluate(mdp, exactrl.policy_table(agent.learn(30_000), env, deterministic=True)).value
    assert best - learnt < 0.1 * (best - first)


@exactrl.algorithm(next_action=True)
class Unaware:
    def __init__(self, problem):
        self.counts = np.zeros((2, problem.n_states, problem.n_actions))

    def policy(self, state, out):
        out[:] = 1 / len(out)

    def policy_logits(self, state, out):
        out[:] = 0.0

    def observe(self, step):
        self.counts[0, step.state, step.action] += 1
        self.counts[1, step.next_state, step.next_action] += not step.terminated


def test_an_algorithm_that_ignores_masks_is_told_what_it_drew_and_scored_on_what_is_executed():
    class Log(PolicyLog):
        def take_in(self, tables, episodes):
            self.last = tables[-1]

    env, log = make("MDP", mdp=UNEVEN), Log(UNEVEN.n_states, 4)
    agent = Unaware(env, 0, compiled=False)
    agent.log_policies(log)
    agent.learn(3000)
    log.flush()
    expected = np.array([np.bincount(row, minlength=4) / 4 for row in UNEVEN.executed])
    for table in (exactrl.policy_table(agent, env), np.exp(agent.state_logits(env)), log.last):
        np.testing.assert_allclose(table, expected)
    busy = agent.counts[:, agent.counts.sum(axis=2).min(axis=0) > 200]
    assert busy.size and np.allclose(busy / busy.sum(axis=2, keepdims=True), 1 / 4, atol=0.1)


@exactrl.algorithm
class UnawareQ:
    def __init__(self, problem):
        self.q, self.gamma = np.full((problem.n_states, problem.n_actions), 5.0), problem.gamma

    def policy(self, state, out):
        out[self.q[state].argmax()] = 1

    def observe(self, step):
        self.q[step.state, step.action] = step.reward + self.gamma * self.q[step.next_state].max()


@pytest.mark.parametrize("wrap", [lambda env: env, lambda env: gym.wrappers.TransformObservation(env, int, None)])
def test_an_algorithm_that_ignores_masks_does_not_keep_hoping_for_an_unavailable_action(wrap):
    rewards, available = [[0.1, 0, 0.4], [0, 0.2, 0.3]], [[True, False, True], [False, True, True]]
    swap = exactrl.MDP(np.repeat(np.eye(2)[::-1, None], 3, axis=1), rewards, gamma=0.5, available=available)
    agent = UnawareQ(wrap(make("MDP", mdp=swap, observation="index")), 0, compiled=False).learn(300)
    np.testing.assert_allclose(agent.q.max(axis=1), exactrl.solve(swap).V)


class Shop(gym.Env):
    """Action a pays a / 3, and any may be out of stock. The observation tells nothing of that."""

    def __init__(self, space):
        self.observation_space, self.action_space = space, gym.spaces.Discrete(4, start=1)
        self.observation = space.sample()

    def action_masks(self):
        return self.stock

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._restock(), {}

    def step(self, action):
        assert self.stock[action - 1]
        return self._restock(), (action - 1) / 3, False, False, {}

    def _restock(self):
        self.stock = self.np_random.permutation([1, 1, 0, 0]).tolist()
        return self.observation


@pytest.mark.parametrize(
    ("name", "space", "settings"),
    [
        ("q-learning", gym.spaces.Discrete(2), {"gamma": 0.5}),
        ("ucbvi", gym.spaces.Discrete(2), {}),
        ("actor-critic", gym.spaces.Discrete(2, start=5), {"gamma": 0.5}),
        ("compiled-ppo", gym.spaces.Discrete(2), {"gamma": 0.0, "learning_rate": 0.003, "n_envs": 3}),
        ("compiled-a2c", gym.spaces.Box(1, 2, (2,)), {"gamma": 0.0}),
    ],
)
def test_the_masks_of_a_foreign_env_bind_even_where_the_observation_hides_them(name, space, settings, tmp_path):
    env = gym.wrappers.TimeLimit(Shop(space), 2)
    agent = agent_for(name, env, **settings).learn(2000)
    agent.save(tmp_path / "agent.npz")
    masks = np.array([[1, 0, 1, 0], [0, 1, 0, 1], [1, 0, 0, 0], [1, 0, 0, 1]])
    for it in (agent, AGENTS[name].load(tmp_path / "agent.npz"), AGENTS[name].load(tmp_path / "agent.npz", env)):
        chosen, _ = it.predict(np.array([env.unwrapped.observation] * 4), deterministic=True, action_masks=masks)
        assert chosen.tolist() == [3, 4, 1, 4]
    assert copy.deepcopy(agent).learn(50).num_timesteps == 2050  # the shop refuses an action that is out of stock


def test_compiled_code_sees_each_mask_that_the_env_shows():
    agents = [QLearning(Shop(gym.spaces.Discrete(1)), 0, compiled=compiled).learn(500) for compiled in (True, False)]
    assert agents[0].path.name == "stepping"
    np.testing.assert_array_equal(agents[0].q_values, agents[1].q_values)


def test_direct_pg_learns_masks_as_it_meets_them_and_refuses_ones_that_change():
    env = make("MDP", mdp=UNEVEN, observation="index")
    hidden = gym.wrappers.TransformObservation(make("MDP", mdp=UNEVEN, observation="index"), int, None)
    settings = {"phase_episodes": 20, "lr": 0.1, "min_probability": 0.05, "compiled": False}
    told, learning = (DirectPG(it, 0, **settings).learn(600) for it in (env, hidden))
    assert learning.problem.learns_masks and not told.problem.learns_masks
    np.testing.assert_allclose(learning.state_policy(env), told.state_policy(env))
    with pytest.raises(ValueError, match="two action masks"):
        DirectPG(Shop(gym.spaces.Discrete(2)), 0, horizon=2, compiled=False).learn(100)


def test_advice_binds_nobody():
    mdp = masked_model(0, choices=4)
    advised = exactrl.MDP(*mdp.to_dense(), gamma=mdp.gamma, advised=masked_model(0).available)
    plain, ours = (QLearning(make("MDP", mdp=it), 0, compiled=False).learn(300) for it in (mdp, advised))
    np.testing.assert_array_equal(ours.q_values, plain.q_values)
    taxi = gym.make(next(name for name in gym.registry if name.startswith("Taxi")))
    assert not QLearning(taxi).problem.masked
    chosen = ours.action_probabilities(exactrl.observations(ours.env), action_masks=advised.action_mask)
    assert not chosen[~advised.action_mask].any() and np.allclose(chosen.sum(axis=1), 1)


def test_wrappers_that_renumber_actions_or_states_do_not_mislead_it():
    class Undeclared(gym.Wrapper):
        def step(self, action):
            return self.env.step(3 - action)

    mdp = masked_model(0, gamma=0.0)
    env = make("MDP", mdp=mdp, observation="index")
    mirrored = gym.wrappers.TransformAction(env, lambda action: 3 - action, None)
    agent = QLearning(mirrored, 0, lr=1, epsilon=1, compiled=False).learn(2000)
    np.testing.assert_allclose(agent.q_values[:, ::-1], mdp.rewards)
    mirrored = gym.wrappers.TransformObservation(env, lambda state: 5 - state, None)
    agent = QLearning(mirrored, 0, lr=1, epsilon=1, compiled=False).learn(2000)
    np.testing.assert_allclose(agent.q_values[::-1], mdp.rewards * mdp.available)
    with pytest.raises(ValueError, match="ActionWrapper"):
        QLearning(Undeclared(env), 0, compiled=False).learn(200)


def test_an_observation_allows_what_all_of_its_states_do():
    available = [[1, 1, 0], [0, 1, 1], [1, 0, 0], [0, 0, 1]]
    mdp = exactrl.MDP(
        np.full((4, 3, 4), 0.25),
        np.zeros((4, 3)),
        gamma=0.5,
        available=np.array(available, bool),
        features=[[1], [1], [2], [2]],
    )
    agent = CompiledA2C(env := make("MDP", mdp=mdp), 0, compiled=False)
    assert (agent.action_probabilities([[1], [2], [3]] * 2) > 0).tolist() == [[0, 1, 0], [1, 1, 1], [1, 1, 1]] * 2
    assert (agent.state_policy(env) > 0).tolist() == available
    for masks in ([1, 0], [0, 0, 0], [0.5, 1, 1], [[1, 1, 1]] * 2):
        with pytest.raises(ValueError, match="action_masks must"):
            agent.predict([1], action_masks=masks)


@pytest.mark.parametrize("kind", [UCBVI, DirectPG])
def test_masks_hold_at_every_step_of_an_env_without_levels(kind):
    mdp = masked_model(0)
    agent = kind(make("MDP", mdp=mdp, max_episode_steps=3), 0, compiled=False).learn(600)
    twin = kind(make("MDP", mdp=UNEVEN), 0, compiled=False).learn(600)
    assert not agent.action_probabilities(np.eye(6), step=2)[~mdp.available].any()
    values = [exactrl.evaluate(UNEVEN, it.state_policy(twin.env)).value for it in (agent, twin)]
    assert values[0] == pytest.approx(values[1], abs=0.1)


def test_the_theorems_are_not_stretched_to_masks():
    theory = exactrl.theory
    for call in (
        lambda: theory.reset_bound(UNEVEN, 100),
        lambda: theory.actor_critic_bound(masked_model(0), 10, 1.0),
        lambda: theory.actor_critic_twin(UNEVEN, 1.0),
        lambda: theory.direct_pg_twin(UNEVEN, 1.0, 0.01),
        lambda: theory.npg_twin(UNEVEN, 1.0),
    ):
        with pytest.raises(ValueError, match="every action is available"):
            call()
    for found in (theory.policy_gradient_assumptions(UNEVEN), theory.actor_critic_assumptions(masked_model(0))):
        assert [it.met for it in found if it.statement == "Every action is available"] == [False]


@pytest.mark.parametrize("name", ["ucbvi", "psrl", "lsvi-ucb"])
def test_the_gambler_learns_to_play_boldly(name):
    def bet(capital, stake):
        for chance, after in ((0.4, capital + stake), (0.6, capital - stake)):
            yield chance, after, float(after == 8), after in (0, 8)

    mdp = exactrl.MDP.from_function(bet, 3, lambda capital: range(1, min(capital, 8 - capital) + 1)).with_horizon(5)
    agent = AGENTS[name](env := make("MDP", mdp=mdp), 0).learn(100_000)
    bold = 0.4 * (0.4 + 0.6 * 0.4)  # to 6, and from there to 8 at once or by way of 4
    assert exactrl.evaluate(mdp, exactrl.policy_table(agent, env)).value == pytest.approx(bold)
