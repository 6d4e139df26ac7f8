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
from exactrl.rollouts.progress import UNDRAWN, Cursor, Progress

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
    """Step until the count is `stop`, or until the algorithm asks for an update. Says whether it has.

    This is compiled for each world and algorithm. What needs neither is in other helpers, which are compiled once.
    """
    cursor, log = progress.cursor, actor.log
    while _goes_on(progress, stop):
        if cursor.over:
            chosen_state, chosen_action = algorithm.choose_start()
            start, forced_action = world.restart(chosen_state, chosen_action)
            cursor.begin(start, forced_action, chosen_state >= 0)
        if log.is_on and cursor.time == 0:
            if log.is_full():
                break
            _log_policy(algorithm, actor, progress)
        action = _settled_action(actor, cursor)
        if action == UNDRAWN:
            action = _act(algorithm, actor, progress, cursor.state)
        passed = _action_to_pass(actor, cursor.state, action)
        executed, reward, next_state, terminated, truncated = world.advance(passed, algorithm)
        action, next_action = action if executed == passed else executed, UNDRAWN
        next_state, truncated = _with_time(actor, cursor, next_state, truncated)
        if actor.looks_ahead is not None and not terminated:
            next_action = _act(algorithm, actor, progress, next_state)
        step = _move(actor, progress, action, reward, next_state, next_action, terminated, truncated)
        asks_for_update = algorithm.observe(step)
        _count(progress, log, step.last)
        pass_on(progress.waiting, world, cursor, progress.steps, actor.stride)
        if asks_for_update is not None and asks_for_update:  # numba cannot test an optional value at once
            return True
    return False


@helper
def _goes_on(progress: Progress, stop: int) -> bool:
    return progress.steps < stop and progress.episodes < progress.episode_limit


@helper
def _log_policy(algorithm: Any, actor: Actor, progress: Progress) -> None:
    """Keep the policy with which an episode begins, if it may have changed."""
    log = actor.log
    if not actor.remembers or log.updates != progress.updates:
        tabulate(algorithm, log.states, log.next_table())
        log.keep_if_new(progress.updates)


@helper
def _settled_action(actor: Actor, cursor: Cursor) -> int:
    """The action that is forced or has been drawn already, or else `UNDRAWN`."""
    if cursor.time >= actor.horizon:
        raise ValueError("an episode ran past the horizon")
    return cursor.action


@helper
def _action_to_pass(actor: Actor, state: int, action: int) -> int:
    """To an algorithm that ignores masks, an unavailable action is one more name for the first available one."""
    is_available = not actor.masked or actor.available[state, action]
    return action if is_available else first_available(actor.available[state])


@helper
def _with_time(actor: Actor, cursor: Cursor, next_state: int, truncated: bool) -> tuple[int, bool]:
    """The next state and `truncated`, for an actor whose states may count the steps."""
    time = cursor.time + 1
    return next_state + actor.stride * time, truncated or (actor.stride != 0 and time == actor.horizon)


@helper
def _move(
    actor: Actor,
    progress: Progress,
    action: int,
    reward: float,
    next_state: int,
    next_action: int,
    terminated: bool,
    truncated: bool,
) -> Step:
    """Move the cursor to the next state, and give the step that led there."""
    if actor.looks_ahead is None and truncated and not terminated:
        progress.actions.take(1)  # so that the later draws are the same whether or not an algorithm looks ahead
    cursor, last, copy = progress.cursor, terminated or truncated, whose_turn(progress.waiting, progress.steps)
    state, time, forced = cursor.state, cursor.time, cursor.forced and cursor.time == 0
    cursor.state, cursor.action, cursor.time, cursor.over = next_state, next_action, time + 1, last
    return Step(state, action, reward, next_state, next_action, terminated, truncated, last, time, forced, copy)


@helper
def _count(progress: Progress, log: PolicyLog, last: bool) -> None:
    progress.steps += 1
    if last:
        progress.episodes += 1
        progress.reset_episodes += progress.cursor.chosen_start
        if log.is_on:
            log.count_episode(progress.cursor.chosen_start)


@helper
def _act(algorithm: Any, actor: Actor, progress: Progress, state: int) -> int:
    """Draw from the policy, which is asked only if its probabilities are not remembered."""
    row = state if actor.remembers else 0
    if not actor.remembers or actor.updates_when_filled[row] != progress.updates:
        _ask(algorithm, state, actor.cumulative[row])
        _keep(actor, progress, state, row)
    return _draw(actor.cumulative[row], progress)


@helper
def _keep(actor: Actor, progress: Progress, state: int, row: int) -> None:
    """Take in the probabilities that the policy has just written into a row."""
    if actor.log.is_on:
        actor.log.check(state, actor.cumulative[row])
    _accumulate(actor.cumulative[row])
    actor.updates_when_filled[row] = progress.updates


@helper
def _draw(cumulative: Floats, progress: Progress) -> int:
    """Counting the bounds below a uniform, unlike searching, has no branch to mispredict."""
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
