"""What every form of transitions can do. In each, the pair (s, a) is row `s * n_actions + a`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from exactrl import checks
from exactrl.arrays import Bools, Floats, Ints, Sparse, frozen
from exactrl.jit import helper
from exactrl.mdp.entries import require_few_enough
from exactrl.mdp.levels import Levels
from exactrl.mdp.sampling import Sampler


@dataclass(frozen=True, eq=False, repr=False)
class Transitions(ABC):
    """`P(t | s, a)`. Only `to_dense` and `chain` make an array of all pairs of states."""

    n_states: int
    n_actions: int

    is_sparse: ClassVar[bool] = False  # whether `listed` costs nothing

    def __repr__(self) -> str:
        return f"{type(self).__name__}(n_states={self.n_states}, n_actions={self.n_actions})"

    @property
    def certain(self) -> bool:
        """Whether each state and action is known to have just one successor."""
        return False

    @property
    @abstractmethod
    def size(self) -> int:
        """The terms that `expect` sums: for each state and action, its successors or its factors."""

    @abstractmethod
    def expect(self, values: Floats) -> Floats:
        """The expected value of the next state, `(S, A)`. Each further axis of `values` is one of the result."""

    @abstractmethod
    def expect_between(self, sources: slice | Ints, successors: slice | Ints, values: Floats) -> Floats:
        """`expect` from `sources` alone, of each column of `values`, which has a row for each of `successors`."""

    @abstractmethod
    def push(self, flow: Floats) -> Floats:
        """Where mass that lies on the pairs (s, a) is one step later."""

    @abstractmethod
    def squared_norms(self) -> Floats:
        """Of the distribution of the next state, for each state and action."""

    @abstractmethod
    def to_dense(self) -> Floats:
        """P as an `(S, A, S)` array."""

    @abstractmethod
    def sampler(self, rewards: Floats, transition_rewards: Floats | None = None) -> Sampler:
        """The tables from which steps are drawn. A step pays the reward of its transition, if it has one."""

    def listed(self) -> "Transitions":
        """Compressed rows, if this form can make them without a dense array. Else itself."""
        return self

    # The form of a horizon is never given to `MDP` or stored, and does without the next six.

    def content(self) -> dict[str, Any]:
        """The arrays that a file holds."""
        raise NotImplementedError

    def require_fit(self, levels: Levels | None, terminal: Bools) -> None:
        """Refuse levels and terminal states that these transitions do not obey."""
        raise NotImplementedError

    def absorbing(self) -> Bools:
        """The states in which every action stays for sure."""
        raise NotImplementedError

    def drift(self, values: Floats, origins: Floats) -> tuple[Floats, Floats]:
        """For each pair, the compensated mean of `values[t] - origins[s]` over successors t, and its terms' size."""
        raise NotImplementedError

    def graph(self, taken: Bools) -> Sparse:
        """The steps that the pairs `taken` make possible, however unlikely: a probability may underflow.

        Each step has length 2, so that it can pass through a hub. Hubs are numbered after the states.
        """
        raise NotImplementedError

    def chain(self, policy: Floats, states: Bools) -> Floats:
        """The chances of a step of `policy` from each of `states` to each."""
        raise NotImplementedError

    def reachable_levels(self, start: Bools, terminal: Bools, horizon: int) -> Levels:
        """The states that can be occupied at each time up to `horizon`."""
        checks.size(f"a horizon of {horizon} over {self.n_states} states", (horizon + 1) * len(start) * self.n_actions)
        reached = np.zeros((horizon + 1, self.n_states), bool)
        reached[0] = start
        for level in range(1, horizon + 1):
            reached[level] = self._successors_of(reached[level - 1] & ~terminal)
            if np.array_equal(reached[level], reached[level - 1]):
                reached[level:] = reached[level]
                break
        require_few_enough(f"the model with a horizon of {horizon}", int(reached.sum()) * self.n_actions)
        of_state, positions = (frozen(index.astype(np.int32)) for index in np.nonzero(reached))
        return Levels(of_state, positions, width=self.n_states, unrolled=True)

    def _successors_of(self, states: Bools) -> Bools:
        return self.push(np.outer(states, np.ones(self.n_actions))) > 0


@helper
def two_sum(total: float, lost: float, term: float) -> tuple[float, float]:
    """Knuth's two-sum: `lost` gathers what `total` rounds away, so the error does not grow with the number of terms."""
    new = total + term
    taken = new - total
    return new, lost + ((total - (new - taken)) + (term - taken))
