"""Small tabular learners, in which bugs are planted by name. They share no code with the signatures."""

import itertools
from functools import partial

import gymnasium as gym
import numpy as np

from exactrl.debugging.bugs import BUGS

N_ENVS = 8


class Samples:
    """Steps some envs, and gives `(time, env)` arrays with whatever is wrong in how they are stored."""

    def __init__(self, env_id, seed, bugs, reward_scale=1.0):
        self.envs, self.bugs = [gym.make(env_id).unwrapped for _ in range(N_ENVS)], bugs
        self.states = [env.reset(seed=seed + index)[0].argmax() for index, env in enumerate(self.envs)]
        self.last_rewards, self.over = [0.0] * N_ENVS, [False] * N_ENVS
        self.shape = self.envs[0].observation_space.shape[0], self.envs[0].action_space.n
        self.rng, self.reward_scale = np.random.default_rng(seed), reward_scale

    def take(self, policy, length):
        chances, draws = policy[:, 1].tolist(), self.rng.random((length, N_ENVS)).tolist()
        rows = [self.step(i, int(draw < chances[self.states[i]])) for row in draws for i, draw in enumerate(row)]
        return (np.reshape(column, (length, N_ENVS)) for column in zip(*rows, strict=True))

    def step(self, index, action):
        env, state, bugs = self.envs[index], self.states[index], self.bugs
        if self.over[index]:  # as a vector env does in next-step mode
            observation, reward, terminated, truncated = env.reset()[0], 0.0, False, False
        else:
            observation, reward, terminated, truncated, _ = env.step(action)
        following = shown = observation.argmax()
        if "autoreset-step" in bugs:
            self.over[index] = terminated or truncated
        elif terminated or truncated:
            shown = env.reset()[0].argmax()
        self.states[index] = following if "stale-observation" in bugs else shown

        if "reset-observation" in bugs:
            following = shown
        if "previous-observation" in bugs and truncated:
            following = state
        if "reward-off-by-one" in bugs:
            reward, self.last_rewards[index] = self.last_rewards[index], reward
        if "negative-rewards-dropped" in bugs:
            reward = max(reward, 0)
        stops = terminated and "bootstrap-through-termination" not in bugs
        stops |= truncated and "truncation-as-termination" in bugs
        return state, action, self.reward_scale * reward, following, stops, truncated or (terminated and not stops)


def planted_gamma(gamma, bugs):
    return 1.0 if "gamma-ignored" in bugs else gamma**2 if "gamma-twice" in bugs else gamma


def descend(table, index, errors, lr):
    """Move each entry by its mean error."""
    total, count = np.zeros(table.shape), np.zeros(table.shape)
    np.add.at(total, index, errors)
    np.add.at(count, index, 1)
    table += lr * total / np.maximum(count, 1)


