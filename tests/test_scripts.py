"""The benchmarks and figures are too slow for the suite, but a renamed module should not break them unnoticed."""

import ast
import pkgutil

from tests.manuals import ROOT


def test_what_the_scripts_import_from_us_exists():
    imports = [
        node
        for script in ROOT.glob("scripts/**/*.py")
        for node in ast.walk(ast.parse(script.read_text(encoding="utf-8")))
        if isinstance(node, ast.ImportFrom) and node.module.startswith(("exactrl", "tests"))
    ]
    assert imports
    for node in imports:
        for name in node.names:
            pkgutil.resolve_name(f"{node.module}.{name.name}")
