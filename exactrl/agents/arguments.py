"""The options of an algorithm, and the arguments of its agent."""

import inspect
import reprlib
from typing import Any, NamedTuple

from exactrl import checks

_SET_BY_THE_AGENT = {
    "env": "it gets `problem` instead",
    "budget": "take it in a method set_budget(self, budget)",
    "compiled": "the agent takes that itself",
}


class Traits(NamedTuple):
    """The options of `@algorithm`."""

    tabular: bool = True
    episodic: bool = False
    phased: bool = False
    next_action: bool = False
    check_bounds: bool = True
    by_features: bool = False


def agent_signature(agent: Any, definition: Any, traits: Traits) -> inspect.Signature:
    """The agent's: `env`, `seed` and `budget`, and then by keyword the algorithm's own arguments."""
    _, *parameters = inspect.signature(definition.__init__).parameters.values()
    if not parameters or parameters[0].kind is not inspect.Parameter.POSITIONAL_OR_KEYWORD:
        raise TypeError(f"{definition.__name__} must have __init__(self, problem, ...)")
    for parameter in parameters[1:]:
        if parameter.name in _SET_BY_THE_AGENT:
            raise TypeError(f"__init__ cannot take {parameter.name}: {_SET_BY_THE_AGENT[parameter.name]}")
    _, env, seed, budget, compiled, _ = inspect.signature(agent.__init__).parameters.values()
    horizon = {"horizon": compiled.replace(name="horizon", default=None, annotation="int | None")}
    named = (it for it in parameters[1:] if it.name not in ("rng", "seed") and it.kind is not it.VAR_POSITIONAL)
    own = {it.name: it.replace(kind=max(it.kind, it.KEYWORD_ONLY)) for it in named}
    keywords = [*own.values(), *(horizon.values() if traits.episodic and "horizon" not in own else ()), compiled]
    return inspect.Signature([env, seed, budget, *sorted(keywords, key=lambda it: it.kind)])


def completed(kind: Any, settings: dict[str, Any]) -> dict[str, Any]:
    """The algorithm's arguments for an agent of this class, with its defaults."""
    if kind.definition is None:
        raise TypeError("Agent has no algorithm of its own: put @exactrl.algorithm on a plain class")
    decorated = next(parent for parent in kind.__mro__ if "definition" in vars(parent))
    _refuse_overrides(kind, decorated)
    parameters = dict(list(inspect.signature(decorated).parameters.items())[3:])
    named = {name: it for name, it in parameters.items() if it.kind is it.KEYWORD_ONLY and name != "compiled"}
    takes_any = any(it.kind is it.VAR_KEYWORD for it in parameters.values())
    if not takes_any and (unknown := sorted(settings.keys() - named.keys())):
        raise TypeError(f"{kind.__name__} has no argument {unknown[0]!r}: {checks.suggestion(unknown[0], parameters)}")
    return {name: it.default for name, it in named.items() if it.default is not it.empty} | settings


def as_keywords(kind: Any, arguments: dict[str, Any]) -> str:
    """Those that are not at their defaults, as they would be typed, with long values cut short."""
    defaults = {name: reprlib.repr(it.default) for name, it in inspect.signature(kind).parameters.items()}
    texts = {name: " ".join(reprlib.repr(value).split()) for name, value in arguments.items()}
    return ", ".join(f"{name}={text}" for name, text in texts.items() if text != defaults.get(name))


def _refuse_overrides(kind: Any, decorated: Any) -> None:
    """What is set on an agent's class would never reach its algorithm."""
    agent = next(parent for parent in reversed(kind.__mro__) if "definition" in vars(parent))
    for name in dir(kind.definition):
        if name.startswith("__") or name == "_abc_impl" or hasattr(agent, name):
            continue
        ours, theirs = getattr(kind.definition, name), getattr(kind, name, None)
        if hasattr(kind, name) and theirs is not ours and not (inspect.ismethod(theirs) and theirs == ours):
            if getattr(decorated, name, ours) is not theirs:
                raise TypeError(f"{kind.__name__} changes the algorithm's {name}, so it needs @exactrl.algorithm too")
            title = decorated.__name__
            raise TypeError(f"{title}.{name} was set on the agent's class: set {title}.definition.{name} instead")
