"""A table in each format. Labels stay text in all of them."""

from __future__ import annotations

import io
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from exactrl.experiments.report.tables import INTERVAL_NOTE, Table, Value, one_line

if TYPE_CHECKING:
    import pandas as pd

# pdfLaTeX stops at a Greek letter in text.
_GREEK = zip(
    "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ",
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon varphi chi "  # noqa: SIM905
    "psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega".split(),
    strict=True,
)
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # after a line break they would be its arguments
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "`": "{}`"}
    | {letter: f"$\\{name}$" for letter, name in _GREEK}
)


def print_tables(envs: Mapping[str, Table], console: Console) -> None:
    """A table for each env. In a narrow terminal the intervals go below their means, or else are left out."""
    unbounded = console.options.update_width(10_000)
    for gap in (" ", "\n", None):
        shown = [_terminal_table(env, table, gap) for env, table in envs.items()]
        if all(console.measure(table, options=unbounded).maximum <= console.width for table in shown):
            break
    for drawn, table in zip(shown, envs.values(), strict=True):
        console.print(drawn, *(Text(f"{mark} {text}", "dim") for text, mark in table.notes.items()), "", sep="\n")
    console.print(Text(INTERVAL_NOTE if gap else "Final means. A wider terminal shows their intervals too.", "dim"))


def plain_text(envs: Mapping[str, Table]) -> str:
    """The summary, without colours."""
    text = io.StringIO()
    print_tables(envs, Console(file=text, width=160, color_system=None, force_jupyter=False))
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def _terminal_table(env: str, table: Table, gap: str | None) -> RichTable:
    shown = RichTable(title=Text(one_line(env), "bold"), title_justify="left", box=box.SIMPLE_HEAD)
    shown.pad_edge, shown.show_edge, shown.collapse_padding = False, False, True
    shown.add_column("agent", overflow="fold")
    for title in table.titles:
        shown.add_column(Text(one_line(title)), justify="right", no_wrap=True)
    for row in table.rows:
        steps, runs, *measured = row.values
        cells = [
            Text.assemble(mean, (gap + ends if gap and ends else "", "dim"), (marks and f" {marks}", "dim"))
            for mean, ends, marks in measured
        ]
        shown.add_row(
            Text.assemble(one_line(row.agent), (row.choice and f" ({one_line(row.choice)})", "dim")),
            str(steps),
            str(runs),
            *cells,
        )
    return shown


def html(template: str, **values: Any) -> str:
    """One of the files in `templates`, filled in. Every value is escaped."""
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__ or "", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template(template).render(interval_note=INTERVAL_NOTE, **values)


def csv(frame: pd.DataFrame) -> str:
    """`frame`, with no text that a spreadsheet would run as a formula."""

    def inert(value: object) -> object:
        return re.sub(r"^(?=\s*[=+\-@]|[\t\r])", "'", value) if isinstance(value, str) else value

    frame = frame.copy()
    for name in frame.select_dtypes(exclude="number"):
        frame[name] = frame[name].astype(object).map(inert)
    return frame.rename(columns=inert).to_csv(index=False, lineterminator="\n")


def markdown(table: Table) -> str:
    """A pipe table."""

    def text(label: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&~$!#@:])", r"\\\1", one_line(label))

    lines = [["env", "agent", *map(text, table.titles)], [":--", ":--", *["--:"] * len(table.titles)]]
    for row in table.rows:
        lines.append([text(row.env), text(row.agent + (row.choice and f" ({row.choice})")), *map(str, row.values)])
    notes = "".join(f"\n{mark} {text(note)}\n" for note, mark in table.notes.items())
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) + notes


def latex(table: Table) -> str:
    """A `tabular` with the rules of booktabs, and a heading row for each env."""

    def text(label: str) -> str:
        return re.sub(r"-(?=-)", "-{}", one_line(label).translate(_LATEX))

    def small(part: str) -> str:
        return part and rf" {{\scriptsize {part}}}"

    def cell(value: Value) -> str:
        shown = value.mean + small(value.interval)
        shown = re.sub(r"([\d.]+)e(-?\d+)", r"$\1\\times10^{\2}$", shown).replace("inf", r"$\infty$")
        return re.sub(r"(?<!\^\{)-(?=[\d$])", "$-${}", shown) + small(value.marks)

    across = rf"\multicolumn{{{len(table.titles) + 1}}}"
    lines = [rf"\begin{{tabular}}{{l{'r' * len(table.titles)}}}", r"\toprule"]
    lines.append(" & ".join(["agent", *map(text, table.titles)]) + r" \\")
    for index, row in enumerate(table.rows):
        if index == 0 or row.env != table.rows[index - 1].env:
            lines += [r"\midrule", rf"{across}{{l}}{{\textit{{{text(row.env)}}}}} \\"]
        lines.append(" & ".join([text(row.agent), *map(cell, row.values)]) + r" \\")
        if row.choice:  # on a line of its own, since a page is narrow
            lines[-1] += "[-0.6ex]"
            lines.append(rf"{across}{{l}}{{\scriptsize\quad {text(row.choice)}}} \\")
    lines.append(r"\bottomrule")
    for note, mark in table.notes.items():
        lines.append(rf"{across}{{p{{0.9\linewidth}}}}{{\scriptsize {mark} {text(note)}}} \\")
    return "\n".join([*lines, r"\end{tabular}", ""])
