"""How far an agent has come. It outlives an env, and is stored with the agent."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any

from exactrl.envs.dynamics import NO_LIMIT
from exactrl.envs.uniforms import Uniforms, side_generator
from exactrl.rollouts.copies import unbegun

UNDRAWN = -1

_ACTIONS_STREAM, _ALGORITHM_STREAM = 10, 11
_COUNTS = ("steps", "episodes", "reset_episodes", "updates")


@dataclass(slots=True)
class Cursor:
    """Where the agent stands, and the action that it takes there if that is forced or has been drawn already."""

    state: int = 0
    action: int = UNDRAWN
    time: int = 0
    forced: bool = False
    chosen_start: bool = False
    over: bool = True

    def begin(self, state: int, forced_action: int, chosen_start: bool) -> None:
        """Stand at the start of an episode."""
        self.state, self.action, self.time = state, forced_action, 0
        self.forced, self.chosen_start, self.over = forced_action != UNDRAWN, chosen_start, False


class Progress:
    """The counts, the episodes under way, and the random streams of the actions and of the algorithm."""

    def __init__(self, seed: int | None, n_envs: int) -> None:
        self.seed = seed
        self.steps = self.episodes = self.reset_episodes = self.updates = 0
        self.episode_limit = NO_LIMIT  # the count of episodes at which the present call of `learn` stops
        self.n_envs, self.cursor, self.waiting = n_envs, Cursor(), unbegun(n_envs)
        self.actions = Uniforms(side_generator(seed, _ACTIONS_STREAM))
        self.rng = side_generator(seed, _ALGORITHM_STREAM)
        self.env_streams: dict[str, Any] | None = None  # from a file, until a collector hands them to its env

    def content(self) -> dict[str, Any]:
        """Everything, for storage."""
        return {
            "seed": self.seed,
            "clock": {name: getattr(self, name) for name in _COUNTS},
            "actions": self.actions.snapshot(),
            "rng": self.rng.bit_generator.state,
            "episode": dataclasses.asdict(self.cursor),
            "waiting": self.waiting,
            "env_streams": self.env_streams,
        }

    def restore(self, content: dict[str, Any]) -> None:
        """Take over what `content` gave. The algorithm's generator stays the same object."""
        vars(self).update({name: content["clock"][name] for name in _COUNTS})
        self.actions, self.rng.bit_generator.state = Uniforms.restored(content["actions"]), content["rng"]
        self.cursor, self.env_streams = Cursor(**content["episode"]), content["env_streams"]
        self.waiting = content.get("waiting")
