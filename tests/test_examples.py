"""The examples run as scripts, from another folder."""

import functools
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import exactrl
from tests.manuals import run_as_script

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Gives the lines that an example prints."""

    def run(name, *arguments):
        run_as_script((EXAMPLES / name).read_text(encoding="utf-8"), *arguments)
        return capsys.readouterr().out.splitlines()

    monkeypatch.chdir(tmp_path)
    return run


def test_new_agent(run, tmp_path):
    run("new_agent.py", "200")
    table = (tmp_path / "regret.tex").read_text()
    assert [table.count(agent) for agent in ("QLearning", "ppo", "psrl")] == [2, 2, 2]
    assert (tmp_path / "regret.png").exists()


def test_training_loop(tmp_path):
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", EXAMPLES / "test_training_loop.py"]
    assert "1 passed" in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout


@pytest.mark.parametrize(
    ("right", "wrong", "bug"),
    [
        ('info["final_obs"][index]', "shown[index]", "reset-observation"),
        ("gamma * ~terminated", "gamma", "bootstrap-through-termination"),
    ],
)
def test_a_broken_line_of_the_training_loop_is_named(right, wrong, bug):
    source, example = (EXAMPLES / "test_training_loop.py").read_text(), {}
    assert source.count(right) == 1
    exec(source.replace(right, wrong), example)
    with pytest.raises(AssertionError, match=f"^bugs: {bug} "):
        example["test_the_loop"]()


def test_own_env(run):
    optimal, learnt = (float(line.split()[-1]) for line in run("own_env.py"))
    assert 0.95 * optimal < learnt <= optimal


def test_own_mdp(run, tmp_path):
    optimal, learnt = (line.split()[2].rstrip(",") for line in run("own_mdp.py"))
    assert float(learnt) == pytest.approx(float(optimal), abs=0.01)
    assert (tmp_path / "own_mdp.png").exists()


def test_own_algorithm(run):
    speed, value, *table = run("own_algorithm.py", "300000")
    assert "(compiled: " in speed and 2 < float(value.split()[4].rstrip(",")) < 3.398
    assert [sum(agent in line for line in table[:8]) for agent in ("MyQ (lr=", "q-learning", "psrl")] == [2, 1, 1]


def test_a_small_version_of_the_paper(tmp_path, monkeypatch):
    for name in ("paper.py", "own_algorithm.py"):
        shutil.copy(EXAMPLES / name, tmp_path)
    study = re.sub(r"(episodes|timesteps) = [\d_]+", r"\1 = 20", (EXAMPLES / "paper.toml").read_text())
    (tmp_path / "paper.toml").write_text(re.sub(r"\[([\d.]+, [\d.]+), [\d., ]+\]", r"[\1]", study))  # two of each list
    small = {"instance_seeds": 2, "seeds": 1, "checkpoints": 4, "tune": {"instance_seeds": 1}, "workers": 0}
    monkeypatch.setattr(exactrl, "compare", functools.partial(exactrl.compare, **small))
    monkeypatch.chdir(tmp_path)
    results = runpy.run_path(str(tmp_path / "paper.py"))["results"]
    assert not results.failures and len(list(tmp_path.glob("paper/*.pdf"))) == 5
    table = (tmp_path / "paper" / "regret.tex").read_text()
    assert all(
        f"\n{agent} & 20 " in table for agent in ("MyQ", "Random-start NPG", "Reset NPG", "UCBVI", "PSRL", "PPO")
    )
    assert "slope in horizon" in table and "on other instances" in table
