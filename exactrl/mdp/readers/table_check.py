"""Whether an env that is not Gymnasium's own really steps as its table says."""

import collections
import contextlib
import copy
import math
import random
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from exactrl.mdp.readers.exploration.explorer import explore
from exactrl.mdp.readers.exploration.refusals import ExplorationError, Mismatch
from exactrl.mdp.wrapping import is_harmless, wrappers_of

_MOST_EXPLORED = 20_000  # entries: exploring checks after each step that the table is unchanged
_STEPS, _EPISODE = 5000, 200
_SURPRISE = 25  # a right table's count is this unlikely, as a negative logarithm, about once in 10^10

Outcomes = dict[tuple[int, int], dict[tuple[int, float], float]]  # an ending leads to -1, and a reset leaves it


def table_fault(env: Any, table: dict[str, Any], has_own_start: bool, max_states: int) -> str | None:
    """How the env departs from `table`, which is the arguments of `MDP`. None if it is not found to."""
    if not isinstance(env, gym.Env) or type(env.unwrapped).step is gym.Env.step:
        return None  # there is no step that we could run
    is_plain = all(map(is_harmless, wrappers_of(env))) and not {"step", "reset"} & vars(env.unwrapped).keys()
    if is_plain and type(env.unwrapped).step.__module__.startswith("gymnasium.envs."):
        return None
    listed = _outcomes(table, np.arange(len(table["terminal"])))
    if len(table["rewards"]) <= _MOST_EXPLORED:
        try:
            explored = explore(env, max_states=min(max_states, 10 * _MOST_EXPLORED)).arguments
        except Mismatch:
            return "its steps depend on a count"
        except ExplorationError:
            pass
        else:
            observed = explored["observations"]
            if observed.hides_states(~explored["terminal"]):
                return "it has more state than its observations show"
            for pair, chances in _outcomes(explored, observed.columns[0][observed.rows]).items():
                known = listed.get(pair, {})
                same = chances.keys() == known.keys() and all(math.isclose(chances[it], known[it]) for it in known)
                if not same and (has_own_start or pair[0] >= 0):
                    return _departure(pair)
            return None
    return _sampled_fault(env, listed, has_own_start)


def _outcomes(arguments: dict[str, Any], numbers: Any) -> Outcomes:
    _, n_actions, rows, successors, probabilities = arguments["transitions"]
    numbers, outcomes = np.where(arguments["terminal"], -1, numbers), dict[tuple[int, int], Any]()
    columns = numbers[rows // n_actions], rows % n_actions, numbers[successors], arguments["rewards"], probabilities
    for state, action, successor, reward, probability in zip(*(it.tolist() for it in columns), strict=True):
        if state >= 0:
            outcomes.setdefault((state, action), collections.Counter())[successor, reward] += probability
    starts = np.flatnonzero(arguments["initial"])
    return outcomes | {(-1, 0): {(int(numbers[it]), 0.0): float(arguments["initial"][it]) for it in starts}}


def _sampled_fault(env: Any, listed: Outcomes, has_own_start: bool) -> str | None:
    """Compare the table with the counts of a real run."""
    counts: Any = collections.defaultdict(collections.Counter)
    actions = collections.defaultdict(list)
    for state, action in listed:
        actions[state].append(action)
    try:
        with _global_generators_kept():
            for pair, outcome in _real_steps(env, actions):
                if has_own_start or pair[0] >= 0:
                    if outcome not in listed[pair]:
                        return _departure(pair)
                    counts[pair][outcome] += 1
    except Exception as error:
        return f"a copy of it cannot be run ({error!r}). To trust the table, use MDP.from_table"
    for pair, seen in counts.items():
        total = seen.total()
        for outcome, chance in listed[pair].items():
            sides = (seen[outcome], chance), (total - seen[outcome], max(1 - chance, 1e-12))
            if sum(count * math.log(count / (total * it)) for count, it in sides if count) > _SURPRISE:
                return _departure(pair)
    return None


def _real_steps(env: Any, actions: dict[int, list[int]]) -> Iterator[tuple[tuple[int, int], tuple[int, float]]]:
    while is_harmless(env):
        env = env.env
    env, rng, state, age = copy.deepcopy(env), random.Random(0), -1, 0
    for step in range(_STEPS):
        if state not in actions or state < 0 or age == _EPISODE:
            state, age = int(env.reset(seed=None if step else 0)[0]), 0
            yield (-1, 0), (state, 0.0)
            continue
        action, age = rng.choice(actions[state]), age + 1
        observation, reward, terminated, truncated, _ = env.step(action)
        yield (state, action), (-1 if terminated else int(observation), float(reward))
        state = -1 if terminated or truncated else int(observation)


@contextlib.contextmanager
def _global_generators_kept() -> Iterator[None]:
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def _departure(pair: tuple[int, int]) -> str:
    return "reset starts elsewhere" if pair[0] < 0 else f"action {pair[1]} in state {pair[0]} has other outcomes"
