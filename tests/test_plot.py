from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import jmjax as jm
from benchmarks.scenarios import SCENARIOS
from jmjax import metrics, plot, predictions

CASE = SCENARIOS["classes"]


@pytest.fixture(scope="module")
def fit():
    return jm.fit(CASE.model, CASE.draw(0), init=CASE.truth)


@pytest.fixture
def ax():
    return Figure().subplots()


def test_each_series_has_its_own_dashes_and_its_own_values(fit, ax):
    table = predictions.score_curve(fit, {"x": [0, 1]}, [70, 80, 90], by_class=True)
    assert plot.curves(table, ax) is ax
    assert [x.get_label() for x in ax.lines] == [
        f"x {x}, class {g}" for x in (0, 1) for g in (1, 2)
    ]
    assert (
        len({x._unscaled_dash_pattern[1] and tuple(x._unscaled_dash_pattern[1]) for x in ax.lines})
        == 4
    )
    np.testing.assert_array_equal(
        ax.lines[3].get_ydata(), table.query("x == 1 and `class` == 2")["mean"]
    )
    assert len(ax.collections) == 4


def test_extrapolation_fades(fit, ax):
    table = predictions.survival(fit, {"x": 0}, [80, 90, 110], start=70)
    solid, faded = plot.curves(table, ax).lines
    assert np.isnan(solid.get_ydata()).tolist() == [False, False, True]
    assert faded.get_alpha() < 0.5


def test_accuracy_and_differences(fit):
    risks = predictions.risk(fit, fit.cohort, [78, 82], 5)
    scored = metrics.accuracy(
        {"model": risks, "reversed": risks.assign(risk=1 - risks["risk"])}, fit.cohort, [78, 82], 5
    )
    each, between = Figure().subplots(2)
    aucs = scored.table.query("metric == 'auc'")["estimate"].to_numpy()
    drawn = [x.lines[0].get_ydata() for x in plot.accuracy(scored, "auc", each).containers]
    np.testing.assert_allclose(np.ravel(drawn).astype(float), aucs)
    (gap,) = plot.differences(scored, "auc", between).containers
    assert gap.get_label() == "reversed minus model"
    np.testing.assert_allclose(gap.lines[0].get_ydata().astype(float), aucs[2:] - aucs[:2])


def test_a_subjects_panel_shows_only_what_was_known(fit, ax):
    cohort = fit.cohort
    who = cohort.ids[(cohort.events.entry < 72) & (cohort.events.end > 81)][0]
    scores = plot.subject(fit, cohort, who, 78, 5, ax).lines[0]
    assert (
        scores.get_xdata().tolist()
        == cohort.visits.query("id == @who and age <= 78")["age"].tolist()
    )
    risk = predictions.risk(fit, cohort, 78, 5).set_index("id")["risk"][who]
    assert ax.figure.axes[1].lines[0].get_ydata()[[0, -1]] == pytest.approx([0, risk])


def test_a_table_of_another_kind_is_refused(ax):
    with pytest.raises(jm.DataError, match=r"jmjax\.predictions"):
        plot.curves(pd.DataFrame({"a": [1]}), ax)


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def risks(values, extrapolated=False, limits=True, **columns):
    """A table like that of `predictions.risk`, at landmarks 0, 1, ..."""
    values = np.array(values, float)
    margin = np.where(limits, 0.1, np.nan)
    table = {"landmark": np.arange(len(values)), "risk": values}
    table |= {"lower": values - margin, "upper": values + margin, "extrapolated": extrapolated}
    return pd.DataFrame(columns | table)


def test_a_fade_is_explained_even_after_another_curve_is_added(ax):
    plot.curves(risks([0.2, 0.3, 0.4], extrapolated=[False, False, True]), ax)
    plot.curves(risks([0.5, 0.6, 0.7]), ax)
    assert legend_of(ax) == ["faded: extrapolated"]


def test_survival_from_birth_stays_solid_and_is_called_extrapolated(fit, ax):
    table = predictions.survival(fit, {"x": [0, 1]}, [80, 90])
    plot.curves(table, ax)
    assert legend_of(ax) == ["x 0, extrapolated", "x 1, extrapolated"]
    assert [line.get_alpha() for line in ax.lines] == [None, None]
    np.testing.assert_array_equal(
        [line.get_ydata() for line in ax.lines], table["survival"].to_numpy().reshape(2, 2)
    )


