"""Two ways to solve `P g = g` and `g + h = r + P h` to several digits, for the chain of one policy.

Each closed class of the chain has an anchor, a state that it visits often. `times` are the steps that it takes from
each state to an anchor.
"""

from typing import TypeAlias

import numpy as np

from exactrl.arrays import Bools, Floats, Ints
from exactrl.exact.accuracy import UNIT, Inaccurate
from exactrl.exact.graphs import closed_classes
from exactrl.exact.linalg.linear_solver import LinearSolver
from exactrl.exact.linalg.relaxation import Relaxation
from exactrl.mdp import MDP

_RARE = 30  # an anchor is replaced by a state that is visited so many times as often


class ForgetfulChain:
    """Solves the two equations by sweeps. That there is one closed class follows if `times` pass their check."""

    def __init__(self, mdp: MDP, policy: Floats, relax: Relaxation) -> None:
        self.mdp, self.policy, self._relax = mdp, policy, relax
        self.recurrent = np.ones(mdp.n_states, bool)  # as far as is known
        self.anchors = np.array([_settled(mdp, policy, self.recurrent, 2).argmax()])
        self.anchored = np.arange(mdp.n_states) == self.anchors
        visit = self.anchored.astype(np.float64)
        share, head_starts = self.solve(visit, visit, 0.05 / mdp.n_states)
        with np.errstate(all="ignore"):
            self.times = (head_starts[self.anchors] - head_starts) / share

    def solve(self, rewards: Floats, rises: Floats, enough: float) -> tuple[Floats, Floats]:
        """g and h, until a sweep changes them by no more than `enough`."""
        values, centre = np.zeros(len(rewards)), rewards.mean()
        if np.isnan(gain := self._relax(rewards - centre, values, enough, 16 * UNIT)):
            raise Inaccurate
        return np.full(len(rewards), centre + gain), values


class AnchoredChain:
    """Solves the two equations to several digits. `classes` numbers the closed classes, and is -1 outside them."""

    def __init__(self, mdp: MDP, policy: Floats) -> None:
        self.mdp, self.policy = mdp, policy
        self.classes = closed_classes(mdp.transitions.graph(policy > 0))[: mdp.n_states]
        self.recurrent = self.classes >= 0
        self._anchor(_settled(mdp, policy, self.recurrent, 20))
        if not (visits := self.visits()).max() <= _RARE:
            self._anchor(np.nan_to_num(visits))
        self.times = self._solver.solve(np.ones(mdp.n_states))
        self._returns = 1 + self._expect(self.times)[self.anchors]

    def visits(self) -> Floats:
        """To each state, between two visits to the anchor of its class."""
        leaving = self.mdp.transitions.push(self.anchored[:, None] * self.policy)
        return self.anchored + self._solver.solve(leaving, transposed=True, precision=1e-3)

    def solve(self, rewards: Floats, rises: Floats, enough: float) -> tuple[Floats, Floats]:
        """g and h such that `g = rises + P g`, `g + h = rewards + P h`, and h is 0 at the anchors."""
        totals = self._solver.solve(np.where(self.recurrent, rewards, 0.0))
        gain = ((rewards + self._expect(totals))[self.anchors] / self._returns)[self.classes]
        if len(self.anchors) > 1:
            gain *= self.recurrent
            gain += ~self.recurrent * self._solver.solve(~self.recurrent * (rises + self._expect(gain)))
        return gain, self._solver.solve(rewards - gain)

    def _anchor(self, shares: Floats) -> None:
        order = np.lexsort((shares, self.classes))
        self.anchors: Ints = order[np.searchsorted(self.classes[order], np.arange(self.classes.max() + 1), "right") - 1]
        self.anchored = np.bincount(self.anchors, minlength=len(shares)) > 0
        self._solver = LinearSolver(self.mdp, self.policy, self.anchored)

    def _expect(self, values: Floats) -> Floats:
        return policy_mean(self.policy, self.mdp.transitions.expect(values))


LongRunChain: TypeAlias = ForgetfulChain | AnchoredChain


def _settled(mdp: MDP, policy: Floats, states: Bools, steps: int) -> Floats:
    """Where mass that is spread over `states` is after some steps. A little stays put, which damps any period."""
    shares = states.astype(np.float64)
    for _ in range(steps):
        shares = 0.2 * shares + 0.8 * mdp.transitions.push(shares[:, None] * policy)
    return shares


def policy_mean(policy: Floats, table: Floats) -> Floats:
    """The mean of each row of `table` under that row of `policy`."""
    return np.einsum("sa,sa->s", policy, table)
