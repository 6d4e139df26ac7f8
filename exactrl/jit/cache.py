"""Machine code that is kept on disk. This uses numba's private parts."""

import contextlib
import functools
import os
import pickle
import sys
import zlib
from pathlib import Path
from typing import Any

import numba
import numpy as np
import platformdirs
from llvmlite import binding
from numba import types
from numba.core import caching, compiler, runtime, serialize

from exactrl.jit.code import digest
from exactrl.storage import atomic_write

_OWN_SOURCE = digest([path.read_bytes() for path in sorted(Path(__file__).parent.glob("[a-z]*.py"))])


class Cache(caching.NullCache):  # type: ignore[misc]
    """A file for each function and list of types. One that cannot be read or written only costs a compilation."""

    def __init__(self, name: str) -> None:
        self._name = name

    def load_overload(self, signature: Any, context: Any) -> Any:
        with contextlib.suppress(Exception):  # unpickling may raise anything
            content = self._path(signature, context.codegen()).read_bytes()
            if zlib.crc32(content[4:]).to_bytes(4) == content[:4]:
                symbols, parts = pickle.loads(content[4:])
                _provide(symbols, context)
                return compiler.CompileResult._rebuild(context, *parts)
        _give_notice()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # it holds addresses of this process
            return
        content = serialize.dumps((_outside_symbols(result.library), result._reduce()))
        with contextlib.suppress(OSError), atomic_write(self._path(signature, result.codegen)) as file:
            file.write(zlib.crc32(content).to_bytes(4) + content)

    def _path(self, signature: Any, target: Any) -> Path:
        tuples = [(it.instance_class.__module__, it.fields) for it in signature if isinstance(it, types.BaseNamedTuple)]
        settings = numba.config.BOUNDSCHECK, numba.config.OPT, target.magic_tuple()
        versions = sys.version, numba.__version__, np.__version__, _OWN_SOURCE
        folder = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("exactrl")
        return Path(folder, f"{digest((self._name, signature, tuples, settings, versions))}.nbc")


def _outside_symbols(library: Any) -> list[str]:
    """The C functions and variables that the code uses."""
    module = library._final_module
    names = (it.name for it in (*module.functions, *module.global_variables) if it.is_declaration)
    return [name for name in names if not name.startswith("llvm.")]


def _provide(symbols: list[str], context: Any) -> None:
    """Load the whole of numba and its extensions, which is slow, only if code needs a symbol that they define."""
    runtime.rtsys.initialize(context)
    engine = context.codegen()._engine
    if not all(binding.address_of_symbol(name) or engine.is_symbol_defined(name) for name in symbols):
        context.refresh()


@functools.cache
def _give_notice() -> None:
    print("exactrl: compiling. Each solver and agent takes several seconds on its first use", file=sys.stderr)
