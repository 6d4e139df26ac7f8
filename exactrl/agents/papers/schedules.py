"""What the schedules of the policy-gradient agents have in common."""

import bisect
import math
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from exactrl.agents import Problem

NEVER = 2**62  # the length of a phase that no run finishes

_Value = TypeVar("_Value")


def phase_length(first: int, growth: float, phase: int) -> int:
    """The length of a phase, counted from 1: `first * phase**growth`, rounded down."""
    return int(min(first * float(phase) ** growth, float(NEVER))) if growth else first


class Sizes(NamedTuple):
    """The letters of Dim and Mansour: the non-terminal states, a state's most actions, horizon and episodes."""

    S: int
    A: int
    H: int
    K: int

    @classmethod
    def of(cls, problem: Problem, budget: int) -> "Sizes":
        """K is the number of whole episodes in `budget` steps."""
        assert problem.horizon is not None and problem.levels is not None
        episodes = max(budget // problem.horizon, 1)
        return cls(len(problem.levels.live_states), problem.most_actions, problem.horizon, episodes)

    def log_term(self, delta: float) -> float:
        """`ln(2 S A K / delta)`, which each of their theorems has."""
        return math.log(2 * self.S * self.A * self.K) - math.log(delta)


def as_printed(
    theorem: str, sizes: Sizes, schedule: Callable[[Sizes], _Value], flaw: Callable[[_Value, Sizes], str]
) -> _Value:
    """A theorem's `schedule`. If that has a `flaw` at this K, the error says from which K on it has none."""

    def flaw_at(episodes: int) -> str:
        return flaw(schedule(sizes._replace(K=episodes)), sizes._replace(K=episodes))

    if not flaw_at(sizes.K):
        return schedule(sizes)
    least = bisect.bisect_left(range(2**62), True, lo=sizes.K, key=lambda episodes: not flaw_at(episodes))
    remedy = (
        f"It can from K = {least:,}, a budget of {least * sizes.H:,} steps" if least < 2**62 else "No budget will do"
    )
    raise ValueError(
        f"the schedule of {theorem} cannot be met with K = {sizes.K:,} episodes: {flaw_at(sizes.K)}. {remedy}"
    )
