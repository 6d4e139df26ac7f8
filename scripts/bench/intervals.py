"""How often a table's 95% interval holds the true mean. It prints the table of docs/results.md.

    python scripts/bench/intervals.py

For a real agent, the mean of many runs stands for the truth, and each simulated study draws a few of those runs. A
miss by less than the three digits that a table shows is not counted.
"""

from collections.abc import Callable

import numpy as np
from scipy import stats

import exactrl
from exactrl.arrays import Floats
from exactrl.experiments.report.statistics import Estimate, estimate, estimate_regret, estimate_suboptimality

SEEDS, STUDIES, RUNS = (3, 5, 10), 500, 200
DISTRIBUTIONS = {
    "Exponential": stats.expon(),
    "Lognormal, sigma 1": stats.lognorm(1),
    "The same, moved far from 0": stats.lognorm(1, loc=100),
}
# Other envs, sizes and budgets than those on which the method was chosen.
ENVS = [
    {"id": "CombinationLock", "args": {"horizon": 4}},
    {"id": "RandomStartLock", "args": {"horizon": 5}},
    {"id": "DeepSea", "args": {"size": 8}},
    {"id": "LevelledMDP", "args": {"instance_seed": 2}},
]
AGENTS = ["q-learning", "direct-pg", "ucbvi", "psrl"]


def coverage(interval: Callable[[np.ndarray], Estimate], finals: Floats, seeds: int) -> float:
    truth, slack = finals.mean(), 1e-3 * finals.mean() + 1e-9
    found = (interval(rows) for rows in np.random.default_rng(seeds).integers(len(finals), size=(STUDIES, seeds)))
    return float(np.mean([low[-1] - slack <= truth <= high[-1] + slack for _, low, high in found]))


def of_runs(curves: dict[str, Floats], seeds: int) -> tuple[float, float]:
    regret, left = curves["regret"], curves["suboptimality"]
    return (
        coverage(lambda rows: estimate_regret(regret[rows], left[rows]), regret[:, -1], seeds),
        coverage(lambda rows: estimate_suboptimality(left[rows]), left[:, -1], seeds),
    )


def main() -> None:
    for name, distribution in DISTRIBUTIONS.items():
        found = (estimate(distribution.rvs((seeds, 20_000), random_state=seeds)) for seeds in SEEDS)
        truth = distribution.mean()
        print(f"| {name} |", *(f"{np.mean((low <= truth) & (truth <= high)):.0%} |" for _, low, high in found))
    groups = exactrl.compare(ENVS, AGENTS, episodes=300, seeds=RUNS, measures="suboptimality").groups
    shares = np.array([[of_runs(group.curves, seeds) for seeds in SEEDS] for group in groups])
    for name, each in zip(("Regret", "Suboptimality"), shares.T, strict=True):
        cells = (f"{row.mean():.0%}, {row.min():.0%} |" for row in each)
        print(f"| {name} of our agents: the mean of {len(groups)} cases, and the worst |", *cells)


if __name__ == "__main__":
    main()
