"""Studies and commands that are given another package's id."""

import json
import sys

import gymnasium as gym
import pytest

import exactrl
from exactrl.cli.envs import solve_command
from exactrl.experiments.spec import foreign

MODULE = """
import gymnasium as gym

class Fog(gym.Env):
    observation_space, action_space = gym.spaces.Tuple([gym.spaces.Discrete(2)]), gym.spaces.Discrete(2)

    def __init__(self, size=3):
        self.size = size

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.t = 0
        return (0,), {}

    def step(self, action):
        self.x, self.t = self.x + action, self.t + 1
        done = self.x == self.size
        return (int(done),), done * (1 - self.t / 10), done, self.t >= 8, {}

gym.register("Fog-v0", Fog)
"""


@pytest.fixture(autouse=True)
def fog(tmp_path, monkeypatch):
    (tmp_path / "fog_env.py").write_text(MODULE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield
    sys.modules.pop("fog_env", None)
    gym.registry.pop("Fog-v0", None)


def test_solve_holds_a_step_count_and_says_so(capsys):
    solve_command("fog_env:Fog-v0", ["size=4", "gamma=0.5"], as_json=True)
    found = json.loads(capsys.readouterr().out)
    assert found["optimal_value"] == pytest.approx(0.9 * 0.5**3) and found["aliased"] and found["held"] == {"t": 0}
    assert "t is held at 0, so that its rewards differ" in found["notes"][0] and "look alike" in found["notes"][1]


def test_a_study_explores_once_and_notes_how(monkeypatch):
    calls, read_env = [], foreign.read_env
    monkeypatch.setattr(foreign, "read_env", lambda *arguments: calls.append(1) or read_env(*arguments))
    env = {"id": "fog_env:Fog-v0", "args": {"ignore": "t"}, "grid": {"gamma": [0.5, 0.9]}}
    agent = {"name": "q-learning", "args": {"compiled": False}}
    text = str(exactrl.compare([env], [agent], timesteps=50, seeds=2, checkpoints=2, workers=0))
    assert len(calls) == 1
    assert all(part in text for part in ("Fog-v0 (ignore=t, gamma=0.9)", "limit of 8 steps", "t is held", "look alike"))


@pytest.mark.parametrize(("name", "message"), [("Taxi", "did you mean 'Taxi-v4'"), ("fog_env:Mist-v0", "unknown env")])
def test_an_unknown_id_is_refused(name, message):
    with pytest.raises(ValueError, match=message):
        solve_command(name)
