"""A stored run is used again if, and only if, nothing that it loaded or read has changed."""

import functools
import importlib
import os
import shutil
import subprocess
import sys
import textwrap
import types
from pathlib import Path

import gymnasium as gym
import pytest

import exactrl
from exactrl.experiments import Results
from exactrl.experiments.run import store
from exactrl.experiments.run.provenance import late_imports

AGENT = """
import functools, glob, importlib, json, os, pathlib, sys, tempfile, warnings
import numpy as np
{top}

class Agent:
    steps_only_in_this_process = True

    def __init__(self, env, name=""):
        self.env = env

    def learn(self, steps):
{body}
        self.env.reset()
        for _ in range(steps):
            self.env.step(int(action))
"""
# One state, where action 0 costs 1 a step and action 1 nothing.
BANDIT = exactrl.MDP([[[1.0], [1.0]]], [[0.0, 1.0]], gamma=0.5)
STEPS = 10


class Folder:
    def __init__(self, path, compare, capsys, monkeypatch):
        self.path, self._compare, self._capsys, self._monkeypatch = path, compare, capsys, monkeypatch

    def write(self, files):
        """A name in capitals is an environment variable, and None removes a file or a variable."""
        for name, text in files.items():
            if name.isupper():
                self._monkeypatch.setenv(name, text or "")
                if text is None:
                    self._monkeypatch.delenv(name)
            elif text is None:
                (self.path / name).unlink(missing_ok=True)
            else:
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                (self.path / name).write_text(text)

    def agent(self, body, top=""):
        self.write({"own.py": AGENT.format(top=top, body=textwrap.indent(body, 8 * " "))})

    def restart(self):
        """Forget the user's code, as a new command has."""
        for name, module in list(sys.modules.items()):
            if name.startswith("own"):
                del sys.modules[name], module
        importlib.invalidate_caches()

    def run(self, agents="own:Agent", restart=True, **settings):
        """The action of each run, and the number of runs that had to be done."""
        if restart:
            self.restart()
        before = self.stored()
        self.results = self._compare(BANDIT, agents, timesteps=STEPS, checkpoints=1, out=self.path / "out", **settings)
        assert before.items() <= self.stored().items()
        self.notice = self._capsys.readouterr().err
        return actions_of(self.results), len(self.stored()) - len(before)

    def stored(self):
        return {path.name: path.read_bytes() for path in self.path.glob("out/runs/*")}


def actions_of(results):
    return [round(1 - cost / STEPS) for cost in results.frame().query("steps > 0")["gap_sum"]]


