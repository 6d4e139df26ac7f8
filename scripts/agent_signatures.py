"""Makes the API reference show each built-in algorithm as the `Agent` that `@algorithm` turns it into."""

import inspect

import griffe

from exactrl.agents import AGENTS

BY_PATH = {f"{agent.__module__}.{agent.__name__}": agent for agent in AGENTS.values()}


class AgentSignatures(griffe.Extension):
    def on_class(self, *, cls, **_):
        if cls.path not in BY_PATH:
            return
        parameters = [griffe.Parameter("self")]
        for parameter in inspect.signature(BY_PATH[cls.path]).parameters.values():
            kind = griffe.ParameterKind[parameter.kind.name.lower()]
            default = None if parameter.default is parameter.empty else repr(parameter.default)
            annotation = cls.parameters[parameter.name].annotation if parameter.name in cls.parameters else None
            parameters.append(griffe.Parameter(parameter.name, annotation=annotation, kind=kind, default=default))
        # The methods of the plain class are for the loop to call.
        for name in [name for name, member in cls.members.items() if member.is_function]:
            cls.del_member(name)
        cls.set_member("__init__", griffe.Function("__init__", parameters=griffe.Parameters(*parameters)))
