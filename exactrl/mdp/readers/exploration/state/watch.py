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
        self._lists, self._traced, self._arrays, self._others = [], [], [], []
        for it in objects:
            if type(it) is list:
                self._lists.append(it)
            elif kind_of(type(it)).traced:
                self._traced.append(it)
            elif type(it) is np.ndarray:
                self._arrays.append(it)
            else:
                self._others.append((it, kind_of(type(it)).read(it)))
        # The referents leave out where one object's end, and the keys of a dict if all of them are text.
        self._sized = [it for it in self._traced if issubclass(type(it), _COLLECTIONS)]
        self._keyed = [it for it in self._sized if isinstance(it, dict) and not _shows_keys(it)]
        self._traced += scopes
        self._copies = list(map(list.copy, self._lists))  # comparing with these is several times quicker
        self._referents, self._rest = gc.get_referents(*self._traced), self._read_rest()

    def identical(self) -> bool:
        """Whether each holds the very objects that it held."""
        now, before = [gc.get_referents(*self._traced), *self._lists], [self._referents, *self._copies]
        if list(map(len, now)) != list(map(len, before)):
            return False
        return all(map(is_, chain.from_iterable(now), chain.from_iterable(before))) and self._same_rest()

    def equal(self) -> bool:
        """Whether each holds the objects that it held, or equal ones. This is several times quicker."""
        try:
            same_items = self._lists == self._copies and gc.get_referents(*self._traced) == self._referents
            return same_items and self._same_rest()
        except Exception:  # an object was replaced by one that cannot be compared with it
            return False

    def _read_rest(self) -> list[Any]:
        return [*map(len, self._sized), *chain.from_iterable(self._keyed), *map(_TOBYTES, self._arrays)]

    def _same_rest(self) -> bool:
        if self._read_rest() != self._rest:
            return False
        return not self._others or all(same(kind_of(type(it)).read(it), content) for it, content in self._others)


def _shows_keys(mapping: Any) -> bool:
    return type(mapping) is dict and 0 < 2 * len(mapping) == len(gc.get_referents(mapping))
