"""Loops that are written otherwise than the planted ones, and scripts that the command has to load."""

import json
import sys

import gymnasium as gym
import numpy as np
import pytest

import exactrl
from exactrl.cli import main
from exactrl.debugging import GAMMA, PROBE_ID, examine
from exactrl.debugging.probe import NAMES, look
from tests.debugging.test_diagnose import by_hand

POLICY = by_hand()[1]


def critic_on_a_next_step_vector(bootstraps, carries):
    """Where GAE settles, if the reset steps are rightly left out of the loss. The masks take the two flags."""
    envs, one_hot, rows = gym.make_vec(PROBE_ID, 8), np.eye(len(NAMES) + 1), []
    states, over = envs.reset(seed=0)[0].argmax(axis=1), np.zeros(8, bool)
    for _ in range(2000):
        shown, rewards, *flags, _ = envs.step(POLICY[states].argmax(axis=1))
        errors = rewards[:, None] * one_hot[-1] - one_hot[states]
        errors += GAMMA * bootstraps(*flags)[:, None] * one_hot[shown.argmax(axis=1)]
        rows.append((one_hot[states, :-1] * ~over[:, None], errors, carries(*flags)))
        states, over = shown.argmax(axis=1), flags[0] | flags[1]
    sums = advantages = 0
    for trained, errors, carried in reversed(rows):
        advantages = errors + GAMMA * 0.95 * carried[:, None] * advantages
        sums += trained.T @ advantages
    return np.linalg.solve(sums[:, :-1], -sums[:, -1])


def unless_terminated(terminated, truncated):
    return ~terminated


def always(terminated, truncated):
    return np.ones_like(terminated)


@pytest.mark.parametrize(
    ("bootstraps", "carries", "bugs"),
    [
        (unless_terminated, unless_terminated, {"gae-leak"}),
        (unless_terminated, always, {"gae-leak"}),
        (always, always, {"gae-leak", "bootstrap-through-termination"}),
    ],
)
def test_a_leak_through_the_step_of_a_reset_is_named(bootstraps, carries, bugs):
    assert examine((critic_on_a_next_step_vector(bootstraps, carries), POLICY), 96_000).bugs == bugs


def test_a_default_gamma_of_nine_tenths_is_named():
    assert examine(by_hand(0.9 / GAMMA), 10_000).bugs == {"gamma-ignored"}


def action_values(**rows):
    """The exact Q, but for some rows."""
    q = by_hand()[0][:, None].repeat(2, axis=1)
    q[look("choice"), 0], q[look("before-left"), 0] = -GAMMA, GAMMA
    q[look("left"), 1] = q[look("right"), 0] = q[look("bandit"), 0] = 0
    for name, row in rows.items():
        q[look(name.replace("_", "-"))] = row
    return q


def test_the_worse_action_may_be_unlearnt_but_not_far_too_low():
    examine((action_values(before_left=(0, 1 + GAMMA), choice=(0, GAMMA)), POLICY), 10_000).assert_correct()
    for scale in (1, 0.1):
        diagnosis = examine((scale * action_values(left=(1, -2)), POLICY), 10_000, scaled_rewards=scale != 1)
        assert diagnosis.verdict == "inconclusive" and "at left is -2.00 for 0.00" in diagnosis.summary


def test_with_long_returns_a_q_learner_is_told_of_both_causes_of_a_missing_bootstrap():
    rows = {"cut": 0.3, "cut_at_once": 0.3, "before_cut": 1.21, "hint": 1.7, "before_hint": 2.19, "coin": 0.1}
    diagnosis = examine((action_values(**rows), POLICY), 96_000)
    assert (diagnosis.verdict, diagnosis.suspects) == ("inconclusive", {"target-frozen", "truncation-as-termination"})


def test_a_return_that_looks_further_than_monte_carlo_is_not_correct():
    examine((action_values(hint=1.7, before_hint=2.19), POLICY), 10_000).assert_correct()
    assert "gamma and lambda" in examine((action_values(hint=1.79, before_hint=2.25), POLICY), 10_000).summary


def test_an_action_that_is_no_longer_tried_is_pointed_out():
    diagnosis = examine((action_values(bandit=(0.93, 1)), POLICY), 10_000)
    assert "At bandit, action 1 is worth 1 more" in diagnosis.summary


def test_a_train_that_exits_is_inconclusive():
    diagnosis = exactrl.diagnose(lambda *_: sys.exit(0))
    assert diagnosis.verdict == "inconclusive" and "SystemExit" in diagnosis.summary


_RIGHT = "from tests.debugging.test_diagnose import by_hand\ndef train(*_): return by_hand()\n"


@pytest.mark.parametrize(
    ("name", "source", "code"),
    [
        ("my-loop.py", _RIGHT, 0),
        ("loop.v2.py", _RIGHT, 0),
        ("random.py", _RIGHT, 0),
        ("parses.py", "import argparse\nargparse.ArgumentParser().parse_args()\n" + _RIGHT, 0),
        ("quits.py", "raise SystemExit(0)", 2),
        ("raises.py", "raise RuntimeError('no GPU')", 2),
        ("unfinished.py", "def train(:", 2),
    ],
)
def test_the_command_loads_any_file_and_exits_with_a_verdict_only_if_it_has_one(
    tmp_path, capfd, monkeypatch, name, source, code
):
    (tmp_path / name).write_text(source)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(sys, "argv", ["exactrl", "diagnose", f"{tmp_path / name}:train", "--json"])
    with pytest.raises(SystemExit) as caught:
        main()
    out, err = capfd.readouterr()
    assert caught.value.code == code
    assert "cannot load" in err if code else json.loads(out)["verdict"] == "correct"
