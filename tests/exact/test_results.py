"""What users get back: one action for each state, and tables that show models and their values."""

import pickle
from xml.etree import ElementTree

import gymnasium as gym
import numpy as np
import pytest

from exactrl import MDP, evaluate, solve
from tests.exact.oracles import assert_accurate, dense_values, random_low_rank, random_sparse

HOSTILE = "<b>&\x1b"


def cells(shown):
    return [[cell.text for cell in row] for row in ElementTree.fromstring(shown._repr_html_()).iter("tr")]


def named():
    P = [[[0.25, 0.75, 0], [0, 0, 1]], [[0, 0, 1], [0, 0, 0]], [[0, 0, 1]] * 2]
    names = {"state_names": ["home", HOSTILE, "out"], "action_names": ["walk", "<i>"]}
    return MDP(P, [[0, 1], [8, 0], [0, 0]], terminal="out", **names)


def test_the_actions_end_where_the_first_tie_only_waits():
    stay_or_go = np.eye(4)[[[0, 1, 3], [1, 2, 3], [2, 2, 2], [3, 3, 3]]]  # state 3 is a trap
    mdp = MDP(stay_or_go, [[0, 0, 0], [0, 1, 0], [0, 0, 0], [-np.inf, -1, -1]], terminal=[2])
    best = solve(mdp)
    assert best.policy.argmax(axis=1)[0] == 0
    assert best.actions.tolist() == [1, 1, 0, 1]


@pytest.mark.parametrize("gamma", [0.9, 1])
def test_the_actions_attain_the_optimum(gamma):
    lake = MDP.from_gymnasium(gym.make("FrozenLake8x8-v1"), gamma=gamma)
    best = solve(lake)
    assert_accurate(dense_values(lake, np.eye(4)[best.actions]), best.V)


def test_a_solution_shows_names_as_text():
    best = solve(named())
    header, rows = ["State", "Optimal value", "Optimal actions"], [["home", "8", "walk"], [repr(HOSTILE), "8", "walk"]]
    assert cells(best) == [header, *rows]
    assert [line.split() for line in str(best).splitlines()[2:]] == rows
    assert repr(best) == "Solution(value=8, n_states=3, n_actions=2)"
    assert str(pickle.loads(pickle.dumps(best))) == str(best)


def test_a_model_shows_its_available_pairs():
    assert cells(named())[1:] == [
        ["home", "walk", "0", f"{HOSTILE!r} (75%), home (25%)"],
        ["home", "<i>", "1", "out"],
        [repr(HOSTILE), "walk", "8", "out"],
    ]


def test_an_evaluation_shows_the_gain_the_level_or_the_observation():
    seen = MDP(np.eye(2)[:, None][::-1], [3, 1], gamma=0.5).with_observations([7, 4], gym.spaces.Discrete(9))
    assert cells(evaluate(seen, [0, 0], criterion="average")) == [
        ["State", "Observation", "Gain", "Bias"],
        ["0", "7", "2", "0.5"],
        ["1", "4", "2", "-0.5"],
    ]
    assert cells(solve(named().with_horizon(2)))[1] == ["(0, 'home')", "0", "6.25", "walk"]


def test_large_things_show_briefly():
    rng = np.random.default_rng(0)
    for mdp in (random_sparse(rng, 300, 30, gamma=0.5), random_low_rank(rng, 300, 3, 0.5).with_horizon(9)):
        for shown in (mdp, solve(mdp)):
            assert len(repr(shown)) + len(repr(mdp.transitions)) < 200
            assert len(cells(shown)) <= 21 and "The first" in shown._repr_html_()
