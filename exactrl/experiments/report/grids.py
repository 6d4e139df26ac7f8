"""The arguments that a study's grids vary, as columns and as axes."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from exactrl.experiments.report.groups import Group, measures_of
from exactrl.experiments.run.store import Cell
from exactrl.experiments.spec.measures import RESERVED
from exactrl.experiments.spec.values import value_text

_TAKEN = {*RESERVED, "budget", "chosen"}


class Argument(NamedTuple):
    """An argument of the envs, or of the agents."""

    owner: Literal["env", "agent"]
    name: str

    def __str__(self) -> str:
        return f"{self.owner}.{self.name}"

    def grid_of(self, cell: Cell) -> dict[str, Any]:
        """The cell's point on its owner's grid."""
        return cell.env_grid if self.owner == "env" else cell.agent_grid

    def value_in(self, cell: Cell) -> Any:
        """Its value on the grid, or else as a fixed argument. None if the cell was not given it."""
        fixed = cell.settings[f"{self.owner}_args"].get(self.name)
        return self.grid_of(cell).get(self.name, fixed if isinstance(fixed, int | float | str) else None)

    def is_swept_by(self, cell: Cell) -> bool:
        """Whether the cell is one of several that differ in it. Of a tuned agent's grid, only the winner is left."""
        return self.name in self.grid_of(cell) and (self.owner == "env" or cell.tuning is None)


def arguments_of(groups: Sequence[Group]) -> dict[str, Argument]:
    """Each by the name of its column: its own, or `env.name` and `agent.name` where that would be ambiguous."""
    found = dict.fromkeys(Argument("env", name) for group in groups for name in group.cell.env_grid)
    found |= dict.fromkeys(Argument("agent", name) for group in groups for name in group.cell.agent_grid)
    taken = _TAKEN | {f"{name}{end}" for name in measures_of(groups) for end in ("", "_low", "_high")}
    names = [argument.name for argument in found]
    return {str(it) if it.name in taken or names.count(it.name) > 1 else it.name: it for it in found}


def point_text(point: Mapping[str, Any]) -> str:
    """A point of a grid, as in `lr=0.1, epsilon=0.2`."""
    return ", ".join(f"{name}={value_text(value)}" for name, value in point.items())
