"""The range of rewards that an agent is made for."""

from typing import Any

from exactrl import checks
from exactrl.agents import Problem

_LARGEST_REWARD = 1e100
_ROUNDING = 1e-6  # a reward may pass its range by this share of it, as one in float32 does


class RewardOutOfRange(ValueError):
    """Its arguments are the reward and the ends of the range, since compiled code cannot format a message."""

    def __str__(self) -> str:
        reward, low, high = self.args
        return (
            f"the env paid {reward:.9g}, and this agent was made for rewards from {low:.9g} to {high:.9g}: make it "
            "with a reward_range=(low, high) that holds every reward"
        )


def require_in_range(reward: float, low: float, high: float, unit: float) -> None:
    """Refuse a reward that an agent was not made for."""
    if not low - _ROUNDING * unit <= reward <= high + _ROUNDING * unit:
        raise RewardOutOfRange(reward, low, high)


def range_of_rewards(problem: Problem, given: Any) -> tuple[float, float]:
    """The argument `reward_range`, else the model's, else (0, 1)."""
    value = (problem.reward_range or (0.0, 1.0)) if given is None else given
    if checks.floats("reward_range", value).shape != (2,):
        raise ValueError(f"reward_range must be a pair (low, high), got {value!r}")
    low, high = (checks.number("each end of reward_range", end, -_LARGEST_REWARD, _LARGEST_REWARD) for end in value)
    if low > high:
        raise ValueError(f"reward_range must be (low, high), in that order, got {value!r}")
    return low, high
