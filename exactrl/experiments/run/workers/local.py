"""Running jobs on this machine."""

import contextlib
import math
import time
from collections.abc import Generator, Iterable, Iterator
from multiprocessing.connection import wait

from exactrl.experiments.run.jobs import Job, perform
from exactrl.experiments.run.store import Run
from exactrl.experiments.run.workers.worker import POLL_SECONDS, Worker

STARTING_SECONDS = 1.5  # about what a worker takes to import and to load compiled code


def run_here(jobs: Iterable[Job], seconds: float = math.inf) -> Generator[tuple[Job, Run], None, None]:
    """One job after another in this process, where a debugger can reach them. After `seconds` it takes no more."""
    deadline = time.monotonic() + seconds
    for job in jobs:
        yield job, perform(job)
        if time.monotonic() > deadline:
            return


@contextlib.contextmanager
def idle_workers() -> Iterator[list[Worker]]:
    """Where workers wait for a study's next jobs, with all that they have loaded."""
    workers: list[Worker] = []
    try:
        yield workers
    finally:
        for worker in workers:
            worker.close()


def run_in_processes(
    jobs: Iterable[Job], count: int, idle: list[Worker] | None = None
) -> Generator[tuple[Job, Run], None, None]:
    """Each result as it comes. A worker's death costs only its own run, where it would break a whole pool.

    Given a list of `idle` workers, it takes them before it starts any, and leaves there those that have finished.
    """
    jobs = iter(jobs)
    workers: list[Worker] = []

    def start_next(worker: Worker | None = None) -> None:
        job = next(jobs, None)
        if worker and (worker.closed or job is None):
            workers.remove(worker)
            if idle is None or worker.closed:
                worker.close()
            else:
                idle.append(worker)
        if job is not None:
            if worker is None or worker.closed:
                workers.append(worker := idle.pop() if idle else Worker())
            worker.start(job)

    try:
        for _ in range(count):
            start_next()
        while workers:
            wait([worker.pipe for worker in workers], POLL_SECONDS)
            for worker in list(workers):
                if run := worker.result():
                    job = worker.job
                    start_next(worker)
                    yield job, run
    finally:
        for worker in workers:
            worker.close()
