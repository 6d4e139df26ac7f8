"""The entries of a study's lists: envs with their wrappers, agents and measures."""

# ruff: noqa: RUF012 (pydantic copies a default)

import collections
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from exactrl import checks
from exactrl.experiments.spec import measures
from exactrl.experiments.spec.budgets import Budgeted
from exactrl.experiments.spec.ids import resolve_id, short_name
from exactrl.experiments.spec.values import MAX_RUNS, Label, Seeds, Table, grid_values, listed, value_text
from exactrl.mdp import MDP

Source = str | Callable[..., Any]


def _source(expected: str) -> BeforeValidator:
    def checked(value: Any) -> Any:
        if not (isinstance(value, str) or callable(value)):
            raise ValueError(f"expected {expected}, got {value!r}")
        return value

    return BeforeValidator(checked)


def _among_args(entry: dict[str, Any], key: str) -> dict[str, Any]:
    """The entry with one of its keys moved into `args`, where it shows in labels and may be on a grid."""
    if key not in entry or not isinstance(args := entry.get("args", {}), dict):
        return entry
    if key in args:
        raise ValueError(f"{key} is given twice, here and in args")
    return {name: value for name, value in entry.items() if name != key} | {"args": args | {key: entry[key]}}


class Variant(NamedTuple):
    """A point of an entry's grid. `name` is the label less that `point`, whose values are plain data."""

    label: str
    name: str
    args: dict[str, Any]
    point: dict[str, Any]


class Entry(Table):
    """Something with its arguments. A name or a callable alone stands for an entry."""

    _unknown_key_hint = " (arguments go inside args)"

    label: Label | None = None
    args: dict[str, Any] = {}

    @classmethod
    def _spelt_out(cls, given: Any) -> Any:
        return given if isinstance(given, dict) else {"name": given}


class GridEntry(Entry):
    """An entry with a grid over more of its arguments."""

    grid: dict[str, Annotated[list[Any], Field(min_length=1), BeforeValidator(grid_values)]] = {}

    @model_validator(mode="after")
    def _check_grid(self) -> Self:
        args, grid = self._arguments()
        if both := sorted(args.keys() & grid.keys()):
            raise ValueError(f"{both[0]} is in both args and grid")
        checks.number("the size of the grid", np.prod([float(len(values)) for values in grid.values()]), 1, MAX_RUNS)
        return self

    def variants(self, name: str) -> Iterator[Variant]:
        """Each point of the grid."""
        args, grid = self._arguments()
        fixed = {} if self.label else args
        for values in itertools.product(*grid.values()):
            point = dict(zip(grid, values, strict=True))
            label, shared = (_labelled(self.label or name, shown) for shown in (fixed | point, fixed))
            yield Variant(label, shared, args | point, {key: _plain(value) for key, value in point.items()})

    def _arguments(self) -> tuple[dict[str, Any], dict[str, list[Any]]]:
        return self.args, self.grid


class WrapperEntry(GridEntry):
    """A wrapper. Among its env's arguments, its own are called `title.argument`."""

    name: Annotated[Source, _source("a wrapper's name or class")]

    @property
    def title(self) -> str:
        return self.label or title_of(self.name)


class EnvEntry(GridEntry, Budgeted):
    """An env. An id alone, an `MDP` or a factory stands for an entry."""

    _other_keys = ("criterion",)

    id: Annotated[Source, BeforeValidator(lambda given: given if callable(given) else resolve_id(str(given)))]
    wrappers: Annotated[list[WrapperEntry], BeforeValidator(listed)] = []

    @property
    def title(self) -> str:
        """Its name without wrappers and arguments."""
        return short_name(self.id) if isinstance(self.id, str) else title_of(self.id)

    @classmethod
    def _spelt_out(cls, given: Any) -> Any:
        entry: dict[str, Any] = _among_args(given, "criterion") if isinstance(given, dict) else {"id": given}
        if isinstance(source := entry.get("id", ""), MDP) and isinstance(args := entry.get("args", {}), dict):
            return {"label": repr(source)} | entry | {"id": "MDP", "args": args | {"mdp": source}}
        if not (isinstance(source, str | MDP) or callable(source)):
            raise ValueError(f"expected an env's id, an MDP, or a function that makes an env, got {source}")
        return entry

    def _arguments(self) -> tuple[dict[str, Any], dict[str, list[Any]]]:
        args, grid = dict(self.args), dict(self.grid)
        for wrapper in self.wrappers:
            for merged, own in ((args, wrapper.args), (grid, wrapper.grid)):
                for key, value in own.items():
                    if (name := f"{wrapper.title}.{key}") in merged:
                        raise ValueError(f"{name} is given twice")
                    merged[name] = value
        titles = collections.Counter(wrapper.title for wrapper in self.wrappers)
        for name in (*args, *grid):
            if titles[title := name.rpartition(".")[0]] > 1:
                raise ValueError(f"two wrappers are both called {title!r}: give each a label")
        return args, grid


class AgentEntry(GridEntry, Budgeted):
    """An agent, which may have budgets, seeds, envs and observations of its own."""

    _other_keys = ("n_envs",)

    name: Annotated[Source, _source("an agent's name, or a callable that makes one from an env")]
    seeds: Seeds | None = None
    envs: Annotated[list[str], Field(min_length=1), BeforeValidator(listed)] | None = None
    observation: str | None = None

    @classmethod
    def _spelt_out(cls, given: Any) -> Any:
        return _among_args(super()._spelt_out(given), "n_envs")


class MeasureEntry(Entry):
    """One of our measures, or a function of the model and the policy table."""

    name: Annotated[Source, _source("a measure's name, or a function of the model and the policy table")]

    @classmethod
    def _spelt_out(cls, given: Any) -> Any:
        if isinstance(given, dict) and "name" not in given:
            raise ValueError('expected a measure\'s name, a function, or {"name": function, "label": "..."}')
        return super()._spelt_out(given)

    @property
    def is_own(self) -> bool:
        return callable(self.name) or ":" in self.name

    @property
    def title(self) -> str:
        """Its column."""
        return self.label or title_of(self.name)

    @model_validator(mode="after")
    def _check_name(self) -> Self:
        if not self.is_own and self.name not in measures.CHOICES:
            hint = checks.suggestion(self.name, measures.CHOICES)
            raise ValueError(f"unknown measure {self.name!r}: {hint}" + ", or give module:function" * (hint[-1] != "?"))
        if not self.is_own and (self.label or self.args):
            raise ValueError(f"{self.name} takes no label and no args")
        if self.is_own and (self.title in measures.RESERVED or self.title == "<lambda>"):
            raise ValueError(f'a measure cannot be called {self.title!r}: give {{"name": function, "label": "..."}}')
        return self


def title_of(source: Source) -> str:
    """The last word of a `module:name`, or the name of a callable."""
    if isinstance(source, str):
        return source.rpartition(":")[2].rpartition(".")[2]
    named = source.func if isinstance(source, functools.partial) else source
    return getattr(named, "__name__", type(named).__name__)


def _labelled(name: str, shown: dict[str, Any]) -> str:
    details = ", ".join(f"{key}={_short(value)}" for key, value in shown.items())
    return f"{name} ({details})" if details else name


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return value if value is None or type(value) in (bool, int, float, str) else _short(value)


def _short(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}={_short(item)}" for key, item in value.items()) + "}"
    return getattr(value, "__name__", None) or value_text(value)
