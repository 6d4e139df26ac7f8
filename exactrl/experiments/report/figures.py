"""Whole figures: the overview of a study, and one plot at the width of a paper's column."""

import contextlib
import io
import statistics
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from exactrl.experiments.report.groups import Group, by_env
from exactrl.experiments.report.plots import Panel, add_legend, draw
from exactrl.experiments.report.series import series_of
from exactrl.experiments.report.styles import styles_of

# Publishers refuse Matplotlib's usual Type 3 fonts. The number 42 stands for TrueType.
_FOR_PRINT: dict[Any, Any] = {"pdf.fonttype": 42, "pdf.use14corefonts": False, "text.usetex": False, "font.size": 8}
_FOR_PRINT |= {"savefig.bbox": "standard", "axes.linewidth": 0.6, "xtick.major.width": 0.6, "ytick.major.width": 0.6}
_CHARACTERS_AN_INCH = 19
_MOST_PIXELS = 20_000


class Overview(Figure):
    """A notebook shows an ordinary figure only after pyplot has made one."""

    def _repr_png_(self) -> bytes:
        self.savefig(picture := io.BytesIO(), format="png", dpi=overview_dpi(self, 100))
        return picture.getvalue()


def overview_dpi(figure: Figure, wanted: float) -> float:
    """The resolution, lowered if the picture of a study with very many envs would be too tall to open."""
    return min(wanted, _MOST_PIXELS / figure.get_figheight())


def overview(groups: Sequence[Group]) -> Figure:
    """A row of panels for each env. The first compares regret at the budget that the most agents share."""
    envs, styles = by_env(groups), styles_of(groups)
    scored = any("suboptimality" in group.curves for group in groups)
    heights = [max(3.0, 0.19 * len(here) + 0.8) for here in envs.values()]
    figure = Overview((13.5 if scored else 9.8, sum(heights)), layout=ConstrainedLayoutEngine(h_pad=0.1, w_pad=0.08))
    rows = figure.subplots(len(envs), 2 + scored, squeeze=False, height_ratios=heights)
    for (env, here), row in zip(envs.items(), rows, strict=True):
        x, is_twin = shared_unit(here), {group: styles[group.cell.agent].on_twin for group in here}
        budget = statistics.mode(sorted(group.budget for group in here if not is_twin[group]) or [here[0].budget])
        rivals = [group for group in here if group.budget == budget or is_twin[group]]
        if len(rivals) == 1 or any(group.runs and "suboptimality" not in group.curves for group in here):
            rivals = here  # no agent may be missing from every panel
        others = [("suboptimality", x), ("suboptimality", "seconds")] if scored else [("regret", "seconds")]
        panels = [(rivals, "regret", x), *((here, *other) for other in others)]
        drawn = [
            draw(ax, series_of(shown, measure, axis), Panel(measure, axis), styles)
            for ax, (shown, measure, axis) in zip(row, panels, strict=True)
        ]
        row[0].set_title(env, loc="left", fontweight="bold", parse_math=False)
        if len(rivals) < len(here):
            row[0].set_xlabel(f"{row[0].get_xlabel()}, in the runs of {budget.count:,}")
        if lines := max(drawn, key=lambda lines: sum(line.axes is not None for line in lines)):
            add_legend(row[-1], lines, loc="center left", bbox_to_anchor=(1.03, 0.5))
    return figure


def shared_unit(groups: Sequence[Group]) -> str:
    """The axis of learning curves: episodes if every budget counts them, and else steps."""
    return "episodes" if all(group.cell.unit == "episodes" for group in groups) else "steps"


@contextlib.contextmanager
def for_print(width: float) -> Iterator[Axes]:
    """New axes on a figure that is `width` inches wide, and the settings under which to draw and save it."""
    with matplotlib.rc_context(_FOR_PRINT):
        yield Figure((width, min(0.68 * width, 3.0)), layout=ConstrainedLayoutEngine(h_pad=0.02, w_pad=0.02)).subplots()


def pdf_of(ax: Any) -> bytes:
    """The plot without its title, and with its legend below it in as many columns as fit."""
    figure, inside = ax.figure, ax.get_legend()
    lines = inside.legend_handles
    width, height = figure.get_size_inches()
    for line, text in zip(lines, inside.get_texts(), strict=True):
        line.set_label(textwrap.fill(text.get_text(), int(_CHARACTERS_AN_INCH * (width - 0.55))))
    inside.remove()
    ax.set_title("")
    for columns in (4, 3, 2, 1):
        legend = add_legend(figure, lines, loc="outside lower center", ncols=columns, labelspacing=0.3, handlelength=4)
        box = legend.get_window_extent()
        if columns == 1 or box.width < 0.98 * width * figure.dpi:
            break
        legend.remove()
    figure.set_figheight(height + box.height / figure.dpi)
    figure.savefig(content := io.BytesIO(), format="pdf", metadata={"CreationDate": None})
    return content.getvalue()
