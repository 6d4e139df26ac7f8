"""Which checks the search's result must pass, and in what order."""

from exactrl.mdp.readers.exploration.refusals import ExplorationError, Mismatch
from exactrl.mdp.readers.exploration.runner import Runner
from exactrl.mdp.readers.exploration.search import Search
from exactrl.mdp.readers.exploration.starts import Starts
from exactrl.mdp.readers.exploration.validation.held_numbers import HeldNumbers
from exactrl.mdp.readers.exploration.validation.verification import Verification

# Calls of `step`. Where merging is not proved right, this many test it, half nearest first and half along episodes.
CHECKS_OF_MERGING = 20_000
_CHECKS_AN_OUTCOME = 8  # and so many more of the first kind, for each outcome in the model
_REAL_STEPS, _REPEATED_CALLS = 1000, 2000


def audited(runner: Runner, starts: Starts, search: Search, counters: dict[str, float], calls: int) -> Verification:
    """Raises `Mismatch` if a counter that was held unasked is at fault. `calls` may be spent on clearing that."""
    paying = {path: rate for path, rate in counters.items() if runner.is_ignored(path)}
    verification = Verification(runner, starts, search, paying)
    unasked = () if runner.has_state_function else runner.counters
    verification.repeat(_REPEATED_CALLS)
    try:
        if runner.merges:
            held_numbers = HeldNumbers(runner, starts, search, verification)
            held_numbers.run(counters)
            is_proved = len(held_numbers.cleared) == runner.held.count and not runner.has_state_function
            is_proved = is_proved or _compare_merged(verification, len(search.rewards))
            if not held_numbers.cleared.issuperset(unasked):  # then every step of every episode must be compared
                is_bounded = verification.longest or runner.layers.time_limit
                if not (held_numbers.is_episodic and (is_proved or (is_bounded and verification.compare_all(calls)))):
                    unproved = Mismatch("It cannot be shown that the count plays no part")
                    unproved.counters = unasked
                    raise unproved
        runner.tracker.unlock_arrays(watch=False)
        verification.run(_REAL_STEPS)
    except Mismatch as mismatch:
        if unasked and not (runner.ignore and held_numbers.cleared.issuperset(unasked)):
            raise
        culprit = "state" if runner.has_state_function else "ignore"
        raise ExplorationError(f"{culprit} merges states that behave differently. {mismatch}") from None
    finally:
        runner.tracker.lock_arrays()
    return verification


def _compare_merged(verification: Verification, outcomes: int) -> bool:
    """Whether all the merged states could be compared."""
    if verification.compare_all(CHECKS_OF_MERGING // 2 + _CHECKS_AN_OUTCOME * outcomes):
        return True
    verification.compare_far(CHECKS_OF_MERGING // 2)
    return False
