"""How often `diagnose` is right, on learners with planted bugs and on learners without.

python scripts/bench/diagnose.py [sets] [--seeds 10] [--cache FOLDER]

The cache keeps each trained critic and policy, so that a change to the verdict can be measured without training again.
Empty it after a change to the probe or to a learner.
"""

import argparse
import itertools
import pickle
import re
import statistics
import sys
import time
from collections import Counter
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

import gymnasium as gym

import exactrl
from exactrl.agents import CompiledA2C, CompiledPPO
from exactrl.debugging.probe import ProbeEnv
from exactrl.debugging.runs import read_run
from exactrl.debugging.verdict import MAX_STEPS
from tests.debugging import planted_numpy, slips

# A set maps each learner's name to its `train` and its bugs. None stands for a bug that has no name.


def numpy_learners(table):
    return lambda: {name: (train, bugs) for name, train, bugs in table}


def compiled():
    def train(kind, env_id, gamma, steps, seed):
        return kind(gym.make(env_id), gamma=gamma, seed=seed).learn(steps)

    return {kind.__name__: (partial(train, kind), set()) for kind in (CompiledPPO, CompiledA2C)}


def library(*models):
    """Models of Stable-Baselines3 or sb3-contrib, each as a name, a class's name and its arguments."""

    def train(class_name, settings, env_id, gamma, steps, seed):
        import sb3_contrib
        import stable_baselines3

        kind = getattr(stable_baselines3, class_name, None) or getattr(sb3_contrib, class_name)
        return kind("MlpPolicy", env_id, gamma=gamma, seed=seed, **settings).learn(steps)

    return lambda: {name: (partial(train, kind, settings), set()) for name, kind, settings in models}


def planted_in_sb3(which):
    from tests.debugging import planted_sb3

    return {
        ", ".join([algorithm, *sorted(bugs)]): (train, set(bugs) if which == "PLANTED" else None)
        for (algorithm, bugs), train in getattr(planted_sb3, which).items()
    }


QUICK_QRDQN = {"learning_rate": 5e-4, "exploration_fraction": 0.1, "policy_kwargs": {"n_quantiles": 20}}
SETS = {
    "numpy-right": numpy_learners(planted_numpy.RIGHT + slips.RIGHT),
    "numpy-one-bug": numpy_learners(planted_numpy.SINGLES),
    "numpy-two-bugs": numpy_learners(planted_numpy.PAIRS),
    "numpy-unlisted": numpy_learners(planted_numpy.UNLISTED),
    "numpy-slips": numpy_learners(slips.SLIPS + slips.NAMED),
    "compiled": compiled,
    "sb3-right": library(*((name, name, {}) for name in ("PPO", "A2C", "TRPO", "DQN"))),
    "sb3-varied": library(
        ("PPO, entropy 0.1", "PPO", {"ent_coef": 0.1}),
        ("A2C, GAE and entropy", "A2C", {"n_steps": 32, "gae_lambda": 0.9, "ent_coef": 0.01}),
        ("DQN, 3 steps", "DQN", {"n_steps": 3}),
        ("DQN, soft target", "DQN", {"tau": 0.02, "target_update_interval": 20}),
    ),
    "qrdqn-small": library(("QRDQN, 20 quantiles", "QRDQN", {"policy_kwargs": {"n_quantiles": 20}})),
    "qrdqn-quick": library(("QRDQN, quick", "QRDQN", QUICK_QRDQN)),
    "qrdqn": library(("QRDQN", "QRDQN", {})),
    "sb3-planted": partial(planted_in_sb3, "PLANTED"),
    "sb3-unlisted": partial(planted_in_sb3, "UNLISTED"),
}
OUTCOMES = ("right", "in part", "inconclusive", "false accusation", "false correct")


class NotCached(BaseException):
    """No `Exception`, which `diagnose` would take for a fault of the learner."""


class Timed:
    """A `train` that adds up its CPU time, and that takes its results from the cache where they are."""

    def __init__(self, name, train, cache):
        self.name, self.train, self.cache = name, train, cache
        self.training = self.spent = 0.0

    def __call__(self, env_id, gamma, steps, seed):
        start, taken = time.process_time(), ProbeEnv.steps_taken
        path = self.cache and self.cache / f"{self.name}-{steps}-{seed}.pickle".replace("/", " ")
        if path and path.exists():
            tables, counted, seconds = pickle.loads(path.read_bytes())
            ProbeEnv.steps_taken += counted
        else:
            trained = self.train(env_id, gamma, steps, seed)
            seconds, run = time.process_time() - start, read_run(trained, steps, False)
            tables = run.critic, run.policy
            if path:
                path.write_bytes(pickle.dumps((tables, ProbeEnv.steps_taken - taken, seconds)))
        self.training += seconds
        self.spent += time.process_time() - start
        return tables


def outcome(diagnosis, bugs):
    if diagnosis.verdict == "inconclusive":
        return "right" if bugs is None else "inconclusive"
    if diagnosis.verdict == "correct":
        return "right" if bugs == set() else "false correct"
    if bugs is None or not diagnosis.bugs <= bugs:
        return "false accusation"
    return "right" if diagnosis.bugs == bugs else "in part"


def not_cached(*arguments):
    raise NotCached


def table(sets, seeds, cache=None, only="", cached_only=False, max_steps=MAX_STEPS):
    yield f"| Set | Diagnoses | {' | '.join(OUTCOMES)} | Training, median | Our own time, most |\n" + "|---" * 9 + "|"
    for title in sets:
        counts, training, own = Counter(), {}, []
        for seed, (name, (train, bugs)) in itertools.product(seeds, SETS[title]().items()):
            if not re.search(only, name):
                continue
            timed, start = Timed(name, not_cached if cached_only else train, cache), time.process_time()
            try:
                diagnosis = exactrl.diagnose(timed, seed=seed, max_steps=max_steps)
            except NotCached:
                continue
            own.append(time.process_time() - start - timed.spent)
            training.setdefault(name, []).append(timed.training)
            counts[result := outcome(diagnosis, bugs)] += 1
            detail = "" if result == "right" else f": {diagnosis.headline}. {diagnosis.summary}"
            steps = sum(run.steps for run in diagnosis.runs)
            print(f"{result} | {name}, seed {seed}, {steps} steps, {timed.training:.0f} s{detail}", file=sys.stderr)
        if not counts:
            continue
        medians = sorted(map(statistics.median, training.values()))
        cells = [title, counts.total(), *(counts[result] for result in OUTCOMES)]
        yield f"| {' | '.join(map(str, cells))} | {medians[0]:.1f} to {medians[-1]:.1f} s | {max(own):.2f} s |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", help=f"any of {', '.join(SETS)}")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--max-steps", type=int, default=MAX_STEPS)
    parser.add_argument("--cache", type=Path)
    parser.add_argument("--cached-only", action="store_true", help="leave out the diagnoses that would have to train")
    parser.add_argument("--only", default="", help="a pattern for the names of the learners")
    arguments = parser.parse_args()
    if unknown := set(arguments.sets) - SETS.keys():
        parser.error(f"unknown set {unknown.pop()}")
    if arguments.cache:
        arguments.cache.mkdir(parents=True, exist_ok=True)
    chosen = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    options = arguments.cache, arguments.only, arguments.cached_only, arguments.max_steps
    for line in table(arguments.sets or SETS, chosen, *options):
        print(line, flush=True)
