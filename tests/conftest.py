"""Settings for the whole suite."""

import gc
import os
import signal

import pytest

# The tests already run in parallel, and threads on top of that only get in each other's way.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

# A suite that runs in the background ignores Ctrl-C, and so would the processes that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Imports and numba make many objects, and few of them are garbage.
gc.set_threshold(100_000)


def pytest_collection_finish():
    """Spare the collector from sweeping all that the tests have imported."""
    gc.freeze()


@pytest.fixture(autouse=True, scope="module")
def _keep_compiled_code_from_the_collector():
    """numba keeps millions of objects for good, which each later sweep would visit again."""
    yield
    gc.collect()
    gc.freeze()
