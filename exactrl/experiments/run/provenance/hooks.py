"""Noticing each use of a file, a folder, an environment variable, the command line or another program."""

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Protocol


class Listener(Protocol):
    """What is told of each use, just before it happens."""

    def read(self, kind: str, path: Any) -> None: ...

    def wrote(self, path: Any) -> None: ...

    def started_a_program(self, command: Any) -> None: ...

    def read_setting(self, entry: str) -> None: ...

    def assigned(self, entry: str) -> None: ...


_listener: Listener | None = None
_thread = threading.local()
_stat = os.stat


@contextlib.contextmanager
def reporting_to(listener: Listener) -> Iterator[None]:
    """Python's audit events cover files and programs. The rest needs stand-ins, which last as long as the body."""
    global _listener
    _install_audit_hook()
    before = type(os.environ), os.stat, sys.argv, _listener
    os.environ.__class__, os.stat = _WatchedEnvironment, _watched_stat
    sys.argv, _listener = _WatchedArguments(sys.argv), listener
    try:
        yield
    finally:
        os.environ.__class__, os.stat, sys.argv, _listener = before


def _tell(call: Callable[[Listener], None]) -> None:
    """Tell the listener, unless it is the listener that reads. Bad arguments are left to the call that has them."""
    if _listener is None or getattr(_thread, "busy", False):
        return
    _thread.busy = True
    try:
        with contextlib.suppress(OSError, TypeError, ValueError):
            call(_listener)
    finally:
        _thread.busy = False


def _opened(path: Any, _mode: Any, flags: int) -> None:
    if not flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
        _tell(lambda listener: listener.read("file", path))
    if flags & (os.O_WRONLY | os.O_RDWR):
        _wrote(path)


def _wrote(path: Any) -> None:
    _tell(lambda listener: listener.wrote(path))


def _listed(path: Any) -> None:
    _tell(lambda listener: listener.read("folder", "." if path is None else path))


def _made_folder(path: Any) -> None:
    _tell(lambda listener: None if Path(os.fsdecode(path)).exists() else listener.wrote(path))


def _started(command: Any) -> None:
    _tell(lambda listener: listener.started_a_program(command))


_EVENTS: dict[str, Callable[..., None]] = {
    "open": _opened,
    "os.listdir": _listed,
    "os.scandir": _listed,
    "os.mkdir": lambda path, *_: _made_folder(path),
    "os.remove": lambda path, *_: _wrote(path),
    "os.rename": lambda _, path, *__: _wrote(path),
    "os.system": _started,
    "subprocess.Popen": lambda _, command, *__: _started(command),
    "ctypes.dlopen": lambda path: _opened(path, None, os.O_RDONLY),
    "sqlite3.connect": lambda path: _opened(path, None, os.O_RDWR),
}


@functools.cache
def _install_audit_hook() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if _listener is not None and event in _EVENTS:
            _EVENTS[event](*arguments)

    sys.addaudithook(hook)


def _watched_stat(path: Any, **options: Any) -> os.stat_result:
    """Python announces no test of whether a path exists."""
    _tell(lambda listener: listener.read("path", path))
    return _stat(path, **options)


def _watched(method: Any) -> Any:
    def read(*arguments: Any) -> Any:
        _tell(lambda listener: listener.read_setting("command line"))
        return method(*arguments)

    return read


class _WatchedArguments(list[str]):
    __contains__, __getitem__, __iter__, __len__ = map(
        _watched, (list.__contains__, list.__getitem__, list.__iter__, list.__len__)
    )


class _WatchedEnvironment(os._Environ[str]):
    def __getitem__(self, name: str) -> str:
        _tell(lambda listener: listener.read_setting(f"variable {name}"))
        return super().__getitem__(name)

    def __setitem__(self, name: str, value: str) -> None:
        _tell(lambda listener: listener.assigned(f"variable {name}"))
        super().__setitem__(name, value)
