"""`@exactrl.algorithm`: from a plain class to an `Agent`."""

from __future__ import annotations

import dis
import inspect
import itertools
from collections.abc import Callable
from typing import Any, overload

from exactrl import checks
from exactrl.agents.agent import Agent
from exactrl.agents.arguments import Traits, agent_signature


class _Optional:
    """What an algorithm does if it leaves these out."""

    def update(self, rng: Any) -> None:
        pass

    def choose_start(self) -> tuple[int, int]:
        return -1, -1

    def set_budget(self, budget: int) -> None:
        pass


@overload
def algorithm(definition: type, /) -> type[Agent]: ...
@overload
def algorithm(
    *,
    tabular: bool = ...,
    episodic: bool = ...,
    phased: bool = ...,
    next_action: bool = ...,
    check_bounds: bool = ...,
    by_features: bool = ...,
) -> Callable[[type], type[Agent]]: ...
def algorithm(definition: type | None = None, /, **traits: bool) -> Any:
    """Turn a plain class into an `Agent`, which runs it at compiled speed and can predict, save and be compared.

    The class needs `__init__(self, problem, ...)`, `policy(self, state, out)` and `observe(self, step)`. The page
    "Writing your own algorithm" describes these and the optional methods. Options are keywords, as in
    `@exactrl.algorithm(episodic=True)`.

    Args:
        tabular: True by default. False says that the algorithm knows a state only through `problem.features` or
            `problem.pair_features`, so that it also runs on any `Box` observations.
        episodic: True gives the algorithm `problem.levels` on every env. On an env without levels, a state is then a
            pair of the time step and the observation, and the horizon is the agent's `horizon=` or the env's time
            limit.
        phased: True promises that only `update` changes the policy. `policy` is then called once for each state and
            phase, which is faster.
        next_action: True draws the next action before `observe`, and passes it as `step.next_action`, as SARSA needs.
        check_bounds: True by default. False is faster, but an index that is out of range then corrupts memory.
        by_features: True promises that states with the same features get the same policy. A tabular algorithm then also
            runs on envs that have such states.

    Raises:
        TypeError: A method is missing or has the wrong arguments, or `observe` can never ask for the `update`.
    """
    for name, value in traits.items():
        if name not in Traits._fields:
            raise TypeError(f"algorithm has no option {name!r}: {checks.suggestion(name, Traits._fields)}")
        checks.flag(name, value)
    if definition is None:
        return lambda definition: _agent_class(definition, traits)
    return _agent_class(definition, traits)


def _agent_class(definition: Any, given: dict[str, bool]) -> type[Agent]:
    if not isinstance(definition, type):
        raise TypeError(f"@algorithm goes on a class, got {definition!r}")
    if "definition" in vars(definition) and issubclass(definition, Agent):
        raise TypeError(f"{definition.__name__} is an agent already: to change its options, decorate a subclass")
    parent = next((base for base in definition.__bases__ if issubclass(base, Agent)), Agent)
    # A variant of an algorithm keeps its traits. The new code has yet to earn the trust of unchecked indices.
    traits = parent.traits._replace(check_bounds=True)._replace(**given)
    if traits.episodic and not traits.tabular:
        raise TypeError("an episodic algorithm needs finitely many states, so it cannot have tabular=False")
    if parent is not Agent:
        definition.__bases__ = tuple(getattr(base, "definition", base) for base in definition.__bases__)
    _require_methods(definition)
    for name in ("update", "choose_start", "set_budget"):
        if not hasattr(definition, name):
            setattr(definition, name, vars(_Optional)[name])

    names = {
        "__module__": definition.__module__,
        "__qualname__": definition.__qualname__,
        "__doc__": definition.__doc__,
    }
    own = {name: _Forwarded(name) for name in dir(definition) if not hasattr(Agent, name) and name[:2] != "__"}
    parts = {"definition": definition, "traits": traits, "__signature__": agent_signature(Agent, definition, traits)}
    definition.__qualname__ += ".definition"  # where pickle finds it
    return type(definition.__name__, (parent,), names | own | parts)


class _Forwarded:
    """One of the algorithm's own methods, properties or constants, on the agent and on its class."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, agent: Agent | None, kind: type[Agent]) -> Any:
        return getattr(kind.definition if agent is None else agent.algorithm, self.name)


def _require_methods(definition: Any) -> None:
    required = {"policy": ("state", "out"), "observe": ("step",)}
    optional = {"update": ("rng",), "choose_start": (), "set_budget": ("budget",)}
    optional |= {"policy_logits": ("state", "out"), "critic_value": ("state",)}
    for name, arguments in (required | optional).items():
        if name in required or hasattr(definition, name):
            try:
                inspect.signature(getattr(definition, name)).bind("self", *arguments)
            except (AttributeError, TypeError):
                wanted = f"{name}({', '.join(('self', *arguments))})"
                raise TypeError(f"{definition.__name__} must have {wanted}, or give its {name} another name") from None
    updates = getattr(definition, "update", _Optional.update) is not _Optional.update
    if updates and not _returns_a_value(definition.observe) and "update" not in definition.observe.__code__.co_names:
        raise TypeError(
            f"{definition.__name__}.update would never run: let observe return True when it is due, as in "
            "`return step.last`"
        )


def _returns_a_value(function: Any) -> bool:
    pairs = itertools.pairwise(dis.get_instructions(function))
    returned = (step if step.opname == "RETURN_CONST" else before for before, step in pairs if "RETURN" in step.opname)
    return any("CONST" not in step.opname or step.argval is not None for step in returned)
