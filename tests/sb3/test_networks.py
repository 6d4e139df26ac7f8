import contextlib
import sys

import gymnasium as gym
import numpy as np
import pytest
from scipy.special import softmax

import exactrl
from exactrl.sb3.algorithms import make_algorithm
from exactrl.scoring.scores import SCORES, Scorer, unavailable

sb3 = pytest.importorskip("stable_baselines3")
torch = pytest.importorskip("torch")


def linear_env(**arguments):
    return gym.make("ExactRL/LinearMDP-v0", n_states=12, dim=4, **arguments)


def affine(layer, inputs):
    return inputs @ layer.weight.detach().double().numpy().T + layer.bias.detach().double().numpy()


def test_a_linear_policy_and_its_critic_against_dense_algebra():
    env = linear_env()
    mdp, agent = exactrl.model_of(env), make_algorithm("ppo", env, policy="linear", gamma=0.9, seed=0)
    with torch.no_grad():
        agent.policy.action_net.weight *= 300
    policy = softmax(affine(agent.policy.action_net, mdp.features), axis=1)
    assert exactrl.policy_table(agent, agent.get_env()) == pytest.approx(policy, abs=1e-6)

    P, R = mdp.to_dense()
    inverse = np.linalg.inv(np.eye(12) - 0.9 * np.einsum("sa,sat->st", policy, P))
    values, visitation = inverse @ (policy * R).sum(axis=1), 0.1 * inverse[0]
    errors = affine(agent.policy.value_net, mdp.features)[:, 0] - values
    scores = Scorer(env).score(agent, SCORES)
    assert scores["suboptimality"] == pytest.approx(exactrl.solve(mdp).value - values[0], abs=1e-5)
    assert scores["critic_error"] == pytest.approx(np.sqrt(visitation @ errors**2), abs=1e-5)
    assert exactrl.critic_error(agent, agent, env) == pytest.approx(scores["critic_error"])


def test_the_critics_error_ignores_undefined_values_where_the_policy_never_goes():
    # Action 0 ends state 0, and stays in state 1 for ever. Action 1 leads on from each.
    P = [[[0, 0, 1], [0, 1, 0]], [[0, 1, 0], [0, 0, 1]], [[0, 0, 1]] * 2]
    env = gym.make("ExactRL/MDP-v0", mdp=exactrl.MDP(P, [[1, 0], [-1, 0], [0, 0]], terminal=[2]))
    agent = make_algorithm("a2c", env, policy="linear", gamma=1.0, seed=0)
    with torch.no_grad():
        agent.policy.action_net.bias[0] = 1e4
    estimate = affine(agent.policy.value_net, np.eye(3))[0, 0]
    assert Scorer(env).score(agent, ["critic_error"])["critic_error"] == pytest.approx(abs(estimate - 1))


def test_kl_stays_finite_where_float32_probabilities_underflow():
    env = linear_env()
    agent = make_algorithm("a2c", env, policy="linear", seed=0)
    with torch.no_grad():
        agent.policy.action_net.weight *= 1e6
    assert 100 < Scorer(env).score(agent, ["kl"])["kl"] < np.inf


@pytest.mark.parametrize("observation", ["features", "index"])
@pytest.mark.parametrize("name", ["ppo", "a2c", "dqn"])
def test_the_greedy_table_is_predicts(name, observation):
    env = linear_env(observation=observation)
    agent = make_algorithm(name, env, seed=1)
    actions = agent.predict(env.unwrapped.observer.observe(np.arange(12)), deterministic=True)[0]
    assert np.array_equal(exactrl.policy_table(agent, env, deterministic=True), np.eye(4)[actions])


def test_dqn_explores_at_its_rate():
    env = linear_env()
    agent = make_algorithm("dqn", env, seed=0, train_freq=[1, "step"], policy_kwargs={"activation_fn": "torch.nn:ELU"})
    agent.learn(1)
    agent.exploration_rate, agent.num_timesteps = 0.2, 99
    assert exactrl.policy_table(agent, env) == pytest.approx(np.full((12, 4), 0.25))  # before learning_starts
    agent.num_timesteps = 100
    assert np.sort(exactrl.policy_table(agent, env)) == pytest.approx(np.tile([0.05, 0.05, 0.05, 0.85], (12, 1)))
    agent.exploration_rate = 1.0
    assert exactrl.policy_table(agent, env, deterministic=True).argmax(axis=1).any()


