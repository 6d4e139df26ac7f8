"""The summary as a table for people: its numbers as text, and its footnotes."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from exactrl import checks
from exactrl.experiments.report.grids import point_text
from exactrl.experiments.report.groups import Group, shared_title, titles_for, with_unequal_episodes
from exactrl.experiments.report.series import ALONG_RUNS, series_of
from exactrl.experiments.report.slopes import Range, Slope, fit
from exactrl.experiments.spec.measures import SUMS, TITLES, same_measure, steps_text

HEADLINE = ("regret", "policy_regret", "suboptimality", "seconds")
INTERVAL_NOTE = "Final means, with 95% intervals over seeds, or over instances where there are several."
_COPIES_NOTE = "Runs that are identical whatever their seed count once."
_SAME_MODEL_NOTE = "Instance seeds that give the same model count as one instance."
_STALLING_NOTE = (
    "The agents played unequal numbers of episodes, so this sum can favour one that stalls. Compare suboptimality, "
    "or use episodes= and a horizon."
)
_RARE_RUN_NOTE = "The interval is widened to allow for a rare run that ends unlike these. More {} narrow it."


class Value(NamedTuple):
    """A number, its interval or nothing, and the marks of its footnotes, as text."""

    mean: str
    interval: str = ""
    marks: str = ""

    def __str__(self) -> str:
        return " ".join(part for part in self if part)


class Row(NamedTuple):
    """`choice` is the point that a tuned agent was given."""

    env: str
    agent: str
    choice: str
    values: list[Value]


class Table(NamedTuple):
    """`titles` head the rows' values, and `notes` has the mark of each footnote's text."""

    titles: list[str]
    rows: list[Row]
    notes: dict[str, str]


class SlopeColumn(NamedTuple):
    """For each group, the slope of the curve on which it lies."""

    title: str
    note: str
    slopes: Mapping[Group, Slope]

    @classmethod
    def of(cls, groups: Sequence[Group], measure: str, x: str, between: Range | None = None) -> "SlopeColumn":
        """`groups` are those of the whole study, since a curve may run across envs."""
        fits = {series: fit(series, x, between) for series in series_of(groups, measure, x)}
        extent = "the last nine tenths of a run" if x in ALONG_RUNS else "all its values"
        extent = extent if between is None else f"the range from {between[0]:g} to {between[1]:g}"
        note = f"The log-log slope of the mean {shared_title(groups, measure)} against {x}, fitted over {extent}."
        return cls(f"slope in {x}", note, {group: slope for series, slope in fits.items() for group in series.groups})


def require_measure(groups: Sequence[Group], name: str) -> str:
    """The name, if it is that of one of our measures or of the study's own."""
    if name not in (titles := titles_for(groups)):
        raise ValueError(f"unknown measure {name!r}: {checks.suggestion(name, titles)}")
    return name


def summary_table(
    groups: Sequence[Group], measures: Sequence[str] | None = None, slopes: Sequence[SlopeColumn] = ()
) -> Table:
    """The final values of those of `measures` that the groups have, or the reasons why they have none."""
    titles, notes = titles_for(groups), dict[str, str]()
    measures = measures or _headline(groups)
    wanted = {known for name in measures for known in same_measure(name)}
    known = {name for group in groups for name in (*group.curves, *group.left_out)}
    names, units = [name for name in titles if name in wanted & known], {group.cell.unit for group in groups}
    unequal = with_unequal_episodes(groups) if set(names) & set(SUMS) else set()
    slopes = [column for column in slopes if any(group in column.slopes for group in groups)]

    def marked(value: Value, texts: Sequence[str]) -> Value:
        marks = (notes.setdefault(one_line(text), _mark(len(notes))) for text in texts if text)
        return value._replace(marks=" ".join(marks))

    headings = [str(marked(Value(column.title), [column.note])) for column in slopes]
    rows = []
    for group in groups:
        budget = Value(steps_text(group.cell.budget), group.cell.unit if len(units) > 1 else "")
        values = [marked(budget, _steps_notes(group)), marked(_count(group), _count_notes(group))]
        if unequal:
            values.append(Value("" if group.episodes is None else f"{group.episodes:,.0f}"))
        for name in names:
            stalling = [_STALLING_NOTE] if group in unequal and name in SUMS and name in group.curves else []
            values.append(marked(_final(group, name), [*_reasons(group, name), *stalling, _rare_run_note(group, name)]))
        fits = (column.slopes.get(group) for column in slopes)
        values += [Value("") if slope is None else marked(_slope(slope), [slope.note]) for slope in fits]
        choice = point_text(group.cell.agent_grid) if group.cell.tuning else ""
        rows.append(Row(group.cell.env, group.cell.family, choice, values))
    first = units.pop() if len(units) == 1 else "budget"
    counts = [first, "runs", "episodes"] if unequal else [first, "runs"]
    return Table([*counts, *(titles[name] for name in names), *headings], rows, notes)


