"""Rendering, and `plot_mdp`."""

import sys
from unittest import mock

import gymnasium as gym
import matplotlib.pyplot as plt
import numpy as np
import pytest
from gymnasium.error import ResetNeeded

import exactrl
from exactrl.envs.pictures.arrows import Arrows
from exactrl.envs.pictures.diagram import Diagram
from exactrl.envs.pictures.layout import caption, state_labels
from exactrl.envs.registry import IDS
from tests.support import make

LAKE = exactrl.MDP.from_gymnasium(gym.make("FrozenLake-v1"), gamma=0.99)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def model(name, **arguments):
    return exactrl.model_of(make(name, **arguments))


def test_text_shows_a_grid_world_as_its_grid():
    env = gym.make("ExactRL/MDP-v0", mdp=LAKE, render_mode="ansi")
    env.reset(options={"state": 6})
    assert env.render() == "state 6\n. . . .\n. # @ #\n. . . #\n# . . #\n"


def test_text_shows_levels_from_left_to_right():
    env = gym.make("ExactRL/CombinationLock-v0", horizon=3, render_mode="ansi")
    env.reset(options={"state": 4})
    assert env.render() == "state 4, level 2 of 3\n. . . #\n  . @ #\n"


@pytest.mark.parametrize(("name", "arguments"), [("DeepSea", {"size": 250}), ("ContinuingLock", {"length": 30_000})])
def test_a_large_model_gives_small_frames_that_follow_the_state(name, arguments):
    mdp = model(name, **arguments)
    text, image = (gym.make("ExactRL/MDP-v0", mdp=mdp, render_mode=mode) for mode in ("ansi", "rgb_array"))
    for state in (0, 12_345, mdp.n_states - 2):
        assert text.frame(state).count("@") == 1 and len(text.frame(state)) < 2000
        frame = image.frame(state).astype(int)
        assert max(frame.shape) <= 800 and (frame[..., 0] - frame[..., 2] > 100).any()


@pytest.mark.parametrize("name", [name for name in IDS if name not in ("MDP", "Blackjack")])  # whose games are short
def test_frames_are_collected_and_differ_as_the_states_do(name):
    env = gym.make(f"ExactRL/{name}-v0", render_mode="rgb_array_list")
    states = [env.reset(seed=0, options={"state": 0})[1]["state"], *(env.step(a)[4]["state"] for a in (0, 1, 1, 1))]
    frames = env.render()
    assert len(frames) == 5 and frames[0].dtype == np.uint8 and np.mod(frames[0].shape, 16).tolist() == [0, 0, 3]
    assert len({frame[32:].tobytes() for frame in frames}) == len(set(states)) > 1


def test_a_video_gets_a_frame_for_each_state(tmp_path, monkeypatch):
    """Gymnasium's own wrapper, with a stand-in for its encoder, which would hold back the version of Pillow."""
    encoder = mock.MagicMock()
    for module in ("moviepy", "moviepy.video", "moviepy.video.io", "moviepy.video.io.ImageSequenceClip"):
        monkeypatch.setitem(sys.modules, module, encoder)
    env = gym.make("ExactRL/DeepSea-v0", size=3, render_mode="rgb_array")
    video = gym.wrappers.RecordVideo(env, str(tmp_path / "videos"))
    states = [video.reset()[1]["state"], *(video.step(0)[4]["state"] for _ in range(3))]
    video.close()
    (frames,), options = encoder.ImageSequenceClip.call_args
    np.testing.assert_array_equal(frames, [env.unwrapped.frame(state) for state in states])
    assert len({frame.tobytes() for frame in frames}) == options["fps"] == 4
    assert frames[0].dtype == np.uint8 and frames[0].shape[2] == 3
    assert frames[0].shape[0] % 2 == frames[0].shape[1] % 2 == 0  # as H.264 needs


def test_rendering_needs_a_mode_and_an_episode():
    with pytest.warns(UserWarning, match="render_mode"):
        assert gym.make("ExactRL/DeepSea-v0").render() is None
    with pytest.raises(ResetNeeded):
        gym.make("ExactRL/DeepSea-v0", render_mode="ansi").render()


def test_arrows_are_the_policys_chain():
    P, R = LAKE.to_dense()
    policy = np.random.default_rng(0).dirichlet(np.ones(4), 16)
    arrows, chain = Arrows.under(LAKE, policy), np.zeros((16, 16))
    chain[arrows.sources, arrows.targets] = arrows.probabilities
    np.testing.assert_allclose(chain, np.einsum("sa,sat->st", policy, P) * ~LAKE.terminal[:, None])
    np.testing.assert_allclose(
        np.bincount(arrows.sources, arrows.probabilities * arrows.rewards, 16), (policy * R).sum(1)
    )


