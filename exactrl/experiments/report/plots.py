"""Mean curves with their intervals, and the bounds over them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import PolyCollection
from matplotlib.lines import Line2D

from exactrl.arrays import Floats
from exactrl.experiments.report import scales, slopes
from exactrl.experiments.report.groups import shared_title
from exactrl.experiments.report.series import ALONG_RUNS, Series
from exactrl.experiments.report.styles import Style
from exactrl.experiments.spec.measures import CUMULATIVE

_AXIS_TITLES = {"steps": "environment steps", "seconds": "wall time (s)"}
_BOUND_DASHES = [(7, 3), (1, 2), (7, 2, 1, 2), (3, 3)]
_MARKERS_A_CURVE = 4
_MOST_BANDS = 16  # more would hide the curves
_LOGARITHMIC = {None: (None, None), True: (True, True), False: (False, False), "x": (True, False), "y": (False, True)}

Bound = Callable[[Any], Any]


@dataclass(frozen=True)
class Panel:
    """What to draw. A scale that is None is chosen to suit the curves."""

    measure: str
    x: str
    log_x: bool | None = None
    log_y: bool | None = None
    bounds: Mapping[str, Bound] = field(default_factory=dict)
    with_slopes: bool = False
    between: slopes.Range | None = None

    @classmethod
    def read(cls, measure: str, x: str, log: Any, fit: Any, bound: Any) -> "Panel":
        """From the arguments of `Results.plot`."""
        if not (isinstance(log, bool | str | None) and log in _LOGARITHMIC):
            raise ValueError(f"log must be True for both axes, False for neither, 'x' or 'y', got {log!r}")
        bounds = {} if bound is None else bound if isinstance(bound, Mapping) else {"bound": bound}
        if not all(map(callable, bounds.values())):
            raise TypeError(f"bound must be a function of {x}, or a dict from labels to such functions, got {bound!r}")
        between = None if isinstance(fit, bool) else slopes.checked_range(fit, "slopes")
        return cls(measure, x, *_LOGARITHMIC[log], bounds, bool(between or fit), between)


class _Curve(Line2D):
    """Leaves out step 0 while the axis is logarithmic. Matplotlib would draw a line to it, far off to the left."""

    def draw(self, renderer: RendererBase) -> None:
        points = np.array(self.get_xydata())
        self.set_xdata(np.where(_has_a_place(self.axes, points), points[:, 0], np.nan))
        try:
            super().draw(renderer)
        finally:
            self.set_xdata(points[:, 0])


class _Band(PolyCollection):
    """The intervals around a `_Curve`, which leave out what it does."""

    def __init__(self, places: Floats, low: Floats, high: Floats, colour: str, alpha: float) -> None:
        known = np.isfinite(low) & np.isfinite(high)
        self._outline = np.column_stack(
            [np.r_[places[known], places[known][::-1]], np.r_[low[known], high[known][::-1]]]
        )
        super().__init__([self._outline], facecolor=colour, alpha=alpha, linewidth=0)

    def draw(self, renderer: RendererBase) -> None:
        self.set_verts([self._outline[_has_a_place(self.axes, self._outline)]])
        super().draw(renderer)


def _has_a_place(ax: Any, points: Floats) -> Any:
    return (points[:, 0] > 0) | (ax.get_xscale() not in ("log", "functionlog", "logit"))


def draw(ax: Axes, found: Sequence[Series], panel: Panel, styles: Mapping[str, Style]) -> list[Line2D]:
    """The series of one env. It returns the entries of a legend, which also name the agents that have no curve."""
    if not (shown := [series for series in found if not series.lack]):
        ax.set_axis_off()
        return []
    along_runs = panel.x in ALONG_RUNS
    log_x = panel.log_x if panel.log_x is not None else ax.get_xscale() == "log" or _is_wide(shown, panel.x)
    log_y = panel.log_y if panel.log_y is not None else ax.get_yscale() in ("log", "symlog") or None
    # A logarithmic axis has no step 0, nor the 0 from which a sum starts.
    hides_start = along_runs and bool(log_x or (log_y and panel.measure in CUMULATIVE))
    drawn = slice(int(hides_start and ax.get_xscale() != "log"), None)  # on the user's scale, the curve sees to it
    top_before, held = ax.dataLim.y1, [_values_of(line, hides_start) for line in ax.lines]
    lines = []
    for index, series in enumerate(shown):
        style = styles[series.groups[0].cell.agent]
        if len(shown) <= _MOST_BANDS or not along_runs:
            _draw_intervals(ax, series, drawn, along_runs, style.colour)
        lines.append(_draw_mean(ax, series, drawn, panel, style, index / len(shown)))
    places = np.concatenate([series.places[drawn] for series in shown])
    if panel.bounds and shown[0].categories:
        raise ValueError(f"a bound is a function of a number, and the values of {panel.x} are not numbers")
    for index, (label, bound) in enumerate(panel.bounds.items()):
        lines.append(_draw_bound(ax, np.unique(places[places > 0] if along_runs else places), label, bound, index))
    means = [_values_of(line, hides_start) for line in lines]
    ax.autoscale_view()
    if along_runs or panel.x == "budget":
        scales.scale_counts(ax, log_x)
    else:
        scales.scale_grid(ax, places, shown[0].categories, log_x)
    if log_y is None:
        log_y = (log_x or panel.measure not in CUMULATIVE) and scales.spans_decades(means)
    automatic = ax.get_autoscaley_on()
    if log_y:
        scales.scale_logarithmically(ax, means, np.concatenate([np.empty(0), *held]))
    elif ax.get_yscale() == "linear":
        scales.scale_linearly(ax, means, top_before)
    ax.set_autoscaley_on(automatic)
    _name_axes(ax, shown, panel)
    absent = (f"{series.agent} (not drawn: {series.lack})" for series in found if series.lack)
    return lines + [Line2D([], [], linestyle="none", label=label) for label in absent]


def add_legend(owner: Any, lines: Sequence[Any], **placement: Any) -> Any:
    """A legend on axes or a figure, whose labels are taken literally."""
    look = {"frameon": False, "fontsize": "small", "handlelength": 2.6} | placement
    legend = owner.legend(lines, [""] * len(lines), **look)
    for text, line in zip(legend.get_texts(), lines, strict=True):
        text.set(text=line.get_label(), parse_math=False)
    return legend


def legend_label(series: Series, panel: Panel) -> str:
    """The agent, the number of distinct runs behind its points, the curve's caveats, and its slope."""
    fewest, *_, most = sorted(2 * [piece.group.distinct_runs for piece in series.pieces])
    details = "; ".join([f"n={most}" if fewest == most else f"n={fewest} to {most}", *series.caveats(panel.x)])
    if not panel.with_slopes:
        return f"{series.agent} ({details})"
    slope, low, high, *_ = slopes.fit(series, panel.x, panel.between)
    fitted = "no slope" if np.isnan(slope) else f"slope {slope:z.2f}"
    return f"{series.agent} ({details}): {fitted}" + ("" if np.isnan(low) else f" [{low:z.2f}, {high:z.2f}]")


