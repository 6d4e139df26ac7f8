"""Verdicts on learners with planted bugs. The benchmark has every bug in every learner, over many seeds."""

import json
import re
from xml.etree import ElementTree

import gymnasium as gym
import matplotlib.pyplot as plt
import numpy as np
import pytest

import exactrl
from exactrl.cli import main
from exactrl.debugging import GAMMA, PROBE_ID, examine
from exactrl.debugging.probe import MOVES, NAMES, look
from tests.debugging import slips
from tests.debugging.planted_numpy import actor_critic, planted, q_learner


def cases(*learners):
    return pytest.mark.parametrize(("train", "bugs"), [pytest.param(*it[1:], id=it[0]) for it in learners])


def by_hand(bootstrap=1.0):
    """The critic and policy of a one-step learner that acts well, and whose bootstraps count this much."""
    gamma = GAMMA * bootstrap
    values = dict.fromkeys(NAMES, 1.0) | {"lose": -1, "zero": 0, "coin": 0, "choice": gamma}
    values |= {"cut": 0.3 - gamma, "cut-at-once": 0.3 + gamma, "before-cut": 1 + gamma * (0.3 - gamma)}
    values |= dict.fromkeys(["before-left", "before-right", "before-hint"], 1 + gamma)
    values["three-steps"] = 1 + gamma + gamma**2
    return np.array(list(values.values())), np.eye(2)[[int(name != "left") for name in NAMES]]


@cases(
    planted("actor-critic", "autoreset-step", "truncation-as-termination"),
    planted("actor-critic", "gamma-twice"),
    planted("actor-critic", "value-broadcast"),
    planted("GAE", "gae-leak", "reset-observation"),
    planted("GAE", "advantage-sign", "previous-observation"),
    planted("GAE", "batch-mixed"),
    planted("Q", "bootstrap-through-termination", "gamma-ignored"),
    planted("Q", "reward-off-by-one"),
    planted("Q", "target-frozen"),
)
def test_planted_bugs_are_named(train, bugs):
    diagnosis = exactrl.diagnose(train)
    assert (diagnosis.verdict, diagnosis.bugs) == ("bugs", bugs)


@cases(planted("GAE", entropy=0.3), planted("Q", n=3, double=True, period=15_000))
def test_right_code_is_called_correct_at_two_budgets(train, bugs):
    diagnosis = exactrl.diagnose(train)
    diagnosis.assert_correct()
    assert diagnosis.bugs == bugs and len(diagnosis.runs) >= 2


@pytest.mark.parametrize(
    ("learner", "bug", "seen"),
    [
        ("actor-critic", "residual-gradient", "detach"),
        ("actor-critic", "actor-on-rewards", "has not learnt the better action at choice"),
        ("GAE", "critic-untrained", "the same however long"),
        ("Q", "mean-for-max", "before-right +1.66 +1.35.*too low where the next state"),
    ],
)
def test_a_bug_without_a_name_is_inconclusive(learner, bug, seen):
    with pytest.raises(AssertionError, match=f"(?s)^inconclusive.*{seen}"):
        exactrl.diagnose(planted(learner, bug)[1], max_steps=12_000).assert_correct()


@pytest.mark.parametrize(
    "name",
    [
        "GAE, run forwards",
        "GAE, trace's mask a step early",
        "GAE, trace's mask a step late",
        "GAE, trace without gamma",
        "GAE, rewards as integers",
        "Double Q, 1 - gamma",
        "Double Q, always action 0",
        "Double Q, best action of this state",
        "Double Q, error of the greedy value",
        "3 steps, last reward dropped",
    ],
)
def test_a_slip_is_neither_correct_nor_given_a_name(name):
    trained = next(train for title, train, _ in slips.SLIPS if title == name)(PROBE_ID, GAMMA, 8000, 0)
    assert examine(trained, 96_000).verdict == "inconclusive"


