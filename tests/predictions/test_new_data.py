"""New subjects and profiles, beside what the model and its classes have seen."""

import functools

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import jmjax as jm
from jmjax import predictions
from tests import cohorts
from tests.cohorts import PATIENT
from tests.predictions import slow, small

TABLE = cohorts.visits()
BARE = {"intervals": None}


def marks(table):
    return table["extrapolated"].tolist()


@functools.cache
def fast_class_dies_out():
    fast = TABLE["fast"] == 1
    table = TABLE.assign(
        end=TABLE["end"].mask(fast, 2.1 + TABLE["id"] / 150), event=TABLE["event"] | fast
    )
    return jm.fit(cohorts.model(classes=2), cohorts.cohort(table.query("t <= end")), starts=3)


@pytest.mark.parametrize("is_loaded", [False, True])
def test_a_class_is_marked_beyond_its_own_data(is_loaded, tmp_path):
    fit = fast_class_dies_out()
    if is_loaded:
        fit.save(tmp_path / "fit")
        fit = jm.load(tmp_path / "fit")
    for function in (predictions.score_curve, predictions.hazard, predictions.survival):
        assert marks(function(fit, {"x": 0}, [3, 7], by_class=True, **BARE)) == [0, 0, 0, 1]
        assert marks(function(fit, {"x": 0}, [3, 7], **BARE)) == [0, 0]
    assert marks(predictions.class_hazard_ratios(fit, None, [3, 7], **BARE)) == [0, 1]


def test_a_subject_is_marked_beyond_the_data_of_their_likely_class():
    slow_patient = pd.DataFrame({"id": "A", "t": [0.0, 2], "y": [27, 27.5], "x": 0})
    both = pd.concat([slow_patient, slow_patient.assign(id="B", y=[20, 15])])
    fit = fast_class_dies_out()
    assert marks(predictions.risk(fit, both, 2, [1, 5], **BARE)) == [0, 0, 0, 1]
    assert marks(predictions.forecast(fit, both, [3, 7], **BARE)) == [0, 0, 0, 1]


def test_scores_have_their_own_span_and_events_theirs():
    fit = cohorts.fitted()
    assert marks(predictions.score_curve(fit, {"x": 0}, [8, 10], **BARE)) == [0, 1]
    assert marks(predictions.survival(fit, {"x": 0}, [10, 13], **BARE)) == [0, 1]


def test_a_start_before_anyone_entered_is_marked():
    fit = small.fit()
    starts = [marks(predictions.survival(fit, {"x": 0}, 80, x, **BARE)) for x in (None, 60, 70)]
    assert starts == [[True], [True], [False]]
    assert marks(predictions.hazard(fit, {"x": 0}, 80, **BARE)) == [False]


def test_covariates_and_scores_are_marked_in_every_table():
    fit = cohorts.fitted()
    new = pd.concat([PATIENT, PATIENT.assign(id="B", x=2), PATIENT.assign(id="C", y=[25, 40, 20])])
    for table in (
        predictions.risk(fit, new, 4, 3, **BARE),
        predictions.forecast(fit, new, 6, **BARE),
        predictions.classes(fit, new, **BARE),
        predictions.random_effects(fit, new, **BARE),
        predictions.residuals(fit, new, **BARE),
    ):
        assert table.groupby("id")["extrapolated"].mean().tolist() == [0, 1, 1]
    assert marks(predictions.risk(fit, new.query("id == 'C'"), [1, 2], 3, **BARE)) == [0, 1]
    for function in (predictions.score_curve, predictions.incidence):
        assert marks(function(fit, {"x": [0.5, 1.5]}, 4, **BARE)) == [0, 1]
    assert marks(predictions.link(fit, scores=[20, 40], **BARE)) == [0, 1]
    assert not predictions.residuals(fit, TABLE, **BARE)["extrapolated"].any()


def test_a_spline_link_goes_on_in_a_straight_line():
    fit = jm.fit(
        cohorts.model({"y": jm.links.Splines(3)}, classes=2), cohorts.cohort(TABLE), starts=2
    )
    lowest = TABLE["y"].min() + np.array([1e-3, 0, -1e-3 * 2, -1])
    new = pd.DataFrame({"id": range(4), "t": 0.0, "y": lowest, "x": 0})
    risks = predictions.risk(fit, new, 0, 3, **BARE)
    assert marks(risks) == [0, 0, 1, 1]
    steps = np.diff(risks["risk"]) / np.diff(lowest)
    assert steps[1] == approx(steps[0], rel=0.01) and steps[2] < 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": 9}, "'x' has 9"),
        ({"y": [25, -9, 20]}, "'y' has -9"),
        ({"y": [25, 99, 20]}, "'y' has 99"),
        ({"t": [0, 2, 999]}, "'t' has 999"),
        ({"t": [72, 74, 76]}, "'t' seems to be on another time scale"),
        ({"t": [0, 730, 1461]}, "'t' seems to be on another time scale"),
    ],
)
def test_codes_and_other_time_scales_are_refused(changes, message):
    fit, new = cohorts.fitted(), PATIENT.assign(**changes)
    for call in (
        lambda: predictions.risk(fit, new, 4, 3),
        lambda: predictions.forecast(fit, new, 6),
        lambda: predictions.classes(fit, jm.Cohort(new, id="id", time="t")),
    ):
        with pytest.raises(jm.DataError, match=message):
            call()


