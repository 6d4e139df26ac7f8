"""How often an interval holds the true mean. The method was chosen on other distributions than these."""

import numpy as np
import pytest
from scipy import stats

from exactrl.experiments.report.statistics import estimate, estimate_regret, estimate_suboptimality
from exactrl.experiments.report.tables import summary_table

SEEDS, STUDIES = (3, 5, 10), 20_000


def coverage(found, truth):
    return np.mean((found.low <= truth) & (truth <= found.high))


def draws(distribution, seeds):
    return distribution.rvs((seeds, STUDIES), random_state=np.random.default_rng(seeds))


@pytest.mark.parametrize("seeds", SEEDS)
@pytest.mark.parametrize(
    "distribution", [stats.expon(), stats.lognorm(1), stats.lognorm(0.5), stats.lognorm(0.5, loc=100), stats.beta(5, 1)]
)
def test_skewed_measures_are_covered_and_have_no_negative_end(distribution, seeds):
    found = estimate(draws(distribution, seeds))
    assert coverage(found, distribution.mean()) >= 0.9
    assert found.low.min() >= 0


@pytest.mark.parametrize("seeds", [*SEEDS, 100])
@pytest.mark.parametrize("distribution", [stats.norm(), stats.norm(100, 15), stats.logistic(50)])
def test_symmetric_measures_get_little_more_than_students_interval(distribution, seeds):
    samples = draws(distribution, seeds)
    found, (low, high) = estimate(samples), stats.ttest_1samp(samples, 0).confidence_interval()
    assert 0.94 <= coverage(found, distribution.mean()) <= 0.975
    assert np.median((found.high - found.low) / (high - low)) < (1.25 if seeds < 100 else 1.01)


@pytest.mark.parametrize("seeds", SEEDS)
def test_a_lock_that_is_either_opened_or_not_is_covered_whatever_the_chance(seeds):
    for chance in (0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99):
        curves = np.column_stack([np.ones(seeds), draws(stats.bernoulli(chance), seeds)])
        assert coverage(estimate_suboptimality(curves), chance) >= 0.9


def test_runs_that_all_reach_the_optimum_get_wilsons_interval_but_not_at_their_start():
    _, low, high = estimate_suboptimality(np.tile([2.0, 0.0], (5, 1)))
    assert low.tolist() == [2, 0]
    assert high == pytest.approx([2, 2 * stats.binomtest(0, 5).proportion_ci(method="wilson").high])


def test_an_infinite_start_leaves_the_later_intervals_defined():
    curves = np.array([[np.inf, 1.0], [np.inf, 1.5], [np.inf, 2.0]])
    assert np.array(estimate_suboptimality(curves))[:, 1].tolist() == np.array(estimate(curves))[:, 1].tolist()


@pytest.mark.parametrize("env", ["RiverSwim", {"id": "RandomStartLock", "args": {"horizon": 4}}])
def test_a_real_agents_measures_are_covered(compare, env):
    measures = ["regret", "suboptimality"]
    curves = compare(env, "psrl", timesteps=600, seeds=150, checkpoints=1, measures=measures).groups[0].curves
    for seeds in SEEDS:
        rows = np.random.default_rng(0).integers(150, size=(seeds, STUDIES))
        regret, (start, end) = curves["regret"][:, -1], curves["suboptimality"].T
        assert coverage(estimate(regret[rows]), regret.mean()) >= 0.9
        assert coverage(estimate_suboptimality(np.column_stack([start[:seeds], end[rows]])), end.mean()) >= 0.9


@pytest.mark.parametrize("seeds", SEEDS)
@pytest.mark.parametrize("chance", [0.02, 0.1, 0.3])
def test_regret_allows_for_the_rare_run_that_opens_a_lock(seeds, chance):
    held = []
    for opened in draws(stats.bernoulli(chance), seeds).T[:300]:  # such a run loses 40 of its 100 episodes
        regret, left = np.outer(100 - 60 * opened, [0, 1]), np.column_stack([np.ones(seeds), 1 - opened])
        _, low, high = estimate_regret(regret, left)
        held.append(low[-1] <= 100 - 60 * chance <= high[-1])
    assert np.mean(held) >= 0.9


def test_regret_keeps_its_narrow_interval_once_the_runs_are_seen_to_learn(compare):
    regret, left = np.outer([40, 41, 42], [0, 0.9, 1]), np.array([[1, 0.1, 1], [1, 0.11, 1], [1, 0.12, 1]])
    assert np.array_equal(estimate_regret(regret, left), estimate(regret))
    row = compare({"id": "CombinationLock", "args": {"horizon": 12}}, "direct-pg", seeds=5).summary().iloc[0]
    assert row.regret_low == pytest.approx(row.regret * stats.binomtest(5, 5).proportion_ci(method="wilson").low)


def test_only_an_interval_that_allows_for_a_rare_run_says_so(compare):
    results = compare({"id": "CombinationLock", "args": {"horizon": 12}}, "direct-pg", seeds=5)
    table = summary_table(results.groups, ["regret", "suboptimality", "return", "entropy", "seconds"])
    (mark,) = (mark for note, mark in table.notes.items() if "rare run" in note and "More seeds" in note)
    assert [mark in value.marks for value in table.rows[0].values[2:]] == [True, True, True, False, False]
    assert "rare run" in results.summary().notes[0]
    assert "rare run" not in compare("RiverSwim", "psrl", timesteps=2000, seeds=5).to_text(measures="regret")
