"""The private parts of other libraries that the package uses. A failure here means that an upgrade has moved one."""

import pkgutil
import random
import re
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import exactrl
from exactrl.scoring import networks
from exactrl.wrappers import limits

JIT = "boxing", "cache", "compiler", "linking", "objects", "pickling", "pipeline", "surprises"
NUMBA = [
    "caching:NullCache.load_overload",
    "cgutils:add_global_variable",
    "compiler:CompileResult._rebuild",
    "compiler:CompileResult._reduce",
    "compiler:DefaultPassBuilder.define_nopython_pipeline",
    "codegen:CodeLibrary.has_dynamic_globals",
    "codegen:CPUCodegen.magic_tuple",
    "codegen:CPUCodeLibrary._finalize_final_module",
    "codegen:CPUCodeLibrary._optimize_final_module",
    "codegen:CPUCodeLibrary._optimize_functions",
    "codegen:JitEngine.is_symbol_defined",
    "dispatcher:Dispatcher.get_overload",
    "imputils:lower_setattr_generic",
    "cgutils:get_or_insert_function",
    "ir_utils:build_definitions",
    "pythonapi:PythonAPI.err_push",
    "pythonapi:PythonAPI.nrt_meminfo_new_from_pyobject",
    "serialize:ReduceMixin._reduce_states",
    "serialize:dumps",
]


@pytest.mark.parametrize("name", NUMBA)
def test_numba_has(name):
    assert pkgutil.resolve_name(f"numba.core.{name}")


def test_numba_keeps_a_dispatchers_cache_where_we_put_ours():
    import numba

    assert isinstance(numba.njit(lambda: 0)._cache, numba.core.caching.NullCache), "mend exactrl/jit/compiler.py"


def test_a_new_generator_asks_for_entropy_where_the_explorer_listens(monkeypatch):
    asked = []
    monkeypatch.setattr(random, "_urandom", lambda size: asked.append(size) or bytes(size))
    np.random.default_rng()
    assert asked, "mend exactrl/mdp/readers/exploration/draws/guards.py"


def test_gymnasiums_time_limit_counts_where_we_look():
    env = gym.make("FrozenLake-v1", is_slippery=False, max_episode_steps=5)
    env.reset()
    env.step(0)
    assert (limits.time_limit_of(env), limits.elapsed_steps(env)) == (5, [1]), "mend exactrl/wrappers/limits.py"
    limits.set_elapsed_steps(env, 4)
    assert env.step(0)[3], "mend exactrl/wrappers/limits.py"


def test_sb3_keeps_its_last_observations_where_we_look():
    from stable_baselines3 import A2C
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    envs = VecNormalize(DummyVecEnv([lambda: gym.make("ExactRL/LinearMDP-v0")]))
    agent = A2C("MlpPolicy", envs).learn(5)
    seen, original = networks.last_observations(agent)
    assert (seen == envs.normalize_obs(envs.get_original_obs())).all() and original is not None, (
        "mend exactrl/scoring/networks.py"
    )


@pytest.mark.parametrize(
    ("pattern", "places"),
    [
        (
            r"numba\.core(?! import event)|import llvmlite",
            {f"jit/{name}.py" for name in JIT},
        ),
        (
            r"\._(max_episode_steps|elapsed_steps|has_reset|np_random|cached_spec)",
            {"wrappers/limits.py", "mdp/wrapping.py", "mdp/readers/exploration/layers.py"},
        ),
        (r"\._last_(original_)?obs", {"scoring/networks.py"}),
    ],
)
def test_they_are_used_nowhere_else(pattern, places):
    root = Path(exactrl.__file__).parent
    found = {path.relative_to(root).as_posix() for path in root.rglob("*.py") if re.search(pattern, path.read_text())}
    assert found == places
