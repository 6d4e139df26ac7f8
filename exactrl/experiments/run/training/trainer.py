"""Training an agent for exactly its budget, and measuring it at each checkpoint without disturbing it."""

import contextlib
import enum
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

from exactrl.agents import AGENTS, Agent
from exactrl.envs.dynamics import NO_LIMIT
from exactrl.envs.uniforms import side_generator
from exactrl.experiments.run.training.measuring import Measurements, Outcome
from exactrl.experiments.run.training.patching import intercepted
from exactrl.experiments.run.training.policy_regret import CUT_SHORT, SEVERAL_COPIES, UNPRICED, UNSTEADY, PolicyRegret
from exactrl.experiments.run.training.stopwatch import timing
from exactrl.experiments.run.training.supervision import Supervision
from exactrl.experiments.spec.agent_makers import AgentMaker
from exactrl.experiments.spec.budgets import Budget
from exactrl.experiments.spec.same_steps import SameSteps
from exactrl.experiments.spec.tasks import forces_actions, without_forced_actions
from exactrl.experiments.spec.wrapping import Wrapper, wrapped
from exactrl.mdp import MDP
from exactrl.scoring.scores import OwnMeasure, Scorer
from exactrl.wrappers import RecordRegret
from exactrl.wrappers.limits import time_limit_of

_ENV_SEED_STREAM = 20
_SECONDS_AN_ENTRY = 5e-9  # about what it costs to log one entry of a policy table
_MOST_LOGGED_ENTRIES = 4_000_000  # past this, each episode's policy takes a good part of a second to evaluate

_FORCED = "Its random starts drew the state and the first action, which costs no regret."
_UNFORCED = "Its random starts drew the state alone, since it does not read forced actions."
_HOW_TO_BE_FORCED = "Its env has force_action=False, since the agent does not set reads_forced_actions = True"
_TOO_LARGE = "it is slow on a model of this size, and is taken there only if measures names it"
_NOT_ASKED = "it needs this agent's policy at every step, which is slow, and is taken only if measures names it"


class Kind(enum.Enum):
    """How an agent is run."""

    OURS = enum.auto()  # one of ours, on the env as it is
    READS_FORCED_ACTIONS = enum.auto()
    OTHER = enum.auto()


