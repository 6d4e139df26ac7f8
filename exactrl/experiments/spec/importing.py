"""The user's code, as a file or a flag names it."""

import importlib.util
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from exactrl import checks


def imported_module(module_name: str, folder: Path) -> Any:
    """A module by its name, or by the path of its file. Either may lie in `folder` or in the current directory."""
    if module_name.endswith(".py"):
        path = folder / module_name
        return _module_in((path if path.exists() else Path(module_name)).resolve())
    _look_in(Path.cwd(), folder.resolve())
    found: Any = importlib.import_module(module_name)
    meant = folder.joinpath(*module_name.split(".")).with_suffix(".py")
    if meant.exists() and meant.resolve() != Path(loaded := getattr(found, "__file__", None) or "").resolve():
        raise ValueError(f"Python takes {module_name} from {loaded or 'elsewhere'}, not from {meant}: rename that file")
    return found


def imported(name: str, folder: Path, form: str) -> Callable[..., Any]:
    """The callable behind `module:attribute` or `file.py:attribute`. An error shows the `form` that was expected."""
    module_name, _, attributes = name.rpartition(":")
    if not (module_name.endswith(".py") or all(part.isidentifier() for part in module_name.split("."))):
        raise ValueError(f"expected {form}, got {name!r}")
    found = imported_module(module_name, folder)
    for attribute in attributes.split("."):
        if not hasattr(found, attribute):
            public = [known for known in dir(found) if not known.startswith("_")]
            raise ValueError(f"{module_name} has no {attribute!r}: {checks.suggestion(attribute, public)}")
        found = getattr(found, attribute)
    if not callable(found):
        raise ValueError(f"{name} is a {type(found).__name__}, which cannot be called")
    return found


def _module_in(path: Path) -> Any:
    """The file is run once. It keeps its name where that is free, so that other processes can import it."""
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    name = path.stem.replace(".", "_")
    while name in sys.modules:
        if Path(getattr(sys.modules[name], "__file__", None) or "").resolve() == path:
            return sys.modules[name]
        name += "_"
    _look_in(path.parent)
    spec: Any = importlib.util.spec_from_file_location(name, path)
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _look_in(*folders: Path) -> None:
    for folder in folders:
        if str(folder) not in sys.path:
            sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
