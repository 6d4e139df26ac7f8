"""Envs with a toy-text table, such as FrozenLake. Their states keep their numbers, so their model can stand in."""

import dataclasses

import numpy as np

from exactrl.envs.env import MDPEnv
from exactrl.mdp import MDP
from exactrl.mdp.readers.toy_text import NoTable
from exactrl.mdp.wrapping import HARMLESS_NAMES
from exactrl.scoring.views import View


def on_model(view: View) -> View:
    """The same view of the env's model, if `MDP.from_gymnasium` would read that from a table. Otherwise `view`."""
    if type(view.base) is MDPEnv or not hasattr(view.base, "P") or view.names - HARMLESS_NAMES:
        return view  # under other wrappers the env would be explored, and its states might get other numbers
    from exactrl.mdp.readers.envs import checked_table  # it loads the explorer

    try:
        mdp = MDP(**checked_table(view.base))
    except NoTable:
        return view
    space = view.base.observation_space
    if mdp.n_states == space.n:
        return dataclasses.replace(view, base=MDPEnv(mdp, "index"))
    shown = np.arange(mdp.n_states) % space.n  # no agent acts in the terminal state that was appended
    return dataclasses.replace(view, base=MDPEnv(mdp.with_observations(shown, space)))
