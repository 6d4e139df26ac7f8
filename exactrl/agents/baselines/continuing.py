"""What the agents for average reward have in common: a task that never ends, and the transitions seen in it."""

import numpy as np

from exactrl.agents import Problem, Step
from exactrl.agents.baselines.counts import COUNT, WORK, Counts
from exactrl.agents.baselines.reward_range import range_of_rewards, require_in_range
from exactrl.arrays import Floats, Ints

_ENDS = (
    "this agent maximises the average reward of a task that never ends, and this env's episodes can end: use a "
    "continuing env, such as ContinuingRiverSwim, or an episodic agent, such as UCBVI or RLSVI"
)


class UnitRewards:
    """Maps the rewards of a task that never ends onto [0, 1], and refuses any other task."""

    def __init__(self, problem: Problem, reward_range: tuple[float, float] | None) -> None:
        if problem.can_end:
            raise ValueError(_ENDS)
        self.low, self.high = range_of_rewards(problem, reward_range)
        self.unit = self.high - self.low or 1.0

    def of(self, step: Step) -> float:
        """A step's reward."""
        if step.terminated:
            raise ValueError(_ENDS)
        require_in_range(step.reward, self.low, self.high, self.unit)
        return (step.reward - self.low) / self.unit


class Transitions(Counts):
    """The counts of one model, numbered 0, whose pairs are `state * A + action` and whose outcomes are states."""

    def __init__(self, problem: Problem) -> None:
        n_pairs = problem.n_states * problem.n_actions
        self._allocate(np.array([0, n_pairs]), [problem.n_states], n_pairs)

    def clear(self) -> None:
        """Forget every step."""
        self.n_diagonals.fill(0)
        self.lengths.fill(0)
        self.visits.fill(0.0)
        self.entries.fill(0.0)
        self.used = 0

    def count_successors(self, sizes: Ints) -> None:
        """Write, by rank, the number of distinct states that each tried pair has led to."""
        for diagonal in range(self.n_diagonals[0]):
            sizes[: self.lengths[diagonal]].fill(diagonal + 1)

    def shortfalls(self, values: Floats, best: float, moved: Floats) -> Floats:
        """By rank, the sum over a pair's steps of `best` less the next state's value, without its `moved` worst steps.

        It uses up `moved`.
        """
        self._sort_successors(values)
        sums, entries = self.sums, self.entries
        sums.fill(0.0)
        for diagonal in range(self.n_diagonals[0]):
            start = self.starts[diagonal]
            for rank in range(self.lengths[diagonal]):
                taken = min(entries[COUNT, start + rank], moved[rank])
                sums[rank] += (entries[COUNT, start + rank] - taken) * (best - entries[WORK, start + rank])
                moved[rank] -= taken
        return sums

    def _sort_successors(self, values: Floats) -> None:
        """Put each pair's in order of value, with the values in `WORK`. The last sweep has left little to move."""
        starts, outcomes, worth = self.starts, self.outcomes, self.entries[WORK]
        for diagonal in range(self.n_diagonals[0]):
            start = starts[diagonal]
            for rank in range(self.lengths[diagonal]):
                value, place = values[outcomes[start + rank]], diagonal
                while place > 0 and value < worth[starts[place - 1] + rank]:
                    self._swap_entries(starts[place] + rank, starts[place - 1] + rank)
                    worth[starts[place] + rank] = worth[starts[place - 1] + rank]
                    place -= 1
                worth[starts[place] + rank] = value