def notes_text(group: Group, has_unequal_episodes: bool) -> str:
    """All the footnotes of a group, on one line that names the measures."""
    measures: dict[str, list[str]] = {}
    for name, reasons in group.left_out.items():
        for reason in reasons:
            measures.setdefault(one_line(reason).rstrip("."), []).append(name)
    lacking = (f"No {', '.join(names)}: {why}." for why, names in measures.items())
    remarks = {_STALLING_NOTE: [name for name in group.curves if name in SUMS and has_unequal_episodes]}
    for name in group.curves:
        remarks.setdefault(_rare_run_note(group, name), []).append(name)
    remarked = (f"{', '.join(names)}: {note}" for note, names in remarks.items() if note and names)
    return " ".join([*_steps_notes(group), *_count_notes(group), *lacking, *remarked])


def number_text(value: float) -> str:
    """Three significant digits, and all the digits of a whole number up to ten million."""
    if not math.isfinite(value):
        return "undefined" if math.isnan(value) else str(value)
    if 99.95 <= abs(value) < 1e7:
        return f"{value:,.0f}"
    if value == 0 or 1e-3 <= abs(value) < 100:
        return f"{value:#.3g}" if value else "0"
    mantissa, exponent = f"{value:.2e}".split("e")
    return f"{mantissa}e{int(exponent)}"


def one_line(label: str) -> str:
    """The label, with a space for each character that cannot be printed."""
    return "".join(character if character.isprintable() else " " for character in label)


def _headline(groups: Sequence[Group]) -> list[str]:
    """The user's own measures too. The return says what suboptimality does, so it shows only in its absence.

    Policy regret shows only if an agent has it, or the study named it. The others stay, to say why they are missing.
    """
    is_wanted = any("policy_regret" in it.curves or "insists_on_policy_regret" in it.cell.settings for it in groups)
    ours = [name for name in HEADLINE if name != "policy_regret" or is_wanted]
    own = [name for name in titles_for(groups) if name not in TITLES]
    is_scored = any("suboptimality" in (*group.curves, *group.left_out) for group in groups)
    return [*ours, *own] if is_scored else [*ours, "return", *own]


def _mark(index: int) -> str:
    """(a), (b), and so on: letters, which cannot be taken for a part of a number."""
    turn, letter = divmod(index, 26)
    return f"({chr(ord('a') + letter) * (turn + 1)})"


def _steps_notes(group: Group) -> list[str]:
    notes = list(dict.fromkeys(note for run in group.runs for note in run.notes))
    if on_copies := sum(run.steps_on_copies for run in group.runs):
        mean = math.ceil(on_copies / len(group.runs))
        notes.append(f"These include {mean:,} steps a run on other copies of the env.")
    return notes


def _reasons(group: Group, name: str) -> list[str]:
    return [f"Left out: {reason.rstrip('.')}." for reason in group.left_out.get(name, ())]


def _rare_run_note(group: Group, name: str) -> str:
    remedy = "instances" if len(group.instances) > 1 else "seeds"
    return _RARE_RUN_NOTE.format(remedy) if group.allows_for_a_rare_run(name) else ""


def _count_notes(group: Group) -> list[str]:
    applies = {_COPIES_NOTE: group.distinct_runs < len(group.runs), _SAME_MODEL_NOTE: group.repeats_a_model}
    tuning = [group.cell.tuning.note] if group.cell.tuning else []
    return [note for note in applies if applies[note]] + tuning


def _count(group: Group) -> Value:
    notes = {
        "distinct": group.distinct_runs if group.distinct_runs < len(group.runs) else 0,
        "instances": len(group.instances) if len(group.instances) > 1 else 0,
        "failed": len(group.failures),
        "missing": group.missing,
    }
    details = ", ".join(f"{count} {name}" for name, count in notes.items() if count)
    return Value(str(len(group.runs)), details and f"({details})")


def _slope(fitted: Slope) -> Value:
    slope, low, high, *_ = fitted
    interval = "" if math.isnan(low) else f"[{low:z.2f}, {high:z.2f}]"
    return Value("n/a" if math.isnan(slope) else f"{slope:z.2f}", interval)


def _final(group: Group, name: str) -> Value:
    if name not in group.curves:
        return Value("n/a" if name in group.left_out else "")
    mean, low, high = (float(part[-1]) for part in group.estimates[name])
    has_interval = name != "seconds" and not math.isnan(low)
    return Value(number_text(mean), f"[{number_text(low)}, {number_text(high)}]" if has_interval else "")
