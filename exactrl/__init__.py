"""Gymnasium environments that know their own answers, and the provable algorithms that run on them."""

from typing import TYPE_CHECKING

from exactrl import lazy
from exactrl.envs.registry import register_all
from exactrl.mdp import MDP
from exactrl.wrappers import RandomStart, RecordRegret, ResetAnywhere, model_of

if TYPE_CHECKING:
    from exactrl.agents import algorithm
    from exactrl.debugging import diagnose
    from exactrl.envs.pictures.plot import plot_mdp
    from exactrl.exact import evaluate, solve
    from exactrl.experiments import compare
    from exactrl.scoring import critic_error, observations, policy_table

__version__ = "0.2.0"
__all__ = [
    "MDP",
    "RandomStart",
    "RecordRegret",
    "ResetAnywhere",
    "algorithm",
    "compare",
    "critic_error",
    "diagnose",
    "evaluate",
    "model_of",
    "observations",
    "plot_mdp",
    "policy_table",
    "solve",
]

_LAZY = {
    "algorithm": "agents:algorithm",
    "compare": "experiments:compare",
    "critic_error": "scoring:critic_error",
    "diagnose": "debugging:diagnose",
    "evaluate": "exact:evaluate",
    "observations": "scoring:observations",
    "plot_mdp": "envs.pictures.plot:plot_mdp",
    "policy_table": "scoring:policy_table",
    "solve": "exact:solve",
} | {part: f"{part}:" for part in ("agents", "debugging", "exact", "experiments", "sb3", "scoring", "theory")}

if not TYPE_CHECKING:
    __getattr__ = lazy.on_first_use(__name__, _LAZY)

register_all()
