"""What the solver of each criterion returns."""

from typing import NamedTuple

from exactrl.arrays import Floats, Ints


class Solved(NamedTuple):
    """The optimal V and Q, a policy that is spread over the ties, and the name of the method that ran."""

    values: Floats
    action_values: Floats
    policy: Floats
    method: str
    actions: Ints | None = None  # that are shown to attain the values. None where any choice among the ties does
    gain: Floats | None = None
