"""Schulman, Wolski, Dhariwal, Radford and Klimov, "Proximal Policy Optimization Algorithms"."""

import math
from typing import Any, NamedTuple

import numpy as np

from exactrl import checks
from exactrl.agents import Problem, algorithm, kernel
from exactrl.agents.neural.actor_critic import ActorCritic
from exactrl.agents.neural.descent import Model, descend, evaluate
from exactrl.agents.neural.network import Vectors
from exactrl.agents.neural.optimisers import adam, settle
from exactrl.agents.neural.rollout import NONE, Steps, advantages_of, chosen_steps, normalise
from exactrl.agents.numerics import copy_to
from exactrl.arrays import Bools, Floats, Ints

_ROWS_AT_ONCE = 64  # they stay in the cache, and BLAS starts no threads for them


class Settings(NamedTuple):
    """Those that `train` needs beside the model's. A limit that is off is infinite."""

    gamma: float
    gae_lambda: float
    normalize_advantage: bool
    batch_size: int
    clip_range: float
    clip_range_vf: float
    target_kl: float


@algorithm(tabular=False, phased=True, check_bounds=False)
class CompiledPPO(ActorCritic):
    """The PPO of Stable-Baselines3, compiled, with the same arguments and defaults. It needs no torch.

    It runs on any env with `Discrete` actions and `Box` or `Discrete` observations.

    Args:
        learning_rate: Adam's step size. It is a number, and cannot be a schedule.
        n_steps: The number of steps that each copy of the env takes between updates.
        batch_size: The number of steps in a minibatch.
        n_epochs: The number of passes over a rollout.
        gamma: The discount. By default it is the model's, or 0.99 on an env without a model.
        gae_lambda: The lambda of generalised advantage estimation.
        clip_range: How far the probability ratio may move from 1 before it is clipped.
        clip_range_vf: How far a value may move in one update before it is clipped. By default there is no limit.
        normalize_advantage: Whether to standardise the advantages of each minibatch.
        ent_coef: The weight of the entropy bonus.
        vf_coef: The weight of the critic's loss.
        max_grad_norm: The norm at which the gradient is clipped.
        target_kl: An update stops early once its estimated KL divergence is above 1.5 times this.
        n_envs: The number of copies of the env, which take turns.
        policy: "MlpPolicy", or "linear" for no hidden layer.
        policy_kwargs: A dict that may hold `net_arch`, `activation_fn` and `ortho_init`.
        net_arch: The widths of the hidden layers, or a dict of those for "pi" and "vf". The default is `[64, 64]`.
        activation_fn: "tanh", which is the default, or "relu". Torch's class for either also works, and so does a name
            such as "torch.nn:ReLU".
    """

    def __init__(
        self,
        problem: Problem,
        rng: np.random.Generator,
        learning_rate: float = 3e-4,
        n_steps: int = 2048,
        batch_size: int = 64,
        n_epochs: int = 10,
        gamma: float | None = None,
        gae_lambda: float = 0.95,
        clip_range: float = 0.2,
        clip_range_vf: float | None = None,
        normalize_advantage: bool = True,
        ent_coef: float = 0.0,
        vf_coef: float = 0.5,
        max_grad_norm: float = 0.5,
        target_kl: float | None = None,
        n_envs: int = 1,
        policy: str = "MlpPolicy",
        policy_kwargs: dict[str, Any] | None = None,
        net_arch: list[int] | dict[str, list[int]] | None = None,
        activation_fn: Any = None,
    ) -> None:
        super().__init__(
            problem,
            rng,
            {"policy": policy, "policy_kwargs": policy_kwargs, "net_arch": net_arch, "activation_fn": activation_fn},
            n_steps=n_steps,
            n_envs=n_envs,
            learning_rate=learning_rate,
            gamma=gamma,
            gae_lambda=gae_lambda,
            normalize_advantage=normalize_advantage,
            ent_coef=ent_coef,
            vf_coef=vf_coef,
            max_grad_norm=max_grad_norm,
        )
        self.batch_size = checks.integer("batch_size", batch_size, 2 if normalize_advantage else 1)
        self.n_epochs, self.clip_range = checks.integer("n_epochs", n_epochs), checks.positive("clip_range", clip_range)
        self.clip_range_vf = math.inf if clip_range_vf is None else checks.positive("clip_range_vf", clip_range_vf)
        self.target_kl = math.inf if target_kl is None else checks.positive("target_kl", target_kl)
        checks.size("n_epochs passes over a rollout", self.n_epochs * len(self.rollout.steps))

    def update(self, rng: np.random.Generator) -> None:
        limits = float(self.clip_range), float(self.clip_range_vf), float(self.target_kl)
        settings = Settings(float(self.gamma), self.gae_lambda, self.normalize_advantage, self.batch_size, *limits)
        orders = shuffled(self.rollout.steps, rng.random((self.n_epochs, self.rollout.count)))
        model, rollout = self._model(adam(self.learning_rate)), self.rollout
        train(model, rollout.vectors(), rollout.masks, rollout.steps, orders, settings)


