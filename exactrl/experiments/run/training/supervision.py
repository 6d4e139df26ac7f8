"""The run of an agent that steps the env itself, watched from inside its steps."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import gymnasium as gym
import numpy as np

from exactrl.agents import Agent
from exactrl.arrays import Floats
from exactrl.experiments.run import global_state
from exactrl.experiments.run.training import other_processes
from exactrl.experiments.run.training.counting import Counter, Move
from exactrl.experiments.run.training.measuring import Measurements
from exactrl.experiments.run.training.policy_regret import SEVERAL_COPIES
from exactrl.experiments.run.training.policy_watch import PolicyWatch
from exactrl.experiments.run.training.seen_wrappers import SeenWrappers
from exactrl.experiments.run.training.stopping import Exit
from exactrl.experiments.run.training.stopwatch import Stopwatch
from exactrl.experiments.spec.budgets import Budget
from exactrl.scoring import networks
from exactrl.scoring.errors import Unscorable
from exactrl.scoring.policies import probabilities
from exactrl.scoring.views import View, same_model, view_of
from exactrl.wrappers.regret import Costs

_CALLED_AGAIN = "Its learn returned before the budget was spent, and was called again."
_STARTED_AFRESH = (
    "learn({budget}) returned after {steps} steps, and went back to an untrained policy when it was called for the "
    "rest. Let it loop until it is stopped, or make what it trains in __init__"
)


class Supervision:
    """One call of `learn`, in which a checkpoint comes as the first step beyond it is asked for.

    By then the agent has made whatever update its steps so far allow. The last checkpoint, or the first failure, is
    kept here before the agent is stopped, so nothing that the agent does with the exception changes the result.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        costs: Costs,
        measurements: Measurements,
        budget: Budget,
        checkpoints: list[int],
        stopwatch: Stopwatch,
        reads_forced_actions: bool,
    ) -> None:
        self.due, self.budget, self.reads_forced_actions = 0, budget, reads_forced_actions
        self.stopwatch, self.seen_wrappers = stopwatch, SeenWrappers()
        self.counter = Counter(env, costs, self)
        self.is_watching = measurements.wants("policy_regret")
        self._watch = PolicyWatch(env, measurements.scorer, costs, stopwatch) if self.is_watching else None
        self.agent: Any = None
        self.regret_name = self.counter.name
        self._measurements, self._checkpoints = measurements, checkpoints
        self._exit, self._thread = Exit(), threading.get_ident()
        self._failure: BaseException | None = None
        self._used_processes = False
        self.notes: list[str] = []
        self._first_policy: Floats | None = None
        self._returned_policy: Floats | None = None  # from the end of the first `learn` to the next step

    def run(self, prepare: Callable[[], Any], most_steps: int) -> None:
        """Train the agent that `prepare` makes, which is asked for `most_steps`."""
        self._most_steps = most_steps
        with self.counter.installed(), other_processes.noticed(self._notice_process):
            self._exit.call(functools.partial(self._learn, prepare))
            if self._failure is not None:
                raise self._failure
            while not self._is_over:
                self._measure()

    def before_due_step(self) -> None:
        """Take a checkpoint, and stop the agent if it was the last."""
        if self.agent is None:
            self.refuse("the factory stepped the env: leave all learning to the agent's learn(steps)")
        if not self._is_over:
            self._check_processes()
            try:
                with self.stopwatch.paused():
                    self._require_continuity()
                    while self.counter.spent >= self.due and not self._is_over:  # a vector's reset may pass several
                        if self.counter.spent < self.budget.count:
                            self.counter.settle()
                        self._measure()
            except (Exception, KeyboardInterrupt) as error:
                self._failure = error
        if self._is_over:
            self._exit.leave()

    def after_step(self, move: Move) -> None:
        """Follow the agent's policy, for as long as its policy regret can be known."""
        watch, measurements = self._watch, self._measurements
        try:
            if watch is not None and measurements.wants("policy_regret"):
                with self._aside():
                    self._follow(watch, move)
        except Unscorable as error:
            measurements.leave_out(["policy_regret"], str(error))
        except (Exception, KeyboardInterrupt) as error:
            self._failure, self.due = error, 0
            self._exit.leave()
        self.is_watching = measurements.wants("policy_regret")

    def refuse(self, reason: str) -> NoReturn:
        """Fail the run."""
        if not self._is_over:
            self._failure, self.due = ValueError(reason), 0
        self._exit.leave()

    @property
    def _is_over(self) -> bool:
        return self._failure is not None or len(self._measurements.rows) == len(self._checkpoints)

    def _follow(self, watch: PolicyWatch, move: Move) -> None:
        if not move.on_given_env:
            raise Unscorable(SEVERAL_COPIES)
        if move.first:
            watch.begin(self.agent, self._view(), move.chosen_start)
        else:
            watch.compare(move.state)
        if not move.forced:
            watch.weigh(move.state, move.action)
        if move.last:
            watch.finish()

    def _learn(self, prepare: Callable[[], Any]) -> None:
        self.agent = prepare()
        self._check_processes()
        counter, budget, steps = self.counter, self.budget.count, self._most_steps
        while counter.spent < budget and not self._is_over:
            before = counter.steps
            self.agent.learn(steps)
            self._check_processes()
            if counter.steps == before:
                self.refuse(f"learn({steps}) did not call step on the env that it was given, or on a copy of it")
            if before == 0 and counter.spent < budget and not self._is_over:
                self.notes, self._returned_policy, self.due = [_CALLED_AGAIN], self._policy(), counter.spent

    def _require_continuity(self) -> None:
        """A script that is pasted into `learn` builds its network anew, and the last scores would be of that one."""
        self.due = self._checkpoints[len(self._measurements.rows)]
        first, returned, self._returned_policy = self._first_policy, self._returned_policy, None
        if first is None or returned is None or (policy := self._policy()) is None:
            return
        if np.array_equal(policy, returned):
            self.notes = []
        elif 2 * np.abs(policy - first).sum() < np.abs(policy - returned).sum():
            raise ValueError(_STARTED_AFRESH.format(budget=self._most_steps, steps=self.counter.steps))

    def _measure(self) -> None:
        counter, rows = self.counter, self._measurements.rows
        with self._aside():
            row: dict[str, float] = {"steps": counter.steps, "episodes": counter.episodes}
            row |= {self.budget.unit: self._checkpoints[len(rows)], "seconds": self.stopwatch.seconds}
            row |= {"regret": counter.total} | ({"policy_regret": self._watch.total} if self._watch else {})
            rows.append(row | self._measurements.scores(self.agent, self._view))
        if len(rows) == 1:
            self._first_policy = self._policy()
        self.regret_name = counter.name
        self.due = self._checkpoints[min(len(rows), len(self._checkpoints) - 1)]

    def _policy(self) -> Floats | None:
        """The agent's table, if it is being scored."""
        with self._aside(), contextlib.suppress(Unscorable):
            return probabilities(self.agent, self._view()) if self._measurements.wanted_scores() else None
        return None

    @contextlib.contextmanager
    def _aside(self) -> Iterator[None]:
        """What the agent does to tell its policy is not its learning."""
        self.counter.active = False
        try:
            with self.stopwatch.paused(), global_state.restored():
                yield
        finally:
            self.counter.active = True

    def _view(self) -> View:
        """Our agents and Stable-Baselines3's name the env that they learn on, whatever else is stepped."""
        if not (isinstance(self.agent, Agent) or networks.is_sb3_model(self.agent)):
            view = self.seen_wrappers.view()
        else:
            try:
                view = view_of(self.agent.env)
            except ValueError as error:
                raise Unscorable(str(error)) from error
        if not same_model(view.base.mdp, self._measurements.scorer.mdp):
            raise Unscorable("the agent learns on another model than the study's")
        return view

    def _notice_process(self) -> None:
        if self.counter.active:
            self._used_processes = True
            if self.agent is not None and threading.get_ident() == self._thread:
                self._check_processes()

    def _check_processes(self) -> None:
        if self._used_processes and not self._is_over and not getattr(self.agent, "steps_only_in_this_process", False):
            self.refuse(other_processes.REFUSAL)