def test_an_agent_that_sees_other_observations_is_refused():
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    env = linear_env()
    for trained_on, message in [
        (VecNormalize(DummyVecEnv([linear_env])), "VecNormalize"),
        (gym.wrappers.TransformObservation(linear_env(), np.negative, None), "TransformObservation"),
        (linear_env(observation="onehot"), "other observations"),
    ]:
        with pytest.raises(ValueError, match=message):
            exactrl.policy_table(sb3.A2C("MlpPolicy", trained_on).learn(5), env)


def normalised(**settings):
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    return VecNormalize(DummyVecEnv([linear_env]), **settings)


def mirrored(env):
    return gym.wrappers.TransformObservation(env, lambda observation: observation[::-1].copy(), None)


@pytest.mark.parametrize("name", ["a2c", "dqn"])
def test_a_loaded_agent_is_scored_through_its_own_normaliser_and_refused_without(name, tmp_path):
    venv, features = normalised(), exactrl.observations(linear_env())
    agent = make_algorithm(name, venv, seed=0).learn(40)
    agent.save(tmp_path / "agent")
    loaded, count = type(agent).load(tmp_path / "agent"), venv.obs_rms.count
    expected = np.eye(4)[agent.predict(venv.normalize_obs(features), deterministic=True)[0]]
    for scored in (agent, loaded, type(agent).load(tmp_path / "agent", venv)):
        assert np.array_equal(exactrl.policy_table(scored, venv, deterministic=True), expected)
    assert venv.obs_rms.count == count
    for env in (linear_env(), normalised()):
        with pytest.raises(ValueError, match="last observation"):
            exactrl.policy_table(loaded, env)
    with pytest.raises(ValueError, match="has seen no observation"):
        exactrl.policy_table(type(agent).load(tmp_path / "agent", fresh := normalised()), fresh)
    with pytest.raises(ValueError, match="learnt under VecNormalize"):
        exactrl.policy_table(type(agent).load(tmp_path / "agent", bare := linear_env()), bare)
    transfer = exactrl.policy_table(loaded, linear_env(), deterministic=True, check=False)
    assert np.array_equal(transfer.argmax(axis=1), agent.predict(features, deterministic=True)[0])


@pytest.mark.parametrize(
    ("wrap", "sign"), [(gym.wrappers.NormalizeObservation, "learnt on Box"), (mirrored, "last observation")]
)
def test_a_loaded_agent_shows_the_gymnasium_wrapper_that_it_learnt_under(wrap, sign, tmp_path):
    agent = make_algorithm("a2c", env := wrap(linear_env()), seed=0).learn(40)
    agent.save(tmp_path / "agent")
    loaded = sb3.A2C.load(tmp_path / "agent")
    assert np.array_equal(exactrl.policy_table(loaded, env), exactrl.policy_table(agent, agent.get_env()))
    with pytest.raises(ValueError, match=sign):
        exactrl.policy_table(loaded, linear_env())


def test_a_frame_stack_is_refused_and_normalised_rewards_are_not(tmp_path):
    from stable_baselines3.common.vec_env import VecFrameStack

    with pytest.raises(ValueError, match="VecFrameStack"):
        exactrl.observations(VecFrameStack(normalised(), 2))
    agent = make_algorithm("a2c", normalised(norm_obs=False), seed=0).learn(10)
    agent.save(tmp_path / "agent")
    table = exactrl.policy_table(sb3.A2C.load(tmp_path / "agent"), linear_env())
    assert np.array_equal(table, exactrl.policy_table(agent, linear_env()))


def test_the_callback_refuses_another_instance():
    from exactrl.sb3 import ExactCallback

    agent = make_algorithm("a2c", linear_env(instance_seed=3), gamma=0.9)
    agent.learn(5, ExactCallback(linear_env(instance_seed=3)))
    with pytest.raises(ValueError, match="another model"):
        agent.learn(5, ExactCallback(linear_env()))


@pytest.mark.skipif(sys.platform != "linux", reason="without fork the processes take seconds to start")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_the_callback_sees_into_other_processes():
    from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecNormalize

    from exactrl.sb3 import ExactCallback

    def make():
        return mirrored(exactrl.RecordRegret(linear_env(instance_seed=3)))

    def history(venv, env):
        agent = make_algorithm("a2c", VecNormalize(venv, norm_reward=False), gamma=0.9, seed=0)
        agent.learn(10, callback := ExactCallback(env))
        return callback.history

    with contextlib.closing(SubprocVecEnv([make], "fork")) as remote:
        assert history(remote, make())[-1] == pytest.approx(history(DummyVecEnv([make]), None)[-1])
        for env, message in [(None, "made as they were"), (mirrored(linear_env()), "another model")]:
            with pytest.raises(ValueError, match=message):
                history(remote, env)


