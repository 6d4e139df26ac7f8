"""Every step that an agent takes on a study's model, on whichever copy of the env, and the regret of them all."""

import contextlib
import gc
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, NoReturn, Protocol

import numpy as np

from exactrl.envs.engine import Engine
from exactrl.envs.env import MDPEnv
from exactrl.experiments.run.training.patching import intercepted
from exactrl.experiments.run.training.seen_wrappers import SeenWrappers
from exactrl.experiments.run.training.stopwatch import Stopwatch
from exactrl.experiments.spec.budgets import Budget
from exactrl.experiments.spec.tasks import random_start_of
from exactrl.experiments.spec.vectors import MAX_COPIES
from exactrl.mdp import MDP
from exactrl.scoring.views import same_model
from exactrl.wrappers import RandomStart, ResetAnywhere
from exactrl.wrappers.limits import time_limit_of
from exactrl.wrappers.regret import Costs, Ledger

_UNAWARES = (
    "a random start forced an action on a copy of the env that the agent made, and the agent would learn from the "
    "action that it chose. Make the copy with force_action=False, or read the executed action from "
    'info["action"] and set reads_forced_actions = True on the agent'
)
_UNFINISHED = (
    "it leaves its episodes unfinished on copies of the env that it never resets, so a budget in episodes might never "
    "be spent: give it timesteps"
)


class Move(NamedTuple):
    """A step as it was executed, and its place in its episode."""

    state: int
    action: int
    first: bool
    last: bool
    forced: bool
    chosen_start: bool
    on_given_env: bool


class Supervisor(Protocol):
    """What a `Counter` reports to.

    Attributes:
        due: How much of the budget is spent when `before_due_step` is next to be called.
        is_watching: Whether `after_step` is to be called.
    """

    due: int
    budget: Budget
    is_watching: bool
    reads_forced_actions: bool
    stopwatch: Stopwatch
    seen_wrappers: SeenWrappers

    def before_due_step(self) -> None: ...

    def after_step(self, move: Move) -> None: ...

    def refuse(self, reason: str) -> NoReturn: ...


class _Account:
    """One copy of the env, or one lane of a vector."""

    def __init__(self, costs: Costs) -> None:
        self.ledger = Ledger(costs)
        self.state = -1  # where it was last seen
        self.steps, self.latest_step = 0, -1
        self.time = 0  # the steps of an episode that has not been counted yet
        self.chosen_start = self.forced = self.under_way = self.dropped = False


