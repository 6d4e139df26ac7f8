"""The one `gymnasium.vector.VectorEnv` behind `gym.make_vec`."""

from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from exactrl import checks
from exactrl.arrays import Bools, Floats, Ints
from exactrl.envs.engine import Engine
from exactrl.envs.env import start_state
from exactrl.envs.uniforms import read_seed


class MDPVectorEnv(VectorEnv[Any, Any, Any]):
    """Gives what a `SyncVectorEnv` of the same id gives for the same seed, from one compiled loop.

    Args:
        engine: The copies of the env.
        autoreset_mode: One of Gymnasium's `AutoresetMode`s, or its value.
    """

    def __init__(self, engine: Engine, autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP) -> None:
        if not isinstance(autoreset_mode, AutoresetMode):
            checks.choice("autoreset_mode", autoreset_mode, [mode.value for mode in AutoresetMode])
        self.engine, self.num_envs, self.autoreset_mode = engine, engine.num_envs, AutoresetMode(autoreset_mode)
        self.metadata = {**engine.env.metadata, "autoreset_mode": self.autoreset_mode}
        self.render_mode = engine.env.render_mode
        self.single_observation_space = engine.env.observation_space
        self.single_action_space = engine.env.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._observe = engine.env.observer.for_vector_env()
        self._everyone = np.ones(self.num_envs, bool)
        self._resets_by_hand = self.autoreset_mode is AutoresetMode.DISABLED
        self._resets_at_once = self.autoreset_mode is AutoresetMode.SAME_STEP

    def reset(
        self, *, seed: int | list[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start episodes where `options["reset_mask"]` says, at `options["state"]`. Env i gets the seed `seed + i`."""
        options = {} if options is None else options
        chosen = start_state(self.engine.env.mdp, options, known=("state", "reset_mask"))
        mask = np.asarray(options.get("reset_mask", self._everyone))
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise ValueError(f"reset_mask must be {self.num_envs} booleans, got {mask.dtype} of shape {mask.shape}")
        states = self.engine.reset(mask, self._seeds(seed), chosen)
        info = self._state_info(mask, states)
        if self.engine.starts is not None:
            info |= _masked(mask, "forced_action", self.engine.lanes["forced_action"])
        return self._observe(states), info

    def step(self, actions: Any) -> tuple[Any, Floats, Bools, Bools, dict[str, Any]]:
        """Take one action in each env."""
        engine = self.engine
        if self._resets_by_hand and (over := engine.lanes["over"]).any():
            raise ResetNeeded(f'env {over.argmax()} has no episode running: call reset() with a "reset_mask"')
        states, rewards, terminated, truncated = engine.step(actions)
        info: dict[str, Any] = {}
        if self._resets_at_once and np.count_nonzero(ended := terminated | truncated):
            info = self._final_info(states, ended)
            states = engine.reset(ended)
        info["state"], info["_state"] = states, self._everyone.copy()
        if (shown := engine.env.shown_masks) is not None:
            info["action_mask"], info["_action_mask"] = shown.take(states, axis=0), self._everyone.copy()
        if engine.reports_actions:
            actions = engine.lanes["action"]
            info |= _masked(actions >= 0, "action", actions)
            if engine.starts is not None:
                info |= _masked(actions < 0, "forced_action", engine.lanes["forced_action"])
        return self._observe(states), rewards, terminated, truncated, info

    def action_masks(self) -> Bools:
        """A row of booleans for each env. Without masks they are all True."""
        return self.engine.action_masks()

    def render(self) -> tuple[Any, ...]:
        """A frame for each env."""
        return tuple(map(self.engine.env.frame, self.engine.lanes["state"].tolist()))

    def _seeds(self, seed: Any) -> Any:
        if seed is None:
            return ()
        if np.ndim(seed) == 0:
            super().reset(seed=(first := read_seed(seed)))
            return range(first, first + self.num_envs)
        if len(seed) != self.num_envs:
            raise ValueError(f"a list of seeds must hold one for each of the {self.num_envs} envs, got {len(seed)}")
        return seed

    def _state_info(self, envs: Bools, states: Ints) -> dict[str, Any]:
        info = _masked(envs, "state", states)
        if info and (shown := self.engine.env.shown_masks) is not None:
            info |= {"action_mask": shown.take(states, axis=0) * envs[:, None], "_action_mask": envs.copy()}
        return info

    def _final_info(self, states: Ints, ended: Bools) -> dict[str, Any]:
        final_info = self._state_info(ended, states)
        if self.engine.reports_actions:
            final_info |= _masked(ended, "action", self.engine.lanes["action"])
        observations = np.empty(self.num_envs, object)
        observations[ended] = np.fromiter(self.engine.env.observer.apart(states[ended]), object)
        return {"final_obs": observations, "_final_obs": ended, "final_info": final_info, "_final_info": ended.copy()}


def _masked(mask: Bools, key: str, values: Ints) -> dict[str, Any]:
    """An entry of `info` that only some envs have, in Gymnasium's form."""
    return {key: values * mask, f"_{key}": mask.copy()} if np.count_nonzero(mask) else {}
