"""The runs of one agent on one env, and their statistics."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from exactrl.arrays import Floats
from exactrl.experiments.report import statistics
from exactrl.experiments.report.statistics import Estimate, probability_lower
from exactrl.experiments.run.store import Cell, Run
from exactrl.experiments.spec.budgets import Budget
from exactrl.experiments.spec.measures import COUNTS, CUMULATIVE, GAIN_TITLES, SUMS, TITLES, are_unequal, same_measure

_ROUNDING = 1e-12  # of the largest value on the curves


@dataclass(frozen=True, eq=False)
class Group:
    """A cell, with those of its runs that succeeded and those that failed. The rest are missing.

    A tuned cell has a group for each of its `trials`, one of which `is_chosen`.
    """

    cell: Cell
    runs: list[Run]
    failures: list[Run]
    trials: list["Group"] = field(default_factory=list)
    is_chosen: bool = False

    @classmethod
    def of(cls, cell: Cell, runs: Mapping[str, Run], is_chosen: bool = False) -> "Group":
        """The group of `cell`, from all the runs of its study."""
        found, chosen = [runs[key] for key in cell.keys if key in runs], cell.tuning and cell.tuning.chosen
        trials = [cls.of(trial, runs, index == chosen) for index, trial in enumerate(cell.trials)]
        return cls(cell, [it for it in found if not it.error], [it for it in found if it.error], trials, is_chosen)

    @property
    def missing(self) -> int:
        return len(self.cell.keys) - len(self.runs) - len(self.failures)

    @property
    def checkpoints(self) -> Floats:
        """In the unit of the budget."""
        return np.array(self.cell.settings["checkpoints"], np.float64)

    @property
    def budget(self) -> Budget:
        return Budget(self.cell.budget, self.cell.unit)

    def counts(self, unit: str) -> Floats | None:
        """The steps or the episodes of each run at each checkpoint, if they were recorded."""
        if unit == self.cell.unit:
            return np.tile(self.checkpoints, (len(self.runs), 1))
        recorded = [run.curves[unit] for run in self.runs if unit in run.curves]
        return np.array(recorded, np.float64) if 0 < len(recorded) == len(self.runs) else None

    @property
    def episodes(self) -> float | None:
        """The mean number that its runs played, if that was recorded."""
        counts = self.counts("episodes") if self.runs else None
        return None if counts is None else float(counts[:, -1].mean())

    @property
    def is_average(self) -> bool:
        return self.cell.settings["env_args"].get("criterion") == "average"

    @cached_property
    def curves(self) -> dict[str, Floats]:
        """For each measure, a row for each run and a column for each checkpoint."""
        runs = [{self._shared_name(name): curve for name, curve in run.curves.items()} for run in self.runs]
        names = dict.fromkeys(name for run in runs for name in run if name not in COUNTS)
        undefined = np.full(len(self.checkpoints), np.nan)
        return {name: np.array([run.get(name, undefined) for run in runs]) for name in names}

    @cached_property
    def left_out(self) -> dict[str, list[str]]:
        """For each measure that some runs lack, their distinct reasons."""
        reasons: dict[str, dict[str, None]] = {}
        for run in self.runs:
            for name, reason in run.left_out.items():
                reasons.setdefault(name, {})[reason] = None
        return {name: list(distinct) for name, distinct in reasons.items()}

    @cached_property
    def instances(self) -> list[list[int]]:
        """The rows of each distinct model. Instance seeds that give the same model are one instance."""
        models: dict[int | None, str] = {}
        rows: dict[str, list[int]] = {}
        for row, run in enumerate(self.runs):
            rows.setdefault(models.setdefault(run.settings["instance_seed"], _model_of(run)), []).append(row)
        return list(rows.values())

    @cached_property
    def distinct_runs(self) -> int:
        """The number of runs, where those on an instance count once if the seed made no difference to them."""
        return sum(1 if self._are_copies(rows) else len(rows) for rows in self.instances)

    @property
    def repeats_a_model(self) -> bool:
        """Whether several instance seeds gave the same model."""
        return len(self._instance_seeds(range(len(self.runs)))) > len(self.instances)

    def samples(self, curves: Floats) -> Floats:
        """Independent rows from those of the runs: the runs themselves, or else the mean of each instance."""
        if len(self.instances) == 1 and self.distinct_runs > 1:
            return curves
        return np.array([curves[rows].mean(axis=0) for rows in self.instances])

    def estimate(self, name: str, read: Callable[[Floats], Floats] = np.asarray) -> Estimate:
        """A measure's mean and interval at each checkpoint, or wherever `read` takes its curves, from step 0 on."""
        samples, gaps = self.samples(read(self.curves[name])), self.curves.get("suboptimality")
        if name == "suboptimality":
            return statistics.estimate_suboptimality(samples)
        if gaps is not None and name in SUMS:
            return statistics.estimate_regret(samples, self.samples(read(gaps)), signed=self.is_signed(name))
        if gaps is not None and name == "return" and len(self.instances) == 1 and np.isfinite(gaps[0, 0]):
            return statistics.estimate_return(samples, self.curves[name][0, 0] + gaps[0, 0])
        return statistics.estimate(samples, signed=self.is_signed(name))

    def allows_for_a_rare_run(self, name: str) -> bool:
        """Whether a measure's final interval is over a tenth wider than the runs that were seen would make it."""
        if name == "return" and len(self.instances) == 1:
            name = "suboptimality"  # whose interval it mirrors
        if name not in self.curves:
            return False
        _, low, high = self.estimates[name]
        seen = statistics.estimate(self.samples(self.curves[name]), signed=self.is_signed(name))
        least, most = np.clip([seen.low[-1], seen.high[-1]], low[-1], high[-1])
        return bool(np.isfinite([low[-1], high[-1]]).all() and high[-1] - low[-1] > 1.1 * (most - least))

    def is_signed(self, name: str) -> bool:
        """Whether a measure can be negative."""
        return name == "return" or name not in TITLES or (self.is_average and name == "regret")

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        """Each measure at each checkpoint."""
        return {name: self.estimate(name) for name in self.curves}

    def measure_named(self, name: str) -> str | None:
        """The name under which this group has a measure, if it does. Regret and the gap sum find each other."""
        return next((known for known in same_measure(name) if known in self.curves), None)

    def probability_of_beating(self, other: "Group", measure: str) -> float:
        """The chance that a run of this group ends better than one of `other`, averaged over their shared instances."""
        sign = -1 if measure == "return" else 1
        ours, theirs = (sign * group.curves[group.measure_named(measure) or measure] for group in (self, other))
        # Two optimal policies, or two sums of the same gaps, may differ by rounding alone.
        rounding = _ROUNDING * max(np.abs(curves[np.isfinite(curves)]).max(initial=0.0) for curves in (ours, theirs))
        rivals = {seed: rows for rows in other.instances for seed in other._instance_seeds(rows)}
        chances = []
        for rows in self.instances:
            if shared := self._instance_seeds(rows) & rivals.keys():
                chances.append(probability_lower(ours[rows, -1], theirs[rivals[shared.pop()], -1], rounding))
        return float(np.mean(chances)) if chances else np.nan

    @cached_property
    def _has_gap_sum(self) -> bool:
        return any("gap_sum" in run.curves for run in self.runs)

    def _shared_name(self, name: str) -> str:
        """Regret is a sum of gaps too, so that name fits all the runs if one needs it."""
        return "gap_sum" if name == "regret" and self._has_gap_sum else name

    def _instance_seeds(self, rows: Iterable[int]) -> set[int | None]:
        return {self.runs[row].settings["instance_seed"] for row in rows}

    def _are_copies(self, rows: list[int]) -> bool:
        """Whether all these runs agree in every measure at every checkpoint, and chance does not explain it.

        Where only some agree, each is evidence of how often that happens. And independent runs agree as a matter of
        course if nothing happens in them: the policy stays as it was, and every episode is won, or every one is lost.
        """
        measured = {name: curves[rows] for name, curves in self.curves.items() if name != "seconds"}
        if not all(np.allclose(each, each[0], rtol=_ROUNDING, atol=0, equal_nan=True) for each in measured.values()):
            return False
        return any(_is_eventful(name, curves[0], self.checkpoints) for name, curves in measured.items())


