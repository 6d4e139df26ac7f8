"""The half of an agent that answers questions about its policy and its critic."""

from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from exactrl.agents.policies import Policy, Table, sample
from exactrl.arrays import Bools, Floats
from exactrl.rollouts import Problem
from exactrl.rollouts.masks import read_masks
from exactrl.rollouts.numbering import ByState
from exactrl.wrappers.model import base_env


class Acting:
    """None of these methods needs an env to learn on, or changes what the agent will learn."""

    problem: Problem
    _numbering: ByState
    _policy: Policy
    _predictions: np.random.Generator

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[NDArray[np.int64], Any]:
        """Choose actions, as the `predict` of Stable-Baselines3 does. Learning does not use the same random stream.

        Args:
            observation: One observation, or a batch of them.
            state: What the last call returned. An agent whose policy depends on the time step counts steps in it.
            episode_start: Where it is true, that count starts again from 0.
            deterministic: Take the most likely action, and do not sample.
            action_masks: As for `action_probabilities`.

        Returns:
            The actions, and the `state` to pass to the next call.
        """
        batch, single = self._numbering.batch(observation)
        step = None
        if self.counts_steps and self.problem.horizon:
            step = np.zeros(len(batch), int) if state is None else np.asarray(state)
            step = step if episode_start is None else np.where(episode_start, 0, step)
            state, step = step + 1, np.minimum(step, self.problem.horizon - 1)
        masks = self._masks(action_masks, len(batch), single)
        probabilities = self._policy.at_observations(batch, step, "probabilities", masks)
        actions = probabilities.argmax(axis=1) if deterministic else sample(probabilities, self._predictions)
        actions += self._numbering.first_action
        return actions.reshape(()) if single else actions, state

    def action_probabilities(self, observations: Any, step: Any = None, action_masks: Any = None) -> Floats:
        """The policy at one observation, with shape `(A,)`, or at a batch of them, with shape `(n, A)`.

        Args:
            observations: One observation, or a batch of them.
            step: The number of steps since the episode began. It is needed only if `counts_steps` is true.
            action_masks: Booleans with the shape of the result. Only the actions at which they are true are allowed.
        """
        return self._at_observations(observations, step, "probabilities", action_masks)

    def log_probabilities(self, observations: Any, step: Any = None, action_masks: Any = None) -> Floats:
        """The logarithm of `action_probabilities`. For a softmax policy it stays finite where those underflow."""
        return self._at_observations(observations, step, "logarithms", action_masks)

    def critic_values(self, observations: Any, step: Any = None) -> Floats:
        """The critic's estimate of the value at one observation, or at a batch of them.

        Raises:
            TypeError: The algorithm has no `critic_value` method.
        """
        return self._at_observations(observations, step, "values", None).T[0]

    def state_policy(self, env: gym.Env[Any, Any]) -> Floats:
        """The policy in every state of one of our envs, with shape `(n_states, n_actions)`.

        `exactrl.policy_table` calls this, and also checks that the agent has learnt on the same observations.
        """
        return self._policy.at_states(env)

    def state_logits(self, env: gym.Env[Any, Any]) -> Floats:
        """The logarithm of `state_policy`. For a softmax policy it stays finite where the probabilities underflow."""
        return self._policy.at_states(env, "logarithms")

    def state_values(self, env: gym.Env[Any, Any]) -> Floats:
        """The critic's estimate of the value of every state of one of our envs, with shape `(n_states,)`."""
        return self._policy.at_states(env, "values")[:, 0]

    def state_masks(self, env: gym.Env[Any, Any]) -> Bools | None:
        """The action masks that the agent obeys in every state of one of our envs, or None if it obeys none."""
        return self._policy.masks_on(base_env(env))

    @property
    def counts_steps(self) -> bool:
        """Whether the policy depends on the time step, as that of an episodic agent does on an env without levels."""
        return bool(self._numbering.stride)

    def _at_observations(self, observations: Any, step: Any, what: Table, action_masks: Any) -> Floats:
        batch, single = self._numbering.batch(observations)
        masks = self._masks(action_masks, len(batch), single)
        return self._policy.at_observations(batch, step, what, masks)[0 if single else ...]

    def _masks(self, given: Any, count: int, single: bool) -> Bools | None:
        if given is None:
            return None
        shape = (count, self.problem.n_actions)
        masks = read_masks("action_masks", given, shape[1:] if single else shape).reshape(shape)
        if not masks.any(axis=1).all():
            raise ValueError("action_masks must allow at least one action for each observation")
        return masks
