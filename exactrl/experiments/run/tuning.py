"""Choosing a point of an agent's grid by its trials, and saying what the choice is worth."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from exactrl.experiments.run.jobs import same_checksum
from exactrl.experiments.run.store import Cell, Run, Tuning
from exactrl.experiments.spec.measures import SUMS, TITLES, are_unequal, same_measure
from exactrl.experiments.spec.study import Tune

_ROUNDING = 1e-9  # relative: the solver's guarantee
_WAITING = "Its trials are not over. It is being tuned"

_Checksums = list[list[float]]


def undecided(tune: Tune, trials: list[Cell], tried: _Checksums, reported: _Checksums) -> Tuning:
    """Before the trials have run. Instances are told apart by their models, since a seed may change nothing."""
    met = sum(any(same_checksum(model, other) for other in tried) for model in reported)
    if met == len(reported):
        where = f"on the same model{'s' * _differ(reported)} that it is reported on, with other run seeds"
    elif met:
        where = f"with other instance seeds, but {met} of the {len(reported)} reported instances are among those models"
    else:
        where = "on other instances"
    goal = f"{'highest' if tune.highest_wins else 'lowest'} {TITLES.get(tune.measure, tune.measure)}"
    note = f"{_WAITING} for the {goal} {where}."
    return Tuning(tune.measure, tune.highest_wins, trials, [None] * len(trials), None, note)


def decided(tuning: Tuning, runs: Mapping[str, Run]) -> Tuning:
    """The best mean wins, and of equals the first. A point must have every run, or its failures would flatter it."""
    remarks, chosen, per_episode = [tuning.note.replace(_WAITING, "Tuned", 1)], None, False
    trials = [[runs.get(key) for key in trial.keys] for trial in tuning.trials]
    played = [count for trial in trials if (count := _score(trial, "episodes")) is not None]
    if tuning.measure in SUMS and tuning.trials[0].can_stall and are_unequal(played):
        # A point that stalls would win. Its gap sum is too small even per episode, if a time limit cuts that short.
        per_episode = not any(run and "gap_sum" in run.curves for trial in trials for run in trial)
        tuning = tuning if per_episode else dataclasses.replace(tuning, measure="suboptimality")
        decider = "the mean per episode" if per_episode else "the final suboptimality"
        remarks.append(f"Its points played unequal numbers of episodes, so {decider} decided instead.")
    scores = [_score(trial, tuning.measure, per_episode) for trial in trials]
    valid = {place: score for place, score in enumerate(scores) if score is not None}
    if valid:
        best = (max if tuning.maximize else min)(valid.values())
        chosen, *tied = (place for place, score in valid.items() if math.isclose(score, best, rel_tol=_ROUNDING))
        if tied:
            remarks.append(f"{len(tied) + 1} points of its grid tied, and the first was taken.")
        elif edges := _at_an_edge(tuning.trials, chosen):
            remarks.append(f"The best {' and '.join(edges)} lay at an end of the grid.")
        if lost := len(scores) - len(valid):
            remarks.append(f"{lost} of its {len(scores)} points had a run that failed or had no finite score.")
    else:
        remarks = [f"It could not be tuned, and was not run: {_obstacle(tuning, runs)}.", *remarks[1:]]
    return dataclasses.replace(tuning, scores=scores, chosen=chosen, note=" ".join(remarks))


def _score(runs: list[Run | None], measure: str, per_episode: bool = False) -> float | None:
    names = same_measure(measure)
    finals = [
        next((run.curves[name][-1] for name in names if name in run.curves), np.nan) if run else np.nan for run in runs
    ]
    if per_episode and np.isfinite(finals).all():
        played = [run.curves["episodes"][-1] for run in runs if run]
        finals = [final / count if count else np.nan for final, count in zip(finals, played, strict=True)]
    return float(np.mean(finals)) if np.isfinite(finals).all() else None


def _obstacle(tuning: Tuning, runs: Mapping[str, Run]) -> str:
    for run in (runs[key] for trial in tuning.trials for key in trial.keys if key in runs):
        if reason := run.left_out.get(tuning.measure):
            return f"it has no {tuning.measure}, since {reason}"
    return f"every point of its grid had a run that failed or had no finite {tuning.measure}"


def _at_an_edge(trials: list[Cell], chosen: int) -> list[str]:
    """The arguments whose chosen value is the least or the greatest of three numbers or more."""
    edges = []
    for name, value in trials[chosen].agent_grid.items():
        values: set[Any] = {trial.agent_grid[name] for trial in trials}
        if len(values) > 2 and all(type(it) in (int, float) for it in values) and value in (min(values), max(values)):
            edges.append(name)
    return edges


def _differ(models: _Checksums) -> bool:
    return not all(same_checksum(model, models[0]) for model in models)
