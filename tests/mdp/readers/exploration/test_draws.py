"""Each draw is enumerated rightly, or refused with its line."""

import datetime
import os
import random
import secrets
import time
import uuid
from bisect import bisect
from random import random as early_random
from time import time as early_time

import gymnasium as gym
import numpy as np
import pytest
from numpy.random import default_rng, rand

from exactrl import MDP
from tests.mdp.readers.exploration.toys import Line, first_rewards


def shuffled(rng, items):
    rng.shuffle(items)
    return np.ravel(items) @ 10 ** np.arange(np.size(items))


def cascade(rng):
    u = rng.random()
    return 0 if u < 0.2 else 1 if u <= 0.5 else 2 if u < 0.9 else 3


DRAWS = [
    lambda rng: rng.random() < 0.3,
    cascade,
    lambda rng: (rng.random(1)[0] < 0.5) + (rng.random(1)[0] < 0.5),
    lambda rng: isinstance(u := rng.uniform(-2, 6), float) and u >= np.float64(0),
    lambda rng: (rng.random(3) < [0.1, 0.5, 1.0]) @ [1, 2, 4],
    lambda rng: np.argmax(np.cumsum([0.1, 0, 0.6, 0.3]) > rng.random()),
    lambda rng: np.searchsorted([0.25, 0.3], rng.random()),
    lambda rng: bisect([0.25, 0.3], rng.random()),
    lambda rng: rng.integers(3) + 10 * rng.integers(1, 2, endpoint=True),
    lambda rng: rng.integers([0, 1], [2, 4]) @ [1, 10],
    lambda rng: rng.choice(3, p=[0.5, 0, 0.5]) + rng.choice([10, 20, 20]),
    lambda rng: rng.choice(3, 2, replace=False, p=[0.7, 0.2, 0.1]) @ [1, 10],
    lambda rng: rng.choice([[1, 2], [3, 4]], axis=1) @ [1, 10],
    lambda rng: rng.binomial(3, 0.2) + 10 * rng.binomial(1, [0.5, 1.0]).sum(),
    lambda rng: rng.permutation(3) @ [1, 10, 100],
    lambda rng: shuffled(rng, [1, 2, 3]),
    lambda rng: shuffled(rng, np.array([[1, 2], [3, 4]])),
]


@pytest.mark.parametrize("draw", DRAWS)
def test_a_draw_has_the_distribution_of_numpy_s(draw):
    chances, rng, n = first_rewards(draw), np.random.default_rng(0), 2000
    values, counts = np.unique([float(draw(rng)) for _ in range(n)], return_counts=True)
    assert sorted(chances) == values.tolist()
    expected = np.array([chances[value] for value in values])
    assert (np.abs(counts / n - expected) <= 4 * np.sqrt(expected * (1 - expected) / n) + 1e-12).all()


def test_rare_outcomes_have_their_exact_chances():
    assert first_rewards(lambda rng: rng.random() < 1e-30)[1] == pytest.approx(1e-30, rel=1e-12, abs=0)
    assert first_rewards(cascade) == pytest.approx({0: 0.2, 1: 0.3, 2: 0.4, 3: 0.1}, abs=1e-15)


def test_probabilities_that_fall_short_of_one_by_rounding_add_no_outcome():
    assert sum([0.1] * 10) <= 1 and np.cumsum([0.1] * 10)[-1] < 1
    assert sorted(first_rewards(lambda rng: np.argmax(np.cumsum([0] + [0.1] * 10) > rng.random()))) == [*range(1, 11)]


def rejection(env):
    tries = 0
    while env.np_random.integers(3) == 1:
        tries += 1


def swallowed(env):
    try:
        return env.np_random.normal()
    except BaseException:
        return 0


