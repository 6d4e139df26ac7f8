"""State is found wherever it is kept, and states that differ are never merged."""

import collections
import copy
import dataclasses
import functools
import itertools
import pickle
import sys
import types
import warnings

import gymnasium as gym
import numpy as np
import pytest

from exactrl import MDP, solve
from tests.mdp.readers.exploration.toys import Line, setting, uniform_value

GLOBAL = 0
SIZE, FAR = 40, 37


@dataclasses.dataclass(slots=True)
class Slotted:
    value: int = 0


class Shared:
    value = 0


def in_closure():
    value = 0

    def put(env, new):
        nonlocal value
        value = new

    return (lambda env: value), put


def put_global(env, new):
    global GLOBAL
    GLOBAL = new


def in_item(container, key):
    return (lambda env: container[key]), (lambda env, new: container.__setitem__(key, new))


def in_attribute(owner):
    return (lambda env: owner.value), (lambda env, new: setattr(owner, "value", new))


def in_view():
    whole = np.zeros(4)
    part = whole[2:]
    return (lambda env: whole[2]), (lambda env, new: part.fill(new))


def in_key(kind=str):
    keyed = {kind(0): None}
    return (lambda env: int(*keyed)), (lambda env, new: (keyed.clear(), keyed.update({kind(new): None})))


def between_lists():
    piles = [[None], []]
    return (lambda env: len(piles[1])), (lambda env, new: piles[new] or piles[new].append(piles[1 - new].pop()))


def as_marker():
    markers = object(), object()
    return (lambda env: vars(env).get("side") is markers[1]), (lambda env, new: setattr(env, "side", markers[new]))


PLACES = {
    "closure": in_closure,
    "global": lambda: ((lambda env: GLOBAL), put_global),
    "class": lambda: in_attribute(Shared),
    "slot": lambda: in_attribute(Slotted()),
    "list": lambda: in_item([0], 0),
    "deque": lambda: in_item(collections.deque([0]), 0),
    "bytes": lambda: in_item(bytearray(1), 0),
    "large array": lambda: in_item(np.zeros(10**4), 77),
    "view": in_view,
    "key": in_key,
    "number key": lambda: in_key(int),
    "lists": between_lists,
    "marker": as_marker,
    "new attribute": lambda: (
        (lambda env: hasattr(env, "on")),
        lambda env, new: setattr(env, "on", 1) if new else vars(env).pop("on", 0),
    ),
}


def switch(get, put):
    """A far cell turns a switch on, and the cell before it pays for that and turns it off."""

    def hook(env):
        if env.x == FAR:
            put(env, 1)
        elif env.x == FAR - 2 and get(env):
            put(env, 0)
            return 5

    return Line(hook, SIZE, lambda env: get(env) and put(env, 0))


def switch_model():
    def step(state, action):
        x, on = max(state[0] + (1 if action else -1), 0), state[1]
        paid = x == FAR - 2 and on
        yield 1, (x, x == FAR or (on and not paid)), 5 * paid + (x == SIZE - 1), x == SIZE - 1

    return MDP.from_function(step, (0, False), [0, 1], gamma=0.99)


@pytest.mark.parametrize("place", PLACES)
def test_what_looks_constant_until_a_late_state_is_state(place):
    get, put = PLACES[place]()
    env = switch(get, put)
    mdp = MDP.from_gymnasium(env, 0.99)
    assert solve(mdp).value == pytest.approx(solve(switch_model()).value, rel=1e-9) and mdp.aliased
    assert not get(env)


def test_two_names_for_one_list_differ_from_two_equal_lists():
    def hook(env):
        if env.x == 1:
            env.b = env.a
        env.a[0] = int(env.x == 0)
        paid, env.a[0] = env.b[0], 0
        return paid

    mdp = MDP.from_gymnasium(Line(hook, 3, setting(a=lambda: [0], b=lambda: [0])), 0.5)
    assert sorted(mdp.rewards[mdp.observed.rows == 0, 0]) == [0, 1]


