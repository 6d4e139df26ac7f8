import re
import subprocess
import sys
from pathlib import Path

import pytest

import exactrl
from exactrl.cli import demo, main
from exactrl.cli.options import parse_settings
from exactrl.experiments import Results
from exactrl.experiments.run.plan import make_plan
from exactrl.experiments.spec.study import Study

STUDY = """
timesteps = 300
seeds = [4, 5]
checkpoints = 3

[[envs]]
id = "ResetLock"
args = { n_actions = 2 }
grid = { horizon = [2] }

[[agents]]
name = "direct-pg"
grid = { lr = [0.5, 1] }

[[agents]]
name = "reset-npg"
timesteps = 600
seeds = [5, 4]
"""
FLAGS = (
    "ResetLock-v0 -a direct-pg -a reset-npg --set n_actions=2 --grid horizon=2 --grid direct-pg.lr=0.5,1 "
    "--set reset-npg.timesteps=6e2 --set reset-npg.seeds=5,4 --timesteps 300 --seeds 4,5 --checkpoints 3"
)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line):
        with pytest.raises(SystemExit) as ended:
            main(line.split())
        return ended.value.code, *capsys.readouterr()

    return run


def test_flags_a_file_and_python_describe_the_same_runs(run):
    status, table, _ = run(f"compare {FLAGS} -j 0")
    folder = Path("runs", "ResetLock")
    assert status == 0
    assert "policy regret" in table
    assert re.search(r"reset-npg +600 +2 ", table)
    assert f"exactrl compare {FLAGS}" in (folder / "report.html").read_text("utf-8")
    assert (folder / "curves.png").read_bytes().startswith(b"\x89PNG")
    by_flags = Results.load(folder).frame()

    Path("study.toml").write_text(STUDY)
    assert exactrl.compare("study.toml", out=folder, workers=0).frame().equals(by_flags)  # timings too: none ran again
    env = {"id": "ResetLock", "args": {"n_actions": 2}, "grid": {"horizon": [2]}}
    agents = [{"name": "direct-pg", "grid": {"lr": [0.5, 1]}}, {"name": "reset-npg", "timesteps": 600, "seeds": [5, 4]}]
    results = exactrl.compare(env, agents, timesteps=300, seeds=range(4, 6), checkpoints=3, out=folder, workers=0)
    assert results.frame().equals(by_flags)
    assert run(f"report {folder}")[:2] == (0, table)
    assert eval(results.manifest.command[:-1] + f"out={str(folder)!r})").frame().equals(by_flags)

    assert "slope in lr" in run(f"report {folder} --slopes steps --slopes lr")[1]
    assert all("slope in steps" in (folder / name).read_text("utf-8") for name in ("summary.md", "summary.tex"))
    assert run(f"plot {folder} -x episodes --log both --slopes -a direct-pg")[0] == 2  # that label has a grid's point
    assert run(f"plot {folder} -x lr --log both --slopes -a direct-pg")[0] == 0
    assert (folder / "plot.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("compare ResetLok -a direct-pg", "did you mean 'ResetLock'"),
        ("compare ResetLock", "name the agents"),
        ("compare -a ppo", "name an env"),
        ("compare ResetLock -a direct-pg --set horizon", "NAME=VALUE"),
        ("compare ResetLock -a direct-pg --set horizon=long", "horizon must be an integer"),
        ("compare ResetLock -a direct-pg --set direct.lr=1", "did you mean 'direct-pg'"),
        ("compare ResetLock -a no_such_module:Agent", "No module named 'no_such_module'"),
        ("compare ResetLock -a direct-pg --seeds many", "must be an integer"),
        ("compare ResetLock -a direct-pg -j 2 --scheduler tcp://127.0.0.1:1", "either workers or a scheduler"),
        ("compare missing.toml", "missing.toml"),
        ("compare study.toml -a ppo", "go in the file"),
        ("report nowhere", "holds no study"),
    ],
)
def test_a_mistake_is_one_line(line, message, run):
    status, output, errors = run(line)
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert message in errors
    assert not Path("runs").exists()


def test_settings_are_read_as_values():
    settings = ["a=1", "b=1e6", "c=.5", "d=None", "e=True", "f=[1, 2]", "g=index", r"h=C:\my=model.npz", "i={x=[]}"]
    expected = [1, 1e6, 0.5, None, True, [1, 2], "index", r"C:\my=model.npz", {"x": []}]
    assert list(parse_settings(settings).values()) == expected


def test_without_sb3_the_demo_has_our_agents_and_says_how_to_add_the_others(monkeypatch, capsys):
    monkeypatch.setattr(demo, "has_sb3", lambda: False)
    plan = make_plan(Study.read(demo.demo_study()), Path())
    assert "pip install" in capsys.readouterr().err
    papers = {"actor-critic", "direct-pg", "random-start-npg", "reset-npg"}
    assert {cell.agent for cell in plan.cells} == papers | {"compiled-ppo", "compiled-a2c"}
    assert {(cell.settings["timesteps"], len(cell.keys)) for cell in plan.cells} == {(10**6, 5)}


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "exactrl", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, encoding="utf-8", check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "compare" in done.stdout
    assert "gymnasium" in imported
    assert not imported & {"joblib", "matplotlib", "numba", "pandas", "pydantic", "scipy", "torch"}


def test_an_agent_is_found_by_its_file_and_set_by_its_short_name(run, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    Path("code").mkdir()
    Path("code", "my-tab.py").write_text(
        "class Tab:\n"
        "    def __init__(self, env): self.env, self.n = env, env.observation_space.n\n"
        "    def learn(self, steps):\n"
        "        while True: self.env.reset(), self.env.step(0)\n"
    )
    line = "compare RiverSwim -a code/my-tab.py:Tab --timesteps 20 --seeds 1 -j 0"
    monkeypatch.setattr("exactrl.cli.studies._publish", lambda *_: None)
    status, _, error = run(line)
    assert status == 2 and "observation=index" in error
    assert run(f"{line} --set Tab.observation=index")[0] == 0
    assert Results.load("runs/RiverSwim").groups[0].runs[0].settings["observation"] == "index"
    assert "could be for" in run(f"{line} -a other:Tab --set Tab.observation=index")[2]
