"""What an agent is shown at each step: the observation and the mask."""

import copy
import sys
from collections.abc import Hashable
from typing import Any

import gymnasium as gym
import numpy as np

from exactrl.mdp.readers.exploration.layers import Layers
from exactrl.mdp.readers.exploration.refusals import ExplorationError
from exactrl.mdp.spaces import key_function


class ObservationReader:
    """Numbers the observations as they are first seen.

    Attributes:
        observations: A copy of each.
        size: Roughly the bytes that they take.
    """

    def __init__(self, env: gym.Env[Any, Any], layers: Layers) -> None:
        actions, self.space = env.action_space, env.observation_space
        if not isinstance(actions, gym.spaces.Discrete):
            raise ExplorationError(f"its actions must be Discrete, got {actions}. Wrap it so that they are")
        self.n_actions, self.first_action = int(actions.n), int(actions.start)
        self._layers, self._key = layers, key_function(self.space)
        self._numbers: dict[Hashable, int] = {}
        self._masks: dict[Hashable, bytes] = {}
        self.observations: list[Any] = []
        self.size = 0

    def number(self, observation: Any) -> int:
        """The number of an observation."""
        try:
            key = self._key(observation)
        except (LookupError, TypeError, ValueError) as error:
            raise ExplorationError(f"an observation does not fit its space, {self.space}: {error}") from error
        number = self._numbers.get(key)
        if number is None:
            number = self._numbers[key] = len(self.observations)
            self.observations.append(copy.deepcopy(observation))
            self.size += 2 * _size(key) + 200
        return number

    def mask(self, info: dict[str, Any]) -> bytes | None:
        """The mask, as a byte for each action, or None if the env gives none."""
        layers = self._layers
        given = info.get("action_mask") if layers.masks is None else layers.masks()
        if given is None or (layers.advises and layers.renumbering):
            return None
        given = np.asarray(given)
        if (mask := self._masks.get(key := (given.dtype, given.tobytes()))) is None:
            if layers.renumbering:
                raise ExplorationError(
                    f"{layers.renumbering} changes the actions, so the mask inside it may not fit them. Give that "
                    "wrapper a method action_masks"
                )
            if given.shape != (self.n_actions,) or not np.isin(given, (0, 1)).all():
                raise ExplorationError(f"a mask must be {self.n_actions} zeros and ones, got {given!r}")
            mask = self._masks[key] = given.astype(bool).tobytes()
        return mask

    def allowed(self, mask: bytes | None) -> range | list[int]:
        """The actions that can be taken under a mask."""
        if mask is None or self._layers.advises:
            return range(self.n_actions)
        if not any(mask):
            raise ExplorationError("a mask allows no action, but the episode has not terminated")
        return [action for action, allowed in enumerate(mask) if allowed]


def _size(key: Any) -> int:
    return sum(map(_size, key)) if isinstance(key, tuple) else sys.getsizeof(key)
