"""The world that calls `env.step`, and so works on any env."""

import contextlib
import math
import numbers
from typing import Any

import numpy as np

from exactrl import checks
from exactrl.arrays import Bools
from exactrl.envs.uniforms import side_generator
from exactrl.jit import callback, write_back
from exactrl.rollouts.copies import further_copies
from exactrl.rollouts.masks import current_mask, has_model_masks, mask_giver
from exactrl.rollouts.numbering import ByArrival, ByState
from exactrl.rollouts.problem import Problem
from exactrl.rollouts.progress import UNDRAWN
from exactrl.rollouts.stack import Stack

_COPIES_STREAM = 13
_UNDECLARED = "a wrapper changes the {}, so that the env's masks no longer fit them: derive it from gymnasium.{}"


class SteppingWorld:
    """The compiled loop calls back to Python for each reset and step. Nothing that the env gives is trusted."""

    def __init__(self, stack: Stack, problem: Problem, numbering: ByState, n_envs: int) -> None:
        self._stack, self._problem, self._numbering = stack, problem, numbering
        self._features, self._has_any_vectors = problem.features, isinstance(numbering, ByArrival)
        self._first_action, self._tells_states, self._has_chosen = numbering.first_action, stack.tells_states, False
        self._envs, self._env, self._turn = [stack.env, *further_copies(stack, n_envs)], stack.env, 0
        self._seeds: dict[int, int | None] = {}  # for the next reset of each env
        self._givers = [mask_giver(env) for env in self._envs] if problem.masked and not stack.tells_states else []
        self._shown: dict[int, tuple[int, Bools]] = {}  # the latest state and mask of each env
        if self._has_any_vectors and 2 * n_envs + 2 > problem.n_states:  # each copy's latest must not be overwritten
            raise ValueError(f"n_envs can be at most {problem.n_states // 2 - 1} with observations of this size")

    def seed(self, seed: int | None) -> None:
        """Seed the next reset of each env."""
        others = side_generator(seed, _COPIES_STREAM).integers(2**63, size=len(self._envs) - 1).tolist()
        self._seeds = dict(enumerate([seed, *others]))

    @callback(returns=0)
    def switch(self, copy: int, state: int, time: int, chosen_start: bool) -> int:
        """Turn to another copy. Its state is -1 before its first episode."""
        if len(self._envs) > 1:
            self._turn, self._env = copy, self._envs[copy]
            if copy in self._shown:
                self._keep_mask(*self._shown[copy])
        elif state >= 0:
            self._stack.place(state, time, chosen_start)
        elif self._stack.regret is not None:
            self._stack.regret.ledger.resume(state, chosen_start)
        return 0

    def running(self, steps: int) -> contextlib.AbstractContextManager[None]:
        """Around each call of the loop."""
        return contextlib.nullcontext()

    def restart(self, state: int, action: int) -> tuple[int, int]:
        """Start at a chosen state, or where the env does if that is -1. Gives the state and the forced action."""
        state, action = self._reset(state, action)
        self._require_finite(state)
        return state, action

    def advance(self, action: int, algorithm: Any) -> tuple[int, float, int, bool, bool]:
        """Gives the executed action, the reward, the next state, `terminated` and `truncated`."""
        write_back(algorithm)  # the env's code may look at the agent, as a study's checkpoint does
        action, reward, state, terminated, truncated = self._step(action)
        if not math.isfinite(reward):
            raise ValueError("the env gave a reward that is not finite")
        self._require_finite(state)
        return action, reward, state, terminated, truncated

    def _require_finite(self, state: int) -> None:
        if self._has_any_vectors and not math.isfinite(self._features.squared_norm(state)):
            raise ValueError("the env gave an observation that is not finite in float32")

    @callback(returns=(0, 0))
    def _reset(self, state: int, action: int) -> tuple[int, int]:
        options, first = None, self._first_action
        if state >= 0:
            if not self._problem.resets:
                raise ValueError("this algorithm chooses where episodes start: wrap the env in exactrl.ResetAnywhere")
            options = {"state": int(state)} | ({} if action == UNDRAWN else {"action": int(action)})
            self._has_chosen = True
        observation, info = self._env.reset(seed=self._seeds.get(self._turn), options=options)
        self._seeds[self._turn], forced = None, info.get("forced_action", UNDRAWN)
        if forced != UNDRAWN:
            forced = checks.integer('info["forced_action"]', forced, first, first + self._problem.n_actions - 1) - first
        state = info["state"] if self._tells_states else self._numbering.read(observation)
        if self._givers:
            self._read_mask(state, False, False)
        return state, forced

    @callback(returns=(0, 0.0, 0, False, False))
    def _step(self, action: int) -> tuple[int, float, int, bool, bool]:
        observation, reward, terminated, truncated, info = self._env.step(action + self._first_action)
        if "action" in info:
            action = self._executed(action, info["action"])
        try:
            reward = float(reward)
        except (TypeError, ValueError) as error:
            raise ValueError("the env gave a reward that is not a single number") from error
        state = info["state"] if self._tells_states else self._numbering.read(observation)
        if self._givers:
            self._read_mask(state, terminated, truncated)
        return action, reward, state, bool(terminated), bool(truncated)

    def _read_mask(self, state: int, terminated: bool, truncated: bool) -> None:
        if terminated:
            return
        mask = current_mask(self._givers[self._turn])
        if mask.any():
            self._shown[self._turn] = state, mask
            self._keep_mask(state, mask)
        elif not truncated:
            raise ValueError("the env's action_masks() allow no action, but its episode has not ended")

    def _keep_mask(self, state: int, mask: Bools) -> None:
        available = self._problem.available
        if available[state].tobytes() != mask.tobytes():
            if not self._problem.learns_masks:
                raise ValueError(_UNDECLARED.format("observations", "ObservationWrapper"))
            available[state :: self._numbering.stride or len(available)] = mask  # at each step, if those are counted

    def _executed(self, passed: int, reported: Any) -> int:
        """The action to learn from, where the env has `reported` one."""
        if type(reported) is not int:
            reported = np.asarray(reported)[()]
            reported = int(reported) if isinstance(reported, numbers.Integral) else None
        if reported == passed + self._first_action:
            return passed
        stack = self._stack
        if self._givers and has_model_masks(self._givers[0]):  # it was given an available action, or a forced one
            raise ValueError(_UNDECLARED.format("actions", "ActionWrapper"))
        hides_masks = stack.base is not None and stack.base.mdp.masked and not stack.masked
        if stack.random_start is None and stack.reset_anywhere is None and not hides_masks:
            if reported is None or not 0 <= reported - self._first_action < self._problem.n_actions:
                raise ValueError('the env reported an info["action"] that is not one of its actions')
            if self._givers and not self._shown[self._turn][1][reported - self._first_action]:
                raise ValueError('the env reported an info["action"] that its action_masks() did not allow')
            return reported - self._first_action
        # Ours report what reached them, so a wrapper outside them has changed the action. That is part of the env.
        if self._problem.random_start or self._has_chosen:
            raise ValueError(
                "a wrapper changes actions outside RandomStart or ResetAnywhere, so a forced action is not one of the "
                "agent's own: build the change into the MDP instead"
            )
        return passed
