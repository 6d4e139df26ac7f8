"""The algorithms, and the interface that they are written on. A new one is a file, and a line in `AGENTS`."""

from typing import TYPE_CHECKING

from exactrl.agents.agent import Agent
from exactrl.agents.interface import algorithm
from exactrl.jit import kernel
from exactrl.rollouts import Features, Levels, PairFeatures, Problem, Step

if TYPE_CHECKING:  # mypy takes a decorated class for the plain one
    LSVIUCB = PSRL = UCBVI = OptimisticQ = QLearning = DirectPG = LinearActorCritic = RandomStartNPG = ResetNPG = Agent
    RLSVI = UCRL2 = CompiledA2C = CompiledPPO = Politex = Agent
else:
    from exactrl.agents.baselines.lsvi_ucb import LSVIUCB
    from exactrl.agents.baselines.optimistic_q import OptimisticQ
    from exactrl.agents.baselines.politex import Politex
    from exactrl.agents.baselines.psrl import PSRL
    from exactrl.agents.baselines.q_learning import QLearning
    from exactrl.agents.baselines.rlsvi import RLSVI
    from exactrl.agents.baselines.ucbvi import UCBVI
    from exactrl.agents.baselines.ucrl2 import UCRL2
    from exactrl.agents.neural.a2c import CompiledA2C
    from exactrl.agents.neural.ppo import CompiledPPO
    from exactrl.agents.papers.actor_critic import LinearActorCritic
    from exactrl.agents.papers.direct_pg import DirectPG
    from exactrl.agents.papers.npg import RandomStartNPG, ResetNPG

AGENTS: dict[str, type[Agent]] = {
    "actor-critic": LinearActorCritic,
    "direct-pg": DirectPG,
    "random-start-npg": RandomStartNPG,
    "reset-npg": ResetNPG,
    "q-learning": QLearning,
    "ucbvi": UCBVI,
    "psrl": PSRL,
    "optimistic-q": OptimisticQ,
    "lsvi-ucb": LSVIUCB,
    "rlsvi": RLSVI,
    "ucrl2": UCRL2,
    "politex": Politex,
    "compiled-ppo": CompiledPPO,
    "compiled-a2c": CompiledA2C,
}
"""The built-in agents, by the names that studies use."""

__all__ = [
    "AGENTS",
    "LSVIUCB",
    "PSRL",
    "RLSVI",
    "UCBVI",
    "UCRL2",
    "Agent",
    "CompiledA2C",
    "CompiledPPO",
    "DirectPG",
    "Features",
    "Levels",
    "LinearActorCritic",
    "OptimisticQ",
    "PairFeatures",
    "Politex",
    "Problem",
    "QLearning",
    "RandomStartNPG",
    "ResetNPG",
    "Step",
    "algorithm",
    "kernel",
]
