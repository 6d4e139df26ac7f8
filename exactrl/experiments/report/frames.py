"""A study's results as data frames."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from exactrl.experiments.report.grids import Argument, arguments_of
from exactrl.experiments.report.groups import Group, measures_of, with_unequal_episodes
from exactrl.experiments.report.series import Series
from exactrl.experiments.report.slopes import Range, fit
from exactrl.experiments.report.tables import notes_text
from exactrl.experiments.run.store import Cell, Run
from exactrl.experiments.spec.measures import COUNTS

if TYPE_CHECKING:
    import pandas as pd


def identifiers(cell: Cell, run: Run) -> dict[str, Any]:
    """What tells a run from the others of its study."""
    return {"env": cell.env, "agent": cell.agent} | {name: run.settings[name] for name in ("instance_seed", "seed")}


def checkpoints(groups: Sequence[Group]) -> pd.DataFrame:
    """A row for each run and checkpoint."""
    import pandas as pd

    arguments, parts = arguments_of(groups), []
    for group in (group for group in groups if group.runs):
        point = _point(group.cell, arguments)
        runs = pd.DataFrame([identifiers(group.cell, run) | point for run in group.runs])
        columns: dict[str, Any] = {name: curves.ravel() for name, curves in group.curves.items()}
        columns |= {unit: it.astype(np.int64).ravel() for unit in COUNTS if (it := group.counts(unit)) is not None}
        parts.append(runs.loc[runs.index.repeat(len(group.checkpoints))].assign(**columns))
    names = ["env", "agent", *arguments, "instance_seed", "seed", *COUNTS, *measures_of(groups)]
    frame = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()
    return _typed(frame.reindex(columns=names).astype({"instance_seed": "Int64"}), groups, arguments)


def summary(groups: Sequence[Group]) -> pd.DataFrame:
    """A row for each group. Of its steps and its episodes, one is the budget and the other the runs' mean."""
    import pandas as pd

    arguments, names, rows = arguments_of(groups), measures_of(groups), []
    are_trials, unequal = any(group.is_chosen for group in groups), with_unequal_episodes(groups)
    for group in groups:
        row = {"env": group.cell.env, "agent": group.cell.agent} | _point(group.cell, arguments)
        row |= {"chosen": group.is_chosen} if are_trials else {}
        row |= {unit: _final_count(group, unit) for unit in COUNTS} | {"runs": len(group.runs)}
        row |= {"distinct_runs": group.distinct_runs, "instances": len(group.instances)}
        row |= {"failed": len(group.failures), "missing": group.missing}
        for name in names:
            ends = [part[-1] for part in group.estimates[name]] if name in group.curves else [np.nan] * 3
            row |= dict(zip((name, f"{name}_low", f"{name}_high"), ends, strict=True))
        rows.append(row | {"notes": notes_text(group, group in unequal)})
    return _typed(pd.DataFrame(rows), groups, arguments)


def slopes(found: Sequence[Series], x: str, between: Range | None) -> pd.DataFrame:
    """A row for each series."""
    import pandas as pd

    return pd.DataFrame([{"env": it.env, "agent": it.agent} | fit(it, x, between)._asdict() for it in found])


def _point(cell: Cell, arguments: Mapping[str, Argument]) -> dict[str, Any]:
    return {name: argument.value_in(cell) for name, argument in arguments.items()}


def _typed(frame: pd.DataFrame, groups: Sequence[Group], arguments: Mapping[str, Argument]) -> pd.DataFrame:
    """An argument's numbers stay numbers where some cells were not given it, which get NaN."""
    for name, argument in arguments.items():
        kinds = {type(argument.value_in(group.cell)) for group in groups}
        if type(None) in kinds and kinds <= {int, float, type(None)}:
            frame[name] = frame[name].astype(float)
    return frame


def _final_count(group: Group, unit: str) -> float:
    if unit == group.cell.unit:
        return group.cell.budget
    if (counts := group.counts(unit)) is None:
        return np.nan
    return int(mean) if (mean := float(counts[:, -1].mean())).is_integer() else mean
