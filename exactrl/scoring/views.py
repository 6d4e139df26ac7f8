"""What an agent sees of each state, through the wrappers and the vectors around one of our envs."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import vector

from exactrl import checks
from exactrl.arrays import Floats
from exactrl.envs.own_observations import OwnObserver
from exactrl.mdp import MDP
from exactrl.mdp.model import content_of
from exactrl.mdp.readers.files import same_content
from exactrl.mdp.wrapping import HARMLESS_NAMES, is_harmless
from exactrl.scoring.batches import as_rows
from exactrl.scoring.errors import Unscorable
from exactrl.scoring.images import ChannelsFirst
from exactrl.scoring.networks import is_sb3_model, is_sb3_object
from exactrl.scoring.wrapper_trial import is_normaliser, transformed
from exactrl.wrappers.model import base_env, wrapper_names

# A wrapper is known by the classes whose `step` and `reset` it uses, so a subclass that overrides neither is known too.
_PASSING = {gym.Wrapper, gym.vector.VectorWrapper}
_OBSERVING = {
    gym.ObservationWrapper,
    gym.vector.VectorObservationWrapper,
    vector.NormalizeObservation,
    vector.TransformObservation,
    vector.VectorizeTransformObservation,
}
_REWARDING = {
    gym.RewardWrapper,
    gym.vector.VectorRewardWrapper,
    gym.wrappers.Autoreset,  # it adds a step that pays 0
    gym.wrappers.NormalizeReward,
    vector.NormalizeReward,
}
REWARDING_NAMES = {"ClipReward", "NormalizeReward", "TransformReward"}


class OutOfSight(Unscorable):
    """The envs inside a vector cannot be examined."""


@dataclass(frozen=True)
class View:
    """One copy of an env, as the agent at the far end of its wrappers has it.

    Attributes:
        base: The innermost env.
        space: The observation space that the agent is shown.
        layers: The wrappers that change observations, from the innermost out.
        changes_rewards: Whether a wrapper may make values differ from the model's.
        names: The class names of all the wrappers.
        masker: The outermost wrapper with a method `action_masks`, if any has one.
        shows_masks: False if the agent is run without asking for masks.
    """

    base: Any
    space: gym.Space[Any]
    layers: tuple[Any, ...] = ()
    changes_rewards: bool = False
    names: frozenset[str] = frozenset()
    masker: Any = None
    shows_masks: bool = True

    @property
    def normalisers(self) -> list[Any]:
        """The layers whose running statistics move as the env is stepped."""
        return [layer for layer in self.layers if is_normaliser(layer) or is_vec_normalize(layer)]

    @property
    def hides_states(self) -> bool:
        """Whether the model's own observations are shown, and one of them stands for several live states."""
        return isinstance(self.base.observer, OwnObserver) and self.base.observer.hides_states

    def shown(self, batch: Any) -> Any:
        """What the layers make of a batch of the base's observations."""
        for layer in self.layers:
            if isinstance(layer, ChannelsFirst):
                batch = layer(batch)
            else:
                batch = layer.normalize_obs(batch) if is_vec_normalize(layer) else transformed(layer, batch)
        return batch

    def given_to(self, agent: Any) -> View:
        """This view, with its images transposed if `agent` is a model of Stable-Baselines3 that does so itself."""
        if is_sb3_model(agent) and (layer := ChannelsFirst.between(self.space, agent.observation_space)):
            return dataclasses.replace(self, space=agent.observation_space, layers=(*self.layers, layer))
        return self

    def over_states(self, function: Callable[[Any], Floats]) -> Floats:
        """`function` of what the agent sees of every state, taken in batches of bounded size."""
        return self.base.observer.over_states(lambda batch: function(self.shown(batch)))

    def agrees_with(self, other: View) -> bool:
        """Whether every state looks the same in both."""
        if self.layers == other.layers and self.base.observer.agrees_with(other.base.observer):
            return True
        if not (self.layers or other.layers):
            return False
        ours, theirs = self.over_states(as_rows), other.over_states(as_rows)
        return ours.shape == theirs.shape and np.allclose(ours, theirs, rtol=1e-6, atol=0)

    def inside(self, wrapper: Any) -> View:
        """This view, from outside one more wrapper."""
        name, layers, changes_rewards = type(wrapper).__name__, self.layers, self.changes_rewards
        kinds = set() if is_harmless(wrapper) else _stepping_classes(wrapper) - _PASSING
        if is_vec_normalize(wrapper) and all(kind.__module__.startswith("stable_baselines3.") for kind in kinds):
            layers += (wrapper,) * wrapper.norm_obs
            changes_rewards |= wrapper.norm_reward
        elif is_sb3_object(wrapper, "common.vec_env:VecTransposeImage", exactly=True):
            layers += tuple(filter(None, [ChannelsFirst.between(self.space, wrapper.observation_space)]))
        elif kinds and kinds <= _OBSERVING:
            layers += (wrapper.wrapper if isinstance(wrapper, vector.VectorizeTransformObservation) else wrapper,)
        elif kinds and kinds <= _REWARDING:
            changes_rewards = True
        elif kinds:
            raise Unscorable(
                f"the wrapper {name} may have memory or change actions, so a policy behind it is no table over states"
            )
        masker = wrapper if isinstance(wrapper, gym.Wrapper) and hasattr(wrapper, "action_masks") else self.masker
        return View(self.base, _space_of(wrapper), layers, changes_rewards, self.names | {name}, masker)


