"""A uniform draw that is known only to lie in an interval, and branches when it is compared."""

import functools
import itertools
import numbers
import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from exactrl.arrays import Bools
from exactrl.mdp.readers.exploration.draws.branches import Branches

# Probabilities that should sum to 1 may fall short by rounding. What they leave over is no outcome.
_ROUNDING = 1e-14

_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "divmod", "pow", "matmul")
_OTHER_USES = ("eq", "ne", "neg", "abs", "bool", "int", "float", "index", "round", "floor", "ceil", "trunc", "hash")
USED_AS_NUMBER = (
    "a uniform draw is used as a number, which gives it endless outcomes. Only compare it, as in "
    "`self.np_random.random() < p`, or draw with integers or choice"
)


class Unknown:
    """Refuses every use that would need a value."""

    __slots__ = ("_branches",)
    __array_ufunc__ = None  # so that an array leaves its comparisons to us

    def __init__(self, branches: Branches) -> None:
        self._branches = branches

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        self._branches.refuse(USED_AS_NUMBER)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        self._refuse()


for _name in (*_ARITHMETIC, *(f"r{name}" for name in _ARITHMETIC), *_OTHER_USES, "str", "format", "reduce_ex"):
    setattr(Unknown, f"__{_name}__", Unknown._refuse)


class Uniform(Unknown):
    """A number drawn evenly from `low` to `high`. If it is `in_array`, its comparisons give NumPy's booleans."""

    __slots__ = ("_high", "_in_array", "_low", "_run", "_top")

    def __init__(self, branches: Branches, low: float, high: float, in_array: bool = False) -> None:
        self._in_array = in_array
        self._branches, self._run, self._low, self._high, self._top = branches, branches.run, low, high, high

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return float  # an env that asks isinstance must go the way that it goes with a real draw

    def __lt__(self, other: Any) -> Any:
        return other is not self and self._below(other, True)

    def __gt__(self, other: Any) -> Any:
        return other is not self and self._below(other, False)

    def __le__(self, other: Any) -> Any:
        return other is self or self._below(other, True)  # a tie has probability 0

    def __ge__(self, other: Any) -> Any:
        return other is self or self._below(other, False)

    def _below(self, cut: Any, wanted: bool) -> Any:
        branches, low, high = self._branches, self._low, self._high
        if self._run != branches.run:
            self._refuse()
        if type(cut) is np.ndarray:
            cuts = cut.astype(np.float64, copy=False).tobytes()
            chances, edges, answers = _pieces(cuts, cut.shape, low, high, self._top, wanted)
            piece = branches.choose(chances)
            self._low, self._high = edges[piece], edges[piece + 1]
            return answers(piece)
        if type(cut) is not float and not issubclass(type(cut), numbers.Real):
            self._refuse()
        kind, cut = np.bool_ if self._in_array or isinstance(cut, np.generic) else bool, float(cut)
        if cut != cut:
            return kind(False)
        if cut <= low or cut >= high or _is_top(cut, low, self._top, _ROUNDING):
            return kind((cut > low) == wanted)
        if branches.choose(((cut - low) / (high - low), (high - cut) / (high - low))):
            self._low = cut
            return kind(not wanted)
        self._high = cut
        return kind(wanted)


class UniformArray(Unknown):
    """An array of such numbers."""

    __slots__ = ("_draws", "shape")

    def __init__(self, branches: Branches, draws: NDArray[np.object_]) -> None:
        self._branches, self._draws, self.shape = branches, draws, draws.shape

    def __len__(self) -> int:
        return len(self._draws)

    def __getitem__(self, index: Any) -> Any:
        part = self._draws[index]
        return UniformArray(self._branches, part) if type(part) is np.ndarray else part

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        self._refuse()

    def __lt__(self, other: Any) -> Bools:
        return self._compare(operator.lt, other)

    def __gt__(self, other: Any) -> Bools:
        return self._compare(operator.gt, other)

    __le__, __ge__ = __lt__, __gt__

    def _compare(self, comparison: Callable[[Any, Any], Any], other: Any) -> Bools:
        pairs = np.broadcast(self._draws, np.asarray(other))
        return np.array(list(itertools.starmap(comparison, pairs)), bool).reshape(pairs.shape)


def _is_top(cut: float, low: float, top: float, rounding: float) -> bool:
    return top == 1 and low >= 0 and cut > max(1 - rounding, low)


@functools.lru_cache(maxsize=256)
def _pieces(
    listed: bytes, shape: tuple[int, ...], low: float, high: float, top: float, below: bool
) -> tuple[list[float], list[float], Callable[[int], Any]]:
    """The chances and the edges of the pieces into which the cuts divide an interval, and the answer in each."""
    cuts, rounding = np.frombuffer(listed), max(_ROUNDING, len(listed) / 8 * sys.float_info.epsilon)
    cuts = np.reshape([high if _is_top(cut, low, top, rounding) else cut for cut in cuts.tolist()], shape)
    edges = [low, *np.unique(cuts[(low < cuts) & (cuts < high)]).tolist(), high]
    chances = (np.diff(edges) / (high - low)).tolist()
    return chances, edges, lambda piece: cuts > edges[piece] if below else cuts <= edges[piece]
