"""What the user's factories and wrappers can be called with, and where their errors come from."""

import inspect
import traceback
from collections.abc import Callable, Collection
from typing import Any

from exactrl import checks


def takes_any_keyword(function: Callable[..., Any]) -> bool:
    """Whether it has `**kwargs`."""
    return any(it.kind is it.VAR_KEYWORD for it in inspect.signature(function).parameters.values())


def nearest_argument(name: str, known: Collection[str]) -> str:
    """The end of an error about an unknown argument."""
    return checks.suggestion(name, known) if known else "it takes none"


def raised_within(package: str, error: Exception) -> bool:
    """Whether the error has passed through a module of that package."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__))
    return any(module.startswith(f"{package}.") for module in modules)
