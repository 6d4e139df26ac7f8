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
    """A finite Markov decision process. It cannot be changed, and it shares no memory with the arrays it was given.

    Args:
        transitions: A dense `(S, A, S)` array, a SciPy sparse `(S * A, S)` matrix, or a list of sparse `(S, S)`
            matrices, one for each action. Rows that sum to within 1e-6 of 1 are renormalised. To give a model other
            rewards, pass its `transitions`, and pass `initial` and `terminal` again.
        rewards: An `(S, A)` array, or a reward for each transition in any layout that `transitions` may have. With
            shape `(S,)`, a state's reward is paid for each step from it, and a terminal state pays its own once.
        gamma: The discount, from 0 to 1.
        initial: The start state, a distribution over the states, or a dict from states to their chances.
        terminal: The states that end an episode, as a list or a mask. Their transitions are ignored.
        available: An `(S, A)` mask of the actions that can be taken. A reward of `-inf`, or an empty row of
            transitions, also makes an action unavailable.
        action_first: True if the transitions, and any rewards for each transition, have the shape `(A, S, S)`, or
            are the actions' sparse matrices stacked. If it is left out and S equals A, they are read as `(S, A, S)`
            with a warning.
        terminal_rewards: "pay" pays a terminal state's rewards once, as a last step to a state that is appended.
            "ignore" drops them. If it is left out, a reward there that is not 0 or paid elsewhere is an error.
        features: What an agent observes by default, with shape `(S, d)` or `(S, A, d)`.
        levels: Each state's level, if every step leads to the next level. The states must be numbered level by
            level. Those of the last level are terminal.
        advised: An `(S, A)` mask that the env shows as advice, while it still executes the other actions.
        state_names: A hashable name for each state. `initial` and `terminal` may then use those that are not
            numbers, and the keys of a dict are always names.
        action_names: A hashable name for each action.
        grid: The lines of a map to draw. The states must be named `(row, column)`, and the actions must be up,
            right, down and left.
        observations: What an agent observes in each state by default, in place of `features`.
        observation_space: The Gymnasium space of `observations`.

    Attributes:
        n_states: The number of states, S.
        n_actions: The number of actions, A.
        gamma: The discount.
        rewards: The `(S, A)` mean rewards. An unavailable action has the reward of the action that is `executed`.
        initial: The distribution of the start state.
        terminal: A mask of the states that end an episode.
        available: An `(S, A)` mask of the actions that can be taken. In a terminal state, all can.
        action_names: The name of each action, or None.
        horizon: The last level. It is None for a model without levels, as are the next three.
        levels: Each state's level.
        positions: Each state's position within its level.
        width: The number of positions.
        base: The model from which `with_horizon` made this one, or None.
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
    homogeneous: bool  # whether steps depend on the position alone, as after `with_horizon`
    base: MDP | None
    given_features: Floats | None  # `features`, less the code of the level that `with_horizon` appends
    action_names: names.Names | None
    grid: tuple[str, ...] | None
    observed: Observed | None  # the model's own observations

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
        """Build a model from a row for each available pair of a state and an action, as QuantEcon does.

        Args:
            states: The state of each row.
            actions: The action of each row.
            transitions: The rows, dense or sparse, with a column for each next state.
            rewards: The reward of each row.
            **options: Further arguments of `MDP`, such as `gamma`.
        """
        entries, table, pairs = read_pairs(states, actions, transitions, rewards)
        available = pairs & arrays.read_mask("available", options.pop("available", None), table.shape)
        return cls(entries, table, available=available, **options)

    @classmethod
    def from_table(cls, P: Any, *, initial: Any = 0, gamma: float = 1.0) -> MDP:
        """Build a model from a table in the format of Gymnasium's toy-text envs. States and actions keep their numbers.

        Args:
            P: Nested dicts or lists, in which `P[state][action]` lists `(probability, next_state, reward, terminated)`
                for each outcome. An action without outcomes is unavailable.
            initial: The start state, a distribution over the states, or a dict from states to their chances.
            gamma: The discount.
        """
        return cls(**toy_text.read_table(P, initial), gamma=gamma)

    @classmethod
    def from_function(
        cls, step: Step, start: Any, actions: Actions, *, gamma: float = 1.0, max_states: int = 10**6
    ) -> MDP:
        """Build a model of the states that a function can reach. States and actions may be any hashable values.

        They are numbered as they are found. `state_names`, `action_names` and `index_of` translate the numbers.

        Args:
            step: `step(state, action)` yields `(probability, next_state, reward, done)` for each outcome. If it yields
                nothing, the action is unavailable.
            start: The start state, or a dict from states to their chances.
            actions: A list of the actions, or a function that gives the actions of a state.
            gamma: The discount.
            max_states: The search stops with an error once it has found more states than this.

        Raises:
            ValueError: If `step` or `actions` draws random numbers, reads the clock or has memory. A cache is allowed.
        """
        gamma = checks.number("gamma", gamma, 0, 1)
        return cls(**read_function(step, start, actions, max_states), gamma=gamma)

    @classmethod
    def low_rank(cls, features: Any, mu: Any, reward_weights: Any, *, gamma: float = 1.0, initial: Any = 0) -> MDP:
        """Build a linear MDP from its factors. The shapes say which of two forms is meant.

        In the standard form, `P(t | s, a) = features[s, a] @ mu[:, t]` and `r(s, a) = features[s, a] @ reward_weights`.
        Any factors will do whose product holds distributions. If a term of that product is negative, the factors are
        multiplied out, which is refused if `S * A * S` is over 20 million.

        In the other form, `P(t | s, a) = features[s] @ mu[:, a, t]` and `r(s, a) = features[s] @ reward_weights[:, a]`.
        Each row of `features` and each `mu[j, a]` must be a distribution.

        Args:
            features: Shape `(S, A, d)` in the standard form, and `(S, d)` in the other.
            mu: Shape `(d, S)` or `(d, A, S)`.
            reward_weights: Shape `(d,)` or `(d, A)`.
            gamma: The discount.
            initial: The start state, or a distribution over the states.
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
        """Build an exact model of an env, from its table `P` or by following every outcome of its own `step`.

        The env's time limit is not part of the model. A table may be on a wrapper, or on an env of the old `gym`.
        Taxi's `action_mask` is kept as advice. Its states after a delivery, which no episode reaches, are terminal.

        Args:
            env: A small env with `Discrete` actions. Its wrappers count as part of it. It is left as it was.
            gamma: The discount.
            initial: For an env with a table, a start to use in place of its `initial_state_distrib` or `isd`.
            seeds: Start only where `reset(seed=...)` does for these seeds, each equally often.
            ignore: Attributes to hold at their first value, such as `"step_count"` or `"logger.lines"`.
            state: A function that gets `env` and says what its state is. By default, all its attributes count.
            max_states: Exploring stops with an error once it has found more states than this.

        Raises:
            ValueError: If the env cannot be read exactly. The message says why.
        """
        from exactrl.mdp.readers.envs import read_env  # the explorer is large, and most programs never need it

        gamma = checks.number("gamma", gamma, 0, 1)
        return cls(**read_env(env, initial, seeds, ignore, state, max_states).arguments, gamma=gamma)

    def with_horizon(self, horizon: int, gamma: float = 1.0) -> MDP:
        """The task that ends after `horizon` steps, with a state for each time and each state that can be reached then.

        A new state's entry in `levels` is the time, and its entry in `positions` is the state of this model. Its name
        is `(time, name)`, and its features end in a one-hot code of the time. The levels of a large model share its
        transitions, so memory grows only with the number of new states and actions.

        Args:
            horizon: The number of steps. If every episode ends sooner, the new model has fewer levels.
            gamma: The discount of the new model. This model's own discount is not carried over.
        """
        return with_attributes(unroll(self, horizon, gamma))

    def with_observations(self, observations: Any, observation_space: Any) -> MDP:
        """The same model, with one of `observations` for each state. Its envs give those by default."""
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
        """Whether two non-terminal states have the same observation. `solve` may then beat every real agent."""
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
        """A mask of the terminal states, and at gamma 1 without levels of those that only stay put for no reward."""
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
        """Write the model to an `.npz` file.

        Names that are numbers, strings, or tuples or frozen sets of those are kept as they are. Any other name is kept
        as its `repr`, and `index_of` still finds it.
        """
        storage.save(path, "model", files.FORMAT_VERSION, files.storable(content_of(self)))

    @classmethod
    def load(cls, path: storage.PathLike) -> MDP:
        """Read and check a model that `save` wrote."""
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
