"""Regret and the other measures under average reward, at traps and ends, and on discounted horizons."""

import gymnasium as gym
import numpy as np
import pytest

import exactrl
from exactrl.cli import main
from tests.support import Always

# Action 0 stays and action 1 swaps. Only staying in state 1 pays 1, so the gain is 1 and its bias is greater by 1.
SWAP = exactrl.MDP([[[1, 0], [0, 1]], [[0, 1], [1, 0]]], [[0.25, 0], [1, 0]], gamma=0.5)
# State 0 leads for good to a state that pays 0.25 or to one that pays 1.
FORK = exactrl.MDP([[[0, 1, 0], [0, 0, 1]], [[0, 1, 0]] * 2, [[0, 0, 1]] * 2], [[0, 0], [0.25] * 2, [1, 1]], gamma=0.5)


def env_of(mdp, **arguments):
    return gym.make("ExactRL/MDP-v0", mdp=mdp, **{"max_episode_steps": -1} | arguments)


def always(**args):
    return {"name": Always, "args": args}


def test_average_regret_is_the_gain_less_the_rewards():
    env = gym.make("ExactRL/ContinuingRiverSwim-v0", max_episode_steps=-1)
    gain = exactrl.solve(exactrl.model_of(env), criterion="average").value
    env = exactrl.RecordRegret(env, criterion="average")
    envs = exactrl.RecordRegret(gym.make_vec("ExactRL/ContinuingRiverSwim-v0", 2, max_episode_steps=-1), "average")
    env.reset(seed=0), envs.reset(seed=0)
    assert 300 * gain - sum(env.step(int(t % 9 > 0))[1] for t in range(300)) == pytest.approx(env.total)
    assert 600 * gain - sum(envs.step([0, 1])[1].sum() for _ in range(300)) == pytest.approx(envs.total)
    assert env.name == envs.name == "regret" and gym.make(env.spec).criterion == "average"


def test_a_reset_is_no_free_move():
    env = exactrl.RecordRegret(env_of(SWAP), criterion="average")
    for _ in range(5):  # the best policy, which pays 1 for its way to state 1 and is sent back
        env.reset()
        env.step(1), env.step(0)
    env.reset()
    assert env.total == pytest.approx(0, abs=1e-8)


def test_a_choice_of_the_poorer_class_costs_for_ever_and_cannot_be_reset_away():
    env = exactrl.RecordRegret(env_of(FORK), criterion="average")
    env.reset()
    assert [env.step(0)[4]["regret"] for _ in range(3)] == pytest.approx([1, 0.75, 0.75])
    with pytest.raises(ValueError, match="changes the gain"):
        env.reset()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: env_of(SWAP, max_episode_steps=9), "max_episode_steps=-1"),
        (lambda: gym.make_vec("ExactRL/MDP-v0", 2, mdp=SWAP, max_episode_steps=9), "max_episode_steps=-1"),
        (lambda: env_of(SWAP.with_horizon(3)), "can end"),
        (lambda: env_of(exactrl.MDP([[[0, 1]], [[0, 1]]], [[1], [0]])), "state 1 is an end.*lower gamma"),
        (lambda: exactrl.RandomStart(env_of(SWAP)), "under RandomStart"),
        (lambda: env_of(SWAP), "no price for a chosen start"),
    ],
)
def test_average_regret_is_refused_where_it_means_nothing(make, message):
    with pytest.raises(ValueError, match=message):
        exactrl.RecordRegret(make(), criterion="average").reset(options={"state": 1})


def test_a_study_of_average_reward(compare):
    envs = [{"id": mdp, "criterion": "average", "label": label} for label, mdp in [("swap", SWAP), ("fork", FORK)]]
    results = compare(envs, [always(action=0), always(patience=7), "q-learning"])
    summary = results.summary()
    assert summary["regret"][[0, 1, 3]].tolist() == pytest.approx([150, 150, 150.25])
    assert summary["suboptimality"][[0, 1, 3, 4]].tolist() == pytest.approx([0.75] * 4)
    assert np.isnan(summary["regret"][4]) and "No regret: it chose a start, or reset" in summary["notes"][4]
    assert summary["regret"][[2, 5]].between(0, 200).all() and summary["notes"].str.contains("optimal gain").all()
    assert "regret against the gain | gain suboptimality" in results.to_markdown()
    assert results.plot("suboptimality", env="swap").get_ylabel() == "gain suboptimality"


