"""The one loop of acting and learning. A *world* gives it steps: the model's, or those of `env.step`."""

from typing import Any, NamedTuple

import numpy as np

from exactrl.arrays import Floats, Ints
from exactrl.envs.dynamics import NO_LIMIT
from exactrl.jit import apart, helper
from exactrl.rollouts.copies import pass_on, whose_turn
from exactrl.rollouts.masks import first_available
from exactrl.rollouts.policy_log import PolicyLog
from exactrl.rollouts.problem import Problem
from exactrl.rollouts.progress import UNDRAWN, Progress

_ROUNDING = 1e-6  # of a sum of probabilities


class Step(NamedTuple):
    """One step of experience, as `observe` receives it.

    If other code resets the env, an episode is dropped without a last step. The next step then has `time` 0.

    Attributes:
        state: The state in which the action was taken.
        action: The action that the policy drew. If the env replaced it, as `RandomStart` does, it is the env's action.
        reward: The reward.
        next_state: The state that the step led to, even if the episode ends there.
        next_action: With `next_action=True`, the policy's action in `next_state`, or -1 if the step `terminated`.
        terminated: Whether the task has ended, so that `next_state` is worth 0.
        truncated: Whether a time limit has cut the episode short, so that `next_state` keeps its value.
        last: Whether the episode is over for either reason.
        time: The number of earlier steps in this episode. After a random or chosen start it differs from the level.
        forced: Whether the action came with the start of the episode, and not from the policy.
        copy: Which of the `n_envs` copies of the env the step was taken in.
    """

    state: int
    action: int
    reward: float
    next_state: int
    next_action: int
    terminated: bool
    truncated: bool
    last: bool
    time: int
    forced: bool
    copy: int


class Actor:
    """What the loop keeps about the policy.

    Args:
        remembers: Whether a state's probabilities hold until the next update, so that a phase works them out once.
        looks_ahead: Whether the next action is drawn before `observe`.
        stride: What each step adds to the number of a state. If it is not 0, episodes are cut at the horizon.
    """

    def __init__(self, problem: Problem, *, remembers: bool, looks_ahead: bool, episodic: bool, stride: int) -> None:
        rows = problem.n_states if remembers else 1
        self.remembers, self.stride = remembers, stride
        self.looks_ahead = looks_ahead or None  # None is known to the compiler, which then leaves that code out
        self.horizon = problem.horizon if episodic and problem.horizon else NO_LIMIT
        self.available, self.masked = problem.available, problem.masked
        self.cumulative = np.empty((rows, problem.n_actions))
        self.updates_when_filled = np.full(rows, -1)
        self.log = PolicyLog.unused()


def take_steps(world: Any, algorithm: Any, actor: Actor, progress: Progress, steps: int, pause: bool) -> None:
    """Take `steps` steps, or fewer if the log of policies is full or if an update comes while asked to `pause`."""
    stop = progress.steps + steps
    while True:  # Python's bytecode repeats a loop's test, so a call there would be compiled twice
        if not _until_update(world, algorithm, actor, progress, stop):
            break
        progress.updates += 1
        _update(algorithm, progress.rng)
        if pause:
            break


@apart
def _update(algorithm: Any, rng: np.random.Generator) -> None:
    algorithm.update(rng)