def actor_critic(env_id, gamma, steps, seed, bugs=(), lam=0.0, entropy=0.0, lr=0.15, length=16, **settings):
    samples, gamma = Samples(env_id, seed, bugs, **settings), planted_gamma(gamma, bugs)
    logits, values = np.zeros(samples.shape), samples.rng.normal(0, 0.1, samples.shape[0])
    target = values.copy() if "target-frozen" in bugs else values
    for _ in range(steps // (length * N_ENVS)):
        policy = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
        states, actions, rewards, following, terminated, truncated = samples.take(policy, length)
        goes_on, ended = ~terminated, terminated | truncated
        advantages = rewards + gamma * goes_on * target[following] - values[states]
        for t in reversed(range(length - 1)):
            advantages[t] += gamma * lam * ("gae-leak" in bugs or ~ended[t]) * advantages[t + 1]
        returns = advantages + values[states]
        if "batch-mixed" in bugs:
            states, actions = states.T.reshape(states.shape), actions.T.reshape(states.shape)
        if "value-broadcast" in bugs:
            returns = returns.mean()
        if "residual-gradient" in bugs:
            values += lr * np.bincount(following.ravel(), (-gamma * goes_on * advantages).ravel(), len(values)) / 8
            values += lr * np.bincount(states.ravel(), advantages.ravel(), len(values)) / 8
        elif "critic-untrained" not in bugs:
            descend(values, states, returns - values[states], lr)

        weights = rewards if "actor-on-rewards" in bugs else -advantages if "advantage-sign" in bugs else advantages
        weights = weights / samples.reward_scale - entropy * np.log(policy[states, actions])
        if "actor-untrained" not in bugs:
            descend(logits, states, weights[..., None] * (np.eye(2)[actions] - policy[states]), 0.5)
    return (lambda batch: batch @ values), (lambda batch: policy[batch.argmax(axis=1)])


def q_learner(
    env_id, gamma, steps, seed, bugs=(), n=1, double=False, period=500, tau=1.0, lr=0.1, epsilon=0.1, **settings
):
    samples, gamma = Samples(env_id, seed, bugs, **settings), planted_gamma(gamma, bugs)
    q, rng, length = samples.rng.normal(0, 0.1, samples.shape), samples.rng, 8
    target, replay = q.copy(), np.zeros((6, steps // N_ENVS, N_ENVS))
    for size in range(length, steps // N_ENVS + 1, length):
        best = q.argmin(axis=1) if "advantage-sign" in bugs else q.argmax(axis=1)
        policy = np.eye(2)[best] * (1 - epsilon) + epsilon / 2
        replay[:, size - length : size] = list(
            samples.take(policy if size * N_ENVS > 1000 else policy * 0 + 0.5, length)
        )

        times, envs = rng.integers(size - n + 1, size=128), rng.integers(N_ENVS, size=128)
        states, actions = replay[:2, times, envs].astype(int)
        if "batch-mixed" in bugs:
            states = states.reshape(N_ENVS, -1).T.ravel()
        ahead = target[np.arange(len(q)), q.argmax(axis=1)] if double else target.max(axis=1)
        ahead = (
            target.mean(axis=1) if "mean-for-max" in bugs else target.min(axis=1) if "min-for-max" in bugs else ahead
        )
        returns = 0.0
        for k in reversed(range(n)):
            rewards, following, terminated, truncated = replay[2:, times + k, envs]
            goes_on, ended = 1 - terminated, terminated + truncated
            bootstrap = goes_on * ahead[following.astype(int)] / (gamma**k if "one-gamma-for-n-steps" in bugs else 1)
            returns = rewards + gamma * np.where((k == n - 1) | (ended > 0), bootstrap, returns)
        if "value-broadcast" in bugs:
            returns = returns.mean()
        if "wrong-action" in bugs:
            actions = np.roll(actions, 1)
        descend(q, (states, actions), returns - q[states, actions], lr)
        if "target-frozen" not in bugs and size * N_ENVS % period < length * N_ENVS:
            target += tau * (q - target)
    return (lambda batch: batch @ q), (lambda batch: policy[batch.argmax(axis=1)])


LEARNERS = {"actor-critic": actor_critic, "GAE": partial(actor_critic, lam=0.95), "Q": q_learner}


def planted(learner, *bugs, **settings):
    """A name, a `train`, and the bugs that should be found in it. Those are None if one has no name."""
    name = ", ".join([learner, *bugs, *(f"{key}={value}" for key, value in settings.items())])
    return name, partial(LEARNERS[learner], bugs=bugs, **settings), set(bugs) if BUGS.keys() >= set(bugs) else None


def both_act(one, other):
    """Whether each of two bugs still changes what is learnt, and the values stay finite."""
    pair, at_limit = {one, other}, {"truncation-as-termination", "reset-observation", "previous-observation"}
    in_bootstrap = at_limit | {"bootstrap-through-termination", "gamma-ignored", "gamma-twice"}
    if pair & {"value-broadcast", "batch-mixed"}:
        return False
    return not (
        pair <= at_limit
        or ("target-frozen" in pair and pair & in_bootstrap)
        or pair in ({"gamma-ignored", "gamma-twice"}, {"autoreset-step", "reset-observation"})
        or pair == {"reward-off-by-one", "advantage-sign"}  # no action earns its reward, so none seems better
        or pair == {"gamma-ignored", "previous-observation"}  # the value at a time limit grows without bound
    )


NAMES = {learner: [name for name in BUGS if name != "gae-leak" or learner == "GAE"] for learner in LEARNERS}
SINGLES = [planted(learner, name) for learner, names in NAMES.items() for name in names]
PAIRS = [
    planted(learner, *pair)
    for learner, names in NAMES.items()
    for pair in itertools.combinations(names, 2)
    if both_act(*pair)
]
RIGHT = [
    *map(planted, LEARNERS),
    planted("actor-critic", entropy=0.3),
    planted("actor-critic", lr=0.01),
    planted("GAE", entropy=0.1, length=5),
    planted("actor-critic", lam=0.65, lr=0.6),
    planted("Q", n=3),
    planted("Q", n=3, epsilon=0.5),
    planted("Q", double=True),
    planted("Q", period=15_000),
    planted("Q", n=3, period=30_000),
    planted("Q", period=64, tau=0.005),
    planted("Q", epsilon=0.6),
]
UNLISTED = [
    *(planted("actor-critic", bug) for bug in ("residual-gradient", "actor-on-rewards", "stale-observation")),
    *(planted("GAE", bug) for bug in ("critic-untrained", "actor-untrained", "negative-rewards-dropped")),
    *(planted("Q", bug) for bug in ("mean-for-max", "min-for-max", "wrong-action")),
    planted("Q", "one-gamma-for-n-steps", n=3),
]