def test_codes_in_profiles_and_landmarks_on_another_scale():
    with pytest.raises(jm.DataError, match="'x' has 9"):
        predictions.survival(cohorts.fitted(), {"x": 9}, 5)
    with pytest.raises(jm.DataError, match=r"landmark seems.*since_entry"):
        predictions.risk(small.fit(), small.visits(), 5, 5)
    with pytest.raises(jm.DataError, match="'age' seems"):
        predictions.risk(small.fit(), small.visits().eval("age = age - 66"), 80, 5)


def test_a_value_that_is_vouched_for_is_only_marked():
    new = jm.Cohort(PATIENT.assign(x=9), id="id", time="t", genuine={"x": 9})
    assert marks(predictions.risk(cohorts.fitted(), new, 4, 3, **BARE)) == [True]


def test_those_whose_own_columns_show_an_event_get_no_risk():
    fit, ill = cohorts.fitted(), set(TABLE.query("event == 1 and end <= 4")["id"])
    with pytest.warns(jm.FitWarning, match=f"event by the landmark: {min(ill)}, "):
        risks = predictions.risk(fit, TABLE, 4, 3, **BARE)
    unknown = predictions.risk(fit, TABLE.drop(columns=["end", "event"]), 4, 3, **BARE)
    blank = risks["risk"].isna()
    assert set(risks["id"][blank]) == ill
    pd.testing.assert_frame_equal(risks[~blank], unknown[~blank])
    ahead = predictions.forecast(fit, TABLE, 6, 4, **BARE)
    assert set(ahead["id"][ahead["mean"].isna()]) == ill
    # A patient who is well has no end yet, or one at their last visit.
    for outcome in ({"end": np.nan, "event": np.nan}, {"end": 4.0, "event": 0}):
        assert predictions.risk(fit, PATIENT.assign(**outcome), 5, 3, **BARE)["risk"].notna().all()


def test_the_diagnosed_and_the_dead_of_an_illness_death_table_get_no_risk():
    fit = slow.fitted(slow.TWO_MARKERS)
    cohort, outcome = fit.cohort, fit.cohort.columns.outcome
    table = cohort.visits.merge(
        cohort.subjects[["id", *cohort.subjects.columns.difference(cohort.visits.columns)]]
    )
    had_event = ((cohort.events.cause == 1) | cohort.events.died) & (cohort.events.left <= 82)
    risks = predictions.risk(fit, table, 82, 3, **BARE)
    expected = set(cohort.ids[had_event]) & set(table["id"])
    assert isinstance(outcome, jm.IllnessDeath) and expected
    assert set(risks["id"][risks["risk"].isna()]) == expected


@pytest.mark.parametrize(
    "changes",
    [{}, {"classes": 2, "hazards": {"onset": jm.hazards.Weibull("x", classes="common")}}],
)
def test_scores_that_cannot_count(changes):
    fit = jm.fit(cohorts.model(**changes), cohorts.cohort(TABLE), starts=2)
    new = pd.concat([PATIENT, PATIENT.assign(id="B", y=[20, 16, 12])])
    risks = predictions.risk(fit, new, 4, 3, **BARE)
    assert risks["n_scores"].tolist() == [0, 0] and np.ptp(risks["risk"]) < 1e-12
    assert "Scores do not affect the risks" in str(fit) and not fit.problems
    assert "Scores do not" not in str(cohorts.fitted())


def test_a_profile_needs_only_the_columns_that_the_quantity_uses():
    table = TABLE.assign(
        event=TABLE["event"] * (1 + TABLE["id"] % 2),
        site=np.array(["north", "south"])[TABLE["id"] // 2 % 2],
        year=1990 + TABLE["id"] % 7,
    )
    hazards = {"onset": jm.hazards.Weibull("year"), "death": jm.hazards.Weibull("site")}
    model = cohorts.model(classes=2, membership="own", hazards=hazards)
    outcome = jm.RightCensored("end", "event", causes={1: "onset", 2: "death"})
    fit = jm.fit(model, cohorts.cohort(table, outcome), starts=1)
    profile = {"x": 1, "own": 0.5, "site": "south", "year": 1992}
    for function, options, used in [
        (predictions.score_curve, {"by_class": True}, {"x"}),
        (predictions.score_curve, {}, {"x", "own"}),
        (predictions.hazard, {"by_class": True}, {"year"}),
        (predictions.hazard, {}, {"own", "site", "year"}),
        (predictions.incidence, {"by_class": True}, {"site", "year"}),
        (predictions.class_hazard_ratios, {}, set()),
    ]:
        ask = functools.partial(function, fit, times=4, **options, **BARE)
        expected = ask(profile).drop(columns=list(profile))
        found = ask({name: profile[name] for name in used}).drop(columns=list(used))
        pd.testing.assert_frame_equal(found, expected)
        for name in used:
            with pytest.raises(jm.DataError, match=f"needs the column '{name}'"):
                ask({other: profile[other] for other in used - {name}})


def test_a_cohort_with_other_covariates_is_not_the_fits_own():
    fit = cohorts.fitted()
    assert fit.was_fitted_to(cohorts.cohort(TABLE.assign(own=0, id=999 - TABLE["id"])[::-1]))
    for table in (
        TABLE.assign(x=1 - TABLE["x"]),
        TABLE.assign(x=TABLE["x"].mask(TABLE["id"] == 5, 0.5)),
    ):
        with pytest.raises(jm.DataError, match="not the cohort"):
            jm.bootstrap(fit, 2, cohorts.cohort(table))
