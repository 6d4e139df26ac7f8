"""`compare`: check a study, do the runs that are missing, and keep each as it finishes."""

import contextlib
import math
import os
import pprint
import time
import warnings
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import joblib

from exactrl import checks
from exactrl.experiments import progress
from exactrl.experiments.report.results import Results
from exactrl.experiments.run.jobs import Job, forget_agents
from exactrl.experiments.run.plan import make_plan
from exactrl.experiments.run.provenance.identity import name_of
from exactrl.experiments.run.reuse import StoredStudy, UnstoredStudy
from exactrl.experiments.run.store import Manifest, Run, Store
from exactrl.experiments.run.workers import cluster, local
from exactrl.experiments.run.workers.worker import Worker
from exactrl.experiments.spec.study import Study, overlaid, read_toml
from exactrl.storage import PathLike


def compare(
    envs: Any,
    agents: Any = None,
    *,
    out: PathLike | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress_bar: bool = True,
    **settings: Any,
) -> Results:
    """Train every agent on every env over several seeds, and score each run exactly.

    All agents on an env get the same model, the same budget and the model's gamma. A run that fails does not stop the
    others. It gives a warning, and is listed in `Results.failures`.

    Args:
        envs: One env or a list of them, or else the path of a TOML file that describes the whole study. An env is an
            id, an `MDP`, or a function that returns an `MDP` or an env. It may also be a dict with one of those as
            `id`, and any of the keys `args`, `grid`, `label`, `wrappers`, `criterion`, `timesteps` and `episodes`.
        agents: One agent or a list of them. An agent is a name such as "psrl" or "ppo", or a class or function that
            takes an env and returns an object with `learn(steps)`, or the "module:name" of one. It may also be a dict
            with one of those as `name`, and any of the keys `args`, `grid`, `label`, `timesteps`, `episodes`, `seeds`,
            `observation`, `n_envs` and `envs`.
        out: A folder in which to store each run as it finishes. A run that is already there is reused, unless its
            code or its inputs have changed. By default nothing is stored.
        workers: The number of processes. The default is one for each core. 0 does the runs in this process, where a
            debugger can reach them.
        scheduler: The address of a Dask scheduler, whose workers then do the runs.
        progress_bar: Whether to show progress in a terminal or a notebook.
        **settings: The other keys of a study, which override those of a file: `timesteps` (100,000 by default) or
            `episodes`, `seeds` (5), `instance_seeds` (1), `checkpoints` (30), `measures`, `tune`, `skip_unfit`,
            `timeout` and `title`. The manual's page on studies explains each.

    Raises:
        ValueError: The study has a mistake, or an agent cannot learn one of its envs. This is raised before any run.
    """
    description = settings if agents is None else {"agents": agents} | settings
    arguments = [_source(envs), *(f"{name}={_source(value)}" for name, value in description.items())]
    command = "exactrl.compare(\n" + "".join(f"    {argument},\n" for argument in arguments) + ")"
    file = Path(envs) if names_a_file(envs) else None
    description = description if file else {"envs": envs} | description
    results = run_study(description, file, command, out, workers, scheduler, checks.flag("progress_bar", progress_bar))
    if notice := results.failure_notice() or untuned_notice(results.manifest):
        warnings.warn(notice, RuntimeWarning, stacklevel=2)
    return results


def names_a_file(envs: Any) -> bool:
    """Whether a study's first argument is a TOML file, and not an env."""
    return isinstance(envs, os.PathLike) or (isinstance(envs, str) and envs.lower().endswith(".toml"))


def run_study(
    description: dict[str, Any],
    file: Path | None,
    command: str,
    out: PathLike | None,
    workers: int | None,
    scheduler: str | None,
    progress_bar: bool,
) -> Results:
    """The results of the study in `file`, if any, with `description` laid over it."""
    if scheduler is not None and workers is not None:
        raise ValueError("give either workers or a scheduler: a cluster has its own workers")
    may_start_here = workers is None and scheduler is None
    workers = joblib.cpu_count() if workers is None else checks.integer("workers", workers, 0, 4096)
    from_file, text = ({}, None) if file is None else read_toml(file)
    study = Study.read(overlaid(from_file, description))
    if workers == 0 and study.timeout < math.inf:
        raise ValueError("a run in this process cannot be stopped: use workers=1 or more, or a timeout of inf")
    with contextlib.ExitStack() as stack:
        client = None if scheduler is None else stack.enter_context(cluster.connected(scheduler))
        try:
            plan = make_plan(study, Path() if file is None else file.parent)
        except ValueError as mistake:
            raise mistake.with_traceback(None) from mistake.__cause__  # the planner's frames tell a user nothing
        stack.callback(forget_agents, plan.jobs.values())
        manifest = Manifest(study.title, plan.cells, plan.skipped, command, text, time.time())
        kept = UnstoredStudy(manifest) if out is None else StoredStudy(Store(out), manifest, plan.jobs)
        idle = stack.enter_context(local.idle_workers()) if plan.finalists else None
        show_done = stack.enter_context(progress.progress_bar(plan.size, progress_bar))
        show_done(len(kept.runs))
        # A small study is over before a worker would have started.
        may_start_here &= plan.has_short_runs and study.timeout == math.inf

        def run_missing(jobs: dict[str, Job]) -> None:
            missing = (job for job in jobs.values() if not kept.has(job))
            with contextlib.closing(_engine(missing, workers, client, idle, may_start_here and not idle)) as finished:
                for job, run in finished:
                    kept.add(job, run)
                    show_done(len(kept.runs))
            show_done(len(kept.runs))

        run_missing(plan.jobs)
        if plan.finalists:
            winners, jobs = plan.winners(kept.manifest.cells, kept.runs)
            stack.callback(forget_agents, jobs.values())
            kept.replace_cells(winners, jobs)
            run_missing(jobs)
    return Results(kept.manifest, kept.runs)


def untuned_notice(manifest: Manifest) -> str | None:
    """A line about the first agent whose tuning has found no winner, if there is one."""
    untuned = ((cell, cell.tuning) for cell in manifest.cells if cell.tuning and cell.tuning.chosen is None)
    return next((f"{cell.agent} on {cell.env}: {tuning.note}" for cell, tuning in untuned), None)


def _engine(
    jobs: Iterator[Job], workers: int, client: Any, idle: list[Worker] | None, start_here: bool
) -> Generator[tuple[Job, Run], None, None]:
    if client is not None:
        yield from cluster.run_on_cluster(jobs, client)
    elif not workers:
        yield from local.run_here(jobs)
    else:
        if start_here:
            yield from local.run_here(jobs, local.STARTING_SECONDS)
        yield from local.run_in_processes(jobs, workers, idle)


def _source(value: Any) -> str:
    """An argument as Python text, with a callable as its "module:name"."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {_source(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_source, value)) + "]"
    if isinstance(value, os.PathLike):
        return repr(os.fspath(value))
    return repr(name_of(value)) if callable(value) else pprint.pformat(value)