@pytest.mark.parametrize("make", [lambda: itertools.cycle([0, 1]), lambda: (i % 2 for i in itertools.count())])
@pytest.mark.parametrize("at_reset", [False, True])
def test_an_iterator_is_refused_by_name(make, at_reset):
    env = Line(lambda env: env.x == FAR and next(env.wind), SIZE, setting(wind=make) if at_reset else None, wind=make())
    with pytest.raises(ValueError, match=r"wind holds a (cycle|generator)"):
        MDP.from_gymnasium(env)
    assert next(env.wind) == 0


def test_the_env_goes_on_as_if_it_had_not_been_explored():
    env = gym.wrappers.RecordEpisodeStatistics(gym.make("Taxi-v4", fickle_passenger=True, is_rainy=True))
    env.reset(seed=3)
    env.step(1)
    twin = copy.deepcopy(env)
    with pytest.raises(ValueError, match="more than 400 states"):
        MDP.from_gymnasium(env, max_states=400)
    assert str(env) == str(twin)
    assert [env.step(i % 4)[:4] for i in range(199)] == [twin.step(i % 4)[:4] for i in range(199)]


def test_ctrl_c_stops_it_and_leaves_the_env_as_it_was():
    env = Line(interrupt, log=[])
    before = pickle.dumps(env)
    with pytest.raises(KeyboardInterrupt):
        MDP.from_gymnasium(env)
    assert pickle.dumps(env) == before


def interrupt(env):
    env.log.append(env.x)
    if env.x == 3:
        raise KeyboardInterrupt


def counting(effect, size=5):
    def hook(env):
        env.t += 1
        return effect(env)

    return Line(hook, size, setting(t=0))


def truncating(env):
    env.truncated = env.t >= 30


def test_a_count_that_only_truncates_is_a_time_limit():
    mdp = MDP.from_gymnasium(counting(truncating))
    assert (mdp.n_states, mdp.held, mdp.aliased) == (5, {"t": 0}, False)


def test_a_count_that_terminates_is_state():
    env = counting(lambda env: setattr(env, "ended", env.t >= 6))
    mdp = MDP.from_gymnasium(env)
    assert uniform_value(mdp) == pytest.approx(uniform_value(MDP.from_gymnasium(Line()).with_horizon(6)))
    with pytest.raises(ValueError, match=r"ignore merges .* with t=5 than it does with t=0"):
        MDP.from_gymnasium(env, ignore=["t"])


def test_a_count_on_which_rewards_depend_is_held_only_when_asked():
    env = counting(lambda env: truncating(env) or (env.t == 28 and env.x == 2))
    with pytest.raises(ValueError, match=r"pays 1 rather than 0 when t=27.*ignore=\['t'\]"):
        MDP.from_gymnasium(env)
    with pytest.warns(UserWarning, match="pays at t=0"):
        assert MDP.from_gymnasium(env, ignore="t").held == {"t": 0}


def test_a_count_that_changes_a_late_chance_is_never_held():
    def slip(env):
        truncating(env)
        env.x *= env.np_random.random() >= (0.11 if env.t > 25 else 0.1)

    for ignore in ([], ["t"]):
        with pytest.raises(ValueError, match="other states"):
            MDP.from_gymnasium(counting(slip), ignore=ignore)


def test_a_count_that_is_never_read_is_left_out():
    assert MDP.from_gymnasium(counting(lambda env: 0)).held == {"t": 0}


@pytest.mark.parametrize("when", [lambda t: t == 10**6, lambda t: t > 40 and t - 5 >= 900, lambda t: t % 700 == 699])
def test_a_count_that_matters_late_in_one_far_state_is_never_held(when):
    def trap(env):
        env.ended = env.x == FAR and when(env.t)

    for merging in ({"ignore": "t"}, {"state": lambda env: env.x}):
        with pytest.raises(ValueError, match="merges states"):
            MDP.from_gymnasium(counting(trap, SIZE), **merging)


def test_another_held_number_is_tried_where_the_env_compares_it():
    def bump(env):
        env.bumps += env.x == 0
        return env.bumps > 10**5

    with pytest.raises(ValueError, match=r"ignore merges .* bumps=10000"):
        MDP.from_gymnasium(Line(bump, on_reset=setting(bumps=0)), ignore="bumps")


