"""The algorithm of Abbasi-Yadkori, Bartlett, Bhatia, Lazic, Szepesvari and Weisz, "POLITEX: Regret Bounds for Policy
Iteration Using Expert Prediction", with rewards in place of costs.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from exactrl import checks
from exactrl.agents import Problem, Step, algorithm
from exactrl.agents.baselines.continuing import UnitRewards
from exactrl.agents.baselines.lspe import LinearLSPE, OneHotLSPE
from exactrl.agents.baselines.regression import other_features
from exactrl.agents.hyperparameters import filled, follows_paper, optional
from exactrl.agents.numerics import add_scaled, copy_to
from exactrl.agents.softmax_policy import SoftmaxPolicy
from exactrl.arrays import Floats


class Hyperparameters(NamedTuple):
    """The settings of `Politex`, with none left open."""

    phase_length: int  # tau
    lr: float  # eta
    iterations: int
    replay: bool


@algorithm(phased=True, check_bounds=False, by_features=True)
class Politex(SoftmaxPolicy):
    """In each phase, plays the softmax of the summed action values of all its earlier policies.

    It maximises the average reward. It needs finitely many states, and a task that never ends. Its action values are
    linear in the same features as those of `LSVIUCB`.

    Args:
        phase_length: The paper's tau, the number of steps in a phase. By default it is the square root of the budget T.
        lr: The paper's eta, for rewards that are mapped onto [0, 1]. The default is 1, and the paper's is
            `sqrt(8 ln(A) tau / T)`. The paper also divides by a bound on the span of the values, which we take as 1.
        iterations: The iterations of least-squares policy evaluation after each phase. The default is 3, and 50 with
            `schedule="paper"`. Many more let one short phase give wild values.
        replay: True, the default, evaluates a policy on the steps of all phases, starting from the last weights. False,
            as in the paper, uses only its own phase and starts from 0.
        reward_range: The least and the greatest reward. By default it is the model's, or (0, 1) if that is unknown.
            A reward outside it raises a `ValueError`.
        schedule: "default" or "paper", which fills in those of the first four that you leave out.
    """

    def __init__(
        self,
        problem: Problem,
        phase_length: int | None = None,
        lr: float | None = None,
        iterations: int | None = None,
        replay: bool | None = None,
        reward_range: tuple[float, float] | None = None,
        schedule: str = "default",
    ) -> None:
        super().__init__(problem)
        self._given: dict[str, Any] = {
            "phase_length": optional(checks.integer, "phase_length", phase_length),
            "lr": optional(checks.positive, "lr", lr, 1e12),
            "iterations": optional(checks.integer, "iterations", iterations, 1, 10_000),
            "replay": optional(checks.flag, "replay", replay),
        }
        self._paper, self._most_actions = follows_paper(schedule), problem.most_actions
        self.rewards, self.steps = UnitRewards(problem, reward_range), 0
        self.critic = LinearLSPE(problem) if problem.features.parts()[0].size else OneHotLSPE(problem)
        self.logits, self.probabilities, self.taken, self.q = np.zeros((4, problem.n_states, problem.n_actions))
        self.hyperparameters: Any = None

    def set_budget(self, budget: int) -> None:
        tau = self._given["phase_length"] or math.isqrt(budget)
        if self._paper:  # the step size of exponential weights for so many phases, if Q_max is 1
            eta = math.sqrt(8 * math.log(self._most_actions) / max(budget // tau, 1))
            chosen = Hyperparameters(tau, eta, iterations=50, replay=False)
        else:
            chosen = Hyperparameters(tau, lr=1.0, iterations=3, replay=True)
        self.hyperparameters = filled(chosen, self._given)

    def _write_logits(self, state: int, out: Floats) -> None:
        copy_to(out, self.logits[state])

    def observe(self, step: Step) -> bool:
        self.critic.add(step.state, step.action, self.rewards.of(step), step.next_state)
        self.taken[step.state, step.action] += 1
        self.steps += 1
        return self.steps % self.hyperparameters.phase_length == 0

    def update(self, rng: np.random.Generator) -> None:
        """Estimate the action values of the policy just played, and add them to the sum."""
        _, eta, iterations, replay = self.hyperparameters
        for state, row in enumerate(self.probabilities):
            if replay:
                self.policy(state, row)
            else:  # the next actions that the phase took, since values for others are guesses that can diverge
                row.fill(0.0)
                add_scaled(row, self.taken[state], 1 / max(self.taken[state].sum(), 1.0))
        self.critic.evaluate(self.probabilities, iterations, not replay, self.q)
        add_scaled(self.logits.ravel(), self.q.ravel(), eta)
        if not replay:
            self.critic.clear()
            self.taken.fill(0.0)

    def load_misfit(self, saved: Problem, problem: Problem) -> str:
        return other_features(saved, problem)
