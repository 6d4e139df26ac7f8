"""The `MDP` class."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from exactrl import checks, storage
from exactrl.arrays import Bools, Floats, Ints, frozen
from exactrl.mdp import display, names
from exactrl.mdp.horizon import unroll
from exactrl.mdp.levels import Levels
from exactrl.mdp.observed import Observed, read_observed
from exactrl.mdp.readers import arrays, files, toy_text
from exactrl.mdp.readers.arguments import read_arguments
from exactrl.mdp.readers.factors import read_linear
from exactrl.mdp.readers.function import Actions, Step, read_function
from exactrl.mdp.readers.pairs import read_pairs
from exactrl.mdp.sampling import AliasTable, Sampler
from exactrl.mdp.transitions import Transitions, listed
from exactrl.mdp.transitions.sparse import SplitByReward, executed_actions

if TYPE_CHECKING:
    import gymnasium as gym


class MDP:
    """A finite Markov decision process. It is immutable, and shares no memory with the arrays it was given.

    Args:
        transitions: A dense `(S, A, S)` array, a SciPy sparse `(S * A, S)` matrix, or a list of sparse `(S, S)`
            matrices, one for each action. Or the `transitions` of another model, to change its rewards or its gamma.
            Rows within 1e-6 of summing to 1 are renormalised.
        rewards: `(S, A)`, or one for each transition, in any form that `transitions` may have. Or `(S,)`, which is
            paid for each step from a state, and at a terminal state once, as a last step.
        gamma: The discount, from 0 to 1.
        initial: The start state, or a distribution over states.
        terminal: A mask, or a list of states. They absorb, whatever their transitions hold.
        available: The `(S, A)` actions that can be taken. A reward of `-inf` or an empty row also rules one out.
        action_first: Whether transitions, and rewards for each of them, are `(A, S, S)`.
        terminal_rewards: Whether the rewards of a terminal state are paid once, as a last step to a state that is
            appended, or ignored. Left out, a reward there that nothing else pays is an error.
        features: `(S, dim)` or `(S, A, dim)`. By default an agent observes those of its state.
        levels: Each state's level, for a model in which every step leads to the next level. The states are
            numbered level by level, and those of the last level are terminal.
        advised: An `(S, A)` mask that an env shows, although it executes the other available actions too.
        state_names: A hashable value for each state.
        action_names: A hashable value for each action.
        grid: The lines of a map, if the states are named `(row, column)` and the actions are up, right, down, left.
        observations: What an agent sees of each state by default, as values of `observation_space`.
        observation_space: Any Gymnasium space.

    Attributes:
        rewards: The mean reward of each state and action. An unavailable pair has that of the `executed` one.
        initial: The distribution of the start state.
        terminal: A mask of the states that end an episode.
        available: A mask of the actions that can be taken. In a terminal state all can.
        horizon: The number of the last level. None unless the model is levelled, as are the next three.
        levels: Each state's level.
        positions: Each state's position within its level.
        width: The number of positions.
        homogeneous: Whether transitions and rewards depend on the position alone, as after `with_horizon`.
        base: The model that `with_horizon` made this one from, or None.
        observed: The model's own observations, or None.
    """

    n_states: int
    n_actions: int
    gamma: float
    transitions: Transitions
    rewards: Floats
    transition_rewards: Floats | None  # aligned with the entries of sparse transitions
    outcomes: SplitByReward | None  # None unless a transition has several rewards
    initial: Floats
    terminal: Bools
    available: Bools
    advised: Bools | None
    horizon: int | None
    levels: Ints | None
    positions: Ints | None
    width: int | None
    homogeneous: bool
    base: MDP | None
    given_features: Floats | None  # `features`, less the code of the level that `with_horizon` appends
    action_names: names.Names | None
    grid: tuple[str, ...] | None
    observed: Observed | None

    def __init__(
        self,
        transitions: Any,
        rewards: Any,
        *,
        gamma: float = 1.0,
        initial: Any = 0,
        terminal: Any = None,
        available: Any = None,
        action_first: bool | None = None,
        terminal_rewards: Literal["ignore", "pay"] | None = None,
        features: Any = None,
        levels: Any = None,
        advised: Any = None,
        state_names: Any = None,
        action_names: Any = None,
        grid: Any = None,
        observations: Any = None,
        observation_space: Any = None,
    ) -> None:
        given = {name: value for name, value in locals().items() if name != "self"}
        vars(self).update(read_arguments(**given))

    @classmethod
    def from_pairs(cls, states: Any, actions: Any, transitions: Any, rewards: Any, **options: Any) -> MDP:
        """From a row for each available pair: row i of `transitions` and `rewards[i]` are for `states[i], actions[i]`.

        `transitions` is dense or sparse, with a column for each state. The `options` are those of `MDP`.
        """
        entries, table, pairs = read_pairs(states, actions, transitions, rewards)
        available = pairs & arrays.read_mask("available", options.pop("available", None), table.shape)
        return cls(entries, table, available=available, **options)

    @classmethod
    def from_table(cls, P: Any, *, initial: Any = 0, gamma: float = 1.0) -> MDP:
        """From a table `P[state][action] = [(probability, next_state, reward, terminated), ...]`, keeping its numbers.

        A state that an episode can only end in becomes terminal. For other endings, one terminal state is appended.
        An action that a state leaves out, or lists no outcome for, is unavailable.
        """
        return cls(**toy_text.read_table(P, initial), gamma=gamma)

    @classmethod
    def from_function(
        cls, step: Step, start: Any, actions: Actions, *, gamma: float = 1.0, max_states: int = 10**6
    ) -> MDP:
        """From a function, over the states that can be reached. States and actions are any hashable values.

        Args:
            step: `step(state, action)` yields `(probability, next_state, reward, done)` for each outcome.
            start: A state, or a dict from states to their chances.
            actions: A list, or a function that gives the actions of a state.
            gamma: The discount.
            max_states: The search is refused once it finds more.
        """
        gamma = checks.number("gamma", gamma, 0, 1)
        return cls(**read_function(step, start, actions, max_states), gamma=gamma)

    @classmethod
    def low_rank(cls, features: Any, mu: Any, reward_weights: Any, *, gamma: float = 1.0, initial: Any = 0) -> MDP:
        """A linear MDP, in one of two forms. It is kept as factors, unless their product has negative terms.

        With shapes `(S, A, d)`, `(d, S)` and `(d,)`, `P(t | s, a) = features[s, a] @ mu[:, t]` and
        `r(s, a) = features[s, a] @ reward_weights`. Any factors will do whose product holds distributions.

        With shapes `(S, d)`, `(d, A, S)` and `(d, A)`, `P(t | s, a) = features[s] @ mu[:, a, t]` and
        `r(s, a) = features[s] @ reward_weights[:, a]`. Each row of `features` and each `mu[j, a]` is a distribution.
        """
        return cls(**read_linear(features, mu, reward_weights), gamma=gamma, initial=initial)

    @classmethod
    def from_gymnasium(
        cls,
        env: gym.Env[Any, Any],
        gamma: float = 1.0,
        *,
        initial: Any = None,
        seeds: Iterable[int] | None = None,
        ignore: Iterable[str] = (),
        state: Callable[[Any], Any] | None = None,
        max_states: int = 10**6,
    ) -> MDP:
        """From an env's table `P` where that describes it, and else by taking every branch of its own `step`.

        An env that cannot be read exactly is refused. A time limit is no part of the model.

        Args:
            env: A small env with `Discrete` actions. Its wrappers are part of it, and it is left as it was.
            gamma: The discount.
            initial: Replaces the start of an env that has a table.
            seeds: The starts are those of `reset(seed=...)` for these, in place of all that `reset` can give.
            ignore: The names of attributes to hold at their first value, such as a count of the steps.
            state: A function of `env` that says what its state is, in place of all its attributes.
            max_states: Exploring is refused once it finds more.
        """
        from exactrl.mdp.readers.envs import read_env  # the explorer is large, and most programs never need it

        gamma = checks.number("gamma", gamma, 0, 1)
        return cls(**read_env(env, initial, seeds, ignore, state, max_states).arguments, gamma=gamma)

    def with_horizon(self, horizon: int, gamma: float = 1.0) -> MDP:
        """The task of `horizon` steps, discounted by `gamma`: a state for each time and state that can be reached.

        A new state's `levels` entry is the time, and its `positions` entry is the state of this model. If every
        episode ends sooner, so do the levels.
        """
        return with_attributes(unroll(self, horizon, gamma))

    def with_observations(self, observations: Any, observation_space: Any) -> MDP:
        """The same model, with one of `observations` for each state. Its envs show them by default."""
        if self.base is not None:
            raise ValueError("give the model its observations first, and then its horizon")
        observed = read_observed(observations, observation_space, self.n_states)
        return self._changed("aliased", observed=observed)

    def with_gamma(self, gamma: float) -> MDP:
        """The same model with another discount, from 0 to 1."""
        return self._changed("ends", gamma=checks.number("gamma", gamma, 0, 1))

    def _changed(self, outdated: str, **attributes: Any) -> MDP:
        """A copy with new `attributes`, and without the cached property that depends on them."""
        return with_attributes({name: it for name, it in vars(self).items() if name != outdated} | attributes)

    def index_of(self, state: Hashable) -> int:
        """The number of the state that has this name. After `with_horizon`, a name is `(time, name)`."""
        if self.state_names is None:
            raise ValueError("the states of this model have no names: pass state_names, or use MDP.from_function")
        return names.index_of(state, self._numbers)

    @cached_property
    def state_names(self) -> names.Names | None:
        """The name of each state, or None. After `with_horizon`, a name is `(time, name)`."""
        if self.base is None or (named := self.base.state_names) is None:
            return None
        assert self.levels is not None and self.positions is not None
        return tuple(zip(self.levels.tolist(), map(named.__getitem__, self.positions.tolist()), strict=True))

    @cached_property
    def aliased(self) -> bool:
        """Whether one of its own observations hides several live states, so that `solve` may beat every agent."""
        return self.observed is not None and self.observed.hides_states(~self.terminal)

    @property
    def held(self) -> dict[str, Any]:
        """The attributes that were held when the env was explored, with the value of each."""
        return {} if self.observed is None else dict(self.observed.held)

    @cached_property
    def masked(self) -> bool:
        """Whether any action is unavailable."""
        return not self.available.all()

    @cached_property
    def executed(self) -> Ints:
        """For each state and action, what an env executes: the action, or else the state's first available one."""
        return frozen(executed_actions(self.available))

    @cached_property
    def action_mask(self) -> Bools | None:
        """The `(S, A)` mask that an env shows, or None if it shows none."""
        if self.advised is not None:
            return frozen(self.advised & self.available)
        return self.available if self.masked or (self.base is not None and self.base.masked) else None

    @cached_property
    def ends(self) -> Bools:
        """`terminal`, and at gamma 1 without levels also the states whose every action stays there for no reward."""
        unpaid = ~self.terminal & ~self.rewards.any(axis=1)
        if self.gamma < 1 or self.horizon is not None or not unpaid.any():
            return self.terminal
        return frozen(self.terminal | (unpaid & self.transitions.absorbing()))

    @cached_property
    def features(self) -> Floats | None:
        """`(S, dim)`, `(S, A, dim)` or None. After `with_horizon` each row ends in a one-hot code of its level."""
        if self.given_features is None or not self.homogeneous:
            return self.given_features
        assert self.levels is not None and self.horizon is not None
        *rows, dim = self.given_features.shape
        checks.size("the table of features", math.prod(rows) * (dim + self.horizon + 1))
        table = np.zeros((*rows, dim + self.horizon + 1))
        table[..., :dim] = self.given_features
        table[np.arange(self.n_states), ..., dim + self.levels] = 1
        return frozen(table)

    @cached_property
    def reward_range(self) -> tuple[float, float]:
        """The least and the greatest reward that a step can pay."""
        payer, live = self._payer, ~self.terminal
        if payer is not self:
            assert self.positions is not None
            live = np.bincount(self.positions[live], minlength=payer.n_states) > 0
        transitions, rewards = _outcomes_of(payer)
        paid = (
            payer.rewards[live] if rewards is None else rewards[np.repeat(live, listed(transitions).entries_by_state)]
        )
        return float(paid.min()), float(paid.max())

    @cached_property
    def sampler(self) -> Sampler:
        """The tables from which steps are drawn."""
        transitions, rewards = _outcomes_of(self._payer)
        if self._payer is not self:
            transitions = dataclasses.replace(self.transitions, base=transitions)  # type: ignore[call-arg]
        return transitions.sampler(self._payer.rewards, rewards)

    @cached_property
    def start_sampler(self) -> AliasTable:
        """The table from which start states are drawn."""
        states = np.flatnonzero(self.initial).astype(np.int32)
        return AliasTable.build(np.array([0, len(states)], np.int32), self.initial[states], states)

    @property
    def _payer(self) -> MDP:
        """The model whose rewards a step pays: this one, or the one whose transitions its levels share."""
        return self if self.base is None or self.transitions.is_sparse else self.base

    @cached_property
    def _numbers(self) -> dict[Hashable, int]:
        return names.numbered(self.state_names or ())

    def to_dense(self) -> tuple[Floats, Floats]:
        """New arrays `(P, R)`: the `(S, A, S)` transitions and the `(S, A)` mean rewards, `-inf` where unavailable."""
        checks.size("a dense copy of this model", self.n_states * self.n_actions * self.n_states)
        return self.transitions.to_dense(), np.where(self.available, self.rewards, -np.inf)

    def save(self, path: storage.PathLike) -> None:
        """Write the model to an `.npz` file, atomically."""
        storage.save(path, "model", files.FORMAT_VERSION, files.storable(content_of(self)))

    @classmethod
    def load(cls, path: storage.PathLike) -> MDP:
        """Read a model that `save` wrote, and check it as any other."""
        with storage.load(path, "model", files.FORMAT_VERSION) as content:
            try:
                return _from_content(content)
            except ValueError as error:
                raise ValueError(f"{path} is a damaged exactrl model file: {error}") from error

    def __repr__(self) -> str:
        task = f"gamma={self.gamma}"
        if self.horizon is not None:
            task = f"horizon={self.horizon}" + (f", {task}" if self.gamma < 1 else "")
        return f"MDP(n_states={self.n_states}, n_actions={self.n_actions}, {task})"

    def _repr_html_(self) -> str:
        return display.model_table(self).as_html()

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"an MDP is immutable: make a new one to change {name}")

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)

    def __deepcopy__(self, memo: dict[int, object]) -> MDP:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_content, (content_of(self),)