@pytest.fixture
def folder(tmp_path, compare, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield (folder := Folder(tmp_path, compare, capsys, monkeypatch))
    folder.restart()


def versions(template):
    return template.replace("@", "0"), template.replace("@", "1")


CODE, DATA, APPEARS = versions("ACTION = @"), versions("@"), (None, "")
CACHED = "import functools\n@functools.cache\ndef read():\n    return open('a.txt').read()"
OPTIONAL = "try:\n    import own_fast\n    action = 1\nexcept ImportError:\n    action = 0"
BY_PATH = """spec = importlib.util.spec_from_file_location("x", "x.py")
spec.loader.exec_module(x := importlib.util.module_from_spec(spec))
action = x.ACTION"""
BY_C = """libc, first = ctypes.CDLL(None), ctypes.create_string_buffer(1)
file = libc.open(os.fsencode(@), 0)
libc.read(file, first, 1), libc.close(file)
action = first.raw"""
# The top of the agent's module, the start of its `learn`, its files (a pair is before and after), and the reason.
CHANGES = {
    "folder without __init__": (
        "import own_lib.a",
        "action = own_lib.a.ACTION",
        {"own_lib/a.py": CODE},
        "agent's code",
    ),
    "modules that import each other": (
        "import own_a",
        "action = own_a.own_b.ACTION",
        {"own_a.py": "import own_b", "own_b.py": versions("import own_a\nACTION = @")},
        "agent's code",
    ),
    "read at import": ("A = open('a.txt').read()", "action = A", {"a.txt": DATA}, "agent's code"),
    "late import of an import": (
        "",
        "from own_a import ACTION as action",
        {"own_a.py": "from own_b import ACTION", "own_b.py": CODE},
        "module own_b",
    ),
    "import by name": ("", "action = importlib.import_module('own_l.m.a').ACTION", {"own_l/m/a.py": CODE}, "own_l.m.a"),
    "import by path": ("", BY_PATH, {"x.py": CODE}, "file"),
    "missing module": ("", OPTIONAL, {"own_fast.py": APPEARS}, "module own_fast"),
    "read at a late import": (
        "",
        "from own_a import action",
        {"own_a.py": "action = open('a.txt').read()", "a.txt": DATA},
        "file a.txt",
    ),
    "cache in a late import": ("", "import own_a\naction = own_a.read()", {"own_a.py": CACHED, "a.txt": DATA}, "a.txt"),
    "cache on the class": (
        "",
        "if not hasattr(Agent, 'a'):\n    Agent.a = open('a.txt').read()\naction = Agent.a",
        {"a.txt": DATA},
        "file a.txt",
    ),
    "read by NumPy": ("", "action = np.loadtxt('a.txt')", {"a.txt": DATA}, "file"),
    "beside the module": ("", "action = pathlib.Path(__file__).with_name('a').read_text()", {"a": DATA}, "file"),
    "missing file": (
        "",
        "try:\n    action = 1 + len(open('a').read())\nexcept OSError:\n    action = 0",
        {"a": APPEARS},
        "a",
    ),
    "read by compiled code": ("import ctypes", BY_C.replace("@", "'a.txt'"), {"a.txt": DATA}, "file a.txt"),
    "read by compiled code from a global path": (
        "import ctypes\nDATA = pathlib.Path(__file__).parent / 'd' / 'a.txt'",
        BY_C.replace("@", "DATA"),
        {"d/a.txt": DATA},
        "file",
    ),
    "read by a program": ("", "action = os.system('grep -q 0 a%d' % 1) > 0", {"a1": DATA}, "file a1"),
    "missing path": ("", "action = os.path.exists('flag')", {"flag": APPEARS}, "path flag"),
    "listing": ("", "action = len(glob.glob('d/*.txt'))", {"d/other": "", "d/a.txt": APPEARS}, "folder d"),
    "variable": (
        "from os import environ",
        "action = environ['OWN_ACTION']",
        {"OWN_ACTION": DATA},
        "variable OWN_ACTION",
    ),
    "missing variable": ("", "action = os.getenv('OWN_ACTION', 0)", {"OWN_ACTION": (None, "1")}, "variable OWN_ACTION"),
}


@pytest.mark.parametrize(("top", "body", "files", "reason"), CHANGES.values(), ids=CHANGES)
def test_what_a_run_used_counts_for_every_agent_and_seed(top, body, files, reason, folder):
    def version(number):
        folder.write({name: text if isinstance(text, str) else text[number] for name, text in files.items()})

    agents = {"name": "own:Agent", "grid": {"name": ["first", "second"]}}
    folder.agent(body, top)
    version(0)
    assert folder.run(agents) == ([0] * 4, 4)
    version(1)
    assert folder.run(agents) == ([1] * 4, 4)
    assert reason in folder.notice.partition("kept but not reused, because of a change in")[2]
    assert sorted(actions_of(Results.load("out", all_studies=True))) == [0] * 4 + [1] * 4
    version(0)
    assert folder.run(agents) == ([0] * 4, 0)
    assert (folder.notice, actions_of(Results.load("out"))) == ("", [0] * 4)


NOISE = """
os.makedirs("logs", exist_ok=True)
open("logs/log.txt", "a").write("a run")
count = pathlib.Path("logs/count")
count.write_text(str(1 + int(count.read_text() if count.exists() else 0)))
with tempfile.TemporaryDirectory() as scratch:
    np.save(scratch + "/q.npy", 1)
    action = np.load(scratch + "/q.npy")
if os.path.exists("/proc/uptime"):
    open("/proc/uptime").read()
os.environ["OWN_SET"] = str(os.getpid())
os.environ["OWN_SET"], os.getenv("OMP_NUM_THREADS")
import shutil, subprocess, traceback, own_a
subprocess.run([sys.executable, "-S", "-c", "import os; print(os.getpid(), file=open('pid', 'w'), flush=True)"])
open("pid").read()
shutil.get_terminal_size(), traceback.format_stack()
"""


@pytest.mark.parametrize("workers", [0, 1])
def test_outputs_comments_and_what_libraries_read_do_not_count(workers, folder):
    folder.agent(NOISE)
    folder.write({"own_a.py": "A = 1", "COLUMNS": "80", "OWN_SET": None})
    assert folder.run(workers=workers) == ([1, 1], 2)
    folder.agent(NOISE, top="# a remark\n\nUNUSED = 3")
    folder.write({"own_a.py": "# a remark\nA = (1)", "COLUMNS": "90", "OMP_NUM_THREADS": "3", "logs/log.txt": None})
    assert folder.run() == ([1, 1], 0)


def test_logs_may_be_deleted_and_other_files_added_to_the_project(folder):
    folder.agent(
        "os.makedirs('logs/own/0', exist_ok=True)\nos.path.exists('logs/own/0/a'), open('logs/own/0/a', 'a').close()\n"
        "importlib.invalidate_caches()\nfrom own_a import action"
    )
    folder.write({"own_a.py": "action = 1", "logs/own/0/a": ""})
    assert folder.run() == ([1, 1], 2)
    assert not [entry for entry in folder.results.groups[0].runs[0].inputs if entry.startswith(("folder", "path"))]
    shutil.rmtree("logs")
    folder.write({"plot.py": ""})
    assert folder.run() == ([1, 1], 0)


def test_a_copy_of_the_project_has_its_own_files_however_their_paths_are_written(folder, monkeypatch):
    folder.agent("action = pathlib.Path('a.txt').resolve().read_text()")
    folder.write({"a.txt": "0", "same/a.txt": "0", "edited/a.txt": "1", "elsewhere/b.txt": ""})
    assert folder.run() == ([0, 0], 2)
    for place, expected in [("same", ([0, 0], 0)), ("elsewhere", ([0, 0], 0)), ("edited", ([1, 1], 2))]:
        monkeypatch.chdir(folder.path / place)
        assert folder.run() == expected


def test_the_command_line_counts_for_an_agent_that_reads_it(folder, monkeypatch):
    folder.agent(
        "(parser := argparse.ArgumentParser()).add_argument('a')\naction = parser.parse_args().a", "import argparse"
    )
    for action, done in [(0, 2), (0, 0), (1, 2)]:
        monkeypatch.setattr(sys, "argv", ["script.py", str(action)])
        assert folder.run() == ([action] * 2, done)
    assert "the command line" in folder.notice


def test_one_agents_inputs_are_not_anothers(folder):
    folder.agent(
        "action = open(self.name).read()", top="def make(env, name):\n    a = Agent(env); a.name = name; return a"
    )
    agents = {"name": "own:make", "grid": {"name": ["a", "b"]}}
    folder.write({"a": "0", "b": "0"})
    assert folder.run(agents, workers=1) == ([0, 0, 0, 0], 4)
    folder.write({"a": "1"})
    assert folder.run(agents) == ([1, 1, 0, 0], 2)


def test_a_module_that_this_process_imported_before_an_edit_is_not_used(folder):
    folder.agent("import own_a\naction = own_a.read()")
    folder.write({"own_a.py": CACHED, "a.txt": "0"})
    module = importlib.import_module("own_a")
    module.read()
    assert folder.run(restart=False) == ([0, 0], 2)
    folder.write({"a.txt": "1"})
    assert folder.run(restart=False) == ([1, 1], 2)
    assert sys.modules["own_a"] is module
    assert type(os.environ) is os._Environ and os.stat in os.supports_fd


def test_an_upgraded_library_counts_and_so_does_what_it_has_cached(folder, monkeypatch):
    def install(version, text):
        info = {"METADATA": f"Name: other-name\nVersion: {version}\n", "RECORD": "own_lib/__init__.py,,\n"}
        folder.write({f"site-packages/other_name.dist-info/{name}": text for name, text in info.items()})
        folder.write({"site-packages/own_lib/__init__.py": text})
        late_imports.first_state.cache_clear()

    monkeypatch.setattr("exactrl.experiments.run.provenance.recording._held_by_libraries", {})
    monkeypatch.syspath_prepend(folder.path / "site-packages")
    agents = {"name": "own:Agent", "grid": {"name": ["first", "second"]}}
    folder.agent("import own_lib\naction = own_lib.read()")
    install("1.0", "def read(): return 1")
    assert [folder.run(agents), folder.run(agents)] == [([1] * 4, 4), ([1] * 4, 0)]
    install("1.1", CACHED)
    folder.write({"a.txt": "0"})
    assert folder.run(agents) == ([0] * 4, 4)
    assert "the library own_lib" in folder.notice
    folder.write({"a.txt": "1"})
    assert folder.run(agents) == ([1] * 4, 4)


def test_our_own_agents_are_run_again_under_another_numpy(compare, tmp_path, monkeypatch, capsys):
    compare("LevelledMDP", "direct-pg", out=tmp_path)
    monkeypatch.setitem(late_imports.inputs._STATES, "library", lambda name: "99")
    compare("LevelledMDP", "direct-pg", out=tmp_path)
    assert "the library numpy" in capsys.readouterr().err


def test_later_seeds_on_other_data_do_not_join_the_earlier_ones(folder):
    folder.agent("action = open('a').read()")
    folder.write({"a": "0"})
    folder.run(seeds=[0])
    folder.write({"a": "1"})
    folder.run(seeds=[1])
    assert len(Results.load("out", all_studies=True).groups) == 2


def test_a_command_with_other_inputs_that_finishes_first_keeps_its_run_and_gives_us_none(folder, monkeypatch):
    add = store.Store.add

    def after_another_command(self, key, run):
        monkeypatch.setattr(store.Store, "add", add)
        folder.write({"OWN_ACTION": "0"})
        assert folder.run(seeds=1) == ([0], 1)
        folder.write({"OWN_ACTION": "1"})
        return add(self, key, run)

    folder.agent("action = os.environ['OWN_ACTION']")
    folder.write({"OWN_ACTION": "1"})
    monkeypatch.setattr(store.Store, "add", after_another_command)
    assert folder.run(seeds=1) == ([1], 2)
    assert sorted(actions_of(Results.load("out", all_studies=True))) == [0, 1]


def test_agents_that_differ_in_any_way_share_no_run(folder):
    def make(env, action):
        agent = importlib.import_module("own").Agent(env)
        agent.action = isinstance(action, tuple) if isinstance(action, list | tuple) else action
        return agent

    folder.agent("action = self.action")
    named = [functools.update_wrapper(functools.partial(make, action=a), make, updated=()) for a in (0, 1)]
    entries = [{"name": name} for name in named] + [{"name": make, "args": {"action": a}} for a in ([1], (1,))]
    assert folder.run([entry | {"label": str(n)} for n, entry in enumerate(entries)], seeds=1) == ([0, 1, 0, 1], 4)


def test_a_notebooks_cell_may_be_run_again_and_moved(folder):
    def cell(name, top):
        source = AGENT.format(top=top, body="        SEEN.append(1)\n        action = pick()")
        exec(compile(source, name, "exec"), names := {"__name__": "__main__"})
        return names["Agent"]

    jitted = "import numba\nSEEN, A = [], {}\n@numba.njit\ndef pick(): return A"
    assert folder.run(cell("<cell 1>", jitted.format(0))) == ([0, 0], 2)
    assert folder.run(cell(str(Path("ipykernel", "7.py")), "\n\n" + jitted.format(0))) == ([0, 0], 0)
    assert folder.run(cell("<cell 3>", jitted.format(1))) == ([1, 1], 2)


def test_code_in_a_module_that_was_made_by_hand_counts(folder):
    for action, done in [(0, 2), (0, 0), (1, 2)]:
        sys.modules["own_made"] = module = types.ModuleType("own_made")
        exec(AGENT.format(top="", body=f"        action = {action}"), vars(module))
        assert folder.run(module.Agent, restart=False) == ([action] * 2, done)


ALGORITHM = """
import exactrl

ACTION = {action}

@exactrl.algorithm
class Agent:
    def __init__(self, problem):
        self.steps = 0

    def policy(self, state, out):
        out[ACTION] = 1.0

    def observe(self, step):
        self.steps += 1
"""


def test_an_algorithm_from_a_module_or_a_notebook_counts_by_its_code_and_not_by_its_cache(folder):
    def cell(action, name):
        exec(
            compile("\n" * len(name) + ALGORITHM.format(action=action), name, "exec"), names := {"__name__": "__main__"}
        )
        return names["Agent"]

    for action, top, done in [(0, "", 2), (0, "# a remark\n", 0), (1, "", 2)]:
        folder.write({"own.py": top + ALGORITHM.format(action=action)})
        assert folder.run() == ([action] * 2, done)
    assert all(entry.startswith("library") for entry in folder.results.groups[0].runs[0].inputs)

    used = cell(0, "<cell 1>")
    assert folder.run(used) == ([0, 0], 2)
    used(gym.make("ExactRL/MDP-v0", mdp=BANDIT), seed=0).learn(5)
    assert folder.run(used) == folder.run(cell(0, "<cell 10>")) == ([0, 0], 0)
    assert folder.run(cell(1, "<cell 11>")) == ([1, 1], 2)


def test_the_plotting_lines_of_a_script_do_not_count(folder):
    study = """
bandit = exactrl.MDP([[[1.0], [1.0]]], [[0.0, 1.0]], gamma=0.5)
results = exactrl.compare(bandit, Agent, timesteps=10, seeds=1, checkpoints=1, out="out", workers={workers})
"""
    for seed, (action, tail, stored) in enumerate([(0, "", 1), (0, "TITLE = 'a'\nprint(results)", 1), (1, "", 2)]):
        folder.write(
            {"script.py": seed * "\n" + ALGORITHM.format(action=action) + study.format(workers=int(not seed)) + tail}
        )
        subprocess.run([sys.executable, "script.py"], env=os.environ | {"PYTHONHASHSEED": str(seed)}, check=True)
        assert (actions_of(Results.load("out")), len(folder.stored())) == ([action], stored)
