"""The generator that an env is given: it takes each branch of each draw in turn."""

import functools
import math
import operator
import random
from collections.abc import Callable
from typing import Any

import numpy as np

from exactrl.mdp.readers.exploration.draws.branches import MAX_DRAWS, Branches
from exactrl.mdp.readers.exploration.draws.uniform import Uniform, UniformArray

GENERATORS = (np.random.Generator, np.random.RandomState, np.random.BitGenerator, random.Random)

_LARGEST_BINOMIAL = 1000  # beyond it, the coefficients overflow


class Draws:
    """NumPy's draws, under their own names and arguments, as choices among `branches`."""

    def __init__(self, branches: Branches) -> None:
        self._branches = branches
        self._numpy = np.random.default_rng(0)  # it checks the arguments, and shows the form of the result
        self._latest: dict[Any, tuple[list[int], list[float]]] = {}

    def random(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        if size is None and out is None:
            self._branches.count_draws()
            return Uniform(self._branches, 0.0, 1.0)
        if out is not None:
            self._branches.refuse("uniform draws are written into an array. Leave out `out`, and compare them")
        return self.uniform(size=size)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        def draw(low: float, high: float) -> Any:
            return Uniform(self._branches, float(low), float(high), np.ndim(form) > 0) if low < high else float(low)

        form = self._numpy.uniform(low, high, size)
        draws = self._each(draw, form, low, high, dtype=object)
        return UniformArray(self._branches, draws) if type(draws) is np.ndarray else draws

    def integers(
        self, low: Any, high: Any = None, size: Any = None, dtype: Any = np.int64, endpoint: Any = False
    ) -> Any:
        def draw(low: int, high: int) -> int:
            return int(low) + self._below(int(high) - int(low) + bool(endpoint))

        first, last = (0, low) if high is None else (low, high)
        if type(first) is int is type(last) and first < last and not endpoint and (dtype is np.int64 or dtype is int):
            if size is None:  # the usual calls, made quick
                self._branches.count_draws()
                return dtype(first + self._below(last - first))
            if type(size) is int and size > 0:
                self._branches.count_draws(size)
                return np.array([first + self._below(last - first) for _ in range(size)], np.int64)
        form = self._numpy.integers(low, high, size, dtype, endpoint)
        return self._each(draw, form, first, last)

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        def draw(n: int, p: float) -> int:
            n, p = int(n), float(p)
            if n > _LARGEST_BINOMIAL:
                self._branches.refuse(f"a binomial draw has more than {_LARGEST_BINOMIAL} trials. Use fewer")
            return self._weighted([math.comb(n, k) * p**k * (1 - p) ** (n - k) for k in range(n + 1)])

        return self._each(draw, self._numpy.binomial(n, p, size), n, p)

    def choice(
        self, a: Any, size: Any = None, replace: bool = True, p: Any = None, axis: int = 0, shuffle: bool = True
    ) -> Any:
        options = np.asarray(a)
        if size is None and options.ndim <= 1 and not axis:
            pick = self._pick(len(options) if options.ndim else operator.index(a), p)
            return options[pick] if options.ndim else pick
        self._numpy.choice(a, size, replace, p, axis, shuffle)
        n, count = options.shape[axis] if options.ndim else int(a), 1 if size is None else int(np.prod(size))
        if not (replace or shuffle):
            self._branches.refuse("choice with shuffle=False has an order that NumPy leaves open. Leave that out")
        self._branches.count_draws(count)
        self._branches.require_few(n if p is None else 0)
        weights, picks = [1.0] * n if p is None else np.asarray(p, np.float64).tolist(), []
        for _ in range(count):
            picks.append(self._weighted(weights))
            if not replace:
                weights[picks[-1]] = 0.0
        indices = np.array(picks, np.int64).reshape(() if size is None else size).copy()
        return options.take(indices, axis) if options.ndim else indices

    def permutation(self, x: Any, axis: int = 0) -> Any:
        items = np.arange(x) if isinstance(x, int | np.integer) else np.asarray(x)
        return items.take(self._order(items.shape[axis]), axis)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        if isinstance(x, np.ndarray):
            x[...] = self.permutation(x, axis)
            return
        for place, item in enumerate([x[index] for index in self._order(len(x))]):
            x[place] = item

    def _pick(self, n: int, p: Any) -> int:
        """One of n. A call is repeated for each of its outcomes, so the latest chances are kept."""
        self._branches.count_draws()
        if p is None and n > 0:
            return self._below(n)
        weights = np.asarray(p, np.float64)
        if (key := (n, weights.shape, weights.tobytes())) not in self._latest:
            self._numpy.choice(n, p=p)
            if len(self._latest) > MAX_DRAWS:
                self._latest.clear()
            self._latest[key] = _possible(weights.tolist())
        possible, chances = self._latest[key]
        return possible[self._branches.choose(chances)]

    def _order(self, n: int) -> list[int]:
        self._branches.count_draws()
        self._branches.require_few(math.factorial(min(n, 20)))
        left = list(range(n))
        return [left.pop(self._below(len(left))) for _ in range(n)]

    def _below(self, n: int) -> int:
        self._branches.require_few(n)
        return self._branches.choose(_even(n))

    def _weighted(self, weights: list[float]) -> int:
        possible, chances = _possible(weights)
        return possible[self._branches.choose(chances)]

    def _each(self, draw: Callable[..., Any], form: Any, *arguments: Any, dtype: Any = None) -> Any:
        """A `draw` for each entry of `form`, which is a result of the real generator."""
        if not isinstance(form, np.ndarray):
            self._branches.count_draws()
            return draw(*arguments) if dtype else type(form)(draw(*arguments))
        self._branches.count_draws(form.size)
        draws = map(draw, *(np.broadcast_to(argument, form.shape).flat for argument in arguments))
        return np.fromiter(draws, dtype or form.dtype, form.size).reshape(form.shape).copy()  # NumPy's is no view


class BranchingGenerator(np.random.Generator):
    """Stands in for an env's `np_random`.

    Attributes:
        real: If it is set, every draw is this generator's.
        fault: If it is set, why no draw may be enumerated.
    """

    def __init__(self, branches: Branches) -> None:
        super().__init__(np.random.PCG64(0))
        self.branches, self.draws = branches, Draws(branches)
        self.real: np.random.Generator | None = None
        self.fault: str | None = None

    def __reduce__(self) -> Any:
        self.branches.refuse("the generator is copied, so later draws would repeat the copy's. Do not copy it")

    def __deepcopy__(self, memo: Any) -> Any:
        self.__reduce__()


def _method(name: str) -> Callable[..., Any]:
    enumerated = getattr(Draws, name, None)

    def method(self: BranchingGenerator, *arguments: Any, **keywords: Any) -> Any:
        if self.real is not None:
            return getattr(self.real, name)(*arguments, **keywords)
        if self.branches.refusal is not None:  # the env swallowed the interruption: let it come to an end
            return getattr(np.random.Generator, name)(self, *arguments, **keywords)
        if enumerated is None or self.fault:
            self.branches.refuse(
                self.fault
                or f"np_random.{name} draws in a way that cannot be enumerated. Use integers, choice, binomial, "
                "permutation or shuffle, or compare random() with a probability"
            )
        return enumerated(self.draws, *arguments, **keywords)

    return method


for _name, _value in vars(np.random.Generator).items():
    if callable(_value) and not _name.startswith("_"):
        setattr(BranchingGenerator, _name, _method(_name))


def _possible(weights: list[float]) -> tuple[list[int], list[float]]:
    possible, total = [index for index, weight in enumerate(weights) if weight > 0], math.fsum(weights)
    return possible, [weights[index] / total for index in possible]


@functools.lru_cache(maxsize=64)
def _even(n: int) -> tuple[float, ...]:
    return (1 / n,) * n
