"""What a study found."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from exactrl import checks, storage
from exactrl.experiments.report import formats, frames, selection, tables
from exactrl.experiments.report.groups import Group
from exactrl.experiments.report.selection import Contents, Names
from exactrl.experiments.report.series import series_of
from exactrl.experiments.report.slopes import checked_range
from exactrl.experiments.run.history import merged
from exactrl.experiments.run.store import Manifest, Run, Store
from exactrl.experiments.spec.measures import CUMULATIVE

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from exactrl.experiments.report.plots import Bound

_MOST_ROWS_IN_A_NOTEBOOK = 60


class Results:
    """The runs of a study, from `compare` or `Results.load`. Printing it shows the summary.

    The measures are `regret`, `policy_regret`, `suboptimality`, `return`, `entropy`, `kl`, `critic_error`, `seconds`
    and the study's own. Where the first is only a sum of gaps, as under discounting, its column is `gap_sum`.
    Intervals are 95% intervals of the mean, over the seeds, or over the instances if there are several.
    """

    def __init__(self, manifest: Manifest, runs: Mapping[str, Run]) -> None:
        self.manifest = manifest
        self.groups = [Group.of(cell, runs) for cell in manifest.cells]

    @classmethod
    def load(cls, folder: storage.PathLike, *, all_studies: bool = False) -> Results:
        """The study that last ran in `folder`, finished or not. `all_studies` adds every earlier one."""
        store = Store(folder)
        manifests = store.manifests()
        manifest = merged(manifests) if all_studies else manifests[0]
        return cls(manifest, {key: run for key in manifest.keys if (run := store.latest(key))})

    @property
    def envs(self) -> list[str]:
        """The labels of the envs."""
        return list(dict.fromkeys(group.cell.env for group in self.groups))

    @property
    def agents(self) -> list[str]:
        """The labels of the agents."""
        return list(dict.fromkeys(group.cell.agent for group in self.groups))

    @property
    def tuning(self) -> Results:
        """The runs that tuned the agents, as a study of their own. Its summary and its plots mark the chosen points."""
        if not (trials := [trial for group in self.groups for trial in group.trials]):
            raise ValueError("no agent of this study was tuned: that takes a grid of the agent's, and the key tune")
        tuning = copy.copy(self)
        tuning.manifest, tuning.groups = dataclasses.replace(self.manifest, cells=[it.cell for it in trials]), trials
        return tuning

    @property
    def failures(self) -> list[dict[str, Any]]:
        """The `env`, `agent`, `instance_seed`, `seed` and `traceback` of each run that raised, in tuning too."""
        groups = (part for group in self.groups for part in (group, *group.trials))
        return [frames.identifiers(it.cell, run) | {"traceback": run.error} for it in groups for run in it.failures]

    def frame(self) -> pd.DataFrame:
        """A row for each run and checkpoint: labels, the grids' arguments, seeds, `steps`, `episodes` and measures."""
        return frames.checkpoints(self.groups)

    def summary(self) -> pd.DataFrame:
        """A row for each env and agent: counts of runs, each measure's final mean, `_low` and `_high`, and `notes`."""
        return frames.summary(self.groups)

    def slopes(
        self, measure: str = "regret", *, x: str = "steps", between: Sequence[float] | None = None
    ) -> pd.DataFrame:
        """A row for each curve that `plot` would draw: its log-log `slope`, with `slope_low` and `slope_high`.

        The fit is over `between`, the least and the greatest x. By default that is the last nine tenths of a run, or a
        whole grid. `first`, `last` and `points` say what it held, and `note` why a slope or its interval is NaN.
        """
        found = series_of(self.groups, tables.require_measure(self.groups, measure), x)
        return frames.slopes(found, x, checked_range(between))

    def probability_of_beating(self, agent: str, other: str, measure: str = "regret", env: str | None = None) -> float:
        """The chance that a run of `agent` ends with a lower `measure` than a run of `other` on the same instance.

        For `return` the higher wins. A tie counts half. `env` may be left out if the study has only one.
        """
        found = selection.curves(self.groups, measure, "seconds", env, [agent, other])  # an axis that every run has
        first, second = (series.groups[0] for series in found)
        if measure in CUMULATIVE and first.budget != second.budget:
            raise ValueError(f"{agent} and {other} have different budgets, so compare their suboptimality instead")
        return first.probability_of_beating(second, measure)

    def plot(
        self,
        measure: str = "regret",
        *,
        x: str = "steps",
        log: bool | str | None = None,
        slopes: bool | Sequence[float] = False,
        bound: Bound | Mapping[str, Bound] | None = None,
        env: str | None = None,
        agents: Names = None,
        greyscale: bool = False,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw the agents' mean curves and their intervals on one env.

        Args:
            measure: What the y axis shows.
            x: "steps", "episodes" or "seconds" for learning curves. Or "budget" or an argument of a grid, for the
                final values of separate runs.
            log: Which axes are logarithmic: True, False, "x" or "y". By default the curves decide. Such an axis is
                linear around 0 if it must show a mean there or below.
            slopes: Whether the legend gives each curve's log-log slope, or the least and the greatest x to fit it over.
            bound: A function of x to draw over the curves, or a dict from labels to such functions.
            env: The env's label, less the argument `x`. It may be left out if only one env has that axis.
            agents: The labels of the only agents to draw.
            greyscale: Whether dashes and markers must tell the agents apart, without the help of the colours.
            ax: The axes to draw on, by default those of a new figure.
        """
        from exactrl.experiments.report import plots, styles

        panel = plots.Panel.read(measure, x, log, slopes, bound)
        found = selection.curves(self.groups, measure, x, env, agents)
        looks = styles.styles_of(self.groups, checks.flag("greyscale", greyscale))
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots(layout="constrained")[1]
        plots.add_legend(ax, plots.draw(ax, found, panel, looks))
        ax.set_title(found[0].env, parse_math=False)
        return ax

    def to_pdf(self, path: storage.PathLike, measure: str = "regret", *, width: float = 3.25, **options: Any) -> None:
        """Write `plot(measure, **options)` for a paper, `width` inches wide. It has TrueType fonts and no title."""
        from exactrl.experiments.report import figures

        if Path(path).suffix.lower() != ".pdf":
            raise ValueError(f"{path} does not end in .pdf. For another format, use plot(...).figure.savefig(path)")
        with figures.for_print(checks.number("width, in inches,", width, 1.5, 20)) as ax:
            options.setdefault("greyscale", True)
            content = figures.pdf_of(self.plot(measure, ax=ax, **options))
        with storage.atomic_write(path) as file:
            file.write(content)

    def figure(self) -> Figure:
        """A row for each env: regret at equal budgets, and suboptimality along the runs and against seconds."""
        from exactrl.experiments.report import figures

        return figures.overview(self.groups)

    def to_csv(self, path: storage.PathLike | None = None) -> str:
        """Return `summary()` as CSV, and write it to `path` if one is given.

        A label that a spreadsheet would run as a formula gets a leading apostrophe.
        """
        return _written(formats.csv(self.summary()), path)

    def to_text(
        self,
        path: storage.PathLike | None = None,
        *,
        measures: Names = None,
        slopes: Names = None,
        between: Sequence[float] | None = None,
        envs: Names = None,
    ) -> str:
        """Return the table that `print` shows, and write it to `path` if one is given.

        Args:
            path: The file to write.
            measures: The measures to show. The default is regret, policy regret, suboptimality, seconds and your own.
            slopes: One or more axes, such as "episodes" or an argument of a grid. Each adds a column with the log-log
                slope of the first measure against that axis.
            between: The least and the greatest x to fit those slopes over.
            envs: The labels of the envs to show. The default is all of them.
        """
        each = Contents.of(self.groups, measures, slopes, between, envs).tables()
        return _written(formats.plain_text(each) + "\n", path)

    def to_markdown(self, path: storage.PathLike | None = None, **options: Any) -> str:
        """Return the table as Markdown, and write it to `path` if one is given. It takes the options of `to_text`."""
        return _written(formats.markdown(Contents.of(self.groups, **options).table()), path)

    def to_latex(self, path: storage.PathLike | None = None, **options: Any) -> str:
        """Return the table as a LaTeX `tabular`, and write it to `path` if one is given.

        It needs the booktabs package, and takes the options of `to_text`. A page is narrower than a screen, so the
        default measures are only regret, suboptimality and seconds.
        """
        options["measures"] = options.get("measures") or ["regret", "suboptimality", "seconds"]
        return _written(formats.latex(Contents.of(self.groups, **options).table()), path)

    def to_html(self, path: storage.PathLike | None = None) -> str:
        """Return the full report as one self-contained web page, and write it to `path` if one is given."""
        from exactrl.experiments.report.page import render

        return _Page(_written(render(self.manifest, self.groups), path))

    def failure_notice(self) -> str | None:
        """A line about the runs that failed, if any did."""
        if not (failures := self.failures):
            return None
        first, total = failures[0], len(self.manifest.keys)
        return (
            f"{len(failures)} of {total} runs failed. The first was {first['agent']} on {first['env']}, seed "
            f"{first['seed']}: {_error_in(first['traceback'])}"
        )

    def __repr__(self) -> str:
        return self.to_text().rstrip()

    def _repr_html_(self) -> str:
        shown = self.groups[:_MOST_ROWS_IN_A_NOTEBOOK]
        return formats.html("notebook.html", tables=Contents.of(shown).tables(), hidden=len(self.groups) - len(shown))


class _Text(str):
    """At the prompt it shows as it is, ready to be copied, and not with its line breaks and backslashes escaped."""

    __slots__ = ()

    def __repr__(self) -> str:
        return self.rstrip()


class _Page(str):
    """At the prompt it shows only its size, since most of it is encoded pictures."""

    __slots__ = ()

    def __repr__(self) -> str:
        return f"<a web page of {len(self):,} characters>"


def _written(text: str, path: storage.PathLike | None) -> str:
    if path is not None:
        with storage.atomic_write(path) as file:
            file.write(text.encode())
    return _Text(text)


def _error_in(traceback: str) -> str:
    """The exception and its message, which follow the last frame and may run over several lines."""
    lines = traceback.rpartition('\n  File "')[2].strip().splitlines()
    start = next((place for place, line in enumerate(lines) if place and not line.startswith(" ")), 0)
    return " ".join(line.strip() for line in lines[start:])
