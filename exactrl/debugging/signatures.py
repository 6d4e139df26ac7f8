"""The values at which a critic settles under each bug: the fixed point of its returns on the edited stream.

A target is affine in the critic, so it is kept as a row of weights on the values, with its constant last.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from exactrl.arrays import Floats, Ints
from exactrl.debugging.bugs import BUGS, combinations
from exactrl.debugging.probe import MOVES, NAMES, look
from exactrl.debugging.stream import Stream, right_stream

# The learner's kind of return is unknown. Each is a row of weights on the errors of the steps that follow a sample.
LAMBDAS, N_STEPS = (0, 0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 1), (2, 3)
_AHEAD = np.arange(9)  # by then the probe has all but forgotten the sample
RETURNS = np.array([*(float(lam) ** _AHEAD for lam in LAMBDAS), *(n > _AHEAD for n in N_STEPS)])

DECISIONS = sorted({look(move.state) for move in MOVES if move.action is not None})

_SIZE = len(NAMES)
_SHORT_BATCH = 5
_LEAST_CHANCE = 1e-6  # of any action, so that each move has a target
_ANCHOR = 1e-6  # towards 0, where the targets leave a value open
_FROZEN_SPREAD = 2.0  # what a network that is never updated may add to a target, as if it were noise


class Suspect(NamedTuple):
    """Some bugs, each in one of its forms, and the stream that they make together."""

    bugs: frozenset[str]
    stream: Stream


class Signatures(NamedTuple):
    """What each suspect predicts, for each of `RETURNS`.

    Attributes:
        values: `(suspects, returns, observations)`.
        noise: The same shape: the mean error of the single targets that go into each value.
        gaps: `(suspects, returns, DECISIONS)`, by how much action 1 seems better than action 0.
        swing: The shape of `values`: the direction in which a critic swings about them without settling, or else 0.
    """

    values: Floats
    noise: Floats
    gaps: Floats
    swing: Floats


@functools.cache
def suspects() -> list[Suspect]:
    """Each form of each set of bugs. Those on one chain stand together, and none repeats a simpler one."""
    found: dict[tuple[object, ...], list[Suspect]] = {}
    for names in combinations():
        for edits in itertools.product(*(BUGS[name].forms for name in names)):
            stream = functools.reduce(lambda stream, edit: edit(stream), edits, right_stream())
            fields = (field.tobytes() if isinstance(field, np.ndarray) else field for field in vars(stream).values())
            alike = found.setdefault(tuple(fields), [])
            if not any(other.bugs <= set(names) for other in alike):
                alike.append(Suspect(frozenset(names), stream))
    return sorted(itertools.chain(*found.values()), key=lambda it: it.stream.chain is not right_stream().chain)


def signatures(policy: Floats) -> Signatures:
    """Those of all `suspects()`, for a learner that follows `policy`, which has a row for each observation."""
    chances = np.clip(policy[DECISIONS, 1] / policy[DECISIONS].sum(axis=1), _LEAST_CHANCE, 1 - _LEAST_CHANCE)
    return _signatures(tuple(chances))


@functools.lru_cache(maxsize=8)  # a Q-learner mostly has the same greedy policy in each run
def _signatures(chances: tuple[float, ...]) -> Signatures:
    """For these chances of action 1 at `DECISIONS`. Elsewhere the action makes no difference."""
    second = np.full(_SIZE, 0.5)
    second[DECISIONS] = chances
    parts = [batch.solve(np.column_stack([1 - second, second])) for batch in _batches()]
    return Signatures(*map(np.concatenate, zip(*parts, strict=True)))


@functools.cache
def _batches() -> list["_Batch"]:
    groups = itertools.groupby((suspect.stream for suspect in suspects()), lambda stream: stream.chain)
    return [_Batch(list(streams)) for _, streams in groups]


class _Batch:
    """Streams on one chain, solved at once. The first axis of each array is the stream."""

    def __init__(self, streams: Sequence[Stream]) -> None:
        def each(field: str) -> Any:
            return np.array([getattr(stream, field) for stream in streams])

        self.chain = chain = streams[0].chain
        frozen, shuffled, self.pooled = each("frozen"), each("shuffled"), each("pooled")
        self.frozen, self.mixed_rewards, self.mixed_next = frozen != "", shuffled == "reward", shuffled == "next"
        self.kept = np.where(self.pooled | (shuffled == "target"), each("kept"), 1)
        self.reward, self.discount, self.folded = each("reward"), each("gamma") * each("bootstraps"), each("folded")
        self.reward += each("frozen_at")[:, None] * (self.discount + self.folded)  # a constant is as good as a reward
        self.skips_resets = each("skips_resets")
        self.next_seen, self.folded_seen = each("next_seen"), each("folded_seen")
        self.baseline = (frozen != "both")[:, None, None] * np.eye(_SIZE + 1)[chain.moves.seen]
        self.carry = np.zeros((len(streams), len(chain.moves.move), 1))
        self.carry[:, chain.now.move, 0] = each("gamma") * each("carries") * ~self.mixed_next[:, None]

    def solve(self, policy: Floats) -> Signatures:
        before, now, after = self.chain.before.move, self.chain.now.move, self.chain.after.move
        transitions = self.chain.transitions(policy)
        visits = _stationary(transitions)
        chances = visits[before] * transitions[before, now] * transitions[now, after]
        shares = visits @ np.eye(_SIZE)[self.chain.moves.seen]
        readout = np.vstack([_means_by(self.chain.moves.seen, visits), _gap_readout(len(visits))])
        readout = np.repeat(readout[None], len(self.pooled), axis=0)
        readout[self.skips_resets, :_SIZE] = _means_by(self.chain.moves.seen, visits * ~self.chain.is_reset)
        readout[self.pooled, :_SIZE] @= _neighbours(transitions, visits)

        # Term 0 is a move's one-step target, and term k the error k steps later, as far as the stream carries it back.
        terms = [readout @ self._mean_targets(now, chances, shares)]
        later = self.carry * (self._mean_targets(before, chances, shares) - transitions @ self.baseline)
        for _ in _AHEAD[1:]:
            terms.append(readout @ later)
            later = self.carry * (transitions @ later)
        returns = np.tensordot(RETURNS, terms, 1).swapaxes(0, 1)
        own, gaps = returns[:, :, :_SIZE], returns[:, :, _SIZE:]

        kept = self.kept[:, None, None, None]
        learnt = kept * own + (1 - kept) * (shares @ own)[:, :, None]
        systems = (1 + _ANCHOR) * np.eye(_SIZE) - learnt[..., :-1]
        one_step = np.linalg.solve(systems[:, 0], learnt[:, 0, :, -1:])[..., 0]

        by_sample, seen = self._errors(one_step, chances, shares), self.chain.now.seen
        errors = by_sample @ _means_by(seen, chances).T
        errors[self.skips_resets] = (
            by_sample[self.skips_resets] @ _means_by(seen, chances * ~self.chain.is_reset[now]).T
        )
        solved = np.linalg.solve(systems, np.stack(np.broadcast_arrays(learnt[..., -1], errors[:, None]), axis=-1))
        values, noise = solved[..., :1], np.minimum(np.abs(solved[..., 1]), 1.0)
        gaps = gaps[..., :-1] @ values + gaps[..., -1:]
        return Signatures(values[..., 0], noise, gaps[..., 0], _swing(learnt[..., :-1]))

    def _mean_targets(self, move: Ints, chances: Floats, shares: Floats) -> Floats:
        """The mean one-step target of the samples with each `move`. A part that is shuffled gives way to its mean."""
        means, shape = _means_by(move, chances), self.baseline.shape
        weights, starts = means.sum(axis=0), (np.arange(shape[0])[:, None] * shape[1] + move) * shape[2]

        def gathered(seen: Ints, discount: Floats) -> Any:
            return np.bincount((starts + seen).ravel(), (discount * weights).ravel(), np.prod(shape)).reshape(shape)

        targets = gathered(self.next_seen, self.discount)
        targets[self.mixed_next, :, :-1] = targets[self.mixed_next].sum(axis=2, keepdims=True) * shares
        targets += gathered(self.folded_seen, self.folded)
        targets[self.frozen] = 0
        targets[..., -1] = self.reward @ means.T
        targets[self.mixed_rewards, :, -1] = (self.reward[self.mixed_rewards] @ chances)[:, None]
        return targets

    def _errors(self, values: Floats, chances: Floats, shares: Floats) -> Floats:
        """How far each sample's one-step target typically is from the value that it trains."""
        following = self.discount * np.take_along_axis(values, self.next_seen, axis=1)
        following += self.folded * np.take_along_axis(values, self.folded_seen, axis=1)
        errors = np.abs(self.reward + following * ~self.frozen[:, None] - values[:, self.chain.now.seen])
        errors[self.frozen] += _FROZEN_SPREAD * (self.discount + self.folded)[self.frozen]
        spread = np.abs(values - (values @ shares)[:, None]) @ shares
        errors[self.mixed_next] = self.discount[self.mixed_next] * spread[self.mixed_next, None]
        everywhere = self.mixed_rewards | self.pooled | (self.kept < 1)
        errors[everywhere] = (errors[everywhere] @ chances)[:, None]
        errors[self.pooled] *= self.kept[self.pooled, None] / np.sqrt(_SHORT_BATCH)
        return errors


