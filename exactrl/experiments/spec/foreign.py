"""The model behind another package's id, for the commands and the studies that are given one."""

import inspect
import warnings
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator

from exactrl import checks
from exactrl.experiments.spec.importing import imported_module
from exactrl.experiments.spec.wrapping import Wrapper, wrapped
from exactrl.mdp import MDP
from exactrl.mdp.readers.envs import read_env
from exactrl.mdp.readers.exploration.explorer import Explored, HeldCounterWarning
from exactrl.mdp.readers.exploration.refusals import ExplorationError

DEFAULT_GAMMA = 0.99

_OF_READING = ("seeds", "ignore", "max_states", "initial")
_OF_THE_MODEL = ("gamma", "horizon")
_OF_OUR_ENV = ("observation", "reward_noise", "criterion")


class Foreign(NamedTuple):
    """A model, the arguments that remain for our env of it, and a note on how it was read."""

    mdp: MDP
    args: dict[str, Any]
    note: str


class Reader:
    """Reads each env once, however many gammas or horizons it is asked for. Modules are looked for in `folder` too."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._read: dict[str, tuple[Explored, bool]] = {}

    def __call__(self, env_id: str, args: dict[str, Any], wrappers: Sequence[Wrapper] = ()) -> Foreign:
        """`args` go to `gym.make`, but for those of reading, of the model and of our env that the env does not name."""
        module, _, name = env_id.rpartition(":")
        if module:
            imported_module(module, self._folder)
        making, ours = divided(args, _own_arguments(name))
        reading = {key: ours.pop(key) for key in _OF_READING if key in ours}
        if (key := repr((name, making, reading, wrappers))) not in self._read:
            self._read[key] = _explored(wrapped(gym.make(name, **making), wrappers), **reading)
        return _foreign(name, self._read[key], reading, ours)


def read_made(name: str, env: gym.Env[Any, Any], ours: dict[str, Any]) -> Foreign:
    """The same for an env that has been made already. `ours` are the second part of `divided`."""
    reading = {key: ours[key] for key in _OF_READING if key in ours}
    return _foreign(name, _explored(env, **reading), reading, {key: ours[key] for key in ours if key not in reading})


def divided(args: dict[str, Any], own: Collection[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arguments for what makes an env, which names `own`, and those that are left for us."""
    ours = {key: args[key] for key in (*_OF_READING, *_OF_THE_MODEL, *_OF_OUR_ENV) if key in args and key not in own}
    return {key: value for key, value in args.items() if key not in ours}, ours


def _foreign(name: str, found: tuple[Explored, bool], reading: dict[str, Any], ours: dict[str, Any]) -> Foreign:
    (arguments, time_limit), rewards_vary = found
    horizon = ours.pop("horizon", None)
    gamma = checks.number("gamma", ours.pop("gamma", DEFAULT_GAMMA if horizon is None else 1), 0, 1)
    mdp = MDP(**arguments, gamma=gamma)
    facts = [f"Read from {name}" + (f" with gamma {gamma:g}" if horizon is None else "")]
    if horizon is not None:
        mdp = mdp.with_horizon(horizon, gamma)
    elif time_limit is not None:
        ours["max_episode_steps"] = time_limit
        facts.append(f"its limit of {time_limit} steps cuts episodes short, but is no part of the values")
    if "seeds" in reading:
        facts.append(f"it starts as with seeds={_seeds(reading['seeds'])}")
    if held := held_text(mdp):
        facts.append(held + ", so that its rewards differ from the original's at later steps" * rewards_vary)
    return Foreign(mdp, ours, "; ".join(facts) + ".")


def held_text(mdp: MDP) -> str:
    """Which attributes were held when the model was explored, or nothing."""
    return ", ".join(f"{name} is held at {value}" for name, value in mdp.held.items())


def _explored(
    env: gym.Env[Any, Any], seeds: Any = None, ignore: Any = (), max_states: int = 10**6, initial: Any = None
) -> tuple[Explored, bool]:
    """A count of the steps is held if nothing else would do. Also says whether rewards depend on it."""
    ignore = ignore.split(",") if isinstance(ignore, str) else ignore
    with env, warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always", HeldCounterWarning)
        try:
            found = read_env(env, initial, _seeds(seeds), ignore, None, max_states)
        except ExplorationError as error:
            if not error.counters:
                raise ValueError(f"{error}. On the command line, such an argument is given with --set") from error
            found = read_env(env, initial, _seeds(seeds), [*ignore, *error.counters], None, max_states)
    return found, any(it.category is HeldCounterWarning for it in warned)


def _seeds(seeds: Any) -> Any:
    """As for a study's own seeds, a number says how many."""
    if isinstance(seeds, str):
        return [int(seed) for seed in seeds.split(",") if seed]
    return range(checks.integer("the number of seeds", seeds)) if isinstance(seeds, int) else seeds


def _own_arguments(name: str) -> set[str]:
    try:
        spec = gym.spec(name)
    except gym.error.Error as error:
        raise ValueError(f"unknown env {name!r}: {error}") from None
    maker: Any = load_env_creator(spec.entry_point) if isinstance(spec.entry_point, str) else spec.entry_point
    return {*spec.kwargs, *inspect.signature(maker).parameters}
