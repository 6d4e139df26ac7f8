"""Recording what an agent reads as it runs: files, folders, modules, environment variables and the command line."""

import contextlib
import functools
import importlib.util
import os
import re
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

from exactrl.experiments.run.provenance import inputs, late_imports, origins

# Set for each worker, so they are no input.
ONE_THREAD = {
    f"{library}_THREADS": "1" for library in ("MKL_NUM", "NUMBA_NUM", "OMP_NUM", "OPENBLAS_NUM", "VECLIB_MAXIMUM")
}

_SYSTEM = ("/dev/", "/proc/", "/sys/")
# They read source to show it or to compile it, and caches that are named after it.
_READERS_OF_CODE = ("exactrl.jit", "linecache", "numba", "importlib.metadata", "tempfile")
_GO_BETWEENS = {"argparse", "collections.abc", "genericpath", "importlib", "ntpath", "os", "pathlib", "posixpath"}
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
        global _active
        _install_hook()
        self._read, self._written, self._named = {}, set(), set(named_files)
        self._folder, self._began, self._has_children = Path.cwd(), time.time_ns(), False
        before = type(os.environ), os.stat, sys.argv, _active
        with self._imports.in_force():
            os.environ.__class__, os.stat = _WatchedEnvironment, _watched_stat
            sys.argv, _active = _WatchedArguments(sys.argv), self
            try:
                yield
            finally:
                os.environ.__class__, os.stat, sys.argv, _active = before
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
            if module.startswith("exactrl.experiments") and module != __name__:
                return _Reader(False, through_a_library)
            direct &= module in (__name__, *_GO_BETWEENS) or package in _GO_BETWEENS
            through_a_library |= package not in sys.stdlib_module_names and package not in origins.FRAMEWORKS
        return None  # a thread that is not the agent's


def _stack() -> Iterator[tuple[str, str, str]]:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        yield str(frame.f_globals.get("__name__")), frame.f_code.co_filename, frame.f_code.co_name
        frame = frame.f_back


def _absolute(path: str) -> str:
    return os.path.abspath(path)  # noqa: PTH100 (Path.resolve would ask the disk, and Path.absolute keeps "..")


_active: Recorder | None = None
_held_by_libraries: inputs.Inputs = {}
_thread = threading.local()
_stat = os.stat


def _tell(note: Callable[..., None], *arguments: Any) -> None:
    """Tell the recorder, unless it is the recorder that reads. Bad arguments are left to the call that has them."""
    if _active is None or getattr(_thread, "busy", False):
        return
    _thread.busy = True
    try:
        with contextlib.suppress(OSError, TypeError, ValueError):
            note(_active, *arguments)
    finally:
        _thread.busy = False


def _opened(path: Any, _mode: Any, flags: int) -> None:
    if not flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
        _tell(Recorder.read, "file", path)
    if flags & (os.O_WRONLY | os.O_RDWR):
        _tell(Recorder.wrote, path)


def _listed(path: Any) -> None:
    _tell(Recorder.read, "folder", "." if path is None else path)


def _made_folder(recorder: Recorder, path: Any) -> None:
    if not Path(os.fsdecode(path)).exists():
        recorder.wrote(path)


_EVENTS: dict[str, Callable[..., None]] = {
    "open": _opened,
    "os.listdir": _listed,
    "os.scandir": _listed,
    "os.mkdir": lambda path, *_: _tell(_made_folder, path),
    "os.remove": lambda path, *_: _tell(Recorder.wrote, path),
    "os.rename": lambda _, path, *__: _tell(Recorder.wrote, path),
    "os.system": lambda command: _tell(Recorder.started_a_program, command),
    "subprocess.Popen": lambda _, command, *__: _tell(Recorder.started_a_program, command),
    "ctypes.dlopen": lambda path: _tell(Recorder.read, "file", path),
    "sqlite3.connect": lambda path: _opened(path, None, os.O_RDWR),
}


@functools.cache
def _install_hook() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if _active is not None and event in _EVENTS:
            _EVENTS[event](*arguments)

    sys.addaudithook(hook)


def _watched_stat(path: Any, **options: Any) -> os.stat_result:
    """Python announces no test of whether a path exists."""
    _tell(Recorder.read, "path", path)
    return _stat(path, **options)


def _watched(method: Any) -> Any:
    def read(*arguments: Any) -> Any:
        _tell(Recorder.read_setting, "command line")
        return method(*arguments)

    return read


class _WatchedArguments(list[str]):
    __contains__, __getitem__, __iter__, __len__ = map(
        _watched, (list.__contains__, list.__getitem__, list.__iter__, list.__len__)
    )


class _WatchedEnvironment(os._Environ[str]):
    def __getitem__(self, name: str) -> str:
        _tell(Recorder.read_setting, f"variable {name}")
        return super().__getitem__(name)

    def __setitem__(self, name: str, value: str) -> None:
        _tell(Recorder.assigned, f"variable {name}")
        super().__setitem__(name, value)
