"""Arguments that a schedule fills in when they are left open."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from exactrl import checks

_Value = TypeVar("_Value")


def follows_paper(schedule: str) -> bool:
    """Check the argument `schedule`."""
    return checks.choice("schedule", schedule, ("default", "paper")) == "paper"


def optional(check: Callable[..., _Value], name: str, value: Any, *bounds: float) -> _Value | None:
    """The checked value of an argument, or None if it is left to the schedule."""
    return None if value is None else check(name, value, *bounds)


def filled(defaults: Any, given: Mapping[str, Any]) -> Any:
    """A named tuple of `defaults`, with those of its fields that were `given` in their place."""
    return defaults._replace(**{name: given[name] for name in defaults._fields if given.get(name) is not None})
