"""States and actions by name: in a model's arguments, in policies and in starts."""

import enum
import itertools

import gymnasium as gym
import numpy as np
import pytest

from exactrl import MDP, evaluate, exact
from tests.exact.oracles import assert_accurate, dense_values

P = np.random.default_rng(0).dirichlet(np.ones(3), (3, 2))
R = [[1, 2], [3, 4], [0, 0]]
Room = enum.IntEnum("Room", "HALL DEN YARD")
NAMES = [["hall", "den", "yard"], [(0, 0), (0, 1), (1, 1)], [(0, 0, 1), (1, 0, 0), (0, 1, 0)], list(Room)]


def house(states=NAMES[0], actions=("rest", "work"), **options):
    return MDP(P, R, **{"gamma": 0.9, "terminal": [2], "state_names": states, "action_names": actions} | options)


@pytest.mark.parametrize("states", NAMES)
def test_starts_and_terminal_states_may_be_names(states):
    first, second, last = states
    for terminal in ([last], {last}, (last,), [False, False, True], [2]):
        assert house(states, terminal=terminal).terminal.tolist() == [False, False, True]
    assert house(states, initial=second).initial.tolist() == [0, 1, 0]
    assert house(states, initial={second: 0.75, first: 0.25}).initial.tolist() == [0.25, 0.75, 0]
    assert_accurate(exact.occupancy(house(states), [0, 1, 0], second), exact.occupancy(house(None), [0, 1, 0], 1))


def test_a_bare_number_is_a_number_and_a_key_is_a_name():
    assert house([1, 0, 2], initial=1).initial.tolist() == [0, 1, 0]
    assert house([1, 0, 2], initial={1: 1}).initial.tolist() == [1, 0, 0]
    assert house(None, initial={1: 1}).initial.tolist() == [0, 1, 0]
    swapped = house([1, 0, 2], [1, 0])
    assert evaluate(swapped, {1: 1, 0: 1}).value == evaluate(swapped, np.zeros(3)).value
    with pytest.raises(ValueError, match="names of actions or their numbers"):
        evaluate(swapped, [0, 0, 0])


@pytest.mark.parametrize("actions", [list(Room)[:2], [(0, 1), (1, 0)], [True, False], [1, 2], [0, 1]])
def test_a_list_may_hold_names_that_would_pass_for_numbers(actions):
    mdp = house(actions=actions)
    assert_accurate(evaluate(mdp, [actions[0], actions[1], actions[0]]).V, dense_values(mdp, np.eye(2)[[0, 1, 0]]))


@pytest.mark.parametrize("argument", ["initial", "terminal"])
def test_an_unknown_name_is_refused(argument):
    with pytest.raises(ValueError, match=f"in {argument}, no state is named 'attic'"):
        house(**{argument: "attic"})
    with pytest.raises(ValueError, match="pass state_names"):
        house(None, **{argument: "hall"})


def test_every_form_of_a_policy_has_the_value_of_its_table():
    mdp, mixed = house(), {"hall": {"rest": 0.25, "work": 0.75}, "den": np.array([0.5, 0.5])}
    chosen = {"hall": "work", "den": 0}
    for policy in (chosen, chosen.get, ["work", "rest"], np.array(["work", "rest", "none"])):
        assert_accurate(evaluate(mdp, policy).V, dense_values(mdp, np.eye(2)[[1, 0, 0]]))
    assert_accurate(evaluate(mdp, mixed).V, dense_values(mdp, np.array([[0.25, 0.75], [0.5, 0.5], [1, 0]])))
    short = mdp.with_horizon(3)
    by_time = evaluate(short, lambda name: "work" if name[0] == 1 else "rest")
    assert_accurate(by_time.V, dense_values(short, np.eye(2)[1 * (short.levels == 1)]))


def test_a_function_gets_the_observation_where_states_have_no_names():
    mdp = house(None, None).with_observations([5, 3, 0], gym.spaces.Discrete(6))
    for policy in (lambda seen: np.int64(seen == 5), {5: 1, 3: 0}):
        assert_accurate(evaluate(mdp, policy).V, dense_values(mdp, np.eye(2)[[1, 0, 0]]))


@pytest.mark.parametrize(
    ("mdp", "policy", "message"),
    [
        (house(), {"hall": "work"}, "no entry for 'den'"),
        (house(), ["work", "play", "rest"], r"state 1 \('den'\), no action is named 'play'"),
        (house(), ["work"], "each of the 3 states"),
        (house(), lambda _: {"work": 0.5}, "sum to 0.5"),
        (house(), lambda _: [1, 0, 0], "each of the 2 actions"),
        (house(), lambda _, calls=itertools.count(): int(next(calls) == 99), "at random"),  # noqa: B008
        (house(None), lambda _: 0, "policy_table"),
        (house(), type("Agent", (), {"predict": None})(), "policy_table"),
        (house().with_horizon(3), [0, 1, 0], r"policy\[mdp.positions\]"),
    ],
)
def test_a_bad_policy_is_refused_with_help(mdp, policy, message):
    with pytest.raises((TypeError, ValueError), match=message):
        evaluate(mdp, policy)
