"""A quick test of whether any of many objects has changed."""

import collections
import gc
from collections.abc import Iterable
from itertools import chain
from operator import is_
from typing import Any

import numpy as np

from exactrl.mdp.readers.exploration.state.kinds import kind_of, same

_COLLECTIONS = (dict, list, set, collections.deque)
_TOBYTES = np.ndarray.tobytes


class Watch:
    """Remembers what some objects hold now. Of the `scopes` of classes and modules, the values say enough."""

    def __init__(self, objects: Iterable[Any], scopes: Iterable[Any] = ()) -> None:
        self._traced, self._arrays, self._others = [], [], []
        for it in objects:
            if kind_of(type(it)).traced:
                self._traced.append(it)
            elif type(it) is np.ndarray:
                self._arrays.append(it)
            else:
                self._others.append((it, kind_of(type(it)).read(it)))
        # The referents leave out where one object's end, and those keys of a dict that are text.
        self._sized = [it for it in self._traced if issubclass(type(it), _COLLECTIONS)]
        self._keyed = [it for it in self._sized if isinstance(it, dict)]
        self._traced += scopes
        self._referents, self._rest = gc.get_referents(*self._traced), self._read_rest()

    def identical(self) -> bool:
        """Whether each holds the very objects that it held."""
        referents = gc.get_referents(*self._traced)
        return (
            len(referents) == len(self._referents) and all(map(is_, referents, self._referents)) and self._same_rest()
        )

    def equal(self) -> bool:
        """Whether each holds the objects that it held, or equal ones. This is several times quicker."""
        try:
            return gc.get_referents(*self._traced) == self._referents and self._same_rest()
        except Exception:  # an object was replaced by one that cannot be compared with it
            return False

    def _read_rest(self) -> list[Any]:
        return [*map(len, self._sized), *chain.from_iterable(self._keyed), *map(_TOBYTES, self._arrays)]

    def _same_rest(self) -> bool:
        if self._read_rest() != self._rest:
            return False
        return not self._others or all(same(kind_of(type(it)).read(it), content) for it, content in self._others)
