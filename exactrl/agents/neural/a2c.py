"""The synchronous form of A3C: Mnih and others, "Asynchronous Methods for Deep Reinforcement Learning"."""

from typing import Any

import numpy as np

from exactrl import checks
from exactrl.agents import Problem, algorithm, kernel
from exactrl.agents.neural.actor_critic import ActorCritic
from exactrl.agents.neural.descent import Model, descend, evaluate
from exactrl.agents.neural.network import Vectors
from exactrl.agents.neural.optimisers import adam, rms_prop, settle
from exactrl.agents.neural.rollout import Steps, advantages_of, chosen_steps, normalise
from exactrl.arrays import Bools


@algorithm(tabular=False, phased=True, check_bounds=False)
class CompiledA2C(ActorCritic):
    """The A2C of Stable-Baselines3, compiled, with the same arguments and defaults. It needs no torch.

    It runs on the same envs as `CompiledPPO`, which describes the arguments that the two share.

    Args:
        rms_prop_eps: The constant that RMSprop adds to its denominator.
        use_rms_prop: False uses Adam instead.
        normalize_advantage: Whether to standardise the advantages of each rollout.
    """

    def __init__(
        self,
        problem: Problem,
        rng: np.random.Generator,
        learning_rate: float = 7e-4,
        n_steps: int = 5,
        gamma: float | None = None,
        gae_lambda: float = 1.0,
        ent_coef: float = 0.0,
        vf_coef: float = 0.5,
        max_grad_norm: float = 0.5,
        rms_prop_eps: float = 1e-5,
        use_rms_prop: bool = True,
        normalize_advantage: bool = False,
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
        self.rms_prop_eps = checks.number("rms_prop_eps", rms_prop_eps, 1e-10)
        self.use_rms_prop = checks.flag("use_rms_prop", use_rms_prop)

    def update(self, rng: np.random.Generator) -> None:
        rule = rms_prop(self.learning_rate, self.rms_prop_eps) if self.use_rms_prop else adam(self.learning_rate)
        vectors, masks, steps = self.rollout.vectors(), self.rollout.masks, self.rollout.steps
        train(self._model(rule), vectors, masks, steps, float(self.gamma), self.gae_lambda, self.normalize_advantage)


@kernel
def train(
    model: Model, vectors: Vectors, masks: Bools, steps: Steps, gamma: float, gae_lambda: float, normalised: bool
) -> None:
    """One gradient step on the whole rollout."""
    samples, now = chosen_steps(steps), evaluate(model, vectors, masks, np.arange(len(vectors.starts) - 1))
    advantages, count = advantages_of(steps, now.values, gamma, gae_lambda), len(samples)
    rows, actions = np.empty(count, np.int64), np.empty(count, np.int64)
    gains, errors = np.empty(count), np.empty(count)
    for at, sample in enumerate(samples):
        rows[at], actions[at] = steps[sample]["row"], steps[sample]["action"]
        gains[at], errors[at] = advantages[sample], -advantages[sample]
    if normalised:
        normalise(gains)
    if count:
        descend(model, vectors, now, rows, actions, gains, errors)
        settle(model.actor, model.actor_optimiser, model.rule)
        settle(model.critic, model.critic_optimiser, model.rule)
