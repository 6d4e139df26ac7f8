"""The bugs that have names. A new one is an entry in `BUGS`: each of its forms edits the stream of samples."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from exactrl.debugging.probe import GAMMA
from exactrl.debugging.stream import Stream, right_stream

Edit = Callable[[Stream], Stream]


class Bug(NamedTuple):
    """A mistake in a training loop.

    Attributes:
        forms: The ways in which it is commonly made.
        patience: For a bug that an unfinished critic resembles, the steps of training before it may be named.
        on_the_way: A slow critic passes through its values on the way to the right ones, so one run never proves it.
        hides_others: It leaves too little of the critic to show a second bug there.
    """

    mistake: str
    fix: str
    forms: Sequence[Edit]
    patience: int = 0
    on_the_way: bool = False
    hides_others: bool = False


def _with_gamma(gamma: float) -> list[Edit]:
    # A bootstrap at a time limit is often a line of its own, which may be right.
    return [lambda s: s.but(gamma=gamma), lambda s: s.but(~s.now.truncated, gamma=gamma)]


def _folded(s: Stream) -> Stream:
    """The same targets, with the bootstrap at a time limit added to the reward, as Stable-Baselines3 has it."""
    return s.but(s.now.cut, folded=GAMMA, bootstraps=False)


def _leaks() -> list[Edit]:
    """Past every end or past time limits alone, and on a next-step vector env by way of the step of the reset."""

    def through_resets(leak: Edit) -> Edit:
        return lambda s: leak(right_stream(with_autoresets=True).but(skips_resets=True))

    leaks: list[Edit] = [lambda s: s.but(carries=True), lambda s: s.but(s.now.cut, carries=True)]
    return [*leaks, *map(through_resets, leaks)]


def _pooled(kept: float) -> Edit:
    return lambda s: s.but(pooled=True, kept=kept)


def _shuffled(part: str, kept: float = 0.0) -> Edit:
    return lambda s: s.but(shuffled=part, kept=kept)


BUGS = {
    "autoreset-step": Bug(
        "The loop learns from the step that a vector env spends on a reset, from a last observation to a first.",
        "Leave out each step that follows the end of an episode, or make the env with AutoresetMode.SAME_STEP.",
        [lambda s: right_stream(with_autoresets=True)],
    ),
    "bootstrap-through-termination": Bug(
        "The target bootstraps after the episode has terminated.",
        "Multiply the next value by (1 - terminated), also at a step that is both terminated and truncated.",
        [
            lambda s: s.but(s.now.terminated, bootstraps=True),
            lambda s: s.but(s.now.terminated & s.now.truncated, bootstraps=True),
            lambda s: s.but(s.now.terminated, bootstraps=True, next_seen=s.chain.next_start),
            lambda s: _folded(s).but(s.now.ended, bootstraps=True, next_seen=s.chain.next_start),
        ],
    ),
    "reset-observation": Bug(
        "At a time limit, the target bootstraps from the first observation of the next episode.",
        'Bootstrap from the last observation of the episode: info["final_obs"], or info["terminal_observation"].',
        [lambda s: s.but(s.now.ended, next_seen=s.chain.next_start)],
    ),
    "previous-observation": Bug(
        "The target bootstraps from the observation before the step.",
        "Store the observation that the step returned, also at the end of an episode, and copy it if it is reused.",
        [lambda s: s.but(s.now.truncated, next_seen=s.now.seen), lambda s: s.but(next_seen=s.now.seen)],
    ),
    "reward-off-by-one": Bug(
        "Each reward is stored with a neighbouring step.",
        "Store a reward at the same index as the observation and the action that earned it.",
        [
            lambda s: s.but(reward=s.before.reward),
            lambda s: s.but(reward=s.before.reward * ~s.before.ended),
            lambda s: s.but(reward=s.after.reward),
            lambda s: _folded(s).but(
                reward=s.before.reward, folded=GAMMA * s.before.cut, folded_seen=s.before.next_seen
            ),
        ],
    ),
    "truncation-as-termination": Bug(
        "The target does not bootstrap when a time limit cuts the episode.",
        "Mask the next value with terminated alone, not with (terminated or truncated). If you do so already and "
        "have a target network, see that it is updated.",
        [lambda s: s.but(s.now.truncated, bootstraps=False)],
        patience=24_000,
    ),
    "gamma-ignored": Bug(
        "The target does not discount by the gamma that it was given.",
        "Multiply the next value by gamma, and see that train passes its gamma on to the learner.",
        [*_with_gamma(1.0), lambda s: s.but(gamma=0.95), lambda s: s.but(gamma=0.9)],
    ),
    "gamma-twice": Bug(
        "The target discounts each step twice.",
        "Apply gamma once: look for a mask or a stored discount that holds it already.",
        _with_gamma(GAMMA * GAMMA),
        patience=24_000,
        on_the_way=True,
    ),
    "gae-leak": Bug(
        "Advantages flow back across the end of an episode.",
        "In the recursion of GAE, multiply the next advantage by (1 - (terminated or truncated)).",
        _leaks(),
    ),
    "target-frozen": Bug(
        "The target has ignored what the critic has learnt of the next state, for all of these steps.",
        "Copy or average the weights into the target network, and see that the line which does so is reached. "
        "If it is, see that the next value reaches the target at all.",
        [
            lambda s: s.but(frozen="target"),
            lambda s: s.but(frozen="both"),
            lambda s: s.but(frozen="target", frozen_at=1.0),
        ],
        patience=96_000,
    ),
    "advantage-sign": Bug(
        "The policy moves towards the worse action.",
        "Minimise -advantage * log_prob, with advantage = return - value. A Q-learner takes the argmax.",
        [lambda s: s.but(sign=-1)],
    ),
    "value-broadcast": Bug(
        "Each value is trained on the targets of other samples, so the critic learns their mean.",
        "In the loss, (N, 1) against (N,) makes (N, N). Give values and targets one shape, and shuffle them alike.",
        # A batch of A2C is five steps of each env, and so holds each sample's neighbours.
        [_pooled(0), _pooled(0.25), _pooled(0.5), _pooled(1)],
        patience=24_000,
        hides_others=True,
    ),
    "batch-mixed": Bug(
        "The parts of a sample come from different envs or times.",
        "Flatten and index all the arrays of a batch in the same way: look for a reshape that should be a transpose.",
        [*(_shuffled("target", kept) for kept in (0, 0.1, 0.25, 0.5)), _shuffled("reward"), _shuffled("next")],
        patience=24_000,
        hides_others=True,
    ),
}


def combinations() -> list[tuple[str, ...]]:
    """The sets of bugs that are tried, from the smallest on. Those that may replace the whole stream come first."""
    names = dict.fromkeys(["autoreset-step", "gae-leak", *BUGS])
    pairs = [
        pair
        for pair in itertools.combinations(names, 2)
        if "advantage-sign" in pair or not any(BUGS[name].hides_others for name in pair)
    ]
    unmasked = ("gae-leak", "bootstrap-through-termination", "reset-observation")  # a loop with no mask at all
    return [(), *itertools.combinations(BUGS, 1), *pairs, unmasked]
