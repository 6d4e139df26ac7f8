"""Streams of uniforms, drawn in blocks for speed, in a way that no result depends on."""

from typing import Any

import numpy as np

from exactrl import checks
from exactrl.arrays import Floats
from exactrl.jit import compiled_as, helper, seldom

_LARGEST_BLOCK = 4096


def read_seed(seed: Any) -> int:
    """A seed as `reset` takes it."""
    return checks.integer("seed", seed, 0, 2**128)


def side_generator(seed: int | None, purpose: int) -> np.random.Generator:
    """A generator that is independent of the env's own for the same seed, and of those for other purposes."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(purpose,)))


class Uniforms:
    """The numbers `generator.random()`, one after another. The next one is `block[at]`."""

    __slots__ = ("_earlier", "at", "block", "generator", "size", "values")

    def __init__(self, generator: np.random.Generator, unread: Floats | None = None, used: int = 0) -> None:
        self.generator, self._earlier = generator, used
        self.block, self.at, self.size = np.empty(_LARGEST_BLOCK), 0, 0 if unread is None else len(unread)
        self.block[: self.size] = unread
        self.values: Any = self.block.data  # gives Python floats, and three times as fast as the array

    @property
    def used(self) -> int:
        """How many numbers have been taken so far."""
        return self._earlier + self.at

    @helper
    def take(self, count: int) -> int:
        """Use up `count` numbers, which are few, and return the index of the first."""
        at = self.at
        if at + count > self.size:
            self.refill()
            at = 0
        self.at = at + count
        return at

    @seldom
    def refill(self) -> None:
        """Move the unread numbers to the front, and draw more. Blocks start small, since a seeded reset drops one."""
        unread = self.size - self.at
        for index in range(unread):
            self.block[index] = self.block[self.at + index]
        self._earlier, self.at, self.size = self._earlier + self.at, 0, min(4 * self.size + 16, _LARGEST_BLOCK)
        _draw(self.generator, self.block[unread : self.size])

    def snapshot(self) -> dict[str, Any]:
        """What `restored` needs to go on from here, if the generator is NumPy's default kind."""
        bits = np.random.PCG64()
        bits.state = self.generator.bit_generator.state  # type: ignore[assignment]
        return dict(bits.advance(self.at - self.size).state)

    @classmethod
    def restored(cls, snapshot: dict[str, Any]) -> "Uniforms":
        """The stream that `snapshot` was taken of."""
        generator = np.random.Generator(np.random.PCG64())
        generator.bit_generator.state = snapshot
        return cls(generator)

    def __reduce__(self) -> tuple[Any, ...]:
        return Uniforms, (self.generator, self.block[self.at : self.size].copy(), self.used)


def _draw_each(generator: np.random.Generator, out: Floats) -> None:
    for index in range(len(out)):
        out[index] = generator.random()


@compiled_as(_draw_each)
def _draw(generator: np.random.Generator, out: Floats) -> None:
    generator.random(out=out)
