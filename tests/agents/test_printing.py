"""What users get back prints in one short line."""

import exactrl
from exactrl import theory
from exactrl.agents import UCBVI, CompiledPPO, QLearning
from tests.support import make


def test_an_agent_prints_its_arguments_its_env_and_its_steps(tmp_path):
    agent = QLearning(make("Garnet"), seed=3, lr=0.5, initial_value=0.0, compiled=False).learn(1200)
    assert repr(agent) == "QLearning(lr=0.5, seed=3, compiled=False) on ExactRL/Garnet-v0, after 1,200 steps"
    agent.save(tmp_path / "agent.npz")
    assert repr(QLearning.load(tmp_path / "agent.npz")).endswith("compiled=False) without an env, after 1,200 steps")
    assert len(repr(CompiledPPO(make("Garnet"), net_arch=[2] * 100))) < 100


def test_problems_and_the_results_of_theory_show_no_arrays_and_no_addresses():
    problem = UCBVI(env := make("RiverSwim")).problem
    assert repr(problem) == "Problem(n_states=111, n_actions=2, gamma=1.0, reward_range=(0.0, 1.0), horizon=20)"
    twin, findings = theory.npg_twin(mdp := exactrl.model_of(env), lr=1), theory.verify(instances=1)
    results = twin, next(twin), findings, next(findings), theory.reset_bound(mdp, 1000)
    for result in problem.levels, problem.features, problem.pair_features, *results:
        assert len(text := repr(result)) < 120 and "0x" not in text and "array" not in text
    assert repr(theory.policy_gradient_assumptions(mdp)[0]) == "Assumption(Levelled: met; horizon 20)"
