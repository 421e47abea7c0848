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
    solid, faded = plot.curves(predictions.survival(fit, {"x": 0}, [80, 90, 110]), ax).lines
    assert np.isnan(solid.get_ydata()[2]) and faded.get_alpha() < 0.5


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
