"""The optimistic agents against their papers, written out in dense NumPy and fed the same episodes."""

import numpy as np
import pytest
from scipy import stats

import exactrl
from exactrl.agents import LSVIUCB, PSRL, UCBVI, OptimisticQ
from exactrl.jit import Compiled
from exactrl.rollouts import stack
from tests.support import Tape, make

H, S, A, K, DELTA = 4, 3, 2, 150, 0.05
T = K * H


@pytest.fixture(autouse=True)
def levels_pool_under_a_tape(monkeypatch):
    monkeypatch.setattr(stack, "_TIMELESS", {Tape})


def stationary_env(**arguments):
    """The papers' setting: S states at each of H steps, with rewards in [0, 1]."""
    rng = np.random.default_rng(0)
    mdp = exactrl.MDP(rng.dirichlet(np.ones(S), (S, A)), rng.random((S, A)), gamma=0.9, initial=np.full(S, 1 / S))
    return Tape(make("MDP", mdp=mdp, observation="index", **arguments))


def episodes_of(tape):
    keys = "observation", "action", "reward", "next_observation"
    return [[tuple(step[key] for key in keys) for step in episode] for episode in tape.episodes if episode]


def ucbvi(episodes, bonus, scale, L):
    Q, V = np.full((H, S, A), float(H)), np.zeros((H + 1, S))
    N, R, arrivals = np.zeros((S, A, S)), np.zeros((S, A)), np.zeros((H + 1, S))
    for episode in episodes:
        for h, (x, a, r, y) in enumerate(episode):
            N[x, a, y] += 1
            arrivals[h + 1, y] += 1
            R[x, a] = r
        for h in reversed(range(H)):
            for x, a in zip(*N.sum(axis=2).nonzero(), strict=True):
                n = N[x, a].sum()
                P = N[x, a] / n
                b = 7 * H * L / np.sqrt(n)
                if bonus == "bernstein":
                    variance = P @ (V[h + 1] - P @ V[h + 1]) ** 2
                    with np.errstate(divide="ignore"):
                        rest = P @ np.minimum(100**2 * H**3 * S**2 * A * L**2 / arrivals[h + 1], H**2)
                    b = np.sqrt(8 * L * variance / n) + 14 * H * L / (3 * n) + np.sqrt(8 * rest / n)
                Q[h, x, a] = min(Q[h, x, a], H, R[x, a] + P @ V[h + 1] + scale * b)
            V[h] = Q[h].max(axis=1)
    return Q


@pytest.mark.parametrize("bonus", ["hoeffding", "bernstein"])
def test_ucbvi_is_algorithm_2(bonus):
    env = stationary_env()
    agent = UCBVI(env, 0, horizon=H, schedule="paper", bonus=bonus, bonus_scale=0.005).learn(T)
    expected = ucbvi(episodes_of(env), bonus, 0.005, np.log(5 * S * A * T / DELTA))
    assert expected.max() < H
    np.testing.assert_allclose(agent.q_values, expected, rtol=1e-12)


def test_bernstein_bonus_falls_with_the_arrivals():
    """With the paper's L that takes billions of episodes."""
    env = stationary_env()
    agent = UCBVI(env, 0, T, horizon=H, schedule="paper", bonus_scale=0.1)
    agent.algorithm.hyperparameters = agent.hyperparameters._replace(log_term=0.005)
    np.testing.assert_allclose(agent.learn(T).q_values, ucbvi(episodes_of(env), "bernstein", 0.1, 0.005), rtol=1e-12)


def test_optimistic_q_is_algorithm_1():
    env, c, iota = stationary_env(), 0.05, np.log(S * A * T / DELTA)
    agent = OptimisticQ(env, 0, horizon=H, schedule="paper", bonus_scale=c).learn(T)
    Q, V, N = np.full((H, S, A), float(H)), np.full((H + 1, S), float(H)), np.zeros((H, S, A))
    V[H] = 0
    for episode in episodes_of(env):
        for h, (x, a, r, y) in enumerate(episode):
            assert Q[h, x, a] >= Q[h, x].max() - 1e-12
            t = N[h, x, a] = N[h, x, a] + 1
            alpha = (H + 1) / (H + t)
            Q[h, x, a] = (1 - alpha) * Q[h, x, a] + alpha * (r + V[h + 1, y] + c * np.sqrt(H**3 * iota / t))
            V[h, x] = min(H, Q[h, x].max())
    np.testing.assert_allclose(agent.q_values, Q, rtol=1e-12)


