"""Common mistakes in a study's agents, and what to say about them."""

import contextlib
import re
from typing import Any

import gymnasium as gym
import numpy as np

from exactrl.agents import Agent
from exactrl.mdp.wrapping import wrappers_of
from exactrl.scoring.views import view_of
from exactrl.wrappers import RandomStart, ResetAnywhere

# What Python and NumPy say when a vector is taken for a state's number.
_EXPECTED_A_NUMBER = re.compile(
    r"object has no attribute 'n'|\bDiscrete\b|unhashable type: '(numpy\.ndarray|dict)'|arrays used as indices"
    r"|only integer scalar arrays|arrays can be converted to Python scalars|are valid indices"
)
_ASK_FOR_INDICES = (
    'Its observations are no state numbers here. A tabular agent needs "observation": "index" in its entry, as in '
    '{"name": MyAgent, "observation": "index"}, or the flag --set MyAgent.observation=index'
)


def index_hint(error: BaseException, env: Any) -> str:
    """The remedy if `error` suggests that an agent took the observations of `env` for state numbers, or else ""."""
    has_numbers = isinstance(env.observation_space, gym.spaces.Discrete)
    return _ASK_FOR_INDICES if not has_numbers and _EXPECTED_A_NUMBER.search(str(error)) else ""


def require_batches(agent: Any, env: Any) -> None:
    """Refuse an `action_probabilities` that answers for one observation, but not for a batch.

    Any other failure is left to the runs, since the agent may wrap the env, or get ready only in `learn`.
    """
    if (function := getattr(agent, "action_probabilities", None)) is None:
        return
    batch = None
    with contextlib.suppress(ValueError):  # a wrapper may hide what the agent sees
        view = view_of(env)
        batch = view.shown(view.base.observer.observe(np.arange(2) % view.base.mdp.n_states))
    if not isinstance(batch, np.ndarray):
        return
    row = (view.base.mdp.n_actions,)
    if _shape_of(function, batch) != (2, *row) and _shape_of(function, batch[0]) == row:
        raise ValueError(
            "its action_probabilities takes one observation, but is given a batch. It must return a row for each, "
            "as np.array([self.probabilities(one) for one in observations]) does"
        )


def require_granted_starts(agent: Any) -> None:
    """A user's algorithm need not check for itself that it may choose starts."""
    if isinstance(agent, Agent) and not agent.problem.resets and agent.algorithm.choose_start()[0] >= 0:
        raise ValueError("it chooses where episodes start, which needs ResetAnywhere")


def with_remedy(reason: str, env: Any) -> str:
    """An agent's error names the wrapper that it lacks, but not how a study is given one."""
    for kind in (RandomStart, ResetAnywhere):
        name = kind.__name__
        if re.search(rf"\b{name}\b", reason) and not any(isinstance(layer, kind) for layer in wrappers_of(env)):
            return f'{reason}. In a study, add wrappers = ["{name}"] to the env\'s entry, or the flag --wrapper {name}'
    return reason


def _shape_of(function: Any, observations: Any) -> tuple[int, ...] | None:
    try:
        return tuple(np.shape(function(observations)))
    except Exception:
        return None
