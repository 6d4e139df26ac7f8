"""The one `gymnasium.Env` behind every id."""

import pkgutil
from collections.abc import Callable, Collection
from operator import index
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.error import ResetNeeded

from exactrl import checks
from exactrl.arrays import Bools, Ints
from exactrl.envs.dynamics import Dynamics, Episode
from exactrl.envs.own_observations import observer_for
from exactrl.envs.uniforms import Uniforms, read_seed
from exactrl.mdp import MDP
from exactrl.mdp.sampling import BernoulliSampler, Sampler, for_python

RENDER_MODES = ["ansi", "rgb_array"]


class MDPEnv(gym.Env[Any, Any]):
    """Steps through an `MDP`.

    Args:
        mdp: The model.
        observation: "original" or "flat" for the model's own observations, or "features", "onehot" or "index". By
            default it is "original" if the model has any, and else "features". A model that was read from a table
            has none, and there "original" is the state's number.
        reward_noise: None, or "bernoulli" to pay 0 or 1 with the model's reward as the mean.
        render_mode: None, "ansi" or "rgb_array".

    Attributes:
        episode: Where it stands.
        dynamics: How it moves. They have no time limit, since that is a wrapper's job.
        shown_masks: The `info["action_mask"]` of each state, or None if there is none.
    """

    metadata = {"render_modes": RENDER_MODES, "render_fps": 4}  # noqa: RUF012 (Gymnasium's declaration)
    _frames: Callable[[int], Any] | None

    def __init__(
        self, mdp: MDP, observation: str | None = None, reward_noise: str | None = None, render_mode: str | None = None
    ) -> None:
        self.mdp = mdp
        self.metadata = dict(self.metadata)  # some releases of SyncVectorEnv write their autoreset mode into it
        self.observer = observer_for(mdp, observation)
        self.reward_noise = reward_noise
        self.render_mode = checks.choice("render_mode", render_mode, [None, *RENDER_MODES])
        self.observation_space = self.observer.space()
        self.action_space = gym.spaces.Discrete(mdp.n_actions)
        self.episode = Episode()
        self.noise = Uniforms(self.np_random)
        self._prepare_shortcuts()

    @property
    def state(self) -> int:
        """The current state, which `info["state"]` repeats. It is -1 before the first reset."""
        return self.episode.state

    @state.setter
    def state(self, state: int) -> None:
        self.episode.state = checks.integer("state", state, 0, self.mdp.n_states - 1)
        self.episode.over = bool(self.mdp.terminal[state])

    @property
    def np_random(self) -> np.random.Generator:
        """The source of this env's noise."""
        return super().np_random

    @np_random.setter
    def np_random(self, value: np.random.Generator) -> None:
        vars(gym.Env)["np_random"].fset(self, value)
        self.noise = Uniforms(value)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Start an episode, at `options["state"]` if that is given."""
        state = start_state(self.mdp, options) if options is not None else -1
        if seed is not None:
            super().reset(seed=read_seed(seed))
            self.noise = Uniforms(self.np_random)
        at = self.noise.take(1)  # even for a given state, so that every move of the env shows in its stream
        self._dynamics.restart(self.episode, state, -1, self.noise.values[at])
        state = self.episode.state
        info: dict[str, Any] = {"state": state}
        if self.shown_masks is not None:
            info["action_mask"] = self.shown_masks[state].copy()
        return state if self._observe is None else self._observe(state), info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Take `action`, or the first available one in its place. Nothing is ever truncated here."""
        try:
            checked = index(action)
        except TypeError:
            checked = -1
        episode, noise, observe = self.episode, self.noise, self._observe
        if not 0 <= checked < self._n_actions and episode.forced_action < 0:
            raise ValueError(f"an action must be an integer from 0 to {self._n_actions - 1}, got {action!r}")
        if episode.over:
            problem = "no episode has begun" if episode.state < 0 else "the episode ended"
            raise ResetNeeded(f"call reset() first: {problem}")
        if noise.at + self._uniforms > noise.size:  # as `noise.take` does, whose call would cost a tenth of the step
            noise.refill()
        reward, terminated, _ = self._dynamics.advance(episode, checked, noise.values, noise.at)
        noise.at += self._uniforms
        state = episode.state
        if self.shown_masks is None:
            return state if observe is None else observe(state), reward, terminated, False, {"state": state}
        info = {"state": state, "action_mask": self.shown_masks[state].copy()}
        if self._dynamics.masked:
            info["action"] = episode.action
        return state if observe is None else observe(state), reward, terminated, False, info

    def action_masks(self) -> Bools:
        """The current state's mask as booleans, as sb3-contrib asks for it. Without masks they are all True."""
        return self.masks_at(np.array([self.state]))[0]

    def masks_at(self, states: Ints) -> Bools:
        """What `action_masks` gives in each of `states`."""
        if self.shown_masks is None:
            return np.ones((len(states), self._n_actions), bool)
        if states.min(initial=0) < 0:
            raise ResetNeeded("call reset() first: no episode has begun")
        return self.shown_masks.take(states, axis=0).view(bool)

    def render(self) -> Any:
        """The current state among all the states: text for "ansi", and an image for "rgb_array"."""
        return self.frame(self.state)

    def frame(self, state: int) -> Any:
        """What `render` gives in `state`."""
        if self.render_mode is None:
            gym.logger.warn('there is nothing to render: make the env with render_mode="ansi" or "rgb_array"')
            return None
        if state < 0:
            raise ResetNeeded("call reset() first: no episode has begun")
        if self._frames is None:
            module = "text:TextFrames" if self.render_mode == "ansi" else "frames:ImageFrames"
            self._frames = pkgutil.resolve_name(f"exactrl.envs.pictures.{module}")(self.mdp)
        return self._frames(state)

    def __repr__(self) -> str:
        return str(self) if self.spec is not None else f"MDPEnv({self.mdp})"

    def __getstate__(self) -> dict[str, Any]:
        shortcuts = ("dynamics", "shown_masks", "_dynamics", "_observe", "_frames")
        return {name: value for name, value in vars(self).items() if name not in shortcuts}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._prepare_shortcuts()

    def _prepare_shortcuts(self) -> None:
        self.dynamics = Dynamics.of(self.mdp, sampler_of(self.mdp, self.reward_noise))
        self.shown_masks = None if self.mdp.action_mask is None else self.mdp.action_mask.view(np.int8)
        self._dynamics, self._observe, self._frames = for_python(self.dynamics), self.observer.single(), None
        self._n_actions, self._uniforms = self.mdp.n_actions, self.dynamics.sampler.uniforms


def sampler_of(mdp: MDP, reward_noise: str | None) -> Sampler:
    """The model's sampler, with the noise on its rewards."""
    if checks.choice("reward_noise", reward_noise, [None, "bernoulli"]) is None:
        return mdp.sampler
    low, high = mdp.reward_range
    if low < 0 or high > 1:
        raise ValueError(f'reward_noise="bernoulli" needs rewards from 0 to 1, but these run from {low:g} to {high:g}')
    return BernoulliSampler(mdp.sampler.uniforms + 1, mdp.sampler)


def start_state(mdp: MDP, options: Any, known: Collection[str] = ("state",)) -> int:
    """The state that reset's `options` ask for, or -1."""
    if not isinstance(options, dict):
        raise TypeError(f"reset's options must be a dict, got {options!r}")
    for name in options:
        if name not in known:
            hint = "wrap the env in ResetAnywhere" if name == "action" else checks.suggestion(name, known)
            raise ValueError(f"unknown reset option {name!r}: {hint}")
    if "state" not in options:
        return -1
    state = checks.integer("the start state", options["state"], 0, mdp.n_states - 1)
    if mdp.terminal[state]:
        raise ValueError(f"an episode cannot start at state {state}, which is terminal")
    return state
