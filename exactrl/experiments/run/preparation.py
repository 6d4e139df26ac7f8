"""A study's envs, agents and measures, found and packed for its runs."""

import contextlib
import dataclasses
import functools
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from exactrl import checks
from exactrl.agents import AGENTS
from exactrl.experiments.run.jobs import Extras, checksum_of
from exactrl.experiments.run.provenance import origins
from exactrl.experiments.run.provenance.identity import describe, digest, name_of
from exactrl.experiments.run.provenance.named_files import files_named_in
from exactrl.experiments.run.provenance.pickling import fingerprint, pack
from exactrl.experiments.spec import measures, sources
from exactrl.experiments.spec.agent_makers import AgentMaker, resolve_agent
from exactrl.experiments.spec.entries import AgentEntry, EnvEntry, Variant, title_of
from exactrl.experiments.spec.foreign import Reader
from exactrl.experiments.spec.ids import short_name
from exactrl.experiments.spec.importing import imported
from exactrl.experiments.spec.study import Study
from exactrl.experiments.spec.tasks import Task
from exactrl.scoring.scores import OwnMeasure


@dataclass(frozen=True, eq=False)
class Measures:
    """What a run takes. Policy regret is `insisted` on by naming it, and is then taken even where that is slow."""

    names: list[str]
    own: dict[str, OwnMeasure]
    insisted: bool

    @classmethod
    def of(cls, study: Study, folder: Path, only: str | None = None) -> "Measures":
        """The study's, or `only` one of them. Regret is always taken."""
        named = [only] if only else [entry.title for entry in study.measures or ()]
        own: dict[str, OwnMeasure] = {}
        for entry in (entry for entry in study.own_measures if entry.title in named):
            with about(entry.title):
                form = "module:function or file.py:function, as in my_measures:spread"
                function = imported(entry.name, folder, form) if isinstance(entry.name, str) else entry.name
                own[entry.title] = functools.partial(function, **entry.args) if entry.args else function
                pack(own[entry.title])
        takes_all = study.measures is None and not only
        ours = [name for name in measures.CHOICES if takes_all or name in named or name == "regret"]
        return cls([*ours, *own], own, "policy_regret" in named)

    @functools.cached_property
    def settings(self) -> dict[str, Any]:
        """As a run stores them."""
        settings: dict[str, Any] = {"measures": self.names} | ({"measure_code": describe(self.own)} if self.own else {})
        return settings | ({"insists_on_policy_regret": True} if self.insisted else {})


@dataclass(frozen=True, eq=False)
class PreparedEnv:
    """A point of an env's grid. An id has one task for all instances, and a factory has one for each."""

    entry: EnvEntry
    variant: Variant
    tasks: dict[int | None, Task]
    has_instances: bool
    settings: dict[str, Any]
    arguments: str
    _made: dict[Any, Any] = field(default_factory=dict)

    @property
    def names(self) -> set[str]:
        """Those by which an agent's `envs` may ask for it."""
        return {self.variant.label, self.variant.name, self.entry.label or self.entry.title, self.entry.title}

    def instances(self, seeds: list[int]) -> list[int | None]:
        """Those that these instance seeds stand for."""
        return [*seeds] if self.has_instances else [None]

    def task(self, instance: int | None, observation: str | None = None) -> Task:
        return self.tasks[self._own(instance)].observing(observation)

    def packed(self, instance: int | None, observation: str | None, taken: Measures) -> tuple[bytes, bytes]:
        """The task, and its `Extras` if it has any. Jobs that share them share the bytes."""
        if (key := (self._own(instance), observation)) not in self._made:
            self._made[key] = pack(dataclasses.replace(self.task(instance, observation), outer=()))
        if (with_measures := (key, taken)) not in self._made:
            extras = Extras(self.task(instance).outer, taken.own)
            self._made[with_measures] = pack(extras) if any(extras) else b""
        return self._made[key], self._made[with_measures]

    def content(self, instances: list[int | None]) -> dict[str, str]:
        """A factory's runs are known by what it made, whatever code and files it took that from."""
        for instance in instances if self._is_from_factory else ():
            if (key := ("content", instance)) not in self._made:
                self._made[key] = fingerprint(self.tasks[instance])
        made = [self._made["content", instance] for instance in instances if self._is_from_factory]
        return {"env_content": digest(made)} if made else {}

    def checksum(self, instance: int | None) -> list[float]:
        """That of an instance's model."""
        if (key := ("checksum", instance)) not in self._made:
            self._made[key] = checksum_of(self.task(instance), instance)
        return self._made[key]

    @property
    def _is_from_factory(self) -> bool:
        return "env_factory" in self.settings

    def _own(self, instance: int | None) -> int | None:
        return instance if self._is_from_factory else None


