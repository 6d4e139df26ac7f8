"""Hu, Ji and Telgarsky on the critic: mixing, the fixed point of TD, and its error."""

import itertools
import math
from collections.abc import Iterator

import numpy as np
from scipy.special import softmax

from exactrl import exact
from exactrl.agents import LinearActorCritic
from exactrl.arrays import Floats
from exactrl.envs.env import MDPEnv
from exactrl.exact.diagnostics.information import kl_by_state
from exactrl.mdp import MDP
from exactrl.theory.claims import instances
from exactrl.theory.claims.claim import Claims, Rng, Sides, equal
from exactrl.theory.twins import actor_critic_twin

CLAIMS = Claims("actor-critic")

_CRITIC_STEPS = 100_000


def _distance(mdp: MDP, policy: Floats, steps: int) -> float:
    """The total variation from the stationary distribution after so many steps, from the worst start."""
    power = np.linalg.matrix_power(instances.state_chain(mdp, policy), steps)
    return float(np.abs(power - exact.stationary_distribution(mdp, policy)).sum(axis=1).max() / 2)


def _two_cycle() -> Sides:
    return Sides(_distance(MDP([[[0, 1]], [[1, 0]]], [[0], [0]], gamma=0.9), np.ones((2, 1)), 10**6), 1 / 4)


@CLAIMS.add("Assumption 1.1", "The optimal policy mixes if it is irreducible and also aperiodic", _two_cycle)
def _mixes(rng: Rng) -> Iterator[Sides]:
    mdp = instances.tabular(rng)
    optimal = exact.solve(mdp).policy
    steps = int(exact.mixing_time(mdp, optimal))
    yield from (Sides(_distance(mdp, optimal, rounds * steps), 2.0**-rounds / 2) for rounds in range(1, 5))


@CLAIMS.add("Lemma 3.1", "Along the path, the KL bounds probability ratios, and they bound mixing")
def _kl_ball(rng: Rng) -> Iterator[Sides]:
    """The lemma names no constants. The ratio's is from its proof, and the others follow by Doeblin's argument."""
    mdp = instances.linear(rng, ties=2)
    optimal = exact.solve(mdp).policy
    weights, floor = exact.visitation(mdp, optimal), instances.state_chain(mdp, optimal).min(axis=0)
    for now in itertools.islice(actor_critic_twin(mdp, 2.0, perturb=instances.errors(rng, mdp)), 0, 12, 3):
        radius = weights @ kl_by_state(optimal, now.logits)
        log_ratios = np.log(optimal, where=optimal > 0, out=now.logits.copy()) - now.logits
        yield Sides(optimal * log_ratios, radius / weights[:, None] + math.log(mdp.n_actions))
        shared = floor * math.exp(-log_ratios.max())
        yield Sides(shared, exact.stationary_distribution(mdp, now.policy))
        yield from (Sides(_distance(mdp, now.policy, steps), (1 - shared.sum()) ** steps) for steps in (1, 2, 4))


@CLAIMS.add("Lemma C.3", "The expected TD update is 0 at the fixed point, for any features")
def _fixed_point(rng: Rng) -> Iterator[Sides]:
    mdp = instances.tabular(rng)
    policy, features = instances.random_policy(rng, mdp), rng.dirichlet(np.ones(3), mdp.n_states)
    q = features @ exact.td_fixed_point(mdp, policy, features)
    errors = q - mdp.gamma * mdp.to_dense()[0] @ (policy * q).sum(axis=1) - mdp.rewards
    yield equal(features.T @ (exact.stationary_distribution(mdp, policy)[:, None] * policy * errors), 0)


def beyond_linear_values() -> MDP:
    """Meets Assumption 1.3, and the Q of most policies is not linear."""
    features = np.array([[1, 0], [0.5, 0.5], [0, 1]])
    end, middle = [[0.05, 0.9, 0.05]] * 2, [[0.45, 0.1, 0.45]] * 2
    return MDP([end, middle, end], features, gamma=0.9, features=features)


