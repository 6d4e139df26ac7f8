"""An env's wrappers: those that only keep accounts are taken out while it is explored."""

import contextlib
from collections.abc import Callable
from typing import Any

import gymnasium as gym

from exactrl.mdp.readers.exploration.refusals import ExplorationError
from exactrl.mdp.readers.exploration.state.kinds import ABSENT
from exactrl.mdp.readers.toy_text import is_taxi
from exactrl.mdp.wrapping import is_harmless, time_limit_of, type_name, wrappers_of

ELAPSED = "_elapsed_steps"  # `TimeLimit`'s count

# With one of these, a wrapper passes `truncated` on without looking at it.
_PLAIN_STEPS = {kind.step for kind in (gym.Wrapper, gym.ActionWrapper, gym.ObservationWrapper, gym.RewardWrapper)}
_RECORDERS = ("RecordEpisodeStatistics", "Monitor")


class Layers:
    """What is left of an env and its wrappers. Closing `undo` puts the rest back.

    Attributes:
        kept: From the outermost in. The last is the env itself.
        limits: The time limits among them, which stay since a wrapper outside them might act on their truncation.
        time_limit: The least of all the time limits, or None.
        heeded_records: Whether a wrapper could read `info["episode"]` from one that was taken out.
        masks: The outermost `action_masks` method, or None.
        advises: Whether a mask is mere advice.
    """

    def __init__(self, env: gym.Env[Any, Any], undo: contextlib.ExitStack) -> None:
        wrappers: list[Any] = list(wrappers_of(env))
        self._undo, self.inner = undo, wrappers[-1].env if wrappers else env
        if type_name(self.inner) == "exactrl.envs.env.MDPEnv":
            raise ExplorationError("it is one of ours, so exactrl.model_of(env) gives its model")
        self.time_limit, self.heeded_records = time_limit_of(env), False
        self.kept: list[Any] = []
        for wrapper in wrappers:
            if type(wrapper) is gym.wrappers.Autoreset:
                raise ExplorationError("under Autoreset no episode ends. Pass the env inside it")
            if is_harmless(wrapper):
                is_heeded = any(type(it).step not in _PLAIN_STEPS or "step" in vars(it) for it in self.kept)
                if not (is_heeded and type(wrapper) is gym.wrappers.TimeLimit):
                    self.heeded_records |= is_heeded and type(wrapper).__name__ in _RECORDERS
                    continue
            self.kept.append(wrapper)
        self.kept.append(self.inner)
        for outer, inner in zip(self.kept, self.kept[1:], strict=False):
            self.replace(outer, "env", inner)
        if vars(self.inner).get("render_mode") == "human":
            self.replace(self.inner, "render_mode", None)

        self.limits = [it for it in self.kept if type(it) is gym.wrappers.TimeLimit]
        giver = next((it for it in self.kept if hasattr(it, "action_masks")), self.inner)
        self.masks: Callable[[], Any] | None = getattr(giver, "action_masks", None)
        self.advises = self.masks is None and is_taxi(self.inner)
        outside = self.kept[: self.kept.index(giver)]
        self.renumbering = next((type(it).__name__ for it in outside if isinstance(it, gym.ActionWrapper)), None)

    def replace(self, layer: Any, name: str, value: Any) -> None:
        """Set an attribute for the time being."""
        attributes = vars(layer)
        before = attributes.get(name, ABSENT)
        self._undo.callback(
            lambda: attributes.pop(name, None) if before is ABSENT else attributes.update({name: before})
        )
        attributes[name] = value

    def wind(self, *, to_the_end: bool = False) -> None:
        """Set the time limits that stay to the start of an episode, or to its last step."""
        for limit in self.limits:
            setattr(limit, ELAPSED, limit._max_episode_steps - 1 if to_the_end else 0)
