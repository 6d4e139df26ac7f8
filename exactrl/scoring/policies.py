"""Any agent's policy, as a table over the states of one of our envs."""

from typing import Any

import gymnasium as gym
import numpy as np

from exactrl import checks
from exactrl.agents import Agent
from exactrl.arrays import Floats
from exactrl.exact.policies import read_policy
from exactrl.mdp import MDP
from exactrl.scoring import masks, networks
from exactrl.scoring.errors import Unscorable
from exactrl.scoring.functions import tabulated
from exactrl.scoring.transfer import require_same_observations
from exactrl.scoring.views import View, view_of


def policy_table(agent: Any, env: Any, deterministic: bool = False, check: bool = True) -> Floats:
    """What `agent` does when it is run on `env`: `(n_states, n_actions)` probabilities, ready for `evaluate`.

    The probability of an unavailable action goes to the one that the env executes in its place. MaskablePPO acts under
    the env's `action_masks()`, and so does a function that has a parameter of that name.

    Args:
        agent: One of ours; a model of Stable-Baselines3 or sb3-contrib that has no memory; a function from a batch of
            observations to action probabilities, as an array or a tensor; or an object with such a method, named
            `action_probabilities`.
        env: One of our envs, or a vector of them, inside any wrappers that are functions of the observation. It is
            not stepped, and a normaliser's statistics do not move.
        deterministic: Take the first of the likeliest actions, as `predict(deterministic=True)` does. Otherwise
            a Q-learner's policy includes its exploration, and is uniform before `learning_starts`.
        check: Refuse an agent that shows signs of having learnt on other observations. False scores a transfer.
    """
    view, deterministic = view_of(env).given_to(agent), checks.flag("deterministic", deterministic)
    if checks.flag("check", check):
        require_same_observations(agent, view)
    mdp, chosen = view.base.mdp, choices(agent, view, deterministic)
    table = executed_policy(mdp, chosen)  # for its checks, too
    if deterministic:
        return masks.executed(mdp, (chosen.argmax(axis=1)[:, None] == np.arange(mdp.n_actions)).astype(np.float64))
    return table


def probabilities(agent: Any, view: View) -> Floats:
    """The checked table of the actions that the env executes for `agent`."""
    return executed_policy(view.base.mdp, choices(agent, view))


def executed_policy(mdp: MDP, chosen: Floats) -> Floats:
    """The checked table of the actions that are executed, from that of the `choices`."""
    return read_policy(mdp, masks.executed(mdp, chosen))


def choices(agent: Any, view: View, deterministic: bool = False) -> Floats:
    """The chances of the actions that `agent` asks for. `deterministic` only keeps a Q-learner from exploring."""
    if isinstance(agent, Agent) and not (view.layers or view.masker):
        return agent.state_policy(view.base)
    if networks.is_readable(agent):
        return np.exp(_network_logarithms(agent, view, deterministic))
    if reason := networks.obstacle(agent):
        raise Unscorable(f"cannot read the policy: {reason}")
    function = getattr(agent, "action_probabilities", agent)
    if not callable(function):
        raise TypeError(
            f"cannot read the policy of a {type(agent).__name__}: pass a function from a batch of observations to "
            "action probabilities"
        )
    shapes = [(view.base.mdp.n_actions,)]
    return tabulated(masks.under_masks(function, agent, view), view, "action probabilities", shapes)


def logarithms(agent: Any, view: View, table: Floats) -> Floats:
    """The logarithm of the agent's `table`, from its logits if it has any: it stays finite where they underflow."""
    if isinstance(agent, Agent) and (view.layers or view.masker):
        chosen = view.over_states(masks.under_masks(agent.log_probabilities, agent, view))
    elif isinstance(agent, Agent):
        chosen = agent.state_logits(view.base)
    elif networks.is_readable(agent):
        chosen = _network_logarithms(agent, view, False)
    else:
        with np.errstate(divide="ignore"):
            return np.log(table)
    return masks.executed(view.base.mdp, chosen, logarithms=True)


def require_fitting_spaces(agent: Any, view: View) -> None:
    """Refuse a network that cannot take the view's observations, or that has other actions."""
    theirs, actions = agent.observation_space, view.base.action_space
    if not _fits(theirs, view.space) or agent.action_space != actions:
        raise Unscorable(
            f"the agent maps {theirs} to {agent.action_space}, but this env has {view.space} and {actions}"
        )


def _fits(theirs: gym.Space[Any], ours: gym.Space[Any]) -> bool:
    if isinstance(theirs, gym.spaces.Dict) and isinstance(ours, gym.spaces.Dict):
        return set(theirs) == set(ours) and all(_fits(theirs[key], ours[key]) for key in theirs)
    return theirs.shape == ours.shape if isinstance(theirs, gym.spaces.Box) else theirs == ours


def _network_logarithms(agent: Any, view: View, deterministic: bool) -> Floats:
    require_fitting_spaces(agent, view)
    table = view.over_states(lambda batch: networks.log_probabilities(agent, batch, deterministic))
    return masks.masked_logarithms(table, masks.shown_masks(view)) if networks.is_maskable(agent) else table
