import csv
import io
from html.parser import HTMLParser

import numpy as np
import pytest
from markdown_it import MarkdownIt
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from rich.console import Console
from scipy import stats

from exactrl.experiments import Results
from exactrl.experiments.report.formats import print_tables
from exactrl.experiments.report.selection import Contents
from exactrl.experiments.report.statistics import estimate, probability_lower
from exactrl.experiments.report.tables import number_text
from exactrl.experiments.run.store import Cell, Manifest, Run

HOSTILE = ["=1+2", "_<script>alert(1)</script>", r"$\bad{$ 50% & #1 ~^", "[bold]a|b[/]*c* www.x.org"]


def results_of(finals, env="env", budgets=None, measure="regret", models=None, left_out=None):
    """`finals` holds each agent's final values: a list over seeds, or one such list for each instance.

    `measure` may be a function of the agent and the seed. `models` has a checksum for each instance.
    """
    cells, runs = [], {}
    for agent, values in finals.items():
        budget, values = (budgets or {}).get(agent, 100), np.atleast_2d(values)
        steps = np.array([0, budget // 2, budget])
        settings = {"env": "id", "env_args": {}, "agent_code": "", "agent_args": {"note": agent}, "timesteps": budget}
        settings |= {"checkpoints": steps.tolist(), "seeds": [0], "instance_seeds": [0]}
        keys = [f"{agent} {index}" for index in np.ndindex(values.shape)]
        for key, ((instance, seed), value) in zip(keys, np.ndenumerate(values), strict=True):
            name = measure(agent, seed) if callable(measure) else measure
            curves = {"steps": steps, name: value * steps / budget, "seconds": steps / 10}
            seeds = {"instance_seed": instance, "seed": seed} | ({"model_checksum": models[instance]} if models else {})
            runs[key] = Run(seeds, curves, left_out=(left_out or {}).get(agent, {}))
        cells.append(Cell(env, agent, agent, settings, keys, env, agent))
    return Results(Manifest(env, cells, [], env, env, 0.0), runs)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.texts, self.tags, self.links = [], set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data.strip())


def test_an_undefined_or_infinite_run_is_not_averaged_away():
    mean, low, _ = estimate(np.array([[1, np.nan, np.inf], [3, 1, 1]]))
    assert np.array_equal(mean, [2, np.nan, np.inf], equal_nan=True)
    assert np.array_equal(low, [0, np.nan, np.nan], equal_nan=True)


def test_several_instances_count_by_their_means():
    row = results_of({"a": [[99] * 25 + [101] * 25, [101] * 25 + [103] * 25]}).summary().iloc[0]
    assert row[["runs", "instances", "regret"]].tolist() == [100, 2, 101]
    assert row["regret_low"] == pytest.approx(101 - stats.t.ppf(0.975, df=1))


def test_a_single_seed_has_no_interval_anywhere():
    results = results_of({"one": [3], "two": [1, 2]})
    assert results.summary()["regret_low"].isna().tolist() == [True, False]
    assert "| one | 100 | 1 | 3.00 |" in results.to_markdown()
    assert "| two | 100 | 2 | 1.50 [0, 19.1] |" in results.to_markdown()
    ax = results.plot(ax=Figure().subplots())
    assert len(ax.collections) == 1
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["one (n=1)", "two (n=2)"]


def test_the_probability_of_beating_counts_pairs_on_the_same_instance():
    first, second = np.random.default_rng(0).integers(5, size=(2, 20)).astype(float)
    assert probability_lower(first, second) == pytest.approx(stats.mannwhitneyu(second, first).statistic / 400)
    results = results_of({"a": [[1, 2], [11, 12]], "b": [[2, 3], [13, 14]], "c": [[1], [1]]}, budgets={"c": 50})
    assert results.probability_of_beating("a", "b") == (3.5 / 4 + 1) / 2
    with pytest.raises(ValueError, match="different budgets"):
        results.probability_of_beating("a", "c")
    with pytest.raises(ValueError, match="has no suboptimality"):
        results.probability_of_beating("a", "b", "suboptimality")


@pytest.mark.parametrize(("ours", "theirs", "chance"), [(0.3, 0.1 + 0.2, 0.5), (1e-20, 2e-20, 1), (1, np.inf, 1)])
def test_rounding_alone_beats_nobody(ours, theirs, chance):
    with np.errstate(invalid="ignore"):
        results = results_of({"a": [ours], "b": [theirs]})
    assert (results.probability_of_beating("a", "b"), results.probability_of_beating("b", "a")) == (chance, 1 - chance)


@pytest.mark.parametrize("x", ["steps", "seconds"])
def test_agents_with_different_checkpoints_are_all_drawn_and_a_gap_sum_is_called_one(x):
    results = results_of({"short": [0, 0], "long": [4, 6]}, budgets={"long": 10_000}, measure="gap_sum")
    ax = Figure().subplots()
    assert results.plot(x=x, ax=ax) is ax
    scale = 1 if x == "steps" else 0.1
    assert [line.get_xydata()[-1].tolist() for line in ax.lines] == [[100 * scale, 0], [10_000 * scale, 5]]
    assert ax.get_ylim()[0] <= 0
    assert ax.get_ylabel() == "gap sum"
    assert all("regret" not in text for text in (results.to_latex(), results.to_csv(), repr(results)))


def test_labels_stay_text_in_every_format():
    results = results_of({label: [1, 2] for label in HOSTILE}, env=HOSTILE[2])
    assert all(label in repr(results) for label in HOSTILE)
    assert [row["agent"] for row in csv.DictReader(io.StringIO(results.to_csv()))] == ["'=1+2", *HOSTILE[1:]]
    for html in (results.to_html(), MarkdownIt("commonmark").enable("table").render(results.to_markdown())):
        page = Page(html)
        assert set(HOSTILE) <= set(page.texts)
        assert "script" not in page.tags
        assert all(link.startswith(("#", "data:")) for link in page.links)
    latex = results.to_latex()
    assert r"\$\textbackslash{}bad\{\$ 50\% \& \#1 \textasciitilde{}\textasciicircum{} &" in latex
    assert "\n{[}bold{]}a\\textbar{}b" in latex
    figure = results.figure()
    figure.savefig(io.BytesIO(), dpi=20)  # as mathematics, the third label would raise
    assert [text.get_text() for text in figure.axes[-1].get_legend().get_texts()] == [f"{x} (n=2)" for x in HOSTILE]


def every_table(results):
    """The text that a reader sees in each format."""
    markdown = MarkdownIt("commonmark").enable("table").render(results.to_markdown())
    pages = [" ".join(Page(html).texts) for html in (markdown, results.to_html())]
    return [repr(results), *pages, results.to_csv(), results.to_latex()]


class SeedsItself:
    def __init__(self, env):
        self.env = env

    def learn(self, steps):
        self.env.reset(seed=7)
        for action in np.random.default_rng(7).integers(2, size=steps):
            if self.env.step(action)[2]:
                self.env.reset()


@pytest.mark.parametrize(("env", "measure"), [("ContinuingRiverSwim", "gap_sum"), ("RandomStartLock", "regret")])
def test_an_agent_that_ignores_its_seed_counts_once(compare, env, measure):
    results = compare(env, SeedsItself, seeds=3, timesteps=2000, checkpoints=30)
    row = results.summary().iloc[0]
    assert row[["runs", "distinct_runs"]].tolist() == [3, 1]
    assert np.isnan(row[f"{measure}_low"])
    assert all("identical whatever their seed count once" in text for text in every_table(results))
    assert "n=1" in Page(results.to_html()).texts
    ax = results.plot(ax=Figure().subplots())
    assert (len(ax.collections), ax.get_legend().get_texts()[0].get_text()) == (0, "SeedsItself (n=1)")


def test_runs_that_agree_by_chance_all_count():
    results = results_of({"flawless": [0, 0, 0], "mostly lost": [30, 30, 30, 30, 5]})
    assert results.summary()[["distinct_runs", "regret"]].to_numpy().tolist() == [[3, 0], [5, 25]]
    assert results.probability_of_beating("flawless", "mostly lost") == 1
    assert not any("identical" in text for text in every_table(results))
    other_models = results_of({"a": [[4], [4], [4]]}, models=[[1, 0.1], [1, 0.2], [1, 0.3]])
    assert other_models.summary()[["distinct_runs", "instances"]].to_numpy().tolist() == [[3, 3]]


def test_runs_that_never_open_a_lock_all_count(compare):
    group = compare({"id": "CombinationLock", "args": {"horizon": 20}}, "direct-pg", seeds=3, checkpoints=[100]).groups[
        0
    ]
    assert group.curves["regret"].tolist() == [[0, 5, 10]] * 3
    assert group.distinct_runs == 3


def test_instance_seeds_that_give_one_model_are_one_instance():
    same = [[1, 0.3], [1, 0.1 + 0.2]]
    results = results_of({"a": [[1, 2], [5, 6]], "b": [[3, 4], [7, 8]], "fixed": [[4.5] * 2] * 2}, models=same)
    pooled = results_of({"a": [1, 2, 5, 6], "b": [3, 4, 7, 8], "fixed": [4.5]})
    columns = ["distinct_runs", "instances", "regret", "regret_low", "regret_high"]
    assert results.summary()[columns].equals(pooled.summary()[columns])
    assert results.probability_of_beating("a", "b") == 12 / 16
    assert all("same model count as one instance" in text for text in every_table(results))


def test_real_instances_are_told_apart(compare):
    plain = {"id": "CombinationLock", "args": {"horizon": 1, "n_actions": 2}}  # there are two such locks
    results = compare([plain, "LevelledMDP"], "direct-pg", instance_seeds=8, seeds=1, measures=["regret"])
    assert results.summary()["instances"].tolist() == [2, 8]


def test_each_reason_for_a_missing_measure_is_given_once():
    reason = "it has no predict"
    lacks = {"suboptimality": reason, "policy_regret": reason}
    results = results_of({"a": [1, 2], "b": [1, 3], "c": [1, 4]}, left_out={"a": lacks, "b": lacks})
    assert [text.count(reason) for text in every_table(results)] == [1, 1, 1, 2, 1]  # the CSV has it in each row
    assert [line.count("n/a (a)") for line in results.to_markdown().splitlines()[2:5]] == [1, 1, 0]
    assert results.summary()["notes"].tolist() == [f"No suboptimality, policy_regret: {reason}."] * 2 + [""]
    with pytest.raises(ValueError, match=f"a has no suboptimality on env: {reason}"):
        results.plot("suboptimality")


@pytest.mark.parametrize("reason", HOSTILE)
def test_reasons_stay_text(reason):
    results = results_of({"a": [1, 2]}, left_out={"a": {"suboptimality": f"{reason}\n# more"}})
    assert all(f"{reason} # more" in text for text in every_table(results)[:-1])
    assert "script" not in Page(results.to_html()).tags
    assert r"\# more" in results.to_latex()


def test_a_regret_beside_a_gap_sum_is_called_a_gap_sum():
    def measure(agent, seed):
        return "gap_sum" if agent == "mixed" and seed == 1 else "regret"

    results = results_of({"plain": [2, 3], "other": [5, 6], "mixed": [1, 4, 7]}, measure=measure)
    assert results.frame().query("agent == 'mixed' and steps == 100")["gap_sum"].tolist() == [1, 4, 7]
    assert "undefined" not in repr(results)
    for name in ("regret", "gap_sum"):
        assert results.probability_of_beating("plain", "mixed", name) == pytest.approx(4 / 6)
        assert results.probability_of_beating("mixed", "plain", name) == pytest.approx(2 / 6)
        ax = results.plot(name, ax=Figure().subplots())
        assert (len(ax.lines), ax.get_ylabel()) == (3, "gap sum")
    assert results.plot(agents=["plain", "other"], ax=Figure().subplots()).get_ylabel() == "regret"
    assert "has a lower gap sum than" in results.to_html()


@pytest.mark.parametrize("before", [False, True])
@pytest.mark.parametrize("rescale", ["loglog", "semilogx"])
def test_flat_regret_is_drawn_flat_on_a_logarithmic_axis(rescale, before):
    results = results_of({"a": [100, 101, 102]})
    for run in results.groups[0].runs:
        run.curves["regret"][1] = run.curves["regret"][2]
    ax = Figure((3, 3), dpi=50).subplots()
    if before:
        getattr(ax, rescale)()
    results.plot(ax=ax).get_legend().remove()
    getattr(ax, rescale)()
    assert ax.get_xlim()[0] > 10
    ax.set(xlim=(1, 200), ylim=(1, 200))
    canvas = FigureCanvasAgg(ax.figure)
    canvas.draw()
    pixels = np.asarray(canvas.buffer_rgba()).astype(int)
    rows, columns = np.nonzero(pixels[..., 2] > pixels[..., 0] + 5)  # the curve and its band are blue
    assert np.ptp(rows) < 8
    assert columns.min() == pytest.approx(ax.transData.transform((50, 100))[0], abs=2)
    assert ax.lines[0].get_xydata()[0].tolist() == [0, 0]


def test_numbers_keep_three_digits():
    values = [0, 1.5e-7, 0.00123, 0.99996, 99.96, 12345.6, 2e9, -3, np.inf]
    assert list(map(number_text, values)) == "0 1.50e-7 0.00123 1.00 100 12,346 2.00e9 -3.00 inf".split()  # noqa: SIM905
    assert r"$1.50\times10^{-7}$" in results_of({"a": [1.5e-7]}).to_latex()


@pytest.mark.parametrize(("width", "lines", "has_interval"), [(80, 1, True), (52, 2, True), (44, 1, False)])
def test_a_narrow_terminal_cuts_no_number(width, lines, has_interval):
    text = io.StringIO()
    print_tables(
        Contents.of(results_of({"my-agent": [178_012, 180_012]}).groups).tables(), Console(file=text, width=width)
    )
    body = text.getvalue().split("\n\n")[0].splitlines()[3:]
    assert len(body) == lines
    assert "179,012" in body[0]
    assert ("[166,306, 191,725]" in body[-1]) == has_interval


def test_sb3s_own_is_drawn_as_points_over_its_compiled_twin():
    results = results_of({"ppo": [1, 2], "other": [3, 4], "compiled-ppo": [5, 6]}, budgets={"ppo": 10})
    own, other, twin = results.figure().axes[0].lines
    assert own.get_color() == twin.get_color() != other.get_color()
    assert (own.get_markevery(), twin.get_markevery()) == (None, [1])


def test_a_notebook_shows_a_short_table_one_picture_and_no_page_of_code():
    results = results_of({agent: [1, 2] for agent in [*HOSTILE, *map(str, range(70))]}, env="<i>")
    shown = results._repr_html_()
    assert "<script" not in shown and "<i>" not in shown and "&lt;script&gt;" in shown
    assert shown.count('scope="row"') == 60 and "14 more rows" in shown
    small = results_of({"a": [1, 2]})
    assert small.figure()._repr_png_().startswith(b"\x89PNG")
    assert len(repr(page := small.to_html())) < 80 and page.startswith("<!doctype html>")
    assert repr(small.to_latex()) == small.to_latex().rstrip()
