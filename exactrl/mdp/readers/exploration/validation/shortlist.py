"""Picks the merged states that are worth comparing with the model, where there are too many to compare them all."""

import collections
from collections.abc import Hashable

from exactrl.mdp.readers.exploration.arrivals import Arrival
from exactrl.mdp.readers.exploration.runner import Runner

_FEW_VALUES = 16
_VISITS = 2  # the first may be the very state from which the model's was made


class Shortlist:
    """Tells visits to a state apart by the variables that take few values, so that no log or clock drowns a flag.

    This is the pruning of Lipovetzky and Geffner, "Width and serialization of classical planning problems".
    """

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._values: dict[str, set[bytes]] = collections.defaultdict(set)
        self._visits: collections.Counter[Hashable] = collections.Counter()

    def visit(self, arrival: Arrival) -> bool:
        """Count a visit, and say whether it is among the first of its kind."""
        runner = self._runner
        kind: list[Hashable] = [arrival.key]
        runner.place(arrival.kept, arrival.held)
        for path, (digest, _) in (
            (runner.kept.describe() if runner.has_state_function else {}) | runner.held.describe()
        ).items():
            if len(values := self._values[path]) <= _FEW_VALUES:
                values.add(digest)
                kind.append((path, digest))
        self._visits[tuple(kind)] += 1
        return self._visits[tuple(kind)] <= _VISITS
