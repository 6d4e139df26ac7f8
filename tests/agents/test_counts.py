"""The sparse counts against dense sums, and the draws of `PSRL` against NumPy's. All of it runs as plain Python."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import exactrl
from exactrl.agents import PSRL
from exactrl.agents.baselines.counts import COUNT, REWARD, Counts
from exactrl.agents.baselines.posterior import Dirichlet, NormalGamma, draw_gammas
from exactrl.agents.baselines.q_table import QTable
from tests.support import make


def table_of(n_states, n_actions, pool):
    transitions = np.full((n_states, n_actions, n_states), 1 / n_states)
    env = make("MDP", mdp=exactrl.MDP(transitions, np.ones((n_states, n_actions)), gamma=0.9))
    return QTable(PSRL(env, horizon=3).problem, (0, 1), pooled=pool)


@pytest.mark.parametrize("pool", [False, True])
def test_sums_are_those_over_the_steps_counted(pool):
    table, rng = table_of(12, 3, pool), np.random.default_rng(0)
    counts, values, centres = Counts(table), rng.random(13), rng.random(36)
    models, pairs = rng.integers(table.n_models, size=900), (36 * rng.random(900) ** 3).astype(int)
    rewards, outcomes = rng.random(900), rng.integers(13, size=900)
    for n, step in enumerate(zip(models, pairs, rewards, outcomes, strict=True), 1):
        counts.count(*step)
        if n not in (1, 20, 100, 900):
            continue
        for model in range(table.n_models):
            ranked, sums = counts.part(counts.pairs, model), np.empty(36)
            chosen = (pairs == ranked[:, None]) & (models == model) & (np.arange(900) < n)
            targets, tried = rewards + values[outcomes], chosen.any(axis=1)
            np.testing.assert_array_equal(counts.tried(model), (ranked[tried], chosen.sum(axis=1)[tried]))
            np.testing.assert_allclose(counts.target_sums(model, values), chosen @ targets)
            scatters = (chosen * (targets - centres[:, None]) ** 2).sum(axis=1)
            np.testing.assert_allclose(counts.target_scatters(model, centres), scatters)
            counts.outcome_sums(model, COUNT, values, sums)
            np.testing.assert_allclose(sums, chosen @ values[outcomes])


def test_gammas_of_mixed_shapes_have_their_distributions():
    shapes, n = np.array([0.5, 1, 1.5, 7, 1e9]), 30_000
    drawn, work = np.empty((2, n * len(shapes)))
    draw_gammas(np.tile(shapes, n), np.random.default_rng(0), drawn, work)
    uniforms = stats.gamma.cdf(drawn.reshape(n, -1), shapes)
    assert stats.kstest(uniforms, "uniform").pvalue.min() > 1e-3
    assert np.abs(np.corrcoef(uniforms.T) - np.eye(len(shapes))).max() < 4 / np.sqrt(n)


@pytest.mark.parametrize("rewards", [[], [0.4], [0.1, 0.9, 0.3, 0.3, 0.6]])
def test_mean_rewards_come_from_the_normal_gamma_posterior(rewards):
    n, rng, seen = 8000, np.random.default_rng(0), np.array(rewards)
    posterior = NormalGamma(n, weight=0.3, std=0.15)
    for pair in range(n):
        for reward in rewards:
            posterior.add(pair, reward)
    posterior.sample(rng)
    kappa = 0.3 + len(seen)
    mu = (0.3 + seen.sum()) / kappa
    precisions = rng.gamma((1 + len(seen)) / 2, 2 / (0.15**2 + seen @ seen + 0.3 - kappa * mu**2), 10 * n)
    assert stats.ks_2samp(posterior.drawn, rng.normal(mu, (kappa * precisions) ** -0.5).clip(0, 1)).pvalue > 1e-3


@pytest.mark.parametrize(("pool", "prior"), [(False, 0.5), (True, 0.5), (False, 2.5)])
def test_transitions_come_from_the_dirichlet_posterior(pool, prior):
    """The pairs of a state have all seen the same, so each of its actions is one more draw."""
    seen, n, rng = np.array([[0, 0, 0], [0, 1, 0], [4, 0, 2]]), 1500, np.random.default_rng(0)
    table = table_of(3, n, pool)
    counts, posterior = Counts(table), Dirichlet(table, prior)
    for pair in rng.permutation(3 * n):
        for outcome in np.repeat([1, 2, 3], seen[pair // n]):
            counts.count(0, pair, 0.0, outcome)
    posterior.sample(table, counts, 0, rng)
    assert bool(len(posterior.matrix)) == pool
    for values in (*np.eye(3), np.array([0.2, 0.5, 1])):
        means = np.zeros(3 * n)
        posterior.add_expectations(counts, 0, np.append(9.0, values), means)
        for ours, outcomes in zip(means.reshape(3, n), seen, strict=True):
            theirs = rng.dirichlet(prior / 3 + outcomes, 20 * n) @ values
            # Rounded, since the last 1e-6 of probability goes to one outcome.
            assert stats.ks_2samp(ours.round(4), theirs.round(4), method="asymp").pvalue > 1e-4


def test_a_file_of_version_1_gives_the_posterior_of_its_steps():
    """Its rewards have no noise, so its counts say what each step paid."""
    agent = PSRL.load(Path(__file__).parent / "data" / "psrl.npz")
    counts, replayed = agent.counts, NormalGamma(6, weight=0.3, std=0.15)
    for diagonal in counts.diagonals(0):
        for at, pair in enumerate(counts.pairs[: counts.lengths[diagonal]], counts.starts[diagonal]):
            for _ in range(int(counts.entries[COUNT, at])):
                replayed.add(pair, counts.entries[REWARD, at])
    assert counts.visits.sum() == counts.entries[COUNT].sum() == agent.num_timesteps
    for name in ("means", "weights", "shapes", "rates"):
        np.testing.assert_allclose(getattr(agent.rewards, name), getattr(replayed, name), rtol=1e-10)
