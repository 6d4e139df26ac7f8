"""Reading and running the code of a manual's page."""

import functools
import re
import runpy
import sys
from pathlib import Path
from unittest import mock

import matplotlib.pyplot as plt

import exactrl

ROOT = Path(__file__).parents[1]


def blocks_of(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page, re.DOTALL | re.MULTILINE)


def run_as_script(code, *arguments):
    """Run the code from a file in the current folder, and return its names.

    It and its studies run in this process, which spares each page the imports and the compiling of new ones.
    """
    script = Path("page.py").resolve()
    script.write_text(code, encoding="utf-8")
    compare = functools.partial(exactrl.compare, workers=0)
    try:
        with mock.patch.object(sys, "argv", [script.name, *arguments]), mock.patch.object(exactrl, "compare", compare):
            return runpy.run_path(str(script), run_name="__main__")
    finally:
        plt.close("all")
