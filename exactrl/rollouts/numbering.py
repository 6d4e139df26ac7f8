"""From observations to the state numbers that an algorithm sees, in one of three ways."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Hashable
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from exactrl import checks
from exactrl.arrays import Ints
from exactrl.envs.flattening import Coding
from exactrl.envs.observations import Observer
from exactrl.envs.own_observations import OwnObserver

_RING_ENTRIES, _RING_ROWS = 2**22, 2**12


class ByState:
    """There are finitely many observations, and the number is the `observer`'s state.

    Attributes:
        shape: That of an observation.
        first_observation: The `start` of a `Discrete` observation space, from which an algorithm counts.
        first_action: The same for the actions.
        coding: How a model's own observations become the observer's vectors. None for any others.
        stride: What each step of an episode adds to a state's number.
    """

    stride = 0

    def __init__(
        self,
        observer: Observer,
        shape: tuple[int, ...],
        first_observation: int,
        first_action: int,
        coding: Coding | None = None,
    ) -> None:
        self.observer, self.shape, self.coding = observer, tuple(shape), coding
        self.first_observation, self.first_action = first_observation, first_action
        self._known: dict[Hashable, int] = {}

    def read(self, observation: Any) -> int:
        """The number of what the env has just shown, at the start of an episode."""
        if self.observer.indexed:
            return self._index(observation, len(self.observer.dense))
        key = np.asarray(observation).tobytes() if self.coding is None else self.coding.key(observation)
        if key not in self._known:
            self._known[key] = int(self.observer.states_of(self.batch(observation)[0])[0])
        return self._known[key]

    def batch(self, observations: Any) -> tuple[NDArray[Any], bool]:
        """Checked observations as indices from 0 or as flat float32 vectors, and whether there was only one."""
        if self.coding is not None:
            return self.coding.vectors(observations)
        given, shape, indexed = np.asarray(observations), self.shape, self.observer.indexed
        single = given.shape == shape
        if not (single or given.shape[1:] == shape) or given.dtype.kind not in ("iu" if indexed else "biuf"):
            wanted = "an integer" if indexed else f"numbers of shape {shape}"
            raise ValueError(f"an observation must be {wanted}, alone or in a batch; got {given.dtype} {given.shape}")
        if indexed:
            return given.astype(np.int64).reshape(-1) - self.first_observation, single
        vectors = self.observer.vectors_of(np.array(given, np.float32, order="C"))
        if not np.isfinite(vectors).all():
            raise ValueError("an observation is not finite")
        return vectors, single

    def states_of(self, batch: NDArray[Any], step: Any, horizon: int | None) -> Ints:
        """The numbers of a checked batch, seen at that `step` of an episode."""
        return self.observer.states_of(batch)

    def agrees_with(self, observer: Observer) -> bool:
        """Whether each state of `observer` is known by that same number."""
        if isinstance(observer, OwnObserver):
            return self.coding == observer.coding and self.observer.agrees_with(observer.vectors)
        return self.observer.agrees_with(observer)

    def content(self) -> dict[str, Any]:
        """What `numbering_from` needs, for storage."""
        observer = {field.name: getattr(self.observer, field.name) for field in dataclasses.fields(Observer)}
        firsts = {"first_observation": self.first_observation, "first_action": self.first_action}
        coding = self.coding and self.coding.text()
        return {"kind": type(self).__name__, "observer": observer, "shape": self.shape, "coding": coding} | firsts

    def _index(self, observation: Any, count: int) -> int:
        index = int(observation) - self.first_observation
        if not 0 <= index < count or (type(observation) is not int and observation % 1):
            raise ValueError(f"the env gave the observation {observation}, which is outside its observation space")
        return index


class ByStepAndState(ByState):
    """The number is `step * observer.n_states + state`, for an episodic algorithm on an env without levels."""

    @property
    def stride(self) -> int:  # type: ignore[override]
        return self.observer.n_states

    def states_of(self, batch: NDArray[Any], step: Any, horizon: int | None) -> Ints:
        states, steps = self.observer.states_of(batch), np.asarray(step)
        assert horizon is not None
        fits = steps.dtype.kind in "iu" and steps.shape in ((), (1,), states.shape)
        if not fits or ((steps < 0) | (steps >= horizon)).any():
            raise ValueError(
                f"this policy depends on the step of the episode: pass step=, an integer from 0 to {horizon - 1} or "
                f"one for each observation; got {step!r}"
            )
        return states + self.stride * steps.astype(np.int64)


class ByArrival(ByState):
    """The latest observations take turns in the rows of the `observer`, and the number is the row.

    They are any vectors, or indices that do not tell which actions are available.
    """

    _latest = 0

    def read(self, observation: Any) -> int:
        rows = self.observer.dense
        self._latest = row = (self._latest + 1) % len(rows)
        if self.observer.indexed:
            self.observer.hot[row] = self._index(observation, self.observer.dim)
        elif self.observer.code_dim:
            rows[row] = self.observer.vectors_of(np.asarray(observation))[0]
        else:
            rows[row] = np.asarray(observation).reshape(self.observer.dim)
        return row

    def agrees_with(self, observer: Observer) -> bool:
        return False

    def content(self) -> dict[str, Any]:
        content = super().content()
        content["observer"] |= {"dense": self.observer.dense[:0], "hot": self.observer.hot[:0]}
        return content


def numbering_from(content: dict[str, Any]) -> ByState:
    """The inverse of `content`."""
    kind = {kind.__name__: kind for kind in (ByState, ByStepAndState, ByArrival)}[content["kind"]]
    coding = Coding.restored(text) if (text := content.get("coding")) else None
    firsts = content["first_observation"], content["first_action"]
    return kind(Observer(**content["observer"]), content["shape"], *firsts, coding)


def observer_of(space: spaces.Space[Any], inner: Observer | None, *, tabular: bool, by_arrival: bool) -> Observer:
    """A one-hot code for each `Discrete` observation, or room for the latest observations.

    Those have a row for each action if the `inner` env's do, and its wrappers keep their shape.
    """
    if isinstance(space, spaces.Discrete):
        if by_arrival:
            dim = checks.integer("the number of observations", space.n, 1, checks.MAX_ENTRIES)
            return Observer(np.empty((_RING_ROWS, 0), np.float32), np.zeros((_RING_ROWS, 1), np.int32), dim, True)
        return Observer.one_hot(int(space.n), indexed=True)
    if tabular:
        raise ValueError(f"this agent keeps a table over states, so it needs Discrete observations, got {space}")
    if not isinstance(space, spaces.Box):
        raise ValueError(f"this agent needs Box or Discrete observations, got {space}: try FlattenObservation")
    dim = checks.integer("the size of an observation", math.prod(space.shape))
    rows = min(max(_RING_ENTRIES // dim, 4), _RING_ROWS)
    if inner is None or inner.shape != space.shape or not inner.n_rows:
        return Observer(np.zeros((rows, dim), np.float32), np.empty((rows, 0), np.int32), dim)
    return dataclasses.replace(inner, dense=np.zeros((rows, inner.dim), np.float32), hot=np.empty((rows, 0), np.int32))
