"""What every agent offers: learning, acting, saving and loading."""

from __future__ import annotations

import collections
import contextlib
import inspect
import time
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from exactrl import checks, storage
from exactrl.agents import saving
from exactrl.agents.arguments import Traits, as_keywords, completed
from exactrl.agents.migration import from_version_1
from exactrl.agents.mistakes import refuse_mistakes
from exactrl.agents.policies import Policy, sample
from exactrl.arrays import Bools, Floats
from exactrl.envs.dynamics import NO_LIMIT
from exactrl.envs.uniforms import side_generator
from exactrl.rollouts import Collector, LearningPath, Problem, Stack
from exactrl.rollouts.loop import Actor
from exactrl.rollouts.masks import read_masks
from exactrl.rollouts.numbering import ByArrival, ByState, numbering_from
from exactrl.rollouts.policy_log import PolicyLog
from exactrl.rollouts.problem import problem_from, read_problem
from exactrl.rollouts.progress import Progress
from exactrl.wrappers.model import base_env

FORMAT_VERSION = 2

_PREDICTIONS_STREAM = 12
# Steps are taken in chunks that are short enough for Ctrl-C. No result depends on their size.
_LARGEST_CHUNK, _CHUNK_SECONDS = 2**17, 0.05


class Agent:
    """An algorithm on one env, with the habits of Stable-Baselines3. `@exactrl.algorithm` makes its subclasses.

    The algorithm's own attributes can be read and set on the agent.

    Args:
        env: A Gymnasium env with `Discrete` actions.
        seed: Seeds the agent's draws and its first reset of the env.
        budget: The number of steps that the schedule is made for. By default, that of the first `learn`.
        compiled: False runs the algorithm as plain Python through `env.step`, for a debugger. The result is the same.
        settings: The algorithm's own arguments.

    Attributes:
        definition: The plain class.
        algorithm: This agent's instance of it.
        problem: All that it knows of the env in advance.
        learnt_under: The names of the wrappers that it has learnt under and that may change observations or actions.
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
        if type(self).__module__.partition(".")[0] != "exactrl":
            refuse_mistakes(self.algorithm, looks_ahead=self.traits.next_action, compiled=compiled)
        if budget is not None:
            self._set_budget(checks.integer("budget", budget))

    @property
    def env(self) -> gym.Env[Any, Any] | None:
        """The env that it learns on. None if it was loaded without one."""
        return None if self._collector is None else self._collector.stack.env

    @property
    def path(self) -> LearningPath:
        """Whether `learn` runs "compiled", "stepping" through `env.step` or as plain "python", and why."""
        return self._require_collector().path

    @property
    def episodic(self) -> bool:
        """Whether it sees every env as levels."""
        return self.traits.episodic

    @property
    def counts_steps(self) -> bool:
        """Whether its policy depends on the step of the episode, as an episodic one does on an env without levels."""
        return bool(self._numbering.stride)

    @property
    def hyperparameters(self) -> Any:
        """The algorithm's attribute of this name, or else its arguments, as a named tuple."""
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
        """The phases finished so far."""
        return self._progress.updates

    def learn(
        self,
        total_timesteps: int,
        callback: Callable[[Self], object] | None = None,
        progress_bar: bool = False,
        *,
        episodes: int | None = None,
    ) -> Self:
        """Take exactly `total_timesteps` more steps. A phase or an episode that is cut off goes on in the next call.

        `callback(agent)` runs after each update, and stops the call by returning False. Given `episodes`, the call also
        stops once that many more have finished.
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
        with _progress_bar(type(self).__name__, total, progress_bar) as show:
            while (left := first + total - self.num_timesteps) > 0 and self.num_episodes < limit:
                updates, self._progress.episode_limit = self.num_updates, limit
                self._take_chunk(collector, min(left, self._chunk), pause=callback is not None)
                show(self.num_timesteps - first)
                if callback is not None and self.num_updates > updates:
                    verdict = callback(self)
                    if verdict is False or verdict is np.False_:
                        break
        return self

    def action_probabilities(self, observations: Any, step: Any = None, action_masks: Any = None) -> Floats:
        """The policy at one observation, `(A,)`, or at a batch of them, `(n, A)`.

        An episodic agent on an env without levels needs `step`, the number of steps since the episode began.
        `action_masks` has the shape of the result, and allows only the actions at which it is true.
        """
        batch, single = self._numbering.batch(observations)
        masks = self._masks(action_masks, len(batch), single)
        return self._policy.at_observations(batch, step, "probabilities", masks)[0 if single else ...]

    def log_probabilities(self, observations: Any, step: Any = None, action_masks: Any = None) -> Floats:
        """The logarithm of `action_probabilities`. That of a softmax policy stays finite where they underflow."""
        batch, single = self._numbering.batch(observations)
        masks = self._masks(action_masks, len(batch), single)
        return self._policy.at_observations(batch, step, "logarithms", masks)[0 if single else ...]

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[NDArray[np.int64], Any]:
        """Actions for one observation or a batch, and the `state` to pass next time. Learning is not affected.

        An episodic agent on an env without levels counts steps in `state`, from 0 where `episode_start` is true.
        `action_masks` is as for `action_probabilities`.
        """
        batch, single = self._numbering.batch(observation)
        step = None
        if self._numbering.stride and self.problem.horizon:
            step = np.zeros(len(batch), int) if state is None else np.asarray(state)
            step = step if episode_start is None else np.where(episode_start, 0, step)
            state, step = step + 1, np.minimum(step, self.problem.horizon - 1)
        masks = self._masks(action_masks, len(batch), single)
        probabilities = self._policy.at_observations(batch, step, "probabilities", masks)
        actions = probabilities.argmax(axis=1) if deterministic else sample(probabilities, self._predictions)
        actions += self._numbering.first_action
        return actions.reshape(()) if single else actions, state

    def state_policy(self, env: gym.Env[Any, Any]) -> Floats:
        """The policy in every state of one of our envs, `(n_states, n_actions)`. `policy_table` calls this."""
        return self._policy.at_states(env)

    def state_logits(self, env: gym.Env[Any, Any]) -> Floats:
        """The logarithm of `state_policy`. That of a softmax policy stays finite where the probabilities underflow."""
        return self._policy.at_states(env, "logarithms")

    def state_masks(self, env: gym.Env[Any, Any]) -> Bools | None:
        """The `action_masks` that it heeds in the states of one of our envs, or None if it heeds none."""
        return self._policy.masks_on(base_env(env))

    def critic_values(self, observations: Any, step: Any = None) -> Floats:
        """The algorithm's `critic_value` at one observation or at a batch of them."""
        batch, single = self._numbering.batch(observations)
        return self._policy.at_observations(batch, step, "values")[0 if single else ..., 0]

    def state_values(self, env: gym.Env[Any, Any]) -> Floats:
        """The algorithm's `critic_value` in every state of one of our envs, `(n_states,)`."""
        return self._policy.at_states(env, "values")[:, 0]

    def log_policies(self, log: PolicyLog) -> None:
        """From here on, keep in `log` the policy that each episode begins with. A study does so for policy regret."""
        log.is_on &= self._progress.n_envs == 1  # it follows one episode at a time
        stack = self._require_collector().stack
        log.is_on &= not self.problem.learns_masks and stack.tells_states == stack.faithful
        log.model_masks = self.problem.available if self.problem.masked else None
        self._require_collector().actor.log = log

    def save(self, path: storage.PathLike) -> None:
        """Write the agent to an `.npz` file, atomically, with its place in the episode and in each random stream."""
        stand_ins = getattr(self.algorithm, "saved_settings", {})  # plain values, where the given ones may not be
        content = {
            "class": type(self).__name__,
            "settings": saving.stored_settings(self._settings | stand_ins, completed(type(self), {})),
            "compiled": self._compiled,
            "budget": self.budget,
            "learnt_under": self.learnt_under,
            "problem": self.problem.content(),
            "numbering": self._numbering.content(),
            "algorithm": saving.learnt_by(self.algorithm, self.problem),
            "progress": (self._collector or self._progress).content(),
            "predictions": self._predictions.bit_generator.state,
        }
        storage.save(path, "agent", FORMAT_VERSION, content | {"checksum": saving.checksum(content)})

    @classmethod
    def load(cls, path: storage.PathLike, env: gym.Env[Any, Any] | None = None) -> Self:
        """Read an agent that `save` wrote. Without `env` it can act, but not learn.

        On one of our envs, made as the first one was, it goes on exactly as the saved agent would have.
        """
        stack = None if env is None else Stack(env)
        with storage.load(path, "agent", FORMAT_VERSION) as content:
            if content.pop("checksum") != saving.checksum(content):
                raise ValueError(f"{path} was changed after it was saved, or it is damaged")
            agent = object.__new__(kind := saving.subclass_named(cls, content["class"], path))
            if "learner" in content:
                content = from_version_1(content, [parent.__name__ for parent in kind.__mro__])
            numbering, learnt = numbering_from(content["numbering"]), content["algorithm"]
            problem = problem_from(content["problem"], numbering, tabular=kind.traits.tabular)
        settings = {name: saving.restored(value) for name, value in content["settings"].items()}
        agent._prepare(completed(kind, settings), content["progress"]["seed"], content["compiled"])
        agent.learnt_under = content["learnt_under"]
        agent._take_on(None, problem, numbering)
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
        saving.restored(learnt, agent.algorithm)
        agent._progress.restore(content["progress"])
        agent._predictions.bit_generator.state = content["predictions"]
        return agent

    def __repr__(self) -> str:
        given = as_keywords(type(self), self._settings | {"seed": self._progress.seed, "compiled": self._compiled})
        env = None if self.env is None else self.env.unwrapped
        place = "without an env" if env is None else f"on {env.spec.id if env.spec else type(env).__name__}"
        return f"{type(self).__name__}({given}) {place}, after {self.num_timesteps:,} steps"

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
        self._settings, self._compiled, self._chunk = settings, compiled, 1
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

    def _masks(self, given: Any, count: int, single: bool) -> Bools | None:
        if given is None:
            return None
        shape = (count, self.problem.n_actions)
        masks = read_masks("action_masks", given, shape[1:] if single else shape).reshape(shape)
        if not masks.any(axis=1).all():
            raise ValueError("action_masks must allow at least one action for each observation")
        return masks

    def _require_collector(self) -> Collector:
        if self._collector is None:
            raise ValueError(f"this agent has no env to learn on: use {type(self).__name__}.load(path, env)")
        return self._collector

    def _set_budget(self, budget: int) -> None:
        self.algorithm.set_budget(budget)
        self.budget = budget

    def _take_chunk(self, collector: Collector, steps: int, *, pause: bool) -> None:
        """Take steps, and size the next chunk by them. It at most doubles, since these may have held no update."""
        before, started = self.num_timesteps, time.perf_counter()
        with self._policy.lock:
            collector.run(self.algorithm, steps, pause)
        taken, seconds = self.num_timesteps - before, time.perf_counter() - started
        if seconds < _CHUNK_SECONDS:
            vars(self)["_chunk"] = min(max(self._chunk, 2 * taken), _LARGEST_CHUNK)
        else:
            vars(self)["_chunk"] = max(int(taken * _CHUNK_SECONDS / seconds), 1)


@contextlib.contextmanager
def _progress_bar(title: str, total: int, wanted: bool) -> Iterator[Callable[[int], None]]:
    if not wanted:
        yield lambda _: None
        return
    from rich import progress

    with progress.Progress(*progress.Progress.get_default_columns(), progress.MofNCompleteColumn()) as bar:
        task = bar.add_task(title, total=total)
        yield lambda done: bar.update(task, completed=done)
