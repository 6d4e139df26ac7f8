"""The files that the user's code names. Compiled code and other programs may read them without Python's knowledge."""

import io
import os
from pathlib import Path, PurePath
from types import CodeType
from typing import Any

from exactrl.experiments.run.provenance.pickling import Packer


def files_named_in(value: Any) -> tuple[str, ...]:
    """The existing files whose paths stand among the constants and the data that `pack` would send.

    A path is looked for from the current directory, and from the folder of each file of that code. Python source is
    left out, since it counts without its comments.
    """
    (collector := _Collector()).dump(value)
    names = [text for text in collector.texts if PurePath(text).suffix not in ("", ".py")]
    folders = {"", *(folder for folder in collector.folders if Path(folder) != Path.cwd())}
    paths = {os.path.join(folder, name) for folder in folders for name in names}  # noqa: PTH118 (it keeps the spelling)
    return tuple(sorted(filter(os.path.isfile, paths)))


class _Collector(Packer):
    def __init__(self) -> None:
        super().__init__(io.BytesIO())
        self.texts: set[str] = set()
        self.folders: set[str] = set()

    def persistent_id(self, value: Any) -> Any:
        if type(value) is CodeType:
            self.folders.add(str(Path(value.co_filename).absolute().parent))
            return list(value.co_consts)
        if issubclass(type(value), str | PurePath):
            self.texts.add(str(value))
        return None