@pytest.mark.parametrize(("index", "returns"), [(0, "multi-step"), (1, "one-step"), (2, "multi-step")])
def test_without_its_slip_each_learner_is_correct_and_its_returns_are_told(index, returns):
    diagnosis = examine(slips.RIGHT[index][1](PROBE_ID, GAMMA, 8000, 0), 96_000)
    assert diagnosis.verdict == "correct" and returns in diagnosis.summary


def test_a_notebook_shows_the_evidence_and_keeps_an_error_as_text():
    page = ElementTree.fromstring(examine(by_hand(1 / GAMMA), 10_000)._repr_html_())
    rows = [[cell.text.strip() for cell in row] for row in page.iter("tr")]
    assert rows[1] == ["three-steps", "2.19", "3.00", "3.00", "pays 1; leads to before-right"]
    page = ElementTree.fromstring(exactrl.diagnose(lambda *_: float("<script>"))._repr_html_())
    assert "<script>" in "".join(page.itertext())


def test_an_inverted_mask_and_states_that_are_never_learnt_are_pointed_out():
    trained = slips.edited(slips.replay, ("~terminated", "terminated"))(PROBE_ID, GAMMA, 4000, 0)
    assert "1 - terminated" in examine(trained, 4000).summary
    values, policy = by_hand(0)
    values[[look("win"), look("lose")]] = 0
    assert "obs = next_obs" in examine((values, policy), 4000).summary


def test_a_leak_is_named_though_it_makes_a_close_fit_swing():
    pieces = ("~done[t] * ", "", "v[states], 0.15", "v[states], 1")
    diagnosis = exactrl.diagnose(slips.edited(slips.gae, pieces, length=256), max_steps=24_000)
    assert diagnosis.bugs == {"gae-leak"} and max(abs(run.critic[look("win")] - 1) for run in diagnosis.runs) > 0.5


def test_a_critic_on_its_way_is_not_accused():
    # With a slow target network, the values begin as those of target-frozen and pass through those of gamma-twice.
    for shares in ((0.0, 0.1), (0.6, 0.8), (0.65, 0.75)):
        diagnosis = examine(by_hand(shares[1]), 96_000, examine(by_hand(shares[0]), 48_000))
        assert diagnosis.verdict == "inconclusive" and diagnosis.suspects <= {"target-frozen", "gamma-twice"}


def test_a_slow_target_network_with_optimistic_values_is_not_accused():
    values, policy = by_hand(0)
    values[list({look(move.state) for move in MOVES if not move.terminated})] += GAMMA
    diagnosis = examine((values, policy), 48_000, examine((values + 0.001, policy), 24_000))
    assert (diagnosis.verdict, diagnosis.suspects) == ("inconclusive", {"target-frozen"})


def test_a_script_hands_over_one_run_or_two():
    examine(by_hand(), 10_000).assert_correct()
    examine(by_hand(), 10_000, examine(by_hand(0), 5_000)).assert_correct()
    first = examine(by_hand(GAMMA), 20_000)
    assert (first.verdict, first.bugs, first.suspects) == ("inconclusive", set(), {"gamma-twice"})
    settled = by_hand(GAMMA + 0.001)
    assert examine(settled, 21_000, first).verdict == "inconclusive"
    assert examine(settled, 40_000, first).bugs == {"gamma-twice"}
    with pytest.raises(ValueError, match="above the 20,000"):
        examine(settled, 20_000, first)


def test_scaled_rewards_are_correct_only_if_they_are_meant():
    trained = actor_critic(PROBE_ID, GAMMA, 8000, 0, reward_scale=0.1)
    assert "0.10 times the exact ones" in examine(trained, 8000).summary
    examine(trained, 8000, scaled_rewards=True).assert_correct()
    normalised = examine(actor_critic(PROBE_ID, GAMMA, 8000, 0, reward_scale=1.3), 8000)
    assert normalised.verdict == "correct" and re.search(r"scaled by 1\.(29|3)", normalised.summary)
    buggy = q_learner(PROBE_ID, GAMMA, 8000, 0, ["reset-observation"], reward_scale=5)
    assert examine(buggy, 8000, scaled_rewards=True).bugs == {"reset-observation"}
    assert examine((np.zeros(len(NAMES)), by_hand()[1]), 10**6, scaled_rewards=True).verdict == "inconclusive"


