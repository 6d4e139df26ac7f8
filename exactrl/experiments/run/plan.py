"""From a study's description to its runs. Every env and every agent is made once here, before anything runs."""

import dataclasses
import itertools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from exactrl import checks
from exactrl.agents import Agent
from exactrl.exact import uniform_policy
from exactrl.experiments.run import global_state, tuning
from exactrl.experiments.run.agent_mistakes import index_hint, require_batches, require_granted_starts, with_remedy
from exactrl.experiments.run.jobs import Job, recording_of, unpacked
from exactrl.experiments.run.preparation import Measures, PreparedAgent, PreparedEnv, about, agents_of, envs_of
from exactrl.experiments.run.provenance.identity import RESULTS_VERSION, digest
from exactrl.experiments.run.provenance.named_files import files_named_in
from exactrl.experiments.run.store import Cell, Run
from exactrl.experiments.spec.budgets import Budget
from exactrl.experiments.spec.measures import SUMS
from exactrl.experiments.spec.study import DEFAULT_BUDGET, Study, Tune
from exactrl.experiments.spec.values import MAX_RUNS
from exactrl.experiments.spec.wrapping import wrapped
from exactrl.mdp import MDP
from exactrl.scoring.scores import own_score

_SHORT_RUN = 100_000  # steps
_SMALL_MODEL = 2_000  # pairs of state and action


class Planned(NamedTuple):
    """A cell and its jobs."""

    cell: Cell
    jobs: list[Job]


@dataclass
class Plan:
    """A study's cells, the pairs that it leaves out, and its jobs in the order in which they run.

    A tuned cell has no runs yet: `jobs` has those of its trials. `finalists` gives, by its place among the cells, what
    it would become if each trial won. It `has_short_runs` if they are all of our own agents, briefly on small models.
    """

    cells: list[Cell] = field(default_factory=list)
    skipped: list[dict[str, str]] = field(default_factory=list)
    jobs: dict[str, Job] = field(default_factory=dict)
    finalists: dict[int, list[Planned]] = field(default_factory=dict)
    has_short_runs: bool = True

    @property
    def size(self) -> int:
        """The number of runs, once each tuned cell has a winner."""
        return len(self.jobs) + sum(len(finalists[0].jobs) for finalists in self.finalists.values())

    def winners(self, cells: list[Cell], runs: dict[str, Run]) -> tuple[dict[int, Cell], dict[str, Job]]:
        """What the tuned ones among `cells` become, now that their trials have run, and the jobs of those."""
        decided, jobs = {}, list[Job]()
        for place, finalists in self.finalists.items():
            undecided = cells[place].tuning
            assert undecided is not None
            result = tuning.decided(undecided, runs)
            winner = Planned(cells[place], []) if result.chosen is None else finalists[result.chosen]
            decided[place] = dataclasses.replace(winner.cell, tuning=result)
            jobs += winner.jobs
        order = {cell.env: place for place, cell in enumerate(cells)}
        envs = {key: order[cell.env] for cell in decided.values() for key in cell.keys}
        return decided, {job.key: job for job in sorted(jobs, key=lambda job: (envs[job.key], _turn(job)))}


def make_plan(study: Study, folder: Path) -> Plan:
    """Check `study` whole. Its files and modules are looked for in `folder`."""
    with global_state.restored():
        planner, envs = _Planner(study, folder), list(envs_of(study, folder))
        names = {name for env in envs for name in env.names}
        agents = [list(agents_of(entry, folder, names)) for entry in study.agents]
        _require_distinct("envs", [env.variant.label for env in envs])
        for env in envs:
            planner.add(env, [grid for grid in agents if grid[0].runs_on(env)])
    plan = planner.plan
    placed = {part.family for cell in plan.cells for part in (cell, *cell.trials)}
    for label in (agent.variant.label for grid in agents for agent in grid):
        if label not in placed:
            reason = next(skip for skip in plan.skipped if skip["family"] == label)
            raise ValueError(f"{label} fits none of its envs. On {reason['env']}: {reason['reason']}")
    return plan


