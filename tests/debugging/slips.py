"""Two right learners, and slips that have no name. Each slip replaces a piece of a learner's source."""

import inspect
from functools import partial

import numpy as np

from tests.debugging.planted_numpy import N_ENVS, Samples, descend


def gae(env_id, gamma, steps, seed, lam=0.95, length=16):
    samples = Samples(env_id, seed, ())
    logits, v = np.zeros(samples.shape), samples.rng.normal(0, 0.1, samples.shape[0])
    for _ in range(steps // (length * N_ENVS)):
        policy = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
        states, actions, rewards, following, terminated, truncated = samples.take(policy, length)
        done = terminated | truncated
        deltas = rewards + gamma * ~terminated * v[following] - v[states]
        advantages, carried = np.zeros(deltas.shape), 0
        for t in reversed(range(length)):
            advantages[t] = carried = deltas[t] + gamma * lam * ~done[t] * carried
        returns = advantages + v[states]
        descend(v, states, returns - v[states], 0.15)
        descend(logits, states, advantages[..., None] * (np.eye(2)[actions] - policy[states]), 0.5)
    return v, policy


def replay(env_id, gamma, steps, seed, n=1, epsilon=0.3):
    samples = Samples(env_id, seed, ())
    rng, q = samples.rng, samples.rng.normal(0, 0.1, samples.shape)
    target, buffer = q.copy(), np.zeros((6, steps // N_ENVS, N_ENVS))
    for size in range(8, steps // N_ENVS + 1, 8):
        greedy = np.eye(2)[q.argmax(axis=1)]
        buffer[:, size - 8 : size] = list(samples.take(greedy * (1 - epsilon) + epsilon / 2, 8))
        times, envs = rng.integers(size - n + 1, size=128), rng.integers(N_ENVS, size=128)
        states, actions = buffer[:2, times, envs].astype(int)
        returns, running = 0, np.ones(128, bool)
        for k in range(n):
            rewards, following = buffer[2, times + k, envs], buffer[3, times + k, envs].astype(int)
            terminated, truncated = buffer[4:, times + k, envs] > 0
            best = q[following].argmax(axis=1)
            ahead = target[following, best]
            last = running & (terminated | truncated | (k == n - 1))
            returns += running * gamma**k * rewards + last * gamma ** (k + 1) * ~terminated * ahead
            running &= ~last
        descend(q, (states, actions), returns - q[states, actions], 0.1)
        target += 0.2 * (q - target)
    return q, greedy


_BOOTSTRAP, _TRACE = "gamma * ~terminated * v[following]", "gamma * lam * ~done[t]"
_BACKWARDS, _RETURNS, _AHEAD = "reversed(range(length))", "advantages + v[states]", "target[following, best]"
_STEP, _FLAGS = "running * gamma**k * rewards", "buffer[4:, times + k, envs]"

# Each slip is some pairs of a piece of the source and what takes its place.
IN_GAE = {
    "1 - gamma": ("gamma *", "(1 - gamma) *"),
    "gamma times lambda in the delta": (_BOOTSTRAP, f"lam * {_BOOTSTRAP}", "lam=0.95", "lam=0.8"),
    "reward discounted": (f"rewards + {_BOOTSTRAP}", f"gamma * rewards + {_BOOTSTRAP}"),
    "reward masked": ("rewards +", "~terminated * rewards +"),
    "rewards as integers": ("rewards +", "rewards.astype(int) +"),
    "rewards centred": ("rewards +", "rewards - rewards.mean() +"),
    "whole delta discounted": ("v[following] - v[states]", "(v[following] - v[states])"),
    "value not subtracted": ("v[following] - v[states]", "v[following]"),
    "mask inverted": ("~terminated", "terminated"),
    "mask of the step before": ("~terminated", "~np.roll(terminated, 1, axis=0)"),
    "mask of the step after": ("~terminated", "~np.roll(terminated, -1, axis=0)"),
    "mask of the first env": ("~terminated", "~terminated[:, :1]"),
    "both masks of the step before": ("~terminated", "~np.roll(terminated, 1, axis=0)", "done[t]", "done[t - 1]"),
    "run forwards": (_BACKWARDS, "range(length)"),
    "run forwards within episodes": (_BACKWARDS, "range(length)", "done[t]", "done[t - 1]"),
    "result left reversed": ("advantages[t] =", "advantages[-1 - t] ="),
    "trace's mask a step early": ("done[t]", "done[t - 1]"),
    "trace's mask a step late": ("done[t]", "done[(t + 1) % length]"),
    "trace's mask inverted": ("~done[t]", "done[t]"),
    "trace without gamma": (_TRACE, "lam * ~done[t]"),
    "trace without gamma, in 8 steps": (_TRACE, "lam * ~done[t]", "length=16", "length=8"),
    "trace with gamma plus lambda": (_TRACE, "(gamma + lam) * ~done[t]"),
    "trace subtracted": (f"+ {_TRACE}", f"- {_TRACE}"),
    "advantages as returns": (_RETURNS, "advantages"),
    "next values added": (_RETURNS, "advantages + v[following]"),
    "rewards added": (_RETURNS, "advantages + rewards"),
    "advantages normalised first": (_RETURNS, "(advantages - advantages.mean()) / advantages.std() + v[states]"),
    "returns clipped": (_RETURNS, f"np.clip({_RETURNS}, -1, 1)"),
    "no bootstrap after 5 steps": (
        *("length=16", "length=5"),
        *(_BOOTSTRAP, f"(done | (np.arange(length) < length - 1)[:, None]) * {_BOOTSTRAP}"),
    ),
}
IN_REPLAY = {
    "1 - gamma": ("gamma ** (k + 1)", "(1 - gamma)"),
    "always action 0": (_AHEAD, "target[following, 0]"),
    "always action 1": (_AHEAD, "target[following, 1]"),
    "the action just taken": (_AHEAD, "target[following, actions]"),
    "index for value": (_AHEAD, "best"),
    "sum for max": (_AHEAD, "target[following].sum(axis=1)"),
    "max over the batch": (_AHEAD, "target[following].max()"),
    "max over the wrong axis": (_AHEAD, "target[following].max(axis=0)[actions]"),
    "next values made positive": (_AHEAD, f"np.maximum({_AHEAD}, 0)"),
    "SARSA with a greedy policy": (_AHEAD, f"(1 - epsilon) * {_AHEAD} + epsilon * target[following].mean(axis=1)"),
    "best action of this state": ("q[following].argmax", "q[states].argmax"),
    "best action of the first sample": ("q[following].argmax(axis=1)", "q[following[0]].argmax()"),
    "worst action": ("q[following].argmax", "q[following].argmin"),
    "greedy action updated": ("returns, running =", "actions = q[states].argmax(axis=1); returns, running ="),
    "error of the greedy value": ("returns - q[states, actions]", "returns - q[states].max(axis=1)"),
    "other action pulled to 0": (
        "target += ",
        "descend(q, (states, 1 - actions), -q[states, 1 - actions], 0.02); target += ",
    ),
    "observations swapped": ("best = ", "states, following = following, states; best = "),
    "flags of the step before": (_FLAGS, "buffer[4:, times - 1, envs]"),
    "~ of an integer flag": ("~terminated", "~terminated.astype(int)"),
    "bootstrap subtracted": ("+ last", "- last"),
    "empty slots sampled": ("size - n + 1", "min(2 * size, steps // N_ENVS)"),
    "last steps not stored": (
        "states, actions = buffer",
        "times -= buffer[4:, times, envs].any(axis=0); states, actions = buffer",
    ),
    "target decays": ("0.2 * (q - target)", "0.1 * q - 0.2 * target"),
}
IN_N_STEPS = {
    "rewards not discounted": (_STEP, "running * rewards"),
    "later rewards discounted once": (_STEP, "running * gamma ** min(k, 1) * rewards"),
    "rewards discounted from 1": (_STEP, "running * gamma ** (k + 1) * rewards"),
    "discounts reversed": (_STEP, "running * gamma ** (n - 1 - k) * rewards"),
    "rewards past the end": (_STEP, "gamma**k * rewards"),
    "last reward dropped": (_STEP, "running * (k < n - 1) * gamma**k * rewards"),
    "first reward repeated": ("buffer[2, times + k, envs]", "buffer[2, times, envs]"),
    "gamma to the n for a short return": ("gamma ** (k + 1)", "gamma**n"),
    "bootstrap a power short": ("gamma ** (k + 1)", "gamma**k"),
    "first next observation": ("buffer[3, times + k, envs]", "buffer[3, times, envs]"),
    "first step's flags": (_FLAGS, "buffer[4:, times, envs]"),
    "steps of the next env": ("times + k, envs]", "times, (envs + k) % N_ENVS]"),
}


def edited(learner, pieces, **settings):
    source, scope = inspect.getsource(learner), globals().copy()
    for old, new in zip(pieces[::2], pieces[1::2], strict=True):
        assert old in source, old
        source = source.replace(old, new)
    exec(source, scope)
    return partial(scope[learner.__name__], **settings)


_KINDS = [("GAE", gae, {}, IN_GAE), ("Double Q", replay, {}, IN_REPLAY), ("3 steps", replay, {"n": 3}, IN_N_STEPS)]
RIGHT = [(f"{kind}, no slip", partial(learner, **settings), set()) for kind, learner, settings, _ in _KINDS]
SLIPS = [
    (f"{kind}, {name}", edited(learner, pieces, **settings), None)
    for kind, learner, settings, slips in _KINDS
    for name, pieces in slips.items()
]
# These are other ways to make a bug that has a name.
NAMED = [
    (f"GAE, {name}", edited(gae, pieces), bugs)
    for name, pieces, bugs in [
        ("gamma and lambda swapped", ("samples = ", "gamma, lam = lam, gamma; samples = "), {"gamma-ignored"}),
        ("truncated wins", ("~terminated", "(~done | truncated)"), {"bootstrap-through-termination"}),
        (
            "flags swapped",
            ("~terminated", "~truncated"),
            {"bootstrap-through-termination", "truncation-as-termination"},
        ),
        ("no bootstrap", (_BOOTSTRAP, "0"), {"target-frozen"}),
        ("trace's mask of the first env", ("done[t]", "done[t, 0]"), {"gae-leak"}),
        ("trace masked by terminated", ("~done[t]", "~terminated[t]"), {"gae-leak"}),
    ]
]
_UNENDING = edited(replay, ("terminated | truncated |", "terminated |"), n=3)
NAMED.append(("3 steps, runs past time limits", _UNENDING, {"gae-leak", "reset-observation"}))
