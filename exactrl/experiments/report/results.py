"""What a study found."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from exactrl import checks, storage
from exactrl.experiments.report import formats, frames, selection, tables
from exactrl.experiments.report.groups import Group, with_unequal_episodes
from exactrl.experiments.report.selection import Contents, Names
from exactrl.experiments.report.series import series_of
from exactrl.experiments.report.slopes import checked_range
from exactrl.experiments.run.history import merged
from exactrl.experiments.run.store import Manifest, Run, Store
from exactrl.experiments.spec.measures import CUMULATIVE, SUMS

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from exactrl.experiments.report.plots import Bound

_MOST_ROWS_IN_A_NOTEBOOK = 60


class Results:
    """The runs of a study, as returned by `compare` or `Results.load`. Printing it shows a table of the final means.

    Wherever a method takes a measure, it is one of "regret", "policy_regret", "suboptimality", "return", "entropy",
    "kl", "critic_error" and "seconds", or the name of one of your own. Where regret is only a sum of gaps, as under
    discounting, its column is called `gap_sum`, and either name finds it.

    All intervals are 95% intervals of the mean. They are over the seeds, or over the instances if there are several.
    """

    def __init__(self, manifest: Manifest, runs: Mapping[str, Run]) -> None:
        self.manifest = manifest
        self.groups = [Group.of(cell, runs) for cell in manifest.cells]

    @classmethod
    def load(cls, folder: storage.PathLike, *, all_studies: bool = False) -> Results:
        """Read the study that ran last in a folder, whether or not it has finished.

        Args:
            folder: The `out` of `compare`.
            all_studies: Whether to add the runs of every earlier study in the folder.
        """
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
        """The runs that tuned the agents, as a study of their own. Its `summary()` has a column `chosen`."""
        if not (trials := [trial for group in self.groups for trial in group.trials]):
            raise ValueError("no agent of this study was tuned: that takes a grid of the agent's, and the key tune")
        tuning = copy.copy(self)
        tuning.manifest, tuning.groups = dataclasses.replace(self.manifest, cells=[it.cell for it in trials]), trials
        return tuning

    @property
    def failures(self) -> list[dict[str, Any]]:
        """A dict for each run that failed, with its `env`, `agent`, `instance_seed`, `seed` and `traceback`."""
        groups = (part for group in self.groups for part in (group, *group.trials))
        return [frames.identifiers(it.cell, run) | {"traceback": run.error} for it in groups for run in it.failures]

    def frame(self) -> pd.DataFrame:
        """Return a pandas frame with a row for each run and checkpoint.

        The columns are `env`, `agent`, each argument of a grid, `instance_seed`, `seed`, `steps`, `episodes` and the
        measures. If an argument's name is ambiguous, its column has a prefix, as in `env.gamma` and `agent.gamma`.
        """
        return frames.checkpoints(self.groups)

    def summary(self) -> pd.DataFrame:
        """Return a pandas frame with a row for each env and agent.

        Each measure has a column for its final mean, and two for its interval, such as `regret_low` and `regret_high`.
        Of `steps` and `episodes`, one is the budget and the other is the mean over the runs. `runs`, `distinct_runs`,
        `instances`, `failed` and `missing` are counts, and `notes` holds the table's footnotes.
        """
        return frames.summary(self.groups)

    def slopes(
        self, measure: str = "regret", *, x: str = "steps", between: Sequence[float] | None = None
    ) -> pd.DataFrame:
        """Return a pandas frame with the log-log slope of each mean curve.

        The columns `slope`, `slope_low` and `slope_high` give the slope and its interval. `first`, `last` and `points`
        describe the points that were fitted. If a mean among them is not positive, the slope is NaN and `note` says so.

        Args:
            measure: The measure whose curves are fitted.
            x: The axis, as in `plot`.
            between: The least and the greatest x to fit over. The default is the last nine tenths of a run, or all
                the values of a grid.
        """
        found = series_of(self.groups, tables.require_measure(self.groups, measure), x)
        return frames.slopes(found, x, checked_range(between))

    def probability_of_beating(self, agent: str, other: str, measure: str = "regret", env: str | None = None) -> float:
        """Return the chance that a run of one agent ends better than a run of another on the same instance.

        It is the share of such pairs of runs, averaged over the instances. A tie counts half, and values that differ
        only by rounding tie.

        Args:
            agent: The label of the first agent.
            other: The label of the second.
            measure: The measure to compare. Lower is better, except for "return".
            env: The label of the env. It is needed only if the study has several.

        Raises:
            ValueError: The measure is a sum, such as regret, and the two agents had different budgets or played
                unequal numbers of episodes.
        """
        found = selection.curves(self.groups, measure, "seconds", env, [agent, other])  # an axis that every run has
        first, second = (series.groups[0] for series in found)
        if measure in CUMULATIVE and first.budget != second.budget:
            raise ValueError(f"{agent} and {other} have different budgets, so compare their suboptimality instead")
        if measure in SUMS and with_unequal_episodes([first, second]):
            raise ValueError(
                f"{agent} played {first.episodes:,.0f} episodes and {other} {second.episodes:,.0f}, so {measure} can "
                'favour the one that stalls: pass measure="suboptimality", or give the study its budget as episodes='
            )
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
        """Draw each agent's mean curve and its interval on one env, and return the Matplotlib axes.

        Args:
            measure: What the y axis shows.
            x: "steps", "episodes" or "seconds" gives learning curves. An argument of a grid gives the final values of
                separate runs, and so does "budget" if the study has a list of budgets.
            log: Which axes are logarithmic: True for both, False for neither, "x" or "y". By default this is chosen to
                suit the curves. A logarithmic axis leaves out step 0. If it must show a mean of 0 or less, it is
                linear around 0.
            slopes: True adds each curve's log-log slope to the legend. A pair such as `(100, 10_000)` also sets the
                range of x to fit.
            bound: A function of x to draw over the curves, or a dict from labels to such functions. It may return a
                number or a `Bound` of `exactrl.theory`.
            env: The label of the env, without the argument that is on the x axis. It is needed only if there is a
                choice.
            agents: The labels of the agents to draw. The default is all of them.
            greyscale: Whether each agent also gets its own dashes and markers, for printing without colour.
            ax: The axes to draw on. The default is a new figure.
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
        """Save a plot for a paper. It has no title, its legend is below the axes, and its fonts are embedded TrueType.

        Args:
            path: The file to write, which must end in `.pdf`.
            measure: What the y axis shows.
            width: The width in inches. The default is one column of most two-column papers. The text is at most 8
                points at any width.
            **options: Other arguments of `plot`. Here `greyscale` is true by default.
        """
        from exactrl.experiments.report import figures

        if Path(path).suffix.lower() != ".pdf":
            raise ValueError(f"{path} does not end in .pdf. For another format, use plot(...).figure.savefig(path)")
        with figures.for_print(checks.number("width, in inches,", width, 1.5, 20)) as ax:
            options.setdefault("greyscale", True)
            content = figures.pdf_of(self.plot(measure, ax=ax, **options))
        with storage.atomic_write(path) as file:
            file.write(content)

    def figure(self) -> Figure:
        """Return an overview as a Matplotlib figure, with a row of regret and suboptimality plots for each env."""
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
            measures: The measures to show. The default is regret, suboptimality, seconds and your own, and policy
                regret if an agent has it.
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
        """Return one line about the runs that failed, or None if none did."""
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
