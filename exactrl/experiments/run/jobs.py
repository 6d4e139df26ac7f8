"""A run as it travels to a worker, and what the worker does with it."""

import contextlib
import copy
import dataclasses
import functools
import importlib.metadata
import pickle
import platform
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from exactrl.agents import Agent
from exactrl.arrays import Floats
from exactrl.experiments.run import global_state
from exactrl.experiments.run.agent_mistakes import index_hint
from exactrl.experiments.run.provenance import origins
from exactrl.experiments.run.provenance.identity import RESULTS_VERSION, describe, name_of
from exactrl.experiments.run.provenance.inputs import Inputs
from exactrl.experiments.run.provenance.late_imports import first_state
from exactrl.experiments.run.provenance.recording import Recorder
from exactrl.experiments.run.store import Run
from exactrl.experiments.run.training.trainer import Kind, Training
from exactrl.experiments.spec.agent_makers import AgentMaker
from exactrl.experiments.spec.budgets import Budget
from exactrl.experiments.spec.tasks import Task
from exactrl.experiments.spec.wrapping import Wrapper
from exactrl.mdp import MDP
from exactrl.scoring.scores import OwnMeasure, Scorer
from exactrl.wrappers import RecordRegret, model_of

CHECKSUM = "model_checksum"  # among the settings of a stored run, but no part of its key

# Runs share the global generators and the import system.
_one_run_at_a_time = threading.RLock()
_kinds: dict[tuple[int, bytes], Kind] = {}
_recorders: dict[bytes, Recorder] = {}


class Extras(NamedTuple):
    """The user's code that a run has beside its agent. As with the agent, each run gets a copy of its own."""

    wrappers: tuple[Wrapper, ...]
    measures: dict[str, OwnMeasure]


class Job(NamedTuple):
    """`key` is the hash of `settings`, and `task`, `maker` and `extras`, if any, are packed objects.

    What the run reads is `recorded`, unless it has no extras and one of our agents with plain arguments. It may
    read the `named_files` unseen.
    """

    key: str
    settings: dict[str, Any]
    task: bytes
    maker: bytes
    extras: bytes
    recorded: bool
    timeout: float
    named_files: tuple[str, ...] = ()


def perform(job: Job, on_loaded: Callable[[], None] | None = None) -> Run:
    """Do one run, and call `on_loaded` as the agent is about to learn. Whatever it raises is recorded in the result."""
    with _one_run_at_a_time, global_state.restored():
        try:
            if (theirs := job.settings["results_version"]) != RESULTS_VERSION:
                raise RuntimeError(
                    f"this worker's exactrl has results version {RESULTS_VERSION}, but the study's has {theirs}: "
                    "install the same exactrl on both"
                )
            env, scorer, checksum = _prepared(job.task, job.settings["instance_seed"])
            with recording_of(job.maker, job.recorded, job.named_files) as maker:
                try:
                    run = _trained(job, maker, env, scorer, on_loaded)
                except Exception as error:
                    if not isinstance(maker.source, str) and (hint := index_hint(error, env)):
                        error.add_note(f"({hint})")
                    raise
            settings = job.settings | {CHECKSUM: checksum}
            return dataclasses.replace(run, settings=settings, versions=_versions(job), inputs=_inputs(job))
        except (Exception, SystemExit):
            return Run(job.settings, versions=_versions(job), error=traceback.format_exc())


@contextlib.contextmanager
def recording_of(packed: bytes, recorded: bool, named_files: Iterable[str] = ()) -> Iterator[AgentMaker]:
    """A copy of a packed agent. What it reads meanwhile counts for all its later runs in this process."""
    if not recorded:
        yield pickle.loads(packed)
        return
    recorder = _recorders.setdefault(packed, Recorder())
    with _one_run_at_a_time, recorder.recording(named_files):
        maker = pickle.loads(packed)
        package = name_of(maker.source).partition(":")[0].partition(".")[0]
        recorder.package = "" if package in origins.FRAMEWORKS or package in sys.stdlib_module_names else package
        yield maker


def unpacked(extras: bytes) -> Extras:
    """A copy of a job's extras."""
    return pickle.loads(extras) if extras else Extras((), {})


