"""The report: one HTML page that needs no other file."""

import base64
import io
import json
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from exactrl.experiments.report import formats, plots, tables
from exactrl.experiments.report.figures import shared_unit
from exactrl.experiments.report.grids import Argument, arguments_of, point_text
from exactrl.experiments.report.groups import Group, by_env, measures_of, shared_title, with_unequal_episodes
from exactrl.experiments.report.series import Series, series_of
from exactrl.experiments.report.styles import Style, styles_of
from exactrl.experiments.run.store import Manifest
from exactrl.experiments.spec.measures import TITLES

_DIAGNOSTICS = ("return", "entropy", "kl", "critic_error")
_MOST_RIVALS = 16  # a larger table of pairs cannot be read


def render(manifest: Manifest, groups: Sequence[Group]) -> str:
    """The page."""
    styles, runs = styles_of(groups), [run for group in groups for run in group.runs]
    versions: dict[str, set[str]] = {}
    for run in runs:
        for package, version in run.versions.items():
            versions.setdefault(package, set()).add(version)
    swept = {name: it for name, it in arguments_of(groups).items() if it.owner == "env"}
    sweeps = [tables.SlopeColumn.of(groups, "regret", name) for name in swept]
    with_trials = [part for group in groups for part in (group, *group.trials)]
    return formats.html(
        "report.html",
        manifest=manifest,
        sections=[_section(env, here, sweeps, styles) for env, here in by_env(groups).items()],
        sweeps=[panel for name in swept for panel in _sweeps(groups, name, styles)],
        styles=styles,
        finished=len(runs),
        failed=sum(len(group.failures) for group in with_trials),
        missing=sum(group.missing for group in with_trials),
        failures=_failures(with_trials),
        measures={name: TITLES.get(name, name) for name in measures_of(groups)},
        versions={package: ", ".join(sorted(found)) for package, found in versions.items()},
    )


def _section(
    env: str, groups: Sequence[Group], sweeps: Sequence[tables.SlopeColumn], styles: Mapping[str, Style]
) -> dict[str, Any]:
    others = [name for name in _DIAGNOSTICS if any(name in (*group.curves, *group.left_out) for group in groups)]
    settings, unit = groups[0].cell.settings, shared_unit(groups)
    slopes = [tables.SlopeColumn.of(groups, "regret", unit), *sweeps]
    panels = [plots.Panel(measure, x) for measure in ("regret", "suboptimality") for x in (unit, "seconds")]
    return {
        "env": env,
        "groups": groups,
        "summary": tables.summary_table(groups),
        "diagnostics": tables.summary_table(groups, others) if others else None,
        "slopes": tables.summary_table(groups, ["regret"], slopes),
        "panels": [shown for it in panels if (shown := _picture(series_of(groups, it.measure, it.x), it, styles))],
        "tunings": [_tuning(group) for group in groups if group.trials],
        "contests": _contests(groups),
        "made_by": f"{settings['env']} {_pairs(settings['env_args'])}".strip(),
        "settings": [_settings(group) for group in groups],
    }


def _sweeps(groups: Sequence[Group], x: str, styles: Mapping[str, Style]) -> list[dict[str, Any]]:
    """For each env whose grid has the argument `x`, the final regret against it."""
    envs: dict[str, list[Series]] = {}
    for series in series_of(groups, "regret", x):
        envs.setdefault(series.env, []).append(series)
    pictures = {env: _picture(found, plots.Panel("regret", x), styles) for env, found in envs.items()}
    return [{"env": env, "series": envs[env], "panel": picture} for env, picture in pictures.items() if picture]


def _tuning(group: Group) -> dict[str, Any]:
    """The choice, and the measure that made it against the argument with the most values."""
    assert group.cell.tuning is not None
    trials, measure = group.trials, group.cell.tuning.measure
    sizes = {name: len({str(it.cell.agent_grid[name]) for it in trials}) for name in trials[0].cell.agent_grid}
    name = max(sizes, key=sizes.__getitem__)
    found = series_of(trials, measure, str(Argument("agent", name)))
    looks = styles_of([series.groups[0] for series in found], greyscale=True)
    return {
        "agent": group.cell.agent,
        "choice": point_text(group.cell.agent_grid) if group.cell.keys else "",
        "panel": _picture(found, plots.Panel(measure, name), looks, with_legend=len(found) > 1),
    }


def _picture(
    found: Sequence[Series], panel: plots.Panel, styles: Mapping[str, Style], with_legend: bool = False
) -> dict[str, Any] | None:
    figure, picture = Figure((4.4, 3.0)), io.BytesIO()
    ax = figure.add_axes((0.17, 0.16, 0.79, 0.8))
    if not (lines := plots.draw(ax, found, panel, styles)):
        return None
    if with_legend:
        plots.add_legend(ax, lines)
    with matplotlib.rc_context({"svg.hashsalt": "exactrl"}):
        figure.savefig(picture, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return {
        "alt": f"{ax.get_ylabel()} against {ax.get_xlabel()}",
        "svg": base64.b64encode(picture.getvalue()).decode(),
        "absent": [f"{series.agent} is not drawn: it has {series.lack}." for series in found if series.lack],
    }


def _contests(groups: Sequence[Group]) -> list[dict[str, Any]]:
    """For each budget that several agents share, the chance that each ends with less regret than each other.

    Where they played unequal numbers of episodes, their suboptimality decides.
    """
    contests = []
    for budget in sorted({group.budget for group in groups}):
        rivals = [group for group in groups if group.budget == budget]
        measure = "suboptimality" if with_unequal_episodes(rivals) else "regret"
        rivals = [group for group in rivals if group.measure_named(measure)]
        if 1 < len(rivals) <= _MOST_RIVALS:
            rows = {
                group.cell.agent: [
                    None if other is group else group.probability_of_beating(other, measure) for other in rivals
                ]
                for group in rivals
            }
            contests.append({"budget": budget, "measure": shared_title(rivals, measure), "rows": rows})
    return contests


def _settings(group: Group) -> dict[str, str]:
    settings = group.cell.settings
    resolved = {_pairs(run.hyperparameters) for run in group.runs}
    return {
        "agent": group.cell.agent,
        "code": settings["agent_code"],
        "given": _pairs(settings["agent_args"]),
        "in effect": resolved.pop() if len(resolved) == 1 else "they differ between runs" if resolved else "",
        "seeds": _numbers(settings["seeds"]),
        "instance seeds": _numbers([seed for seed in settings["instance_seeds"] if seed is not None]),
    }


def _failures(groups: Sequence[Group]) -> list[dict[str, Any]]:
    """Each distinct traceback of each agent on each env, once."""
    found: dict[tuple[str, str, str], list[str]] = {}
    for group in groups:
        for run in group.failures:
            instance = run.settings["instance_seed"]
            seed = f"{run.settings['seed']}" + (f" on instance {instance}" if instance else "")
            found.setdefault((group.cell.env, group.cell.agent, run.error or ""), []).append(seed)
    return [
        {"env": env, "agent": agent, "error": error, "seeds": seeds} for (env, agent, error), seeds in found.items()
    ]


def _pairs(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in values.items())


def _numbers(values: list[int]) -> str:
    if len(values) > 3 and values == list(range(values[0], values[0] + len(values))):
        return f"{values[0]} to {values[-1]}"
    return ", ".join(map(str, values))
