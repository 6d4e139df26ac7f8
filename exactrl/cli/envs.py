"""`exactrl list` and `exactrl solve`."""

import inspect
import json
import pkgutil
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any

import gymnasium as gym
import typer

import exactrl
from exactrl.cli.options import SetOption, parse_settings
from exactrl.envs.env import MDPEnv
from exactrl.envs.registry import IDS, NAMESPACE, family_function
from exactrl.experiments.spec.ids import is_ours, resolve_id


def list_command() -> None:
    """Show the envs with their arguments, and the agents with theirs."""
    from exactrl.agents import AGENTS
    from exactrl.sb3.algorithms import ALGORITHMS, CONTRIBUTED, INSTALL_LINE, has_sb3

    envs = []
    for name, entry in IDS.items():
        family = family_function(entry.family)
        factory = pkgutil.resolve_name(entry.factory)
        plain = next(other for other in IDS if IDS[other].family == entry.family)
        wrapper = inspect.signature(factory).return_annotation.__name__
        summary = _summary(family) if name == plain else f"{plain} inside {wrapper}."
        arguments = _arguments(family, leave_out=["instance_seed"]) + _arguments(factory)
        envs.append((f"{name}-v0", f"{summary}\n{', '.join(arguments)}"))
    _print_table(("Env", "What it asks, and its arguments"), envs, lines=True)
    print(f'Each is gym.make("{NAMESPACE}/<Env>"), and also takes {", ".join(_arguments(MDPEnv))}')
    print("and, but for MDP-v0, instance_seed=0.\n")

    shared = ["seed", "budget", "compiled"]
    agents = [(name, f"{_summary(kind)}\n{', '.join(_arguments(kind, shared))}") for name, kind in AGENTS.items()]
    needs = "" if has_sb3() else f" To use it, {INSTALL_LINE}."
    agents += [(name, f"{kind} from Stable-Baselines3.{needs}") for name, kind in ALGORITHMS.items()]
    agents += [(name, f"{kind} from sb3-contrib, if that is installed.") for name, kind in CONTRIBUTED.items()]
    _print_table(("Agent", "What it is, and its hyperparameters"), agents, lines=True)


def solve_command(
    env: Annotated[str, typer.Argument(help="An id from `exactrl list`, or any small env's, as module:Id.")],
    settings: SetOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print everything, for every state, as JSON.")] = False,
    plot: Annotated[Path | None, typer.Option(help="Draw the model and the policy into this image file.")] = None,
    analyse: Annotated[bool, typer.Option("--analyse", help="Add the papers' assumptions, and hardness.")] = False,
    criterion: Annotated[str | None, typer.Option(help='"average" for the reward per step in the long run.')] = None,
) -> None:
    """Print an env's optimal value, the value of acting at random, and the optimal policy."""
    from exactrl.cli import solutions

    if analyse and criterion == "average":
        raise ValueError("--analyse is about the optimum under the model's gamma or horizon: leave out --criterion")
    env_id, arguments = resolve_id(env), parse_settings(settings)
    mdp, notes = _model(env_id, arguments)
    if plot is not None:
        _save_plot(mdp, plot, criterion)
    best = exactrl.solve(mdp, criterion=criterion)
    summary = solutions.summary(mdp, best, criterion)
    analysis: dict[str, Any] = {}
    if analyse:
        from exactrl.cli import analyse as analyser

        analysis = analyser.analyse(mdp)
    if as_json:
        found = {"env": env_id, "arguments": arguments, **summary, **solutions.by_state(mdp, best), **analysis}
        found |= {"aliased": mdp.aliased, "held": mdp.held, "notes": notes}
        print(json.dumps(found, default=str))
        return

    print(f"{env_id}: {solutions.heading(mdp, summary)}", *notes, sep="\n")
    headers, rows, note = solutions.table(best)
    _print_table(headers, rows)
    print(note, end="")
    for headers, rows in analyser.tables(analysis) if analyse else ():
        _print_table(headers, rows)


def _model(env_id: str, arguments: dict[str, Any]) -> tuple[exactrl.MDP, list[str]]:
    """The model behind an id, and what a reader of its values should know."""
    from exactrl.scoring.scores import ALIASED

    notes = []
    if is_ours(env_id):
        mdp = exactrl.model_of(gym.make(env_id, **arguments))
        notes += [f"{name} is held at {value}." for name, value in mdp.held.items()]
    else:
        from exactrl.experiments.spec.foreign import Reader

        mdp, _, note = Reader(Path())(env_id, arguments)
        notes.append(note)
    return mdp, notes + [ALIASED] * mdp.aliased


def _save_plot(mdp: exactrl.MDP, path: Path, criterion: str | None) -> None:
    import matplotlib

    from exactrl.storage import atomic_write

    matplotlib.use("agg")  # no window is wanted, and there may be no display
    figure: Any = exactrl.plot_mdp(mdp, criterion=criterion).figure
    with atomic_write(path) as file:
        figure.savefig(file, format=path.suffix[1:] or "png", dpi=150)


def _summary(documented: Any) -> str:
    return " ".join((inspect.getdoc(documented) or "").split("\n\n")[0].split())


def _arguments(function: Callable[..., Any], leave_out: Collection[str] = ()) -> list[str]:
    """`name=default` for each argument that has a default."""
    parameters = inspect.signature(function).parameters.values()
    return [f"{it.name}={it.default!r}" for it in parameters if it.default is not it.empty and it.name not in leave_out]


def _print_table(headers: Collection[str], rows: Collection[tuple[str, ...]], *, lines: bool = False) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(*headers, box=box.HORIZONTALS if lines else box.SIMPLE_HEAD, show_lines=lines)
    table.columns[0].no_wrap = True
    for row in rows:
        table.add_row(*row)
    Console(markup=False, highlight=False, emoji=False).print(table)
