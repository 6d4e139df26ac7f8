"""The masks that an agent acts under, and what an env makes of an action that is unavailable."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from exactrl.agents import Agent
from exactrl.arrays import Bools, Floats
from exactrl.mdp import MDP
from exactrl.rollouts.masks import as_executed
from exactrl.scoring.batches import as_rows
from exactrl.scoring.errors import Unscorable
from exactrl.scoring.views import View


def shown_masks(view: View) -> Bools:
    """What `action_masks()` gives in each state, from the env or from a wrapper that has that method."""
    mdp = view.base.mdp
    if view.masker is not None and view.shows_masks:
        states = np.flatnonzero(~mdp.ends)
        masks = _asked(view.masker, states)
        if not np.array_equal(masks, _asked(view.masker, states[::-1])):
            name = type(view.masker).__name__
            raise Unscorable(f"the action masks of {name} have memory or noise, so a state has no one mask")
        return masks
    return mdp.action_mask if mdp.action_mask is not None and view.shows_masks else np.ones(mdp.rewards.shape, bool)


def under_masks(function: Callable[..., Any], agent: Any, view: View) -> Callable[..., Any]:
    """`function` for one pass over the states in order. If it names `action_masks`, it gets those of each batch."""
    try:
        wants_masks = "action_masks" in inspect.signature(getattr(function, "forward", function)).parameters
    except ValueError:  # a built-in may have no signature
        wants_masks = False
    if not wants_masks:
        return function
    masks, done = _heeded(agent, view), 0

    @functools.wraps(function, updated=())
    def masked(observations: Any) -> Any:
        nonlocal done
        first, done = done, done + len(as_rows(observations))
        return function(observations, action_masks=None if masks is None else masks[first:done].copy())

    return masked


def masked_logarithms(logarithms: Floats, masks: Bools) -> Floats:
    """Log-probabilities, given that the action is in the mask. As in MaskablePPO, an empty mask makes all alike."""
    from scipy.special import log_softmax

    others = np.where(masks.any(axis=1, keepdims=True), -np.inf, 0.0)
    return log_softmax(np.where(masks, logarithms, others), axis=1)


def executed(mdp: MDP, choices: Floats, *, logarithms: bool = False) -> Floats:
    """The chances of the actions that are executed, from those of the actions that are chosen."""
    if not mdp.masked:
        return choices
    table = as_executed(choices, mdp.available, logarithms=logarithms)
    return table if logarithms else np.where(choices < 0, choices, table)  # a sum must not hide it from the checks


def _heeded(agent: Any, view: View) -> Bools | None:
    """Our agents are bound by a wrapper's masks, and not by a model's advice."""
    if isinstance(agent, Agent) and not (view.masker is not None and agent.problem.masked):
        return agent.state_masks(view.base)
    return shown_masks(view)


def _asked(masker: Any, states: Any) -> Bools:
    """The env stands in each of `states` for a moment, and is then put back."""
    base = masker.unwrapped
    masks, current = np.ones(base.mdp.rewards.shape, bool), base.episode.state
    try:
        for state in states.tolist():
            base.episode.state = state
            masks[state] = masker.action_masks()
    except Exception as error:
        raise Unscorable(f"{type(masker).__name__} gives no action mask in state {state} ({error!r})") from error
    finally:
        base.episode.state = current
    return masks