def test_the_legend_names_what_a_curve_lacks(ax):
    tables = [
        risks([0.2, 0.3], id="a"),
        risks([0.2, 0.3], limits=False, id="b"),
        risks([0.2, 0.3], limits=[True, False], id="c"),
        risks([np.nan, np.nan], id="d"),
    ]
    plot.curves(pd.concat(tables), ax)
    assert legend_of(ax) == [
        "id a",
        "id b, no interval",
        "id c, interval missing in part",
        "id d, no estimate",
    ]


def test_a_risk_between_missing_ones_gets_a_marker_and_a_bar(ax):
    (line,) = plot.curves(risks([0.2, 0.3, np.nan, 0.5, np.nan]), ax).lines
    assert line.get_marker() == "o"
    assert line.get_markevery() == [False, False, False, True, False]
    np.testing.assert_allclose(ax.collections[-1].get_segments(), [[[3, 0.4], [3, 0.6]]])


def test_medians_are_drawn_against_the_change_point(ax):
    case = SCENARIOS["change point"]
    known = jm.fit(case.model, case.draw(0, 50), fixed=case.truth)
    table = predictions.medians(known, {"x": 0}, changepoint=[72, 76, 80], intervals=None)
    line = plot.curves(table, ax).lines[-1]
    np.testing.assert_allclose(line.get_ydata(), np.exp(0.95 + 0.8 * np.log([72, 76, 80])), 1e-6)


def test_accuracy_shows_a_perfect_auc_and_marks_a_landmark_without_one(ax):
    seen = pd.DataFrame({"id": range(8), "entry": 0, "time": [1] * 3 + [9] * 5})
    seen["status"] = (seen["time"] == 1).astype(int)
    perfect = pd.concat(seen.assign(landmark=x, horizon=2, risk=seen["status"]) for x in (0, 3))
    scored = metrics.landmark_accuracy({"model": perfect}, seen)
    first = scored.table.iloc[0]
    assert np.isnan(first["se"])

    plot.accuracy(scored, "auc", ax)
    (bars,) = ax.containers[0].lines[2]
    np.testing.assert_allclose(bars.get_segments()[0], [[0, first["lower"]], [0, 1]])
    assert ax.lines[-1].get_xdata().tolist() == [3]
    assert legend_of(ax) == ["no estimate"]
    assert ax.get_xlim()[1] > 3


def test_an_ordinal_link_is_a_staircase_over_its_named_levels(ax):
    levels = ["none", "mild", "severe"]
    visits = pd.DataFrame({"id": range(30), "t": 0, "y": levels * 10})
    model = jm.LatentClassModel({"y": jm.links.Ordinal(levels)}, random="0")
    fit = jm.fit(model, jm.Cohort(visits, id="id", time="t"))
    plot.link(fit, ax=ax)
    third = NormalDist().inv_cdf(2 / 3)
    steps = [[0, -third], [1, -third], [1, third], [2, third]]
    np.testing.assert_allclose(ax.lines[0].get_xydata(), steps, atol=1e-3)
    assert ax.containers[0].lines[0].get_xdata().tolist() == [0.5, 1.5]
    assert [tick.get_text() for tick in ax.get_xticklabels()] == levels


def chances(levels):
    """A table like that of `by_level=True`, in which higher levels are likelier."""
    table = pd.DataFrame({"time": [0, 1]}).merge(pd.DataFrame({"level": levels}), how="cross")
    return table.assign(probability=table["level"] / 500, lower=0.0, upper=1.0)


def test_of_many_levels_the_likeliest_are_named(ax):
    plot.curves(chances(range(31)), ax)
    assert legend_of(ax) == ["other levels", *(f"level {level}" for level in range(25, 31))]
    assert len(ax.lines) == 31


def test_the_axis_names_a_lone_level(ax):
    assert plot.curves(chances([30]), ax).get_ylabel() == "Probability of level 30"