def test_flags_and_toml_name_the_criterion_alike(compare, tmp_path, capsys):
    (tmp_path / "s.toml").write_text('agents = "q-learning"\n[[envs]]\nid = "Garnet"\ncriterion = "average"\n')
    shared = ["--timesteps", "20", "--seeds", "1", "--checkpoints", "1", "-j", "0", "-o", str(tmp_path / "out")]
    with pytest.raises(SystemExit, match="0"):
        main(["compare", "Garnet", "-a", "q-learning", "--criterion", "average", *shared])
    compare(tmp_path / "s.toml", timesteps=20, seeds=1, checkpoints=1, out=tmp_path / "out")
    assert len(list((tmp_path / "out" / "runs").iterdir())) == 1 and "gain suboptimality" in capsys.readouterr().out


def test_the_callback_takes_the_recorders_criterion():
    sb3 = pytest.importorskip("stable_baselines3")
    from exactrl.sb3 import ExactCallback

    agent = sb3.A2C("MlpPolicy", env := exactrl.RecordRegret(env_of(SWAP), criterion="average"), seed=0)
    agent.learn(10, callback := ExactCallback())
    gain = exactrl.evaluate(SWAP, exactrl.policy_table(agent, env), criterion="average").value
    assert callback.history[-1] == pytest.approx({"steps": 10, "regret": env.total, "suboptimality": 1 - gain})


@pytest.mark.parametrize("staying", [[-1, -1], [1, -1]])
def test_a_trap_leaves_regret_out_with_its_reason(compare, staying):
    # State 0 ends by action 0 or 1. Action 2 leads to a cycle of two states that never ends.
    P = np.eye(4)[[[3, 3, 1], [2] * 3, [1] * 3, [3] * 3]]
    mdp = exactrl.MDP(P, [[1, 0.5, 0], [staying[0]] * 3, [staying[1]] * 3, [0] * 3], terminal=[3])
    results = compare(mdp, [always(action=1), always(action=2)])
    safe, trapped = results.summary().to_dict("records")
    assert (safe["regret"], safe["suboptimality"], safe["entropy"]) == pytest.approx((100, 0.5, 0))
    assert np.isnan(trapped["regret"]) and "no policy is sure to end" in trapped["notes"]
    assert not np.isfinite(trapped["suboptimality"]) and "may never end" in trapped["notes"]
    assert "no policy is sure to end" in results.to_html()


def test_an_episode_that_is_absorbed_is_not_abandoned(compare):
    mdp = exactrl.MDP([[[0, 1], [0, 1]], [[0, 1], [0, 1]]], [[-1, -3], [0, 0]])
    assert compare(mdp, always(action=1)).summary()["regret"][0] == pytest.approx(400)


def test_the_measures_of_a_discounted_horizon(compare):
    # Over three steps at gamma 0.9 the best return is 1.71, and staying in state 0 earns 0.6775.
    results = compare(SWAP.with_horizon(3, gamma=0.9), [always(action=0), "direct-pg"], timesteps=3, seeds=1)
    still, learner = results.summary().to_dict("records")
    assert still["suboptimality"] == pytest.approx(1.71 - 0.6775)
    assert still["gap_sum"] == pytest.approx((1.71 - 0.25 - 0.9 * 0.9) + (0.9 - 0.25 - 0.9 * 0.25) + 0)
    assert learner["policy_regret"] == pytest.approx(results.groups[1].curves["suboptimality"][0, 0])


@pytest.mark.parametrize("force_action", [True, False])
def test_policy_regret_under_random_starts_counts_only_available_actions(force_action):
    from exactrl.experiments.run.training.policy_regret import PolicyRegret
    from exactrl.experiments.run.training.stopwatch import Stopwatch
    from exactrl.scoring.scores import Scorer

    rng, available = np.random.default_rng(0), np.array([[1, 1, 0], [0, 1, 1]], bool)
    mdp = exactrl.MDP(rng.dirichlet([1, 1], (2, 3)), rng.random((2, 3)), available=available).with_horizon(3)
    env = exactrl.RandomStart(env_of(mdp), 1.0, force_action)
    policy = exactrl.exact.uniform_policy(mdp)
    log = PolicyRegret(env, Scorer(env), Stopwatch())
    log.take_in(policy[None], np.array([1]))
    best, own, live = exactrl.solve(mdp), exactrl.evaluate(mdp, policy), ~mdp.terminal
    pairs = mdp.available & live[:, None]
    losses = best.Q[pairs] - own.Q[pairs] if force_action else (best.V - own.V)[live]
    assert log.total_so_far() == pytest.approx(losses.mean())


def test_every_table_says_where_states_look_alike(compare):
    mdp = SWAP.with_observations([0, 0], gym.spaces.Discrete(1))
    blind, seeing = (compare({"id": mdp, "args": {"observation": mode}}, Always) for mode in ("original", "index"))
    for write in (str, type(blind).to_markdown, type(blind).to_latex, type(blind).to_csv):
        assert "look alike" in write(blind) and "look alike" not in write(seeing)