class Counter:
    """Counts the steps on the model of `env` while it is `installed`. Other models are the agent's own business.

    Attributes:
        steps: Those taken so far.
        episodes: Those that have ended, reached the time limit, or been abandoned by a reset.
        spent: Whichever of the two the budget counts.
        total: The regret of the steps.
        copies: The number of copies that have been stepped.
        active: Whether anything is counted.
    """

    def __init__(self, env: Any, costs: Costs, supervisor: Supervisor) -> None:
        self.steps, self.total, self.copies, self.active = 0, 0.0, 0, True
        self._costs, self._supervisor, self._mdp = costs, supervisor, env.unwrapped.mdp
        self.episodes = self.spent = self._begun = 0
        self._budget, self._by_episodes = supervisor.budget.count, supervisor.budget.unit == "episodes"
        self._time_limit, self._ends = time_limit_of(env), self._mdp.ends.data
        self._granted = getattr(random_start_of(env), "probability", 0.0)
        self._accounts: dict[int, list[_Account]] = {}  # by the id of an env or an engine
        self._models: weakref.WeakKeyDictionary[MDP, bool] = weakref.WeakKeyDictionary()
        self._unsettled: list[_Account] = []
        self._settled_at, self._settled_copies, self._is_regret = 0, 1, costs.whole
        self._lock = threading.RLock()
        self._given = self._accounts_of(env.unwrapped, self._mdp, 1)[0]

    @property
    def name(self) -> str:
        """What `total` may be called."""
        is_regret = self._is_regret and all(account.ledger.name == "regret" for account in self._unsettled)
        return "regret" if is_regret else "gap_sum"

    @property
    def steps_elsewhere(self) -> int:
        """The steps on other copies than the one that the agent was given."""
        return self.steps - self._given.steps

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        """On the classes, so that no way of copying an env escapes it."""
        with (
            intercepted(MDPEnv, "step", self._on_step),
            intercepted(MDPEnv, "reset", self._on_reset),
            intercepted(RandomStart, "reset", self._on_start),
            intercepted(ResetAnywhere, "reset", self._on_start),
            intercepted(Engine, "step", self._on_vector_step),
            intercepted(Engine, "reset", self._on_vector_reset),
        ):
            try:
                yield
            finally:
                self.active = False

    def settle(self) -> None:
        """An episode is abandoned with its copy of the env, too. When that was freed must not depend on chance."""
        idle = any(
            account.under_way and account.latest_step < self._settled_at and not self._mdp.ends[account.state]
            for account in self._unsettled
        )
        is_last = self.spent >= self._budget
        if self.copies > self._settled_copies or idle or (is_last and self.copies > 1):
            self._supervisor.seen_wrappers.condense()
            if self._costs.whole:
                gc.collect()
            for account in self._unsettled:
                if account.dropped:
                    self._restart(account, -1, False, False)
            self._is_regret = self.name == "regret"
            self._unsettled = [account for account in self._unsettled if not account.dropped]
        self._settled_at, self._settled_copies = self.steps, max(self.copies, 1)

    def _on_step(self, step: Callable[..., Any], env: MDPEnv, action: Any) -> Any:
        with self._lock:
            if not (accounts := self._accounts_of(env, env.mdp, 1)):
                return step(env, action)
            account, state, supervisor = accounts[0], env.state, self._supervisor
            if self.spent >= supervisor.due:
                supervisor.seen_wrappers.note(env)
                supervisor.before_due_step()
            elif not account.under_way:
                supervisor.seen_wrappers.note(env)
            result = step(env, action)
            self._charge(account, state, env.episode.action, env.state)
            return result

    def _on_reset(self, reset: Callable[..., Any], env: MDPEnv, *, seed: Any = None, options: Any = None) -> Any:
        with self._lock:
            result = reset(env, seed=seed, options=options)
            for account in self._accounts_of(env, env.mdp, 1):
                self._restart(account, env.state, bool(options), False)
            return result

    def _on_start(self, reset: Callable[..., Any], wrapper: Any, *, seed: Any = None, options: Any = None) -> Any:
        """Only the random starts that the study grants to every agent are not of the agent's choosing."""
        with self._lock:
            result, env = reset(wrapper, seed=seed, options=options), wrapper.unwrapped
            forced, drawn = result[1].get("forced_action", -1) >= 0, isinstance(wrapper, RandomStart) and not options
            for account in self._accounts_of(env, env.mdp, 1):
                if forced and drawn:
                    self._require_awareness()
                granted = drawn and wrapper.probability == self._granted
                self._restart(account, env.state, account.chosen_start and not granted, forced)
            return result

    def _on_vector_step(self, step: Callable[..., Any], engine: Engine, actions: Any) -> Any:
        """The lanes count one by one, as those of a serial vector do, so a budget may end among them."""
        with self._lock:
            if not (accounts := self._accounts_of(engine, engine.env.mdp, engine.num_envs)):
                return step(engine, actions)
            supervisor, states = self._supervisor, engine.lanes["state"].tolist()
            result = step(engine, actions)
            with supervisor.stopwatch.paused():
                supervisor.seen_wrappers.note(engine.env)
                moves = zip(states, engine.lanes["action"].tolist(), engine.lanes["state"].tolist(), strict=True)
                for lane, (state, action, next_state) in enumerate(moves):
                    if action < 0:
                        self._restart_lane(engine, accounts[lane], lane, False)
                        continue
                    if self.spent >= supervisor.due:
                        supervisor.before_due_step()
                    self._charge(accounts[lane], state, action, next_state)
            return result

    def _on_vector_reset(
        self, reset: Callable[..., Any], engine: Engine, mask: Any, seeds: Any = (), chosen: Any = -1
    ) -> Any:
        with self._lock:
            result = reset(engine, mask, seeds, chosen)
            if accounts := self._accounts_of(engine, engine.env.mdp, engine.num_envs):
                asked = np.broadcast_to(chosen, len(accounts)) >= 0
                for lane in np.flatnonzero(mask).tolist():
                    self._restart_lane(engine, accounts[lane], lane, bool(asked[lane]))
            return result

    def _restart_lane(self, engine: Engine, account: _Account, lane: int, asked: bool) -> None:
        state, forced = int(engine.lanes["state"][lane]), bool(engine.lanes["forced_action"][lane] >= 0)
        if forced:
            self._require_awareness()
        granted = engine.starts is None or engine.starts.probability == self._granted
        self._restart(account, state, asked or not (granted or (self._mdp.initial[state] > 0 and not forced)), forced)

    def _restart(self, account: _Account, state: int, chosen_start: bool, forced: bool) -> None:
        self.total += account.ledger.restart(chosen_start, forced)
        if account.time and not account.dropped:
            self._count_episode(account)
        account.state, account.chosen_start, account.forced, account.under_way = state, chosen_start, forced, False

    def _count_episode(self, account: _Account) -> None:
        account.time = 0
        self.episodes += 1
        self.spent += self._by_episodes

    def _charge(self, account: _Account, state: int, action: int, next_state: int) -> None:
        if 0 <= account.state != state:  # the agent has set the env's state by hand
            self._restart(account, state, True, False)
        if not account.steps:
            self.copies += 1
            self._unsettled.append(account)
        self.total += account.ledger.charge(state, action, next_state)
        account.state, account.latest_step, account.under_way = next_state, self.steps, True
        account.steps += 1
        self.steps += 1
        self.spent += not self._by_episodes
        account.time += 1
        first, last = account.time == 1, self._ends[next_state] or account.time == self._time_limit
        self._begun += first
        if last:
            self._count_episode(account)
        elif first and self._by_episodes and self._begun > self._budget + MAX_COPIES:
            self._supervisor.refuse(_UNFINISHED)
        if self._supervisor.is_watching:
            starts = first and account.forced, account.chosen_start
            self._supervisor.after_step(Move(state, action, first, last, *starts, account is self._given))
        if self.spent >= self._budget:  # while `learn` still holds the copies that it is using
            with self._supervisor.stopwatch.paused():
                self.settle()

    def _require_awareness(self) -> None:
        if not self._supervisor.reads_forced_actions:
            self._supervisor.refuse(_UNAWARES)

    def _accounts_of(self, holder: Any, mdp: MDP, count: int) -> list[_Account]:
        """An account for each copy in an env or an engine, or none if its steps do not count."""
        if not self.active:
            return []
        if (accounts := self._accounts.get(id(holder))) is None:
            if mdp not in self._models:
                self._models[mdp] = same_model(mdp, self._mdp)
            accounts = self._accounts[id(holder)] = [_Account(self._costs) for _ in range(count * self._models[mdp])]
            weakref.finalize(holder, _drop, self._accounts, id(holder)).atexit = False
        return accounts


def _drop(accounts: dict[int, list[_Account]], key: int) -> None:
    for account in accounts.pop(key):
        account.dropped = True
