"""What one run of `step` or `reset` leads to, and distributions over that."""

import math
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from exactrl.mdp.readers.exploration.state.snapshots import Snapshot

Key = tuple[Hashable, int, bytes | None]  # the state (None at an ending), the observation's number and the mask
Chances = dict[tuple[int, float], float]  # of each next state and reward. The state is -1 if it is unknown


class Arrival(NamedTuple):
    """One outcome of `step` or `reset`.

    Attributes:
        key: Arrivals with equal keys are one state of the model.
        kept: The variables that make up the state.
        held: The others, if they were asked for.
    """

    probability: float
    reward: float
    terminated: bool
    truncated: bool
    key: Key
    kept: Snapshot
    held: Snapshot | None


def distinct(weighted: Iterable[tuple[Arrival, float]]) -> list[Arrival]:
    """One of each set of equal arrivals, with the sum of their weights as its probability."""
    groups: dict[Hashable, tuple[Arrival, list[float]]] = {}
    for it, weight in weighted:
        key = it.reward, it.truncated, it.key, it.kept.key, it.held and it.held.key
        groups.setdefault(key, (it, []))[1].append(weight)
    return [it._replace(probability=math.fsum(weights)) for it, weights in groups.values()]


def listed(starts: list[Arrival]) -> Hashable:
    """Equal lists mean equal starts."""
    return tuple((start.key, start.probability) for start in starts)


def agree(one: Chances, other: Chances) -> bool:
    """Whether two distributions are the same but for rounding."""
    return one.keys() == other.keys() and all(math.isclose(one[key], other[key], rel_tol=1e-12) for key in one)
