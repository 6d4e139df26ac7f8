"""NumPy's default generator, PCG64, as four plain words, so that compiled code can run one for each of many envs."""

from typing import Any

import numpy as np

from exactrl.arrays import Floats
from exactrl.jit import helper

_WORDS = [(word, np.uint64) for word in ("high", "low", "increment_high", "increment_low")]
STREAM = np.dtype((np.record, np.dtype(_WORDS, align=True)))  # a record has its fields as attributes in Python too

_MULTIPLIER_HIGH, _MULTIPLIER_LOW = np.uint64(0x2360ED051FC65DA4), np.uint64(0x4385DF649FCCF645)
_HALF, _LOWER_HALF = np.uint64(32), np.uint64(2**32 - 1)


def stream_of(generator: np.random.Generator) -> tuple[int, int, int, int]:
    """The `STREAM` that gives the numbers that `generator.random()` would."""
    state = generator.bit_generator.state["state"]
    return *divmod(state["state"], 2**64), *divmod(state["inc"], 2**64)


def fresh_streams(count: int) -> np.ndarray[Any, Any]:
    """Streams that no seed reproduces."""
    streams = np.random.PCG64().random_raw(count * STREAM.itemsize // 8).view(STREAM)
    streams["increment_low"] |= np.uint64(1)
    return streams


@helper
def fill(stream: Any, noise: Floats, count: int) -> None:
    """Put the stream's next `count` uniforms at the start of `noise`."""
    for at in range(count):
        low = stream.low * _MULTIPLIER_LOW + stream.increment_low
        high = stream.high * _MULTIPLIER_LOW + stream.low * _MULTIPLIER_HIGH + stream.increment_high
        high += _high_product(stream.low, _MULTIPLIER_LOW) + np.uint64(low < stream.increment_low)
        stream.high, stream.low = high, low
        folded, turn = high ^ low, high >> np.uint64(58)
        bits = folded >> turn | folded << (-turn & np.uint64(63))
        noise[at] = np.int64(bits >> np.uint64(11)) * 2.0**-53


@helper
def _high_product(a: Any, b: Any) -> Any:
    """The upper 64 bits of a 128-bit product."""
    a_high, a_low, b_high, b_low = a >> _HALF, a & _LOWER_HALF, b >> _HALF, b & _LOWER_HALF
    first = a_high * b_low + (a_low * b_low >> _HALF)
    second = a_low * b_high + (first & _LOWER_HALF)
    return a_high * b_high + (first >> _HALF) + (second >> _HALF)
