"""The names of what a study measures, and of its budgets."""

from collections.abc import Collection

TITLES = {
    "regret": "regret",
    "gap_sum": "gap sum",
    "policy_regret": "policy regret",
    "suboptimality": "suboptimality",
    "return": "return",
    "entropy": "entropy",
    "kl": "KL",
    "critic_error": "critic error",
    "seconds": "seconds",
}
# Under average reward.
GAIN_TITLES = {"regret": "regret against the gain", "suboptimality": "gain suboptimality", "return": "gain"}

# A study chooses among these. Its "regret" is stored as "gap_sum" under discounting or truncation.
CHOICES = ("regret", "policy_regret", "suboptimality", "return", "entropy", "kl", "critic_error")

# It goes without saying which end of these is the better.
RANKING = ("regret", "policy_regret", "suboptimality", "return", "kl", "critic_error")

# A run's curves of these names are no measures: they say where its checkpoints lie.
COUNTS = ("steps", "episodes")

# A user's measure may not take the name of another column.
RESERVED = {*TITLES, *COUNTS, "env", "agent", "instance_seed", "seed", "notes"}
RESERVED |= {"runs", "distinct_runs", "instances", "failed", "missing"}

# Each episode adds to these, so they rank agents only at about equal episodes.
SUMS = ("regret", "gap_sum", "policy_regret")

# These grow with the budget, so they rank agents only at equal budgets.
CUMULATIVE = (*SUMS, "seconds")


def are_unequal(episodes: Collection[float]) -> bool:
    """Whether the most episodes exceed the fewest by over a tenth, beside one that may be unfinished."""
    return max(episodes, default=0) > 1.1 * min(episodes, default=0) + 1


def same_measure(name: str) -> tuple[str, ...]:
    """The names under which runs may have stored a measure."""
    return ("regret", "gap_sum") if name in ("regret", "gap_sum") else (name,)


def steps_text(steps: int) -> str:
    """30k for 30,000, and 10M for 10,000,000."""
    unit, suffix = next(pair for pair in ((10**9, "G"), (10**6, "M"), (10**3, "k"), (1, "")) if steps % pair[0] == 0)
    return f"{steps // unit:,}{suffix}"