def _swing(weights: Floats) -> Floats:
    """The leading eigenvector of the targets' weights on the values, where its eigenvalue is near -1 or below.

    A leak makes values that are too high give targets that are too low. A critic that fits each batch of targets
    closely, as that of PPO does, then overshoots for ever.
    """
    direction = np.ones((*weights.shape[:-1], 1))
    for _ in range(4):
        direction = weights @ direction
        direction /= np.linalg.norm(direction, axis=2, keepdims=True) + _ANCHOR
    eigenvalue = (direction * (weights @ direction)).sum(axis=2)
    return np.asarray(direction[..., 0] * (eigenvalue < -0.75))


def _means_by(groups: Ints, weights: Floats) -> Floats:
    """The matrix that takes the weighted mean of each group."""
    joint = (np.unique(groups)[:, None] == groups) * weights
    return joint / joint.sum(axis=1, keepdims=True)


def _stationary(transitions: Floats) -> Floats:
    return np.linalg.inv(np.eye(len(transitions)) - transitions + 1).sum(axis=0)


def _neighbours(transitions: Floats, visits: Floats) -> Floats:
    """For each move, the share of each other in a short batch that holds it."""
    backwards = transitions.T * visits / visits[:, None]
    return sum(
        (_SHORT_BATCH - abs(lag))
        / _SHORT_BATCH**2
        * np.linalg.matrix_power(transitions if lag > 0 else backwards, abs(lag))
        for lag in range(1 - _SHORT_BATCH, _SHORT_BATCH)
    )  # type: ignore[return-value]


def _gap_readout(n_moves: int) -> Floats:
    readout = np.zeros((len(DECISIONS), n_moves))
    for index, move in enumerate(MOVES):
        if move.action is not None:
            readout[DECISIONS.index(look(move.state)), index] = 1 if move.action else -1
    return readout
