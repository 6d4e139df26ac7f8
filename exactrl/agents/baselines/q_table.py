"""The table of action values that the optimistic agents act on, in the units of their papers.

The papers have rewards in [0, 1] and episodes of exactly H steps. So rewards are mapped onto [0, 1], and an episode
that ends early is taken to go on, paying what a reward of 0 is mapped to. Every policy keeps its rank. Under a
discounted horizon, the value of an outcome and the count of the steps left are discounted too.
"""

import math

import numpy as np

from exactrl import checks
from exactrl.agents import Problem, Step
from exactrl.agents.baselines.reward_range import range_of_rewards, require_in_range
from exactrl.agents.numerics import keep_available, largest, largest_available
from exactrl.arrays import Floats, Ints, frozen

END = 0  # the outcome of a step that ends the episode, where no state says so


class QTable:
    """A row of action values for each *cell*, level by level. Each value begins at the number of steps left.

    The cells are the states. If `pooled`, they are all pairs of a level and a position, even those that cannot occur.
    A level numbers its *pairs* of a cell and an action from 0. An *outcome* is `END`, or a cell of the next level,
    counted from 1. The values of unavailable pairs mean nothing, and are never read.

    Args:
        pooled: Whether the levels share what they have seen.
    """

    def __init__(self, problem: Problem, reward_range: tuple[float, float] | None, *, pooled: bool) -> None:
        assert problem.horizon is not None and problem.levels is not None
        horizon, width, positions = problem.horizon, problem.levels.width, problem.levels.positions
        levels, terminal = problem.levels.of_state.astype(np.int64), problem.levels.terminal.copy()
        cell_levels, cells = levels, np.arange(len(levels))
        self.horizon, self.by_step, self.pooled = horizon, problem.levels.by_step, pooled
        if self.pooled:
            checks.size("a table over levels, positions and actions", horizon * width * problem.n_actions)
            cell_levels, cell_positions = np.divmod(np.arange((horizon + 1) * width), width)
            cells = levels * width + positions
            terminal = np.isin(cell_positions, positions[terminal & (levels < horizon)]) | (cell_levels == horizon)
        self.levels, self.cells = frozen(levels), frozen(cells)  # of each state
        self.terminal = frozen(terminal)  # of each cell
        self.starts = frozen(np.searchsorted(cell_levels, np.arange(horizon + 2)))  # each level's first cell
        self.width = int(np.diff(self.starts).max())
        self.n_models = 1 if self.pooled else horizon  # the levels whose dynamics are learnt apart
        self.gamma = problem.levels.gamma
        self.spans = frozen(np.append(0.0, np.cumsum(self.gamma ** np.arange(horizon)))[::-1].copy())  # `steps_left`
        self.q = np.repeat(self.spans[cell_levels, None], problem.n_actions, axis=1)
        self.ahead = np.zeros(1 + self.width)  # the discounted value of each outcome, as `look_ahead` left it
        self.available, self.masked, self.most_actions = problem.available, problem.masked, problem.most_actions
        self.states = frozen(self._state_of_each_cell(positions) if self.masked else np.empty(0, np.int64))

        self.hidden_ends = problem.hidden_ends
        low, high = range_of_rewards(problem, reward_range)
        self.least_reward, self.greatest_reward = low, high
        if self.hidden_ends or terminal[: self.starts[horizon]].any():
            low, high = min(low, 0.0), max(high, 0.0)
        self.origin, self.unit = low, high - low or 1.0  # the reward that becomes 0, and the difference that becomes 1

    def in_reward_units(self) -> Floats:
        """The action values of each state."""
        values = self.unit * self.q[self.cells] + self.origin * self.spans[self.levels, None]
        values[~self.available] = -math.inf
        values[self.terminal[self.cells]] = 0.0
        return values

    def read_step(self, step: Step) -> tuple[int, int, float, int]:
        """A step's level, its pair, its reward in [0, 1] and its outcome."""
        require_in_range(step.reward, self.least_reward, self.greatest_reward, self.unit)
        level, cell, next_cell = self.levels[step.state], self.cells[step.state], self.cells[step.next_state]
        if self.levels[step.next_state] != level + 1 or self.terminal[cell]:
            raise ValueError("a step did not lead from a live state to the next level: a wrapper changes the states")
        # A model with levels also terminates at its horizon, which says nothing about the position reached.
        ended = step.terminated and (self.by_step or not self.terminal[next_cell])
        pair = (cell - self.starts[level]) * self.q.shape[1] + step.action
        outcome = END if ended else 1 + next_cell - self.starts[level + 1]
        return level, pair, (step.reward - self.origin) / self.unit, outcome

    def model_of(self, level: int) -> int:
        """The level under which the steps from `level` are kept."""
        return 0 if self.pooled else level

    def n_outcomes(self, level: int) -> int:
        """Of a step from `level`, with `END`."""
        return 1 + self.starts[level + 2] - self.starts[level + 1]

    def of_level(self, level: int) -> Floats:
        """A view of the values of a level's pairs."""
        return self.q[self.starts[level] : self.starts[level + 1]].ravel()

    def is_available(self, level: int, pair: int) -> bool:
        """Whether a level's pair can be taken."""
        if not self.masked:
            return True
        n_actions = self.q.shape[1]
        return bool(self.available[self.states[self.starts[level] + pair // n_actions], pair % n_actions])

    def steps_left(self, level: int) -> float:
        """A bound on the true values of a level."""
        return self.spans[level]

    def outcome_value(self, level: int, outcome: int) -> float:
        """The value of where a step from `level` has led."""
        cell = self.starts[level + 1] + outcome - 1
        if outcome == END or self.terminal[cell]:
            return self.spans[level + 1] * -self.origin / self.unit
        if self.masked:
            return largest_available(self.q[cell], self.available[self.states[cell]])
        return largest(self.q[cell])

    def look_ahead(self, level: int) -> float:
        """Fill `ahead` for `level`, and give its *peak*: the worth of a reward of 1 and the best outcome."""
        gamma = self.gamma
        self.ahead[END] = gamma * self.outcome_value(level, END)
        best = self.ahead[END] if self.hidden_ends else 0.0
        for outcome in range(1, self.n_outcomes(level)):
            self.ahead[outcome] = gamma * self.outcome_value(level, outcome)
            best = max(best, self.ahead[outcome])
        return min(1 + best, self.steps_left(level))

    def greedy(self, state: int, out: Floats) -> None:
        """Write the policy that is uniform over the best actions, so that their numbers play no part."""
        values, ties = self.q[self.cells[state]], 0
        if self.masked:
            keep_available(values, self.available[state], -math.inf, out)
            values = out
        best = largest(values)
        for value in values:
            ties += value == best
        for action in range(len(out)):
            out[action] = (values[action] == best) / ties

    def _state_of_each_cell(self, positions: Ints) -> Ints:
        """Whose available actions it has. A cell that cannot occur has those of the first state at its position."""
        states = np.zeros(len(self.q), np.int64)
        if self.pooled:
            known, firsts = np.unique(positions, return_index=True)
            states.reshape(-1, self.width)[:, known] = firsts
        states[self.cells] = np.arange(len(self.cells))
        return states
