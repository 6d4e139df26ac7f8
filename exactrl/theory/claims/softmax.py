"""Dim and Mansour on the softmax parameterisation: section 4 and appendix B."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, logsumexp, softmax

from exactrl import exact
from exactrl.agents import Agent, RandomStartNPG, ResetNPG
from exactrl.arrays import Floats
from exactrl.envs.env import MDPEnv
from exactrl.mdp import MDP
from exactrl.theory.bounds import random_start_bound, reset_bound, sizes_of
from exactrl.theory.claims import instances
from exactrl.theory.claims.claim import DELTA, TOLERANCE, Claims, Rng, Sides, equal
from exactrl.theory.twins import Iterate, Perturbation, estimate_advantage, npg_twin
from exactrl.wrappers import RandomStart, ResetAnywhere

CLAIMS = Claims("policy-gradient")

_PHASES = 60


def _scores(policy: Floats) -> Floats:
    """Lemma 4.1: the derivative in `theta[t, b]` of `log pi(a | s)`, at `[t, b, s, a]`."""
    n_states, n_actions = policy.shape
    return np.eye(n_states)[:, None, :, None] * (np.eye(n_actions) - policy[:, :, None])[:, :, None, :]


def _advantage(mdp: MDP, policy: Floats) -> Floats:
    values = exact.evaluate(mdp, policy)
    return values.Q - values.V[:, None]


@CLAIMS.add("Lemma 4.1", "The derivatives of log pi, by finite differences")
def _log_derivatives(rng: Rng) -> Iterator[Sides]:
    logits = rng.normal(size=(3, 3))
    yield equal(_scores(softmax(logits, axis=1)), instances.derivatives(lambda x: log_softmax(x, axis=1), logits))


@CLAIMS.add("Lemma 4.2", "The gradient is d(s) pi(a | s) A(s, a), by finite differences")
def _gradient(rng: Rng) -> Iterator[Sides]:
    mdp = instances.levelled(rng)
    policy = instances.random_policy(rng, mdp)
    slopes = instances.derivatives(lambda x: instances.summed_value(mdp, softmax(x, axis=1)), np.log(policy))
    yield equal(exact.softmax_gradient(mdp, policy), slopes)


@CLAIMS.add("Lemma 4.3", "Steps 7 and 8 give one policy, with the Fisher matrix averaged over d / H")
def _natural(rng: Rng) -> Iterator[Sides]:
    mdp, eta = instances.levelled(rng), rng.uniform(0.05, 0.3)
    for now, then in itertools.pairwise(itertools.islice(npg_twin(mdp, eta), 4)):
        scores = _scores(now.policy).reshape(now.policy.size, -1)
        fisher = scores * (exact.visitation(mdp, now.policy)[:, None] * now.policy).ravel() @ scores.T
        step = np.linalg.pinv(fisher, rtol=1e-13) @ exact.softmax_gradient(mdp, now.policy).ravel()
        yield equal(softmax(now.logits + eta * step.reshape(now.policy.shape), axis=1), then.policy, 1e-5)


def _expected_samples(mdp: MDP, policy: Floats) -> tuple[Floats, Floats]:
    """The expected sum and count of the returns that follow each pair in one episode."""
    chances, visits, returns = instances.all_episodes(mdp, policy)
    return np.tensordot(chances, returns, axes=1), np.tensordot(chances, visits, axes=1)


def _printed_estimate() -> Sides:
    mdp = instances.chain()
    policy = exact.uniform_policy(mdp)
    return Sides(exact.evaluate(mdp, policy).Q[0, 0], _expected_samples(mdp, policy)[0][0, 0])


@CLAIMS.add("Algorithms 2, 3", "Q is a pair's returns over its count, as in the text, not over m", _printed_estimate)
def _estimate(rng: Rng) -> Iterator[Sides]:
    mdp = instances.levelled(rng, longest=3)
    policy = instances.random_policy(rng, mdp)
    yield equal(estimate_advantage(*_expected_samples(mdp, policy), np.log(policy)), _advantage(mdp, policy))


def _estimates(agent: Agent, mdp: MDP, epsilon: float) -> Iterator[Sides]:
    """An agent's estimates of the advantage, read off the steps that it takes."""
    for now, then in itertools.pairwise(instances.phase_logits(agent, 2)):
        step = (then - now) / (sizes_of(mdp).H * agent.hyperparameters.lr)
        estimate = step - (np.exp(now) * step).sum(axis=1, keepdims=True)
        yield equal(estimate, _advantage(mdp, np.exp(now)), 2 * epsilon)


