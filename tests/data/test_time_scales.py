"""A forgotten entry or ill, two time scales, and events at entry."""

import itertools

import numpy as np
import pandas as pd
import pytest

import jmjax as jm
from tests import cohorts
from tests.data.tables import changed

TABLE = cohorts.visits().assign(age0=lambda x: 65.0 + x["id"] % 20)
AGES = TABLE.eval("t = t + age0\nend = end + age0")
YOUNG = TABLE.assign(age0=lambda x: 11.0 + x["id"] % 8)
FROM_ENTRY = jm.RightCensored("end", "event", "age0")


@pytest.mark.parametrize(
    "table",
    [AGES, TABLE.eval("t = t + 18 + id % 70\nend = end + 18 + id % 70"), AGES.assign(y=np.nan)],
    ids=["the old", "all adults", "no scores"],
)
def test_a_forgotten_entry_is_refused_unless_it_is_0(table):
    model = jm.LatentClassModel(hazards={"onset": jm.hazards.Weibull()})
    with pytest.raises(jm.DataError, match=r"Nobody is seen before.*entry=0"):
        jm.fit(model, cohorts.cohort(table))
    meant = cohorts.cohort(table, jm.RightCensored("end", "event", entry=0))
    assert len(jm.likelihood(model, meant).ids) == 400 and not meant.events.entry.any()


def test_what_needs_no_entry():
    late_first_visit = cohorts.cohort(TABLE.query("t > 0"))
    assert len(jm.likelihood(cohorts.model(), late_first_visit).ids) > 300
    assert len(jm.likelihood(cohorts.model(hazards=None), cohorts.cohort(AGES)).ids) == 400


def test_one_entry_time_for_everyone_is_a_constant_column():
    table = TABLE.eval("t = t + 70\nend = end + 70").assign(start=70)
    number, column = (
        jm.fit(cohorts.model(), cohorts.cohort(table, jm.RightCensored("end", "event", entry)))
        for entry in (70, "start")
    )
    assert number.loglik == column.loglik
    patient = cohorts.PATIENT.eval("t = t + 70")
    assert jm.predictions.risk(number, patient, 4, 3, since_entry=True)["start"].item() == 74
    assert jm.simulate(number, schedule=[0, 2]).times.min() == 70


@pytest.mark.parametrize(
    ("table", "outcome"),
    [
        (TABLE.eval("end = end + age0"), FROM_ENTRY),
        (TABLE.eval("end = end + age0"), cohorts.OUTCOME),
        (TABLE.eval("t = t + age0"), cohorts.OUTCOME),
        (YOUNG.eval("end = end + age0"), FROM_ENTRY),
        (YOUNG.eval("age0 = age0 - 10\nend = end + age0"), FROM_ENTRY),
        (YOUNG.eval("t = t + age0"), cohorts.OUTCOME),
        (YOUNG.eval("t = t + age0 - 7"), cohorts.OUTCOME),
        (AGES.eval("t = t + 1920"), FROM_ENTRY),
        (TABLE.eval("t = t * 12"), cohorts.OUTCOME),
        (TABLE.eval("t = t * 365.25"), cohorts.OUTCOME),
        (TABLE.eval("end = end * 12"), cohorts.OUTCOME),
        (TABLE.eval("end = end * 365.25"), cohorts.OUTCOME),
    ],
)
def test_two_time_scales_are_refused_unless_vouched_for(table, outcome):
    with pytest.raises(jm.DataError, match=r"two time scales.*genuine=\{'t': True\}"):
        cohorts.cohort(table, outcome)
    assert len(cohorts.cohort(table, outcome, genuine={"t": True})) == 400


