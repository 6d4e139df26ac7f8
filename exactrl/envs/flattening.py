"""Observations of any space as flat vectors, for the agents that need those."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from exactrl import checks
from exactrl.arrays import Ints
from exactrl.mdp.observed import Observed
from exactrl.mdp.spaces import ARRAY_SPACES, as_text, from_text, leaves, part_at


@dataclass(frozen=True)
class Coding:
    """A vector holds the numbers of each array in an observation, and then a one-hot code of each other part.

    Attributes:
        arrays: The path and the shape of each array.
        codes: The path of each other part, and its values: the ends of a range of integers, or a list of texts.
    """

    arrays: tuple[tuple[Any, tuple[int, ...]], ...]
    codes: tuple[tuple[Any, tuple[int, int] | list[str]], ...]

    @classmethod
    def of(cls, observed: Observed) -> Coding:
        """For the observations of a model."""
        arrays, codes = [], list[Any]()
        for (path, leaf), column in zip(leaves(observed.space), observed.columns, strict=True):
            if isinstance(leaf, ARRAY_SPACES):
                arrays.append((path, column.shape[1:]))
            elif isinstance(leaf, spaces.Discrete):
                codes.append((path, (int(leaf.start), int(leaf.start + leaf.n))))
            else:
                codes.append((path, sorted(set(map(as_text, column)))))
        return cls(tuple(arrays), tuple(codes))

    @classmethod
    def restored(cls, text: str) -> Coding:
        """The inverse of `text`."""
        return cls(*from_text(text))

    def text(self) -> str:
        """For storage."""
        return as_text((self.arrays, self.codes))

    @property
    def dim(self) -> int:
        return sum(math.prod(shape) for _, shape in self.arrays) + sum(_width(values) for _, values in self.codes)

    def key(self, observation: Any) -> Hashable:
        """A quick way to know an observation again."""
        parts = (part_at(observation, path) for path, _ in (*self.arrays, *self.codes))
        return tuple(
            [it.tobytes() if type(it) is np.ndarray else it if type(it) in (int, str) else as_text(it) for it in parts]
        )

    def parts(self, observations: Any) -> tuple[NDArray[np.float32], Ints, bool]:
        """The leading numbers and the places of the ones, for one observation or a batch, and whether it was one."""
        try:
            arrays = [np.asarray(part_at(observations, path), np.float32) for path, _ in self.arrays]
            numbers = [_numbers(part_at(observations, path), values) for path, values in self.codes]
            shapes = [shape for _, shape in self.arrays] + [()] * len(numbers)
            (front,) = {it.shape[: it.ndim - len(shape)] for it, shape in zip(arrays + numbers, shapes, strict=True)}
            if len(front) > 1 or any(it.shape != front + shape for it, shape in zip(arrays, shapes, strict=False)):
                raise ValueError("an array has another shape")
        except (LookupError, TypeError, ValueError) as error:
            raise ValueError(f"an observation must be one of the env's own, alone or in a batch: {error}") from error
        count = math.prod(front)
        dense = np.hstack([np.empty((count, 0), np.float32), *(it.reshape(count, -1) for it in arrays)])
        firsts = np.cumsum([dense.shape[1], *(_width(values) for _, values in self.codes)])[:-1]
        return dense, (np.reshape(numbers, (-1, count)).T + firsts).astype(np.int32, order="C"), not front

    def vectors(self, observations: Any) -> tuple[NDArray[np.float32], bool]:
        """A row for each observation, and whether there was only one."""
        dense, hot, single = self.parts(observations)
        checks.size("the flattened observations", len(dense) * self.dim)
        vectors = np.zeros((len(dense), self.dim), np.float32)
        vectors[:, : dense.shape[1]] = dense
        vectors[np.arange(len(dense))[:, None], hot] = 1
        return vectors, single


def _width(values: tuple[int, int] | list[str]) -> int:
    return len(values) if isinstance(values, list) else values[1] - values[0]


def _numbers(part: Any, values: tuple[int, int] | list[str]) -> NDArray[Any]:
    if isinstance(values, list):
        known = {text: number for number, text in enumerate(values)}
        is_batch = isinstance(part, np.ndarray) and part.dtype.kind in "OU"
        if not is_batch and as_text(part) in known:
            return np.array(known[as_text(part)])
        return np.array([known[as_text(it)] for it in part])
    numbers = np.asarray(part)
    if numbers.dtype.kind not in "biu" or ((numbers < values[0]) | (numbers >= values[1])).any():
        raise ValueError(f"{part!r} is not an integer from {values[0]} to {values[1] - 1}")
    return numbers.astype(np.int64) - values[0]
