"""The result of `diagnose`, as text, JSON or a picture."""

from __future__ import annotations

import html
import json
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from exactrl.arrays import Floats
from exactrl.debugging.probe import DESCRIPTIONS, NAMES
from exactrl.mdp.display import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from exactrl.debugging.runs import Run

_WIDTH = 100
_MOST_ROWS = 5


class Evidence(NamedTuple):
    """A `quantity` at one `state` of the probe: as it should be, as the agent has it, and as the bugs predict it."""

    state: str
    quantity: str
    exact: float
    agent: float
    predicted: float | None


class Finding(NamedTuple):
    """A bug that was found."""

    name: str
    mistake: str
    fix: str
    evidence: tuple[Evidence, ...]


class Values(NamedTuple):
    """The last run's value of each of the probe's states. `predicted` is None unless some bugs fit."""

    exact: Floats
    agent: Floats
    predicted: Floats | None
    tolerance: Floats

    def wrong_states(self) -> list[int]:
        """Those at which the agent is outside the tolerance, from the furthest on."""
        misses = np.abs(self.agent - self.exact) / self.tolerance
        return [int(state) for state in np.argsort(-misses.round(2), kind="stable") if misses[state] > 1]

    def evidence(self, state: int) -> Evidence:
        """The values of one state."""
        predicted = None if self.predicted is None else float(self.predicted[state])
        return Evidence(NAMES[state], "value", float(self.exact[state]), float(self.agent[state]), predicted)


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """What the probe shows of a training loop. Printing it gives the findings, with their evidence and their fixes.

    It has no truth value, so that `assert diagnosis` cannot pass by mistake. Use `assert_correct`.

    Attributes:
        verdict: `"correct"`, `"bugs"` or `"inconclusive"`.
        summary: What was seen, and what to try.
        findings: One for each bug that was found, with its `name`, `mistake`, `fix` and `evidence`. Each row of the
            evidence has a `state`, a `quantity`, and that quantity's `exact`, `agent` and `predicted` values.
        suspects: The names of the bugs that an inconclusive diagnosis could neither prove nor rule out.
        values: The arrays `exact`, `agent`, `predicted` and `tolerance`, with an entry for each of the probe's states.
            `predicted` is None unless some bugs fit. The whole is None if training raised an error or gave a NaN.
        runs: The `steps`, `critic` and `policy` of each training run. Row i is for the observation with its 1 at i.
        error: What `train` raised, if it did.
    """

    verdict: str
    summary: str
    findings: tuple[Finding, ...] = ()
    suspects: frozenset[str] = frozenset()
    values: Values | None = None
    runs: tuple[Run, ...] = ()
    error: BaseException | None = None

    @property
    def bugs(self) -> set[str]:
        """The names of the bugs that were found."""
        return {finding.name for finding in self.findings}

    def assert_correct(self) -> None:
        """Raise an `AssertionError` that holds this diagnosis, unless the verdict is "correct"."""
        __tracebackhide__ = True  # pytest then points at the caller
        if self.verdict != "correct":
            raise AssertionError(str(self)) from self.error

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw each state's exact value, the agent's, and what the bugs predict, on `ax` or in a new figure."""
        from exactrl.debugging.picture import plot_values

        notes = [f"{it.name}: {it.mistake}" for it in self.findings] or [self.summary]
        rows = [row for finding in self.findings for row in finding.evidence]
        notes += [f"The {it.quantity} at {it.state} is {it.agent:.2f}." for it in rows if it.quantity != "value"]
        return plot_values(self.values, self.headline, notes, ax)

    def to_json(self) -> str:
        """A JSON object with the keys `verdict`, `bugs`, `suspects`, `summary`, `steps`, `findings` and `values`."""
        findings = [it._asdict() | {"evidence": [row._asdict() for row in it.evidence]} for it in self.findings]
        columns = {} if self.values is None else self.values._asdict()
        values = {
            name: {key: None if column is None else float(column[state]) for key, column in columns.items()}
            for state, name in enumerate(NAMES if columns else ())
        }
        content = {"verdict": self.verdict, "bugs": sorted(self.bugs), "suspects": sorted(self.suspects)}
        rest = {"summary": self.summary, "steps": [run.steps for run in self.runs]}
        return json.dumps(content | rest | {"findings": findings, "values": values}, indent=2, allow_nan=False)

    @property
    def headline(self) -> str:
        """The verdict and the names of the bugs."""
        return f"bugs: {', '.join(sorted(self.bugs))}" if self.findings else self.verdict

    def __bool__(self) -> bool:
        raise TypeError("a diagnosis is neither true nor false: call assert_correct(), or read its verdict")

    def __repr__(self) -> str:
        parts = [self._title()]
        for table in self._tables():
            lines = [_wrapped(table.title), *table._replace(title="", note="").as_text().splitlines()]
            text = "\n".join([*lines, _wrapped(table.note)]).strip()
            parts.append(text.replace("\n", "\n  ") if table.title else text)
        return "\n\n".join([*parts, _wrapped(self.summary)])

    def _repr_html_(self) -> str:
        parts = [f"<p><strong>{html.escape(self._title())}</strong></p>", *map(Table.as_html, self._tables())]
        parts.append(f"<p>{html.escape(self.summary)}</p>")
        if self.values is not None:
            whole = _table([self.values.evidence(state) for state in range(len(NAMES))])
            parts.append(f"<details><summary>All the values</summary>{whole.as_html()}</details>")
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

    def _title(self) -> str:
        last = [f"{run.steps:,}" for run in self.runs[-2:]]
        runs = "two runs, of" if len(last) > 1 else "a run of"
        return self.headline + (f" (from {runs} {' and '.join(last)} steps)" if last else "")

    def _tables(self) -> list[Table]:
        """The evidence of each finding, or else the values that keep the critic from being right."""
        if self.verdict != "inconclusive" or self.values is None:
            return [_table(it.evidence, f"{it.name}: {it.mistake}", f"Fix: {it.fix}") for it in self.findings]
        wrong = self.values.wrong_states()
        note = f"{len(wrong)} of the {len(NAMES)} values are wrong." * (len(wrong) > _MOST_ROWS)
        return [_table([self.values.evidence(state) for state in wrong[:_MOST_ROWS]], note=note)] if wrong else []


def _table(rows: Sequence[Evidence], title: str = "", note: str = "") -> Table:
    """The `rows` are all of one quantity."""
    columns = {
        f"{rows[0].quantity.capitalize()} at": [row.state for row in rows],
        "Exact": [f"{row.exact:z5.2f}" for row in rows],
        "Agent": [f"{row.agent:z5.2f}" for row in rows],
    }
    if rows[0].predicted is not None:
        columns["With bug"] = [f"{row.predicted:z8.2f}" for row in rows]
    return Table(title, columns | {"The step from there": [DESCRIPTIONS[row.state] for row in rows]}, note)


def _wrapped(text: str) -> str:
    return textwrap.fill(text, _WIDTH, break_on_hyphens=False)
