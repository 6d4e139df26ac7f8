"""The wrappers of a study's env."""

import copy
import inspect
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from exactrl import checks
from exactrl.envs.env import MDPEnv
from exactrl.experiments.spec.callables import nearest_argument, raised_within, takes_any_keyword
from exactrl.experiments.spec.importing import imported
from exactrl.mdp.wrapping import is_harmless, wrappers_of
from exactrl.wrappers import RandomStart, RecordRegret, ResetAnywhere
from exactrl.wrappers.limits import time_limit_of

# They say how episodes start and end, which the measures must know.
SHAPING = (RandomStart, ResetAnywhere, gym.wrappers.TimeLimit)

_NEEDS_THE_MODEL = (
    "one of its wrappers needs the env's model, which is read only after the other wrappers are on. List RandomStart "
    'or ResetAnywhere by itself, as in wrappers=["RandomStart"], and not inside a function'
)

_Env = gym.Env[Any, Any]


@dataclass(frozen=True)
class Wrapper:
    """What wraps an env, and its arguments."""

    source: Callable[..., Any]
    args: dict[str, Any] = field(default_factory=dict)

    def around(self, env: _Env, seed: int = 0) -> _Env:
        """It is offered the seed, if it names it."""
        offered = {"seed": seed} if "seed" in inspect.signature(self.source).parameters else {}
        try:
            made = self.source(env, **offered | self.args)
        except ValueError as error:
            if isinstance(env.unwrapped, MDPEnv) or not raised_within("exactrl.wrappers", error):
                raise
            raise ValueError(_NEEDS_THE_MODEL) from error
        if not (isinstance(made, gym.Wrapper) and any(wrapper.env is env for wrapper in wrappers_of(made))):
            raise ValueError(f"a wrapper must return a gymnasium.Wrapper around the env that it is given, got {made}")
        return made

    def check_arguments(self, title: str) -> None:
        """Refuse an argument that it does not name, unless it takes any."""
        known = list(inspect.signature(self.source).parameters)[1:]
        for name in self.args:
            if name not in known and not takes_any_keyword(self.source):
                raise ValueError(f"{title} has no argument {name!r}: {nearest_argument(name, known)}")


@dataclass(frozen=True)
class Replica:
    """Makes wrappers like one that a factory has made, whose arguments are not known."""

    kind: type
    attributes: dict[str, Any]

    def __call__(self, env: _Env) -> Any:
        wrapper: Any = object.__new__(self.kind)
        vars(wrapper).update(copy.deepcopy(self.attributes), env=env)
        return wrapper


def resolve_wrapper(name: str | Callable[..., Any], folder: Path) -> Callable[..., Any]:
    """One of ours or of Gymnasium's by its name, or any by `module:Class`."""
    if not isinstance(name, str):
        return name
    if ":" in name:
        return imported(name, folder, "module:Class or file.py:Class, as in my_wrappers:Noisy")
    ours = {kind.__name__: kind for kind in (RandomStart, ResetAnywhere, RecordRegret)}
    if name not in ours and (name not in gym.wrappers.__all__ or name == "vector"):
        hint = checks.suggestion(name, [*ours, *gym.wrappers.__all__])
        others = "give RandomStart, ResetAnywhere, the name of one of Gymnasium's, or module:Class"
        raise ValueError(f"unknown wrapper {name!r}: {hint if hint.endswith('?') else others}")
    return ours.get(name) or getattr(gym.wrappers, name)


def wrapped(env: _Env, wrappers: Iterable[Wrapper], seed: int = 0) -> _Env:
    """`env` inside them, the first being the innermost. Each has a seed of its own."""
    for place, wrapper in enumerate(wrappers):
        env = wrapper.around(env, (seed + place) % 2**32)
    return env


def taken_apart(env: _Env) -> list[Wrapper]:
    """What would wrap another env as this one is wrapped, less what only checks it or keeps a log of it."""
    found = []
    for layer in wrappers_of(env):
        if type(layer) in SHAPING:
            found.append(_plain(layer))
        elif type(layer) is gym.wrappers.RecordEpisodeStatistics:  # an agent may read what it adds to `info`
            found.append(Wrapper(type(layer)))
        elif not is_harmless(layer):
            kept = {name: None if isinstance(value, EnvSpec) else value for name, value in vars(layer).items()}
            found.append(Wrapper(Replica(type(layer), kept | {"env": None})))
    return found[::-1]


def sorted_out(env: _Env, wrappers: Sequence[Wrapper]) -> tuple[list[Wrapper], list[Wrapper]]:
    """Those that are known to suit the measures, which go innermost, and the others."""
    inner, outer, outermost = list[Wrapper](), list[Wrapper](), env
    for wrapper in wrappers:
        if wrapper.source in SHAPING:
            inner.append(wrapper)
            continue
        before, outermost = outermost, wrapper.around(outermost)
        added = list(itertools.takewhile(lambda layer: layer is not before, wrappers_of(outermost)))  # noqa: B023
        if any(isinstance(layer, RecordRegret) for layer in added):
            raise ValueError("a study records the regret itself: leave RecordRegret out")
        if all(type(layer) in SHAPING for layer in added):
            inner += map(_plain, reversed(added))
        elif hidden := [kind for kind in SHAPING if any(isinstance(layer, kind) for layer in added)]:
            raise ValueError(f"list {hidden[0].__name__} itself among the wrappers, and not as a part of another")
        else:
            (inner if wrapper.source is type(outermost) and is_harmless(outermost) else outer).append(wrapper)
    return inner, outer


def _plain(layer: Any) -> Wrapper:
    if isinstance(layer, RandomStart):
        return Wrapper(RandomStart, {"probability": layer.probability, "force_action": layer.force_action})
    if isinstance(layer, ResetAnywhere):
        return Wrapper(ResetAnywhere)
    return Wrapper(gym.wrappers.TimeLimit, {"max_episode_steps": time_limit_of(layer)})
