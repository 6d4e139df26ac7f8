"""The small random models, policies and errors that claims are tried on."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from exactrl.agents import Agent
from exactrl.arrays import Floats
from exactrl.envs.families.levelled import levelled_mdp
from exactrl.envs.families.linear import linear_mdp
from exactrl.envs.families.lock import combination_lock
from exactrl.exact import evaluate, solve
from exactrl.mdp import MDP
from exactrl.theory.claims.claim import Rng
from exactrl.theory.twins import Perturbation


def draw_seed(rng: Rng) -> int:
    """For an instance or an agent."""
    return int(rng.integers(2**32))


def tabular(rng: Rng) -> MDP:
    """A continuing model without features, in which every step is possible."""
    n_states, n_actions = rng.integers(2, 7), rng.integers(2, 5)
    transitions = 0.98 * rng.dirichlet(np.full(n_states, 0.3), (n_states, n_actions)) + 0.02 / n_states
    rewards = rng.random((n_states, n_actions))
    return MDP(
        transitions, rewards, gamma=rng.uniform(0.1, 0.95), initial=rng.dirichlet(np.ones(n_states)), action_first=False
    )


def linear(rng: Rng, ties: int | None = None) -> MDP:
    """A low-rank model that meets every assumption of Hu, Ji and Telgarsky."""
    n_states, dim = int(rng.integers(8, 20)), int(rng.integers(4, 7))
    return linear_mdp(n_states, dim, 3, rng.uniform(0.8, 0.95), ties, instance_seed=draw_seed(rng))


def levelled(rng: Rng, longest: int = 4) -> MDP:
    """A random levelled model or, one time in four, a slippery lock."""
    horizon, width, n_actions = (int(size) for size in rng.integers([2, 1, 2], [longest + 1, 4, 4]))
    if rng.random() < 0.25:
        return combination_lock(horizon, n_actions, slip=rng.uniform(0, 0.3), instance_seed=draw_seed(rng))
    return levelled_mdp(horizon, width, n_actions, int(rng.integers(1, width + 1)), draw_seed(rng))


def two_steps(rng: Rng) -> MDP:
    """A levelled model so small that the printed schedules can be met."""
    return levelled_mdp(horizon=2, width=2, n_actions=2, instance_seed=draw_seed(rng))


def chain() -> MDP:
    """Two steps, in each of which the first action pays 1 and the second 0."""
    return MDP(np.eye(3)[[[1, 1], [2, 2], [2, 2]]], [[1, 0]] * 3, levels=[0, 1, 2])


def random_policy(rng: Rng, mdp: MDP, floor: float = 1e-3) -> Floats:
    """A policy that gives no action less than `floor`."""
    return floor + (1 - mdp.n_actions * floor) * rng.dirichlet(np.full(mdp.n_actions, 0.5), mdp.n_states)


def state_chain(mdp: MDP, policy: Floats) -> Floats:
    """The `(S, S)` transitions under `policy`."""
    return np.einsum("sa,sat->st", policy, mdp.to_dense()[0])


def errors(rng: Rng, mdp: MDP) -> Perturbation:
    """Errors in Q, of one random size: either independent, or all set against the optimal actions."""
    size, live = 10 ** rng.uniform(-2, 0.5), ~mdp.terminal[:, None]
    against = np.where(solve(mdp).policy > 0, -1.0, 1.0)
    if rng.random() < 0.5:
        return lambda q: q + size * live * against
    return lambda q: q + size * live * rng.uniform(-1, 1, q.shape)


def derivatives(function: Callable[[Floats], Any], point: Floats) -> Floats:
    """Central differences of `function` in each entry of `point`, whose axes come first."""
    steps = 1e-5 * np.eye(point.size).reshape(-1, *point.shape)
    slopes = np.array([(function(point + step) - function(point - step)) / 2e-5 for step in steps])
    return slopes.reshape(point.shape + slopes.shape[1:])


def summed_value(mdp: MDP, table: Floats) -> float:
    """A levelled model's value, straight from its definition, so that `table` need not be a policy."""
    steps, rewards = state_chain(mdp, table), (table * mdp.rewards).sum(axis=1)
    return float(sum(mdp.initial @ np.linalg.matrix_power(steps, time) @ rewards for time in range(mdp.horizon or 0)))


class Episodes(NamedTuple):
    """Every episode that can happen: its chance, and its `(S, A)` visits and the returns that follow them."""

    chances: Floats
    visits: Floats
    returns: Floats


def all_episodes(mdp: MDP, policy: Floats) -> Episodes:
    """Those of a levelled model from state 0."""
    transitions, rewards = mdp.to_dense()
    paths: list[tuple[float, int, list[tuple[int, int]]]] = [(1.0, 0, [])]
    for _ in range(mdp.horizon or 0):
        paths = [
            (chance * policy[state, action] * transitions[state, action, after], after, [*pairs, (state, action)])
            for chance, state, pairs in paths
            for action, after in np.argwhere(transitions[state])
        ]
    visits, returns = np.zeros((2, len(paths), *policy.shape))
    for index, (_, _, pairs) in enumerate(paths):
        for pair, to_go in zip(pairs[::-1], itertools.accumulate(rewards[pair] for pair in pairs[::-1]), strict=True):
            visits[index][pair], returns[index][pair] = 1, to_go
    return Episodes(np.array([chance for chance, _, _ in paths]), visits, returns)


def phase_logits(agent: Agent, phases: int) -> Floats:
    """An agent's log-probabilities at first and after each of so many phases, which it is made to learn."""
    env = agent.env
    assert env is not None
    path = [agent.state_logits(env)]

    def record(_: Agent) -> bool:
        path.append(agent.state_logits(env))
        return len(path) <= phases

    if phases:
        agent.learn(2**60, record)
    return np.array(path)


def policy_regret(agent: Agent, mdp: MDP, episodes: int, random_start: float = 0.0) -> float:
    """That of the first `episodes` of an agent with phases of one length: Dim and Mansour, sections 2, 4.1 and 4.2."""
    best, total = solve(mdp), 0.0
    length, resets = agent.hyperparameters.phase_episodes, getattr(agent.hyperparameters, "reset_episodes", 0)
    for phase, logits in enumerate(phase_logits(agent, episodes // length)):
        values, played = evaluate(mdp, np.exp(logits)), min(length, episodes - phase * length)
        from_pairs = (best.Q - values.Q)[~mdp.terminal].mean()
        gap = (1 - random_start) * (best.value - values.value) + random_start * from_pairs
        total += min(resets, played) * best.value + max(played - resets, 0) * gap
    return float(total)