class _Planner:
    """Adds one env after another to `plan`."""

    def __init__(self, study: Study, folder: Path) -> None:
        self.plan, self._study, self._count = Plan(), study, 0
        self._measures = Measures.of(study, folder)
        self._deciding = Measures.of(study, folder, study.tune.measure) if study.tune else self._measures
        self._made: dict[str | None, Any] = {}  # the present env, by its observation
        self._lengths_vary = False  # of its episodes, where regret is lost by the episode

    def add(self, env: PreparedEnv, agents: list[list[PreparedAgent]]) -> None:
        study, plan = self._study, self.plan
        usual = env.entry.budgets or study.budgets or [DEFAULT_BUDGET]
        with about(env.variant.label):
            self._check(env)
        first_cell, jobs = len(plan.cells), list[Job]()
        for grid in agents:
            budgets = grid[0].entry.budgets or usual
            tune = study.tune if grid[0].entry.grid else None
            for rivals, budget in itertools.product([grid] if tune else [[it] for it in grid], budgets):
                suffix = "" if [budget] == usual else f", {budget}"
                if not (fit := [agent for agent in rivals if self._fits(env, agent, budget, suffix)]):
                    continue
                seeds = grid[0].entry.seeds or study.seeds
                if tune:
                    cell, own = self._tuned(env, fit, budget, suffix, seeds, tune)
                else:
                    cell, own = self._reported(env, fit[0], budget, suffix, seeds)
                plan.cells.append(cell)
                jobs += own
        _require_distinct("agents", [cell.agent for cell in plan.cells[first_cell:]])
        plan.jobs |= {job.key: job for job in sorted(jobs, key=_turn)}

    def _check(self, env: PreparedEnv) -> None:
        """Make the env, and try the user's measures on its model."""
        instance = env.instances(self._study.instance_seeds)[0]
        env.content(list(env.tasks))
        self._made = {None: env.task(instance).make(instance).env}  # an agent's factory may wrap it
        mdp = self._made[None].unwrapped.mdp
        self._lengths_vary = _can_end_early(mdp) and env.settings["env_args"].get("criterion") != "average"
        # Copies, as a run gets them: calling the user's own could change their globals, and so their next key.
        for name, function in unpacked(env.packed(instance, None, self._measures)[1]).measures.items():
            with about(f"the measure {name}"):
                own_score(name, function, mdp, uniform_policy(mdp))

    def _fits(self, env: PreparedEnv, agent: PreparedAgent, budget: Budget, suffix: str) -> bool:
        label, instance = agent.variant.label, env.instances(self._study.instance_seeds)[0]
        with about(env.variant.label):
            steps, pairs = budget.most_steps(self._made[None]), self._made[None].unwrapped.mdp.rewards.size
        self.plan.has_short_runs &= steps <= _SHORT_RUN and pairs <= _SMALL_MODEL
        made = None
        try:
            with about(""), recording_of(agent.packed, agent.recorded) as maker:
                if (observation := agent.observation) not in self._made:
                    self._made[observation] = env.task(instance, observation).unrecorded(instance)
                outer = unpacked(env.packed(instance, observation, self._measures)[1]).wrappers
                made, seed = wrapped(self._made[observation], outer), (agent.entry.seeds or self._study.seeds)[0]
                learner = maker.make(made, seed, budget.most_steps(made, maker.n_envs))
                require_granted_starts(learner)
                if self._measures.names != ["regret"] and not isinstance(learner, Agent):
                    require_batches(learner, made)
        except ValueError as error:
            reason = with_remedy(str(error), self._made[None])
            if made is not None and agent.is_users and (hint := index_hint(error, made)):
                reason += f". {hint}"
            if not self._study.skip_unfit:
                raise ValueError(f"{label}{suffix} cannot run on {env.variant.label}: {reason}") from error.__cause__
            skip = {"env": env.variant.label, "agent": label + suffix, "family": label, "reason": reason}
            self.plan.skipped.append(skip)
            return False
        return True

    def _reported(
        self, env: PreparedEnv, agent: PreparedAgent, budget: Budget, suffix: str, seeds: list[int]
    ) -> Planned:
        instances, checkpoints = env.instances(self._study.instance_seeds), budget.checkpoints(self._study.checkpoints)
        return self._planned(env, agent, budget, suffix, instances, seeds, checkpoints, self._measures)

    def _tuned(
        self, env: PreparedEnv, grid: list[PreparedAgent], budget: Budget, suffix: str, seeds: list[int], tune: Tune
    ) -> Planned:
        """The cell that waits for a winner, and the jobs of its trials."""
        instances, tried = env.instances(tune.instance_seeds), tune.seeds or seeds
        if not env.has_instances:  # the noise that these instances would have had
            tried = [_agent_seed(instance, seed) for instance in tune.instance_seeds for seed in tried]
        _require_distinct("agents", [agent.variant.label for agent in grid])
        ends, taken = [0, budget.count], self._deciding
        if self._lengths_vary and budget.unit == "steps" and tune.measure in SUMS:  # in case a point stalls
            taken = dataclasses.replace(taken, names=[*taken.names, "suboptimality"])
        trials = [self._planned(env, it, budget, suffix, instances, tried, ends, taken) for it in grid]
        name, finalists = grid[0].variant.name, list[Planned]()
        for cell, jobs in (self._reported(env, agent, budget, suffix, seeds) for agent in grid):
            finalists.append(Planned(dataclasses.replace(cell, agent=name + suffix, family=name), jobs))
        tuned_with, reported_with = ({job.settings["agent_seed"] for job in it[0].jobs} for it in (trials, finalists))
        if shared := tuned_with & reported_with:
            raise ValueError(f"tune: a trial and a reported run would both be seeded {min(shared)}: give other seeds")
        with about(env.variant.label):
            reported = env.instances(self._study.instance_seeds)
            models = [[env.checksum(instance) for instance in each] for each in (instances, reported)]
        self.plan.finalists[len(self.plan.cells)] = finalists
        first = finalists[0].cell
        fixed = {key: value for key, value in first.settings["agent_args"].items() if key not in first.agent_grid}
        undecided = tuning.undecided(tune, [trial.cell for trial in trials], *models)
        waiting = dataclasses.replace(
            first, settings=first.settings | {"agent_args": fixed}, keys=[], agent_grid={}, tuning=undecided
        )
        return Planned(waiting, [job for trial in trials for job in trial.jobs])

    def _planned(
        self,
        env: PreparedEnv,
        agent: PreparedAgent,
        budget: Budget,
        suffix: str,
        instances: list[int | None],
        seeds: list[int],
        checkpoints: list[int],
        measures: Measures,
    ) -> Planned:
        self._count = checks.integer("the number of runs", self._count + len(instances) * len(seeds), 1, MAX_RUNS)
        shared = env.settings | agent.settings | budget.settings | measures.settings
        shared |= {"checkpoints": checkpoints, "results_version": RESULTS_VERSION}
        shared["arguments"] = digest([env.arguments, agent.arguments])
        jobs = []
        for instance in instances:
            task, extras = env.packed(instance, agent.observation, measures)
            of_instance = shared | env.content([instance]) | {"instance_seed": instance}
            of_instance |= {"env_note": note} if (note := env.task(instance).note) else {}
            files = agent.named_files + (files_named_in([env.task(instance).outer, measures.own]) if extras else ())
            recorded = agent.recorded or bool(extras)
            self.plan.has_short_runs &= not recorded
            sent = task, agent.packed, extras, recorded, self._study.timeout, files
            runs = (of_instance | {"seed": seed, "agent_seed": _agent_seed(instance, seed)} for seed in seeds)
            jobs += [Job(digest(run), run, *sent) for run in runs]
        settings = shared | env.content(instances) | {"instance_seeds": instances, "seeds": seeds}
        settings |= {"lengths_vary": True} if self._lengths_vary else {}
        where, who, keys = env.variant, agent.variant, [job.key for job in jobs]
        grids = where.name, who.name, where.point, who.point
        return Planned(Cell(where.label, who.label + suffix, who.label, settings, keys, *grids), jobs)


def _can_end_early(mdp: MDP) -> bool:
    """Whether an episode can end before the horizon, or at all if there is none."""
    return bool(mdp.ends.any() if mdp.levels is None else (mdp.levels[mdp.terminal] != mdp.horizon).any())


def _agent_seed(instance: int | None, seed: int) -> int:
    """Each instance has noise of its own. Shared noise would make an interval over instances too narrow."""
    return (seed + MAX_RUNS * (instance or 0)) % 2**32


def _turn(job: Job) -> tuple[int, str, int]:
    """A worker builds each env once, and a study that is cut short has the same seeds for every agent."""
    return job.settings["instance_seed"] or 0, job.settings.get("observation", ""), job.settings["seed"]


def _require_distinct(kind: str, labels: list[str]) -> None:
    seen = set()
    for label in labels:
        if label in seen:
            raise ValueError(f"two {kind} are both called {label!r}: remove one, or give each a label")
        seen.add(label)