def observations(env: Any) -> Any:
    """Return the observation of every state as one batch, in the order of the states.

    Args:
        env: One of our envs or a vector of them. Its observation wrappers are applied. It is not stepped, and the
            statistics of a normaliser do not change.
    """
    view = view_of(env)
    observer = view.base.observer
    checks.size("every state's observation", observer.n_states * observer.size)
    return view.shown(observer.observe(np.arange(observer.n_states)))


def view_of(env: Any, stand_in: View | None = None) -> View:
    """The view that all the copies in `env` share. `stand_in` is that of the copies in other processes, if any."""
    return common_view(views_of(env, stand_in))


def common_view(views: list[View]) -> View:
    """The first of `views`, provided that all are of one of our models and show it alike."""
    first = views[0]
    for view in views:
        base_env(view.base)
        if not same_model(view.base.mdp, first.base.mdp):
            raise Unscorable("the copies of the env differ, so they have no one model")
        if not view.agrees_with(first):
            raise Unscorable("the copies of the env show a state in different ways, so there is no one policy")
    return dataclasses.replace(first, changes_rewards=any(view.changes_rewards for view in views))


def views_of(env: Any, stand_in: View | None = None) -> list[View]:
    """The view of each copy in `env`, whose base may be anyone's env."""
    if isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
        return [view.inside(env) for view in views_of(env.env, stand_in)]
    if is_sb3_object(env, "common.vec_env:VecEnvWrapper"):
        return [view.inside(env) for view in views_of(env.venv, stand_in)]
    if isinstance(env, gym.Env):
        return [View(env, env.observation_space)]
    if not is_env(env):
        raise TypeError(f"expected an env from gym.make or gym.make_vec, got {type(env).__name__}")
    if all(kind.__module__.startswith("exactrl.") for kind in _stepping_classes(env)):
        return views_of(env.engine.env)
    if type(env) is gym.vector.SyncVectorEnv or is_sb3_object(env, "common.vec_env:DummyVecEnv", exactly=True):
        return [view for copy in env.envs for view in views_of(copy)]
    if is_sb3_object(env, "common.vec_env:SubprocVecEnv", exactly=True) and not env.closed:
        return _remote_views(env, stand_in)
    raise OutOfSight(f"the envs inside {type(env).__name__} cannot be seen: pass one from gym.make instead")


def is_env(value: object) -> bool:
    """Whether it is an env or a vector of them, of Gymnasium or of Stable-Baselines3."""
    return isinstance(value, gym.Env | gym.vector.VectorEnv) or is_sb3_object(value, "common.vec_env:VecEnv")


def is_vec_normalize(value: object) -> bool:
    """Whether it is Stable-Baselines3's `VecNormalize`."""
    return is_sb3_object(value, "common.vec_env:VecNormalize")


def same_model(one: MDP, other: MDP) -> bool:
    """Whether two models are equal in every number."""
    return one is other or (one.n_states == other.n_states and same_content(content_of(one), content_of(other)))


def _remote_views(env: Any, stand_in: View | None) -> list[View]:
    """Only the names of the wrappers are asked for, since one that cannot be pickled would kill its process."""
    views, inner = [], () if stand_in is None else stand_in.layers
    layers = tuple(layer for layer in inner if isinstance(layer, gym.Wrapper))
    for index, text in enumerate(env.env_method("__str__")):
        if "<MDPEnv" not in text:
            raise OutOfSight("the envs inside SubprocVecEnv are not ExactRL's, so their model is unknown")
        names = wrapper_names(text)
        others = [name for name in reversed(names) if name not in HARMLESS_NAMES | REWARDING_NAMES]
        if "NormalizeObservation" in others:
            raise Unscorable("NormalizeObservation keeps its statistics in other processes: use VecNormalize instead")
        if others != [type(layer).__name__ for layer in layers]:
            raise Unscorable(
                f"the envs in other processes are inside {', '.join(others) or 'no wrapper of observations'}: pass an "
                "env that is made as they were"
            )
        base, changes_rewards = env.get_attr("unwrapped", index)[0], bool(REWARDING_NAMES & set(names))
        views.append(View(base, env.observation_space, layers, changes_rewards, frozenset(names)))
    return views


def _stepping_classes(env: Any) -> set[type]:
    """The classes that define how `env` steps and resets. `object` stands for a method set on the instance."""
    names = ("step_wait", "step_async", "reset") if hasattr(type(env), "step_wait") else ("step", "reset")
    kinds = {next(kind for kind in type(env).__mro__ if name in vars(kind)) for name in names}
    return kinds | ({object} if vars(env).keys() & {"step", *names} else set())


def _space_of(env: Any) -> gym.Space[Any]:
    return env.single_observation_space if isinstance(env, gym.vector.VectorEnv) else env.observation_space
