"""Stops the search of an env that is infinite or too large, and names what keeps growing."""

import numpy as np

from exactrl.mdp.readers.exploration.arrivals import Arrival
from exactrl.mdp.readers.exploration.counters import grows_without_bound
from exactrl.mdp.readers.exploration.refusals import ExplorationError
from exactrl.mdp.readers.exploration.runner import Runner
from exactrl.mdp.readers.exploration.state.snapshots import Snapshot

MAX_BYTES = 2 * 10**9

_SAMPLE = 128  # the states that are kept to find the culprit: from this many to twice as many
_PER_STATE, _PER_OUTCOME = 400, 24  # bytes
_EARLY, LEAST_EARLY = 50, 20_000  # a continuous env is refused after this share of max_states, or this many states
_LOOK_ALIKES = 20  # and so is one with this many states an observation, if they seem to have no end
_MORE_PARTS = 2000  # with ten times a start's, how many more objects and values a state may hold


class SizeLimits:
    """Keeps count of the states and their memory, and an even sample of them. `longest` is an episode's steps."""

    def __init__(self, runner: Runner, held: Snapshot | None, max_states: int, longest: float) -> None:
        self._runner, self._held, self._max_states, self._longest = runner, held, max_states, longest
        self._states = self._bytes = self._most_parts = 0
        self._sample: list[Snapshot] = []
        self._stride, self._early = 1, max(max_states // _EARLY, LEAST_EARLY)
        self._has_walked = False

    def enter(self, arrival: Arrival, depth: int) -> None:
        """A state has been found, `depth` steps from a start."""
        kept = arrival.kept
        self._states += 1
        self._bytes += _PER_STATE + len(kept.key) + (0 if arrival.terminated else kept.graph.size)
        if self._states % self._stride == 0:
            self._sample.append(kept)
            if len(self._sample) == 2 * _SAMPLE:
                self._sample, self._stride = self._sample[1::2], 2 * self._stride
        self._most_parts = self._most_parts or 10 * kept.graph.parts + _MORE_PARTS
        if self._states > self._max_states:
            raise self._refusal(f"it has more than {self._max_states:,} states", "raise max_states")
        if kept.graph.parts > self._most_parts:
            raise self._refusal("its states grow ever larger", "make it smaller")
        if self._states == self._early and (paths := self._continuous()):
            raise ExplorationError(
                f"nearly each of its first {self._states:,} states has new real numbers in {', '.join(paths)}, so it "
                "seems to be continuous. If it is finite after all, raise max_states"
            )
        looks = len(self._runner.reader.observations)
        if self._states >= max(self._early, _LOOK_ALIKES * looks) and (depth > self._longest or self._grows(arrival)):
            fact = f"its states seem to have no end ({self._states:,} so far, with only {looks:,} observations)"
            raise self._refusal(fact, "raise max_states")

    def leave(self, kept: Snapshot, outcomes: int) -> None:
        """A state is about to be expanded. Its objects are let go, unless the checks of merging will need them."""
        self._bytes -= 0 if self._runner.merges else kept.graph.size
        if self._bytes + self._runner.reader.size + _PER_OUTCOME * outcomes > MAX_BYTES:
            raise self._refusal(f"its first {self._states:,} states take {MAX_BYTES / 1e9:g} GB", "make it smaller")

    def _grows(self, arrival: Arrival) -> bool:
        """Whether a variable grows without bound. It is tried once, and spares a wide search from going deep."""
        if self._has_walked or arrival.terminated or self._runner.has_state_function:
            return False
        self._has_walked = True
        return any(grows_without_bound(self._runner, arrival, self._held, path) for path in self._culprits())

    def _culprits(self) -> dict[str, str]:
        """The variables that take the most new values, each with one of them."""
        described = [self._runner.describe(kept, self._held) for kept in self._sample]
        early, late, scores = described[: len(described) // 2], described[len(described) // 2 :], {}
        for path in described[0] if described else ():
            seen = {it[path][0] for it in early}
            scores[path] = sum(it[path][0] not in seen for it in late)
        best = max(scores.values(), default=0)
        paths = sorted((path for path in scores if scores[path] > 0.75 * best), key=lambda it: -scores[it])[:3]
        return {path: late[-1][path][1] for path in paths}

    def _refusal(self, fact: str, remedy: str) -> ExplorationError:
        if not (paths := self._culprits()):
            return ExplorationError(f"{fact}: {remedy}")
        examples = "; ".join(f"{path} keeps taking new values, such as {value}" for path, value in paths.items())
        return ExplorationError(
            f"{fact}: {examples}. Bound that, pass ignore={[*self._runner.ignore, *paths]} if it plays no part, "
            f"pass a function `state` if only some of it does, or {remedy}"
        )

    def _continuous(self) -> list[str]:
        values: dict[str, set[bytes]] = {}
        for kept in self._sample:
            for variable, value in zip(self._runner.kept.attributes, kept.values, strict=True):
                if _has_fractions(value):
                    values.setdefault(variable.path, set()).add(np.array(value, float).round(12).tobytes())
        return [path for path, seen in values.items() if len(seen) > 0.99 * len(self._sample)]


def _has_fractions(value: object) -> bool:
    """Whether it has numbers that no one would write down."""
    if not (type(value) in (float, tuple, list, np.ndarray) or issubclass(type(value), np.floating)):
        return False
    try:
        numbers = np.array(value, float)
    except (TypeError, ValueError):
        return False
    return bool((np.abs(numbers - numbers.round(3)) > 1e-6).any())
