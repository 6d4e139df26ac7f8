"""Refuses functions whose answers may depend on more than their arguments, with the explorer's own instruments.

The guards notice any draw, whether or not it changed an answer. Memory shows when calls are made again in another
order. If something within the functions' reach has changed, or could not be watched, every call is made again. What
changes must then come to rest, as a cache does. A count or a home-made generator does not.
"""

import contextlib
import itertools
import pickle
import types
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from exactrl.mdp.readers.exploration.draws.branches import Branches
from exactrl.mdp.readers.exploration.draws.guards import Guards
from exactrl.mdp.readers.exploration.refusals import ExplorationError, Interruption
from exactrl.mdp.readers.exploration.state.changes import ChangeTracker
from exactrl.mdp.readers.exploration.state.snapshots import Variables

_REPEATS = 1000  # the calls that are made again although nothing seems amiss
_MOST_ITEMS, _MOST_BYTES, _GLANCE = 5000, 2**20, 8
_NO_DRAWS = "Do not sample: yield every outcome with its probability"
_NO_MEMORY = "Put all that matters into the state"


class _Memory(ChangeTracker):
    """What the functions can reach. A large table is known only by a checksum, since walking it would be slow.

    Attributes:
        is_whole: Whether all of it can be watched.
    """

    def __init__(self, roots: Sequence[Any], notice: Callable[[Any], None]) -> None:
        self.is_whole, self._room = True, _MOST_ITEMS
        self._large: list[Any] = []
        self._large_paths: list[str] = []
        super().__init__(roots, self._pass_over, notice)
        self._large_at_first = self._large.copy()  # more may turn up later
        self._first_checksum = _checksum(self._large_at_first)
        self.is_whole &= self._first_checksum is not None

    def digests(self) -> dict[str, Any]:
        """One for each variable that has been seen to change."""
        self.learn()
        variables = Variables(self, list(self.variables.values()), self._notice, lenient=True)
        digests: dict[str, Any] = {path: digest for path, (digest, _) in variables.describe().items()}
        if (checksum := _checksum(self._large_at_first)) != self._first_checksum:
            digests[" or ".join(self._large_paths[:_GLANCE])] = checksum
        return digests

    def _note_table(self, table: Any, path: str) -> None:
        self._large.append(table)
        self._large_paths.append(path)

    def _pass_over(self, _: str) -> bool:
        self.is_whole = False
        return True

    def _held_by(self, it: Any, path: str, owner: Any) -> list[tuple[Any, str, Any]]:
        if issubclass(type(it), np.ndarray) and it.nbytes > _MOST_BYTES:
            self._note_table(it, path)
            return []
        if owner is None and issubclass(type(it), dict | list | tuple | set | frozenset):
            if len(it) > self._room:
                self._note_table(it, path)
                items = itertools.islice(it.values() if isinstance(it, dict) else it, 0 if "[" in path else _GLANCE)
                return [(item, f"{path}[...]", None) for item in items]
            self._room -= len(it)
        return super()._held_by(it, path, owner)


class Purity:
    """Watches the functions among `roots`, from now on."""

    def __init__(self, roots: Sequence[Any]) -> None:
        self._branches = Branches()
        self._guards = Guards(self._branches, _NO_DRAWS, f"{_NO_MEMORY}, and write no file meanwhile")
        with _as_refusal():
            self._memory = _Memory(roots, self._guards.notice)

    def run(self, calls: Callable[[], int], repeat: Callable[[int], str | None]) -> None:
        """Run `calls`, which returns their number. `repeat` makes one again, and names it if its answer differs."""
        guards = self._guards
        with _as_refusal(), guards.standing():
            try:
                count = self._guarded(calls)
                self._require_no_memory(count, repeat)
            except ValueError:  # a draw may be what lies behind it
                self._require_no_draws()
                raise

    def _guarded(self, function: Callable[..., Any], *arguments: Any) -> Any:
        guards, result = self._guards, None
        with contextlib.suppress(Interruption):
            is_suspect = guards.suspects(self._memory.code.names)
            result = guards.profiled(function, *arguments) if is_suspect else function(*arguments)
        self._require_no_draws()
        return result

    def _require_no_draws(self) -> None:
        if self._branches.refusal is not None:
            raise ExplorationError(self._branches.refusal) from None
        if self._guards.moved():
            raise ExplorationError(f"it draws random numbers. {_NO_DRAWS}") from None

    def _require_no_memory(self, count: int, repeat: Callable[[int], str | None]) -> None:
        before, rng = self._memory.digests(), np.random.default_rng(0)
        length = _REPEATS if self._memory.is_whole and not before else max(count, _REPEATS)
        order = (rng.choice(max(count, length), length, replace=False) % count).tolist()
        for _ in range(2):  # scratch values follow the order of the calls, so they are alike only the second time
            self._guarded(_require_same, repeat, order)
            after = self._memory.digests()
            if not (moving := [path for path in after if after[path] != before.get(path)]):
                return
            before = after
        raise ExplorationError(
            f"it has memory, since {moving[0] or 'an object'} keeps changing from call to call. {_NO_MEMORY}, and "
            "keep no count or log"
        )


def _checksum(tables: list[Any]) -> int | None:
    """Of the tables' pickle, which is never held whole. None if they have none."""
    checksum = 0

    def write(chunk: Any) -> None:
        nonlocal checksum
        checksum = zlib.crc32(pickle.PickleBuffer(chunk).raw(), checksum)

    try:
        pickle.dump(tables, types.SimpleNamespace(write=write), protocol=5)
    except Exception:  # an object's own way of pickling may raise anything
        return None
    return checksum


def _require_same(repeat: Callable[[int], str | None], order: Iterable[int]) -> None:
    if call := next(filter(None, map(repeat, order)), None):
        raise ExplorationError(
            f"{call} gave two different answers, so it is random or has memory. {_NO_DRAWS}. {_NO_MEMORY}"
        )


@contextlib.contextmanager
def _as_refusal() -> Iterator[None]:
    try:
        yield
    except ExplorationError as error:
        raise ValueError(f"cannot build an exact model from step and actions: {error}") from None