def test_a_switch_that_is_out_of_sight_shows_when_the_steps_are_repeated(monkeypatch):
    monkeypatch.setattr(np, "switch", 0, raising=False)
    with pytest.raises(ValueError, match="cannot be seen"):
        MDP.from_gymnasium(switch(lambda env: np.switch, lambda env, new: setattr(np, "switch", new)))


def keyed(env):
    env.key |= env.x == 3
    return env.key and env.x == 0


@pytest.mark.parametrize("merging", [{"ignore": ["key"]}, {"state": lambda env: env.x}])
def test_merging_states_that_pay_differently_is_refused_with_an_example(merging):
    with pytest.raises(ValueError, match=r"merges states.* pays 1 rather than 0 when key=True replaces key=False"):
        MDP.from_gymnasium(Line(keyed, on_reset=setting(key=False)), **merging)


@pytest.mark.parametrize("merging", [{"ignore": ["log"]}, {"state": lambda env: np.array([env.x])}])
def test_a_growing_log_is_named_and_can_be_left_out(merging, monkeypatch):
    monkeypatch.setattr("exactrl.mdp.readers.exploration.validation.audit.CHECKS_OF_MERGING", 200)
    env = Line(lambda env: env.log.append(env.x), on_reset=lambda env: env.log.clear(), log=[])
    with pytest.raises(ValueError, match="log keeps taking new values"):
        MDP.from_gymnasium(env, max_states=300)
    with warnings.catch_warnings(action="error"):
        assert MDP.from_gymnasium(env, **merging).n_states == 5


def test_what_an_episode_leaves_behind_must_not_matter():
    def remember(env):
        env.won |= env.x == SIZE - 1
        return env.matters and env.won and env.x == 1

    assert MDP.from_gymnasium(Line(remember, SIZE, won=False, matters=False)).n_states == SIZE
    with pytest.raises(ValueError, match="won is False in one and True in another"):
        MDP.from_gymnasium(Line(remember, SIZE, won=False, matters=True))
    counted = Line(on_reset=lambda env: setattr(env, "episodes", env.episodes + 1), episodes=0)
    with pytest.raises(ValueError, match=r"ignore=\['episodes'\]"):
        MDP.from_gymnasium(counted)


def test_a_reset_that_only_seldom_keeps_something_is_refused():
    def move_goal(env):
        if env.np_random.random() < 0.999:
            env.goal = int(env.np_random.integers(2))

    with pytest.raises(ValueError, match="reset does not forget"):
        MDP.from_gymnasium(Line(lambda env: env.x == env.goal, on_reset=move_goal, goal=0))


def test_a_held_count_that_reset_reads_is_refused():
    def count(env):
        env.total += 1

    env = Line(count, on_reset=lambda env: setattr(env, "x", int(env.total > 10**5)), total=0)
    with pytest.raises(ValueError, match="start otherwise after total=100001"):
        MDP.from_gymnasium(env, ignore="total")
    with pytest.raises(ValueError, match="total keeps taking new values"):
        MDP.from_gymnasium(env, max_states=200)