@pytest.mark.parametrize(
    ("table", "outcome"),
    [
        (AGES, FROM_ENTRY),
        (AGES.eval("t = t - 25"), FROM_ENTRY),
        (YOUNG.eval("t = t + age0\nend = end + age0"), FROM_ENTRY),
        (TABLE.eval("age0 = end * (1 + id % 9) / 10"), FROM_ENTRY),
        (TABLE.eval("age0 = end / 100"), FROM_ENTRY),
        (TABLE.query("t == 0"), cohorts.OUTCOME),
        (TABLE.assign(end=TABLE["end"].clip(upper=3)), cohorts.OUTCOME),
        (
            TABLE.query("t == 0").loc[lambda x: x.index.repeat(3)].assign(t=[0, 0.01, 0.02] * 400),
            cohorts.OUTCOME,
        ),
    ],
    ids=[
        "ages",
        "midlife scores",
        "children",
        "scores before entry",
        "entry soon after the first score",
        "one visit",
        "follow-up cut short",
        "a week of visits",
    ],
)
def test_unusual_designs_on_one_scale_pass(table, outcome):
    assert len(cohorts.cohort(table, outcome)) == 400


def test_a_diagnosis_filled_in_for_everyone_needs_ill(data_file):
    subjects = jm.read_table(data_file("paq1000.csv"))
    for filler in ("l", "t"):
        filled = subjects.assign(r=subjects["r"].where(subjects["dementia"] == 1, subjects[filler]))
        with pytest.raises(jm.DataError, match=r"'r' is filled in.*ill="):
            jm.Cohort(subjects=filled, outcome=jm.IllnessDeath("l", "r", "t", "death", "e"))
    blank = subjects.assign(r=subjects["r"].where(subjects["dementia"] == 1))
    cohort = jm.Cohort(subjects=blank, outcome=jm.IllnessDeath("l", "r", "t", "death", "e"))
    assert cohort.events.cause.sum() == subjects["dementia"].sum()


@pytest.mark.parametrize("names", list(itertools.permutations(["onset", "death", "stroke"], 2)))
@pytest.mark.parametrize("baseline", [jm.hazards.Weibull(), jm.hazards.Piecewise(knots=3)])
def test_events_at_time_0_are_left_out_whatever_the_cause_and_baseline(names, baseline):
    table = changed(TABLE, (TABLE["id"] > 200) & (TABLE["event"] == 1), event=2)
    table = changed(
        changed(table, table["id"] < 3, end=0, event=1), table["id"] == 3, end=0, event=2
    )
    cohort = cohorts.cohort(
        table, jm.RightCensored("end", "event", causes=dict(enumerate(names, 1)))
    )
    model = jm.LatentClassModel(hazards=dict.fromkeys(names, baseline))
    assert jm.likelihood(model, cohort).ids.tolist() == list(range(4, 400))
    assert cohort.flow()["subjects"].iloc[1:-1].sum() == 4


def test_the_printed_fit_counts_the_unscored_and_the_cut_off(paquid_visits, paquid):
    cases = paquid_visits.query("dem == 1")
    seen_at_onset = cases["ID"][np.isclose(cases["age"], cases["agedem"], rtol=0, atol=1e-6)]
    cut_off = len(set(cases.query("age > agedem")["ID"]) - set(seen_at_onset))
    scored = paquid_visits.query("age <= agedem").dropna(subset="BVRT")["ID"]
    unscored = len(set(paquid.ids) - set(scored))
    printed = str(jm.fit(jm.LatentClassModel("BVRT"), paquid))
    assert cut_off > 100 and f"{cut_off} cases lost the first visit" in printed
    assert unscored > 0 and f"no score: {unscored} subjects" in printed


def test_dates_as_yyyymmdd_in_training_and_in_new_data():
    birth = pd.Timestamp("1931-03-17")
    dates = {
        x: birth + pd.to_timedelta((AGES[x] * 365.25).round(), "D") for x in ("t", "end", "age0")
    }
    table = AGES.assign(born=birth, **dates)
    compact = table.assign(
        **{x: table[x].dt.strftime("%Y%m%d").astype(int) for x in [*dates, "born"]}
    )
    fit = jm.fit(cohorts.model(), cohorts.cohort(compact, FROM_ENTRY, time_zero="born"))
    assert fit.was_fitted_to(cohorts.cohort(table, FROM_ENTRY, time_zero="born"))
    risks = [jm.predictions.risk(fit, x, 3, 2, since_entry=True) for x in (table, compact)]
    pd.testing.assert_frame_equal(*risks)
    assert risks[0]["risk"].isna().sum() == TABLE.query("event == 1 and end <= 3")["id"].nunique()
