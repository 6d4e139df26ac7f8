"""An algorithm on an env: making it, letting it learn, saving it and loading it."""

from __future__ import annotations

import collections
import inspect
import time
from collections.abc import Callable
from typing import Any, ClassVar, Self

import gymnasium as gym
import numpy as np

from exactrl import checks, storage
from exactrl.agents import attributes, pacing, saving
from exactrl.agents.acting import Acting
from exactrl.agents.arguments import Traits, as_keywords, completed
from exactrl.agents.mistakes import refuse_mistakes
from exactrl.agents.policies import Policy
from exactrl.envs.dynamics import NO_LIMIT
from exactrl.envs.uniforms import side_generator
from exactrl.rollouts import Collector, LearningPath, Problem, Stack
from exactrl.rollouts.loop import Actor
from exactrl.rollouts.numbering import ByArrival, ByState
from exactrl.rollouts.policy_log import PolicyLog
from exactrl.rollouts.problem import read_problem
from exactrl.rollouts.progress import Progress

_PREDICTIONS_STREAM = 12


class Agent(Acting):
    """An algorithm on one env, with the interface of Stable-Baselines3. `@exactrl.algorithm` makes its subclasses.

    The algorithm's own attributes can be read and set on the agent.

    Args:
        env: A single Gymnasium env with `Discrete` actions.
        seed: Seeds the agent's random draws and its first reset of the env.
        budget: The number of steps that step sizes and phase lengths are planned for. By default it is the number that
            the first `learn` asks for. Pass it if you will call `learn` several times.
        compiled: False runs the algorithm as plain Python through `env.step`, for a debugger. The result is the same.
        **settings: The algorithm's own hyperparameters.

    Attributes:
        definition: The plain class that was decorated.
        algorithm: This agent's instance of that class.
        problem: The `Problem`, which is all that the agent knows of the env in advance.
        learnt_under: The names of the wrappers that it has learnt under and that may change observations or actions.

    Raises:
        ValueError: The env lacks something that the algorithm needs. The message says what to add.
    """

    definition: ClassVar[Any] = None
    traits: ClassVar[Traits] = Traits()
    algorithm: Any = None
    problem: Problem = None  # type: ignore[assignment]
    budget: int | None = None
    learnt_under: list[str] = []  # noqa: RUF012 (replaced, never changed)

    def __init__(
        self,
        env: gym.Env[Any, Any],
        seed: int | None = None,
        budget: int | None = None,
        *,
        compiled: bool = True,
        **settings: Any,
    ) -> None:
        if not isinstance(self, Agent):
            raise TypeError("a variant's __init__ is plain Python: call its parent's as super().__init__(problem, ...)")
        seed = None if seed is None else checks.integer("seed", seed, 0, 2**127)
        self._prepare(completed(type(self), settings), seed, checks.flag("compiled", compiled))
        stack = Stack(env)
        self._take_on(stack, *self._read(stack))
        if not _is_built_in(type(self)):
            refuse_mistakes(self.algorithm, looks_ahead=self.traits.next_action, compiled=compiled)
        if budget is not None:
            self._set_budget(checks.integer("budget", budget))

    @property
    def env(self) -> gym.Env[Any, Any] | None:
        """The env that it learns on. None if it was loaded without one."""
        return None if self._collector is None else self._collector.stack.env

    @property
    def path(self) -> LearningPath:
        """How it learns. `path.name` is "compiled", "stepping" or "python", and `path.reason` says why."""
        return self._require_collector().path

    @property
    def episodic(self) -> bool:
        """Whether the algorithm needs a finite horizon, and keeps a policy for each time step."""
        return self.traits.episodic

    @property
    def hyperparameters(self) -> Any:
        """The settings in use, as a named tuple.

        An agent with a schedule includes the values that the schedule chose, and may give None until it knows its
        budget. For your own algorithm these are its arguments, unless it has an attribute of this name.
        """
        if hasattr(self.algorithm, "hyperparameters"):
            return self.algorithm.hyperparameters
        return collections.namedtuple("Hyperparameters", self._settings, rename=True)(*self._settings.values())

    @hyperparameters.setter
    def hyperparameters(self, values: Any) -> None:
        if not hasattr(self.algorithm, "hyperparameters"):
            raise AttributeError("these are the arguments that it was made with: set the algorithm's own attributes")
        self.algorithm.hyperparameters = values

    @property
    def num_timesteps(self) -> int:
        """The steps taken so far."""
        return self._progress.steps

    @property
    def num_episodes(self) -> int:
        """The episodes finished so far."""
        return self._progress.episodes

    @property
    def num_reset_episodes(self) -> int:
        """The finished episodes whose start the agent chose."""
        return self._progress.reset_episodes

    @property
    def num_updates(self) -> int:
        """The updates made so far, one at the end of each phase."""
        return self._progress.updates

    def learn(
        self,
        total_timesteps: int,
        callback: Callable[[Self], object] | None = None,
        progress_bar: bool = False,
        *,
        episodes: int | None = None,
    ) -> Self:
        """Take exactly `total_timesteps` more steps, and return the agent.

        A phase or an episode that is cut off continues in the next call. After Ctrl-C the agent can learn on.

        Args:
            total_timesteps: The number of steps to take in this call.
            callback: Is called with the agent after each update. It stops the call by returning False.
            progress_bar: Whether to show one.
            episodes: Stop early once this many more episodes have finished.

        Raises:
            ValueError: The weights diverged. The message names the step size to lower, and the policy stays as it was.
        """
        total = checks.integer("total_timesteps", total_timesteps, 0)
        if not (callback is None or callable(callback)):
            raise TypeError(f"callback must be a function of the agent, got {type(callback).__name__}")
        progress_bar, collector = checks.flag("progress_bar", progress_bar), self._require_collector()
        limit = NO_LIMIT if episodes is None else self.num_episodes + checks.integer("episodes", episodes, 0)
        if total == 0:
            return self
        if self.budget is None:
            self._set_budget(total)
        collector.forget_policy()
        first = self.num_timesteps
        with pacing.progress_bar(type(self).__name__, total, progress_bar) as show:
            while (left := first + total - self.num_timesteps) > 0 and self.num_episodes < limit:
                updates, self._progress.episode_limit = self.num_updates, limit
                before, started = self.num_timesteps, time.perf_counter()
                with self._policy.lock:
                    collector.run(self.algorithm, min(left, self._chunk.steps), callback is not None)
                self._chunk.resize(self.num_timesteps - before, time.perf_counter() - started)
                show(self.num_timesteps - first)
                if callback is not None and self.num_updates > updates:
                    verdict = callback(self)
                    if verdict is False or verdict is np.False_:
                        break
        return self

    def log_policies(self, log: PolicyLog) -> None:
        """From now on, record in `log` the policy that each episode begins with. Studies use this for policy regret."""
        log.is_on &= self._progress.n_envs == 1  # it follows one episode at a time
        stack = self._require_collector().stack
        log.is_on &= not self.problem.learns_masks and stack.tells_states == stack.faithful
        log.model_masks = self.problem.available if self.problem.masked else None
        self._require_collector().actor.log = log

    def save(self, path: storage.PathLike) -> None:
        """Write the agent to an `.npz` file, with its place in the episode and in each random stream."""
        stand_ins = getattr(self.algorithm, "saved_settings", {})  # plain values, where the given ones may not be
        content = {
            "class": type(self).__name__,
            "settings": attributes.stored_settings(self._settings | stand_ins, completed(type(self), {})),
            "compiled": self._compiled,
            "budget": self.budget,
            "learnt_under": self.learnt_under,
            "problem": self.problem.content(),
            "numbering": self._numbering.content(),
            "algorithm": saving.learnt_by(self.algorithm, self.problem),
            "progress": (self._collector or self._progress).content(),
            "predictions": self._predictions.bit_generator.state,
        }
        saving.write(path, content)

    @classmethod
    def load(cls, path: storage.PathLike, env: gym.Env[Any, Any] | None = None) -> Self:
        """Read an agent that `save` wrote. `Agent.load` opens the file of any class that is defined.

        Args:
            path: The file.
            env: The env to learn on. Without one, the agent can act but not learn.

        Raises:
            ValueError: The file is damaged, or its tables do not fit the class or the env.
        """
        stack = None if env is None else Stack(env)
        kind, content, problem, numbering = saving.read(cls, path)
        agent = object.__new__(kind)
        settings = {name: attributes.restored(value) for name, value in content["settings"].items()}
        agent._prepare(completed(kind, settings), content["progress"]["seed"], content["compiled"])
        agent.learnt_under = content["learnt_under"]
        agent._take_on(None, problem, numbering)
        if not _is_built_in(kind) and (name := saving.array_not_in(content, agent.algorithm, problem)):
            raise ValueError(f"{path} has no array {name!r}, so another version of {kind.__name__} saved it")
        if stack is not None:
            saved = agent.algorithm
            agent._take_on(stack, *agent._read(stack))
            if reason := saving.misfit(saved, problem, agent.algorithm, agent.problem, kind.traits):
                raise ValueError(f"the agent in {path} does not fit this env: {reason}")
            if agent.problem.learns_masks and agent.problem.available.shape == problem.available.shape:
                agent.problem.available[:] = problem.available
            if not numbering.agrees_with(agent._numbering.observer) or not saving.same_ends(problem, agent.problem):
                content["progress"]["env_streams"] = None
        if content["budget"] is not None:
            agent._set_budget(content["budget"])
        attributes.restored(content["algorithm"], agent.algorithm)
        agent._progress.restore(content["progress"])
        agent._predictions.bit_generator.state = content["predictions"]
        return agent

    def __repr__(self) -> str:
        given = as_keywords(type(self), self._settings | {"seed": self._progress.seed, "compiled": self._compiled})
        env = None if self.env is None else self.env.unwrapped
        place = "without an env" if env is None else f"on {env.spec.id if env.spec else type(env).__name__}"
        return f"{type(self).__name__}({given}) {place}, after {self.num_timesteps:,} steps"

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *getattr(self.algorithm, "__dict__", ())})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or not hasattr(self.algorithm, name):
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return getattr(self.algorithm, name)

    def __setattr__(self, name: str, value: Any) -> None:
        is_theirs = name not in vars(self) and not hasattr(Agent, name) and hasattr(self.algorithm, name)
        unchecked = getattr(self.algorithm, name) if is_theirs and not self.traits.check_bounds else None
        if isinstance(unchecked, np.ndarray) and np.shape(value) != unchecked.shape:
            raise ValueError(f"{name} must keep its shape {unchecked.shape}, got {np.shape(value)}")
        object.__setattr__(self.algorithm if is_theirs else self, name, value)

    def _prepare(self, settings: dict[str, Any], seed: int | None, compiled: bool) -> None:
        self._settings, self._compiled, self._chunk = settings, compiled, pacing.Chunk()
        n_envs = checks.integer("n_envs", settings.get("n_envs", 1), 1, 2**16)
        self._progress, self._predictions = Progress(seed, n_envs), side_generator(seed, _PREDICTIONS_STREAM)
        self._collector: Collector | None = None
        vars(self).update(_numbering=None, _policy=None)

    def _read(self, stack: Stack) -> tuple[Problem, ByState]:
        horizon = self._settings.get("horizon") if self.episodic else None
        horizon = None if horizon is None else checks.integer("horizon", horizon)
        tabular, by_features = self.traits.tabular, self.traits.by_features
        return read_problem(stack, tabular=tabular, episodic=self.episodic, by_features=by_features, horizon=horizon)

    def _take_on(self, stack: Stack | None, problem: Problem, numbering: ByState) -> None:
        """Make a new algorithm for `problem`, and what runs it."""
        traits, parameters = self.traits, inspect.signature(self.definition.__init__).parameters
        offered = {"rng": self._progress.rng, "seed": self._progress.seed} | self._settings
        agents_own = {"rng", "seed", *(["horizon"] if self.episodic else [])} - parameters.keys()
        algorithm = self.definition(problem, **{name: it for name, it in offered.items() if name not in agents_own})
        options = {"compiled": self._compiled, "check_bounds": traits.check_bounds}
        self.algorithm, self.problem, self._numbering = algorithm, problem, numbering
        self._policy = Policy(algorithm, problem, numbering, tabular=traits.tabular, **options)
        if stack is not None:
            remembers = traits.phased and not (isinstance(numbering, ByArrival) or problem.learns_masks)
            looks_ahead, stride = traits.next_action, numbering.stride
            actor = Actor(problem, remembers=remembers, looks_ahead=looks_ahead, episodic=self.episodic, stride=stride)
            self._collector = Collector(stack, problem, numbering, actor, self._progress, **options)
            self.learnt_under = list(dict.fromkeys(self.learnt_under + stack.altering_wrappers))

    def _require_collector(self) -> Collector:
        if self._collector is None:
            raise ValueError(f"this agent has no env to learn on: use {type(self).__name__}.load(path, env)")
        return self._collector

    def _set_budget(self, budget: int) -> None:
        self.algorithm.set_budget(budget)
        self.budget = budget


def _is_built_in(kind: type) -> bool:
    return kind.__module__.partition(".")[0] == "exactrl"
