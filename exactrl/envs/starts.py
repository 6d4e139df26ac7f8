"""The draw of a random start, which the wrapper, the vector env and the compiled collector share."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from exactrl import checks
from exactrl.arrays import Floats, Ints, frozen
from exactrl.envs.uniforms import side_generator
from exactrl.jit import helper
from exactrl.mdp import MDP

START_UNIFORMS = 2
DEFAULT_PROBABILITY = 0.1


def starts_generator(seed: int | None) -> np.random.Generator:
    """The source of the random starts of an env that was reset with `seed`."""
    return side_generator(seed, purpose=0)


class RandomStarts(NamedTuple):
    """With `probability`, one of `states`, and one of its available actions if `force_action`.

    Row i of `choices` holds the number of those in `states[i]`, and then the actions. It is None or empty if every
    state has all `n_actions`.
    """

    probability: float
    force_action: bool
    states: Ints
    n_actions: int
    choices: Ints | None = None

    @classmethod
    def of(cls, mdp: MDP, probability: float, force_action: bool = True) -> RandomStarts:
        """Starts that are uniform over the states of `mdp` that are no ends, or the non-terminal ones if all are."""
        probability = checks.number("probability", probability, 0, 1)
        states = frozen(np.flatnonzero(~(mdp.terminal if mdp.ends.all() else mdp.ends)))
        starts = cls(probability, checks.flag("force_action", force_action), states, mdp.n_actions)
        if not (mdp.masked and probability and force_action):
            return starts
        available = mdp.available[states]
        choices = np.column_stack([available.sum(axis=1), np.argsort(~available, axis=1, kind="stable")])
        return starts._replace(choices=frozen(np.ascontiguousarray(choices, np.int32)))

    @helper
    def choose(self, noise: Floats, at: int) -> tuple[int, int]:
        """A state and a first action, each -1 if it is left alone. Reads `START_UNIFORMS` from `noise[at:]`."""
        if noise[at] >= self.probability:
            return -1, -1
        place, action = _pair(self.choices, len(self.states), self.n_actions, noise[at + 1])
        return self.states[place], action if self.force_action else -1


@helper
def _pair(choices: Ints | None, n_states: int, n_actions: int, uniform: float) -> tuple[int, int]:
    if choices is not None and len(choices):
        spot = uniform * n_states  # its whole part and its fraction are independent uniforms
        place = int(spot)
        return place, choices[place, 1 + int((spot - place) * choices[place, 0])]
    pair = int(uniform * (n_states * n_actions))
    return pair // n_actions, pair % n_actions
