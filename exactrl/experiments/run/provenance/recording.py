"""Recording what an agent reads as it runs: files, folders, modules, environment variables and the command line."""

import contextlib
import importlib.util
import os
import re
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

from exactrl.experiments.run.provenance import hooks, inputs, late_imports, origins

# Set for each worker, so they are no input.
ONE_THREAD = {
    f"{library}_THREADS": "1" for library in ("MKL_NUM", "NUMBA_NUM", "OMP_NUM", "OPENBLAS_NUM", "VECLIB_MAXIMUM")
}

_SYSTEM = ("/dev/", "/proc/", "/sys/")
# They read source to show it or to compile it, and caches that are named after it.
_READERS_OF_CODE = ("exactrl.jit", "linecache", "numba", "importlib.metadata", "tempfile")
_GO_BETWEENS = {"argparse", "collections.abc", "genericpath", "importlib", "ntpath", "os", "pathlib", "posixpath"}
_RECORDING = (__name__, hooks.__name__)
_UNSTEADY = "changed during the study"


class _Reader(NamedTuple):
    direct: bool  # the agent's own code asked, and no library for its own ends
    through_a_library: bool  # which may keep what it has read, and hand it to another agent


class Recorder:
    """All that one agent has read in this process: a later run may find in a cache what an earlier one read."""

    def __init__(self) -> None:
        self.package = ""  # of an installed agent, whose code then counts as the agent's own
        self._inputs: inputs.Inputs = {}
        self._imports = late_imports.LateImports(self._imported, self._not_found)
        self._assigned = {f"variable {name}" for name in ONE_THREAD}
        self._read: dict[str, str] = {}  # in this run: each entry's absolute path
        self._written: set[str] = set()
        self._named: set[str] = set()  # in this run: paths that may be read where Python does not see it
        self._folder, self._began, self._has_children = Path(), 0, False

    @property
    def inputs(self) -> inputs.Inputs:
        return late_imports.loaded_libraries() | _held_by_libraries | self._inputs

    @contextlib.contextmanager
    def recording(self, named_files: Iterable[str] = ()) -> Iterator[None]:
        """One run, or one making of the agent. The files that its code names count as read, unless it changes them."""
        self._read, self._written, self._named = {}, set(), set(named_files)
        self._folder, self._began, self._has_children = Path.cwd(), time.time_ns(), False
        with self._imports.in_force():
            try:
                with hooks.reporting_to(self):
                    yield
            finally:
                self._note_named_files()
                self._forget_outputs()

    def read(self, kind: str, path: Any) -> None:
        """The run is about to read a file or a folder, or to ask whether a path exists."""
        if not (reader := self._reader()) or (kind == "path" and not reader.direct):
            return
        name = os.fsdecode(path)
        if name.endswith(".pyc") and "__pycache__" in name:
            name = importlib.util.source_from_cache(name)
        place = _absolute(name)
        if not self._may_be_input(place) or (kind == "file" and self._was_written_unseen(place)):
            return
        entry = f"{kind} {name if Path.cwd() == self._folder else place}"
        if (state := self._note_path(entry, place)) is not None and reader.through_a_library:
            _held_by_libraries[entry] = state

    def wrote(self, path: Any) -> None:
        self._written.add(_absolute(os.fsdecode(path)))

    def started_a_program(self, command: Any) -> None:
        """The program may read any file on its command line."""
        self._has_children = True
        if self._reader():
            for argument in map(os.fsdecode, command if isinstance(command, list | tuple) else [command]):
                self._named |= {argument, *re.split(r"""[\s"'=<>|;]+""", argument)} - {sys.executable}

    def read_setting(self, entry: str) -> None:
        """The run reads a variable or the command line."""
        if entry not in self._assigned and (reader := self._reader()) and reader.direct:
            self._note(entry, inputs.state_of(entry))

    def assigned(self, entry: str) -> None:
        self._assigned.add(entry)

    def _imported(self, name: str, state: str | None) -> None:
        self._note(f"module {name}", state)

    def _not_found(self, name: str) -> None:
        # Python also looks for each name of `from package import name` as a module.
        if (reader := self._reader(importing=True)) and reader.direct:
            self._note(f"module {name}", None)

    def _note(self, entry: str, state: str | None) -> None:
        if self._inputs.setdefault(entry, state) != state:
            self._inputs[entry] = _UNSTEADY

    def _note_path(self, entry: str, place: str) -> str | None:
        self._read[entry] = place
        self._note(entry, state := inputs.state_of(entry))
        if entry == f"file {place}" and Path(place).is_relative_to(self._folder):
            # The path may have been worked out from the project's, and would then be another in a copy of it.
            self._read[copy := f"{inputs.COPY} {Path(place).relative_to(self._folder)}"] = place
            self._note(copy, state)
        return state

    def _note_named_files(self) -> None:
        seen = {place for entry, place in self._read.items() if entry.startswith("file ")}
        for name in self._named:
            with contextlib.suppress(OSError, ValueError):
                place = _absolute(str(self._folder / name))
                is_unchanged = Path(place).is_file() and Path(place).stat().st_mtime_ns < self._began
                if is_unchanged and place not in seen and self._may_be_input(place):
                    self._note_path(f"file {name if Path.cwd() == self._folder else place}", place)

    def _may_be_input(self, place: str) -> bool:
        return not (place.startswith(_SYSTEM) or origins.is_installed(place) or self._is_output(place))

    def _is_output(self, place: str) -> bool:
        return place in self._written or any(str(folder) in self._written for folder in Path(place).parents)

    def _was_written_unseen(self, place: str) -> bool:
        """`torch.save` and other programs write without Python's knowledge, so the file's time has to tell."""
        possible = self._has_children or any(module == "torch.serialization" for module, _, _ in _stack())
        return possible and Path(place).exists() and self._began < Path(place).stat().st_mtime_ns <= time.time_ns()

    def _forget_outputs(self) -> None:
        """What the run read and then changed is its own log, cache or checkpoint. Nor need a log exist beforehand."""
        folders = {str(Path(place).parent) for place in self._written}
        above = {str(parent) for folder in folders for parent in Path(folder).parents}
        for entry, place in self._read.items():
            kind, touched = entry.partition(" ")[0], self._is_output(place) or place in folders
            if kind == "path":
                is_own = touched or place in above
            else:
                is_own = touched and inputs.state_of(f"{kind} {place}") != self._inputs[entry]
            if is_own:
                del self._inputs[entry]
                _held_by_libraries.pop(entry, None)

    def _reader(self, importing: bool = False) -> _Reader | None:
        """Who is reading, by the stack. None if it is not on the agent's behalf."""
        direct, through_a_library = True, False
        for module, file, function in _stack():
            package = module.partition(".")[0]
            if module == late_imports.__name__ and importing:
                continue
            if origins.is_own(module, file) or package == self.package:
                return _Reader(direct, through_a_library or not origins.is_own(module, file))
            if module.startswith(_READERS_OF_CODE) or (function == "_find_and_load" and not importing):
                return None
            if function == "<module>" or module in (late_imports.__name__, origins.__name__):  # an import
                return None
            if module.startswith("exactrl.experiments") and module not in _RECORDING:
                return _Reader(False, through_a_library)
            direct &= module in (*_RECORDING, *_GO_BETWEENS) or package in _GO_BETWEENS
            through_a_library |= package not in sys.stdlib_module_names and package not in origins.FRAMEWORKS
        return None  # a thread that is not the agent's


def _stack() -> Iterator[tuple[str, str, str]]:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        yield str(frame.f_globals.get("__name__")), frame.f_code.co_filename, frame.f_code.co_name
        frame = frame.f_back


def _absolute(path: str) -> str:
    return os.path.abspath(path)  # noqa: PTH100 (Path.resolve would ask the disk, and Path.absolute keeps "..")


_held_by_libraries: inputs.Inputs = {}
