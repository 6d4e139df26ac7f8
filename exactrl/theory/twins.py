"""The papers' algorithms with exact values in place of samples, through the agents' own update functions.

What separates an agent from its twin is sampling error, and what separates the twin from the optimum is optimisation
error. A twin is an endless iterator with an item for each phase, from the uniform policy on.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from exactrl import checks
from exactrl.agents.papers import actor_critic, direct_pg, npg
from exactrl.arrays import Floats
from exactrl.exact import Evaluation, evaluate, occupancy
from exactrl.exact.diagnostics.feature_blocks import as_table, blocks_of
from exactrl.exact.diagnostics.information import log_policy
from exactrl.jit import kernel
from exactrl.mdp import MDP
from exactrl.theory.bounds import require_every_action
from exactrl.theory.described import Described

Perturbation: TypeAlias = Callable[[Floats], ArrayLike]

# The agents' own updates, compiled to be called from Python.
actor_step = kernel(actor_critic.actor_step)
estimate_gradient, projected_step = kernel(direct_pg.estimate_gradient), kernel(direct_pg.projected_step)
estimate_advantage, natural_step = kernel(npg.estimate_advantage), kernel(npg.natural_step)


class Iterate(NamedTuple):
    """One phase of a twin.

    Attributes:
        policy: The action probabilities that the phase plays, with shape `(S, A)`.
        logits: Their logarithms, which stay exact where the probabilities underflow.
        values: The exact `value`, `V` and `Q` of that policy.
        estimate: The `(S, A)` array that the update is given, which is a Q, a gradient or an advantage.
    """

    policy: Floats
    logits: Floats
    values: Evaluation
    estimate: Floats

    def __repr__(self) -> str:
        return f"Iterate(a policy of shape {self.policy.shape}, with the value {self.values.value:.6g})"


def actor_critic_twin(
    mdp: MDP, actor_lr: float, *, features: ArrayLike | None = None, perturb: Perturbation | None = None
) -> Iterator[Iterate]:
    """Run `LinearActorCritic` without sampling error. It yields an `Iterate` for each phase, without end.

    The critic is the least-squares fit of the exact Q. In a linear MDP, that fit is Q itself.

    Args:
        mdp: A model in which every action is available.
        actor_lr: The paper's theta.
        features: The features of the states. By default they are the model's, or one-hot if it has none.
        perturb: Is called with the exact Q of each phase, and returns the Q to use. It lets you try out a critic's
            error.
    """
    actor_lr, blocks = checks.positive("actor_lr", actor_lr), blocks_of(require_every_action(mdp), features)
    live = mdp.available & ~mdp.terminal[:, None]
    fits = [(block, np.linalg.pinv(block.features * block.of(live)[:, None])) for block in blocks or ()]

    def at_states(weights: Floats) -> Floats:
        if blocks is None:
            return weights.T
        return as_table(mdp, blocks, (block.features @ row for block, row in zip(blocks, weights, strict=True)))

    def phases(weights: Floats) -> Iterator[Iterate]:
        while True:
            logits = log_policy(mdp, None, at_states(weights))
            values, q = _values(mdp, np.exp(logits), perturb)
            critic = np.ascontiguousarray(q.T if blocks is None else [fit @ block.of(q) for block, fit in fits])
            weights = actor_step(weights, critic, actor_lr)
            yield Iterate(np.exp(logits), logits, values, at_states(critic))

    shape = mdp.rewards.T.shape if blocks is None else (len(blocks), blocks[0].features.shape[1])
    return _twin("the actor-critic", phases(np.zeros(shape)))


def direct_pg_twin(
    mdp: MDP, lr: float, min_probability: float, *, perturb: Perturbation | None = None
) -> Iterator[Iterate]:
    """Run `DirectPG` on the exact gradient. It yields an `Iterate` for each phase, without end.

    Args:
        mdp: A model in which every action is available. Every episode starts from `mdp.initial`.
        lr: The paper's eta.
        min_probability: The paper's rho.
        perturb: As for `actor_critic_twin`.
    """
    require_every_action(mdp)
    lr, rho = checks.positive("lr", lr), checks.number("min_probability", min_probability, 0, 1 / mdp.n_actions)

    def phases(policy: Floats) -> Iterator[Iterate]:
        while True:
            values, q = _values(mdp, policy, perturb)
            gradient = estimate_gradient(occupancy(mdp, policy)[:, None] * policy * q, policy, 1)
            played, policy = policy, projected_step(policy, gradient, lr, rho)
            yield Iterate(played, log_policy(mdp, played, None), values, gradient)

    return _twin("DirectPG", phases(np.full(mdp.rewards.shape, 1 / mdp.n_actions)))


def npg_twin(mdp: MDP, lr: float, *, perturb: Perturbation | None = None) -> Iterator[Iterate]:
    """Run natural policy gradient on exact advantages. It yields an `Iterate` for each phase, without end.

    `RandomStartNPG` and `ResetNPG` differ only in their samples, so this is the twin of both.

    Args:
        mdp: A model with a horizon, in which every action is available.
        lr: The paper's eta.
        perturb: As for `actor_critic_twin`.
    """
    lr, horizon = checks.positive("lr", lr), require_every_action(mdp).horizon
    if horizon is None:
        raise ValueError("natural policy gradient needs a levelled model: use mdp.with_horizon(H)")

    def phases(parameters: Floats) -> Iterator[Iterate]:
        while True:
            logits = log_policy(mdp, None, parameters)
            values, q = _values(mdp, np.exp(logits), perturb)
            advantage = estimate_advantage(q, np.ones(q.shape), parameters)
            parameters = natural_step(parameters, advantage, lr, horizon)
            yield Iterate(np.exp(logits), logits, values, advantage)

    return _twin("natural policy gradient", phases(np.zeros(mdp.rewards.shape)))


def _twin(name: str, phases: Iterator[Iterate]) -> Iterator[Iterate]:
    return Described(phases, f"the twin of {name}: an endless iterator, with an Iterate for each phase")


def _values(mdp: MDP, policy: Floats, perturb: Perturbation | None) -> tuple[Evaluation, Floats]:
    """The exact values, and a fresh copy of the Q to update by."""
    values = evaluate(mdp, policy)
    q = np.nan_to_num(values.Q)  # it is undefined only where the policy never goes, and would never end
    if perturb is not None:
        q = checks.floats("what perturb returns", perturb(q))
    if q.shape != values.Q.shape or not np.isfinite(q).all():
        raise ValueError(f"perturb must return finite numbers of shape {values.Q.shape}")
    return values, np.array(q, order="C")
