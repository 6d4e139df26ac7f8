"""Dim and Mansour on the direct parameterisation: section 3 and appendix A."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from exactrl import exact
from exactrl.agents import DirectPG
from exactrl.agents.papers.schedules import Sizes
from exactrl.arrays import Floats
from exactrl.envs.env import MDPEnv
from exactrl.envs.families.lock import combination_lock
from exactrl.mdp import MDP
from exactrl.theory.bounds import direct_pg_bound, sizes_of
from exactrl.theory.claims import instances
from exactrl.theory.claims.claim import DELTA, Claims, Rng, Sides, equal
from exactrl.theory.twins import Iterate, direct_pg_twin, estimate_gradient, projected_step

CLAIMS = Claims("policy-gradient")


@CLAIMS.add("Lemma 3.2", "The gradient is d(s) Q(s, a), by finite differences")
def _gradient(rng: Rng) -> Iterator[Sides]:
    mdp = instances.levelled(rng)
    policy = instances.random_policy(rng, mdp)
    slopes = instances.derivatives(lambda table: instances.summed_value(mdp, table), policy)
    yield equal(exact.direct_gradient(mdp, policy), slopes)


@CLAIMS.add("Lemma A.1", "The estimate of the gradient is unbiased, over all episodes")
def _unbiased(rng: Rng) -> Iterator[Sides]:
    mdp = instances.levelled(rng, longest=3)
    policy = instances.random_policy(rng, mdp)
    chances, _, returns = instances.all_episodes(mdp, policy)
    mean = np.tensordot(chances, [estimate_gradient(one, policy, 1) for one in returns], axes=1)
    yield equal(mean, exact.direct_gradient(mdp, policy))


@CLAIMS.add("Lemma 3.3", "From m episodes the estimate is within eps of the gradient")
def _concentration(rng: Rng) -> Iterator[Sides]:
    mdp, phases, epsilon = instances.levelled(rng, longest=3), 10, 0.02
    rho = rng.uniform(0.2, 1) / mdp.n_actions
    S, A, H, _ = sizes = sizes_of(mdp, 10**13)
    episodes = math.ceil(H**2 * A * S / (epsilon * rho) ** 2 * sizes.log_term(DELTA))
    policy = instances.random_policy(rng, mdp, rho)
    chances, _, returns = instances.all_episodes(mdp, policy)
    gradient = exact.direct_gradient(mdp, policy)
    # So many episodes cannot be played, but how often each one would come up can be drawn.
    for counts in rng.multinomial(episodes, chances / chances.sum(), phases):
        yield equal(estimate_gradient(np.tensordot(counts, returns, axes=1), policy, episodes), gradient, epsilon)


def _difference(mdp: MDP, one: Floats, other: Floats) -> tuple[float, float]:
    """The two sides of Lemma A.3, without its 1/H."""
    values = exact.evaluate(mdp, other)
    summed = exact.occupancy(mdp, one) @ (one * (values.Q - values.V[:, None])).sum(axis=1)
    return exact.evaluate(mdp, one).value - values.value, float(summed)


def _printed_difference() -> Sides:
    mdp = instances.chain()
    difference, summed = _difference(mdp, exact.solve(mdp).policy, exact.uniform_policy(mdp))
    return Sides(difference, summed / sizes_of(mdp).H)


@CLAIMS.add("Lemma A.3", "Performance difference, without the factor 1/H", _printed_difference)
def _performance_difference(rng: Rng) -> Iterator[Sides]:
    mdp = instances.levelled(rng)
    yield equal(*_difference(mdp, instances.random_policy(rng, mdp), instances.random_policy(rng, mdp)))


@CLAIMS.add("Lemma A.4", "A policy's advantages average 0")
def _centred(rng: Rng) -> Iterator[Sides]:
    mdp = instances.levelled(rng)
    policy = instances.random_policy(rng, mdp)
    values = exact.evaluate(mdp, policy)
    yield equal((policy * (values.Q - values.V[:, None])).sum(axis=1), 0)


def _steepest(mdp: MDP, policy: Floats) -> float:
    """The most that the gradient promises on the way to any other policy."""
    gradient = exact.direct_gradient(mdp, policy)
    return float(gradient.max(axis=1).sum() - (policy * gradient).sum())


def _domination(mdp: MDP, policy: Floats, rho: float) -> Sides:
    gap = exact.solve(mdp).value - exact.evaluate(mdp, policy).value
    return Sides(gap, exact.mismatch_coefficient(mdp, rho) * _steepest(mdp, policy))


def _printed_domination() -> Sides:
    mdp = instances.chain()
    gap, bound, _ = _domination(mdp, exact.uniform_policy(mdp), 0.5)
    return Sides(gap, bound / sizes_of(mdp).H)


@CLAIMS.add("Lemma 3.5", "Gradient domination, without the factor 1/H", _printed_domination)
def _dominated(rng: Rng) -> Iterator[Sides]:
    mdp = instances.levelled(rng)
    rho = rng.uniform(0.05, 1) / mdp.n_actions
    yield _domination(mdp, instances.random_policy(rng, mdp, rho), rho)


def _printed_scope() -> Sides:
    """A policy that is wrong at both steps of a lock gains nothing by changing either."""
    lock = combination_lock(horizon=2, n_actions=2)
    return _domination(lock, np.eye(2)[exact.solve(lock).policy.argmin(axis=1)], 0.5)


@CLAIMS.add("Lemma 3.5, scope", "It needs rho-stochastic policies, here the corners of that set", _printed_scope)
def _dominated_at_corners(rng: Rng) -> Iterator[Sides]:
    mdp = instances.levelled(rng)
    rho, corner = rng.uniform(0.05, 1) / mdp.n_actions, rng.integers(mdp.n_actions, size=mdp.n_states)
    yield _domination(mdp, rho + (1 - mdp.n_actions * rho) * np.eye(mdp.n_actions)[corner], rho)


def _smoothness(sizes: Sizes) -> float:
    return sizes.A * sizes.H**3 / 3


@CLAIMS.add("Lemma 3.6", "The value is A H^3 / 3-smooth")
def _smooth(rng: Rng) -> Iterator[Sides]:
    mdp = instances.levelled(rng)
    one, other = instances.random_policy(rng, mdp), instances.random_policy(rng, mdp)
    change = exact.direct_gradient(mdp, one) - exact.direct_gradient(mdp, other)
    yield Sides(np.linalg.norm(change), _smoothness(sizes_of(mdp)) * np.linalg.norm((one - other)[~mdp.terminal]))


def _ascent(rng: Rng) -> tuple[MDP, float, float, list[Iterate], Floats, Floats]:
    """A model, the printed eta, a rho, and a run with errors: its phases, their eps and their gradient mappings."""
    mdp = instances.levelled(rng)
    eta, rho = 1 / (2 * _smoothness(sizes_of(mdp)) + 1), 10 ** rng.uniform(-3, 0) / mdp.n_actions
    path = list(itertools.islice(direct_pg_twin(mdp, eta, rho, perturb=instances.errors(rng, mdp)), 40))
    errors = [np.abs(now.estimate - exact.direct_gradient(mdp, now.policy)).max() for now in path[:-1]]
    mappings = [np.linalg.norm(then.policy - now.policy) / eta for now, then in itertools.pairwise(path)]
    return mdp, eta, rho, path, np.array(errors), np.array(mappings)


@CLAIMS.add("Lemma 3.7", "A short step means that little is left to gain")
def _stationarity(rng: Rng) -> Iterator[Sides]:
    mdp, eta, rho, path, errors, mappings = _ascent(rng)
    S, A, H, _ = sizes = sizes_of(mdp)
    moved = (eta * _smoothness(sizes) + 1) * mappings + math.sqrt(A * S) * errors
    yield Sides([_steepest(mdp, then.policy) for then in path[1:]], H**2 * A**2 * rho + 2 * math.sqrt(S) * moved)


@CLAIMS.add("Lemma 3.8", "The squared steps have a bounded sum")
def _summable(rng: Rng) -> Iterator[Sides]:
    mdp, eta, _, _, errors, mappings = _ascent(rng)
    S, A, H, _ = sizes = sizes_of(mdp)
    left = eta * (1 - (1 + _smoothness(sizes)) * eta / 2) * (mappings**2).sum()
    yield Sides(left, H + A * S * len(errors) * errors.max() ** 2 / 2)


@CLAIMS.add("Theorem C.3", "The agent's projection is the one of equation 32")
def _projection(rng: Rng) -> Iterator[Sides]:
    size, eta = int(rng.integers(2, 9)), 10 ** rng.uniform(-2, 1)
    rho, start, gradient = rng.random() / size, np.full((1, size), 1 / size), rng.normal(size=(1, size))
    target = (start + eta * gradient)[0]
    ranks = target.argsort().argsort()
    candidates = [
        np.where(ranks < m, rho, target - (target[ranks >= m].sum() + m * rho - 1) / (size - m)) for m in range(size)
    ]
    nearest = min((x for x in candidates if x.min() >= rho - 1e-12), key=lambda x: float(np.linalg.norm(x - target)))
    yield equal(projected_step(start, gradient, eta, rho)[0], nearest)


def _two_rhos(mdp: MDP, episodes: int) -> tuple[float, float]:
    """The theorem's rho, which the agent takes, and that of section 3.2."""
    S, A, H, K = sizes_of(mdp, episodes)
    chosen = DirectPG(MDPEnv(mdp), budget=K * H, schedule="paper").hyperparameters
    return chosen.min_probability, math.sqrt(S / (A**3 * K / chosen.phase_episodes))


@CLAIMS.add(
    "Theorem 3.4, rho",
    "The theorem's rho is H^(1/3) times that of section 3.2",
    lambda: Sides(*_two_rhos(instances.chain(), 10**6)),
)
def _rho(rng: Rng) -> Iterator[Sides]:
    mdp = instances.levelled(rng)
    theorem, section = _two_rhos(mdp, int(10 ** rng.uniform(12, 15)))
    yield equal(theorem / section, sizes_of(mdp).H ** (1 / 3))


@CLAIMS.add("Theorem 3.4", 'The policy regret of DirectPG(schedule="paper")')
def _theorem(rng: Rng) -> Iterator[Sides]:
    mdp = instances.two_steps(rng)
    _, _, H, K = sizes_of(mdp, 500_000)
    agent = DirectPG(MDPEnv(mdp), instances.draw_seed(rng), K * H, schedule="paper", delta=DELTA)
    bound = direct_pg_bound(mdp, K, agent.hyperparameters.min_probability, delta=DELTA)
    yield Sides(instances.policy_regret(agent, mdp, K), bound.value, bound.trivial)
