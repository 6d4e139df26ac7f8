"""How far a critic is from the values of a policy."""

import functools
import math
from typing import Any

import numpy as np

from exactrl import checks, exact
from exactrl.agents import Agent
from exactrl.arrays import Floats
from exactrl.exact.policies import read_policy
from exactrl.scoring import networks
from exactrl.scoring.errors import Unscorable
from exactrl.scoring.functions import tabulated
from exactrl.scoring.policies import choices, executed_policy, require_fitting_spaces
from exactrl.scoring.transfer import own_views, require_same_observations
from exactrl.scoring.views import View, view_of


def critic_error(critic: Any, policy: Any, env: Any, check: bool = True) -> float:
    """Return the root mean square difference between a critic and the exact values of a policy.

    Each state is weighted by how often the policy visits it, because those are the samples that a critic learns from.

    Args:
        critic: A function from a batch of n observations to state values, of shape `(n,)` or `(n, 1)`, or to action
            values, of shape `(n, n_actions)`. Or one of our agents with a `critic_value`, such as `CompiledPPO`. Or an
            actor-critic, DQN or QRDQN of Stable-Baselines3 or sb3-contrib. QRDQN's values are the means of its
            quantiles.
        policy: A policy table, or any agent that `policy_table` takes.
        env: The env, as for `policy_table`.
        check: Whether to refuse a critic that seems to have learnt on other observations, on other rewards or with
            another gamma. Such a critic estimates other values than the model's.

    Raises:
        ValueError: The check fails, or the policy's value is not finite.
    """
    shown = view_of(env)
    view = shown.given_to(critic)
    if reason := networks.obstacle(critic):
        raise Unscorable(f"cannot read the values: {reason}")
    if not (callable(critic) or has_own_critic(critic) or networks.has_critic(critic)):
        raise TypeError(
            f"cannot read the values of a {type(critic).__name__}: pass a function from a batch of observations to "
            "state values or action values"
        )
    if checks.flag("check", check):
        require_same_observations(critic, view)
        if reason := other_values(critic, view):
            raise Unscorable(f"{reason}. With check=False it is compared with the model's values all the same")
    mdp = view.base.mdp
    if isinstance(policy, np.ndarray | list | tuple):
        chosen = read_policy(mdp, policy)
    else:
        if check:
            require_same_observations(policy, shown.given_to(policy))
        chosen = choices(policy, shown.given_to(policy))
    table = executed_policy(mdp, chosen)
    if not math.isfinite((values := exact.evaluate(mdp, table)).value):
        raise ValueError("the policy may never end, and is worth -inf, so a critic of it has no finite error")
    return error_of(critic, view, table, values, chosen if mdp.masked else None)


def has_own_critic(agent: Any) -> bool:
    """Whether it is one of our agents, and its algorithm estimates state values."""
    return isinstance(agent, Agent) and hasattr(agent.algorithm, "critic_value")


def other_values(critic: Any, view: View) -> str:
    """Why `critic` estimates other values than the model's, if it does."""
    views, gamma = [view], view.base.mdp.gamma
    if networks.has_critic(critic) or has_own_critic(critic):
        if getattr(critic, "gamma", gamma) != gamma:
            return f"the critic has gamma={critic.gamma}, and the model's values are those of gamma={gamma}"
        views += own_views(critic, view)
    changed = any(candidate.changes_rewards for candidate in views)
    return "a wrapper changes the rewards, so the critic's values are not the model's" if changed else ""


def error_of(critic: Any, view: View, table: Floats, values: exact.Evaluation, chosen: Floats | None = None) -> float:
    """The error over what the policy visits, which is what a critic learns from. Elsewhere values may be undefined.

    Action values are those of the actions `chosen`, where the env executes others in their place.
    """
    mdp = view.base.mdp
    if networks.has_critic(critic):
        require_fitting_spaces(critic, view)
        estimates = view.over_states(functools.partial(networks.critic_values, critic))
    elif has_own_critic(critic):
        estimates = view.over_states(critic.critic_values) if view.layers else critic.state_values(view.base)
    else:
        estimates = tabulated(critic, view, "values", [(), (1,), (mdp.n_actions,)])
    weights, truth = exact.visitation(mdp, table), values.V
    if estimates.shape == table.shape:
        weights = weights[:, None] * (table if chosen is None else chosen)
        truth = np.take_along_axis(values.Q, mdp.executed, axis=1)
    visited = weights > 0
    return math.sqrt(weights[visited] @ (estimates.reshape(truth.shape)[visited] - truth[visited]) ** 2)
