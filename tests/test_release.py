"""What worked in a release still works: the code of its manual runs, and its files have fixtures that tests open."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import exactrl
from exactrl.agents import saving
from exactrl.cli import main
from exactrl.experiments.run import store
from exactrl.experiments.run.plan import make_plan
from exactrl.experiments.spec.study import Study, read_toml
from exactrl.mdp.readers import files
from tests.manuals import ROOT, blocks_of, run_as_script

_, *SECTIONS = re.split(r"^## (.*)", (ROOT / "tests/data/manual-0.1.0.md").read_text("utf-8"), flags=re.MULTILINE)
PAGES = dict(zip(SECTIONS[::2], SECTIONS[1::2], strict=True))
CHANGELOG = (ROOT / "CHANGELOG.md").read_text("utf-8")
# The pages whose code no longer runs, each with the changelog's upgrade step.
BROKEN = {"docs/extending.md": "Rewrite an `Agent` subclass with `@exactrl.algorithm`"}
# The page leaves these imports to the reader.
PRELUDE = "from stable_baselines3 import PPO\n"
SMALL = ["--timesteps", "64", "--seeds", "1", "--checkpoints", "2", "--workers", "0"]


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def code_of(name):
    """With the blocks that the release did not test, whose long training is cut short."""
    code = "\n".join(blocks_of(PAGES[name], "python(?: notest)?"))
    code = code.replace("learn(50_000, callback", "learn(1, callback").replace('tensorboard_log="logs"', "n_steps=64")
    code = code.replace("seed=0).learn(4096)", "seed=0, n_steps=64).learn(64)")
    return (PRELUDE if name == "docs/environments.md" else "") + code


def run_command(arguments):
    with pytest.raises(SystemExit) as stop:
        main(arguments)
    assert not stop.value.code


@pytest.mark.parametrize("name", [name for name in PAGES if name not in BROKEN and code_of(name)])
def test_its_code_runs(name):
    names = run_as_script(code_of(name), "64")
    for test in [value for key, value in names.items() if key.startswith("test_")]:
        test()
    assert not getattr(names.get("results"), "failures", None)


@pytest.mark.parametrize("name", BROKEN)
def test_what_no_longer_runs_has_an_upgrade_step(name):
    with pytest.raises(ImportError):
        run_as_script(code_of(name))
    assert BROKEN[name] in CHANGELOG


def test_its_commands_run():
    Path("examples").mkdir()
    Path("examples/locks.toml").write_text(*blocks_of(PAGES["examples/locks.toml"], "toml"))
    lines = "".join(blocks_of("".join(PAGES.values()), "sh")).replace("\\\n", "").splitlines()
    assert len(lines) == 8
    for line in lines:
        _, *arguments = shlex.split(line, comments=True)
        run_command(arguments + (SMALL if arguments[0] == "compare" else []))


@pytest.mark.parametrize("name", [name for name in PAGES if blocks_of(PAGES[name], "toml")])
def test_its_study_files_describe_runs(name):
    Path("study.toml").write_text(*blocks_of(PAGES[name], "toml"))
    description, _ = read_toml(Path("study.toml"))
    assert make_plan(Study.read(description), Path()).jobs


def test_each_version_of_each_format_has_a_fixture():
    stored = set()
    for path in ROOT.glob("tests/*/data/**/*.npz"):
        with np.load(path) as archive:
            if "header" in archive:
                header = json.loads(archive["header"].item())
                stored.add((header["format"].removeprefix("exactrl "), header["version"]))
    written_by = {"model": files, "agent": saving, "run": store, "study": store}
    needed = {(kind, version + 1) for kind, module in written_by.items() for version in range(module.FORMAT_VERSION)}
    assert not needed - stored


def test_the_version_is_the_same_everywhere(capsys):
    run_command(["--version"])
    assert capsys.readouterr().out == f"exactrl {exactrl.__version__}\n"
    assert re.search(r"^## (.*)", CHANGELOG, re.MULTILINE)[1] == exactrl.__version__
    assert f"\nversion: {exactrl.__version__}\n" in (ROOT / "CITATION.cff").read_text("utf-8")
