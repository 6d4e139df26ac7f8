"""How well each suspect's signature explains some runs.

A critic misses its fixed point by some jitter everywhere, and by a share of its targets' noise. Both depend on the
learner, so each suspect is given those that suit it best, and suspects are ranked by the likelihood that is left.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from exactrl.arrays import Bools, Floats
from exactrl.debugging.probe import N_ACTIONS, NAMES
from exactrl.debugging.runs import Run
from exactrl.debugging.signatures import DECISIONS, LAMBDAS, N_STEPS, Signatures, signatures, suspects

TOLERANCE = 0.1  # of a value whose targets have no noise
_TOLERATED_NOISE = 0.35  # the share of the targets' noise that is added to it
_SINGLE_RUN = 2.0  # times the tolerance, which otherwise holds for the mean of the runs
# What the reward normalisers of Gymnasium and SB3 multiply the probe's rewards by, for any policy and any gamma.
NORMALISED = (0.93, 1.4)

_JITTERS, _NOISE_SHARES = (0.005, 0.012, 0.03, 0.07, 0.16), (0.0, 0.05, 0.12, 0.3)
_BUG_COST, MARGIN = 14.0, 8.0  # as -2 log likelihood: of each bug, and by which the best must beat its rivals

_CLEAR_GAP, CLEAR_CHANCE = 0.2, 0.6  # between two actions' values, and of the action that the policy should then take
_MEAN_ACTION_GAP = 0.1  # half of that by which action 1 is better, over all of the probe's steps
_LONG_RETURNS = np.array([*(lam >= 0.8 for lam in LAMBDAS), *(n > 1 for n in N_STEPS)])
BEFORE_DECISIONS = np.isin(NAMES, ["before-left", "before-right", "three-steps"])
_EXPLORATION = 0.15  # by which it may lower the values there
_TINY = 1e-6


class _Traits(NamedTuple):
    """What the ranking needs of each suspect's stream, as columns."""

    n_bugs: Floats
    sign: Floats
    frozen: Bools
    pooled: Bools
    shuffled: Bools
    targets_shuffled: Bools
    none_kept: Bools


@functools.cache
def _traits() -> _Traits:
    rows = [
        (len(bugs), it.sign, it.frozen != "", it.pooled, it.shuffled != "", it.shuffled == "target", it.kept == 0)
        for bugs, it in suspects()
    ]
    return _Traits(*(np.array(column)[:, None] for column in zip(*rows, strict=True)))


def _signatures_for(run: Run) -> Signatures:
    """Those of the run's policy, but for a Q-learner with a bug that makes all actions seem alike.

    Its replay buffer then holds any mix of the actions. So it gets more tolerance, and may fit a random policy.
    """
    values, policy = run.state_values()
    own = signatures(policy)
    if not run.has_action_values:
        return own
    random = signatures(np.full((len(NAMES), N_ACTIONS), 1 / N_ACTIONS))
    aimless = ((np.abs(random.gaps[:, :1]) < _CLEAR_GAP).all(axis=2) & ~_traits().shuffled)[..., None]
    nearer = (np.abs(values - random.values) - np.abs(values - own.values)).sum(axis=2, keepdims=True) < 0
    return Signatures(
        np.where(aimless & nearer, random.values, own.values),
        np.where(aimless, np.minimum(2 * random.noise, 1), own.noise),
        np.where(aimless, random.gaps, own.gaps),
        own.swing,
    )


