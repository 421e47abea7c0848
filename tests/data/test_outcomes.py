import numpy as np
import pandas as pd
import pytest

import jmjax as jm

CENSORED = jm.RightCensored("end", "status", "entry", {1: "onset", 2: "death"})
INTERVAL = jm.IllnessDeath("healthy", "diagnosis", "end", "died", "entry")
FLAGGED = jm.IllnessDeath("healthy", "diagnosis", "end", "died", "entry", "ill")
PLAIN = dict(entry=70, healthy=74, diagnosis=np.nan, end=78, died=0, status=0, ill=0)


def read(outcome, **odd):
    """A cohort of a plain subject, and an odd one who is seen every two years from 70 to 80."""
    subjects = pd.DataFrame([PLAIN | {"id": "plain"}, PLAIN | {"id": "odd"} | odd])
    visits = pd.DataFrame({"id": "odd", "age": range(70, 81, 2)})
    return jm.Cohort(visits, subjects, id="id", time="age", outcome=outcome)


@pytest.mark.parametrize(
    ("outcome", "odd", "reason"),
    [
        (CENSORED, dict(status=1, end=70), "ill at or before entry"),
        (CENSORED, dict(status=1, end=68), "ill at or before entry"),
        (CENSORED, dict(end=70), "censored at entry"),
        (INTERVAL, dict(healthy=70, diagnosis=70), "ill at or before entry"),
        (INTERVAL, dict(healthy=np.nan, diagnosis=68, died=1), "ill at or before entry"),
        (FLAGGED, dict(healthy=66, diagnosis=68, ill=1), "ill at or before entry"),
        (INTERVAL, dict(healthy=70, end=70), "censored at entry"),
    ],
)
def test_who_is_left_out(outcome, odd, reason):
    cohort = read(outcome, **odd)
    assert cohort.ids.tolist() == ["plain"]
    assert cohort.flow().loc[reason].tolist() == [1, 6]


@pytest.mark.parametrize(
    ("outcome", "odd", "events", "last_visit"),
    [
        (CENSORED, dict(status=2, end=70), (70, 70, 70, 2, 70, False), 70),
        (CENSORED, dict(status=1, end=75), (70, 75, 75, 1, 75, False), 74),
        (INTERVAL, dict(healthy=70, end=70, died=1), (70, 70, 70, 0, 70, True), 70),
        (INTERVAL, dict(healthy=70, died=1), (70, 70, 78, 0, 78, True), 78),
        (INTERVAL, dict(healthy=70), (70, 70, 78, 0, 78, False), 78),
        (INTERVAL, dict(diagnosis=76, died=1), (70, 74, 76, 1, 78, True), 76),
        (INTERVAL, dict(diagnosis=74), (70, 74, 74, 1, 78, False), 74),
        (FLAGGED, dict(diagnosis=74), (70, 74, 78, 0, 78, False), 78),
    ],
)
def test_who_stays_and_until_which_visit(outcome, odd, events, last_visit):
    cohort = read(outcome, **odd)
    assert cohort.ids.tolist() == ["odd", "plain"]
    assert cohort.events.take(0) == events
    assert cohort.times.max() == last_visit


@pytest.mark.parametrize(
    ("outcome", "odd", "message"),
    [
        (CENSORED, dict(end=69), "'end' is before 'entry'"),
        (CENSORED, dict(end=69, status=2), "'end' is before 'entry'"),
        (CENSORED, dict(status=9), "'status' has the unknown code 9"),
        (CENSORED, dict(status="lost"), "'status' has the unknown code 'lost'"),
        (CENSORED, dict(status=None), "'status' is missing"),
        (CENSORED, dict(entry=None), "'entry' is missing"),
        (CENSORED, dict(end=np.inf), "'end' is infinite.*"),
        (jm.RightCensored("end", "status"), dict(end=-1, status=1), "'end' is before 'time 0'"),
        (INTERVAL, dict(end=69), "'end' is before 'entry'"),
        (INTERVAL, dict(healthy=69), "'healthy' is before 'entry'"),
        (INTERVAL, dict(healthy=79), "'end' is before 'healthy'"),
        (INTERVAL, dict(healthy=None), "'healthy' is missing"),
        (INTERVAL, dict(diagnosis=72), "'diagnosis' is before 'healthy'"),
        (INTERVAL, dict(diagnosis=-99), "'diagnosis' is before 'healthy'"),
        (INTERVAL, dict(diagnosis=79, died=1), "'end' is before 'diagnosis'"),
        (INTERVAL, dict(diagnosis="none"), "'diagnosis' holds text such as 'none'"),
        (INTERVAL, dict(died=2), "'died' has the unknown code 2"),
        (INTERVAL, dict(died="yes"), "'died' has the unknown code 'yes'"),
        (FLAGGED, dict(ill=1), "'diagnosis' is missing though 'ill' is 1"),
    ],
)
def test_faults_name_the_column_the_subject_and_a_remedy(outcome, odd, message):
    with pytest.raises(jm.DataError, match=rf"{message} \(subjects odd\)\. \w+"):
        read(outcome, **odd)


@pytest.mark.parametrize("dtype", [None, "category", object])
@pytest.mark.parametrize(
    ("status", "options", "causes"),
    [
        ([False, True, True], {}, [0, 1, 1]),
        (["0", "1", "1.0"], {}, [0, 1, 1]),
        ([0.0, 2.0, 1.0], dict(causes={"1": "onset", "2": "death"}), [0, 2, 1]),
        ([1, 2, 1], dict(causes={2: "onset"}, censored=1), [0, 1, 0]),
        (["ill", "alive", "ill "], dict(causes={"ill": "onset"}, censored="alive"), [1, 0, 1]),
        (["lost", "AD", "ok"], dict(causes={"AD": "onset"}, censored=["ok", "lost"]), [0, 1, 0]),
    ],
)
def test_status_codes_of_any_type(status, options, causes, dtype):
    subjects = pd.DataFrame({"end": 5.0, "status": pd.Series(status, dtype=dtype)})
    cohort = jm.Cohort(subjects=subjects, outcome=jm.RightCensored("end", "status", **options))
    assert cohort.events.cause.tolist() == causes


@pytest.mark.parametrize(
    "causes",
    [{}, ["onset"], {0: "onset"}, {"0": "onset"}, {1: "a", 2: "a"}, {1: "a", "1": "b"}, {"a": 1}],
)
def test_causes_must_be_distinct_and_named(causes):
    with pytest.raises(jm.ModelError, match="a name of its own"):
        jm.RightCensored("end", "status", causes=causes)


def test_any_cause_but_death_at_entry_is_left_out():
    outcome = jm.RightCensored("end", "status", "entry", {1: "stroke", 2: "onset"})
    assert len(read(outcome, status=1, end=70)) == 1
    assert len(read(outcome, status=2, end=70)) == 1
