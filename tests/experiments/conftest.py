import contextlib
import functools
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import exactrl
from exactrl.cli import main


@pytest.fixture
def compare():
    """`compare` in this process, with small defaults."""
    return functools.partial(exactrl.compare, workers=0, progress_bar=False, timesteps=200, seeds=2, checkpoints=4)


class Project:
    """A user's folder, with the agents of `data/my_agents.py`, and the processes that a test starts in it."""

    def __init__(self, folder):
        self.folder, self.notes, self.out, self.processes = folder, folder / "notes", folder / "out", []
        self.notes.mkdir()
        shutil.copy(Path(__file__).parent / "data" / "my_agents.py", folder)

    def start(self, module, *arguments, cwd=None):
        # -P keeps the current directory off the path, as it is for an installed command.
        command = [sys.executable, "-P", "-m", module, *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        self.processes.append(subprocess.Popen(command, cwd=cwd or self.folder, start_new_session=True, **pipes))
        return self.processes[-1]

    def start_study(self, *arguments):
        return self.start("exactrl", *self._study(*arguments))

    def finish_study(self, *arguments):
        """Run the same command in this process, to its end."""
        with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as stop:
            patch.setattr(sys, "path", [*sys.path])
            patch.delitem(sys.modules, "my_agents", raising=False)
            patch.chdir(self.folder)
            main([*map(str, self._study(*arguments, "-j", "0"))])
        assert not stop.value.code

    def _study(self, *arguments):
        agent = ["-a", "my_agents:Logged", "--set", f"my_agents:Logged.notes='{self.notes}'"]
        shared = ["--set", "my_agents:Logged.label=mine", "--timesteps", "200", "--checkpoints", "4", "-o", self.out]
        return "compare", "LevelledMDP", *agent, *shared, *arguments

    def begun(self):
        """The seed and the process of each run that has begun."""
        return sorted(tuple(map(int, note.name.split("-")[1:3])) for note in self.notes.glob("began-*"))

    def stored(self):
        return {path.name: path.read_bytes() for path in self.out.glob("runs/*.npz")}

    def wait_until(self, condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline, [p.communicate() for p in self.processes if p.poll() is not None]
            time.sleep(0.02)


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    # A suite that runs in the background ignores Ctrl-C, and its children would inherit that.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield project
    signal.signal(signal.SIGINT, handler)
    for process in project.processes:
        if process.poll() is None and hasattr(os, "killpg"):  # with its children, which hold its pipes
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.communicate()
