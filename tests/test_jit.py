"""Compiled code is cached, never stale, and needs no writable folder. Each run is a process of its own."""

import enum
import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from exactrl.agents import QLearning
from exactrl.jit import Compiled, kernel
from exactrl.jit.code import code_of
from exactrl.jit.layouts import Call, layout_of
from tests.support import make

CALLEE = "def answer():\n    return {}\n"
CALLER = "from exactrl.jit import kernel\nimport callee\n@kernel\ndef ask():\n    return callee.answer()\n"
ASK = "import caller; print(caller.ask())"
LEARNER = """
import gc, numpy as np
from exactrl.jit import Compiled
class Mine:
    def __init__(self): self.totals = np.zeros(1)
    def observe(self):
        self.totals = np.full(len(self.totals) + 1, self.totals[0] + WEIGHTS[0])
        if len(self.totals) == 11: print(self.totals[10:])
WEIGHTS, mine = np.array([{}]), Mine()
observe = Compiled(lambda mine: mine.observe(), (mine,))
observe()
gc.collect()
for _ in range(9): observe()
print(mine.totals[10])
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "caller.py").write_text(CALLER)
    (tmp_path / "callee.py").write_text(CALLEE.format(1))
    return tmp_path


def run(code, folder, cache="cache", **variables):
    variables = os.environ | {"NUMBA_CACHE_DIR": str(cache), "PYTHONDONTWRITEBYTECODE": "1"} | variables
    done = subprocess.run([sys.executable, "-c", code], cwd=folder, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip(), done.stderr.count("compiling")


def test_only_the_first_run_compiles_until_a_callee_changes_or_the_file_is_damaged(folder):
    assert [run(ASK, folder), run(ASK, folder)] == [("1", 1), ("1", 0)]
    (file,) = (folder / "cache").iterdir()
    whole = file.read_bytes()
    for damaged in (whole[: len(whole) // 2], whole[:2000] + bytes(200) + whole[2200:]):
        file.write_bytes(damaged)
        assert run(ASK, folder) == ("1", 1)
    (folder / "callee.py").write_text(CALLEE.format(2))
    assert run(ASK, folder) == ("2", 1)
    (folder / "callee.py").write_text("# a remark\n" + CALLEE.format(1))
    (folder / "caller.py").rename(folder / "moved.py")
    assert run("import moved; print(moved.ask())", folder) == ("1", 0)


def test_a_class_with_no_file_compiles_once_for_each_content(folder):
    assert [run(LEARNER.format(weight), folder) for weight in (2.0, 2.0, 3.0)] == [
        ("[20.]\n20.0", 1),
        ("[20.]\n20.0", 0),
        ("[30.]\n30.0", 1),
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="limits the size of files")
def test_works_with_nowhere_to_cache_and_with_a_full_disk(folder):
    assert run(ASK, folder, folder / "callee.py" / "cache") == ("1", 1)  # no folder can be made below a file
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500)); "
    assert run(limit + ASK, folder) == ("1", 1)
    assert not list((folder / "cache").iterdir())


def test_threads_may_be_the_first_to_compile_and_a_later_edit_is_not_cached_as_this_code(folder):
    code = f"""
import caller, concurrent.futures as futures
open("callee.py", "w").write({CALLEE.format(2)!r})
print(sum(futures.ThreadPoolExecutor(8).map(lambda _: caller.ask(), range(8))))
"""
    assert [run(code, folder), run(ASK, folder)] == [("8", 1), ("2", 1)]


def test_the_users_own_numba_code_is_left_alone(folder):
    """After code that came from the cache, and after code that was compiled."""
    code = """
import collections, caller, gymnasium as gym, numba
caller.ask()
Pair = collections.namedtuple("Pair", "draw pick")
made = {}
exec("def double(x): return 2 * x", made)  # it has no module, as the functions that SymPy makes
@numba.experimental.jitclass([("x", numba.float64)])
class Buffer:
    def __init__(self, x): self.x = x
print(Buffer(1.5).x, numba.njit(made["double"])(2), numba.njit(lambda pair: pair.draw)(Pair(7, 8)))
"""
    assert [run(code, folder) for _ in range(2)] == [("1.5 4 7", 1), ("1.5 4 7", 0)]


def test_without_numba_everything_gives_the_same_numbers(folder):
    code = """