def forget_agents(jobs: Iterable[Job]) -> None:
    """Free what this process holds for the agents of a study that has ended."""
    for job in jobs:
        _recorders.pop(job.maker, None)
        _kinds.pop((hash(job.task), job.maker), None)


def _trained(
    job: Job, maker: AgentMaker, env: RecordRegret, scorer: Scorer, on_loaded: Callable[[], None] | None
) -> Run:
    settings, task, packed = job.settings, job.task, job.maker
    seed = settings["agent_seed"]

    def training_of(maker: AgentMaker) -> Training:
        wrappers, own = unpacked(job.extras)
        return Training(
            new_env=functools.partial(_copy_of, env),
            scorer=scorer,
            maker=maker,
            seed=seed,
            budget=Budget.of(settings),
            checkpoints=settings["checkpoints"],
            measures=settings["measures"],
            insists_on_policy_regret=settings.get("insists_on_policy_regret", False),
            own_measures=own,
            wrappers=wrappers,
        )

    training = training_of(maker)
    if (pair := (hash(task), packed)) not in _kinds:
        _kinds[pair] = training.rehearse()
        # Unpacked again, so that this run finds the globals of the user's code as every later run will.
        training = training_of(pickle.loads(packed))
    if on_loaded:
        on_loaded()
    global_state.fix(seed)
    agent, fields = training.run(_kinds[pair])
    if isinstance(agent, Agent):
        resolved = describe(agent.hyperparameters._asdict())
    else:
        resolved = maker.defaults(scorer.mdp.gamma) | settings["agent_args"]
    if "observation" in settings:
        fields["notes"].append(f'This agent ran with observation="{settings["observation"]}".')
    if "env_note" in settings:
        fields["notes"].insert(0, settings["env_note"])
    return Run(settings, hyperparameters=resolved, **fields)


def _copy_of(env: RecordRegret) -> RecordRegret:
    """It shares the table of costs, which is as large as the model's rewards."""
    return copy.deepcopy(env, {id(env.ledger.costs): env.ledger.costs})


def has_checksum(job: Job, checksum: list[float]) -> bool:
    """Whether the job's env, as it is made here, has the model that a run had."""
    return same_checksum(_checksum_here(job.task, job.settings["instance_seed"]), checksum)


def same_checksum(one: list[float], other: list[float]) -> bool:
    """Whether two are of the same model."""
    return np.allclose(one, other, rtol=1e-9, atol=1e-9)


def checksum_of(task: Task, instance_seed: int | None) -> list[float]:
    """That of an instance's model."""
    return _checksum(model_of(task.unrecorded(instance_seed)))


@functools.lru_cache(16)
def _checksum_here(task: bytes, instance_seed: int | None) -> list[float]:
    return checksum_of(pickle.loads(task), instance_seed)


def _checksum(mdp: MDP) -> list[float]:
    """Weighted sums of the model's arrays. Unlike a hash, they allow for another machine's rounding."""

    def weights(size: int) -> Floats:
        return 2 + np.cos(np.arange(size))

    features = 0.0 if mdp.given_features is None else mdp.given_features
    parts = mdp.gamma, mdp.rewards, mdp.transitions.expect(weights(mdp.n_states)), mdp.initial, mdp.terminal, features
    return [float(np.nan_to_num(np.ravel(part), neginf=-1.0) @ weights(np.size(part))) for part in parts]


@functools.lru_cache(2)
def _prepared(task: bytes, instance_seed: int | None) -> tuple[RecordRegret, Scorer, list[float]]:
    env = pickle.loads(task).make(instance_seed)
    return env, Scorer(env, criterion=env.criterion), _checksum(model_of(env))


def _inputs(job: Job) -> Inputs:
    core = {entry: first_state(entry) for entry in (f"library {name}" for name in origins.CORE)}
    return core | (_recorders[job.maker].inputs if job.recorded else {})


def _versions(job: Job) -> dict[str, str]:
    loaded = [name for name in ("stable_baselines3", "torch") if job.recorded and name in sys.modules]
    packages = "exactrl", *origins.CORE, *loaded
    return {"python": platform.python_version()} | {name: _version(name) for name in packages}


_version = functools.cache(importlib.metadata.version)
