import codecs
import sys
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest

import exactrl
from exactrl.agents import DirectPG
from exactrl.experiments.run.plan import make_plan
from exactrl.experiments.run.workers import local
from exactrl.experiments.spec.budgets import Budget
from exactrl.experiments.spec.study import Study, read_toml
from exactrl.sb3 import algorithms

EXAMPLES = Path(__file__).parents[2] / "examples"
GOOD = {"envs": "LevelledMDP", "agents": "direct-pg"}
needs_sb3 = pytest.mark.skipif(not algorithms.has_sb3(), reason="needs the sb3 extra")


def plan_of(**description):
    return make_plan(Study.read(GOOD | description), Path())


def broken_factory(env):
    return {}["oops"]


def a2c(env, **settings):
    return algorithms.algorithm_class("a2c")("MlpPolicy", env, **settings)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"seed": 3}, "unknown key 'seed': did you mean 'seeds'"),
        ({"envs": "CombinatonLock-v0"}, "did you mean 'CombinationLock'"),
        ({"envs": {"id": "RiverSwim", "horizon": 3}}, r"envs\[0\].*arguments go inside args"),
        ({"envs": {"id": "RiverSwim", "args": {"horizn": 3}}}, "did you mean 'horizon'"),
        ({"envs": {"id": "RiverSwim", "grid": {"horizon": [3, 0]}}}, r"RiverSwim \(horizon=0\): horizon must be"),
        ({"envs": {"id": "RiverSwim", "grid": {"horizon": 3}}}, "a grid takes a list"),
        ({"envs": {"id": "RiverSwim", "args": {"horizon": 3}, "grid": {"horizon": [4]}}}, "both args and grid"),
        ({"envs": {"args": {}}}, r"envs\[0\].id: this key is missing"),
        ({"envs": gym.make("FrozenLake-v1")}, "expected an env's id"),
        ({"envs": ["RiverSwim", "RiverSwim"]}, "two envs are both called"),
        ({"envs": []}, "envs: List should have at least 1 item"),
        ({"agents": "PPO2"}, "did you mean 'ppo'"),
        ({"agents": 3}, "expected an agent's name"),
        ({"agents": "my agents:Mine"}, "expected module:factory"),
        ({"agents": "absent.py:Mine"}, "there is no file"),
        ({"agents": "json:lods"}, "did you mean 'loads'"),
        ({"agents": lambda env: None}, "no method learn"),
        ({"agents": broken_factory}, r"KeyError: 'oops' \(.*test_description.py, line"),
        ({"agents": lambda env: len(3)}, r"has no len\(\) \(.*test_description.py, line"),
        ({"agents": lambda env, budget: DirectPG(env, 0, budget)}, "must take `seed` and `budget`"),
        ({"agents": lambda policy, env: None}, "give a factory"),
        ({"agents": lambda env, rng=np.random.default_rng(0): None}, "every run would draw the same"),  # noqa: B008
        ({"agents": ["direct-pg", "direct-pg"]}, "two agents are both called"),
        ({"agents": {"name": "direct-pg", "args": {"phase_episode": 3}}}, "did you mean 'phase_episodes'"),
        ({"agents": {"name": "direct-pg", "args": {"seed": 3}}}, "give seeds instead"),
        ({"agents": {"name": "direct-pg", "grid": {"lr": [1, -1]}}}, r"direct-pg \(lr=-1\) cannot run"),
        ({"agents": {"name": "direct-pg", "envs": ["LeveledMDP"]}}, "did you mean 'LevelledMDP'"),
        ({"agents": "random-start-npg"}, "cannot run on LevelledMDP.*RandomStart"),
        ({"agents": "reset-npg", "skip_unfit": True}, "fits none of its envs.*ResetAnywhere"),
        ({"seeds": 0}, "the number of seeds must be"),
        ({"seeds": [1, 1]}, "listed twice"),
        ({"seeds": True}, "must be an integer"),
        ({"seeds": 10**6, "instance_seeds": 10**6}, "the number of runs must be"),
        ({"timesteps": 10.5}, "timesteps: a budget must be an integer"),
        ({"measures": ["policy regret"]}, "did you mean 'policy_regret'"),
        pytest.param({"agents": a2c}, "default gamma of 0.99, but the model's is 1.0", marks=needs_sb3),
        pytest.param({"agents": lambda env: SimpleNamespace(learn=id, model=a2c(env))}, "gamma", marks=needs_sb3),
        pytest.param({"agents": lambda env: a2c(env, seed=7)}, "every run would have the seed 7", marks=needs_sb3),
        pytest.param({"agents": {"name": "ppo", "args": {"n_step": 8}}}, "did you mean 'n_steps'", marks=needs_sb3),
        pytest.param(
            {"agents": {"name": "a2c", "args": {"policy_kwargs": {"netarch": []}}}}, "'net_arch'", marks=needs_sb3
        ),
    ],
)
def test_a_mistake_is_named_before_anything_runs(mistake, message, compare, tmp_path):
    with pytest.raises(ValueError, match=message):
        compare(**GOOD | mistake, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@needs_sb3
def test_another_gamma_may_be_chosen_and_a_count_may_be_written_as_a_float():
    agents = [{"name": a2c, "args": {"gamma": 0.99}}, {"name": "dqn", "args": {"buffer_size": 1e3}}]
    assert len(plan_of(agents=agents, seeds=1).jobs) == 2


def test_a_module_is_the_one_beside_the_study_file_or_an_error(tmp_path, monkeypatch):
    for folder in (tmp_path, tmp_path / "first", tmp_path / "second"):
        folder.mkdir(exist_ok=True)
        (folder / "twin.py").write_text(f"def make(env):\n    raise ValueError('made in {folder.name}')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [place for place in sys.path if place])
    study = Study.read(GOOD | {"agents": "twin:make"})
    with pytest.raises(ValueError, match="made in first"):
        make_plan(study, Path("first"))
    with pytest.raises(ValueError, match=r"Python takes twin from .*first.*, not from second"):
        make_plan(study, Path("second"))
    del sys.modules["twin"]


def test_without_sb3_its_agents_give_the_install_line(monkeypatch):
    monkeypatch.setattr(algorithms, "has_sb3", lambda: False)
    with pytest.raises(ImportError, match=r"pip install .*\[sb3\]"):
        plan_of(agents="ppo")


def test_grids_budgets_seeds_and_restrictions_multiply_out():
    plan = plan_of(
        envs=[{"id": "ResetLock", "label": "lock", "args": {"n_actions": 2}, "grid": {"horizon": [3, 4]}}, "RiverSwim"],
        agents=[
            {"name": "direct-pg", "grid": {"lr": [0.1, 1]}, "envs": "RiverSwim-v0"},
            {"name": "reset-npg", "timesteps": [1e3, 2e6], "seeds": [7]},
        ],
        timesteps=1000,
        seeds=3,
        instance_seeds=2,
        skip_unfit=True,
    )
    assert [(cell.env, cell.agent, len(cell.keys)) for cell in plan.cells] == [
        ("lock (horizon=3)", "reset-npg", 2),
        ("lock (horizon=3)", "reset-npg, 2M steps", 2),
        ("lock (horizon=4)", "reset-npg", 2),
        ("lock (horizon=4)", "reset-npg, 2M steps", 2),
        ("RiverSwim", "direct-pg (lr=0.1)", 6),
        ("RiverSwim", "direct-pg (lr=1)", 6),
    ]
    assert len(plan.jobs) == 20
    assert len({job.settings["agent_seed"] for job in plan.jobs.values() if job.settings["agent"] == "direct-pg"}) == 6
    assert {(skip["env"], skip["family"]) for skip in plan.skipped} == {("RiverSwim", "reset-npg")}


@pytest.mark.parametrize("budget", [1, 2, 7, 1000, 10**9])
@pytest.mark.parametrize("checkpoints", [1, 2, 30, [5, 10**10]])
def test_checkpoints_rise_from_zero_to_the_budget(checkpoints, budget):
    steps = Budget(budget, "steps").checkpoints(checkpoints)
    assert (steps[0], steps[-1], steps) == (0, budget, sorted(set(steps)))
    if isinstance(checkpoints, int) and budget >= 1000:
        assert len(steps) == checkpoints + 1


@pytest.mark.parametrize("name", ["locks.toml", pytest.param("sb3.toml", marks=needs_sb3)])
def test_the_examples_are_valid_also_as_windows_saves_them(name, tmp_path):
    description, text = read_toml(EXAMPLES / name)
    assert plan_of(**description).jobs
    (tmp_path / name).write_bytes(codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode())
    assert read_toml(tmp_path / name)[0] == description


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("seeds = 1".encode("utf-16"), "save it again as UTF-8"),
        (b"seeds = ", "not valid TOML"),
        (b"", "envs: this key"),
    ],
)
def test_a_bad_file_is_refused(content, message, compare, tmp_path):
    (tmp_path / "study.toml").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        compare(tmp_path / "study.toml")


