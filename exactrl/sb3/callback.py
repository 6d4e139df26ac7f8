"""Exact scores in Stable-Baselines3's own logger."""

import dataclasses
import warnings
from typing import Any

import gymnasium as gym
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import unwrap_vec_wrapper

from exactrl import checks
from exactrl.sb3.regret import VecRecordRegret
from exactrl.scoring import networks
from exactrl.scoring.scores import ALIASED, SCORES, Scorer, unavailable
from exactrl.scoring.views import same_model, view_of
from exactrl.wrappers import RecordRegret


class ExactCallback(BaseCallback):
    """A callback that logs exact scores under `exact/` in Stable-Baselines3's logger. It does not change the training.

    It logs `suboptimality`, `entropy` and `kl`, and `critic_error` for an actor-critic. If the training envs are inside
    `RecordRegret`, it also logs their total `regret` or `gap_sum`. The agent is scored through the wrappers of its
    training env. For MaskablePPO, the scores follow the `use_masking` of `learn`.

    Args:
        env: An env that is made like the training envs. It is needed only if those have observation wrappers inside
            a `SubprocVecEnv`. An env with another model or other observations is refused.
        every: The number of steps between measurements. The start and the end are measured too.
        criterion: "average" measures suboptimality in gain. The default is the criterion of the `RecordRegret`, if
            there is one.

    Attributes:
        history: The measurements so far. Each is a dict of the scores and `steps`.
    """

    def __init__(self, env: gym.Env[Any, Any] | None = None, every: int = 2048, criterion: str | None = None) -> None:
        super().__init__()
        self.history: list[dict[str, float]] = []
        self._env, self._every = env, checks.integer("every", every)
        self._criterion = checks.choice("criterion", criterion, (None, "average"))
        self._regret, self._first_row = 0.0, 0

    def _on_training_start(self) -> None:
        given = None if self._env is None else view_of(self._env)
        criteria = {*self._of_recorders("criterion"), *filter(None, [self._criterion])}
        if len(criteria) > 1:
            raise ValueError("ExactCallback and each RecordRegret must have the same criterion")
        self._scorer = Scorer(self.training_env, given, criterion := next(iter(criteria), None))
        view = self._view = dataclasses.replace(self._scorer.view, shows_masks=self.locals.get("use_masking", True))
        trained, named = view.base, (given or view).base
        if not (same_model(named.mdp, trained.mdp) and named.observer.agrees_with(trained.observer)):
            raise ValueError(
                "ExactCallback's env has another model or other observations than the one being trained on: make it "
                "with the same arguments, instance_seed included, or leave it out"
            )
        if reason := networks.obstacle(self.model):
            raise TypeError(f"cannot read the policy: {reason}")
        left_out = unavailable(self.model, view, criterion)
        self._names = [name for name in SCORES if name not in left_out]
        if networks.is_actor_critic(self.model) and left_out and criterion is None:
            warnings.warn(f"critic_error is left out: {left_out['critic_error']}", stacklevel=1)
        if view.hides_states:
            warnings.warn(ALIASED, stacklevel=1)
        self._recorded = sum(ledger.total for ledger in self._of_recorders("ledger"))
        if self.num_timesteps == 0:
            self._regret, self._first_row = 0.0, len(self.history)
        self._steps = self.num_timesteps
        self._measure()

    def _on_step(self) -> bool:
        # As in a study, step t is measured once the next is under way, and so after the update that follows it.
        if self._is_due():
            self._measure()
        self._steps = self.num_timesteps
        if self._is_due():
            self._read_regret()
        return True

    def _on_training_end(self) -> None:
        self._steps = self.num_timesteps
        self._read_regret()
        self._measure()

    def _is_due(self) -> bool:
        return self._steps // self._every > self.history[-1]["steps"] // self._every

    def _of_recorders(self, attribute: str) -> list[Any]:
        """That of a `RecordRegret` around the vector, or else that of each one around a copy."""
        if (recorder := unwrap_vec_wrapper(self.training_env, VecRecordRegret)) is not None:
            return [getattr(recorder, attribute)]
        inside = [i for i, wrapped in enumerate(self.training_env.env_is_wrapped(RecordRegret)) if wrapped]
        return self.training_env.get_attr(attribute, inside)

    def _read_regret(self) -> None:
        before, self._recorded = self._recorded, sum(ledger.total for ledger in self._of_recorders("ledger"))
        self._regret += 0.0 if self._recorded == before else float(self._recorded - before)  # they may be infinite

    def _measure(self) -> None:
        # The model has counted the step that is under way, and DQN's warm-up goes by that count.
        counted, self.model.num_timesteps = self.model.num_timesteps, self._steps
        try:
            scores = self._regret_so_far() | self._scorer.score(self.model, self._names, self._view)
        finally:
            self.model.num_timesteps = counted
        self.history.append({"steps": self._steps} | scores)
        for name, value in scores.items():
            self.logger.record(f"exact/{name}", value)
        self.logger.dump(self._steps)

    def _regret_so_far(self) -> dict[str, float]:
        """Under its name. A regret that has become a gap sum is called so in the whole history of this training."""
        if not (ledgers := self._of_recorders("ledger")):
            return {}
        if all(ledger.name == "regret" for ledger in ledgers):
            return {"regret": self._regret}
        for row in self.history[self._first_row :]:
            if "regret" in row:
                row["gap_sum"] = row.pop("regret")
        return {"gap_sum": self._regret}