def _is_eventful(name: str, curve: Floats, checkpoints: Floats) -> bool:
    """Whether a measure changes, other than by counting lost episodes at a steady rate."""
    if name in CUMULATIVE:
        # Policy regret takes the mean over a policy's episodes, so it need not be whole.
        is_count = name == "policy_regret" or np.allclose(curve, curve.round(), rtol=0, atol=1e-6)
        if is_count and np.allclose(curve, curve[-1] * checkpoints / checkpoints[-1], rtol=0, atol=1):
            return False
    return not np.allclose(curve, curve[0], rtol=0, atol=_ROUNDING, equal_nan=True)


def by_env(groups: Sequence[Group]) -> dict[str, list[Group]]:
    """The groups on each env."""
    envs: dict[str, list[Group]] = {}
    for group in groups:
        envs.setdefault(group.cell.env, []).append(group)
    return envs


def with_unequal_episodes(groups: Sequence[Group]) -> set[Group]:
    """Those that played unequal numbers of episodes in the same steps on one env, so that their sums mislead."""
    rivals: dict[tuple[str, Budget], dict[Group, float]] = {}
    for group in groups:
        if group.cell.can_stall and (episodes := group.episodes) is not None:
            rivals.setdefault((group.cell.env, group.budget), {})[group] = episodes
    return {group for played in rivals.values() if are_unequal(played.values()) for group in played}


def titles_for(groups: Sequence[Group]) -> dict[str, str]:
    """What to call each measure in a table or a plot of these groups: ours, and then the user's own."""
    own = {name: name for group in groups for name in (*group.curves, *group.left_out) if name not in TITLES}
    return TITLES | (GAIN_TITLES if groups and all(group.is_average for group in groups) else {}) | own


def measures_of(groups: Sequence[Group]) -> list[str]:
    """The measures that any of the groups has."""
    return [name for name in titles_for(groups) if any(name in group.curves for group in groups)]


def shared_title(groups: Sequence[Group], measure: str) -> str:
    """What to call a measure that compares these groups: a gap sum if it is only that for any of them."""
    is_gap_sum = any(group.measure_named(measure) == "gap_sum" for group in groups)
    return titles_for(groups)["gap_sum" if is_gap_sum else same_measure(measure)[0]]


def _model_of(run: Run) -> str:
    """What tells the run's model from others, less the digits that rounding may change."""
    if (checksum := run.settings.get("model_checksum")) is None:
        return f"instance {run.settings['instance_seed']}"
    return " ".join(f"{part:.10g}" for part in checksum)