def lsvi_ucb(episodes, phi, c):
    """Each level's Q, as a function of the observation. `phi` gives a state's features."""
    d = A * len(phi(episodes[0][0][0]))
    beta = c * d * H * np.sqrt(np.log(2 * d * T / DELTA))
    Q = {H: lambda x: np.zeros(A)}
    for h in reversed(range(H)):
        steps = [episode[h] for episode in episodes]
        Phi = np.array([np.kron(np.eye(A)[a], phi(x)) for x, a, _, _ in steps])
        inverse = np.linalg.inv(Phi.T @ Phi + np.eye(d))
        w = inverse @ Phi.T @ [r + Q[h + 1](y).max() for _, _, r, y in steps]

        def q(x, w=w, inverse=inverse):
            pairs = np.kron(np.eye(A), phi(x))
            return np.minimum(pairs @ w + beta * np.sqrt(np.diag(pairs @ inverse @ pairs.T)), H)

        Q[h] = q
    return Q


def test_lsvi_ucb_is_algorithm_1_on_one_hot_features():
    env = stationary_env()
    agent = LSVIUCB(env, 0, horizon=H, schedule="paper", bonus_scale=0.02).learn(T)
    Q = lsvi_ucb(episodes_of(env), lambda x: np.eye(S)[x], 0.02)
    np.testing.assert_allclose(agent.q_values, [[Q[h](x) for x in range(S)] for h in range(H)], rtol=1e-10)


def test_lsvi_ucb_is_algorithm_1_on_dense_features():
    env = Tape(make("LevelledLinearMDP", n_states=7, dim=3, n_actions=A, horizon=H))
    agent, mdp = LSVIUCB(env, 0, schedule="paper", bonus_scale=0.02).learn(T), env.unwrapped.mdp
    longest = np.linalg.norm(mdp.features, axis=1).max()
    Q = lsvi_ucb(episodes_of(env), lambda x: np.append(x[:3], 1.0) / longest, 0.02)
    expected = np.array([Q[h](x) for h, x in zip(mdp.levels, mdp.features, strict=True)])
    assert expected.max() < H
    np.testing.assert_allclose(agent.q_values, expected, rtol=1e-10)


def default_bonus(variance, n, peak, estimate):
    """As the manual states it."""
    L = 0.2 * np.log(max(T, 10_000))
    return np.sqrt(2 * L * variance / n) + L * np.maximum(peak - estimate, 0) / n


def backward_induction(episodes, optimistic_value):
    """The steps of all levels are pooled, and values are bounded by the steps left."""
    xs, actions, rewards, ys = map(np.array, zip(*(step for episode in episodes for step in episode), strict=True))
    Q = np.zeros((H + 1, S, A))
    for h in reversed(range(H)):
        V = Q[h + 1].max(axis=1)
        for x, a in np.ndindex(S, A):
            targets = (rewards + V[ys])[(xs == x) & (actions == a)]
            Q[h, x, a] = min(optimistic_value(targets, 1 + V.max(), H - h), H - h)
    assert (Q[0] < H).all()
    return Q[:H]


@pytest.mark.parametrize("bonus", ["hoeffding", "bernstein"])
def test_default_ucbvi_adds_the_default_bonus_to_the_mean_target(bonus):
    def value(targets, peak, _):
        variance = targets.var() if bonus == "bernstein" else 1 / 4
        return targets.mean() + 0.8 * default_bonus(variance, len(targets), peak, targets.mean())

    env = stationary_env(reward_noise="bernoulli")
    agent = UCBVI(env, 0, horizon=H, bonus=bonus, bonus_scale=0.8).learn(T)
    np.testing.assert_allclose(agent.q_values, backward_induction(episodes_of(env), value), rtol=1e-12)


def test_default_lsvi_ucb_on_one_hot_features_is_a_mean_that_is_pulled_to_the_steps_left():
    def value(targets, peak, steps_left):
        estimate = (targets.sum() + 0.3 * steps_left) / (len(targets) + 0.3)
        loss = ((targets - estimate) ** 2).sum() + 0.3 * (estimate - steps_left) ** 2
        return estimate + 0.8 * default_bonus(loss / len(targets), len(targets) + 0.3, peak, estimate)

    env = stationary_env(reward_noise="bernoulli")
    agent = LSVIUCB(env, 0, horizon=H, ridge=0.3, bonus_scale=0.8).learn(T)
    np.testing.assert_allclose(agent.q_values, backward_induction(episodes_of(env), value), rtol=1e-12)


