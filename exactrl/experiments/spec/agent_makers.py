"""An agent of a study: one of ours, one of Stable-Baselines3's, or the user's own."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from exactrl import agents, checks
from exactrl.experiments.spec import vectors
from exactrl.experiments.spec.callables import nearest_argument, takes_any_keyword
from exactrl.experiments.spec.importing import imported
from exactrl.sb3.algorithms import NAMES, algorithm_class, make_algorithm, name_of_class
from exactrl.scoring import networks

_SET_BY_THE_STUDY = {"env": "envs", "seed": "seeds", "budget": "timesteps or episodes"}
_SB3_GAMMA = 0.99


@dataclass(frozen=True)
class AgentMaker:
    """A built-in name or a factory, and its hyperparameters."""

    source: str | Callable[..., Any]
    args: dict[str, Any]

    def check_arguments(self) -> None:
        """Refuse a hyperparameter that the factory does not name, unless it takes any."""
        parameters = self._parameters()
        if not isinstance(self.source, str) and list(parameters)[:2] == ["policy", "env"]:
            raise ValueError(
                "an agent is made from the env alone, so give a factory, such as lambda env, seed, gamma: "
                'Algorithm("MlpPolicy", env, seed=seed, gamma=gamma)'
            )
        known = [name for name in parameters if name not in _SET_BY_THE_STUDY and not name.startswith("_")]
        is_ours = inspect.isclass(kind := self._factory()) and issubclass(kind, agents.Agent)
        if self._needs_vector():
            if is_ours:
                raise ValueError("it learns on one copy of the env, so it takes no n_envs")
            checks.integer("n_envs", self.args["n_envs"], 1, vectors.MAX_COPIES)
        for name in self.args:
            if name == "n_envs":
                continue
            if name in _SET_BY_THE_STUDY:
                raise ValueError(f"the study sets each run's {name}: give {_SET_BY_THE_STUDY[name]} instead")
            if name not in known and not takes_any_keyword(self._factory()):
                hint = nearest_argument(name, known if is_ours or not known else {*known, "n_envs"})
                raise ValueError(f"there is no hyperparameter {name!r}: {hint}")

    def make(self, env: Any, seed: int, budget: int) -> Any:
        """A new agent. It is offered the seed, the budget and the model's gamma, if its factory names them."""
        offered: dict[str, Any] = {"seed": seed, "budget": budget, "gamma": env.unwrapped.mdp.gamma}
        wanted = {*self._parameters(), *(["seed"] if takes_any_keyword(self._factory()) else [])}
        arguments = {name: value for name, value in offered.items() if name in wanted} | self.args
        is_named = isinstance(self.source, str) and self.source in NAMES
        factory = functools.partial(make_algorithm, str(self.source)) if is_named else self._factory()
        if self._needs_vector():
            count = int(arguments.pop("n_envs"))
            agent = vectors.made_on_copies(functools.partial(factory, **arguments), env, count, seed, for_sb3=is_named)
        else:
            agent = factory(env, **arguments)
        if not is_named:
            _check_made(agent, arguments, offered["gamma"])
        return agent

    @property
    def n_envs(self) -> int:
        """The copies of the env that it is asked to learn on."""
        return checks.integer("n_envs", self.args.get("n_envs") or 1)

    def takes(self, name: str) -> bool:
        """Whether its factory would take a hyperparameter of this name."""
        return name in self._parameters() or takes_any_keyword(self._factory())

    def defaults(self, gamma: float) -> dict[str, Any]:
        """The plain values that the factory takes where `args` give none."""
        plain = (bool, float, int, str)
        found = {name: parameter.default for name, parameter in self._parameters().items() if name[0] != "_"}
        found |= {"gamma": gamma} if "gamma" in found else {}
        left_out = {*_SET_BY_THE_STUDY, "device"}  # `make_algorithm` has its own default for that
        return {name: value for name, value in found.items() if type(value) in plain and name not in left_out}

    def _factory(self) -> Callable[..., Any]:
        if not isinstance(self.source, str):
            return self.source
        return algorithm_class(self.source) if self.source in NAMES else agents.AGENTS[self.source]

    def _parameters(self) -> dict[str, inspect.Parameter]:
        return dict(inspect.signature(self._factory()).parameters)

    def _needs_vector(self) -> bool:
        """A factory that takes `n_envs` makes its own copies of the env."""
        return "n_envs" in self.args and not self.takes("n_envs")


def resolve_agent(name: str | Callable[..., Any], folder: Path) -> str | Callable[..., Any]:
    """A built-in name or a factory. A `module:factory` is looked for in `folder` and the current directory too."""
    if isinstance(name, str) and ":" in name:
        name = imported(name, folder, "module:factory or file.py:factory, as in my_agents:make")
    if isinstance(name, str):
        if name not in (known := [*agents.AGENTS, *NAMES]):
            raise ValueError(f"unknown agent {name!r}: {checks.suggestion(name.lower(), known)}")
        return name
    for short, kind in agents.AGENTS.items():
        if name is kind:
            return short
    return name_of_class(name) or name


def _check_made(agent: Any, arguments: dict[str, Any], gamma: float) -> None:
    """Refuse what a factory made from `arguments`, if its runs would not be the study's."""
    if not callable(getattr(agent, "learn", None)):
        raise TypeError(f"the factory returned a {type(agent).__name__}, which has no method learn(steps)")
    if isinstance(agent, agents.Agent) and ("seed" not in arguments or agent.budget is None or agent.num_timesteps):
        raise ValueError(
            "a factory of our agents must take `seed` and `budget`, pass them on, and leave the agent untrained"
        )
    # An agent may be a model of Stable-Baselines3, or hold one.
    for model in filter(networks.is_sb3_model, (agent, *getattr(agent, "__dict__", {}).values())):
        if "seed" not in arguments and model.seed is not None:
            raise ValueError(f"every run would have the seed {model.seed}: let the factory take `seed`, and pass it on")
        if "gamma" not in arguments and getattr(model, "gamma", None) == _SB3_GAMMA != gamma:
            raise ValueError(
                f"its {type(model).__name__} has the default gamma of {_SB3_GAMMA}, but the model's is {gamma}: let "
                "the factory take `gamma`, and pass it on. To choose another, give it in args"
            )
