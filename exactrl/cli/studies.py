"""`exactrl compare` and `exactrl report`."""

import os
import shlex
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from exactrl.cli.options import parse_settings
from exactrl.cli.study_flags import entries, value_or_list

if TYPE_CHECKING:
    from exactrl.experiments import Results

_STUDY, _RUNNING = "The study", "Running"


def _study_option(*names: str, metavar: str, help: str) -> Any:
    return Option(*names, metavar=metavar, help=help, rich_help_panel=_STUDY, show_default=False)


def compare_command(
    context: typer.Context,
    envs: Annotated[
        list[str] | None,
        typer.Argument(help="Env ids, module:factory, or one TOML file. Without any, the demo.", show_default=False),
    ] = None,
    agents: Annotated[
        list[str] | None,
        _study_option("--agent", "-a", metavar="NAME", help="A name such as ppo, or file.py:Class. May be repeated."),
    ] = None,
    settings: Annotated[
        list[str] | None,
        _study_option(
            "--set",
            metavar="NAME=VALUE",
            help="An argument of the envs (horizon=20), or of one agent, env or wrapper (ppo.n_steps=512).",
        ),
    ] = None,
    grids: Annotated[
        list[str] | None,
        _study_option("--grid", metavar="NAME=LIST", help="As --set, for each of several values: horizon=5,10,20."),
    ] = None,
    wrappers: Annotated[
        list[str] | None,
        _study_option(
            "--wrapper", "-w", metavar="NAME", help="For the envs: RandomStart, or module:Class. May be repeated."
        ),
    ] = None,
    timesteps: Annotated[
        str | None, _study_option(metavar="N", help="The steps of each run, 100000 by default.")
    ] = None,
    episodes: Annotated[
        str | None, _study_option(metavar="N", help="The episodes of each run, in place of its steps.")
    ] = None,
    seeds: Annotated[
        str | None, _study_option(metavar="N", help="A number of run seeds, 5 by default, or a list: 7,8,9.")
    ] = None,
    instance_seeds: Annotated[
        str | None, _study_option(metavar="N", help="A number of instances of each env, 1 by default, or a list.")
    ] = None,
    checkpoints: Annotated[
        str | None, _study_option(metavar="N", help="A number of measurements a run, 30 by default, or a list.")
    ] = None,
    measures: Annotated[
        list[str] | None,
        _study_option(
            "--measure", "-m", metavar="NAME", help="Take only regret and this, or module:function. May be repeated."
        ),
    ] = None,
    tune: Annotated[
        list[str] | None,
        _study_option(
            metavar="NAME=VALUE", help="Search the agents' grids elsewhere: instance_seeds=3. May be repeated."
        ),
    ] = None,
    criterion: Annotated[
        str | None, _study_option(metavar="average", help="Measure against the optimal reward per step.")
    ] = None,
    skip_unfit: Annotated[
        bool, Option("--skip-unfit", help="Leave out an agent where it does not fit.", rich_help_panel=_STUDY)
    ] = False,
    timeout: Annotated[
        float | None,
        Option(metavar="SECONDS", help="Stop and fail a run that takes longer.", rich_help_panel=_RUNNING),
    ] = None,
    out: Annotated[
        Path | None,
        Option("--out", "-o", help="The folder of results, by default under runs/.", rich_help_panel=_RUNNING),
    ] = None,
    workers: Annotated[
        int | None,
        Option("--workers", "-j", help="Processes, by default one a core. 0 uses this one.", rich_help_panel=_RUNNING),
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.", rich_help_panel=_RUNNING)
    ] = None,
) -> None:
    """Run agents on envs over seeds, and score them exactly. Run again, it does only what is missing."""
    from exactrl.cli.demo import demo_study
    from exactrl.experiments.comparison import names_a_file, run_study, untuned_notice
    from exactrl.experiments.spec.ids import short_name

    given = {"timesteps": timesteps, "episodes": episodes, "checkpoints": checkpoints}
    given |= {"seeds": seeds, "instance_seeds": instance_seeds}
    description = {name: value_or_list(text) for name, text in given.items() if text is not None}
    description |= {name: value for name, value in {"measures": measures, "skip_unfit": skip_unfit}.items() if value}
    description |= {"tune": parse_settings(tune, value_or_list)} if tune else {}
    settings = [*(settings or ()), f"criterion={criterion}"] if criterion else settings
    file = Path(envs[0]) if envs and names_a_file(envs[0]) else None
    if (file or not envs) and (agents or settings or grids or wrappers or len(envs or ()) > 1):
        raise ValueError("with a study file, envs and agents go in the file" if file else "name an env, too")
    if not envs:
        name, description = "demo", demo_study(**description)
    elif file:
        name = file.stem
    else:
        name = short_name(envs[0]).replace("/", "-")
        description |= entries(envs, agents or [], wrappers or [], settings, grids)
    description |= {} if timeout is None else {"timeout": timeout}
    out = out or Path("runs", name)
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    try:
        results = run_study(description, file, join(["exactrl", *context.obj]), out, workers, scheduler, True)
    except KeyboardInterrupt:
        print(f"exactrl: stopped. The finished runs are in {out}; the same command does the rest", file=sys.stderr)
        raise typer.Exit(130) from None
    _publish(results, out)
    if notice := untuned_notice(results.manifest):
        print(f"exactrl: {notice}", file=sys.stderr)
    if results.failures or notice:
        raise typer.Exit(1)


def report_command(
    folder: Annotated[Path, typer.Argument(help="A folder that `exactrl compare` wrote.", show_default=False)],
    all_studies: Annotated[
        bool, Option("--all", help="Show every study that has used the folder, and not only the last.")
    ] = False,
    slopes: Annotated[
        list[str] | None,
        Option(metavar="AXIS", help="Add regret's log-log slope against episodes, say, or horizon. May be repeated."),
    ] = None,
) -> None:
    """Print a study's summary, finished or not, and write its report, figure and tables."""
    from exactrl.experiments import Results
    from exactrl.experiments.run.store import Store

    _publish(Results.load(folder, all_studies=all_studies), folder, slopes)
    if not all_studies and (count := len(Store(folder).manifests())) > 1:
        print(f"This is the last of {count} studies in the folder. --all shows them together.")


def _publish(results: "Results", folder: Path, slopes: list[str] | None = None) -> None:
    from rich.console import Console

    from exactrl import storage
    from exactrl.experiments.report.figures import overview_dpi
    from exactrl.experiments.report.formats import print_tables
    from exactrl.experiments.report.selection import Contents

    tables = Contents.of(results.groups, slopes=slopes).tables()
    print_tables(tables, Console(width=None if sys.stdout.isatty() else 160))
    if skipped := results.manifest.skipped:
        print(f"Pairs of env and agent that do not fit and were left out: {len(skipped)}. The report says why.")
    results.to_html(folder / "report.html")
    results.to_csv(folder / "summary.csv")
    results.to_markdown(folder / "summary.md", slopes=slopes)
    results.to_latex(folder / "summary.tex", slopes=slopes)
    figure = results.figure()
    with storage.atomic_write(folder / "curves.png") as file:
        figure.savefig(file, format="png", dpi=overview_dpi(figure, 150))
    print(f"Wrote {folder / 'report.html'}, and beside it curves.png and summary.csv, .md and .tex")
    if notice := results.failure_notice():
        print(f"exactrl: {notice}", file=sys.stderr)
