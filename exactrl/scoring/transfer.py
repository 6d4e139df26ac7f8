"""The signs that an agent learnt on other observations than those on which it is about to be scored."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from gymnasium import spaces

from exactrl.agents import Agent
from exactrl.envs.env import MDPEnv
from exactrl.scoring import networks
from exactrl.scoring.batches import as_rows
from exactrl.scoring.errors import Unscorable
from exactrl.scoring.images import ChannelsFirst
from exactrl.scoring.masks import shown_masks
from exactrl.scoring.views import REWARDING_NAMES, OutOfSight, View, is_env, is_vec_normalize, views_of

_DEPTH, _ITEMS = 4, 64  # how far an agent's attributes are searched for its env
_DRIFT = 0.25  # in standard deviations: how far a normaliser may have moved an observation since the agent saw it


def require_same_observations(agent: Any, view: View) -> None:
    """Refuse an agent that shows a sign of having learnt on other observations than `view` gives."""
    _check_numbered(agent, view)
    try:
        has_own_env = _check_own_env(agent, view)
        if isinstance(agent, Agent):
            _check_record(agent, view, has_own_env)
        elif networks.is_readable(agent):
            if not has_own_env and agent.observation_space != view.space:
                raise Unscorable(f"the agent learnt on {agent.observation_space}, and this env gives {view.space}")
            _check_last_observations(agent, view, has_own_env)
            if networks.is_maskable(agent) and has_own_env:
                _check_masks(agent, view)
    except Unscorable as error:
        raise Unscorable(
            f"{error}. Pass the env as the agent had it, with its wrappers, or check=False to score a transfer"
        ) from None
    _require_evidence(agent, view)


def own_views(agent: Any, stand_in: View) -> list[View]:
    """The views of the envs that `agent` holds, as far as they can be seen."""
    views = []
    for env in _envs_in(agent.env if isinstance(agent, Agent) or networks.is_sb3_model(agent) else agent, _DEPTH):
        with contextlib.suppress(OutOfSight):
            views += views_of(env, stand_in)
    return views


def _check_numbered(agent: Any, view: View) -> None:
    """The usual slip: the agent learnt on a toy-text env, whose model gives one-hot codes by default."""
    if isinstance(agent, Agent) and agent.counts_steps:
        return
    holder = agent.env if isinstance(agent, Agent) else agent if networks.is_readable(agent) else None
    theirs, mdp = getattr(holder, "observation_space", None), view.base.mdp
    is_numbered = isinstance(theirs, spaces.Discrete) and theirs.n == mdp.n_states and mdp.observed is None
    if is_numbered and isinstance(view.space, spaces.Box) and not view.layers:
        raise Unscorable(
            f"the agent learnt on {theirs}, and this env gives {view.space}. Pass the env as the agent had it, or "
            'make this one with observation="index", as in gym.make("ExactRL/MDP-v0", mdp=mdp, observation="index")'
        )


def _check_own_env(agent: Any, view: View) -> bool:
    """Whether the agent holds an env that is known to show what `view` does."""
    own = own_views(agent, view)
    # An agent that keeps the bare env beside the wrapped one learns on the second.
    most = max((len(candidate.layers) for candidate in own), default=0)
    own = [candidate for candidate in own if len(candidate.layers) == most]
    if isinstance(agent, Agent) and agent.counts_steps and not (most or view.layers):
        return False  # it is scored on the unrolled model, whose states are its pairs of step and observation
    for candidate in own:
        if type(candidate.base) is not MDPEnv:
            if not (candidate.layers or view.layers):
                return False
            if candidate.base.observation_space != view.base.observation_space:
                if view.base.mdp.observed is not None and candidate.space == view.space:
                    return False  # its wrappers may have been explored with the env: its last observation will tell
                continue
            candidate = dataclasses.replace(candidate, base=view.base)
        if candidate.agrees_with(view):
            return True
    if own:
        through = ", ".join(type(layer).__name__ for layer in own[0].layers)
        raise Unscorable(f"the agent's own env{through and f', inside {through},'} gives other observations than this")
    return False


def _envs_in(value: Any, depth: int) -> Iterator[Any]:
    """A function is not searched: it is how a caller says that the observations are taken care of."""
    if is_env(value):
        yield value
    elif depth and not isinstance(value, type | ModuleType | FunctionType | MethodType):
        parts: Any = getattr(value, "__dict__", {}).values()
        if isinstance(value, dict | list | tuple):
            parts = itertools.islice(value.values() if isinstance(value, dict) else value, _ITEMS)
        for part in parts:
            yield from _envs_in(part, depth - 1)


def _check_record(agent: Agent, view: View, has_own_env: bool) -> None:
    if missing := [name for name in agent.learnt_under if name not in view.names | REWARDING_NAMES]:
        raise Unscorable(f"the agent learnt under {', '.join(missing)}, which this env lacks")
    if view.layers and not (agent.learnt_under or has_own_env):
        raise Unscorable(f"the agent learnt without {type(view.layers[0]).__name__}")


def _check_masks(agent: Any, view: View) -> None:
    own = own_views(agent, view)[0]
    if type(own.base) is MDPEnv and (own.masker or view.masker):
        live = ~view.base.mdp.ends
        if not np.array_equal(shown_masks(own)[live], shown_masks(view)[live]):
            raise Unscorable("the agent's own env gives other action masks than this")


def _check_last_observations(agent: Any, view: View, has_own_env: bool) -> None:
    last, original = networks.last_observations(agent)
    if last is not None:
        # A live agent's normaliser is its own, however far it has moved since.
        if not (has_own_env and view.normalisers) and not _are_among(last, view):
            hint = "" if view.normalisers else ", as if it had learnt under VecNormalize or another wrapper"
            raise Unscorable(f"no state of this env has the last observation that the agent saw{hint}")
    elif original is not None:
        inner = tuple(layer for layer in view.layers if not is_vec_normalize(layer))
        if "VecNormalize" in view.names:  # the original is from inside it, and so was not transposed
            inner = tuple(layer for layer in inner if not isinstance(layer, ChannelsFirst))
        if not networks.is_q_learner(agent) and "VecNormalize" not in view.names and inner == view.layers:
            raise Unscorable("the agent learnt under VecNormalize, which this env lacks")
        if not _are_among(original, dataclasses.replace(view, layers=inner)):
            raise Unscorable("no state of this env has the last observation that the agent saw")
    if last is None and agent.num_timesteps and any(_is_unused(layer.obs_rms) for layer in view.normalisers):
        raise Unscorable("this env's normaliser has seen no observation, so it is not the one that the agent had")


def _require_evidence(agent: Any, view: View) -> None:
    """Loading onto an env drops the last observation, which is a Q-learner's only record of `VecNormalize`."""
    was_dropped = networks.is_q_learner(agent) and agent.num_timesteps and networks.last_observations(agent)[0] is None
    if was_dropped and "VecNormalize" not in view.names and isinstance(view.space, spaces.Box | spaces.Dict):
        name = type(agent).__name__
        raise Unscorable(
            f"this {name} was given a new env, which erased the only sign of whether it learnt under VecNormalize. "
            f"Load it without one, as {name}.load(path), or pass check=False if you know that it did not"
        )


def _is_unused(statistics: Any) -> bool:
    return all(part.count < 1 for part in (statistics.values() if isinstance(statistics, dict) else [statistics]))


def _are_among(batch: Any, view: View) -> bool:
    """Whether each observation in `batch` is that of some state."""
    wanted, slack = as_rows(batch), _DRIFT if view.normalisers else 1e-5

    def matches(observations: Any) -> Any:
        rows = as_rows(observations)
        if rows.shape[1] != wanted.shape[1]:
            return np.zeros((1, len(wanted)), bool)
        rtol = 0 if rows.dtype.kind in "iu" else slack
        return np.array([[np.isclose(rows, row, rtol, slack).all(axis=1).any() for row in wanted]])

    return bool(view.over_states(matches).any(axis=0).all())