@kernel
def shuffled(steps: Steps, uniforms: Floats) -> Ints:
    """For each epoch, the steps to learn from in a random order."""
    chosen = chosen_steps(steps)
    orders = np.zeros((len(uniforms), len(chosen)), np.int64)
    for epoch in range(len(orders)):
        for place in range(len(chosen)):
            other = int(uniforms[epoch, place] * (place + 1))
            orders[epoch, place], orders[epoch, other] = orders[epoch, other], chosen[place]
    return orders


@kernel
def train(model: Model, vectors: Vectors, masks: Bools, steps: Steps, orders: Ints, settings: Settings) -> None:
    """The epochs of one update."""
    old_probabilities, old_values = _evaluate_all(model, vectors, masks)
    all_advantages = advantages_of(steps, old_values, settings.gamma, settings.gae_lambda)
    place_of, batches = np.full(len(old_values), NONE), -(-orders.shape[1] // settings.batch_size)
    for batch in range(len(orders) * batches):
        first = batch % batches * settings.batch_size
        samples = orders[batch // batches][first : first + settings.batch_size]
        rows, places = _distinct_rows(steps, samples, place_of)
        now, count = evaluate(model, vectors, masks, rows), len(samples)
        actions, gains, errors, kl = np.empty(count, np.int64), np.empty(count), np.empty(count), 0.0
        for at in range(count):
            actions[at], gains[at] = steps[samples[at]]["action"], all_advantages[samples[at]]
        if settings.normalize_advantage:
            normalise(gains)
        for at in range(count):
            row, place = steps[samples[at]]["row"], places[at]
            ratio = now.probabilities[place, actions[at]] / old_probabilities[row, actions[at]]
            is_clipped = (ratio - 1) * np.sign(gains[at]) > settings.clip_range
            gains[at] *= 0.0 if is_clipped else ratio
            moved = now.values[place] - old_values[row]
            errors[at] = 0.0 if abs(moved) > settings.clip_range_vf else moved - all_advantages[samples[at]]
            if settings.target_kl < math.inf:
                kl += (ratio - 1 - math.log(ratio)) / count
        if kl > 1.5 * settings.target_kl:
            break
        descend(model, vectors, now, places, actions, gains, errors)
    settle(model.actor, model.actor_optimiser, model.rule)
    settle(model.critic, model.critic_optimiser, model.rule)


def _evaluate_all(model: Model, vectors: Vectors, masks: Bools) -> tuple[Floats, Floats]:
    rows = np.arange(len(vectors.starts) - 1)
    probabilities, values = np.empty((len(rows), model.actor.sizes[-1])), np.empty(len(rows))
    for first in range(0, len(rows), _ROWS_AT_ONCE):
        part = evaluate(model, vectors, masks, rows[first : first + _ROWS_AT_ONCE])
        copy_to(probabilities[first:], part.probabilities)
        copy_to(values[first:], part.values)
    return probabilities, values


def _distinct_rows(steps: Steps, samples: Ints, place_of: Ints) -> tuple[Ints, Ints]:
    """The rows of these steps, and each step's place among them. `place_of` holds `NONE` before and after."""
    rows, places, count = np.empty(len(samples), np.int64), np.empty(len(samples), np.int64), 0
    for at in range(len(samples)):
        row = steps[samples[at]]["row"]
        if place_of[row] == NONE:
            place_of[row], rows[count], count = count, row, count + 1
        places[at] = place_of[row]
    for row in rows[:count]:
        place_of[row] = NONE
    return rows[:count], places
