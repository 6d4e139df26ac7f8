"""An env taken apart into the wrappers that the collectors know."""

from typing import Any, TypeVar

import gymnasium as gym
import numpy as np

from exactrl.envs.env import MDPEnv
from exactrl.envs.uniforms import Uniforms
from exactrl.rollouts.episode_records import is_recorder
from exactrl.rollouts.masks import mask_giver
from exactrl.wrappers import RandomStart, RecordRegret, ResetAnywhere
from exactrl.wrappers.limits import elapsed_steps, set_elapsed_steps, time_limit_of
from exactrl.wrappers.model import is_harmless, wrappers_of

_REPLAYABLE = {gym.wrappers.OrderEnforcing, gym.wrappers.TimeLimit, RandomStart, RecordRegret, ResetAnywhere}
# These may change the problem, but they do so alike at every step of an episode.
_TIMELESS = {
    gym.wrappers.ClipReward,
    gym.wrappers.TransformAction,
    gym.wrappers.TransformObservation,
    gym.wrappers.TransformReward,
}

_OWN_STEP = MDPEnv.step

_Wrapper = TypeVar("_Wrapper")


class Stack:
    """Any Gymnasium env.

    Attributes:
        base: The innermost env, if it is ours.
        faithful: Whether it is, and every wrapper leaves its problem alone.
        tells_states: Whether, moreover, the agent may be told the state, as it could work that out for itself.
        obstacle: Why the compiled loop cannot stand in for the env and its wrappers, or None if it can.
        keeps_rewards: Whether every wrapper is sure to pass on each reward as it is.
        timeless: Whether no wrapper can make the problem depend on the step of the episode.
        masked: Whether masks say which actions an agent may take.
        model_masks: Whether those are the model's own, and no wrapper is there to renumber the states.
    """

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        if not isinstance(env, gym.Env):
            raise TypeError(f"an agent needs a single Gymnasium env, as gym.make returns, got {type(env).__name__}")
        self.env = env
        self._wrappers = list(wrappers_of(env))
        self.base = env.unwrapped if type(env.unwrapped) is MDPEnv else None
        self.faithful = self.base is not None and all(map(is_harmless, self._wrappers))
        self.tells_states = self.faithful
        self.keeps_rewards = all(is_harmless(wrapper) or _passes_rewards_on(wrapper) for wrapper in self._wrappers)
        self.timeless = all(is_harmless(wrapper) or type(wrapper) in _TIMELESS for wrapper in self._wrappers)
        self.random_start = next(iter(self._all(RandomStart)), None)
        self.reset_anywhere = next(iter(self._all(ResetAnywhere)), None)
        self.regret = next(iter(self._all(RecordRegret)), None)
        self.recorders = list(filter(is_recorder, self._wrappers))
        self.time_limit = time_limit_of(env)
        self.obstacle = self._obstacle()
        giver, renumbered = mask_giver(env), any(isinstance(it, gym.ObservationWrapper) for it in self._wrappers)
        self.masked = giver is not None
        self.model_masks = self.masked and giver is self.base and not renumbered

    @property
    def altering_wrappers(self) -> list[str]:
        """The names of the wrappers that may change observations or actions."""
        return [
            type(it).__name__ for it in self._wrappers if not (is_harmless(it) or isinstance(it, gym.RewardWrapper))
        ]

    def hide_states(self) -> None:
        """Let the agent have only the observations."""
        self.tells_states = False
        self.obstacle = self.obstacle or 'some states or levels look alike (observation="index" tells them apart)'

    def replaced_step(self) -> str | None:
        """An obstacle that may come and go: someone has put code of their own in the place of a `step`."""
        layers = (*self._wrappers, self.base)
        replaced = MDPEnv.step is not _OWN_STEP or any("step" in vars(layer) for layer in layers)
        return "the env's step has been replaced by other code" if replaced else None

    def mark(self) -> tuple[Any, ...]:
        """A value that changes whenever our env is moved. Another shows it by a time limit's count or a draw."""
        counts = elapsed_steps(self.env)
        if self.base is not None:
            return counts, self.base.noise, self.base.noise.used, self.base.state
        generator = self.env.unwrapped.np_random
        return counts, generator, str(generator.bit_generator.state) if hasattr(generator, "bit_generator") else None

    def place(self, state: int, time: int, chosen_start: bool) -> None:
        """Leave a restored stack as it would be after `time` steps, at least 1, of an episode."""
        assert self.base is not None
        self.base.state, self.base.episode.time, self.base.episode.forced_action = state, time, -1
        set_elapsed_steps(self.env, time)
        if self.regret is not None:
            self.regret.ledger.resume(state, chosen_start)

    def snapshot(self) -> dict[str, Any] | None:
        """The random streams of a stack without an obstacle, and what a stack must be like to take them over."""
        if self.obstacle or not (self.base and isinstance(self.base.noise.generator.bit_generator, np.random.PCG64)):
            return None
        starts = None if self.random_start is None else self.random_start.noise.snapshot()
        return {"kind": self._kind(), "noise": self.base.noise.snapshot(), "starts": starts}

    def restore(self, snapshot: dict[str, Any]) -> bool:
        """Take over the streams of a stack like this one. False if it was not."""
        if self.obstacle or not (self.base and snapshot["kind"] == self._kind()):
            return False
        self.env.reset()  # wrappers that insist on one
        self.base.np_random = Uniforms.restored(snapshot["noise"]).generator
        if self.random_start is not None:
            self.random_start.noise = Uniforms.restored(snapshot["starts"])
        return True

    def _obstacle(self) -> str | None:
        if self.base is None:
            return f"{type(self.env.unwrapped).__name__} is not an ExactRL env, so it has no model to step through"
        for wrapper in self._wrappers:
            name = type(wrapper).__name__
            if wrapper in self.recorders and time_limit_of(wrapper) != self.time_limit:
                return f"{name} is inside a time limit, and so does not see the episodes that this cuts"
            if wrapper not in self.recorders and type(wrapper) not in _REPLAYABLE:
                return f"the wrapper {name} must see each step"
        return None

    def _kind(self) -> dict[str, Any]:
        return {"time_limit": self.time_limit, "random_start": self.random_start is not None}

    def _all(self, kind: type[_Wrapper]) -> list[_Wrapper]:
        return [wrapper for wrapper in self._wrappers if isinstance(wrapper, kind)]


def _passes_rewards_on(wrapper: gym.Wrapper[Any, Any, Any, Any]) -> bool:
    """Whether it steps as a base class does that can only change observations or actions."""
    steps = gym.Wrapper.step, gym.ObservationWrapper.step, gym.ActionWrapper.step
    return "step" not in vars(wrapper) and type(wrapper).step in steps