class Comparison:
    """One run beside every signature. The first two axes of each array are the suspect and the kind of return.

    Attributes:
        values: The critic's state values.
        scale: The factor on the rewards that fits best, among those that are allowed.
        errors: Of the critic, from the `predicted` values.
        cost: -2 times the log likelihood of the errors.
        preferences: At each of `DECISIONS`, 1 or -1 if the policy should learn action 1 or action 0, and else 0.
        obeys: Whether the policy is one that the suspect may have learnt.
        too_good: Whether it has learnt what the suspect could only get by luck.
    """

    def __init__(self, run: Run, unscaled: Comparison | None = None) -> None:
        self.run = run
        self.values, _ = run.state_values()
        self.signatures: Signatures = _signatures_for(run) if unscaled is None else unscaled.signatures
        self.predicted, noise, gaps, swing = self.signatures
        self.tolerance = TOLERANCE + _TOLERATED_NOISE * noise
        scales = (_TINY, np.inf) if run.scaled else (1, 1) if unscaled is None else NORMALISED
        self.scale = np.clip(self._fitted_scale(), *scales)
        errors = self._errors()
        swung = swing * (swing * errors).sum(axis=2, keepdims=True)
        self.predicted, self.errors = self.predicted + swung, errors - swung

        self._variances = np.array(
            [jitter**2 + (share * noise[:, 0]) ** 2 for jitter in _JITTERS for share in _NOISE_SHARES]
        )
        costs = self.errors**2 @ (1 / self._variances).transpose(1, 2, 0)
        costs += np.log(self._variances).sum(axis=2).T[:, None]
        self._best = costs.argmin(axis=2)
        self.cost = costs.min(axis=2) + 2 * len(self.values) * np.log(self.scale[..., 0])

        self.preferences = np.sign(gaps) * (np.abs(gaps) > _CLEAR_GAP) * _traits().sign[..., None]
        self.obeys, self.too_good = self._judge_policy()
        if not run.has_action_values:  # a shuffle that keeps some samples need not stop an actor, but mostly does
            self.cost += 2 * MARGIN * (_traits().targets_shuffled & self._has_learnt()[:, :1])

    @functools.cached_property
    def normalised(self) -> Comparison:
        """The same, if the rewards were divided by the standard deviation of the returns."""
        return Comparison(self.run, self)

    def variance(self, at: tuple[int, int]) -> Floats:
        """That of each error under one suspect and one kind of return, as it explains them best."""
        return self._variances[self._best[at], at[0]]

    def _fitted_scale(self) -> Floats:
        weights = self.predicted / self.tolerance**2
        return ((weights @ self.values) / np.maximum((weights * self.predicted).sum(axis=2), _TINY))[..., None]

    def _errors(self) -> Floats:
        errors = np.clip(self.values / self.scale - self.predicted, -1 / _TINY, 1 / _TINY)
        if self.run.has_action_values:  # long returns hold exploratory actions, which a greedy policy does not show
            errors -= np.clip(errors, -_EXPLORATION * np.outer(_LONG_RETURNS, BEFORE_DECISIONS), 0)
        # A mean over all samples moves with the policy, and a replay buffer holds the samples of earlier ones.
        averaged = (_traits().pooled | _traits().shuffled)[..., None]
        slack = (0.4 if self.run.has_action_values else 0.2) * np.abs(self.predicted.mean(axis=2, keepdims=True))
        # Another bug can raise a flat critic by much more. One that is near 0 is untrained.
        flat = ((_traits().pooled | _traits().targets_shuffled) & _traits().none_kept)[..., None]
        return errors - averaged * np.clip(errors.mean(axis=2, keepdims=True), -slack, slack + flat)

    def _agreement(self) -> Floats:
        return self.preferences * (2 * self.run.policy[DECISIONS, 1] - 1)

    def _has_learnt(self) -> Bools:
        return np.asarray(((self.preferences == 0) | (self._agreement() > 2 * CLEAR_CHANCE - 1)).all(axis=2))

    def _judge_policy(self) -> tuple[Bools, Bools]:
        traits, run = _traits(), self.run
        obeys, blind = self._has_learnt() | traits.targets_shuffled, traits.targets_shuffled & traits.none_kept
        if not run.has_action_values:
            # A flat critic hides the kind of return, so only what one-step returns teach can be asked of the policy.
            taught = (self._agreement()[:, :1] >= 0).all(axis=2)
            return obeys, np.broadcast_to(blind & taught, obeys.shape)
        # This policy is its critic. Pooling leaves the actions alike, and a shuffle leaves one better everywhere.
        one_better = np.mean(run.critic[:, 1] - run.critic[:, 0]) > _MEAN_ACTION_GAP * self.scale[..., 0]
        return np.where(traits.pooled, ~one_better, np.where(blind, one_better, obeys)), np.zeros_like(obeys)


class Match(NamedTuple):
    """The best form of some bugs, with its best kind of return.

    Attributes:
        at: The index of both.
        close: Whether the critic is within the tolerance of it.
    """

    bugs: frozenset[str]
    at: tuple[int, int]
    cost: float
    close: bool


def ranked(window: Sequence[Comparison], *, whatever_the_policy: bool = False) -> list[Match]:
    """The match of each set of bugs that the policies allow, from the best to the worst."""
    traits, last = _traits(), window[-1]
    costs = sum(each.cost for each in window) + _BUG_COST * traits.n_bugs
    if not last.run.has_action_values:
        # Long returns bootstrap at little but time limits, and few who use them with a V keep a target network.
        costs += 2 * MARGIN * (traits.frozen & _LONG_RETURNS)
    if not whatever_the_policy:
        allowed = np.all([each.obeys for each in window], axis=0)
        costs[~allowed | np.all([each.too_good for each in window], axis=0)] = np.inf

    close, matches = _are_close(window), []
    for bugs, indices in _forms().items():
        own = costs[indices]
        if np.isfinite(own.min()):
            # Among the forms and kinds of return that fit about as well, one within the tolerance is taken.
            form, kind = np.unravel_index((own + MARGIN * ~close[indices]).argmin(), own.shape)
            at = indices[form], int(kind)
            matches.append(Match(bugs, at, float(own.min()), bool(close[at])))
    return sorted(matches, key=lambda match: match.cost)


@functools.cache
def _forms() -> dict[frozenset[str], list[int]]:
    """The indices of the suspects of each set of bugs."""
    forms: dict[frozenset[str], list[int]] = {}
    for index, suspect in enumerate(suspects()):
        forms.setdefault(suspect.bugs, []).append(index)
    return forms


def _are_close(window: Sequence[Comparison]) -> Bools:
    errors, tolerances = np.array([each.errors for each in window]), np.array([each.tolerance for each in window])
    relative = errors / tolerances
    # Noise does not move all values one way, unless a Q-learner takes the larger of two noisy values.
    bias = np.maximum(TOLERANCE, window[-1].run.has_action_values * tolerances.mean(axis=(0, 3)) / 2)
    return np.asarray(
        (np.abs(relative).max(axis=(0, 3)) <= _SINGLE_RUN)
        & (np.abs(relative.mean(axis=0)).max(axis=2) <= 1)
        & (np.abs(errors.mean(axis=(0, 3))) <= bias)
    )


def differs(window: Sequence[Comparison], one: Match, other: Match) -> bool:
    """Whether two matches predict values that are far enough apart to rest an accusation on."""
    return bool(np.abs(window[-1].predicted[one.at] - window[-1].predicted[other.at]).max() > TOLERANCE)


def progress(comparison: Comparison, match: Match, towards: Match) -> tuple[float, float]:
    """How much of the way the critic has gone from one match's values to another's, and the variance of that."""
    direction = comparison.predicted[towards.at] - comparison.predicted[match.at]
    weights = direction / comparison.tolerance[match.at] ** 2
    weights /= max(weights @ direction, 1.0)
    return weights @ comparison.errors[match.at], weights**2 @ comparison.variance(match.at)
