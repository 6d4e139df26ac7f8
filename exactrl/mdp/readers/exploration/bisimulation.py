"""Merges the states that nothing an agent sees or earns could ever tell apart, such as two values of a log."""

import numpy as np
from numpy.typing import NDArray

from exactrl.arrays import Floats, Ints
from exactrl.mdp.entries import Entries

_MOST_WORK = 3 * 10**8  # entries read. Past it nothing is merged, which leaves the model right but larger


def equivalence_classes(looks: Ints, entries: Entries, rewards: Floats) -> Ints:
    """The coarsest classes within which states have the same `looks`, and the same outcomes up to those classes.

    This is partition refinement for bisimulation, as in Givan, Dean and Greig, "Equivalence notions and model
    minimization in Markov decision processes". Outcomes are compared by a 64-bit hash of their exact bits.
    """
    sources, actions = np.divmod(entries.rows, entries.n_actions)
    labels = _mixed(_mixed(_mixed(actions) + (rewards + 0.0).view(np.uint64)) + entries.probabilities.view(np.uint64))
    classes, successors, work = np.unique(looks, return_inverse=True)[1], entries.successors, 0
    while work < _MOST_WORK:
        undecided = (np.bincount(classes)[classes] > 1)[sources]
        sources, successors, labels = sources[undecided], successors[undecided], labels[undecided]
        signatures = _mixed(classes)
        np.add.at(signatures, sources, _mixed(labels + _mixed(classes[successors])))
        refined = np.unique(signatures, return_inverse=True)[1]
        if refined.max() == classes.max():
            return classes
        classes, work = refined, work + len(sources) + 10 * len(classes)
    return np.arange(len(looks))


def _mixed(values: NDArray[np.integer]) -> NDArray[np.uint64]:
    """SplitMix64's output function."""
    bits = values.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
