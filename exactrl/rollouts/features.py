"""The vector that each state looks like, and that of each state and action.

Sums run in the order of the coordinates, so that a vector gives the same bits however it is held.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exactrl import checks
from exactrl.arrays import Floats, Ints, frozen
from exactrl.envs.observations import Observer


class Features:
    """The observation of each state as a vector. A `Discrete` observation is one-hot, and is cheap at any length.

    In a standard linear MDP, the vector holds the rows of all actions end to end, followed by any code of the level.

    Attributes:
        dim: The length of a vector.
    """

    def __init__(self, observer: Observer, *, tabular: bool, by_step: bool) -> None:
        self.dim, self._dense, self._hot = observer.dim, observer.dense, observer.hot
        self._tabular, self._by_step = tabular, by_step

    def dot(self, state: int, weights: Floats) -> float:
        """The inner product of a state's vector with `weights`."""
        row, total = self._row(state), 0.0
        for index in range(self._dense.shape[1]):
            total += np.float64(self._dense[row, index]) * weights[index]
        for index in range(self._hot.shape[1]):
            total += weights[self._hot[row, index]]
        return total

    def squared_norm(self, state: int) -> float:
        """The inner product of a state's vector with itself."""
        return self.moments(state)[1]

    def moments(self, state: int) -> tuple[float, float]:
        """The sum of a state's coordinates, and that of their squares."""
        row, total, squares = self._row(state), 0.0, 0.0
        for index in range(self._dense.shape[1]):
            value = np.float64(self._dense[row, index])
            total, squares = total + value, squares + value * value
        for _ in range(self._hot.shape[1]):
            total, squares = total + 1.0, squares + 1.0
        return total, squares

    def add_to(self, state: int, weights: Floats, scale: float) -> None:
        """Add `scale` times a state's vector to `weights`."""
        row = self._row(state)
        for index in range(self._dense.shape[1]):
            weights[index] += scale * np.float64(self._dense[row, index])
        for index in range(self._hot.shape[1]):
            weights[self._hot[row, index]] += scale

    def nonzeros(self, state: int, indices: Ints, values: NDArray[np.floating]) -> int:
        """Write the places and the values of a state's coordinates that are not 0, and give their number."""
        row, count = self._row(state), 0
        for index in range(self._dense.shape[1]):
            if self._dense[row, index] != 0:
                indices[count], values[count], count = index, self._dense[row, index], count + 1
        for index in range(self._hot.shape[1]):
            indices[count], values[count], count = self._hot[row, index], 1.0, count + 1
        return count

    def parts(self) -> tuple[NDArray[np.float32], Ints]:
        """For `__init__`: each observation's dense leading coordinates, and the indices of the ones among the rest.

        Like `table`, it is only for a tabular algorithm.
        """
        if not self._tabular:
            raise ValueError("with tabular=False there is no table of features: use dot, add_to and nonzeros")
        return frozen(self._dense.view()), frozen(self._hot.view())

    def table(self) -> Floats:
        """For `__init__`: a read-only array with the vector of each observation as a row."""
        dense, hot = self.parts()
        checks.size("the table of features", len(dense) * self.dim)
        return frozen(Observer(dense, hot, self.dim).observe(np.arange(len(dense))).astype(np.float64))

    def __repr__(self) -> str:
        return f"Features(dim={self.dim})"

    def _row(self, state: int) -> int:
        return state % len(self._dense) if self._by_step else state


