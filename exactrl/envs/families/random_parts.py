"""Random parts that several families draw. A change here would change what an id means."""

import numpy as np

from exactrl import checks
from exactrl.arrays import Bools, Floats, Ints
from exactrl.mdp.entries import Entries

GRID = 2**24  # float32 holds multiples of 1 / GRID exactly, so the model and the observations agree


def instance_generator(instance_seed: int) -> np.random.RandomState:
    """NumPy's legacy generator, whose stream is frozen across releases."""
    return np.random.RandomState(checks.integer("instance_seed", instance_seed, 0, 2**32 - 1))


def peaked_distributions(rng: np.random.RandomState, main: Ints, allowed: Bools, most_spread: float) -> Floats:
    """Row i spreads up to `most_spread` over its `allowed` columns, and has the rest at `main[i]`."""
    spread = rng.standard_exponential((len(main), allowed.shape[1])) * allowed
    spread *= (rng.uniform(0, most_spread, len(main)) * GRID / spread.sum(axis=1))[:, None]
    spread = np.floor(spread)
    spread[np.arange(len(main)), main] += GRID - spread.sum(axis=1)
    return spread / GRID


def random_branches(rng: np.random.RandomState, rows: int, targets: int, branching: int) -> tuple[Ints, Floats]:
    """For each row, a uniform choice of `branching` distinct targets, and uniform probabilities over them."""
    chosen = np.empty((rows, branching), np.int64)
    if branching == targets:
        chosen[:] = np.arange(targets)
    elif branching**2 > targets:
        for row in chosen:
            row[:] = rng.permutation(targets)[:branching]
    else:
        # Floyd's sampling, which never looks at all the targets.
        for column, newest in enumerate(range(targets - branching, targets)):
            drawn = rng.randint(newest + 1, size=rows, dtype=np.int64)
            chosen[:, column] = np.where((chosen[:, :column] == drawn[:, None]).any(axis=1), newest, drawn)
    return chosen, rng.dirichlet(np.ones(branching), rows)


def random_entries(rng: np.random.RandomState, n_states: int, n_actions: int, branching: int) -> Entries:
    """Transitions with `random_branches` for every state and action."""
    branches = random_branches(rng, n_states * n_actions, n_states, branching)
    return Entries.from_branches(*(part.reshape(n_states, n_actions, branching) for part in branches))
