"""The values and the tables that a study is described with."""

import math
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from exactrl import checks

MAX_RUNS = 1_000_000

_LONGEST_TYPED_FLOAT = 15


def _is_many(value: Any) -> bool:
    return isinstance(value, list | tuple | range | np.ndarray)


def listed(value: Any) -> list[Any]:
    """One value or several, as a list."""
    if isinstance(value, range) and len(value) > MAX_RUNS:
        raise ValueError(f"a study may have at most {MAX_RUNS:,} runs")
    if isinstance(value, np.ndarray):
        value = value.tolist()
    return list(value) if _is_many(value) else [value]


def _integers(what: str, values: Any, low: int, high: int = 2**62) -> list[int]:
    try:
        numbers = [checks.integer(what, value, low, high) for value in listed(values)]
    except TypeError as error:  # pydantic says where a ValueError arose, and lets any other through
        raise ValueError(str(error)) from None
    if len(set(numbers)) < len(numbers):
        raise ValueError(f"{what} is listed twice")
    return numbers


def seeds(value: Any, first: int = 0) -> list[int]:
    """A list of seeds, or a number of them that count from `first`."""
    if _is_many(value):
        return _integers("a seed", value, 0, 2**32 - 1)
    return list(range(first, first + _integers("the number of seeds", value, 1, MAX_RUNS)[0]))


def checkpoints(value: Any) -> int | list[int]:
    if _is_many(value):
        return sorted(_integers("a checkpoint", value, 0))
    return _integers("the number of checkpoints", value, 1, 100_000)[0]


def timeout(value: Any) -> float:
    try:
        return math.inf if value in (None, math.inf) else checks.positive("the number of seconds", value)
    except TypeError as error:
        raise ValueError(str(error)) from None


def grid_values(value: Any) -> list[Any]:
    if not _is_many(value):
        raise ValueError(f"a grid takes a list of values, got {value!r}")
    return listed(value)


def value_text(value: Any) -> str:
    """An argument in a label. A float with all of its digits, as `np.geomspace` gives them, is rounded."""
    return f"{value:.6g}" if isinstance(value, float) and len(str(value)) > _LONGEST_TYPED_FLOAT else str(value)


Seeds = Annotated[list[int], Field(min_length=1), BeforeValidator(lambda value: seeds(value))]
Counts = Annotated[list[int], Field(min_length=1), BeforeValidator(lambda value: _integers("a budget", value, 1))]
Label = Annotated[str, Field(min_length=1)]


class Table(BaseModel):
    """Refuses an unknown key, with the nearest known one."""

    model_config = ConfigDict(frozen=True, strict=True)
    _unknown_key_hint: ClassVar[str] = ""
    _other_keys: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def _spelt_out(cls, given: Any) -> Any:
        return given

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: Any) -> Any:
        given = cls._spelt_out(given)
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                hint = checks.suggestion(key, [*cls.model_fields, *cls._other_keys])
                raise ValueError(f"unknown key {key!r}{cls._unknown_key_hint}: {hint}")
        return given