class PairFeatures:
    """The features `phi(s, a)`, for algorithms whose action values are `phi(s, a) . w` with one flat array of weights.

    A vector is 0 outside one block. If the env shows a row of features for each action, that row fills the block of the
    state's level, and without a horizon there is only one block. Otherwise the state's features fill the action's
    block.

    Attributes:
        given: Whether the env shows a row for each action. Only our own envs do, also through wrappers that keep the
            shape. Any other env's matrix counts as the features of the state.
        n_blocks: The number of blocks.
        block_dim: The length of a block.
        dim: The length of a vector, `n_blocks * block_dim`.
    """

    def __init__(self, features: Features, observer: Observer, n_states: int, n_actions: int) -> None:
        self._features, self.given = features, observer.n_rows > 0
        self.n_blocks, self.block_dim = n_actions, observer.dim
        if self.given:
            levels = n_states // observer.n_states if features._by_step else observer.code_dim
            self.n_blocks, self.block_dim = max(levels, 1), observer.row_dim
        self.dim, self._code_start = self.n_blocks * self.block_dim, observer.dim - observer.code_dim

    def block(self, state: int, action: int) -> int:
        """The block outside which a pair's vector is 0."""
        if not self.given:
            return action
        if self.n_blocks == 1:
            return 0
        dense, hot = self._features._dense, self._features._hot
        if self._features._by_step:
            return state // len(dense)
        if hot.shape[1]:
            return hot[state, 0] - self._code_start
        level = 0
        for other in range(1, self.n_blocks):
            if dense[state, self._code_start + other] > dense[state, self._code_start + level]:
                level = other
        return level

    def dot(self, state: int, action: int, weights: Floats) -> float:
        """The inner product of a pair's vector with `weights`."""
        return self.dot_block(state, action, weights[self.block(state, action) * self.block_dim :])

    def dot_block(self, state: int, action: int, weights: Floats) -> float:
        """As `dot`, given only the weights of the pair's block. This is faster."""
        if not self.given:
            return self._features.dot(state, weights)
        total = 0.0
        for index in range(self.block_dim):
            total += self._entry(state, action, index) * weights[index]
        return total

    def squared_norm(self, state: int, action: int) -> float:
        """The inner product of a pair's vector with itself."""
        return self.moments(state, action)[1]

    def moments(self, state: int, action: int) -> tuple[float, float]:
        """The sum of a pair's coordinates, and that of their squares."""
        if not self.given:
            return self._features.moments(state)
        total, squares = 0.0, 0.0
        for index in range(self.block_dim):
            value = self._entry(state, action, index)
            total, squares = total + value, squares + value * value
        return total, squares

    def add_to(self, state: int, action: int, weights: Floats, scale: float) -> None:
        """Add `scale` times a pair's vector to `weights`."""
        self.add_to_block(state, action, weights[self.block(state, action) * self.block_dim :], scale)

    def add_to_block(self, state: int, action: int, weights: Floats, scale: float) -> None:
        """As `add_to`, given only the weights of the pair's block. This is faster."""
        if not self.given:
            self._features.add_to(state, weights, scale)
            return
        for index in range(self.block_dim):
            weights[index] += scale * self._entry(state, action, index)

    def nonzeros(self, state: int, action: int, indices: Ints, values: NDArray[np.floating]) -> int:
        """Write the places and the values of a pair's coordinates that are not 0, and give their number."""
        first, count = self.block(state, action) * self.block_dim, 0
        if not self.given:
            count = self._features.nonzeros(state, indices, values)
        else:
            for index in range(self.block_dim):
                if (value := self._entry(state, action, index)) != 0:
                    indices[count], values[count], count = index, value, count + 1
        for place in range(count):
            indices[place] += first
        return count

    def table(self) -> Floats:
        """For `__init__`: each pair's block, in a read-only array of shape `(observations, n_actions, block_dim)`."""
        if not self.given:
            table = self._features.table()
            return np.broadcast_to(table[:, None], (len(table), self.n_blocks, self.block_dim))
        dense = self._features.parts()[0]
        return frozen(dense.reshape(len(dense), -1, self.block_dim).astype(np.float64))

    def __repr__(self) -> str:
        return f"PairFeatures(n_blocks={self.n_blocks}, block_dim={self.block_dim}, given={self.given})"

    def _entry(self, state: int, action: int, index: int) -> float:
        return np.float64(self._features._dense[self._features._row(state), action * self.block_dim + index])


@contextlib.contextmanager
def showing(features: Features, batch: NDArray[Any]) -> Iterator[None]:
    """For a while, state i looks like `batch[i]`, which is a float32 vector or the place of the 1 in a one-hot code."""
    own, count = (features._dense, features._hot), len(batch)
    if batch.ndim == 1 and (outside := (batch < 0) | (batch >= features.dim)).any():
        raise ValueError(f"no state of this env has the observation {batch[outside.argmax()]}")
    try:
        if batch.ndim == 1:
            features._dense, features._hot = np.empty((count, 0), np.float32), batch.astype(np.int32).reshape(count, 1)
        else:
            features._dense, features._hot = batch, np.empty((count, 0), np.int32)
        yield
    finally:
        features._dense, features._hot = own