def test_a_study_scores_and_counts_a_vector_of_stable_baselines():
    from stable_baselines3.common.vec_env import VecNormalize

    from exactrl.sb3 import make_vec_env

    def factory(env, seed, gamma):
        venv = VecNormalize(make_vec_env("ExactRL/LinearMDP-v0", 4))
        return sb3.A2C("MlpPolicy", venv, seed=seed, gamma=gamma, device="cpu")

    results = exactrl.compare("LinearMDP", factory, timesteps=40, seeds=1, workers=0, progress_bar=False)
    (run,), agent = results.groups[0].runs, factory(None, 0, 0.9).learn(40)
    mdp, table = exactrl.model_of(agent.get_env().venv), exactrl.policy_table(agent, agent.get_env())
    expected = exactrl.solve(mdp).value - exactrl.evaluate(mdp, table).value
    assert run.curves["suboptimality"][-1] == pytest.approx(expected, abs=1e-6)
    assert run.steps_on_copies == 40
    assert "changes the rewards" in run.left_out["critic_error"]


def test_an_agent_outlives_its_closed_subprocesses():
    from stable_baselines3.common.vec_env import SubprocVecEnv

    agent = sb3.A2C("MlpPolicy", linear_env())
    expected = exactrl.policy_table(agent, linear_env())
    agent.env = SubprocVecEnv.__new__(SubprocVecEnv)  # real ones would take seconds to start
    agent.env.closed = True
    assert np.array_equal(exactrl.policy_table(agent, linear_env()), expected)


def test_a_critic_of_another_value_gets_no_error():
    env = linear_env()
    shaped = sb3.A2C("MlpPolicy", gym.wrappers.TransformReward(linear_env(), lambda reward: 2 * reward), gamma=0.9)
    for agent in (shaped, sb3.A2C("MlpPolicy", env, gamma=0.5)):
        assert list(unavailable(agent, Scorer(env).view)) == ["critic_error"]
        with pytest.raises(ValueError, match="check=False"):
            exactrl.critic_error(agent, agent, env)


def test_the_callback_logs_and_changes_nothing(tmp_path):
    import pandas as pd
    from stable_baselines3.common.logger import configure

    from exactrl.sb3 import ExactCallback

    def train(callback):
        env = exactrl.RecordRegret(linear_env())
        agent = sb3.A2C("MlpPolicy", env, gamma=0.9, seed=0)
        agent.set_logger(configure(str(tmp_path), ["csv"]))
        return exactrl.policy_table(agent.learn(100, callback), env), env

    plain, _ = train(None)
    callback = ExactCallback(every=40)
    table, env = train(callback)
    assert np.array_equal(table, plain)
    assert [row["steps"] for row in callback.history] == [0, 40, 80, 100]
    last, mdp = pd.read_csv(tmp_path / "progress.csv").iloc[-1], exactrl.model_of(env)
    assert last["exact/suboptimality"] == pytest.approx(exactrl.solve(mdp).value - exactrl.evaluate(mdp, table).value)
    assert last["exact/gap_sum"] == pytest.approx(env.total)
    assert last[["exact/entropy", "exact/kl", "exact/critic_error"]].gt(0).all()


def test_the_callback_measures_each_step_as_a_study_does_and_starts_anew_with_a_new_agent():
    from exactrl.sb3 import ExactCallback

    options = {"timesteps": 30, "seeds": 1, "checkpoints": [10, 20], "workers": 0, "progress_bar": False}
    expected, callback = exactrl.compare("LinearMDP", "a2c", **options).frame(), ExactCallback(every=10)
    for _ in range(2):
        env = exactrl.RecordRegret(gym.make("ExactRL/LinearMDP-v0"))
        make_algorithm("a2c", env, gamma=0.9, seed=0).learn(30, callback)
    for name in ("steps", "gap_sum", "suboptimality"):
        assert [row.get(name, 0) for row in callback.history] == pytest.approx(2 * expected[name].tolist())


def test_the_callback_says_why_the_critic_is_not_scored():
    from exactrl.sb3 import ExactCallback

    with pytest.warns(UserWarning, match=r"gamma=0\.9"):
        sb3.A2C("MlpPolicy", linear_env()).learn(5, ExactCallback())
