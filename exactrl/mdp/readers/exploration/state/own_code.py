"""Which code is the env's own, and which names it uses."""

import dis
import functools
import sys
import sysconfig
import types
from collections.abc import Iterable
from typing import Any

from exactrl.mdp.readers.exploration.state.kinds import IRRELEVANT_PACKAGES, is_python_class

_FEW_MODULES = 20
_TRUSTED = {"gymnasium", "exactrl", "numpy"}  # they keep no state of an env's in a class or a module


class OwnCode:
    """The packages of the env and its wrappers, all code that is not installed, and small libraries in pure Python.

    Attributes:
        names: The names of the globals and attributes that the code read so far uses.
    """

    def __init__(self, layers: Iterable[object]) -> None:
        owners = (it for layer in layers for it in (layer, *type(layer).__mro__))  # a layer may be a function
        self._packages = {str(getattr(it, "__module__", "builtins")).partition(".")[0] for it in owners}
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
        return package in self._packages or not (package in _TRUSTED or _is_framework(package))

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
def _is_framework(package: str) -> bool:
    """Whether it is Python's own, or an installed package that is too large or too opaque to watch."""
    file = getattr(sys.modules.get(package), "__file__", None)
    if file is None or package == "__main__":
        return package in sys.stdlib_module_names
    if "-packages" not in file:
        return file.startswith(sysconfig.get_path("stdlib"))
    files = [getattr(it, "__file__", None) or "" for name, it in sys.modules.copy().items() if _within(name, package)]
    return package in IRRELEVANT_PACKAGES or len(files) > _FEW_MODULES or not all(it.endswith(".py") for it in files)


def _within(module: str, package: str) -> bool:
    return module.partition(".")[0] == package
