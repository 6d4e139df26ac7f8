"""`from_function` refuses functions that are random or have memory."""

import functools
import itertools
import os
import random
import time

import numpy as np
import pytest

from exactrl import MDP, solve

RNG = np.random.default_rng(0)


def chain(extra, size=5):
    return lambda state, action: [(1.0, state + 1, 1.0 + extra(), state + 1 == size)]


def home_made():
    seed = 1

    def draw():
        nonlocal seed
        seed = seed * 48271 % (2**31 - 1)
        return seed / 2**31

    return draw


DRAWS = {
    "numpy": lambda: np.random.rand(),
    "python": lambda: random.random(),
    "global generator": lambda: RNG.random(),
    "bound method": random.Random(0).random,
    "default argument": lambda rng=np.random.RandomState(0): rng.rand(),  # noqa: B008
    "new generator": lambda: np.random.default_rng().random(),
    "new python generator": lambda: random.Random().random(),
    "entropy": lambda: os.urandom(1)[0] + 1,
    "clock": lambda: time.time(),
    "home-made": home_made(),
}


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_a_draw_is_refused_though_it_never_changed_an_answer(draw):
    with pytest.raises(ValueError, match=r"cannot build an exact model.*(Do not sample|seed keeps changing)"):
        MDP.from_function(chain(lambda: draw() < 1e-12), 0, [0])
    with pytest.raises(ValueError, match="cannot build an exact model"):
        MDP.from_function(chain(int), 0, lambda state: [0, 1] if draw() < 1e-12 else [0])


def test_a_draw_is_blamed_for_the_error_that_it_causes():
    with pytest.raises(ValueError, match="draws random numbers"):
        MDP.from_function(lambda state, _: [(1, state + RNG.random(), 0, False)], 0, [0], max_states=9)


@pytest.mark.parametrize("seen", [set(), set(range(-9999, 0))], ids=["watched", "by a checksum"])
def test_memory_that_matters_in_one_state_of_many_is_refused(seen):
    def step(state, action):
        is_new = state not in seen
        seen.add(state)
        yield 1, state + 1, float(is_new and state == 1234), state == 4000

    with pytest.raises(ValueError, match=r"step\(1234, 0\) gave two different answers"):
        MDP.from_function(step, 0, [0])


def test_a_count_in_a_large_array_is_refused():
    visits = np.zeros((500, 500), order="F")

    def step(state, action):
        visits[499, 7] += 1
        yield 1, state, float(visits[499, 7] > 1e6), True

    with pytest.raises(ValueError, match="visits keeps changing"):
        MDP.from_function(step, 0, [0])


def test_memory_that_cannot_be_read_shows_in_the_answers():
    turns = (turn for turn in itertools.cycle([[0], [0, 1]]))
    with pytest.raises(ValueError, match=r"actions\(\d\) gave two different answers"):
        MDP.from_function(chain(int, 4), 0, lambda state: next(turns))


def test_caches_scratch_values_and_seeded_generators_are_allowed():
    cache, scratch = {}, []

    @functools.cache
    def reward(state):
        return np.random.default_rng(state).random()

    def step(state, action):
        scratch[:] = [[state + 1]]
        yield 1, scratch[0][0], cache.setdefault(state, reward(state)), state == 4

    assert solve(MDP.from_function(step, 0, [0])).value == pytest.approx(sum(map(reward, range(5))))
