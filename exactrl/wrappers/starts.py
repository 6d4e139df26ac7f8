"""The two ways of Dim and Mansour to start episodes elsewhere: at random (section 4.1) and at will (section 4.2)."""

from typing import Any, SupportsFloat, TypeGuard

import gymnasium as gym

from exactrl import checks
from exactrl.envs.env import MDPEnv, start_state
from exactrl.envs.starts import DEFAULT_PROBABILITY, START_UNIFORMS, RandomStarts, starts_generator
from exactrl.envs.uniforms import Uniforms, read_seed
from exactrl.wrappers.model import ModelWrapper, base_env, wrappers_of
from exactrl.wrappers.regret import RecordRegret


class _ForcedStart(ModelWrapper):
    """Lets a reset fix the first action: `info["forced_action"]` announces it, and `info["action"]` reports it."""

    def __init__(self, env: gym.Env[Any, Any], **arguments: Any) -> None:
        self._base = self._base_of(env)
        for inner in wrappers_of(env):
            if isinstance(inner, RecordRegret):
                raise ValueError(f"RecordRegret must be outermost: put it around {type(self).__name__}")
            if type(inner) is type(self):
                raise ValueError(f"this env is inside {type(self).__name__} already")
        super().__init__(env, **arguments)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        result = self.env.step(action)
        result[4]["action"] = self._base.episode.action
        return result

    def _base_of(self, env: gym.Env[Any, Any]) -> MDPEnv:
        name = type(self).__name__
        if isinstance(env, gym.vector.VectorEnv):
            remedy = f'gym.make_vec(..., vectorization_mode="sync", wrappers=[exactrl.{name}])'
            raise TypeError(f"{name} goes around each copy of a vector env, as in {remedy}")
        if isinstance(env, gym.Env) and not isinstance(env.unwrapped, MDPEnv):
            raise ValueError(
                f"{name} cannot set the state of {env.unwrapped}, which is not an ExactRL env. Put it around "
                'gym.make("ExactRL/MDP-v0", mdp=exactrl.MDP.from_gymnasium(env, gamma=...)). A study does that for you '
                f'if its wrappers list "{name}" itself, and not a function that calls it'
            )
        return base_env(env)

    def _start(self, seed: int | None, options: dict[str, Any] | None, action: int) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        episode = self._base.episode
        if action >= 0 and self._base.mdp.masked:
            action = int(self._base.mdp.executed[episode.state, action])
        info["forced_action"] = episode.forced_action = max(action, episode.forced_action)
        return observation, info


class RandomStart(_ForcedStart):
    """Starts a share of the episodes in a random state, with a random first action.

    The state is drawn uniformly from those that do not end an episode, and the action from those available there. The
    model's `initial` stays as it is. This is the random start of Dim and Mansour, section 4.1.

    `reset` announces the action in `info["forced_action"]`, which is -1 if there is none. The first `step` executes it,
    whatever it is given. `info["action"]` is always the action that was executed.

    Args:
        env: One of our envs. For a vector env, wrap each copy.
        probability: The share of the episodes that start at random. The paper calls it lambda.
        force_action: Whether the first action is drawn too. Pass False for an agent that does not read
            `info["action"]`. A forced action adds noise to Stable-Baselines3's PPO and A2C, and bias to its DQN.

    Raises:
        ValueError: If the env is not ours, or is inside `RecordRegret` or a wrapper that may change its problem.
    """

    def __init__(
        self, env: gym.Env[Any, Any], probability: float = DEFAULT_PROBABILITY, force_action: bool = True
    ) -> None:
        self.starts = RandomStarts.of(self._base_of(env).mdp, probability, force_action)
        super().__init__(env, probability=self.probability, force_action=self.force_action)
        self.noise = Uniforms(starts_generator(None))

    @property
    def probability(self) -> float:
        """The share of episodes that start at random."""
        return self.starts.probability

    @property
    def force_action(self) -> bool:
        """Whether a random start draws its first action too."""
        return self.starts.force_action

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self.noise = Uniforms(starts_generator(read_seed(seed)))
        if _asks_for_anything(options):
            return self._start(seed, options, -1)
        at = self.noise.take(START_UNIFORMS)
        state, action = self.starts.choose(self.noise.values, at)
        return self._start(seed, None if state < 0 else {"state": int(state)}, action)


class ResetAnywhere(_ForcedStart):
    """Lets an agent choose its start, with `reset(options={"state": s, "action": a})`.

    The action may be left out. It is announced and executed as in `RandomStart`, and an unavailable one is replaced by
    the state's first available action. The regret measures treat an episode with a chosen start as having earned
    nothing. This is the reset of Dim and Mansour, section 4.2.

    Args:
        env: One of our envs. For a vector env, wrap each copy.

    Raises:
        ValueError: If the env is not ours, or is inside `RecordRegret` or a wrapper that may change its problem.
    """

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if not _asks_for_anything(options):
            return self._start(seed, None, -1)
        state = start_state(self._base.mdp, options, known=("state", "action"))
        if state < 0:
            raise ValueError('the reset option "action" needs the option "state" too')
        action = -1
        if "action" in options:
            action = checks.integer("the first action", options["action"], 0, self._base.mdp.n_actions - 1)
        return self._start(seed, {"state": state}, action)


def _asks_for_anything(options: Any) -> TypeGuard[dict[str, Any]]:
    """False for None and for an empty dict. Whatever is no dict counts as asking, so that it gets its error."""
    return options is not None and (not isinstance(options, dict) or bool(options))
