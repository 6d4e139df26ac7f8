"""From an env's entry to its task. Files, foreign ids and factories are read here, since workers may not see them."""

import contextlib
import dataclasses
import inspect
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import gymnasium as gym

from exactrl.envs.env import MDPEnv
from exactrl.envs.own_observations import MODES, observer_for
from exactrl.experiments.spec import foreign, wrapping
from exactrl.experiments.spec.callables import nearest_argument, takes_any_keyword
from exactrl.experiments.spec.entries import EnvEntry, Source, title_of
from exactrl.experiments.spec.ids import is_ours, resolve_id
from exactrl.experiments.spec.importing import imported, imported_module
from exactrl.experiments.spec.same_steps import require_same_steps
from exactrl.experiments.spec.tasks import Task
from exactrl.experiments.spec.wrapping import Wrapper
from exactrl.mdp import MDP

_WRAPPED = "It is measured on the model's own states and rewards, whatever its wrappers show and pay."


def resolve_env(source: Source, folder: Path) -> Source:
    """An id, or a factory. `module:name` is an id if Gymnasium knows that name once the module is imported."""
    if not isinstance(source, str) or is_ours(source):
        return source
    module, _, name = source.rpartition(":")
    if not (module and name.replace(".", "_").isidentifier()):  # an id has a version, as a rule
        return source
    imported_module(module, folder)
    form = "module:factory or file.py:factory, as in my_envs:make"
    return source if name in gym.registry else imported(source, folder, form)


def divide_arguments(entry: EnvEntry, args: dict[str, Any], folder: Path) -> tuple[dict[str, Any], list[Wrapper]]:
    """The env's own arguments, and its wrappers with theirs."""
    own, wrappers = dict(args), []
    for given in entry.wrappers:
        prefix = f"{given.title}."
        theirs = {name.removeprefix(prefix): own.pop(name) for name in args if name.startswith(prefix)}
        wrappers.append(Wrapper(wrapping.resolve_wrapper(given.name, folder), theirs))
        wrappers[-1].check_arguments(given.title)
    return own, wrappers


def takes_instances(factory: Callable[..., Any], args: dict[str, Any]) -> bool:
    """Whether the study's instance seeds apply to a factory."""
    return "instance_seed" in inspect.signature(factory).parameters and "instance_seed" not in args


def task_of_id(
    env_id: str, args: dict[str, Any], wrappers: Sequence[Wrapper], folder: Path, read: foreign.Reader, instance: int
) -> Task:
    """The task of every instance. Its wrappers are tried on one."""
    if not is_ours(env_id):
        theirs, wrappers = _before_reading(wrappers)
        task = _of_foreign(read(env_id, args, theirs))
    elif isinstance(given := args.get("mdp"), str | os.PathLike | MDP):
        task = _of_model(given if isinstance(given, MDP) else MDP.load(folder / given), args)
        task = dataclasses.replace(task, id=env_id)
    else:
        task = Task(env_id, args)
    return _with_wrappers(task, wrappers, instance if task.has_instances else None)


def task_of_factory(
    factory: Callable[..., Any], args: dict[str, Any], wrappers: Sequence[Wrapper], instance: int | None
) -> Task:
    """The task of one instance. The factory gives an `MDP`, one of our envs, or an env that can be explored."""
    parameters = inspect.signature(factory).parameters
    takes_any = takes_any_keyword(factory)
    # A class hands its other keywords to a base class, which knows nothing of models.
    own = args.keys() - {"criterion"} if takes_any and not inspect.isclass(factory) else parameters.keys()
    making, ours = foreign.divided(args, own)
    if "max_episode_steps" in making.keys() - own:
        wrappers = [Wrapper(gym.wrappers.TimeLimit, {"max_episode_steps": making.pop("max_episode_steps")}), *wrappers]
    if not takes_any:
        for name in making.keys() - parameters.keys():
            raise ValueError(f"the factory has no argument {name!r}: {nearest_argument(name, parameters)}")
    made = factory(**making | ({} if instance is None else {"instance_seed": instance}))
    if not isinstance(made, MDP | gym.Env):
        raise ValueError(f"the factory must return an MDP or a single Gymnasium env, got {type(made).__name__}")
    if isinstance(made, MDP):
        task = _of_model(made, ours)
    elif type(base := made.unwrapped) is MDPEnv:
        theirs = wrapping.taken_apart(made)
        task = _of_model(base.mdp, {"reward_noise": base.reward_noise} | _observation_of(base) | ours)
        dataclasses.replace(task, outer=tuple(theirs)).observing(ours.get("observation"))  # for its check
        wrappers = [*theirs, *wrappers]
    else:
        theirs, wrappers = _before_reading(wrappers)
        task = _of_foreign(foreign.read_made(title_of(factory), wrapping.wrapped(made, theirs), ours))
    return _with_wrappers(task, wrappers, None)


def _of_model(mdp: MDP, args: dict[str, Any]) -> Task:
    return Task(resolve_id("MDP"), args | {"mdp": mdp}, (held := foreign.held_text(mdp)) and f"In its model, {held}.")


def _of_foreign(found: foreign.Foreign) -> Task:
    return Task(resolve_id("MDP"), found.args | {"mdp": found.mdp}, found.note)


def _before_reading(wrappers: Sequence[Wrapper]) -> tuple[list[Wrapper], list[Wrapper]]:
    """Those that go on a foreign env itself and so become part of its model, and those that go on our env of that."""
    ours = [wrapper for wrapper in wrappers if getattr(wrapper.source, "func", wrapper.source) in wrapping.SHAPING]
    return [wrapper for wrapper in wrappers if not any(wrapper is known for known in ours)], ours


def _observation_of(base: MDPEnv) -> dict[str, str]:
    """The argument that the env was made with, or one that comes to the same."""
    for mode in (None, *MODES):
        with contextlib.suppress(ValueError):
            observer = observer_for(base.mdp, mode)
            if observer.space() == base.observation_space and observer.agrees_with(base.observer):
                return {} if mode is None else {"observation": mode}
    raise ValueError("the factory's env has observations that are none of its model's: change them with a wrapper")


def _with_wrappers(task: Task, wrappers: Sequence[Wrapper], instance: int | None) -> Task:
    if not wrappers:
        return task
    inner, outer = wrapping.sorted_out(task.unrecorded(instance), wrappers)
    note = " ".join(filter(None, [task.note, _WRAPPED if outer else ""]))
    task = dataclasses.replace(task, note=note, inner=tuple(inner), outer=tuple(outer))
    if outer:
        require_same_steps(task.unrecorded(instance), lambda env: wrapping.wrapped(env, outer))
    return task
