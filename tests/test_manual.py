"""The manual's code runs, its links lead somewhere, and every public name is documented."""

import importlib
import inspect
import re

import pytest

from tests.manuals import ROOT, blocks_of, run_as_script

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
TUTORIAL = ROOT / "docs" / "tutorial.md"
PUBLIC = ["exactrl", *(f"exactrl.{part}" for part in ("agents", "debugging", "exact", "experiments", "sb3", "theory"))]


def code_of(page):
    return "\n".join(blocks_of(page.read_text(encoding="utf-8"), "python"))


def name_of(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.parametrize("page", [page for page in PAGES if code_of(page) and page != TUTORIAL], ids=name_of)
def test_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert not getattr(run_as_script(code_of(page)).get("results"), "failures", None)


def test_the_tutorial_shows_what_its_code_prints(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    run_as_script(code_of(TUTORIAL))
    assert capsys.readouterr().out.split() == "".join(blocks_of(TUTORIAL.read_text(encoding="utf-8"), "text")).split()


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_a_fence_names_only_its_language(page):
    """The site shows any other as plain text. Code that is not to be run is fenced as `py`."""
    assert not re.findall(r"^```\w+ .*", page.read_text(encoding="utf-8"), re.MULTILINE)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    names = re.findall(r"^::: (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings} | set(names)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name_of)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"


@pytest.mark.parametrize("module_name", PUBLIC)
def test_public_names_have_docstrings_and_are_in_the_reference(module_name):
    module = importlib.import_module(module_name)
    reference = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/api/*.md"))
    for name in module.__all__:
        value = getattr(module, name)
        assert re.search(rf"^::: .*\.{name}$", reference, re.MULTILINE), f"docs/api does not list {name}"
        assert value.__doc__, name
        for member, inner in vars(value).items() if inspect.isclass(value) else ():
            if not member.startswith("_") and (inspect.isfunction(inner) or isinstance(inner, property)):
                assert inspect.getdoc(getattr(value, member)), f"{name}.{member}"
