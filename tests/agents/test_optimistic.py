"""What the optimistic agents learn, and on which envs."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import TransformReward

import exactrl
from exactrl.agents import LSVIUCB, PSRL, UCBVI, DirectPG, OptimisticQ
from exactrl.agents.baselines.counts import COUNT
from tests.support import Tape, gap_closed, make, value_of

PLANNERS = UCBVI, PSRL, LSVIUCB
KINDS = *PLANNERS, OptimisticQ
every_agent = pytest.mark.parametrize("kind", KINDS)


def own(mdp, **arguments):
    return make("MDP", mdp=mdp, **arguments)


def stop_or_go(stop, go, horizon=5):
    """Action 0 ends the episode, and action 1 stays."""
    transitions = np.array([[[0, 1], [1, 0]], [[0, 1], [0, 1]]])
    return exactrl.MDP(
        transitions, [[stop, go], [0, 0]], terminal=np.array([False, True]), action_first=False
    ).with_horizon(horizon)


OPTIMISM_ENVS = {
    "noisy rewards": lambda: make("LevelledMDP", horizon=2, width=2, n_actions=2, reward_noise="bernoulli"),
    "costs": lambda: make("DeepSea", size=2, stochastic=True),
    "early ends": lambda: own(stop_or_go(-3, -1, horizon=2)),
    "random starts": lambda: make("RandomStartLevelledMDP", horizon=2, width=2, n_actions=2, probability=0.5),
    "features": lambda: make("LevelledLinearMDP", n_states=4, dim=2, n_actions=2, horizon=2),
}


@pytest.mark.parametrize(
    ("kind", "settings", "name"),
    [
        (kind, settings, name)
        for kind, settings in [(UCBVI, {}), (UCBVI, {"bonus": "hoeffding"}), (OptimisticQ, {}), (LSVIUCB, {})]
        for name in OPTIMISM_ENVS
        if name != "features" or kind is LSVIUCB  # the others read only the state
    ],
)
def test_the_papers_bonuses_keep_values_optimistic_as_they_fall(kind, settings, name):
    env, checkpoints = OPTIMISM_ENVS[name](), 2 ** np.arange(20)
    mdp, agent = exactrl.model_of(env), kind(env, 0, checkpoints.sum(), schedule="paper", **settings)
    best, first = exactrl.solve(mdp).Q, agent.q_values
    for steps in checkpoints:
        assert (agent.learn(steps).q_values >= best - 1e-12).all()
    assert (agent.q_values - best)[~mdp.terminal].mean() < 0.9 * (first - best)[~mdp.terminal].mean()


@pytest.mark.parametrize("kind", [UCBVI, OptimisticQ, LSVIUCB])
def test_without_a_bonus_values_are_not_optimistic(kind):
    env = OPTIMISM_ENVS["noisy rewards"]()
    agent = kind(env, 0, schedule="paper", bonus_scale=0).learn(1000)
    assert (agent.q_values < exactrl.solve(exactrl.model_of(env)).Q - 0.01).any()


def regret_at(kind, env, budget, seed=0):
    env = exactrl.RecordRegret(env)
    kind(env, seed).learn(budget)
    return env.total


@pytest.mark.parametrize(
    ("kind", "name", "arguments"),
    [
        *((kind, "RiverSwim", {"n_states": 4, "horizon": 8}) for kind in KINDS),
        *((kind, "LevelledMDP", {"horizon": 3, "width": 2, "reward_noise": "bernoulli"}) for kind in KINDS),
        (LSVIUCB, "LevelledLinearMDP", {"n_states": 12, "dim": 3, "horizon": 4}),
    ],
)
def test_regret_grows_no_faster_than_a_square_root(kind, name, arguments):
    env = make(name, **arguments)
    short, long = (sum(regret_at(kind, env, budget, seed) for seed in range(3)) for budget in (10_000, 160_000))
    assert 0 < long < 4 * short


@every_agent
def test_early_bad_luck_does_not_hide_a_long_reward(kind):
    """Action 0 leads half the time to a state that pays 1 for good, and else to nothing. Action 1 secures 0.3."""
    transitions = np.repeat(np.eye(4)[:, None], 2, axis=1)
    transitions[0] = [[0, 0.5, 0.5, 0], [0, 0, 0, 1]]
    env = own(exactrl.MDP(transitions, np.repeat([[0], [1], [0], [0.3]], 2, axis=1)).with_horizon(15))
    assert np.mean([regret_at(kind, env, 30_000, seed) for seed in range(20)]) < 0.1 * 2000 * 14 * (0.5 - 0.3)


@pytest.mark.parametrize(
    ("name", "arguments", "steps"), [("CombinationLock", {"horizon": 10}, 30_000), ("DeepSea", {"size": 20}, 100_000)]
)
def test_deep_exploration_finds_what_dithering_does_not(name, arguments, steps):
    env = make(name, **arguments)
    for kind in PLANNERS:
        assert gap_closed(kind(env, 0).learn(steps), env) > 0.99
    assert gap_closed(DirectPG(env, 0).learn(steps), env) < 0.05


@every_agent
def test_ties_are_shared_evenly_so_the_numbering_of_actions_gives_no_advantage(kind):
    env = make("CombinationLock")
    for episodes in (0, 3):
        agent = kind(env, 0).learn(10 * episodes)
        values, live = agent.q_values, ~exactrl.model_of(env).terminal
        best = values == values.max(axis=1, keepdims=True)
        assert (best.sum(axis=1)[live] > 1).any()
        np.testing.assert_array_equal(agent.state_policy(env)[live], (best / best.sum(axis=1, keepdims=True))[live])


@every_agent
def test_the_units_of_reward_change_nothing(kind):
    transitions, _ = exactrl.model_of(make("Garnet", n_states=5, branching=2)).to_dense()
    rewards = np.random.default_rng(0).integers(9, size=(5, 4)) / 8
    plain, changed = (own(exactrl.MDP(transitions, r).with_horizon(4)) for r in (rewards, 64 * rewards - 1000))
    steps_left = 4 - exactrl.model_of(plain).levels[:, None]
    expected = 64 * kind(plain, 0).learn(2000).q_values - 1000 * steps_left
    np.testing.assert_allclose(kind(changed, 0).learn(2000).q_values, expected, rtol=1e-12)


@every_agent
@pytest.mark.parametrize(("stop", "go"), [(-3, -1), (-7, -1), (3, 1), (7, 1)])
def test_ending_early_is_worth_zero_whatever_the_range(kind, stop, go):
    env = own(stop_or_go(stop, go))
    agent, best = kind(env, 0).learn(50_000), exactrl.solve(exactrl.model_of(env))
    assert value_of(agent, env) == best.value
    assert agent.q_values[0].max() == pytest.approx(best.value, abs=0.2)


@every_agent
def test_random_starts_teach_the_value_of_every_pair(kind):
    env = make("RandomStartLevelledMDP", horizon=3, width=3, probability=0.9)
    np.testing.assert_allclose(kind(env, 0).learn(100_000).q_values, exactrl.solve(exactrl.model_of(env)).Q, atol=0.1)


@every_agent
def test_truncation_is_not_an_end(kind):
    """Every step pays 1, and the limit lets the agent see two of the five."""
    env = own(exactrl.MDP(np.ones((1, 1, 1)), [[1.0]]).with_horizon(5), max_episode_steps=2)
    agent = kind(env, 0, reward_range=(0, 1)).learn(2000)
    assert agent.num_episodes == 1000
    assert agent.q_values[0, 0] > (2 if kind is PSRL else 5) - 1e-9
    assert agent.q_values[1, 0] - agent.q_values[2, 0] == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("kind", "name", "arguments", "settings", "steps"),
    [
        *((kind, "FrozenLake-v1", {"is_slippery": False, "max_episode_steps": 6}, {}, 12_000) for kind in KINDS),
        *((kind, "CliffWalking-v1", {}, {"horizon": 15, "reward_range": (-100, -1)}, 60_000) for kind in PLANNERS),
    ],
)
def test_foreign_envs_are_solved(kind, name, arguments, settings, steps):
    env = gym.make(name, **arguments)
    agent = kind(env, 0, **settings).learn(steps)
    mdp = exactrl.MDP.from_gymnasium(env).with_horizon(agent.problem.horizon)
    assert agent.q_values.shape == (mdp.horizon, env.observation_space.n, 4)
    values = [value_of(agent.learn(50), own(mdp)) for _ in range(9)]  # each still explores now and then
    assert np.median(values) == pytest.approx(exactrl.solve(mdp).value)


@every_agent
def test_a_reward_outside_the_range_is_refused_and_not_learnt(kind):
    agent = kind(gym.make("CliffWalking-v1"), 0, horizon=20)
    before = agent.q_values
    with pytest.raises(ValueError, match=r"paid -1(00)?, and this agent .* from 0 to 1.*reward_range="):
        agent.learn(100)
    np.testing.assert_array_equal(agent.q_values, before)
    with pytest.raises(ValueError, match=r"paid 1, .* from 0 to 0.5"):
        kind(make("RiverSwim"), 0, reward_range=(0, 0.5)).learn(100_000)


def test_a_reward_that_float32_rounds_past_its_bound_is_accepted():
    env = TransformReward(make("LevelledMDP"), lambda _: np.float32(0.1))
    assert UCBVI(env, 0, reward_range=(0, 0.1)).learn(10).num_timesteps == 10


def test_a_wrapper_that_skips_levels_is_refused():
    class Twice(gym.Wrapper):
        def step(self, action):
            self.env.step(action)
            return self.env.step(action)

    with pytest.raises(ValueError, match="next level"):
        UCBVI(Twice(make("LevelledMDP", horizon=4)), 0).learn(10)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (UCBVI, {"bonus": "chernoff"}),
        (UCBVI, {"reward_range": (1, 0)}),
        (UCBVI, {"reward_range": 1}),
        (UCBVI, {"reward_range": "01"}),
        (PSRL, {"reward_range": (0, np.inf)}),
        (PSRL, {"transition_prior": 0}),
        (OptimisticQ, {"bonus_scale": -1}),
        (OptimisticQ, {"delta": 0}),
        (LSVIUCB, {"ridge": 0}),
    ],
)
def test_bad_settings_are_named(kind, settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        kind(make("LevelledMDP"), **settings)


@pytest.mark.parametrize("kind", PLANNERS)
def test_levels_pool_their_counts_only_where_the_model_allows(kind):
    river = make("RiverSwim")
    mdp = exactrl.model_of(river)
    apart = own(exactrl.MDP(*mdp.to_dense(), levels=mdp.levels))
    assert regret_at(kind, river, 40_000) < 100 < 300 < regret_at(kind, apart, 40_000)


@pytest.mark.parametrize("kind", PLANNERS)
def test_counts_grow_with_what_was_seen_and_survive_saving(kind, tmp_path):
    def wide():
        return make("Garnet", n_states=1000, branching=50, observation="index")

    path = tmp_path / "agent.npz"
    agent = kind(wide(), 0, 7000, horizon=50).learn(1000)
    agent.save(path)
    assert path.stat().st_size < 1000 * 4 * 1000  # a byte for each transition that there could be
    counts = agent.regression.counts if kind is LSVIUCB else agent.counts
    room = len(counts.outcomes)
    np.testing.assert_array_equal(kind.load(path, wide()).learn(4000).q_values, agent.learn(4000).q_values)
    assert room < counts.lengths.sum() <= counts.entries[COUNT].sum() == 5000


def test_a_loaded_agent_keeps_its_reward_range(tmp_path):
    agent = UCBVI(make("LevelledMDP"), 0).learn(500)
    agent.save(tmp_path / "agent.npz")
    loaded = UCBVI.load(tmp_path / "agent.npz", make("LevelledMDP", instance_seed=1))
    np.testing.assert_array_equal(loaded.q_values, agent.q_values)


@pytest.mark.parametrize("kind", PLANNERS)
@pytest.mark.parametrize("levelled", [True, False])
def test_levels_do_not_pool_under_a_wrapper_that_may_count_steps(kind, levelled):
    class PaysTheNumberOfTheStep(gym.Wrapper):
        def reset(self, **arguments):
            self.time = -1
            return self.env.reset(**arguments)

        def step(self, action):
            self.time += 1
            observation, _, *rest = self.env.step(action)
            return observation, float(action == self.time), *rest

    mdp = exactrl.MDP(np.ones((1, 2, 1)), np.zeros((1, 2)), gamma=0.9)
    env = own(mdp.with_horizon(2) if levelled else mdp)
    values = kind(PaysTheNumberOfTheStep(env), 0, horizon=2).learn(4000).q_values.reshape(-1, 2)[:2]
    assert values.argmax(axis=1).tolist() == [0, 1]
    assert values[0, 0] == pytest.approx(2, abs=0.05)
    assert kind(TransformReward(env, abs), 0, horizon=2).problem.levels.homogeneous


@pytest.mark.parametrize("kind", PLANNERS)
def test_pool_restores_under_a_wrapper_what_a_bare_env_gives_and_is_refused_where_levels_differ(kind):
    def learnt(wrap, **settings):
        env = wrap(make("RiverSwim", n_states=3, horizon=4))
        return kind(env, 0, reward_range=(0, 1), compiled=False, **settings).learn(80)

    bare, pooled = learnt(lambda env: env), learnt(Tape, pool=True)
    assert (
        pooled.table.pooled and not learnt(Tape).table.pooled and not learnt(lambda env: env, pool=False).table.pooled
    )
    if kind is not PSRL:  # its prior also allows for an end that the wrapper might bring about
        np.testing.assert_allclose(pooled.q_values, bare.q_values)
    with pytest.raises(ValueError, match="cannot be pooled"):
        kind(make("LevelledMDP"), pool=True)


def test_a_wrapper_that_renumbers_states_does_not_make_a_live_one_terminal():
    def swapped(mdp, order):
        return gym.wrappers.TransformObservation(own(mdp, observation="index"), order.__getitem__, None)

    transitions = np.array([[[0, 1], [1, 0]], [[0, 1], [0, 1]]])
    mdp = exactrl.MDP(transitions, [[1, 0.5], [0, 0]], terminal=np.array([False, True]), action_first=False)
    agent = UCBVI(swapped(mdp, [1, 0]), 0, horizon=3).learn(3000)
    assert agent.q_values[0, 1].max() == pytest.approx(2, abs=0.05)
    with pytest.raises(ValueError, match="live state"):
        UCBVI(swapped(mdp.with_horizon(2), [0, 2, 1, 3, 4]), 0).learn(100)


def test_features_that_make_least_squares_diverge_leave_a_policy():
    """As in the example of Tsitsiklis and Van Roy, each level's regression enlarges the weight of the next."""
    mdp = exactrl.MDP(np.eye(3)[[1, 2, 2], None], np.zeros((3, 1)), gamma=0.9, features=[[1], [2], [9]])
    env = own(mdp.with_horizon(3000), max_episode_steps=2)
    agent = LSVIUCB(env, 0, bonus_scale=0, reward_range=(0, 1)).learn(200)
    assert agent.q_values.min() == -3000
    assert (agent.state_policy(env) == 1).all()
