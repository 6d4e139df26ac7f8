"""A lazy result that says what it is at the prompt."""

from collections.abc import Iterator
from typing import TypeVar

_Item = TypeVar("_Item")


class Described(Iterator[_Item]):
    """An iterator that prints as its description."""

    def __init__(self, items: Iterator[_Item], description: str) -> None:
        self._items, self._description = items, description

    def __next__(self) -> _Item:
        return next(self._items)

    def __repr__(self) -> str:
        return f"<{self._description}>"