def test_default_optimistic_q_adds_the_default_bonus_to_each_target():
    env = stationary_env(reward_noise="bernoulli")
    agent = OptimisticQ(env, 0, horizon=H, bonus_scale=0.8).learn(T)
    steps_left = H - np.arange(H + 1.0)
    Q, peaks = np.tile(steps_left[:, None, None], (1, S, A)), steps_left[:H]
    targets = {key: [] for key in np.ndindex(H, S, A)}
    for k, episode in enumerate(episodes_of(env), 1):
        for h, (x, a, r, y) in enumerate(episode):
            seen = targets[h, x, a]
            seen.append(r + min(steps_left[h + 1], Q[h + 1, y].max()))
            t = len(seen)
            alphas = (H + 1) / (H + np.arange(1, t + 1))
            weights = [alphas[i] * np.prod(1 - alphas[i + 1 :]) for i in range(t)]  # of each target in Q
            mean = np.average(seen, weights=weights)
            variance = np.average((seen - mean) ** 2, weights=weights) * alphas[-1] * t / 2
            bonus = 0.8 * default_bonus(variance, t, peaks[h], mean)
            Q[h, x, a] = (1 - alphas[-1]) * Q[h, x, a] + alphas[-1] * (seen[-1] + bonus)
        if k % (S + 1) == 0:
            peaks = np.minimum(1 + Q[1:].max(axis=(1, 2)), steps_left[:H])
    assert (peaks < steps_left[:H]).any()
    np.testing.assert_allclose(agent.q_values, Q[:H], rtol=1e-10)


@pytest.mark.parametrize("levelled", [False, True])
def test_default_lsvi_ucb_is_one_ridge_regression_over_all_levels(levelled):
    sizes = {"n_states": 7, "dim": 3, "n_actions": A}
    env = Tape(make("LevelledLinearMDP", horizon=H, **sizes) if levelled else make("LinearMDP", **sizes))
    agent = LSVIUCB(env, 0, horizon=H, ridge=0.5).learn(T)
    table = exactrl.model_of(make("LinearMDP", **sizes)).features
    phi = np.hstack([table, np.ones((7, int(levelled)))])
    phi /= np.linalg.norm(phi, axis=1).max()

    def state(observation):
        return np.abs(table - observation[:3]).sum(axis=1).argmin()

    steps = [(state(x), a, r, state(y)) for episode in episodes_of(env) for x, a, r, y in episode]
    xs, actions, rewards, ys = map(np.array, zip(*steps, strict=True))
    Q = np.zeros((H + 1, 7, A))
    for h in reversed(range(H)):
        for a in range(A):
            Phi, V = phi[xs[actions == a]], Q[h + 1].max(axis=1)
            targets = (rewards + V[ys])[actions == a] - (H - h)
            inverse = np.linalg.inv(Phi.T @ Phi + 0.5 * np.eye(phi.shape[1]))
            w = inverse @ Phi.T @ targets
            variance = (((targets - Phi @ w) ** 2).sum() + 0.5 * w @ w) / len(Phi)
            estimate, leverage = H - h + phi @ w, np.diag(phi @ inverse @ phi.T)
            Q[h, :, a] = np.minimum(estimate + default_bonus(variance, 1 / leverage, 1 + V.max(), estimate), H - h)
    mdp = env.unwrapped.mdp
    np.testing.assert_allclose(agent.q_values, Q[mdp.levels, mdp.positions] if levelled else Q[:H], rtol=1e-9)


@pytest.mark.parametrize("episodes", [1, 8])
def test_psrl_draws_optimal_values_from_the_posterior(episodes):
    """The outcomes are the S states and, since a foreign wrapper might end an episode, one that pays no more."""
    env, draws, rng = stationary_env(reward_noise="bernoulli"), 2000, np.random.default_rng(0)
    agent = PSRL(env, 0, horizon=H, transition_prior=1.5, reward_prior=0.5, reward_std=0.4).learn(episodes * H)
    ours, update = [], Compiled(lambda algorithm, rng: algorithm.update(rng), (agent.algorithm,), (rng,))
    for _ in range(draws):
        update(rng)
        ours.append(agent.q_values)

    steps = [step for episode in episodes_of(env) for step in episode]
    P, R = np.zeros((draws, S, A, S + 1)), np.zeros((draws, S, A))
    for pair in np.ndindex(S, A):
        rewards = np.array([r for x, a, r, _ in steps if (x, a) == pair])
        seen = np.bincount([y for x, a, _, y in steps if (x, a) == pair], minlength=S + 1)
        P[:, *pair] = rng.dirichlet(1.5 / (S + 1) + seen, draws)
        kappa = 0.5 + len(rewards)
        mu = (0.5 * 1 + rewards.sum()) / kappa
        rate = (0.4**2 + (rewards**2).sum() + 0.5 * 1**2 - kappa * mu**2) / 2
        precision = rng.gamma((1 + len(rewards)) / 2, 1 / rate, draws)
        R[:, *pair] = rng.normal(mu, (kappa * precision) ** -0.5).clip(0, 1)
    Q = np.zeros((draws, H + 1, S, A))
    for h in reversed(range(H)):
        Q[:, h] = R + np.einsum("dxay,dy->dxa", P[..., :S], Q[:, h + 1].max(axis=2))
    # Rounded, since clipped rewards give values that many draws share but for the last of the prior's pieces.
    assert stats.ks_2samp(np.round(ours, 3), Q[:, :H].round(3), method="asymp").pvalue.min() > 1e-4