class PreparedAgent(NamedTuple):
    """A point of an agent's grid."""

    entry: AgentEntry
    variant: Variant
    observation: str | None
    settings: dict[str, Any]
    arguments: str
    packed: bytes
    recorded: bool
    named_files: tuple[str, ...]

    @property
    def is_users(self) -> bool:
        """Whether it is no built-in agent."""
        return not str(self.settings["agent_code"]).startswith("built-in ")

    def runs_on(self, env: PreparedEnv) -> bool:
        wanted = self.entry.envs
        return not wanted or bool(env.names & {*wanted, *map(short_name, wanted)})


def envs_of(study: Study, folder: Path) -> Iterator[PreparedEnv]:
    """Each point of each env's grid."""
    read = Reader(folder)
    seeds = [*study.instance_seeds, *(study.tune.instance_seeds if study.tune else ())]
    for entry in study.envs:
        with about(entry.label or entry.title):
            source = sources.resolve_env(entry.id, folder)
        for variant in entry.variants(" + ".join([entry.title, *(wrapper.title for wrapper in entry.wrappers)])):
            with about(variant.label):
                args, wrappers = sources.divide_arguments(entry, variant.args, folder)
                tasks: dict[int | None, Task]
                if isinstance(source, str):
                    tasks = {None: (task := sources.task_of_id(source, args, wrappers, folder, read, seeds[0]))}
                    has_instances, args = task.has_instances, args | task.args
                    settings: dict[str, Any] = {"env": source}
                else:
                    has_instances = sources.takes_instances(source, args)
                    instances: list[int | None] = [*seeds] if has_instances else [None]
                    tasks = {it: sources.task_of_factory(source, args, wrappers, it) for it in instances}
                    settings, task = {"env": name_of(source), "env_factory": True}, tasks[instances[0]]
                settings["env_args"] = describe(args)
                if wrappers:
                    settings["env_wrappers"] = [[name_of(it.source), describe(it.args)] for it in wrappers]
                    settings["wrapper_code"] = fingerprint([wrappers, task.inner if isinstance(source, str) else ()])
                yield PreparedEnv(entry, variant, tasks, has_instances, settings, _exactly(args))


def agents_of(entry: AgentEntry, folder: Path, env_names: set[str]) -> Iterator[PreparedAgent]:
    """Each point of an agent's grid."""
    with about(entry.name if isinstance(entry.name, str) and ":" in entry.name else ""):
        source = resolve_agent(entry.name, folder)
    name = source if isinstance(source, str) else title_of(source)
    for wanted in entry.envs or ():
        if not {wanted, short_name(wanted)} & env_names:
            hint = checks.suggestion(wanted, env_names)
            raise ValueError(f"{entry.label or name} asks for {wanted!r}, which is not among the envs: {hint}")
    for variant in entry.variants(name):
        args, observation = dict(variant.args), entry.observation
        with about(variant.label):
            if "observation" in args and not AgentMaker(source, args).takes("observation"):
                if observation is not None:
                    raise ValueError("observation is given twice")
                observation = args.pop("observation")
            (maker := AgentMaker(source, args)).check_arguments()
            code = f"built-in {source}" if isinstance(source, str) else describe(source)
            settings = {"agent": name, "agent_code": code, "agent_args": describe(args)}
            settings |= {"observation": observation} if observation else {}
            plain = all(value is None or isinstance(value, int | float | str) for value in args.values())
            only_ours = isinstance(source, str) and source in AGENTS and plain
            sent = pack(maker), not only_ours, () if only_ours else files_named_in(maker)
            yield PreparedAgent(entry, variant, observation, settings, _exactly(args), *sent)


def _exactly(args: dict[str, Any]) -> str:
    """Tells apart what reads the same in JSON, such as a tuple and a list."""
    return fingerprint(sorted(args.items()))


@contextlib.contextmanager
def about(subject: str) -> Iterator[None]:
    """Say which part of the study an error is about, and for a fault in the user's code, where it lies."""
    prefix = f"{subject}: " if subject else ""
    try:
        yield
    except (ImportError, MemoryError):
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if frame.filename.endswith(".py") and not origins.is_installed(frame.filename)]
        place = f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""
        explains_itself = isinstance(error, AssertionError | OSError | TypeError | ValueError) and str(error)
        problem = str(error) if explains_itself else f"{type(error).__name__}: {error}".removesuffix(": ")
        # The traceback of a refusal would only bury its message.
        cause = error.__cause__ if explains_itself and not own else error
        if own:  # from the user's first frame on
            for _ in range(frames.index(own[0])):
                error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
        raise ValueError(f"{prefix}{problem}{place}") from cause
