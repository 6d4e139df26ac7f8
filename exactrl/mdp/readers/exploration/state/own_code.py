"""Which code is the env's own, and which names it uses."""

import dis
import functools
import sys
import sysconfig
import types
from collections.abc import Iterable
from typing import Any

from exactrl.mdp.readers.exploration.state.kinds import is_python_class

_TRUSTED = {"gymnasium", "exactrl", "numpy"}  # they keep no state of an env's in a class or a module


class OwnCode:
    """The packages of the env and its wrappers, and all code that is not installed.

    Attributes:
        names: The names of the globals and attributes that the code read so far uses.
    """

    def __init__(self, layers: Iterable[object]) -> None:
        self._packages = {cls.__module__.partition(".")[0] for layer in layers for cls in type(layer).__mro__}
        self._packages -= {*_TRUSTED, *sys.stdlib_module_names}
        self.names: set[str] = set()

    def includes(self, it: Any) -> bool:
        """Whether a function, a class or a module is part of it."""
        if isinstance(it, type):
            module = it.__module__
            if module == "builtins" or not is_python_class(it):  # the first is also where `exec` puts a class
                return is_python_class(it)
        else:
            module = (it.__globals__ if isinstance(it, types.FunctionType) else vars(it)).get("__name__", "")
        package = str(module).partition(".")[0]
        return package in self._packages or not (package in _TRUSTED or _is_installed(package))

    def read(self, code: types.CodeType) -> set[str]:
        """The names that a function uses, also in functions within it, and in text, as with `getattr`."""
        names = {*code.co_names, *(it for it in code.co_consts if isinstance(it, str) and it.isidentifier())}
        for inner in code.co_consts:
            if isinstance(inner, types.CodeType):
                names |= self.read(inner)
        self.names |= names
        return names


def imported_by(code: types.CodeType) -> set[str]:
    """The modules that a function may import as it runs."""
    imports = dis.opmap["IMPORT_NAME"] in code.co_code[::2]  # taking the code apart is slow
    names = {it.argval for it in dis.get_instructions(code) if it.opname == "IMPORT_NAME"} if imports else set()
    if not {"__import__", "import_module", "modules"}.isdisjoint(code.co_names):
        names |= {it for it in code.co_consts if isinstance(it, str)}
    return names.union(*(imported_by(inner) for inner in code.co_consts if isinstance(inner, types.CodeType)))


@functools.cache
def _is_installed(package: str) -> bool:
    file = getattr(sys.modules.get(package), "__file__", None)
    if file is None:
        return package in sys.stdlib_module_names
    return package != "__main__" and (file.startswith(sysconfig.get_path("stdlib")) or "-packages" in file)
