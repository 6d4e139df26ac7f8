"""A loop that draws until it is satisfied gives the conditional distribution, and no other loop is taken for one."""

import itertools

import numpy as np
import pytest

from exactrl import MDP, solve
from tests.mdp.readers.exploration.toys import Line, first_rewards


def other_than(rng, *refused):
    while True:
        if (drawn := rng.choice(4, p=[0.1, 0.2, 0.3, 0.4])) not in refused:
            return drawn


def rising_pair(rng):
    low = high = 0
    while low >= high:
        low, high = [other_than(rng, 0) for _ in "ab"]
    return 10 * low + high


def ruin(rng):
    """The gambler's walk, whose loop has a memory."""
    wealth = 1
    while 0 < wealth < 4:
        wealth += 1 if rng.random() < 1 / 3 else -1
    return wealth


def three_tries(rng):
    """Every variable repeats, and only the iterator knows that the tries run out."""
    other_than(rng, 0)
    for _ in itertools.repeat(None, 3):
        if rng.random() < 0.5:
            return 1
    return 0


def in_turn(rng):
    first = second = 0
    while not first:
        first = rng.integers(3)
    while second in (0, first):
        second = rng.integers(4)
    return 10 * first + second


def swallowing(rng):
    try:
        return other_than(rng, 0, 1)
    except BaseException:
        return 9


def seldom_satisfied(rng):
    while rng.random() >= 0.05:
        pass
    return rng.integers(2)


class Board:
    """Until its `__init__` has returned, no variable of the caller holds it."""

    def __init__(self, rng):
        self.prize = 0
        while not self.prize:
            self.prize = rng.integers(3)


def between_markers(rng):
    side, other = even, _ = object(), object()
    while rng.random() < 0.5:
        side, other = other, side
    return side is even


@pytest.mark.parametrize(
    ("draw", "expected"),
    [
        (lambda rng: other_than(rng, 0, 2), {1: 1 / 3, 3: 2 / 3}),
        (lambda rng: 10 * rng.integers(2) + other_than(rng, 0, 2), {1: 1 / 6, 3: 1 / 3, 11: 1 / 6, 13: 1 / 3}),
        (lambda rng: sum(other_than(rng, 0, 2) for _ in "aa"), {2: 1 / 9, 4: 4 / 9, 6: 4 / 9}),
        (rising_pair, {12: 6 / 26, 13: 8 / 26, 23: 12 / 26}),
        (lambda rng: 10 * other_than(rng, 0, 2) + other_than(rng, 0, 1, 2), {13: 1 / 3, 33: 2 / 3}),
        (in_turn, dict.fromkeys([12, 13, 21, 23], 1 / 4)),
        (ruin, {0: 14 / 15, 4: 1 / 15}),
        (three_tries, {0: 1 / 8, 1: 7 / 8}),
        (swallowing, {2: 3 / 7, 3: 4 / 7}),
        (seldom_satisfied, {0: 0.5, 1: 0.5}),
        (lambda rng: Board(rng).prize, {1: 0.5, 2: 0.5}),
        (between_markers, {0: 1 / 3, 1: 2 / 3}),
    ],
)
def test_the_outcomes_have_their_closed_form(draw, expected):
    assert first_rewards(draw) == pytest.approx(expected, rel=1e-12)


def test_a_loop_that_may_never_end_is_refused():
    with pytest.raises(ValueError, match="never be satisfied"):
        first_rewards(lambda rng: other_than(rng, 0, 1, 2, 3 if rng.random() < 1e-20 else 0))


def place_apart(env):
    """As in the grid world of Gymnasium's tutorial."""
    env.start = env.goal = env.np_random.integers(0, 3, size=2)
    while np.array_equal(env.start, env.goal):
        env.goal = env.np_random.integers(0, 3, size=2)


def test_a_reset_that_draws_a_goal_until_it_is_elsewhere_needs_no_seeds():
    mdp = MDP.from_gymnasium(Line(lambda env: env.x * np.abs(env.start - env.goal).sum(), 2, place_apart), 0.5)
    assert solve(mdp).value == pytest.approx(1 + 2)  # two cells of a 3 x 3 grid are 2 moves apart on average


def test_a_loop_that_keeps_a_uniform_draw_is_told_so():
    def keep(env):
        while True:
            luck = env.np_random.random()
            if luck < 0.5:
                return

    with pytest.raises(ValueError, match="keeps a uniform draw in the variable luck"):
        MDP.from_gymnasium(Line(keep))


def test_a_loop_that_counts_its_tries_in_the_env_is_refused_with_the_line_to_type():
    def count(env):
        env.tries = 0
        while env.np_random.integers(2):
            env.tries += 1

    with pytest.raises(ValueError, match=r"never repeat.*from_gymnasium\(env, seeds=range\(10\)\)"):
        MDP.from_gymnasium(Line(on_reset=count))
