"""Read an env: from its table where that describes it, and else by exploring it."""

from typing import Any

import gymnasium as gym
import numpy as np

from exactrl.mdp.readers import toy_text
from exactrl.mdp.readers.exploration.explorer import Explored, explore
from exactrl.mdp.readers.exploration.refusals import ExplorationError
from exactrl.mdp.readers.table_check import table_fault
from exactrl.mdp.wrapping import time_limit_of


def checked_table(env: Any, initial: Any = None, max_states: int = 10**6) -> dict[str, Any]:
    """The arguments of `MDP` from the env's table. Raises `NoTable` unless it has one that describes it."""
    arguments = toy_text.read_env(env, initial)
    if fault := table_fault(env, arguments, initial is None, max_states):
        raise toy_text.NoTable(f"its table P does not describe it: {fault}")
    return arguments


def read_env(env: Any, initial: Any, seeds: Any, ignore: Any, state: Any, max_states: int) -> Explored:
    """As `MDP.from_gymnasium`."""
    try:
        if seeds is not None or state is not None or np.size(ignore):
            toy_text.read_env(env, initial)  # for its reason, if it has one
            raise toy_text.NoTable("seeds, ignore and state are for exploring")
        arguments = checked_table(env, initial, max_states)
    except toy_text.NoTable as error:
        reason = str(error)
        if not isinstance(env, gym.Env):
            raise
    else:
        return Explored(arguments, time_limit_of(env))
    if initial is not None:
        raise ValueError(f"initial is for an env's table, but {reason}. To choose where exploring starts, pass seeds")
    try:
        return explore(env, seeds, ignore, state, max_states)
    except ExplorationError as error:
        if hasattr(env.unwrapped, "P") and "for exploring" not in reason:
            error.args = (f"{reason}. And {error}",)
        raise
