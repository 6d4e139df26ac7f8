"""A study's folder: a file for each run, named after its settings, and one for each study that used the folder."""

from __future__ import annotations

import contextlib
import dataclasses
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from exactrl import storage
from exactrl.arrays import Floats

FORMAT_VERSION = 2


@dataclass(frozen=True)
class Run:
    """One agent on one instance with one seed: its curves over the checkpoints, or the traceback that ended it.

    The curves "steps" and "episodes" say where each checkpoint lies. Format 1 has only the first.
    `left_out` gives the reason for each measure that was asked for and that this agent does not have. `inputs` gives
    the state of each library, module, file and variable that the run used. Format 1 has neither.
    """

    settings: dict[str, Any]
    curves: dict[str, Floats] = field(default_factory=dict)
    hyperparameters: dict[str, Any] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    error: str | None = None
    left_out: dict[str, str] = field(default_factory=dict)
    inputs: dict[str, str | None] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # on the env that this agent was given
    steps_on_copies: int = 0  # those of its steps that were not on that env


@dataclass(frozen=True)
class Cell:
    """The runs that differ only in their seeds. Cells of one `family` differ only in their budgets.

    `env_grid` and `agent_grid` hold this cell's value of each argument that a grid varies. `env_name` and `agent_name`
    are the labels without those values and without the budget.
    """

    env: str
    agent: str
    family: str
    settings: dict[str, Any]
    keys: list[str]
    env_name: str = ""
    agent_name: str = ""
    env_grid: dict[str, Any] = field(default_factory=dict)
    agent_grid: dict[str, Any] = field(default_factory=dict)
    tuning: Tuning | None = None

    def __post_init__(self) -> None:
        """Format 1 has only the labels."""
        vars(self).update(env_name=self.env_name or self.env, agent_name=self.agent_name or self.family)

    @property
    def unit(self) -> str:
        """What the budget and the checkpoints count: "steps" or "episodes"."""
        return "episodes" if "episodes" in self.settings else "steps"

    @property
    def budget(self) -> int:
        return self.settings.get("episodes") or self.settings["timesteps"]

    @property
    def can_stall(self) -> bool:
        """Whether an agent can play fewer episodes, and so lose less in sum, by making each last longer."""
        return self.unit == "steps" and self.settings.get("lengths_vary", False)

    @property
    def trials(self) -> list[Cell]:
        """The cells that it was tuned on."""
        return [] if self.tuning is None else self.tuning.trials


@dataclass(frozen=True)
class Tuning:
    """How a cell's point of the agent's grid was chosen.

    Attributes:
        measure: The one whose final mean decides.
        maximize: Whether the highest wins.
        trials: A cell for each point, with other seeds than those that are reported.
        scores: That mean for each, or None if one of its runs is missing, has failed or lacks the measure. It is per
            episode if the note says so.
        chosen: The winner's index. Without one, the tuned cell has no runs.
        note: What a reader of the cell's results must know of this.
    """

    measure: str
    maximize: bool
    trials: list[Cell]
    scores: list[float | None]
    chosen: int | None
    note: str


@dataclass(frozen=True)
class Manifest:
    """A study: its labelled cells, the pairs that it left out and why, and how to run it again."""

    title: str
    cells: list[Cell]
    skipped: list[dict[str, str]]
    command: str
    study_file: str | None
    started: float

    @property
    def keys(self) -> list[str]:
        """Those of all its runs, with the trials."""
        return [key for cell in self.cells for part in (cell, *cell.trials) for key in part.keys]


class Store:
    """Files are replaced whole or not at all, so any number of commands may share a folder."""

    def __init__(self, folder: storage.PathLike) -> None:
        self.folder = Path(folder)

    def finished(self, key: str) -> Run | None:
        """The run with this key, if it has succeeded. A damaged file counts as missing."""
        return _read_run(self._path("runs", key))

    def latest(self, key: str) -> Run | None:
        """The run with this key, or else its last failure."""
        return self.finished(key) or _read_run(self._path("failures", key))

    def add(self, key: str, run: Run) -> Run:
        """Store a run, and return it, or else the one that another command has finished under this key meanwhile."""
        if earlier := self.finished(key):
            return earlier
        content = vars(run) | {"columns": list(run.curves), "curves": np.array(list(run.curves.values()), np.float64)}
        self._save(self._path("failures" if run.error else "runs", key), "run", content)
        return run

    def announce(self, key: str, manifest: Manifest) -> None:
        """Record a study before it runs, so that it can be reported at any time."""
        self._save(self._path("studies", key), "study", dataclasses.asdict(manifest))

    def manifests(self) -> list[Manifest]:
        """The studies that have used this folder, the latest first."""
        manifests = []
        for path in (self.folder / "studies").glob("[!.]*.npz"):
            with storage.load(path, "study", FORMAT_VERSION) as content:
                cells = [_read_cell(cell) for cell in content.pop("cells")]
                manifests.append(Manifest(cells=cells, **content))
        if not manifests:
            raise ValueError(f"{self.folder} holds no study: name the folder that `exactrl compare` wrote")
        return sorted(manifests, key=lambda manifest: -manifest.started)

    def _save(self, path: Path, kind: str, content: dict[str, Any]) -> None:
        try:
            storage.save(path, kind, FORMAT_VERSION, content)
        except OSError as error:
            message = f"cannot write to {self.folder} ({error}). Once that is mended, the same command does the rest"
            raise OSError(message) from error

    def _path(self, kind: str, key: str) -> Path:
        return self.folder / kind / f"{key}.npz"


def _read_cell(content: dict[str, Any]) -> Cell:
    if tuning := content.get("tuning"):
        content = content | {"tuning": Tuning(**tuning | {"trials": list(map(_read_cell, tuning["trials"]))})}
    return Cell(**content)


def _read_run(path: Path) -> Run | None:
    with contextlib.suppress(FileNotFoundError, ValueError), storage.load(path, "run", FORMAT_VERSION) as content:
        curves = dict(zip(content.pop("columns"), content.pop("curves"), strict=True))
        return Run(curves=curves, **content)
    return None