@pytest.mark.parametrize("merging", [{"ignore": "level"}, {"state": lambda env: env.x}])
@pytest.mark.parametrize("bonus", [lambda env: env.level > 0.5, lambda env: env.level // 7])
def test_a_level_that_each_reset_raises_cannot_be_left_out(merging, bonus):
    env = Line(bonus, on_reset=lambda env: setattr(env, "level", env.level + 1e-4), level=0.0)
    with pytest.raises(ValueError, match="merges states"):
        MDP.from_gymnasium(env, **merging)


def test_a_rare_large_reward_counts_in_full():
    mdp = MDP.from_gymnasium(Line(lambda env: 1e18 * (env.np_random.random() < 1e-18)))
    assert mdp.rewards[0, 0] == pytest.approx(1)


def test_a_file_may_be_read_but_not_written(tmp_path):
    (file := tmp_path / "switch").write_text("0")
    assert MDP.from_gymnasium(Line(lambda env: int(file.read_text()))).n_states == 5
    with pytest.raises(ValueError, match=r"write_text.* the file .*switch is written"):
        MDP.from_gymnasium(switch(lambda env: int(file.read_text()), lambda env, new: file.write_text(str(new))))
    assert file.read_text() == "0"


def test_state_in_the_globals_of_a_small_installed_package_is_seen(monkeypatch):
    library = types.ModuleType("switchboard")
    library.__file__ = "site-packages/switchboard.py"
    exec("on = 0\ndef get(env): return on\ndef put(env, new):\n global on\n on = new", vars(library))
    monkeypatch.setitem(sys.modules, "switchboard", library)
    mdp = MDP.from_gymnasium(switch(library.get, library.put), 0.99)
    assert solve(mdp).value == pytest.approx(solve(switch_model()).value, rel=1e-9)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"ignore": ["sizes"]}, "did you mean 'size'"),
        ({"ignore": [1]}, "names of attributes"),
        ({"seeds": 3}, "list of seeds"),
        ({"seeds": []}, "number of seeds"),
        ({"state": "x"}, "function of the env"),
        ({"initial": 0}, "pass seeds"),
        ({"max_states": 0}, "max_states"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        MDP.from_gymnasium(Line(), **arguments)


@pytest.mark.parametrize("merging", [{"ignore": ["key", "log"]}, {"state": lambda env: env.x}])
def test_a_log_that_is_left_out_does_not_hide_a_far_key(merging, monkeypatch):
    def hook(env):
        env.log.append(env.x)
        env.key |= env.x == FAR
        env.truncated = len(env.log) > 100
        return env.key and env.x == 10

    monkeypatch.setattr("exactrl.mdp.readers.exploration.validation.audit.CHECKS_OF_MERGING", 1000)
    with pytest.raises(ValueError, match=r"merges states.* pays 1 rather than 0 when .*key=True"):
        MDP.from_gymnasium(Line(hook, SIZE, setting(key=False, log=list)), **merging)


def totalling():
    def hook(env):
        env.t, env.total, env.truncated = env.t + 1, env.total + env.x, env.t >= 99

    return Line(hook, 3, setting(t=0, total=0))


def test_a_running_total_is_named_early(monkeypatch):
    monkeypatch.setattr("exactrl.mdp.readers.exploration.size_limits.LEAST_EARLY", 10)
    with pytest.raises(ValueError, match=r"\(1\d\d so far, with only 3 observations.*ignore=\['total'\]"):
        MDP.from_gymnasium(totalling(), max_states=5000)


def winning(env):
    env.t, env.total = env.t + 1, env.total + env.x * env.np_random.choice([0.5, 7.25, 31.5])


@pytest.mark.parametrize("hook", [winning, lambda env: env.total.append(env.x)])
def test_what_grows_is_named_early_without_a_time_limit(hook, monkeypatch):
    monkeypatch.setattr("exactrl.mdp.readers.exploration.size_limits.LEAST_EARLY", 100)
    monkeypatch.setattr("exactrl.mdp.readers.exploration.counters._LONG_WALK", 50)
    with pytest.raises(ValueError, match=r"no end \(10\d so far.*ignore=\[.*'total'"):
        MDP.from_gymnasium(Line(hook, 3, setting(t=0, total=0.0 if hook is winning else list)), max_states=5000)


@pytest.mark.parametrize("bound", ["time", "clip"])
def test_a_hidden_total_that_is_bounded_is_explored(bound, monkeypatch):
    def hook(env):
        winning(env)
        if bound == "clip":
            env.t, env.total = 0, min(env.total, 40)
        env.ended = env.t >= 9
        return env.total * (env.x == 2)

    monkeypatch.setattr("exactrl.mdp.readers.exploration.size_limits.LEAST_EARLY", 100)
    assert MDP.from_gymnasium(Line(hook, 3, setting(t=0, total=0.0)), max_states=5000).n_states > 100


def test_a_count_is_left_out_beside_what_the_user_holds(monkeypatch):
    monkeypatch.setattr("exactrl.mdp.readers.exploration.validation.audit.CHECKS_OF_MERGING", 200)
    mdp = MDP.from_gymnasium(totalling(), 0.5, ignore=["total"], max_states=10)
    assert solve(mdp).value == pytest.approx(0.5) and mdp.held == {"t": 0, "total": 0}


def test_a_draw_that_is_cached_is_refused():
    with pytest.raises(ValueError, match="<lambda> keeps its draws in a cache"):
        MDP.from_gymnasium(Line(functools.cache(lambda env: env.np_random.integers(2))))
