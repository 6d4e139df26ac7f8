"""Name the bug in a training loop, from the fixed point at which its critic settles on a probe.

`probe` is the env, and `stream` is what a learner stores of it. Each entry of `bugs` edits that stream, and
`signatures` solves for the values at which a critic then settles. `runs` reads a trained agent, `matching` ranks the
signatures by how well they explain it, and `verdict` says whether the best is proven. `examination` trains until it is.
"""

from typing import TYPE_CHECKING

from exactrl import lazy
from exactrl.debugging.probe import GAMMA, PROBE_ID

if TYPE_CHECKING:
    from exactrl.debugging.diagnosis import Diagnosis
    from exactrl.debugging.examination import diagnose, examine

__all__ = ["GAMMA", "PROBE_ID", "Diagnosis", "diagnose", "examine"]

if not TYPE_CHECKING:  # making the probe, perhaps in each of many processes, loads nothing else
    _LAZY = {"Diagnosis": "diagnosis:Diagnosis", "diagnose": "examination:diagnose", "examine": "examination:examine"}
    __getattr__ = lazy.on_first_use(__name__, _LAZY)