@CLAIMS.add("Lemma 4.4", "With random starts, the agent's advantages are within 2 eps")
def _random_starts(rng: Rng) -> Iterator[Sides]:
    mdp, epsilon, share = instances.two_steps(rng), 0.1, rng.uniform(0.5, 1)
    S, A, H, _ = sizes = sizes_of(mdp, 10**7)
    episodes = math.ceil(4 * H**2 * S * A / (epsilon**2 * share) * sizes.log_term(DELTA))
    env, seed = RandomStart(MDPEnv(mdp, reward_noise="bernoulli"), share), instances.draw_seed(rng)
    yield from _estimates(RandomStartNPG(env, seed, phase_episodes=episodes, lr=1, every_visit=False), mdp, epsilon)


@CLAIMS.add("Lemma 4.6", "With resets, the agent's advantages are within 2 eps")
def _resets(rng: Rng) -> Iterator[Sides]:
    mdp, epsilon = instances.two_steps(rng), 0.1
    S, A, H, _ = sizes = sizes_of(mdp, 10**7)
    episodes = math.ceil(2 * H**2 * S * A / epsilon**2 * sizes.log_term(DELTA))
    env, seed = ResetAnywhere(MDPEnv(mdp, reward_noise="bernoulli")), instances.draw_seed(rng)
    agent = ResetNPG(env, seed, phase_episodes=episodes, reset_episodes=episodes, lr=1, every_visit=False)
    yield from _estimates(agent, mdp, epsilon)


class _Run(NamedTuple):
    """A run of the update. Each array has an entry for each phase, and the sums run up to that phase."""

    H: int
    A: int
    eta: float
    path: list[Iterate]
    log_z: Floats  # Definition B.5, for each state
    summed_log_z: Floats  # under the optimal policy's occupancy
    summed_gaps: Floats
    summed_epsilon: Floats  # N eps, where the advantages are within 2 eps

    @classmethod
    def of(cls, mdp: MDP, eta: float, perturb: Perturbation | None) -> "_Run":
        best, (_, A, H, _) = exact.solve(mdp), sizes_of(mdp)
        path = list(itertools.islice(npg_twin(mdp, eta, perturb=perturb), _PHASES))
        log_z = np.array([logsumexp(now.logits + eta * H * now.estimate, axis=1) for now in path])
        error = max(np.abs(now.estimate - now.values.Q + now.values.V[:, None]).max() for now in path)
        gaps = np.cumsum([best.value - now.values.value for now in path])
        summed_log_z = np.cumsum(log_z @ exact.occupancy(mdp, best.policy))
        return cls(H, A, eta, path, log_z, summed_log_z, gaps, error / 2 * np.arange(1, _PHASES + 1))

    @classmethod
    def drawn(cls, rng: Rng) -> "_Run":
        mdp = instances.levelled(rng)
        eta = math.log(mdp.n_actions) * 10 ** rng.uniform(0, 0.5)
        return cls.of(mdp, eta, instances.errors(rng, mdp) if rng.random() < 0.7 else None)

    def equation_10(self) -> Floats:
        """Its right side as printed, without the m."""
        H, eta = self.H, self.eta
        return 2 * self.summed_epsilon + math.log(self.A) / (H * eta) + self.summed_log_z / (H**2 * eta)


@CLAIMS.add("Lemma B.3", "The estimated advantages average 0")
def _centred(rng: Rng) -> Iterator[Sides]:
    yield from (equal((now.policy * now.estimate).sum(axis=1), 0) for now in _Run.drawn(rng).path)


@CLAIMS.add("Lemma B.6", "The update multiplies the policy by exp(eta H A) / Z")
def _multiplicative(rng: Rng) -> Iterator[Sides]:
    run = _Run.drawn(rng)
    for (now, then), log_z in zip(itertools.pairwise(run.path), run.log_z, strict=False):
        yield equal(then.logits, now.logits + run.eta * run.H * now.estimate - log_z[:, None])


@CLAIMS.add("Lemma B.7", "log Z is never negative")
def _normaliser(rng: Rng) -> Iterator[Sides]:
    yield Sides(-_Run.drawn(rng).log_z, TOLERANCE)


