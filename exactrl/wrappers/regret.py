"""Regret as a sum of gaps, which needs nothing from the agent."""

from __future__ import annotations

import math
import pkgutil
from collections.abc import Collection
from typing import Any, NamedTuple, SupportsFloat

import gymnasium as gym
import numpy as np

from exactrl import checks
from exactrl.arrays import Bools, Floats, frozen
from exactrl.jit import helper
from exactrl.mdp import MDP
from exactrl.wrappers.limits import time_limit_of
from exactrl.wrappers.model import ModelWrapper, base_env, wrappers_of

_ROUNDING = 1e-9  # of the largest value: the solver's guarantee
_UNBROKEN = "the average reward is that of one unbroken trajectory"


class Costs(NamedTuple):
    """What a model charges for each thing that an agent may do. `for_gain` says how average reward differs.

    Attributes:
        gaps: `V*(s) - Q*(s, a)` of the executed action. It is infinite or NaN if that action risks a trap.
        forfeits: `V*(s)`, which an episode that is abandoned in s could still have earned.
        ends: The states in which an episode is over.
        reset_episode: `V*(s0)`, which an episode whose start the agent chose has forgone.
        whole: Whether episodes are undiscounted and never truncated, so that their gaps sum to the regret.
        priced: Whether the two prices apply: that holds, and no state is worth less than earning nothing.
    """

    gaps: Floats
    forfeits: Floats
    ends: Bools
    reset_episode: float
    whole: bool
    priced: bool

    @classmethod
    def of(cls, mdp: MDP, time_limit: int | None = None) -> Costs:
        """The costs of `mdp`, inside a time limit if there is one."""
        from exactrl.exact import solve

        best = solve(mdp)
        trapped = ~np.isfinite(best.V)  # no action is better than another there, and the way in has been charged
        with np.errstate(invalid="ignore"):
            gaps = np.where((best.policy > 0) | trapped[:, None], 0.0, np.maximum(best.V[:, None] - best.Q, 0.0))
        if mdp.masked:
            gaps = np.take_along_axis(gaps, mdp.executed, axis=1)
        whole = mdp.gamma == 1 and (time_limit is None or (mdp.horizon is not None and time_limit >= mdp.horizon))
        priced = whole and not trapped.any() and bool(best.V.min() >= -_ROUNDING * np.abs(best.V).max())
        reset_episode = max(best.value, 0.0) if priced else best.value
        return cls(frozen(gaps), frozen(np.maximum(best.V, 0.0)), mdp.ends, float(reset_episode), whole, priced)

    @classmethod
    def for_gain(cls, mdp: MDP) -> Costs:
        """The regret of Jaksch, Ortner and Auer, "Near-optimal Regret Bounds for Reinforcement Learning".

        A step costs the start's optimal gain less its mean reward. A reset is a free move to the start, so it costs
        the bias that it gains. No such price makes up for a change of gain, or for a start of the agent's choosing.
        """
        from exactrl.exact import solve

        best = solve(mdp, criterion="average")
        assert best.gain is not None
        as_good = np.abs(best.gain - best.value) <= 2 * _ROUNDING * max(1.0, np.abs(best.gain).max())
        forfeits = np.where(as_good & as_good[mdp.initial > 0].all(), mdp.initial @ best.V - best.V, np.nan)
        return cls(frozen(best.value - mdp.rewards), frozen(forfeits), mdp.ends, math.nan, True, True)


class Ledger:
    """The regret of one copy of an env. `RecordRegret` runs it as Python, and the compiled loop inlines it.

    Attributes:
        total: The sum so far.
        latest: What it has grown by from the end of the step before the latest to the end of that one.
        is_regret: False once `total` is only a sum of gaps.
    """

    def __init__(self, costs: Costs) -> None:
        self.costs = costs
        self.total, self.latest, self.is_regret = 0.0, 0.0, costs.whole
        self._reached = -1  # the state after the episode's latest step
        self._forced, self._chosen_start, self._forfeit = False, False, 0.0

    @property
    def name(self) -> str:
        """What `total` may be called: "regret" or "gap_sum"."""
        return "regret" if self.is_regret else "gap_sum"

    @helper
    def restart(self, chosen_start: bool, forced: bool) -> float:
        """Begin an episode, whose first action may be `forced`. Gives the cost of abandoning the last one."""
        costs, cost = self.costs, 0.0
        if self._reached >= 0 and not costs.ends[self._reached] and not self._chosen_start:
            self._forfeit = cost = costs.forfeits[self._reached] if costs.priced else 0.0
            self.total += cost
            self.is_regret = costs.priced
        self._reached, self._forced, self._chosen_start = -1, forced, chosen_start
        return cost

    @helper
    def charge(self, state: int, action: int, next_state: int) -> float:
        """Count a step, and give its cost."""
        costs, first = self.costs, self._reached < 0
        cost = 0.0 if first and self._forced else costs.gaps[state, action]
        if self._chosen_start:
            if costs.priced:
                cost = costs.reset_episode if first else 0.0
            self.is_regret = costs.priced
        self._reached = next_state
        self.total += cost
        self.latest, self._forfeit = cost + self._forfeit, 0.0
        return cost

    @helper
    def resume(self, state: int, chosen_start: bool) -> None:
        """Take over an episode that has reached `state`, and whose steps so far were counted elsewhere."""
        self._reached, self._chosen_start = state, chosen_start