def _outcomes_of(mdp: MDP) -> tuple[Transitions, Floats | None]:
    """The transitions, listed once for each of their rewards, and those rewards if they have their own."""
    return mdp.outcomes or (mdp.transitions, mdp.transition_rewards)


def content_of(mdp: MDP) -> dict[str, Any]:
    """All that defines `mdp`, as nested dicts of arrays."""
    if mdp.base is not None:
        return {"base": content_of(mdp.base), "horizon": mdp.horizon, "gamma": mdp.gamma}
    content = {"rewards": mdp.rewards, "gamma": mdp.gamma, "initial": mdp.initial, "terminal": mdp.terminal}
    transitions, rewards = _outcomes_of(mdp)
    content |= (stored := transitions.content())
    if rewards is not None:
        content["rewards"] = listed(transitions).own_entries(rewards).rewards
    if "sparse" in stored or mdp.given_features is not stored["low_rank"]["features"]:  # factors may be the features
        content["features"] = mdp.given_features
    if mdp.levels is not None:
        assert mdp.positions is not None and mdp.width is not None
        content["levels"] = Levels(mdp.levels, mdp.positions, mdp.width, mdp.homogeneous)._asdict()
    if mdp.observed is not None:
        content["observed"] = mdp.observed.content()
    return content | {name: value for name in files.LABELS if (value := getattr(mdp, name)) is not None}


def with_own_transitions(mdp: MDP) -> MDP:
    """The same model, with a copy for each level of any sparse transitions that its levels share."""
    if mdp.base is None or mdp.horizon is None or mdp.transitions.is_sparse or not mdp.base.transitions.is_sparse:
        return mdp
    return with_attributes(unroll(mdp.base, mdp.horizon, mdp.gamma, worth_copying=2**62))


def with_attributes(attributes: dict[str, Any]) -> MDP:
    """A model of parts that are known to be right. Nothing is checked or copied."""
    mdp = object.__new__(MDP)
    vars(mdp).update(attributes)
    return mdp


# Pickles refer to this by its module and name.
def _from_content(content: dict[str, Any]) -> MDP:
    content = files.migrated(content)
    if "base" in content:
        return _from_content(content["base"]).with_horizon(content["horizon"], content["gamma"])
    return MDP(**files.arguments_of(content))
