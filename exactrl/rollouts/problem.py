"""What an algorithm may know of an env in advance: never its transitions or its mean rewards."""

from __future__ import annotations

import dataclasses
import functools
import math
from typing import Any

import numpy as np
from gymnasium import spaces

from exactrl import checks
from exactrl.arrays import Bools, Ints, frozen
from exactrl.envs.observations import Observer
from exactrl.envs.own_observations import OwnObserver
from exactrl.mdp import MDP
from exactrl.rollouts.features import Features, PairFeatures
from exactrl.rollouts.numbering import ByArrival, ByState, ByStepAndState, observer_of
from exactrl.rollouts.stack import Stack

DEFAULT_GAMMA = 0.99


@dataclasses.dataclass(frozen=True, eq=False)
class Levels:
    """The time step that each state belongs to. States are numbered level by level, and a step leads to the next level.

    Attributes:
        of_state: Each state's level, from 0 to the horizon.
        positions: Each state's position within its level.
        terminal: Whether each state is known to end an episode.
        width: The number of positions.
        homogeneous: Whether all levels are known to have the same dynamics, so that they may share their counts.
        by_step: Whether the env has no levels of its own. A level then counts steps, and a position is an observation.
        gamma: The discount within an episode. It is the model's if the model has levels, and 1 otherwise.
    """

    of_state: Ints
    positions: Ints
    terminal: Bools
    width: int
    homogeneous: bool
    by_step: bool
    gamma: float = 1.0

    @functools.cached_property  # compiled code reads this as an attribute, and could not run it as a property
    def live_states(self) -> Ints:
        """The numbers of the states that are not known to be terminal."""
        return frozen(np.flatnonzero(~self.terminal))

    def __repr__(self) -> str:
        return f"Levels(horizon={self.of_state[-1]}, width={self.width}, homogeneous={self.homogeneous})"


@dataclasses.dataclass(frozen=True, eq=False)
class Problem:
    """What an algorithm knows of its task in advance. It never holds transition probabilities or mean rewards.

    Attributes:
        n_states: The number of states, which are numbered from 0. On our envs they are the model's states, unless the
            env's own observations cannot tell those apart. A tabular algorithm then has one for each observation.
        n_actions: The number of actions, which are numbered from 0.
        gamma: The model's discount, or 0.99 if the env has no model.
        reward_range: The least and the greatest reward, or None if they are unknown.
        horizon: The most steps in an episode. It is None unless the model has levels or the algorithm is episodic.
        levels: The `Levels` of the states, or None if they have none.
        features: The `Features` of each state.
        pair_features: The `PairFeatures` of each state and action.
        random_start: The share of episodes that begin at a random state with a forced action.
        resets: Whether `choose_start` may choose where an episode begins.
        available: Booleans of shape `(n_states, n_actions)`, true where an action can be taken. Do not write to them.
        masked: Whether any action may be unavailable.
        learns_masks: Whether `available` is filled in as the states are met, instead of being known in advance.
        can_end: Whether the env is known to have states that end an episode. It is False if the env has no model.
        hidden_ends: Whether an episode may end in a state that `levels.terminal` does not mark, as it may on an env
            without a model or under a wrapper of your own.
    """

    n_states: int
    n_actions: int
    gamma: float
    reward_range: tuple[float, float] | None
    horizon: int | None
    levels: Levels | None
    features: Features
    pair_features: PairFeatures
    random_start: float
    resets: bool
    available: Bools
    masked: bool
    learns_masks: bool
    can_end: bool = False
    hidden_ends: bool = False

    @functools.cached_property
    def reward_unit(self) -> float:
        """A scale for rewards: 1, or a smaller power of ten if all rewards are known to lie within that."""
        largest = max(map(abs, self.reward_range or [1.0]))
        return min(1.0, 10.0 ** math.ceil(math.log10(largest or 1.0)))

    @functools.cached_property
    def most_actions(self) -> int:
        """The largest number of actions that are available in one non-terminal state."""
        if not self.masked:
            return self.n_actions
        return int(self.available.sum(axis=1)[... if self.levels is None else self.levels.live_states].max())

    def __repr__(self) -> str:
        always = ("n_states", "n_actions", "gamma", "reward_range")
        if_set = ("horizon", "random_start", "resets", "masked", "learns_masks")
        names = *always, *(name for name in if_set if getattr(self, name))
        return f"Problem({', '.join(f'{name}={getattr(self, name)}' for name in names)})"

    def content(self) -> dict[str, Any]:
        """The fields as plain values, which is how a saved agent holds them."""
        fields = {it.name: getattr(self, it.name) for it in dataclasses.fields(self) if "features" not in it.name}
        levels = self.levels and dataclasses.asdict(self.levels)
        return fields | {"levels": levels, "available": self.available if self.masked else None}


def problem_from(content: dict[str, Any], numbering: ByState, *, tabular: bool) -> Problem:
    """The inverse of `content`."""
    levels, rewards = content["levels"], content["reward_range"]
    levels = levels and Levels(**{name: frozen(it) if np.ndim(it) else it for name, it in levels.items()})
    features = Features(numbering.observer, tabular=tabular, by_step=bool(numbering.stride))
    fields: dict[str, Any] = content | {
        "levels": levels,
        "features": features,
        "pair_features": PairFeatures(features, numbering.observer, content["n_states"], content["n_actions"]),
        "reward_range": rewards and tuple(rewards),
        "available": np.ones((content["n_states"], content["n_actions"]), bool),
        "masked": content.get("masked", False),
        "learns_masks": content.get("learns_masks", False),
        "hidden_ends": content.get("hidden_ends", rewards is None),
    }
    if fields["masked"]:
        fields["available"][:] = content["available"]
    return Problem(**fields)


