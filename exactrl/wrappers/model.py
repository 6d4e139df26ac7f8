"""From an env to the MDP that it is a view of."""

import dataclasses
import itertools
import re
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from exactrl.envs.dynamics import NO_LIMIT
from exactrl.envs.env import MDPEnv
from exactrl.mdp import MDP
from exactrl.mdp.model import content_of
from exactrl.mdp.readers.files import same_content
from exactrl.mdp.wrapping import HARMLESS_NAMES, is_harmless, require_harmless, type_name, wrappers_of
from exactrl.wrappers.limits import time_limit_of

__all__ = ["ModelWrapper", "base_env", "is_harmless", "model_of", "single_env", "wrappers_of"]


_NATIVE = {"exactrl.envs.vector.MDPVectorEnv", "exactrl.sb3.vec_env.MDPVecEnv"}
_SERIAL = {
    "gymnasium.vector.sync_vector_env.SyncVectorEnv",
    "stable_baselines3.common.vec_env.dummy_vec_env.DummyVecEnv",
}
_PARALLEL = {  # and the method by which each calls its copies
    "gymnasium.vector.async_vector_env.AsyncVectorEnv": "call",
    "stable_baselines3.common.vec_env.subproc_vec_env.SubprocVecEnv": "env_method",
}


class ModelWrapper(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """One of our wrappers, whose `spec` serves both `gym.make` and `gym.make_vec`."""

    part_of_id = False  # whether the id's own entry points apply it

    def __init__(self, env: gym.Env[Any, Any], **arguments: Any) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, **arguments)
        gym.Wrapper.__init__(self, env)

    @property
    def spec(self) -> EnvSpec | None:  # type: ignore[override]
        if self.part_of_id:
            return self.env.spec
        # Gymnasium refuses added wrappers beside a vector entry point. Without one, it vectorises the whole stack.
        spec = super().spec
        return spec and dataclasses.replace(spec, vector_entry_point=None)


def model_of(env: Any) -> MDP:
    """The `MDP` behind one of our envs.

    It looks through our wrappers, and through those that leave the problem alone: time limits, checkers, monitors,
    episode statistics and rendering.

    Args:
        env: An env from `gym.make`, or a vector env of Gymnasium or Stable-Baselines3 that runs in this process.

    Raises:
        ValueError: If the env is not ours, or is inside any other wrapper, since the model's values might then be wrong
            for it. A subclass of a known wrapper counts as another wrapper.
    """
    return base_env(single_env(env)).mdp


def single_env(env: Any) -> gym.Env[Any, Any]:
    """`env`, or if that is a vector, a single env that stands for all of its copies. It is not for stepping."""
    if isinstance(env, gym.Env):
        return env
    if not hasattr(env, "num_envs"):
        raise TypeError(f"expected an env from gym.make or gym.make_vec, got {type(env).__name__}")
    if env.unwrapped is not env:
        require_harmless(env)
        return single_env(env.env if isinstance(env, gym.vector.VectorWrapper) else env.venv)
    if type_name(env) in _NATIVE:
        return env.engine.env
    if type_name(env) not in _SERIAL:
        raise ValueError(f"the envs inside {type(env).__name__} cannot be seen: pass one from gym.make instead")
    _require_alike(env, [base_env(copy) for copy in env.envs])
    return env.envs[0]


def copies_of(vector: Any) -> tuple[MDP, int | None, set[str]]:
    """The model of a vector's copies, their least time limit and their wrappers' names, even from other processes."""
    while vector.unwrapped is not vector:
        require_harmless(vector)
        vector = vector.env if isinstance(vector, gym.vector.VectorWrapper) else vector.venv
    if type_name(vector) in _NATIVE:
        engine = vector.engine
        limit = None if engine.time_limit == NO_LIMIT else engine.time_limit
        return engine.env.mdp, limit, set() if engine.starts is None else {"RandomStart"}
    if type_name(vector) not in _PARALLEL:
        mdp, limits = model_of(vector), [time_limit_of(copy) for copy in vector.envs]
        names = {type(wrapper).__name__ for copy in vector.envs for wrapper in wrappers_of(copy)}
    else:
        texts = getattr(vector, _PARALLEL[type_name(vector)])("__str__")
        names = {name for text in texts for name in wrapper_names(text)}
        if unknown := sorted(names - HARMLESS_NAMES):
            raise ValueError(f"the envs in other processes are no ExactRL envs with their model intact: {unknown[0]}")
        _require_alike(vector, bases := vector.get_attr("unwrapped"))
        mdp, limits = bases[0].mdp, [spec and spec.max_episode_steps for spec in vector.get_attr("spec")]
    return mdp, min(filter(None, limits), default=None), names


def wrapper_names(text: str) -> list[str]:
    """The wrappers in `str(env)`, from the outermost in. An env that is not ours counts as one."""
    return list(itertools.takewhile("MDPEnv".__ne__, re.findall(r"<(\w+)", text)))


def _require_alike(vector: Any, bases: Sequence[MDPEnv]) -> None:
    first, *others = bases
    content = content_of(first.mdp)
    for other in others:
        same_model = other.mdp is first.mdp or same_content(content, content_of(other.mdp))
        if not (same_model and other.observer.agrees_with(first.observer)):
            raise ValueError(f"the envs inside this {type(vector).__name__} differ, so they have no one model")


def base_env(env: gym.Env[Any, Any]) -> MDPEnv:
    """The innermost env, provided that it is ours and that no wrapper may have changed its problem."""
    if not isinstance(env, gym.Env):
        raise TypeError(f"expected an env from gym.make, got {type(env).__name__}")
    if type(env.unwrapped) is not MDPEnv:
        raise ValueError(
            f"{env.unwrapped} is not an ExactRL env, so its model is unknown. If it is small, "
            'use gym.make("ExactRL/MDP-v0", mdp=exactrl.MDP.from_gymnasium(env, gamma=...), observation="original")'
        )
    for wrapper in wrappers_of(env):
        require_harmless(wrapper)
    return env.unwrapped