class Recorder:
    """What `RecordRegret` shows, around one env or a vector."""

    ledger: Ledger
    criterion: str | None

    @property
    def total(self) -> float:
        """The sum so far, over all the copies. No reset clears it."""
        return float(self.ledger.total)

    @total.setter
    def total(self, value: float) -> None:
        self.ledger.total = float(value)

    @property
    def name(self) -> str:
        """What `total` may be called: "regret", or "gap_sum" if it is only a sum of gaps."""
        return self.ledger.name

    def __repr__(self) -> str:
        return f"<RecordRegret, {self.name}={self.total:.6g}>"

    def _open_ledger(self, mdp: MDP, time_limit: int | None, wrappers: Collection[str], criterion: str | None) -> None:
        self.criterion = checks.choice("criterion", criterion, (None, "average"))
        if criterion is None:
            self.ledger = Ledger(Costs.of(mdp, time_limit))
            return
        if mdp.ends.any():
            remedy = "leave out the criterion"
            if not mdp.terminal.any():
                remedy = f"at gamma 1 state {mdp.ends.argmax()} is an end, as it absorbs. Give the model a lower gamma"
            raise ValueError(f"{_UNBROKEN}, but this model's episodes can end: {remedy}")
        if time_limit is not None:
            raise ValueError(f"{_UNBROKEN}, but this env has a time limit: make it with max_episode_steps=-1")
        for name in ("RandomStart", "ResetAnywhere"):
            if name in wrappers:
                raise ValueError(f"{_UNBROKEN} from the model's own start, so it cannot be measured under {name}")
        self.ledger = Ledger(Costs.for_gain(mdp))

    def _require_priced_reset(self, chosen_start: bool) -> None:
        if self.criterion is not None and (chosen_start or math.isnan(self.ledger.total)):
            raise ValueError(f"{_UNBROKEN}, and has no price for a chosen start, or for a reset that changes the gain")


class RecordRegret(Recorder, ModelWrapper):
    """Records the exact regret of any library's agent while it learns.

    Each step's regret, `V*(s) - Q*(s, a)`, is put in `info["regret"]`. A forced action costs nothing.

    Two further costs apply if episodes are undiscounted and never truncated, and no state has a negative value. An
    episode whose start the agent chose costs the optimal value once, and nothing more. An episode that a reset cuts
    short costs `V*` of the state that it was left in, which is added to the next step's `info["regret"]`.

    Args:
        env: One of our envs, with any `RandomStart`, `ResetAnywhere` and time limit inside. It may also be a vector
            env of Gymnasium or Stable-Baselines3, and the result is then a wrapper of that kind.
        criterion: With "average", a step's regret is the optimal gain minus the step's mean reward, which may be
            negative. The env must then never end, and must have no time limit.

    Attributes:
        total: The sum so far, over all the copies of the env. A reset does not clear it.
        name: "regret" if `total` is an amount of lost reward, and "gap_sum" if it is only a sum of gaps.
    """

    def __new__(cls, env: Any = None, *args: Any, **kwargs: Any) -> Any:
        if isinstance(env, gym.vector.VectorEnv):
            return pkgutil.resolve_name("exactrl.wrappers.vector_regret:VectorRecordRegret")(env, *args, **kwargs)
        if hasattr(type(env), "step_wait"):
            return pkgutil.resolve_name("exactrl.sb3.regret:VecRecordRegret")(env, *args, **kwargs)
        return super().__new__(cls)

    def __init__(self, env: Any, criterion: str | None = None) -> None:
        self._base = base_env(env)
        if any(isinstance(inner, RecordRegret) for inner in wrappers_of(env)):
            raise ValueError("this env is inside RecordRegret already")
        super().__init__(env, criterion=criterion)
        wrappers = {type(inner).__name__ for inner in wrappers_of(env)}
        self._open_ledger(self._base.mdp, time_limit_of(env), wrappers, criterion)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self.ledger.restart(bool(options), info.get("forced_action", -1) >= 0)
        self._require_priced_reset(bool(options))
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        episode = self._base.episode
        state = episode.state
        result = self.env.step(action)
        self.ledger.charge(state, episode.action, episode.state)
        result[4]["regret"] = float(self.ledger.latest)
        return result