@helper
def _until_update(world: Any, algorithm: Any, actor: Actor, progress: Progress, stop: int) -> bool:
    """Step until the count is `stop`, or until the algorithm asks for an update. Says whether it has."""
    cursor, log = progress.cursor, actor.log
    while progress.steps < stop and progress.episodes < progress.episode_limit:
        if cursor.over:
            chosen_state, chosen_action = algorithm.choose_start()
            start, forced_action = world.restart(chosen_state, chosen_action)
            cursor.begin(start, forced_action, chosen_state >= 0)
        state, action, time = cursor.state, cursor.action, cursor.time
        if log.is_on and time == 0:
            if log.is_full():
                break
            if not actor.remembers or log.updates != progress.updates:
                tabulate(algorithm, log.states, log.next_table())
                log.keep_if_new(progress.updates)
        if time >= actor.horizon:
            raise ValueError("an episode ran past the horizon")

        if action == UNDRAWN:
            action = _act(algorithm, actor, progress, state)
        # To an algorithm that ignores masks, an unavailable action is one more name for the first available one.
        is_available = not actor.masked or actor.available[state, action]
        passed = action if is_available else first_available(actor.available[state])
        executed, reward, next_state, terminated, truncated = world.advance(passed, algorithm)
        action = action if executed == passed else executed
        next_state += actor.stride * (time + 1)
        truncated |= actor.stride != 0 and time + 1 == actor.horizon
        next_action, last, forced = UNDRAWN, terminated or truncated, cursor.forced and time == 0
        if actor.looks_ahead is not None and not terminated:
            next_action = _act(algorithm, actor, progress, next_state)
        elif truncated and not terminated:
            progress.actions.take(1)  # so that the later draws are the same whether or not an algorithm looks ahead

        cursor.state, cursor.action, cursor.time, cursor.over = next_state, next_action, time + 1, last
        copy = whose_turn(progress.waiting, progress.steps)
        step = Step(state, action, reward, next_state, next_action, terminated, truncated, last, time, forced, copy)
        asks_for_update = algorithm.observe(step)
        progress.steps += 1
        if last:
            progress.episodes += 1
            progress.reset_episodes += cursor.chosen_start
            if log.is_on:
                log.count_episode(cursor.chosen_start)
        pass_on(progress.waiting, world, cursor, progress.steps, actor.stride)
        if asks_for_update is not None and asks_for_update:  # numba cannot test an optional value at once
            return True
    return False


@helper
def _act(algorithm: Any, actor: Actor, progress: Progress, state: int) -> int:
    """Draw from the policy. Counting the bounds below a uniform, unlike searching, has no branch to mispredict."""
    row = state if actor.remembers else 0
    cumulative = actor.cumulative[row]
    if not actor.remembers or actor.updates_when_filled[row] != progress.updates:
        _ask(algorithm, state, cumulative)
        if actor.log.is_on:
            actor.log.check(state, cumulative)
        _accumulate(cumulative)
        actor.updates_when_filled[row] = progress.updates
    uniform, action = progress.actions.block[progress.actions.take(1)], 0
    for index in range(len(cumulative)):
        action += int(uniform >= cumulative[index])
    return action


@helper
def _ask(algorithm: Any, state: int, out: Floats) -> None:
    for action in range(len(out)):
        out[action] = 0.0
    algorithm.policy(state, out)


@helper
def _accumulate(probabilities: Floats) -> None:
    """Turn them into running sums, which reach exactly 1 at the last possible action."""
    total, negative = 0.0, False
    for action in range(len(probabilities)):
        negative |= probabilities[action] < 0
        total += probabilities[action]
        probabilities[action] = total
    if negative or not abs(total - 1) <= _ROUNDING:
        raise ValueError("policy(state, out) must write probabilities into out: none below 0 or NaN, and 1 in all")
    if total != 1:
        for action in range(len(probabilities)):
            probabilities[action] /= total


@helper
def tabulate(algorithm: Any, states: Ints, table: Floats) -> None:
    """Write the action probabilities of each of `states` into a row of `table`."""
    for row in range(len(states)):
        _ask(algorithm, states[row], table[row])


@helper
def tabulate_logits(algorithm: Any, states: Ints, table: Floats) -> None:
    """The same for the logits of a softmax policy."""
    for row in range(len(states)):
        algorithm.policy_logits(states[row], table[row])


@helper
def tabulate_values(algorithm: Any, states: Ints, table: Floats) -> None:
    """The same for a critic's values, in one column."""
    for row in range(len(states)):
        table[row, 0] = algorithm.critic_value(states[row])
