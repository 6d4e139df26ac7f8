"""The probe is a good Gymnasium env, and its signatures are what learners find on it."""

import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode

from exactrl.debugging import GAMMA, PROBE_ID
from exactrl.debugging.probe import DESCRIPTIONS, NAMES, look
from exactrl.debugging.signatures import LAMBDAS, signatures, suspects
from tests.debugging.planted_numpy import Samples

POLICY = np.array([[0.95, 0.05] if name == "left" else [0.05, 0.95] for name in NAMES])


@pytest.fixture(scope="module")
def predicted():
    values = signatures(POLICY).values

    def of(*bugs, lam=0):
        """The signatures of all the forms of these bugs."""
        return values[[suspect.bugs == set(bugs) for suspect in suspects()], LAMBDAS.index(lam)]

    return of


def test_it_passes_gymnasiums_checks():
    check_env(gym.make(PROBE_ID, render_mode="rgb_array").unwrapped)


def test_bad_steps_are_refused():
    env = gym.make(PROBE_ID).unwrapped
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)
    env.reset()
    for action in (2, -1, 0.5, [0, 1]):
        with pytest.raises(ValueError, match="0 or 1"):
            env.step(action)


def test_every_kind_of_vector_gives_the_same_steps():
    def steps(**arguments):
        envs = gym.make_vec(PROBE_ID, 2, **arguments)
        envs.reset(seed=3)
        rows = [np.column_stack(envs.step(np.array([0, 1]))[:4]) for _ in range(40)]
        envs.close()
        return np.array(rows)

    mode = {"autoreset_mode": AutoresetMode.SAME_STEP}
    for kind in ("sync", "async"):
        np.testing.assert_array_equal(steps(vectorization_mode=kind, vector_kwargs=mode), steps(**mode))


def test_a_script_needs_only_the_id_and_loads_nothing_heavy():
    script = f"import sys, gymnasium; gymnasium.make({PROBE_ID!r}).reset(); print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


def test_right_code_has_the_values_worked_out_by_hand(predicted):
    by_hand = {"win": 1, "lose": -1, "zero": 0, "stop": 1, "cut": -0.4, "before-cut": 0.72, "cut-at-once": 1}
    by_hand |= {"coin": 0, "hint": 1.56, "before-hint": 2.092, "fork": 1, "choice": 0.63, "stop-at-limit": 1}
    by_hand |= {"left": 0.95, "right": 0.95, "bandit": 0.95, "before-left": 1.615, "before-right": 1.665}
    by_hand |= {"three-steps": 2.1655}
    assert by_hand.keys() == set(NAMES) == DESCRIPTIONS.keys()
    (values,) = predicted(lam=0.8)
    assert values[list(map(look, by_hand))] == pytest.approx(list(by_hand.values()), abs=1e-4)


@pytest.mark.parametrize(
    ("bugs", "lam"),
    [
        (["reward-off-by-one", "gae-leak"], 0.9),
        (["autoreset-step", "truncation-as-termination"], 0.95),
        (["bootstrap-through-termination", "reset-observation", "gae-leak"], 1),
        (["previous-observation"], 0.5),
    ],
)
def test_a_signature_is_the_fixed_point_of_gae_on_a_long_stream(predicted, bugs, lam):
    states, _, rewards, following, terminated, truncated = Samples(PROBE_ID, 0, bugs).take(POLICY, 2500)
    goes_on, ended = ~terminated, terminated | truncated
    one_hot = np.eye(len(NAMES) + 1)
    advantages = rewards[..., None] * one_hot[-1] + GAMMA * goes_on[..., None] * one_hot[following] - one_hot[states]
    for t in reversed(range(len(states) - 1)):
        advantages[t] += GAMMA * lam * (~ended[t] | ("gae-leak" in bugs))[:, None] * advantages[t + 1]
    sums = np.einsum("tni,tnj->ij", one_hot[states, :-1], advantages)
    sampled = np.linalg.solve(sums[:, :-1], -sums[:, -1])
    assert np.abs(predicted(*bugs, lam=lam) - sampled).max(axis=1).min() < 0.06
    assert np.abs(predicted(lam=lam) - sampled).max() > 0.4


def test_each_bug_that_moves_the_critic_is_far_from_right_code_and_from_every_other(predicted):
    # These differ from others by the policy, or by how far returns look ahead.
    names = {name for suspect in suspects() for name in suspect.bugs} - {"advantage-sign", "batch-mixed"}
    for lam, idle in ((0, "gae-leak"), (0.95, "target-frozen")):
        groups = [predicted(lam=lam), *(predicted(name, lam=lam) for name in names - {idle})]
        for index, group in enumerate(groups[:-1]):
            assert np.abs(group[:, None] - np.vstack(groups[index + 1 :])).max(axis=2).min() > 0.2