def read_problem(
    stack: Stack, *, tabular: bool, episodic: bool, by_features: bool, horizon: int | None
) -> tuple[Problem, ByState]:
    """An env as an algorithm sees it. A `tabular` one needs finitely many states, and an `episodic` one levels too."""
    space, actions, base = stack.env.observation_space, stack.env.action_space, stack.base
    if not isinstance(actions, spaces.Discrete):
        raise ValueError(f"this agent needs a Discrete action space, got {actions}")
    knows_states = base is not None and (stack.faithful or (tabular and space == base.observation_space))
    own = base.observer if base is not None and knows_states and isinstance(base.observer, OwnObserver) else None
    if by_look := own is not None and tabular and own.hides_states:  # a table over the states would be cheating
        knows_states = False
        stack.hide_states()
    learns_masks = stack.masked and not (knows_states and stack.model_masks)
    by_arrival = not (tabular or knows_states) and (learns_masks or not isinstance(space, spaces.Discrete))
    if own is not None:
        observer = own.looks if by_look else own.vectors
    elif base is not None and knows_states:
        observer = base.observer
    else:
        inner = base.observer if base is not None and actions == base.action_space else None
        observer = observer_of(space, inner, tabular=tabular, by_arrival=by_arrival)
    mdp = None if base is None else base.mdp
    if tabular and not (observer.tells_states_apart() or (by_features and _only_twins_look_alike(observer, mdp))):
        raise ValueError(
            'some states have the same features, and this agent must tell them apart: pass observation="index"'
        )
    levels, kind = None, ByArrival if by_arrival else ByState
    if mdp is not None and mdp.levels is not None and knows_states and (episodic or stack.faithful):
        if horizon not in (None, mdp.horizon):
            raise ValueError(f"horizon={horizon} contradicts the env's own horizon of {mdp.horizon}: leave it out")
        assert mdp.positions is not None and mdp.width is not None
        homogeneous = mdp.homogeneous and stack.timeless
        levels = Levels(mdp.levels, mdp.positions, mdp.terminal, mdp.width, homogeneous, False, mdp.gamma)
    elif episodic:
        if by_look and mdp is not None and horizon is None:
            horizon = mdp.horizon
        levels, kind = _counted_steps(stack, observer.n_states, knows_states or by_look, horizon), ByStepAndState

    first_observation = int(space.start) if isinstance(space, spaces.Discrete) else 0
    numbering = kind(observer, space.shape or (), first_observation, int(actions.start), own.coding if own else None)
    starts = stack.random_start
    n_states = observer.n_states if levels is None else len(levels.of_state)
    checks.size("a table over the states and actions", n_states * int(actions.n))
    available = np.ones((n_states, int(actions.n)), bool)
    if mdp is not None and stack.masked and not learns_masks:
        available.reshape(-1, *mdp.available.shape)[:] = mdp.available  # once for each step, if those are counted
    features = Features(observer, tabular=tabular, by_step=kind is ByStepAndState)
    can_end = mdp is not None and bool(mdp.ends.any())
    problem = Problem(
        n_states=n_states,
        n_actions=int(actions.n),
        gamma=DEFAULT_GAMMA if mdp is None else mdp.gamma,
        reward_range=_reward_range(stack),
        horizon=int(levels.of_state[-1]) if levels is not None else None if mdp is None else mdp.horizon,
        levels=levels,
        features=features,
        pair_features=PairFeatures(features, observer, n_states, int(actions.n)),
        random_start=starts.probability if starts is not None and starts.force_action else 0.0,
        resets=stack.reset_anywhere is not None,
        available=available,
        masked=stack.masked,
        learns_masks=learns_masks,
        can_end=can_end,
        hidden_ends=not stack.faithful or (can_end and not stack.tells_states),
    )
    return problem, numbering


def _only_twins_look_alike(observer: Observer, mdp: MDP | None) -> bool:
    """Whether states that look alike also have the same level, the same actions and the same end."""
    if mdp is None or observer.n_states != mdp.n_states:
        return False
    twins: Any = observer.over_states(observer.states_of)  # type: ignore[arg-type]
    return all(it is None or np.array_equal(it, it[twins]) for it in (mdp.levels, mdp.available, mdp.ends))


def _reward_range(stack: Stack) -> tuple[float, float] | None:
    if stack.base is None or not stack.keeps_rewards:
        return None
    return stack.base.mdp.reward_range if stack.base.reward_noise is None else (0.0, 1.0)


def _counted_steps(stack: Stack, width: int, knows_states: bool, horizon: int | None) -> Levels:
    """One level for each step."""
    limits = [limit for limit in (horizon, stack.time_limit) if limit is not None]
    if not limits:
        raise ValueError(
            "this agent needs episodes of bounded length: pass horizon=, or give the env a time limit. "
            "For exact regret and suboptimality, use a levelled env, such as one made from mdp.with_horizon(H)"
        )
    horizon = min(limits)
    checks.size(f"a table over {horizon} steps and {width} states", (horizon + 1) * width)
    levels, positions = np.divmod(np.arange((horizon + 1) * width, dtype=np.int32), width)
    terminal = levels == horizon
    if stack.base is not None and stack.tells_states:
        mdp = stack.base.mdp
        terminal |= (mdp.ends & (mdp.initial == 0))[positions]  # an episode that starts in an end takes a step there
    # A toy-text table P, like our own models, has no clock in it.
    homogeneous = stack.timeless and (knows_states or isinstance(getattr(stack.env.unwrapped, "P", None), dict))
    gamma = stack.base.mdp.gamma if stack.base is not None and stack.base.mdp.levels is not None else 1.0
    return Levels(frozen(levels), frozen(positions), frozen(terminal), width, homogeneous, True, gamma)
