"""From the flags of `exactrl compare` to the entries that a study file would have."""

from typing import Any

from exactrl import checks
from exactrl.cli.options import parse_settings, parse_value

_OF_AN_ENV = ("label", "timesteps", "episodes", "wrappers")
_OF_AN_AGENT = ("label", "timesteps", "episodes", "envs", "seeds", "observation")


def value_or_list(text: str) -> Any:
    """One value, or several between commas."""
    value = parse_value(text)
    if not (isinstance(value, str) and "," in value):
        return value
    if not isinstance(listed := parse_value(f"[{text}]"), str):
        return listed
    return [parse_value(part.strip()) for part in text.split(",")]


def _grid_values(text: str) -> list[Any]:
    value = value_or_list(text)
    return value if isinstance(value, list) else [value]


def entries(
    envs: list[str], agents: list[str], wrappers: list[str], settings: list[str] | None, grids: list[str] | None
) -> dict[str, Any]:
    """The envs and the agents. A name with a dot belongs to the agent, the env or the wrapper before the dot."""
    if not agents:
        raise ValueError("name the agents, as in -a actor-critic -a ppo")
    found: dict[str, dict[str, Any]] = {name: {"args": {}, "grid": {}} for name in ("", *agents, *envs, *wrappers)}
    for kind, values in (("args", parse_settings(settings)), ("grid", parse_settings(grids, _grid_values))):
        for name, value in values.items():
            owner, _, key = name.rpartition(".")
            if owner not in found:
                owner = _full_name(owner, name, [*agents, *envs, *wrappers])
            is_key = key in (_OF_AN_AGENT if owner in agents else _OF_AN_ENV if owner in envs else ())
            if is_key and (kind, key) != ("grid", "observation"):
                found[owner][key] = value_or_list(value) if isinstance(value, str) and key != "label" else value
            else:
                found[owner][kind][key] = value
    shared = found[""] | {"wrappers": [{"name": name} | found[name] for name in wrappers]}
    return {
        "envs": [{"id": name} | _laid_over(shared, found[name]) for name in envs],
        "agents": [{"name": name} | found[name] for name in agents],
    }


def _full_name(short: str, setting: str, names: list[str]) -> str:
    """The one of `names` that tables call `short`, as they call `my_agents:Mine` just `Mine`."""
    from exactrl.experiments.spec.entries import title_of

    meant = [name for name in dict.fromkeys(names) if title_of(name) == short]
    if not meant:
        raise ValueError(f"{setting} is for no agent, env or wrapper of this study: {checks.suggestion(short, names)}")
    if len(meant) > 1:
        raise ValueError(f"{setting} could be for {' or '.join(meant)}: write that name in full")
    return meant[0]


def _laid_over(shared: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """An env's own value of an argument takes the place of a shared value or a shared grid."""
    taken = {*own["args"], *own["grid"]}
    kept = {kind: {key: it for key, it in shared[kind].items() if key not in taken} for kind in ("args", "grid")}
    return shared | own | {kind: kept[kind] | own[kind] for kind in kept}
