"""What a newcomer is told about a first agent."""

import traceback

import numpy as np
import pytest

HINT = '"observation": "index"'


class Tabular:
    def __init__(self, env, use="array"):
        self.env, self.use = env, use
        self.n_states = env.observation_space.n if use == "space" else 1000

    def learn(self, steps):
        uses = {"dict": {}.get, "int": int, "list": [0].__getitem__, "other": lambda _: 1 / 0}
        while True:
            uses.get(self.use, np.zeros(self.n_states).__getitem__)(self.env.reset()[0])
            self.env.step(0)


class Unbatched(Tabular):
    def action_probabilities(self, state):
        return np.array([0.5, 0.5])


def test_a_table_sized_from_vectors_gets_the_hint_and_only_its_own_traceback(compare):
    with pytest.raises(ValueError, match=f"no attribute 'n'.*{HINT}") as caught:
        compare("RiverSwim", {"name": Tabular, "args": {"use": "space"}})
    cause = caught.value.__cause__
    assert [frame.name for frame in traceback.extract_tb(cause.__traceback__)] == ["__init__"]
    assert len(traceback.extract_tb(caught.value.__traceback__)) == 3


@pytest.mark.parametrize("use", ["array", "dict", "int", "list", "other"])
def test_a_run_that_takes_a_vector_for_a_number_gets_the_hint(compare, use):
    with pytest.warns(RuntimeWarning) as caught:
        compare("RiverSwim", {"name": Tabular, "args": {"use": use}}, seeds=1)
    assert (HINT in str(caught[-1].message)) == (use != "other")


def test_an_unbatched_policy_is_refused_before_any_run_unless_it_is_not_needed(compare):
    agent = {"name": Unbatched, "observation": "index"}
    with pytest.raises(ValueError, match="takes one observation, but is given a batch") as caught:
        compare("RiverSwim", agent)
    assert caught.value.__cause__ is None and caught.value.__suppress_context__
    assert not compare("RiverSwim", agent, measures="regret").failures


def test_policy_regret_has_no_column_where_no_agent_has_it_unless_it_was_named(compare):
    agent = {"name": Tabular, "observation": "index"}
    assert "policy regret" not in str(results := compare("ContinuingRiverSwim", agent))
    assert "has no horizon" in results.to_text(measures="policy_regret")
    assert "has no horizon" in str(compare("ContinuingRiverSwim", agent, measures="policy_regret"))