def _fixed_point_error(mdp: MDP, weights: Floats) -> Sides:
    assert mdp.features is not None
    policy = softmax(mdp.features @ weights, axis=1)
    return equal(mdp.features @ exact.td_fixed_point(mdp, policy), exact.evaluate(mdp, policy).Q)


def _printed_exactness() -> Sides:
    return _fixed_point_error(beyond_linear_values(), 3 * np.eye(2))


@CLAIMS.add("Lemma C.3, Q", "The fixed point is Q if the transitions are low-rank", _printed_exactness)
def _exactness(rng: Rng) -> Iterator[Sides]:
    mdp = instances.linear(rng)
    assert mdp.features is not None
    yield _fixed_point_error(mdp, 3 * rng.normal(size=(mdp.features.shape[1], mdp.n_actions)))


def _all_alike(n_states: int) -> MDP:
    """Two actions, which both pay 1 and lead anywhere."""
    return MDP(np.full((n_states, 2, n_states), 1 / n_states), np.ones((n_states, 2)), gamma=0.9)


def _printed_norm() -> Sides:
    mdp = _all_alike(3)
    return Sides(np.linalg.norm(exact.td_fixed_point(mdp, exact.uniform_policy(mdp))), 2 / (1 - mdp.gamma))


@CLAIMS.add("Lemma C.3, norm", "Its norm is at most 1 / ((1 - gamma) sqrt(lambda_min(E x x^T)))", _printed_norm)
def _norm(rng: Rng) -> Iterator[Sides]:
    mdp = instances.linear(rng) if rng.random() < 0.5 else instances.tabular(rng)
    features, policy = np.eye(mdp.n_states) if mdp.features is None else mdp.features, instances.random_policy(rng, mdp)
    flows = exact.stationary_distribution(mdp, policy)[:, None] * policy
    least = np.linalg.eigvalsh(np.einsum("sa,si,sj->aij", flows, features, features)).min()
    yield Sides(np.linalg.norm(exact.td_fixed_point(mdp, policy)), 1 / ((1 - mdp.gamma) * math.sqrt(least)))


def _critic_errors(mdp: MDP, seeds: list[int]) -> tuple[float, float, float]:
    """The lemma's two terms for the agent's first critic, as means over `seeds`, and the fixed point's norm."""
    policy = exact.uniform_policy(mdp)
    # The distance halves with each mixing time, so the lemma may take m = 2 and c = ln 2 / that time.
    lag = math.ceil(math.log2(2 * _CRITIC_STEPS) * exact.mixing_time(mdp, policy))
    eta, fixed = 1 / (400 * math.sqrt(lag * _CRITIC_STEPS)), exact.td_fixed_point(mdp, policy)
    settings = {"critic_steps": _CRITIC_STEPS, "critic_lr": eta, "actor_lr": 1.0}  # so that W_1 is the critic
    agents = (LinearActorCritic(MDPEnv(mdp), seed, **settings).learn(_CRITIC_STEPS) for seed in seeds)  # type: ignore[arg-type]
    misses = np.array([agent.weights - fixed for agent in agents])
    in_values = misses if mdp.features is None else mdp.features @ misses
    on_policy = exact.stationary_distribution(mdp, policy) @ (in_values**2).mean(axis=(0, 2))
    return (misses**2).sum() / len(seeds), eta * _CRITIC_STEPS * on_policy, float(np.linalg.norm(fixed))


def _printed_error() -> Sides:
    mdp = _all_alike(27)
    in_weights, in_values, _ = _critic_errors(mdp, [0, 1, 2])
    return Sides(in_weights + in_values, 54 / (1 - mdp.gamma) ** 2)


@CLAIMS.add("Lemmas 3.3, C.4", "TD's error is at most 13.5 max(2 / (1 - gamma), norm(u))^2", _printed_error)
def _error(rng: Rng) -> Iterator[Sides]:
    mdp = instances.linear(rng)
    in_weights, in_values, norm = _critic_errors(mdp, [instances.draw_seed(rng) for _ in range(3)])
    yield Sides(in_weights + (1 - mdp.gamma) * in_values, 13.5 * max(2 / (1 - mdp.gamma), norm) ** 2)