import warnings, gymnasium as gym, exactrl
warnings.simplefilter("error")
for name in ("Garnet", "RandomStartLevelledMDP"):
    env, envs = gym.make(f"ExactRL/{name}-v0"), gym.make_vec(f"ExactRL/{name}-v0", 2)
    envs.reset(seed=0)
    agent = exactrl.agents.LinearActorCritic(env, seed=0).learn(200)
    print(round(exactrl.solve(exactrl.model_of(env)).value, 9), agent.weights.sum())
    print([envs.step([0, 1])[4]["state"].tolist() for _ in range(30)])
"""
    usual = os.environ.get("NUMBA_CACHE_DIR", "")
    assert run(code, folder, NUMBA_DISABLE_JIT="1") == (run(code, folder, usual)[0], 0)


class Dice:
    def __init__(self, seed):
        self.rng, self.table, self.row = np.random.default_rng(seed), np.arange(6.0).reshape(2, 3), np.zeros(3)

    def throw(self):
        self.row = self.table[1]
        return self.rng.random(), self.rng.standard_gamma(0.5), self.rng.standard_normal(), self.rng.integers(0, 6)


def throw(dice):
    return dice.throw()


def test_compiled_code_draws_from_an_objects_generator_and_its_views_outlive_their_owner():
    ours, plain = Dice(0), Dice(0)
    call, table = Compiled(throw, (ours,)), ours.table
    np.testing.assert_allclose(call(), plain.throw(), rtol=1e-15)
    assert ours.rng.random() == plain.rng.random()
    assert np.shares_memory(ours.row, table) and ours.row.base is not None
    call()
    references = sys.getrefcount(table)
    for _ in range(100):
        call()
    assert sys.getrefcount(table) == references


SHIFT = 0


@kernel
def careless(a, b, chosen, power, rng):
    a += b
    return a[chosen].sum() + 2**power + rng.integers(0, power + SHIFT)


def test_a_users_code_gives_what_numpy_does_or_raises():
    rng, every = np.random.default_rng(0), np.ones(3, bool)
    a = np.arange(4.0)
    assert careless(a[1:], a[:-1], every, 1, rng) == 1 + 3 + 5 + 2
    assert careless(np.zeros(3), np.ones(1), every, 1, rng) == 3 + 2
    for length, chosen, power, cause in [
        (2, every, 1, "does not fit"),
        (3, every[:2], 1, "another length"),
        (3, every, -1, "power of integers"),
        (3, every, 63, "power of integers"),
        (3, every, 0, "low < high"),
    ]:
        with pytest.raises((ValueError, IndexError), match=cause):
            careless(np.zeros(3), np.ones(length), chosen, power, rng)


@kernel
def shifted(a, at):
    return a[at] + SHIFT


def test_a_users_kernel_is_checked_and_current_when_python_calls_it(monkeypatch):
    assert shifted(np.ones(1), 0) == 1
    with pytest.raises(IndexError):
        shifted(np.ones(1), 1)
    monkeypatch.setitem(globals(), "SHIFT", 2)
    assert shifted(np.ones(1), 0) == 3


def test_the_members_of_an_enum_are_part_of_the_code():
    def digest(value):
        kind = enum.IntEnum("Kind", {"FIRST": value})
        return code_of(lambda: kind.FIRST).digest

    assert digest(1) == digest(1) != digest(2)


@pytest.mark.parametrize("edit", ["code", "class", "object"])
def test_a_method_that_is_replaced_is_noticed(edit, monkeypatch):
    dice = Dice(0)
    call = Call(throw, (dice,), None)
    assert call.is_current()
    if edit == "code":
        monkeypatch.setattr(Dice.throw, "__code__", throw.__code__)
    else:
        monkeypatch.setattr(Dice if edit == "class" else dice, "throw", throw)
    assert not call.is_current()


def test_an_object_may_be_held_twice_unless_it_is_assigned_to():
    def read(holder):
        return holder.inner.shared.count + holder.shared.count + holder.inner.outer

    def write(holder):
        holder.inner.shared.count = holder.shared.count

    shared = SimpleNamespace(count=0)
    holder = SimpleNamespace(inner=SimpleNamespace(shared=shared), shared=shared)
    holder.inner.outer = holder
    reading, writing = (layout_of(holder, code_of(function)) for function in (read, write))
    assert list(reading.fields["inner"].fields) == ["shared"] and list(reading.fields["inner"].refused) == ["outer"]
    assert writing.fields["shared"].variables == {"count"} and list(writing.fields["inner"].refused) == ["shared"]


def test_compiled_code_can_read_what_a_problem_works_out():
    def read(problem):
        return problem.reward_unit, problem.levels.live_states

    layout = layout_of(QLearning(make("RiverSwim")).problem, code_of(read))
    assert "reward_unit" in layout.fields and "live_states" in layout.fields["levels"].fields