def test_a_small_study_of_our_own_agents_starts_a_worker_only_if_it_lasts(compare, monkeypatch):
    sent = []

    def in_processes(jobs, *_):
        sent.append(len(jobs := list(jobs)))
        yield from local.run_here(jobs)

    monkeypatch.setattr(local, "run_in_processes", in_processes)
    for seconds, settings in [(1e9, {}), (-1, {}), (1e9, {"timeout": 9}), (1e9, {"measures": first_row})]:
        monkeypatch.setattr(local, "STARTING_SECONDS", seconds)
        assert compare("RiverSwim", "psrl", workers=None, seeds=3, **settings).summary()["runs"].tolist() == [3]
    assert sent == [0, 2, 3, 3]


def first_row(mdp, policy):
    return policy[0, 0]


def test_labels_round_a_computed_float_and_frames_do_not(compare):
    results = compare("RiverSwim", {"name": "direct-pg", "grid": {"lr": [0.123456789, 1 / 3]}}, seeds=1)
    assert results.agents == ["direct-pg (lr=0.123456789)", "direct-pg (lr=0.333333)"]
    assert results.summary()["lr"].tolist() == [0.123456789, 1 / 3]


def test_our_wrapper_inside_a_function_is_told_to_stand_alone_on_a_foreign_env(compare):
    with pytest.raises(ValueError, match="by itself"):
        compare({"id": "FrozenLake-v1", "wrappers": lambda env: exactrl.RandomStart(env)}, "q-learning")