@CLAIMS.add("Lemma B.8", "The sum of log Z is bounded")
def _normalisers(rng: Rng) -> Iterator[Sides]:
    run = _Run.drawn(rng)
    yield Sides(run.summed_log_z / (run.eta * run.H**2), run.H**2 + 2 * run.H * run.summed_epsilon)


def _printed_equation_10() -> Sides:
    run = _Run.of(instances.chain(), math.log(2), None)
    return Sides(run.summed_gaps[-1], run.equation_10()[-1])


@CLAIMS.add("Eq. 10", "The summed gaps are within H times the printed right side", _printed_equation_10)
def _equation_10(rng: Rng) -> Iterator[Sides]:
    run = _Run.drawn(rng)
    yield Sides(run.summed_gaps, run.H * run.equation_10())


@CLAIMS.add("Lemma B.9", "The summed gaps are at most 3 H (H + N eps), though its proof uses Lemma A.3")
def _summed_gaps(rng: Rng) -> Iterator[Sides]:
    run = _Run.drawn(rng)
    yield Sides(run.summed_gaps, 3 * run.H * (run.H + run.summed_epsilon), run.H * _PHASES)


@CLAIMS.add("Lemma B.9, safe form", "They are at most ln(A) / eta + H (H + 1) / 2 + eps N H (H + 3)")
def _summed_gaps_safely(rng: Rng) -> Iterator[Sides]:
    run = _Run.drawn(rng)
    bound = math.log(run.A) / run.eta + run.H * (run.H + 1) / 2 + run.summed_epsilon * run.H * (run.H + 3)
    yield Sides(run.summed_gaps, bound, run.H * _PHASES)


@CLAIMS.add("Theorem 4.5", 'The policy regret of RandomStartNPG(schedule="paper")')
def _random_start_theorem(rng: Rng) -> Iterator[Sides]:
    mdp, share = instances.two_steps(rng), rng.uniform(0.7, 0.9)
    _, _, H, K = sizes_of(mdp, 500_000)
    env = RandomStart(MDPEnv(mdp), share)
    agent = RandomStartNPG(env, instances.draw_seed(rng), K * H, every_visit=False, schedule="paper", delta=DELTA)
    bound = random_start_bound(mdp, K, share, delta=DELTA)
    yield Sides(instances.policy_regret(agent, mdp, K, share), bound.value, bound.trivial)


def _three_counts(mdp: MDP, episodes: int) -> tuple[float, float, float, float]:
    """m1 by the theorem, which the agent takes, by equation 31 and by Lemma 4.6 at eps = H / N, and the log term."""
    S, A, H, K = sizes = sizes_of(mdp, episodes)
    chosen = ResetNPG(ResetAnywhere(MDPEnv(mdp)), budget=K * H, schedule="paper", delta=DELTA).hyperparameters
    m, log_term = chosen.phase_episodes, sizes.log_term(DELTA)
    by_equation = (4.5 / (H**2 * S * A * log_term)) ** (1 / 3) * m ** (2 / 3)
    return chosen.reset_episodes, by_equation, 2 * S * A * log_term * (K / m) ** 2, log_term


def _printed_count() -> Sides:
    theorem, _, lemma, _ = _three_counts(instances.chain(), 10**6)
    return Sides(lemma, theorem)


@CLAIMS.add("Theorem 4.7, m1", "Lemma 4.6 asks for sqrt(L) times the theorem's m1, and eq. 31 for less", _printed_count)
def _count(rng: Rng) -> Iterator[Sides]:
    theorem, equation, lemma, log_term = _three_counts(instances.levelled(rng), int(10 ** rng.uniform(13, 16)))
    yield equal(np.array([lemma / theorem, theorem / equation]) / math.sqrt(log_term), 1, 1e-4)  # m1 is rounded up


@CLAIMS.add("Theorem 4.7", 'The policy regret of ResetNPG(schedule="paper")')
def _reset_theorem(rng: Rng) -> Iterator[Sides]:
    mdp = instances.two_steps(rng)
    _, _, H, K = sizes_of(mdp, 500_000)
    env = ResetAnywhere(MDPEnv(mdp))
    agent = ResetNPG(env, instances.draw_seed(rng), K * H, every_visit=False, schedule="paper", delta=DELTA)
    bound = reset_bound(mdp, K, delta=DELTA)
    yield Sides(instances.policy_regret(agent, mdp, K), bound.value, bound.trivial)