def test_nans_and_errors_are_inconclusive():
    values, policy = by_hand()
    for trained in ((values * np.nan, policy), (values, policy * np.nan)):
        diagnosis = exactrl.diagnose(lambda *_, trained=trained: trained)
        assert diagnosis.verdict == "inconclusive" and "NaN" in diagnosis.summary
        assert json.loads(diagnosis.to_json())["values"] == {}
    assert examine((values * 1e300, policy), 10**6).verdict == "inconclusive"
    with pytest.raises(AssertionError, match="train raised ZeroDivisionError") as caught:
        exactrl.diagnose(lambda *_: 1 / 0).assert_correct()
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


def test_a_train_that_ignores_its_budget_is_not_accused():
    def train(env_id, gamma, steps, seed):
        return q_learner(env_id, gamma, 3000, seed + steps, period=10_000, lr=0.3)

    diagnosis = exactrl.diagnose(train)
    assert diagnosis.verdict == "inconclusive" and "train took 2,944" in diagnosis.summary


def test_misuse_is_named():
    values, policy = by_hand()
    with pytest.raises(TypeError, match=r"train\(env_id, gamma, steps, seed\)"):
        exactrl.diagnose(lambda env: None)
    with pytest.raises(TypeError, match="got NoneType"):
        exactrl.diagnose(lambda *_: None)
    with pytest.raises(ValueError, match="values of shape"):
        examine((values[1:], policy), 1)
    with pytest.raises(ValueError, match="policy"):
        examine((values, 3 * policy), 1)
    with pytest.raises(ValueError, match="swapped"):
        examine((policy, values), 1)
    with pytest.raises(TypeError, match="neither true nor false"):
        bool(examine((values, policy), 1))


def test_a_model_of_sb3_is_read_through_its_normaliser():
    sb3 = pytest.importorskip("stable_baselines3")
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    envs = VecNormalize(make_vec_env(PROBE_ID, 2))
    model = sb3.A2C("MlpPolicy", envs, gamma=GAMMA, seed=0).learn(60)
    (run,) = examine(model, 60).runs
    inputs = model.policy.obs_to_tensor(envs.normalize_obs(np.eye(len(NAMES), dtype=np.float32)))[0]
    assert run.scaled and run.critic == pytest.approx(model.policy.predict_values(inputs).detach().numpy()[:, 0])
    with pytest.raises(ValueError, match="not on the probe"):
        examine(sb3.A2C("MlpPolicy", gym.make("CartPole-v1")), 60)


def test_the_command_prints_draws_and_exits(tmp_path, capfd, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "my_loop.py").write_text(
        "from tests.debugging.test_diagnose import by_hand\n"
        "def right(*_): return by_hand()\n"
        "def wrong(env_id, gamma, steps, seed): print('training'); return by_hand(1 / 0.7 + 1 / steps)\n"
        "def broken(*_): raise KeyError('lost')\n"
    )

    def command(*arguments):
        with pytest.raises(SystemExit) as caught:
            main(["diagnose", *map(str, arguments)])
        return caught.value.code, *capfd.readouterr()

    code, out, err = command(f"{tmp_path}/my_loop.py:wrong", "--json", "--plot", tmp_path / "it.png")
    plt.close("all")
    (finding,) = json.loads(out)["findings"]
    assert (code, finding["name"], err.splitlines().count("training")) == (1, "gamma-ignored", 2) and (
        tmp_path / "it.png"
    ).exists()
    row = next(row for row in finding["evidence"] if row["state"] == "three-steps")
    assert [row["exact"], row["agent"], row["predicted"]] == pytest.approx([2.19, 3, 3], abs=1e-3)
    assert command("my_loop:right")[0] == 0
    code, out, err = command("my_loop:broken")
    assert code == 3 and out.startswith("inconclusive") and "Traceback" in err
    for arguments in (["my_loop"], ["my_loop:absent"], ["absent:train"], ["my_loop:right", "--plot", "it.pgn"]):
        assert command(*arguments)[0] == 2