@dataclass(frozen=True)
class Training:
    """One run. `checkpoints` rise from 0 to the budget, and `wrappers` go around each `new_env`."""

    new_env: Callable[[], RecordRegret]
    scorer: Scorer
    maker: AgentMaker
    seed: int
    budget: Budget
    checkpoints: list[int]
    measures: list[str]
    insists_on_policy_regret: bool
    own_measures: dict[str, OwnMeasure]
    wrappers: tuple[Wrapper, ...]

    def rehearse(self) -> Kind:
        """Load what the agent imports, off the clock, and find out its kind."""
        source = self.maker.source
        if self.wrappers or not (isinstance(source, str) and source in AGENTS):
            agent = self._make(wrapped(env := self.new_env().env, self.wrappers))
            if not (isinstance(agent, Agent) and agent.env is env and type(agent).learn is Agent.learn):
                is_aware = isinstance(agent, Agent) or getattr(agent, "reads_forced_actions", False)
                return Kind.READS_FORCED_ACTIONS if is_aware else Kind.OTHER
        self._make(self.new_env()).learn(1)
        return Kind.OURS

    def run(self, kind: Kind) -> tuple[Any, Outcome]:
        """Train and measure an agent of the kind that `rehearse` found."""
        # An agent that cannot tell some states apart cannot log a table over them, so it has to be watched.
        must_watch = self.insists_on_policy_regret and self.scorer.view.hides_states
        return self._of_ours() if kind is Kind.OURS and not must_watch else self._supervised(kind is not Kind.OTHER)

    def _of_ours(self) -> tuple[Any, Outcome]:
        """Successive calls of `learn`, which equal one call."""
        agent, outcome, logging_seconds = self._in_stages(self.measures)
        seconds = outcome["curves"]["seconds"]
        if logging_seconds > max(0.02 * seconds[-1], 1e-3):
            # Logging its policies has slowed it, so the same run is timed again, undisturbed.
            seconds[:] = self._in_stages([])[1]["curves"]["seconds"]
        return agent, outcome

    def _in_stages(self, measures: list[str]) -> tuple[Agent, Outcome, float]:
        """The agent, its outcome, and roughly how much of its time went to logging policies."""
        env, mdp = self.new_env(), self.scorer.mdp
        measurements = self._measurements(env, measures)
        with timing() as stopwatch:
            agent = self._make(env)
            with stopwatch.paused():
                if self.scorer.view.hides_states:
                    measurements.leave_out(["policy_regret"], _NOT_ASKED)
                if self.maker.n_envs > 1:
                    measurements.leave_out(["policy_regret"], SEVERAL_COPIES)
                if mdp.rewards.size > _MOST_LOGGED_ENTRIES and not self.insists_on_policy_regret:
                    measurements.leave_out(["policy_regret"], _TOO_LARGE)
                if measures:
                    measurements.examine(agent, self.scorer.view)
                log = PolicyRegret(env, self.scorer, stopwatch) if measurements.wants("policy_regret") else None
                if log is not None:
                    agent.log_policies(log)
                names = measurements.wanted_scores()
            for checkpoint in self.checkpoints:
                if self.budget.unit == "steps":
                    agent.learn(checkpoint - agent.num_timesteps)
                else:
                    agent.learn(NO_LIMIT, episodes=checkpoint - agent.num_episodes)
                with stopwatch.paused():
                    row: dict[str, float] = {"steps": agent.num_timesteps, "episodes": agent.num_episodes}
                    row |= {"seconds": stopwatch.seconds, "regret": env.total}
                    row |= self.scorer.score(agent, names, own=self.own_measures)
                    measurements.rows.append(row if log is None else row | {"policy_regret": log.total_so_far()})
        if log is not None and not log.is_on:
            measurements.leave_out(["policy_regret"], UNSTEADY)
        if agent.num_reset_episodes and not env.ledger.costs.priced:
            measurements.leave_out(["policy_regret"], UNPRICED)
        # A row of a table that is worked out from features may cost as much as a step does.
        a_row = mdp.n_actions * _SECONDS_AN_ENTRY if agent.traits.tabular else stopwatch.seconds / agent.num_timesteps
        rows = 0 if log is None else log.tables_made * mdp.n_states
        return agent, measurements.outcome(env.name, [_FORCED] * forces_actions(env)), rows * a_row

    def _supervised(self, reads_forced_actions: bool) -> tuple[Any, Outcome]:
        """The agent gets the env without `RecordRegret`, which would count one copy alone, and may wrap it at will."""
        recorded = self.new_env()
        measurements = self._measurements(recorded, self.measures)
        if not self.insists_on_policy_regret:
            measurements.leave_out(["policy_regret"], _NOT_ASKED)
        env, notes = recorded.env, []
        if forces_actions(env):
            notes.append(_FORCED if reads_forced_actions else _UNFORCED)
            env = env if reads_forced_actions else without_forced_actions(env)
        env_seed = int(side_generator(self.seed, _ENV_SEED_STREAM).integers(2**63))
        inner, env = env, wrapped(env, self.wrappers, env_seed)
        env.reset(seed=env_seed)  # for agents that never seed it; those that do use their own generator's seed
        env.action_space.seed(env_seed + 1)

        def prepare() -> Any:
            try:
                return self._make(env)
            except ValueError as error:
                if _UNFORCED in notes:
                    raise ValueError(f"{error}. {_HOW_TO_BE_FORCED}") from error
                raise

        with timing() as stopwatch:
            costs = recorded.ledger.costs
            supervision = Supervision(
                env, costs, measurements, self.budget, self.checkpoints, stopwatch, reads_forced_actions
            )
            with _steps_compared(inner, env, supervision.refuse):
                supervision.run(prepare, self._most_steps(env))
        elsewhere = supervision.counter.steps_elsewhere
        # Out of the supervision's cycle: files that the garbage collector closes lose what they have not yet written.
        agent, supervision.agent = supervision.agent, None
        if self.wrappers and isinstance(agent, Agent):
            notes += _what_wrappers_hid(agent, self.scorer.mdp, self.maker.args)
        return agent, measurements.outcome(supervision.regret_name, notes + supervision.notes, elsewhere)

    def _make(self, env: Any) -> Any:
        return self.maker.make(env, self.seed, self._most_steps(env))

    def _most_steps(self, env: Any) -> int:
        return self.budget.most_steps(env, self.maker.n_envs)

    def _measurements(self, env: RecordRegret, measures: list[str]) -> Measurements:
        measurements = Measurements(self.scorer, measures, self.own_measures)
        if (horizon := self.scorer.mdp.horizon) is None:
            measurements.leave_out(["policy_regret"], "the env has no horizon")
        elif (time_limit_of(env) or horizon) < horizon:
            measurements.leave_out(["policy_regret"], CUT_SHORT)
        return measurements


@contextlib.contextmanager
def _steps_compared(inner: Any, outer: Any, refuse: Callable[[str], NoReturn]) -> Iterator[None]:
    """On the classes that define the methods, so that copies are covered and each wrapper is still of its kind."""
    with contextlib.ExitStack() as stack:
        if outer is not inner:
            check = SameSteps(inner, outer, refuse)
            for env, name, handler in (
                (inner, "step", check.inner_step),
                (inner, "reset", check.inner_reset),
                (outer, "step", check.outer_step),
                (outer, "reset", check.outer_reset),
            ):
                owner = next(kind for kind in type(env).__mro__ if name in vars(kind))
                stack.enter_context(intercepted(owner, name, handler))
        yield


def _what_wrappers_hid(agent: Agent, mdp: MDP, given: dict[str, Any]) -> list[str]:
    """Our agents take less for granted under a wrapper that they do not know, even if it changes nothing."""
    problem, levels = agent.problem, agent.problem.levels
    may_pool = levels is None or levels.homogeneous or given.get("pool") is not None
    is_hidden = {
        "the range of rewards": problem.reward_range is None and given.get("reward_range") is None,
        "the states in which episodes can end": problem.hidden_ends and agent.episodic and problem.can_end,
        "that all levels have the same dynamics": mdp.homogeneous and not may_pool,
        "the level of each state": mdp.levels is not None and (levels is None or levels.by_step),
    }
    hidden = ", nor ".join(fact for fact in is_hidden if is_hidden[fact])
    return [f"Under these wrappers it was not told {hidden}, which may slow its learning."] if hidden else []
