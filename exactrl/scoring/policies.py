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
from exactrl.scoring.tables import on_model
from exactrl.scoring.transfer import require_same_observations
from exactrl.scoring.views import View, common_view, views_of


def policy_table(agent: Any, env: Any, deterministic: bool = False, check: bool = True) -> Floats:
    """Return the probability of each action in each state, as `agent` would act on `env`.

    The table has the shape `(n_states, n_actions)`, and is ready for `evaluate`. The probability of an unavailable
    action is moved to the action that the env executes in its place.

    Args:
        agent: One of our agents, or a model of Stable-Baselines3 or sb3-contrib. Or a function from a batch of
            observations to action probabilities, or an object with such a method named `action_probabilities`. A
            function with a parameter `action_masks` also gets the env's masks.
        env: One of our envs or a vector of them, inside the wrappers that the agent learnt under. It is not stepped,
            and the statistics of a normaliser do not change. It may also be an env with a toy-text table, such as
            FrozenLake. The rows are then the states of `MDP.from_gymnasium(env)`.
        deterministic: Whether to take the likeliest action, as `predict(deterministic=True)` does. In a tie that is
            the first. Otherwise the table of a Q-learner includes its exploration.
        check: Whether to refuse an agent that seems to have learnt on other observations. Pass False to score a
            transfer on purpose.

    Raises:
        ValueError: The agent or a wrapper has memory, so that no table describes it, or the check fails.
    """
    view = common_view([on_model(view) for view in views_of(env)]).given_to(agent)
    deterministic = checks.flag("deterministic", deterministic)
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
