"""DeepSea."""

import numpy as np

from exactrl import checks
from exactrl.envs.families.random_parts import instance_generator
from exactrl.mdp import MDP
from exactrl.mdp.entries import Entries, require_few_enough


def deep_sea(size: int = 10, stochastic: bool = False, instance_seed: int = 0) -> MDP:
    """Will the agent keep paying a small cost, for a reward that only `size` right moves in a row reveal?

    From bsuite. The agent sinks a row a step from the top left cell, and moves left or right. Moving right costs
    `0.01 / size`, and pays 1 in the bottom right cell. Which action means right is drawn for each cell.

    Ours differs in two ways. Its states are the cells that can be reached and one end state, with the row as the
    level and the column as the position, where bsuite shows a picture of the grid. And `stochastic` leaves out the
    Gaussian noise that bsuite adds to the rewards of the bottom corners, which changes no value.

    Args:
        size: The number of rows and of columns.
        stochastic: Whether a move to the right fails, and keeps its column, with probability `1 / size`.
        instance_seed: Picks the actions' meanings, as bsuite's `mapping_seed` does.
    """
    size = checks.integer("size", size)
    failure = 1 / size if checks.flag("stochastic", stochastic) else 0.0
    require_few_enough("the deep sea", 2 * size * (size + 1))
    right_action = instance_generator(instance_seed).binomial(1, 0.5, (size, size))

    rows, columns = (np.append(index, last) for index, last in zip(np.tril_indices(size), (size, 0), strict=True))
    end = len(rows) - 1
    right = np.append(right_action[np.tril_indices(size)], 0)[:, None] == np.arange(2)
    # The branches are: the move succeeds, it fails.
    moves = np.stack([np.where(right, 1, -1), np.zeros_like(right)], axis=-1)
    next_row = ((rows + 1) * (rows + 2) // 2)[:, None, None]
    successors = np.minimum(next_row + np.maximum(columns[:, None, None] + moves, 0), end)
    probabilities = np.where(right[..., None], [1 - failure, failure], [1.0, 0.0])
    rewards = np.where(right, (columns == size - 1)[:, None] - 0.01 / size, 0.0)
    return MDP(Entries.from_branches(successors, probabilities), rewards, levels=rows)
