"""Our compiled vector engine as Stable-Baselines3's `VecEnv`."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecMonitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from exactrl import checks
from exactrl.arrays import Bools
from exactrl.envs.engine import Engine
from exactrl.envs.env import start_state
from exactrl.envs.uniforms import read_seed
from exactrl.envs.vector import MDPVectorEnv
from exactrl.wrappers import model_of


def make_vec_env(env_id: str, n_envs: int = 1, seed: int | None = None, **arguments: Any) -> VecEnv:
    """Return copies of one of our envs as a `VecEnv` of Stable-Baselines3, inside a `VecMonitor`.

    One compiled loop steps all the copies. The ids that begin with `Reset` are the exception, and use `DummyVecEnv`.

    Args:
        env_id: An id such as "ExactRL/Garnet-v0".
        n_envs: The number of copies.
        seed: The seed of the next reset. Copy i gets `seed + i`.
        **arguments: The env's arguments, as for `gym.make`.
    """
    copies = gym.make_vec(env_id, checks.integer("n_envs", n_envs), **arguments)
    model_of(copies)  # refuses the envs of others
    vec_env: VecEnv
    if isinstance(copies, MDPVectorEnv):
        vec_env = MDPVecEnv(copies.engine)
    else:
        vec_env = DummyVecEnv([(lambda env=env: env) for env in copies.envs])  # type: ignore[attr-defined, misc]
    if seed is not None:
        vec_env.seed(read_seed(seed))
    return VecMonitor(vec_env)


class MDPVecEnv(VecEnv):
    """Gives what a `DummyVecEnv` of the same id gives for the same seed."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        super().__init__(engine.num_envs, engine.env.observation_space, engine.env.action_space)
        self.metadata = dict(engine.env.metadata)

    def reset(self) -> NDArray[Any]:
        if len(self._options) != self.num_envs:
            raise ValueError(f"a list of options must hold one for each of the {self.num_envs} envs")
        chosen = np.array([start_state(self.engine.env.mdp, options) for options in self._options])
        observations = self._restart(np.ones(self.num_envs, bool), self._seeds, chosen)
        self._reset_seeds()
        self._reset_options()
        return observations

    def step_async(self, actions: NDArray[Any]) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        engine = self.engine
        states, rewards, terminated, truncated = engine.step(self._actions)
        cut_off, ended = truncated & ~terminated, terminated | truncated
        infos = [{"state": s, "TimeLimit.truncated": t} for s, t in zip(states.tolist(), cut_off.tolist(), strict=True)]
        if (shown := engine.env.shown_masks) is not None:
            for info, mask in zip(infos, shown.take(states, axis=0), strict=True):
                info["action_mask"] = mask
        if engine.reports_actions:
            for info, action in zip(infos, engine.lanes["action"].tolist(), strict=True):
                info["action"] = action
        if np.count_nonzero(ended):
            for i, last in zip(ended.nonzero()[0], engine.env.observer.apart(states[ended]), strict=True):
                infos[i]["terminal_observation"] = last
            observations = self._restart(ended)
        else:
            observations = engine.env.observer.observe(states)
        return observations, rewards.astype(np.float32), ended, infos

    def close(self) -> None:
        pass

    def get_images(self) -> list[Any]:
        return self.env_method("render")

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        if attr_name == "state":
            return self.engine.lanes["state"][list(self._get_indices(indices))].tolist()
        if attr_name == "action_masks":
            return [lambda i=i: self.engine.action_masks()[i] for i in self._get_indices(indices)]
        return [getattr(self.engine.env, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise AttributeError(f"the copies share one env, so {attr_name!r} cannot be set: use SB3's make_vec_env")

    def env_method(self, method_name: str, *method_args: Any, indices: VecEnvIndices = None, **_: Any) -> list[Any]:
        if method_name == "action_masks":
            return list(self.engine.action_masks()[list(self._get_indices(indices))])
        if method_name != "render":
            raise AttributeError(
                f"the copies share one env, so {method_name!r} cannot be called: use SB3's make_vec_env"
            )
        return [self.engine.env.frame(state) for state in self.get_attr("state", indices)]

    def env_is_wrapped(self, wrapper_class: type[Any], indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def _restart(self, mask: Bools, seeds: Sequence[int | None] = (), chosen: Any = -1) -> NDArray[Any]:
        states = self.engine.reset(mask, seeds, chosen)
        forced = self.engine.lanes["forced_action"]
        for i in mask.nonzero()[0].tolist():
            self.reset_infos[i] = {"state": int(states[i])}
            if (shown := self.engine.env.shown_masks) is not None:
                self.reset_infos[i]["action_mask"] = shown[states[i]].copy()
            if self.engine.starts is not None:
                self.reset_infos[i]["forced_action"] = int(forced[i])
        return self.engine.env.observer.observe(states)
