"""An agent's file, and whether what it holds fits a class and an env."""

import json
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from exactrl import storage
from exactrl.agents.arguments import Traits
from exactrl.agents.attributes import stored
from exactrl.agents.migration import from_version_1
from exactrl.rollouts import Problem
from exactrl.rollouts.numbering import ByState, numbering_from
from exactrl.rollouts.problem import problem_from
from exactrl.storage import PathLike

FORMAT_VERSION = 2


def write(path: PathLike, content: dict[str, Any]) -> None:
    """Write a file, with its checksum."""
    storage.save(path, "agent", FORMAT_VERSION, content | {"checksum": _checksum(content)})


def read(cls: type, path: PathLike) -> tuple[Any, dict[str, Any], Problem, ByState]:
    """The class that opens a file, its content in the current format, and the problem that the agent learnt on."""
    with storage.load(path, "agent", FORMAT_VERSION) as content:
        if content.pop("checksum") != _checksum(content):
            raise ValueError(f"{path} was changed after it was saved, or it is damaged")
        kind = _subclass_named(cls, content["class"], path)
        if "learner" in content:
            content = from_version_1(content, [parent.__name__ for parent in kind.__mro__])
        numbering = numbering_from(content["numbering"])
        return kind, content, problem_from(content["problem"], numbering, tabular=kind.traits.tabular), numbering


def _checksum(content: dict[str, Any]) -> int:
    """Of all that a file holds. Compiled code takes many of its numbers as indices, so none may have been changed."""

    def summary(value: Any) -> Any:
        array = np.asarray(value)
        if isinstance(value, np.generic):
            return array.item()
        return array.dtype.descr, array.shape, zlib.crc32(np.ascontiguousarray(array).view(np.uint8).data)

    return zlib.crc32(json.dumps(content, default=summary).encode())


def _subclass_named(cls: type, name: str, path: PathLike) -> Any:
    """The class that opens a file of the agent `name`: `cls`, or the one that was saved if `cls` is `Agent`."""
    if name in (parent.__name__ for parent in cls.__mro__):
        return cls
    pending: list[Any] = [cls]
    while pending:
        if (found := pending.pop()).__name__ == name:
            return found
        pending += found.__subclasses__()
    raise ValueError(f"{path} holds a {name}, not a {cls.__name__}")


def learnt_by(algorithm: Any, problem: Problem) -> Any:
    """What is stored of an algorithm. The available actions are stored with the problem."""
    return stored(algorithm, "self", (problem.available,))


def array_not_in(content: dict[str, Any], fresh: Any, problem: Problem) -> str:
    """An array of a new algorithm that a file lacks, and that would therefore stay untrained. Empty if none."""
    arrays = (name for name, it in learnt_by(fresh, problem).items() if isinstance(it, np.ndarray))
    return next((name for name in arrays if name not in content["algorithm"]), "")


def misfit(saved: Any, learnt_on: Problem, fresh: Any, problem: Problem, traits: Traits) -> str:
    """Why what was learnt on one problem cannot carry over to another, given a new algorithm for each."""
    ours, theirs = problem.levels, learnt_on.levels
    if traits.episodic and ours and theirs and not np.array_equal(ours.of_state, theirs.of_state):
        if learnt_on.horizon != problem.horizon:
            return f"its horizon is {learnt_on.horizon}, and this env's is {problem.horizon}"
        return "its levels have other numbers of states"
    if traits.episodic and ours and theirs and ours.gamma != theirs.gamma:
        return f"its episodes are discounted by {theirs.gamma:g}, and this env's by {ours.gamma:g}"
    return (
        (hasattr(fresh, "load_misfit") and fresh.load_misfit(learnt_on, problem))
        or _mask_misfit(learnt_on, problem, tabular=traits.tabular)
        or _shape_misfit(learnt_by(saved, learnt_on), learnt_by(fresh, problem))
    )


def same_ends(saved: Problem, problem: Problem) -> bool:
    """Whether the same states are known to be terminal."""
    return not (saved.levels and problem.levels) or np.array_equal(saved.levels.terminal, problem.levels.terminal)


def _mask_misfit(saved: Problem, problem: Problem, *, tabular: bool) -> str:
    if saved.masked != problem.masked:
        return (
            "it has learnt with action masks, and this env has none" if saved.masked else "it has learnt without masks"
        )
    if tabular and saved.masked and not saved.learns_masks and not np.array_equal(saved.available, problem.available):
        return "its states are not known to have the same available actions"
    return ""


def _shape_misfit(saved: Any, fresh: Any) -> str:
    theirs, ours = dict(_shapes(saved, "")), dict(_shapes(fresh, ""))
    for name in theirs | ours:
        if theirs.get(name) != ours.get(name):
            return f"its table {name!r} has shape {theirs.get(name)}, and this env needs {ours.get(name)}"
    return ""


def _shapes(content: Any, name: str) -> Iterator[tuple[str, tuple[int, ...]]]:
    if isinstance(content, np.ndarray):
        yield name.lstrip("."), content.shape
    elif isinstance(content, dict | list):
        for key, item in content.items() if isinstance(content, dict) else enumerate(content):
            yield from _shapes(item, f"{name}.{key}")
