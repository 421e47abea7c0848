"""What users bring to a prediction."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import jmjax as jm
from jmjax import metrics, predictions
from jmjax.errors import DataError, FitWarning, ModelError
from tests.models.examples import Example, tables
from tests.predictions import slow, small

PROFILE = {"x": 1, "z": 0.4, "first": 0, "t": lambda age: (age - 75) / 10}


def risk(fit, visits, landmark=78, horizon=5, **options):
    return predictions.risk(fit, visits, landmark, horizon, intervals=None, **options)


def example_visits():
    visits, subjects = tables()
    return visits.merge(subjects[["id", "x", "z"]])


@pytest.fixture(scope="module")
def stateful():
    """A model whose formulas learn from the data."""
    visits, subjects = tables()
    subjects = subjects.assign(site=np.resize(["north", "south", "west"], len(subjects)))
    cohort = jm.Cohort(visits, subjects, id="id", time="age")
    model = jm.LatentClassModel(
        "A", by_class="bs(age, df=4)", common="poly(z, 2) + center(x) + site"
    )
    return jm.fit(model, cohort, fixed=Example(model, cohort).params())


def test_poly_bs_and_center_give_one_mean_on_any_grid(stateful):
    alone = predictions.score_curve(
        stateful, {"x": 1, "z": 0.4, "site": "west"}, 80, intervals=None
    )
    profiles = {"x": [0, 1, 0], "z": [3, 0.4, -1], "site": ["north", "west", "south"]}
    among = predictions.score_curve(stateful, profiles, range(70, 89), intervals=None)
    assert among.query("x == 1 and time == 80")["mean"].item() == approx(alone["mean"].item())
    assert among["mean"].nunique() == len(among)


def test_a_spline_of_time_extrapolates_and_says_so(stateful):
    table = predictions.score_curve(
        stateful, {"x": 1, "z": 0, "site": "west"}, [80, 110], intervals=None
    )
    assert table["extrapolated"].tolist() == [False, True] and np.isfinite(table["mean"]).all()


def test_a_term_that_would_be_recomputed_is_refused_at_the_fit(stateful):
    with pytest.raises(ValueError, match="mean"):
        jm.fit(jm.LatentClassModel("A", common="I(z - z.mean())"), stateful.cohort)


def test_an_unseen_category_is_an_error(stateful):
    with pytest.raises(DataError, match=r"site.*east"):
        predictions.score_curve(stateful, {"x": 1, "z": 0, "site": "east"}, 80)
    with pytest.raises(DataError, match=r"site.*east"):
        predictions.forecast(stateful, example_visits().assign(site="east"), 80)


@pytest.mark.parametrize("name", [slow.TWO_MARKERS, slow.CURE, slow.STICK])
def test_a_subject_has_one_risk_alone_or_shuffled_among_others(name):
    fit, visits = slow.fitted(name), example_visits()
    shuffled = visits.sample(frac=1, random_state=0).assign(id=lambda x: "s" + x["id"].astype(str))
    among = risk(fit, shuffled, [74, 78, 85], [2, 5]).query("landmark == 78 and horizon == 5")
    for id in (1, 4, 7):
        alone = risk(fit, visits[visits["id"] == id])["risk"].item()
        assert alone == approx(among.set_index("id")["risk"][f"s{id}"], abs=1e-7)


@pytest.mark.parametrize("name", [slow.TWO_MARKERS, slow.CURE])
def test_nothing_after_the_landmark_changes_the_risk(name):
    fit, visits = slow.fitted(name), example_visits().query("age - 2.5 * wave <= 78")
    later = visits["age"] > 78
    changed = visits.copy()
    changed.loc[later, ["A", "B", "x", "z", "t"]] = [-99, 0, 7, np.nan, np.nan]
    before = changed.copy()
    assert later.any() and risk(fit, changed).equals(risk(fit, visits))
    assert risk(fit, visits[~later]).equals(risk(fit, visits))
    assert changed.equals(before)


def test_a_risk_comes_from_whatever_is_known():
    fit, visits = slow.fitted(slow.TWO_MARKERS), example_visits().query("id == 1")
    columns, rows = slow.people(fit)[1]
    only_a = slow.Subject(
        fit, columns, [x for x in rows if x["_marker"] == "A" and x["_time"] <= 78]
    )
    assert only_a.rows
    with pytest.warns(FitWarning, match="no column 'B'"):
        dropped = risk(fit, visits.drop(columns="B"))
    assert dropped["risk"].item() == approx(only_a.risk(78, 83), abs=1e-6)
    assert risk(fit, visits.assign(B=np.nan)).equals(dropped)

    prior = slow.Subject(fit, columns).risk(78, 83)
    unscored = [visits.assign(A=np.nan, B=None), visits.assign(age=visits["age"] + 20)]
    for table in (risk(fit, x) for x in unscored):
        assert table["risk"].item() == approx(prior, abs=1e-6) and table["n_scores"].item() == 0


def test_a_cohort_gets_rows_only_for_those_at_risk():
    fit = small.fit()
    table = risk(fit, fit.cohort)
    assert table["id"].tolist() == fit.cohort.subjects.query("entry <= 78 < end")["id"].tolist()
    both = table.merge(risk(fit, small.visits()), on="id")
    assert len(both) and both["risk_x"].to_numpy() == approx(both["risk_y"].to_numpy())


def test_empty_results_are_empty_tables():
    fit = small.fit()
    for landmark in (50, 120):
        nobody = predictions.risk(fit, fit.cohort, landmark, 5)
        assert nobody.empty and nobody.dtypes.equals(risk(fit, fit.cohort).dtypes)
    unscored = predictions.residuals(fit, small.visits().assign(A=np.nan), intervals=None)
    assert unscored.empty and {"fitted", "residual"} <= set(unscored)


def test_a_time_varying_column_must_be_given():
    fit = slow.fitted(slow.TWO_MARKERS)
    with pytest.raises(DataError, match=r"'t'.*varies"):
        predictions.score_curve(fit, {"x": 1, "z": 0, "first": 0}, 80)
    with pytest.raises(DataError, match="'first' varies in time"):
        predictions.forecast(fit, example_visits().query("wave == 0"), 85, covariates={"t": 1})


@pytest.mark.parametrize("score", [0, 40])
def test_scores_at_the_floor_or_ceiling_stay_in_range(score):
    fit, visits = small.fit(), small.visits().assign(A=score)
    shown = [
        predictions.forecast(fit, visits, [40, 80, 130]),
        predictions.residuals(fit, visits).rename(columns={"fitted": "mean"}),
        predictions.score_curve(fit, {"x": [-200, 0, 200]}, [40, 80, 130], by_class=True),
    ]
    for table in shown:
        assert table.eval("0 <= lower <= mean <= upper <= 40").all()
    assert predictions.risk(fit, visits, 85, 5).eval("0 <= lower <= risk <= upper <= 1").all()


def test_times_beyond_the_data_are_marked():
    fit, visits = small.fit(), small.visits().query("id == 1")
    tables = [
        risk(fit, visits, [60, 75, 88]),
        predictions.score_curve(fit, {"x": 0}, [60, 75, 95], intervals=None),
        predictions.score_curve(fit, {"x": 0}, 75, onset=[95, 80, 100], intervals=None),
        predictions.hazard(fit, {"x": 0}, [60, 75, 95], intervals=None),
        predictions.forecast(fit, visits, [60, 75, 95], intervals=None),
    ]
    assert [x["extrapolated"].tolist() for x in tables] == [[True, False, True]] * len(tables)


def test_a_window_with_no_cases_is_nan_with_the_reason():
    table = metrics.accuracy(small.fit(), small.cohort(), 75, 1e-6).table
    assert table["estimate"].isna().all() and table["reason"].str.contains("no cases").all()


def test_auc_and_brier_count_the_same_events_at_the_landmark_and_horizon():
    # 70.1 + 5.2 - 70.1 is not 5.2 in floats.
    ends, status = [70.1, 70.1 + 5.2, 75.3, 75.31, 80, 80], [1, 1, 1, 1, 0, 0]
    subjects = pd.DataFrame({"id": range(6), "entry": 66, "end": ends, "status": status})
    cohort = jm.Cohort(
        subjects=subjects, id="id", outcome=jm.RightCensored("end", "status", "entry")
    )
    risks = subjects.assign(landmark=70.1, horizon=5.2, risk=[0, 0.9, 0.3, 0.5, 0.1, 0.2])
    table = metrics.accuracy({"given": risks}, cohort, 70.1, 5.2).table
    assert table[["n_at_risk", "n_cases"]].to_numpy().tolist() == [[5, 2], [5, 2]]
    assert table["estimate"].tolist() == approx([5 / 6, (0.01 + 0.49 + 0.25 + 0.01 + 0.04) / 5])


def test_dates_are_read_as_they_were_in_training():
    birth = pd.Timestamp("1920-01-01")
    table = small.cohort().visits[["id", "age", "A"]].merge(small.cohort().subjects)
    times = ("age", "entry", "end")
    days = {x: birth + pd.to_timedelta((table[x] * 365.25).round(), "D") for x in times}
    table = table.assign(birth=birth, **days)
    outcome = small.cohort().columns.outcome
    cohort = jm.Cohort(table, id="id", time="age", outcome=outcome, time_zero="birth")
    fit = jm.fit(small.MODEL, cohort, fixed=small.TRUTH)
    both = risk(fit, cohort, 3, since_entry=True).merge(
        risk(fit, table, 3, since_entry=True), on="id"
    )
    assert len(both) > 100 and both["risk_x"].to_numpy() == approx(both["risk_y"].to_numpy())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: risk(fit, small.visits(), cause="onsett"), "Did you mean 'onset'"),
        (lambda fit: risk(fit, small.visits(), horizon=-1), "horizon must be"),
        (lambda fit: risk(fit, small.visits(), landmark=np.nan), "landmark must be"),
        (lambda fit: risk(fit, small.visits(), last_healthy=70), "illness-death"),
        (lambda fit: risk(small.MODEL, small.visits()), "Expected a Fit"),
        (lambda fit: predictions.forecast(fit, small.visits(), 85, [70, 75]), "one number"),
        (lambda fit: predictions.survival(fit, {"x": 0}, 80, [70, 75]), "one number"),
        (lambda fit: predictions.survival(fit, {"x": 0}, 60, 70), "before the start"),
        (lambda fit: predictions.survival(fit, {"x": 0}, None), "Give the times"),
        (lambda fit: predictions.survival(fit, {"x": [0, 1], "z": [1]}, 80), "each profile"),
        (lambda fit: predictions.score_curve(fit, {"x": 0}, 80, 90, by_class=True), "only one"),
        (lambda fit: predictions.changepoints(fit), "no change point"),
        (lambda fit: predictions.link(fit, scores=41), "within the range"),
    ],
)
def test_what_cannot_be_asked_is_refused(call, message):
    with pytest.raises((DataError, ModelError), match=message):
        call(small.fit())
