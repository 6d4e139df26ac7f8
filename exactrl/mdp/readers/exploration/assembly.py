"""From what the search found to the arguments of `MDP`."""

import dataclasses
from typing import Any

import numpy as np
from gymnasium import spaces

from exactrl.arrays import Floats, Ints
from exactrl.mdp.entries import Entries
from exactrl.mdp.observed import Observed
from exactrl.mdp.readers.exploration.arrivals import Arrival
from exactrl.mdp.readers.exploration.bisimulation import equivalence_classes
from exactrl.mdp.readers.exploration.runner import Runner
from exactrl.mdp.readers.exploration.search import Search
from exactrl.mdp.readers.exploration.starts import Starts
from exactrl.mdp.readers.exploration.state.snapshots import shown


def arguments_of(runner: Runner, starts: Starts, search: Search) -> dict[str, Any]:
    """Equivalent states become one. They are numbered by their observation if that is `Discrete`, else as found."""
    reader, n_found = runner.reader, len(search.keys)
    n_actions, terminal = reader.n_actions, np.array(search.terminal, bool)
    sources, successors = np.repeat(np.arange(n_found), search.sources()), np.array(search.successors)
    actions, probabilities, rewards = map(np.array, (search.actions, search.probabilities, search.rewards))
    seen, masks = np.array([key[1] for key in search.keys]), [key[2] for key in search.keys]
    kinds = {mask: number for number, mask in enumerate(dict.fromkeys(masks))}
    looks = (seen * len(kinds) + np.array([kinds[mask] for mask in masks])) * 2 + terminal
    found = Entries(n_found, n_actions, sources * n_actions + actions, successors, probabilities)

    _, firsts, classes = np.unique(equivalence_classes(looks, found, rewards), return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    if isinstance(reader.space, spaces.Discrete):
        indices = np.array(reader.observations, np.int64)[seen[firsts]] - reader.space.start
        order = _by_observation(indices, np.lexsort([firsts, terminal[firsts], indices]))
    firsts, number = firsts[order], np.argsort(order)[classes]  # of each class, and of each state found

    initial = _distribution(search, search.starts, number)
    for later in search.later_starts:
        if not np.allclose(_distribution(search, later, number), initial, rtol=1e-9, atol=0):
            pairs = [(one, other) for one, other in zip(search.starts, later, strict=False) if one.key != other.key]
            raise starts.carried_over(*(pairs or [(search.starts[0], later[0])])[0])

    kept = np.flatnonzero(firsts[number[sources]] == sources)
    kept = kept[np.lexsort([-probabilities[kept], sources[kept] * n_actions + actions[kept]])]  # means round least so
    rows = number[sources[kept]] * n_actions + actions[kept]
    transitions = Entries(len(firsts), n_actions, rows, number[successors[kept]], probabilities[kept])
    observed = Observed.of(reader.space, (reader.observations[it] for it in seen[firsts]))
    arguments = {
        "transitions": transitions,
        "rewards": rewards[kept],
        "initial": initial,
        "terminal": terminal[firsts],
        "terminal_rewards": "ignore",
        "observations": dataclasses.replace(observed, held=_held(runner, search)),
        "action_names": range(reader.first_action, reader.first_action + n_actions) if reader.first_action else None,
    }
    if runner.layers.advises and any(masks):
        advice = b"".join(masks[state] or b"\1" * n_actions for state in firsts)
        arguments["advised"] = np.frombuffer(advice, bool).reshape(-1, n_actions)
    return arguments


def _by_observation(indices: Ints, ranked: Ints) -> Ints:
    """An order in which each observation's first state has that number, if there are states enough for that.

    So where a table with a row for each observation has the shape of one for each state, it also has its meaning.
    """
    if indices.max() >= len(indices):
        return ranked
    taken, leaders = np.unique(indices[ranked], return_index=True)
    order = np.full(len(ranked), -1)
    order[taken] = ranked[leaders]
    order[order < 0] = np.delete(ranked, leaders)
    return order


def _distribution(search: Search, starts: list[Arrival], number: Ints) -> Floats:
    states = number[[search.numbers[start.key] for start in starts]]
    return np.bincount(states, [start.probability for start in starts], number.max() + 1).astype(np.float64)


def _held(runner: Runner, search: Search) -> dict[str, Any]:
    runner.place(search.starts[0].kept, search.first_held)
    values = {path: value for path, (_, value) in runner.held.describe().items()}
    plain = {path: it.item() if issubclass(type(it), np.generic) else it for path, it in values.items()}
    return {path: it if it is None or type(it) in (bool, int, float) else shown(it) for path, it in plain.items()}
