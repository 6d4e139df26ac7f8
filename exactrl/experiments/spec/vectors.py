"""Copies of a study's env, in the kind of vector that an agent takes."""

import copy
import random
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from exactrl.envs.uniforms import side_generator
from exactrl.experiments.spec.callables import raised_within

MAX_COPIES = 4096

_SEED_STREAM = 21


def made_on_copies(make: Callable[[Any], Any], env: gym.Env[Any, Any], count: int, seed: int, *, for_sb3: bool) -> Any:
    """What `make` makes of Gymnasium's vector, or of Stable-Baselines3's if that library refuses the first.

    The first copy is `env` itself, and each of the others has noise of its own.
    """
    first_seed = int(side_generator(seed, _SEED_STREAM).integers(2**62))
    copies = [env, *(_independent_copy(env, first_seed + index) for index in range(1, count))]
    factories: list[Any] = [(lambda one=one: one) for one in copies]
    if not for_sb3:
        try:
            vector = gym.vector.SyncVectorEnv(factories)
            vector.action_space.seed(first_seed + count)
            return make(vector)
        except Exception as error:
            if not raised_within("stable_baselines3", error):
                raise
    from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor

    agent = make(vec_env := VecMonitor(DummyVecEnv(factories)))
    vec_env.seed(first_seed)  # a model gives copy i the seed `seed + i`, which the next run's copies would share
    return agent


def _independent_copy(env: gym.Env[Any, Any], seed: int) -> gym.Env[Any, Any]:
    """A reset seeds the env, but not a wrapper's own generators. What those have drawn so far stays the same."""
    parts: dict[int, Any] = {}
    other, seeds = copy.deepcopy(env, parts), side_generator(seed, _SEED_STREAM)
    for part in parts.values():
        if isinstance(part, np.random.Generator):
            part.bit_generator.state = type(part.bit_generator)(seeds.integers(2**63)).state
        elif isinstance(part, np.random.RandomState | random.Random):
            part.seed(int(seeds.integers(2**32)))
    other.reset(seed=seed)
    return other
