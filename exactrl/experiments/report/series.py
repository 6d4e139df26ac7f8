"""An agent's measure against an axis: along its runs, or from the ends of runs with different settings."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from exactrl import checks
from exactrl.arrays import Floats
from exactrl.experiments.report.grids import Argument, arguments_of, point_text
from exactrl.experiments.report.groups import Group
from exactrl.experiments.report.statistics import Estimate, estimate
from exactrl.experiments.run.store import Cell

ALONG_RUNS = ("steps", "episodes", "seconds")


class Piece(NamedTuple):
    """The part of a series that one group gives. `values` has a row for each run, and a column for each place."""

    group: Group
    measure: str
    values: Floats
    estimate: Estimate

    @property
    def as_seen(self) -> Estimate:
        """`estimate`, less what it allows for runs of a kind that was not seen."""
        mean, low, high = self.estimate
        _, *ends = estimate(self.group.samples(self.values), signed=self.group.is_signed(self.measure))
        return Estimate(mean, *np.clip(ends, low, high))


@dataclass(frozen=True, eq=False)
class Series:
    """One curve, or the `lack` that leaves an agent without one.

    `groups` are all those that it stands for, and `pieces` come from those that have the measure. Where the axis has
    no numbers, `places` count its `categories`.
    """

    env: str
    agent: str
    groups: list[Group]
    places: Floats = field(default_factory=lambda: np.empty(0))
    pieces: list[Piece] = field(default_factory=list)
    lack: str = ""
    categories: list[str] = field(default_factory=list)

    def caveats(self, x: str) -> list[str]:
        """What a reader of the curve must be told."""
        unseen = int((~np.isfinite(self.estimate.mean)).sum()) + len(self.groups) - len(self.pieces)
        applies = {
            f"no finite mean at {unseen} point{'s' * (unseen > 1)}": unseen,
            "points with different budgets": x != "budget" and len({group.budget for group in self.groups}) > 1,
        }
        return [caveat for caveat in applies if applies[caveat]]

    @property
    def estimate(self) -> Estimate:
        return Estimate(*np.hstack([piece.estimate for piece in self.pieces]))

    @property
    def as_seen(self) -> Estimate:
        return Estimate(*np.hstack([piece.as_seen for piece in self.pieces]))


def series_of(groups: Sequence[Group], measure: str, x: str) -> list[Series]:
    """A series for each agent on each env that has the axis `x`."""
    if x in ALONG_RUNS:
        return [_along_runs(group, measure, x) for group in groups]
    if x == "budget":
        points = [_Point(group.cell.env, group.cell.family, group.cell.budget, group) for group in groups]
        return _joined(points, measure)
    argument = _argument(groups, x)
    swept = [group for group in groups if argument.is_swept_by(group.cell)]
    found = _joined([_Point(*_labels(it.cell, argument), argument.value_in(it.cell), it) for it in swept], measure)
    if argument.owner == "agent":
        envs = {group.cell.env for group in swept}
        others = (group for group in groups if group.cell.env in envs and not argument.is_swept_by(group.cell))
        found += [Series(it.cell.env, it.cell.agent, [it], lack=f"no grid of {argument.name}") for it in others]
    return found


def _argument(groups: Sequence[Group], x: str) -> Argument:
    named = arguments_of(groups)
    if (argument := (named | {str(it): it for it in named.values()}).get(x)) is None:
        alike = " or ".join(repr(name) for name, it in named.items() if it.name == x)
        hint = f"write {alike}" if alike else checks.suggestion(x, [*ALONG_RUNS, "budget", *named])
        raise ValueError(f"x={x!r} is no axis of this study: {hint}")
    if not any(argument.is_swept_by(group.cell) for group in groups):
        raise ValueError(f"{x} was tuned, so only its best value was run here. The others are in results.tuning")
    return argument


def _along_runs(group: Group, measure: str, x: str) -> Series:
    labels = group.cell.env, group.cell.agent, [group]
    if (name := group.measure_named(measure)) is None:
        return Series(*labels, lack=_lack(group, measure))
    if x == "seconds":
        piece = Piece(group, name, group.curves[name], group.estimates[name])
        return Series(*labels, group.estimates[x].mean, [piece])
    if (counts := group.counts(x)) is None:
        return Series(*labels, lack=f"no record of its {x}")
    if not counts[:, -1].all():
        return Series(*labels, lack="a run that finished no episode")
    if x == group.cell.unit:
        return Series(*labels, group.checkpoints, [Piece(group, name, group.curves[name], group.estimates[name])])
    places, values = aligned(counts, group.curves[name])
    estimated = group.estimate(name, lambda curves: aligned(counts, curves)[1])
    return Series(*labels, places, [Piece(group, name, values, estimated)])


def aligned(counts: Floats, curves: Floats) -> tuple[Floats, Floats]:
    """Places that every run has reached, and each run's values there. Both arguments have a row for each run.

    Runs that are measured after the same steps have played different numbers of episodes, and the other way round. So
    each is read between its two nearest checkpoints, and none beyond the end of the shortest.
    """
    places = np.unique(np.minimum(counts.mean(axis=0).round(), counts[:, -1].min()))
    firsts = (np.unique(count, return_index=True) for count in counts)  # the checkpoint nearest an episode's end
    return places, np.array([np.interp(places, at, curve[i]) for (at, i), curve in zip(firsts, curves, strict=True)])


class _Point(NamedTuple):
    env: str
    agent: str
    value: Any
    group: Group


def _labels(cell: Cell, argument: Argument) -> tuple[str, str]:
    """What the cells on one curve against `argument` share."""
    others = point_text({name: value for name, value in argument.grid_of(cell).items() if name != argument.name})
    if argument.owner == "env":
        return cell.env_name + (others and f" ({others})"), cell.agent
    return cell.env, cell.agent_name + (others and f" ({others})") + cell.agent.removeprefix(cell.family)


def _joined(points: list[_Point], measure: str) -> list[Series]:
    """A series of final values for each env and agent among the points."""
    curves: dict[tuple[str, str], list[_Point]] = {}
    values: dict[str, list[Any]] = {}
    for point in points:
        curves.setdefault((point.env, point.agent), []).append(point)
        values.setdefault(point.env, []).append(point.value)
    categories = {env: [] if all(map(_is_number, it)) else [*dict.fromkeys(map(str, it))] for env, it in values.items()}
    return [_of_ends(here, measure, categories[env]) for (env, _), here in curves.items()]


def _of_ends(points: list[_Point], measure: str, categories: list[str]) -> Series:
    labels = points[0].env, points[0].agent, [point.group for point in points]
    found = []
    for *_, value, group in points:
        if name := group.measure_named(measure):
            last = Estimate(*(part[-1:] for part in group.estimates[name]))
            place = categories.index(str(value)) if categories else value
            found.append((place, Piece(group, name, group.curves[name][:, -1:], last)))
    if not found:
        return Series(*labels, lack=_lack(points[0].group, measure))
    places, pieces = zip(*sorted(found, key=lambda pair: pair[0]), strict=True)
    return Series(*labels, np.array(places, np.float64), list(pieces), categories=categories)


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


def _lack(group: Group, measure: str) -> str:
    return f"no {measure}" if group.runs else "no finished run"