def _is_wide(shown: Sequence[Series], x: str) -> bool:
    """Whether the x axis is easier to read if it is logarithmic."""
    if x in ALONG_RUNS:
        ends = [series.places[-1] for series in shown]
        return x == "seconds" or max(ends) >= 10 * min(ends)
    places = np.concatenate([series.places for series in shown])
    return not shown[0].categories and places.min() >= 0 and places.max() >= 8 * places[places > 0].min(initial=np.inf)


def _values_of(line: Line2D, hides_start: bool) -> Floats:
    points = np.asarray(line.get_xydata(), np.float64)
    return points[(points[:, 0] > 0) | (not hides_start), 1]


def _draw_mean(ax: Axes, series: Series, drawn: slice, panel: Panel, style: Style, offset: float) -> Line2D:
    places, mean = series.places[drawn], series.estimate.mean[drawn]
    look: dict[str, Any] = {"color": style.colour, "linestyle": (0, style.dashes) if style.dashes else "-"}
    # Hollow ends of different shapes show where curves coincide.
    look |= {"linewidth": 1.5, "marker": style.marker, "markersize": 5.5, "fillstyle": "none"}
    look["markevery"] = [len(places) - 1] if panel.x in ALONG_RUNS else None
    if style.marked:
        look |= {"linewidth": 1.1, "markersize": 4}
        if panel.x in ALONG_RUNS and np.isfinite(mean).sum() > 2 * _MARKERS_A_CURVE:
            look |= {"fillstyle": "full", "markerfacecolor": "white"}
            look["markevery"] = (offset / _MARKERS_A_CURVE, 1 / _MARKERS_A_CURVE)  # staggered, lest they hide another's
    if style.on_twin:
        look |= {"markersize": 3.5, "fillstyle": "full", "markevery": None, "linewidth": 0.8, "markerfacecolor": None}
    if series.categories:
        look["linestyle"] = "none"
    line = ax.add_line(_Curve(places, mean, label=legend_label(series, panel), **look))
    if panel.x not in ALONG_RUNS and any(chosen := [piece.group.is_chosen for piece in series.pieces]):
        ax.scatter(places[chosen], mean[chosen], s=150, facecolors="none", edgecolors="black", zorder=3)
    return line


def _draw_intervals(ax: Axes, series: Series, drawn: slice, along_runs: bool, colour: str) -> None:
    places, (_, low, high) = series.places[drawn], (part[drawn] for part in series.estimate)
    if not along_runs or len(places) == 1:
        ax.vlines(places, low, high, color=colour, linewidth=0.8, alpha=0.7)
    elif np.isfinite(low).any():
        # What an interval allows for runs of a kind that was not seen is fainter, lest it hide the other curves.
        _, seen_low, seen_high = (part[drawn] for part in series.as_seen)
        ax.add_collection(_Band(places, seen_low, seen_high, colour, alpha=0.12))
        if (seen_high - seen_low < high - low).any():
            ax.add_collection(_Band(places, low, high, colour, alpha=0.03))


def _draw_bound(ax: Axes, places: Floats, label: str, bound: Bound, index: int) -> Line2D:
    """A whole number is given as an int, and the answer may be a `theory.Bound`."""
    values = []
    for place in places:
        value = bound(argument := int(place) if place.is_integer() else float(place))
        try:
            values.append(float(value.value if hasattr(value, "value") else value))
        except (TypeError, ValueError):
            raise ValueError(f"the bound {label!r} must give a number, but gave {value!r} at {argument}") from None
    dashes = _BOUND_DASHES[index % len(_BOUND_DASHES)]
    return ax.add_line(_Curve(places, values, color="black", linewidth=0.7, linestyle=(0, dashes), label=label))


def _name_axes(ax: Axes, shown: Sequence[Series], panel: Panel) -> None:
    groups = [group for series in shown for group in series.groups]
    units = " or ".join(dict.fromkeys(group.cell.unit for group in groups))
    ax.set_xlabel((_AXIS_TITLES | {"budget": f"{units} in a run"}).get(panel.x, panel.x), parse_math=False)
    ax.set_ylabel(shared_title(groups, panel.measure), parse_math=False)
    ax.grid(color="0.92", linewidth=0.7)
    ax.set_axisbelow(True)
    ax.spines[["top", "right"]].set_visible(False)