def test_a_plot_bears_the_values_and_the_actions():
    mdp = model("ContinuingLock", length=2, gamma=0.5)
    ax = exactrl.plot_mdp(mdp)
    assert ax.get_title() == "The optimal policy: value 0.6667"
    assert [text.get_text() for text in ax.texts] == ["0.667", "1.33", "s0", "s1", "+1"]
    assert [text.get_text() for text in ax.get_legend().texts] == ["action 0", "action 1"]

    _, given = plt.subplots()
    assert exactrl.plot_mdp(mdp, [[0.5, 0.5]] * 2, ax=given) is given
    assert given.get_title() == "The policy: value 0.2"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "build",
    [
        lambda: exactrl.MDP([[[1]]], [[0]], gamma=0),
        lambda: model("CombinationLock", horizon=1),
        lambda: model("Garnet", n_states=40, n_actions=30),
        lambda: model("Garnet", n_states=300),
        lambda: model("LevelledLinearMDP", n_states=5, dim=2),
        lambda: exactrl.MDP([[[1, 0]], [[0, 1]]], [[0], [0]], gamma=0.5, initial=[0.5, 0.5]),
    ],
)
def test_odd_models_can_be_drawn(build):
    canvas = exactrl.plot_mdp(build()).figure.canvas
    canvas.draw()
    assert len(np.unique(canvas.buffer_rgba())) > 50


def test_a_value_that_is_undefined_spoils_no_other():
    # State 1 is never reached, and never ends under this policy.
    mdp = exactrl.MDP(
        [[[0, 0, 1]] * 2, [[0, 1, 0], [0, 0, 1]], [[0, 0, 1]] * 2], [[3, 3], [-1, -1], [0, 0]], terminal=[2]
    )
    ax = exactrl.plot_mdp(mdp, [[1, 0]] * 3)
    assert [text.get_text() for text in ax.texts[:3]] == ["3", "-inf", "0"]
    assert len(np.unique(ax.collections[0].get_facecolors()[[0, 2]], axis=0)) == 2


def test_what_cannot_be_plotted_is_refused_without_leaving_a_figure():
    with pytest.raises(TypeError, match="model_of"):
        exactrl.plot_mdp(gym.make("ExactRL/Garnet-v0"))
    with pytest.raises(ValueError, match="1000 states"):
        exactrl.plot_mdp(model("Garnet", n_states=1001))
    with pytest.raises(ValueError, match="policy"):
        exactrl.plot_mdp(LAKE, np.ones((16, 4)))
    assert not plt.get_fignums()


def test_a_grid_world_is_drawn_as_its_map_with_arrows_and_values():
    env = make("GridWorld", layout="4x3", render_mode="ansi")
    env.reset(options={"state": 4})
    assert env.render() == "state 4: (1, 0)\n. . . G\n@ # . H\nS . . .\n"
    ax = exactrl.plot_mdp(exactrl.model_of(env))
    written = {tuple(np.round(text.get_position())): text.get_text() for text in reversed(ax.texts)}
    assert (written[0, -2], written[3, 0], written[3, -1], len(written)) == ("0.705", "G", "H", 11)
    arrows = ax.collections[-1]
    headings = {
        tuple(np.round(tail)): tuple(np.sign(uv)) for tail, *uv in zip(arrows.XY, arrows.U, arrows.V, strict=True)
    }
    assert (headings[0, -2], headings[0, 0], headings[3, -2], len(headings)) == ((0, 1), (1, 0), (-1, 0), 9)


def test_pictures_show_names_as_text_and_only_available_actions():
    P = np.eye(3)[[[1, 2], [0, 2], [2, 2]]]
    names = {"state_names": ["$a^$", "b\nc", "done"], "action_names": ["_$x^$", "go"]}
    mdp = exactrl.MDP(P, [[1, -np.inf], [-np.inf, 2], [0, 0]], terminal=[2], **names)
    ax = exactrl.plot_mdp(mdp, [0, 1, 0])
    ax.figure.canvas.draw()
    assert [text.get_text() for text in ax.texts[:6]] == ["3", "2", "0", "$a^$", "b c", "done"]
    assert [text.get_text() for text in ax.get_legend().texts] == ["_$x^$", "go"]
    assert Diagram(mdp).arrows.targets.tolist() == [1, 2]
    env = gym.make("ExactRL/MDP-v0", mdp=mdp.with_horizon(2), render_mode="rgb_array")
    assert env.frame(0).any() and caption(env.mdp, 1) == "state 1: b c, level 1 of 2"


def test_states_are_labelled_by_short_observations():
    mdp, number = exactrl.MDP([[[0, 1]], [[1, 0]]], [[0], [1]], gamma=0.5), gym.spaces.Discrete(9)
    short = mdp.with_observations([{"a": 3, "b": 4}, {"a": 5, "b": 0}], gym.spaces.Dict(a=number, b=number))
    assert state_labels(short) == ["3,4", "5,0"]
    assert state_labels(mdp.with_observations(np.eye(2, 20), gym.spaces.Box(0, 1, (20,)))) == ["s0", "s1"]
