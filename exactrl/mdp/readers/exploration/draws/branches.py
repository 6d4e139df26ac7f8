"""The tree of one call's random draws, walked by running the call once for each leaf."""

import math
from collections.abc import Sequence
from typing import NamedTuple, NoReturn

from exactrl.mdp.readers.exploration.refusals import ExplorationError, Interruption, calling_line

MAX_BRANCHES = 100_000  # of one call of step or reset
MAX_DRAWS = 64  # in one such call

_ERRATIC = (
    "the env made other draws when it was put in the same state again, so it has state or randomness that cannot be "
    "seen. Keep its state in its attributes, and draw only from self.np_random"
)


class Choices(NamedTuple):
    """The beginning of a run: the alternative that was taken at each draw, and the chances of all of them."""

    taken: tuple[int, ...]
    chances: tuple[Sequence[float], ...]


NO_CHOICES = Choices((), ())


class Branches:
    """Each run repeats the choices of the run before it, up to the last that has an alternative left.

    Attributes:
        probability: That of the choices made so far in this run.
        depth: How many those are.
        fixed: How many of them are the same in every run.
        draws: The draws so far in this run, which count whether they branch or not.
        run: Counts the runs, so that a number drawn in an earlier one is known as such.
        refusal: Why this run was interrupted. It stands even if the env swallows the interruption.
    """

    def __init__(self) -> None:
        self.run = 0
        self.refusal: str | None = None
        self.restart()

    def restart(self, fixed: Choices = NO_CHOICES) -> None:
        """Stand before the first run of a new call. Every run begins with the `fixed` choices."""
        self._choices, self._chances = list(fixed.taken), list(fixed.chances)
        self.fixed = len(self._choices)
        self.depth = self.draws = self._leaves = 0
        self.probability = 1.0

    def choices(self) -> Choices:
        """Those made so far in this run."""
        return Choices(tuple(self._choices[: self.depth]), tuple(self._chances[: self.depth]))

    def free_probability(self) -> float:
        """That of the choices after the fixed ones."""
        return math.prod(self._chances[at][self._choices[at]] for at in range(self.fixed, self.depth))

    def repeat(self) -> None:
        """Stand before this run again."""
        self.depth = self.draws = 0

    def advance(self) -> bool:
        """End a run, and say whether another is needed."""
        choices, chances = self._choices, self._chances
        self.run += 1
        self.draws = 0
        if not choices:
            return False
        if self.depth != len(choices):
            raise ExplorationError(_ERRATIC)
        self.depth, self.probability = 0, 1.0
        self._leaves += 1
        while len(choices) > self.fixed and choices[-1] + 1 == len(chances[-1]):
            del choices[-1], chances[-1]
        if len(choices) == self.fixed:
            return False
        choices[-1] += 1
        return True

    def choose(self, chances: Sequence[float]) -> int:
        """This run's choice among alternatives whose chances are all positive."""
        if len(chances) == 1:
            return 0
        depth = self.depth
        if depth == len(self._choices):
            self.require_few(self._leaves)
            self._choices.append(0)
            self._chances.append(chances)
        elif chances is not self._chances[depth] and chances != self._chances[depth]:
            self.refuse(_ERRATIC)
        choice = self._choices[depth]
        self.depth += 1
        self.probability *= chances[choice]
        return choice

    def count_draws(self, draws: int = 1) -> None:
        """Refuse a loop that may draw for ever."""
        self.draws += draws
        if self.draws > MAX_DRAWS:
            self.refuse(
                f"more than {MAX_DRAWS} draws are made in one call. Draw less at a time, and in place of trying again "
                "and again, draw once from a list of the outcomes that are allowed"
            )

    def require_few(self, branches: int) -> None:
        """Refuse more branches than can be taken."""
        if branches > MAX_BRANCHES:
            self.refuse(f"the draws of one call have more than {MAX_BRANCHES:,} outcomes. Draw less at a time")

    def refuse(self, reason: str) -> NoReturn:
        """Interrupt the env, and blame the line that it is running."""
        self.interrupt(f"at {calling_line()}, {reason}")

    def interrupt(self, reason: str) -> NoReturn:
        """Leave the env's code."""
        self.refusal = self.refusal or reason
        raise Interruption
