"""Run the papers' claims on random instances, and judge each."""

import math
import zlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from exactrl import checks
from exactrl.theory.claims import CLAIMS
from exactrl.theory.claims.claim import Claim
from exactrl.theory.described import Described

HOLDS = "holds"
VACUOUS = "holds but vacuous here"
CORRECTED = "fails as printed, holds as corrected"
FAILS = "FAILS"
NOT_REPRODUCED = "COUNTEREXAMPLE NOT REPRODUCED"

_ROUNDING = 1e-9  # by which a side may exceed the other, as a share of it


class Finding(NamedTuple):
    """The result of checking one claim. A claim says that a left side is at most a right side.

    For an identity, the left side is its error and the right side is a tolerance.

    Attributes:
        paper: "actor-critic" or "policy-gradient".
        name: The claim's name in that paper.
        statement: What is checked. For an erratum, that is the corrected form.
        trials: The number of random instances.
        worst_ratio: The largest ratio of left side to right. NaN if the check broke off.
        counterexample: For an erratum, the two sides of the printed form on its counterexample.
        verdict: "holds", "holds but vacuous here", "fails as printed, holds as corrected", or a surprise in capitals.
        error: Why the check broke off, if it did.
    """

    paper: str
    name: str
    statement: str
    trials: int
    worst_ratio: float
    counterexample: tuple[float, float] | None
    verdict: str
    error: str = ""

    @property
    def surprising(self) -> bool:
        """Whether the claim failed, or its counterexample did not break the printed form."""
        return self.verdict in (FAILS, NOT_REPRODUCED)

    def __repr__(self) -> str:
        detail = self.error or f"worst ratio {self.worst_ratio:.3g} in {self.trials} trials"
        return f"Finding({self.paper}, {self.name}: {self.verdict}; {detail})"


def verify(seed: int = 0, instances: int = 100) -> Iterator[Finding]:
    """Check the claims of both papers on random instances, and yield a `Finding` for each claim in turn.

    Args:
        seed: Picks the instances.
        instances: The number of instances for each claim.
    """
    seed, instances = checks.integer("seed", seed, 0), checks.integer("instances", instances)
    findings = (judge(claim, seed, instances) for claim in CLAIMS)
    return Described(findings, f"an iterator over {len(CLAIMS)} findings: list() checks them all")


def judge(claim: Claim, seed: int, instances: int) -> Finding:
    """The finding for one claim. Its instances do not depend on the other claims."""
    worst, vacuous, printed, error = 0.0, True, None, ""
    try:
        for instance in range(instances):
            rng = np.random.default_rng([seed, zlib.crc32(claim.name.encode()), instance])
            for sides in claim.check(rng):
                worst, vacuous = float(np.maximum(worst, sides.ratio)), vacuous and sides.vacuous
        printed = claim.counterexample and claim.counterexample()
    except (ArithmeticError, ValueError) as cause:  # a broken update may give something that is no policy
        worst, error = math.nan, str(cause)

    if not worst <= 1 + _ROUNDING:
        verdict = FAILS
    elif printed is None:
        verdict = VACUOUS if vacuous else HOLDS
    else:
        verdict = CORRECTED if printed.ratio > 1 + _ROUNDING else NOT_REPRODUCED
    sides_printed = None if printed is None else (float(printed.left), float(printed.right))
    return Finding(claim.paper, claim.name, claim.statement, instances, worst, sides_printed, verdict, error)
