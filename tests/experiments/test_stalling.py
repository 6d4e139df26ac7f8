"""In equal steps, an agent that stalls plays few episodes, and so has a small sum of losses."""

import pytest

import exactrl
from exactrl.experiments.report.page import _contests
from tests.support import Always

# Action 0 waits, action 1 ends the episode for 0.8, and action 2 ends it for 1.
CHOICE = exactrl.MDP([[[1, 0], [0, 1], [0, 1]], [[0, 1]] * 3], [[0, 0.8, 1], [0, 0, 0]], terminal=[1], gamma=0.99)
ENVS = [CHOICE.with_horizon(20), {"id": CHOICE, "args": {"max_episode_steps": 20}}]


AGENTS = [{"name": Always, "label": label, "args": {"action": it}} for it, label in enumerate(["waits", "acts"])]


@pytest.mark.parametrize("env", ENVS)
def test_unequal_episodes_are_shown_and_name_no_winner(compare, env):
    results = compare(env, AGENTS)
    waits, acts = (group.curves[group.measure_named("regret")][0, -1] for group in results.groups)
    assert waits < acts
    assert [line.split(" | ")[4] for line in results.to_markdown().splitlines()[:4]] == ["episodes", "--:", "10", "200"]
    for text in (str(results), results.to_latex(), results.to_csv(), results._repr_html_()):
        assert "one that stalls" in text
    assert "stalls" not in results.to_text(measures="suboptimality")
    with pytest.raises(ValueError, match="waits played 10 episodes and acts 200"):
        results.probability_of_beating("waits", "acts")
    assert results.probability_of_beating("waits", "acts", "suboptimality") == 0
    assert [contest["measure"] for contest in _contests(results.groups)] == ["suboptimality"]


def test_equal_episodes_and_fixed_lengths_need_no_warning(compare):
    quitter = {"name": Always, "label": "waits", "args": {"action": 0, "patience": 2}}
    by_episodes = compare(ENVS[0], AGENTS, timesteps=None, episodes=10)
    assert by_episodes.probability_of_beating("waits", "acts") == 0
    for results in (by_episodes, compare(["RiverSwim", "ContinuingRiverSwim"], [quitter, AGENTS[1]])):
        assert "stalls" not in str(results)


@pytest.mark.parametrize("env", ENVS)
def test_tuning_does_not_choose_the_point_that_stalls(compare, env):
    tuning = (
        compare(env, {"name": Always, "grid": {"action": [0, 1]}}, tune={"instance_seeds": 1}).groups[0].cell.tuning
    )
    assert tuning.chosen == 1 and tuning.scores[1] == pytest.approx(0.2)
    assert "unequal numbers of episodes" in tuning.note