KEPT = np.random.default_rng(0)
STRAYS = {
    "np_random.normal": lambda env: env.np_random.normal(),
    "* 2": lambda env: env.np_random.random() * 2 < 1,
    "np.floor": lambda env: np.floor(env.np_random.random()),
    "int(": lambda env: int(env.np_random.uniform(0, 3)),
    "< env.np_random.random()": lambda env: env.np_random.random() < env.np_random.random(),
    "integers(2**31)": lambda env: default_rng(env.np_random.integers(2**31)).random(),
    "tries += 1": rejection,
    "return env.np_random.normal()": swallowed,
    "random.random()": lambda env: random.random() < 1e-9,
    "early_random()": lambda env: early_random() < 1e-9,
    "np.random.rand()": lambda env: np.random.rand() < 1e-9,
    ": rand()": lambda env: rand() < 1e-9,
    "KEPT": lambda env: KEPT.random() < 1e-9,
    "action_space.sample()": lambda env: env.action_space.sample() > 5,
    "Discrete(3).sample()": lambda env: gym.spaces.Discrete(3).sample() > 5,
    "default_rng()": lambda env: default_rng().random() < 1e-9,
    "RandomState()": lambda env: np.random.RandomState().rand() < 1e-9,
    "random.Random()": lambda env: random.Random().random() < 1e-9,
    "secrets": lambda env: secrets.randbelow(10**9) == 0,
    "os.urandom": lambda env: os.urandom(8) == bytes(8),
    "uuid4": lambda env: uuid.uuid4().int == 0,
    "time.time()": lambda env: time.time() < 0,
    "early_time()": lambda env: early_time() < 0,
    "datetime.now()": lambda env: datetime.datetime.now().year < 0,
}


@pytest.mark.parametrize("line", STRAYS)
def test_a_stray_draw_in_a_state_that_no_run_reaches_is_refused_with_its_line(line):
    stray, before = STRAYS[line], (random.getstate(), np.random.get_state()[1].tolist(), KEPT.bit_generator.state)
    with pytest.raises(ValueError, match=r"test_draws\.py, line \d+") as refusal:
        MDP.from_gymnasium(Line(lambda env: env.x == 58 and stray(env), size=60))
    assert line in str(refusal.value)
    assert before == (random.getstate(), np.random.get_state()[1].tolist(), KEPT.bit_generator.state)


def test_a_generator_of_torch_s_that_seeds_itself_is_refused():
    torch = pytest.importorskip("torch")
    with pytest.raises(ValueError, match="seeded by the system"):
        MDP.from_gymnasium(Line(lambda env: env.x == 58 and torch.Generator().seed() == 0, size=60))


def test_a_drawn_array_may_be_kept_as_the_state():
    env = Line(lambda env: env.goal @ [1, 2], 2, lambda env: setattr(env, "goal", env.np_random.integers([2, 2])))
    assert np.count_nonzero(MDP.from_gymnasium(env).initial) == 4


def test_a_generator_that_is_seeded_by_the_state_is_no_randomness():
    mdp = MDP.from_gymnasium(Line(lambda env: default_rng(env.x).random(), size=3))
    assert mdp.rewards[0, 1] == default_rng(1).random()


def test_a_uniform_that_is_kept_is_refused_unless_it_is_ignored():
    env = Line(lambda env: setattr(env, "roll", env.np_random.random()))
    with pytest.raises(ValueError, match="kept in roll"):
        MDP.from_gymnasium(env)
    assert MDP.from_gymnasium(env, ignore=["roll"]).n_states == 5


@pytest.mark.parametrize("seeds", [None, [0, 1]])
def test_another_name_for_np_random_is_followed(seeds):
    env = Line(lambda env: env.rng.random() < 0.25, on_reset=lambda env: setattr(env, "rng", env.np_random))
    assert MDP.from_gymnasium(env, seeds=seeds).rewards[0, 0] == 0.25


class Reseeding(Line):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=7)


@pytest.mark.parametrize("seeds", [None, [0]])
def test_an_env_that_always_takes_the_same_seed_is_not_taken_as_random(seeds):
    with pytest.raises(ValueError, match="np_random"):
        MDP.from_gymnasium(Reseeding(lambda env: env.np_random.random() < 0.5), seeds=seeds)


class GlobalStart(Line):
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if self.seeds_it:
            np.random.seed(seed)
        self.x = int(np.random.rand() < 0.5)
        return self.x, {}


def test_seeds_allow_any_generator_that_they_seed_and_no_other():
    expected = np.mean([np.random.RandomState(seed).rand() < 0.5 for seed in range(5)])
    assert MDP.from_gymnasium(GlobalStart(seeds_it=True), seeds=range(5)).initial[1] == pytest.approx(expected)
    with pytest.raises(ValueError, match=r"np\.random\.rand\(\)"):
        MDP.from_gymnasium(GlobalStart(seeds_it=False), seeds=range(5))
