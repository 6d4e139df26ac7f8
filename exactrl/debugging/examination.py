"""`diagnose`, which trains a learner on the probe for longer and longer, and `examine`, which takes a trained one."""

import inspect
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from exactrl import checks
from exactrl.debugging.bugs import BUGS
from exactrl.debugging.diagnosis import Diagnosis
from exactrl.debugging.matching import Comparison
from exactrl.debugging.probe import GAMMA, PROBE_ID, ProbeEnv
from exactrl.debugging.runs import read_run
from exactrl.debugging.verdict import MAX_STEPS, judge

_FIRST_STEPS = 6_000
_CONFIRMING = 1.25  # times the budget of a run that looks right. Any other run doubles it
_QUIET_SECONDS = 3
_SEED_STRIDE = 100  # between runs, since copy i of a vector env takes the seed plus i
_NOT_FINITE = (
    "The critic or the policy holds NaN or an infinity. Look for a logarithm of 0, a division by a standard deviation "
    "of 0, a wrong sign in the critic's loss, or too high a learning rate."
)


def diagnose(
    train: Callable[[str, float, int, int], Any],
    *,
    seed: int = 0,
    max_steps: int = MAX_STEPS,
    scaled_rewards: bool = False,
) -> Diagnosis:
    """Name the bugs in a training loop, from the values that its critic learns on a tiny env, the probe.

    An unfinished critic can look like a bug, so a verdict must hold for two training runs. The first has 6,000 steps,
    and the budget then grows until a verdict holds or `max_steps` is reached. An error in `train` is not raised. It
    makes the verdict inconclusive, and is kept in `Diagnosis.error`. After a few seconds, each new run is announced
    on standard error.

    Args:
        train: A function `train(env_id, gamma, steps, seed)`. It makes envs from `env_id`, and trains a new agent with
            the discount `gamma`, for `steps` steps of all its envs together. It returns the agent in any form that
            `examine` takes.
        seed: Selects the seeds that `train` is given.
        max_steps: The budget of the longest run. Below the default of 96,000, some bugs are only suspected.
        scaled_rewards: Whether the loop multiplies the rewards by some factor, so that its values need only be right up
            to that factor. Clipping to [-1, 1], `NormalizeReward` and `VecNormalize` do not need it.

    Raises:
        TypeError: If `train` does not take those four arguments, or returns something that is no agent.
        ValueError: If the critic or the policy has the wrong shape, or the policy's rows are not probabilities.
    """
    _require_signature(train)
    seed = checks.integer("seed", seed, 0, 10**6) * 10 * _SEED_STRIDE
    max_steps, scaled = checks.integer("max_steps", max_steps, 2), checks.flag("scaled_rewards", scaled_rewards)
    history: list[Comparison] = []
    steps = min(_FIRST_STEPS, max_steps // 2)
    start = time.monotonic()
    while True:
        if (seconds := time.monotonic() - start) > _QUIET_SECONDS:
            print(f"diagnose: no verdict yet after {seconds:.0f} s, so training for {steps:,} steps", file=sys.stderr)
        runs, before = tuple(each.run for each in history), ProbeEnv.steps_taken
        try:
            trained = train(PROBE_ID, GAMMA, steps, seed)
        except (Exception, SystemExit) as error:  # an exit with 0 would pass for "correct"
            summary = f"Asked for {steps:,} steps with the seed {seed}, train raised {type(error).__name__}: {error}"
            return Diagnosis("inconclusive", summary, runs=runs, error=error)
        taken = ProbeEnv.steps_taken - before  # 0 if the envs were in other processes
        run = read_run(trained, steps, scaled)
        if not run.is_finite:
            return Diagnosis("inconclusive", _NOT_FINITE, runs=(*runs, run))
        history.append(Comparison(run))

        diagnosis = judge(history)
        if diagnosis.verdict == "bugs" and 0 < taken < steps / 3:
            summary = (
                f"Asked for {steps:,} steps, train took {taken:,}, so its critic may be unfinished. Use its steps."
            )
            diagnosis = replace(
                diagnosis, verdict="inconclusive", summary=summary, findings=(), suspects=frozenset(diagnosis.bugs)
            )
        if runs and diagnosis.verdict != "inconclusive":
            return diagnosis
        looks_right = bool(runs) and judge(history[-1:]).verdict == "correct"
        # A slow learner that is right only at the largest budget gets a second run there.
        if steps == max_steps and (not looks_right or runs[-1].steps == max_steps):
            return diagnosis

        # The seed stays until the budget is seen to change the critic, which shows one that never trains.
        if runs and not np.array_equal(run.critic, runs[0].critic):
            seed += _SEED_STRIDE
        growth = _CONFIRMING if looks_right else 2
        # Long rollouts overshoot a budget, and the next must still be a longer run.
        steps = round(growth * (taken if taken > 1.25 * steps else steps))
        if 1.5 * steps > max_steps:  # two budgets that are nearly equal would show no drift
            steps = max_steps


def examine(trained: Any, steps: int, earlier: Diagnosis | None = None, *, scaled_rewards: bool = False) -> Diagnosis:
    """Diagnose an agent that a script has trained by itself, on the env `PROBE_ID` with the discount `GAMMA`.

    Args:
        trained: A model of Stable-Baselines3 or sb3-contrib, a `CompiledPPO`, a `CompiledA2C`, or a pair
            `(value, policy)` of functions. Both take a NumPy batch of observations, and return an array or a tensor.
            `value` gives V or Q, and `policy` gives the probabilities of the two actions. In place of a function you
            may give a table, whose row i is for the observation with its 1 at i.
        steps: The number of steps that it has trained for.
        earlier: What the last call returned, earlier in the same training. A bug that resembles an unfinished critic
            is named only if it also showed after half of `steps` or fewer.
        scaled_rewards: As for `diagnose`.

    Raises:
        TypeError: If `trained` is none of these.
        ValueError: If the critic or the policy has the wrong shape, the policy's rows are not probabilities, the model
            learnt on another env, or `steps` is not above that of `earlier`.
    """
    if not isinstance(earlier, Diagnosis | None):
        raise TypeError(f"earlier must be a Diagnosis, got {type(earlier).__name__}")
    steps, runs = checks.integer("steps", steps), () if earlier is None else earlier.runs
    if runs and steps <= runs[-1].steps:
        raise ValueError(f"steps must be above the {runs[-1].steps:,} of the earlier diagnosis, got {steps:,}")
    runs = (*runs, read_run(trained, steps, checks.flag("scaled_rewards", scaled_rewards)))
    if not runs[-1].is_finite:
        return Diagnosis("inconclusive", _NOT_FINITE, runs=runs)
    # A script may call this after each update, but only runs that lie far apart show that a critic has settled.
    spaced = [runs[-1]]
    for run in reversed(runs):
        if run.is_finite and 2 * run.steps <= spaced[0].steps and len(spaced) < 3:
            spaced.insert(0, run)
    history = [Comparison(run) for run in spaced]
    diagnosis, alone = judge(history), judge(history[-1:])
    # An earlier run that was unfinished takes nothing from what the last one proves by itself.
    if diagnosis.verdict == "inconclusive" != alone.verdict and not any(BUGS[name].patience for name in alone.bugs):
        diagnosis = alone
    return replace(diagnosis, runs=runs)


def _require_signature(train: Any) -> None:
    try:
        inspect.signature(train).bind(PROBE_ID, GAMMA, _FIRST_STEPS, 0)
    except TypeError as error:
        raise TypeError(
            f"train must be a function train(env_id, gamma, steps, seed): {error}. For an agent that is trained "
            "already, use exactrl.debugging.examine"
        ) from None
