import re

import numpy as np
import pandas as pd
import pytest

import jmjax as jm
from jmjax.data.formulas import Design
from jmjax.limits import LIMITS
from tests.data.tables import OUTCOMES, TIMES, changed, cohort_of, random_tables

both_outcomes = pytest.mark.parametrize("outcome", OUTCOMES.values(), ids=OUTCOMES)
VISITS, SUBJECTS = random_tables()
LONG = VISITS.merge(SUBJECTS)


def contents(cohort, unit=1.0):
    """All that a model reads, in an order that does not depend on the ids."""
    scores, events = cohort.scores(["score"]), cohort.events
    by_subject = np.vstack(
        [
            np.array([events.entry, events.last_healthy, events.left, events.end]) / unit,
            events.cause,
            events.died,
            Design.learn("male + site", cohort.subject_source)[1],
        ]
    )
    dose = Design.learn("dose + male", cohort.visit_source(scores.visit))[1]
    by_visit = np.vstack([scores.time / unit, scores.value, dose, by_subject[:, scores.subject]])
    return [x[:, np.lexsort(x[::-1].round(6))] for x in (by_subject, by_visit)]


def assert_same(cohort, expected, unit=1.0):
    pd.testing.assert_frame_equal(cohort.flow(), expected.flow())
    for ours, theirs in zip(contents(cohort, unit), contents(expected), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-13)


LABELS = [
    lambda x: 1000 - 7 * x,
    lambda x: x * 0.5,
    lambda x: x + 2**60,
    lambda x: "é " + x.astype(str),
    lambda x: x.astype("category"),
    lambda x: x.astype("Int64"),
    lambda x: x.map(lambda id: f"s{id}" if id % 2 else id),
    lambda x: x.map(lambda id: (id % 3, id)),
]


@both_outcomes
@pytest.mark.parametrize("seed", range(len(LABELS)))
def test_order_ids_index_and_units_change_nothing(outcome, seed):
    tables, unit = random_tables(seed), [365.25, 12, 0.1][seed % 3]
    expected = cohort_of(*tables, outcome)
    for layout in (tables, [tables[0].merge(tables[1]), None]):
        given = [
            x.assign(id=LABELS[seed](x["id"]), **{t: x[t] * unit for t in TIMES if t in x})
            .sample(frac=1, random_state=seed)
            .set_axis(np.arange(len(x)) % 4)
            for x in layout
            if x is not None
        ]
        before = [x.copy() for x in given]
        cohort = cohort_of(*given, outcome=outcome)
        assert_same(cohort, expected, unit)
        assert set(cohort.ids) == set(LABELS[seed](pd.Series(expected.ids)))
        cohort.resample([0, 0])
        cohort.visits.iloc[:, 1] = 0.0
        for table, original in zip(given, before, strict=True):
            pd.testing.assert_frame_equal(table, original)


@both_outcomes
@pytest.mark.parametrize(
    "recast",
    [
        lambda x: x.convert_dtypes(),
        lambda x: x.astype(object),
        lambda x: x.astype({"male": bool, "died": "boolean", "score": "Int8"}),
        lambda x: x.astype(dict.fromkeys(["male", "site", "died", "status", *TIMES], "category")),
        lambda x: x.astype(dict.fromkeys(["male", "died", "status", "score", "age"], str)),
        lambda x: x.set_index("id"),
        lambda x: x.set_index(["id", "age"]),
        lambda x: x.set_index("id", drop=False),
        lambda x: x.assign(note=[[1, 2]] * len(x), seen=pd.NaT).rename(columns={"seen": 7}),
    ],
)
def test_types_and_layouts_change_nothing(outcome, recast):
    assert_same(cohort_of(recast(LONG), None, outcome), cohort_of(LONG, None, outcome))


def test_columns_may_be_numbered():
    table = LONG[["id", "age", "left", "status"]].set_axis(range(4), axis=1)
    outcome = jm.RightCensored(2, 3, causes={1: "onset", 2: "death"})
    cohort = jm.Cohort(table, id=0, time=1, outcome=outcome)
    np.testing.assert_array_equal(cohort.events.end, SUBJECTS["left"])


def test_categorical_times_are_numbers_in_a_formula():
    cohort = cohort_of(LONG.astype({"age": "category"}))
    source = cohort.visit_source(np.arange(len(cohort.visits)))
    np.testing.assert_array_equal(Design.learn("0 + age", source)[1], [cohort.times])


@both_outcomes
@pytest.mark.parametrize("seed", range(4))
def test_flow_counts_each_rule_and_adds_up(outcome, seed):
    visits, subjects = random_tables(seed, 200)
    cohort = cohort_of(visits, subjects, outcome)
    flow = cohort.flow()
    unfollowed = subjects.query("left == entry and status == 0")["id"]
    prevalent = subjects.query("diagnosis == entry")["id"]
    kept = visits.merge(subjects[~subjects["id"].isin([*prevalent, *unfollowed])])
    assert flow["subjects"].get("ill at or before entry", 0) == len(prevalent)
    assert flow["subjects"]["censored at entry"] == len(unfollowed)
    late = flow["visits"]["visit after diagnosis or end of follow-up"]
    assert late == len(kept.query("age > left")) > 0
    assert flow.loc["given"].tolist() == [200, len(visits)]
    assert flow.loc["kept"].tolist() == [len(cohort), len(cohort.visits)]
    assert flow.iloc[1:].sum().tolist() == [200, len(visits)]
    np.testing.assert_array_equal(cohort.times, kept.query("age <= left")["age"])
    with_late = cohort_of(visits, subjects, outcome, keep_late_scores=True)
    np.testing.assert_array_equal(with_late.times, kept["age"])


@both_outcomes
@pytest.mark.parametrize("rounded", [["age"], TIMES[1:], ["entry"], ["healthy"], ["end", "left"]])
def test_single_precision_loses_no_visit_and_no_rule(outcome, rounded):
    table = pd.merge(*random_tables(1, 200))
    cohort = cohort_of(table.astype(dict.fromkeys(rounded, "float32")), None, outcome)
    pd.testing.assert_frame_equal(cohort.flow(), cohort_of(table, None, outcome).flow())


def test_a_missing_score_alone_is_skipped():
    cohort = cohort_of(changed(LONG, [0, 5], score=np.nan), outcome=None)
    scores = cohort.scores(["score", "dose"])
    assert np.bincount(scores.marker).tolist() == [len(LONG) - 2, len(LONG)]
    np.testing.assert_array_equal(scores.value[scores.marker == 0], LONG["score"].drop([0, 5]))


def test_a_missing_time_matters_only_beside_a_score():
    blank = changed(LONG, 1, age=np.nan, score=np.nan)
    assert len(cohort_of(blank, outcome=None).scores(["score"]).time) == len(LONG) - 1
    with pytest.raises(jm.DataError, match=r"'age' is missing.*subjects 10\).*drop_missing"):
        cohort_of(blank, outcome=None).scores(["dose"])
    flow = cohort_of(blank, outcome=None, drop_missing="age").flow()
    assert flow.loc["missing age"].tolist() == [0, 1]


@both_outcomes
def test_subjects_with_no_visit_stay(outcome):
    everyone = cohort_of(VISITS, SUBJECTS, outcome)
    for cohort in (
        cohort_of(VISITS.query("id > 50"), SUBJECTS, outcome),
        jm.Cohort(subjects=SUBJECTS, id="id", outcome=outcome),
    ):
        np.testing.assert_array_equal(cohort.events, everyone.events)
        np.testing.assert_array_equal(cohort.ids, everyone.ids)


def test_subjects_with_no_id_column_go_by_their_index_or_position():
    named = jm.Cohort(subjects=SUBJECTS.set_index("id")[::-1])
    np.testing.assert_array_equal(named.ids, SUBJECTS["id"])
    stacked = jm.Cohort(subjects=pd.concat([SUBJECTS, SUBJECTS]))
    np.testing.assert_array_equal(stacked.ids, range(80))
    assert len(stacked.resample([3, 3]).subset([True, False])) == 1
    with pytest.raises(jm.DataError, match="'id' of subjects has an id twice"):
        jm.Cohort(subjects=LONG.set_index("id"))


@both_outcomes
def test_dropping_missing_covariates_is_counted(outcome):
    table = changed(changed(LONG, LONG["id"] == 10, male=np.nan), -1, dose=np.nan)
    cohort = cohort_of(table, None, outcome, drop_missing=["male", "dose"])
    assert cohort.flow().loc["missing male"].tolist() == [1, (LONG["id"] == 10).sum()]
    assert cohort.flow().loc["missing dose"].tolist() == [0, 1]
    expected = cohort_of(LONG[:-1].query("id != 10"), None, outcome)
    for ours, theirs in zip(contents(cohort), contents(expected), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_dropping_a_subject_level_column_that_has_gaps():
    table = changed(changed(LONG, LONG["id"] == 13, male=np.nan), 0, male=np.nan)
    cohort = cohort_of(table, outcome=None, drop_missing="male")
    assert cohort.flow().loc["missing male"].tolist() == [1, (LONG["id"] == 13).sum() + 1]
    np.testing.assert_array_equal(cohort.subjects["male"], SUBJECTS["male"].drop(1))


@pytest.mark.parametrize(
    ("visits", "subjects", "message"),
    [
        (pd.concat([LONG, LONG[:1]]), None, r"same visit is there twice.*'age' \(subjects 10\)"),
        (VISITS, SUBJECTS[1:], r"'id' of visits has an id that subjects lacks \(subjects 10\)"),
        (VISITS, pd.concat([SUBJECTS, SUBJECTS[:1]]), r"id twice \(subjects 10\)"),
        (changed(LONG, 0, id="10"), None, "written in two ways: '10', 10"),
        (changed(LONG.astype({"id": str}), 0, id="10 "), None, "written in two ways"),
        (changed(LONG, 3, id=None), None, r"'id' of visits is missing \(rows 3\)"),
        (changed(LONG, 3, id=" "), None, r"'id' of visits is missing \(rows 3\)"),
        (LONG.assign(id=LONG["id"] + 1e17), None, "may have merged.*as text"),
        (LONG.assign(id=np.float32(LONG["id"] + 1e8)), None, "may have merged"),
        (changed(LONG, 0, entry=1.0), None, r"'entry' varies within a subject.*\(subjects 10\)"),
        (changed(LONG, 0, entry=np.nan), None, r"missing on only some rows \(subjects 10\)"),
        (changed(LONG, 0, entry=1.0), SUBJECTS, r"'entry' differs between.*Rename"),
        (changed(LONG, 0, age="<65"), None, r"'age' holds text such as '<65' \(subjects 10\)"),
        (changed(LONG, 0, age=np.inf), None, r"'age' is infinite.*\(subjects 10\)"),
        (changed(LONG, 0, age=8.988e307), None, r"'age' is infinite, or past"),
        (LONG.assign(age=pd.Timestamp(0)), None, "'age' holds dates.*time_zero"),
        (LONG.rename(columns={"age": "ages"}), None, "no column 'age'. Did you mean 'ages'"),
        (LONG.rename(columns={"dose": "score"}), None, "two columns called 'score'"),
        (pd.concat({"a": LONG}, axis=1), None, "several rows of column names"),
        (LONG[:0], None, "visits has no rows"),
        ("visits.csv", None, "must be a pandas DataFrame.*read_table"),
        (None, None, "Give a table"),
        (LONG.assign(status=0, left=LONG["entry"]), None, "(?s)No subject is left.*censored at"),
    ],
    ids=lambda x: x[:30] if isinstance(x, str) else "",
)
def test_faults_are_named(visits, subjects, message):
    with pytest.raises(jm.DataError, match=message):
        cohort_of(visits, subjects)


def test_a_marker_of_the_subjects_is_not_repeated_at_each_visit():
    with pytest.raises(jm.DataError, match="marker 'male' is a column of subjects"):
        cohort_of(VISITS, SUBJECTS).scores(["male"])


def test_columns_added_to_a_cohort_are_seen():
    cohort = cohort_of(VISITS, SUBJECTS)
    cohort.subjects["female"] = 1 - cohort.subjects["male"]
    cohort.subjects["male"] = 5
    assert set(cohort.by_visit("female")) == {0, 1}
    assert set(cohort.by_subject("male")) == {5}


def test_weights_follow_their_subjects():
    cohort = cohort_of(VISITS, SUBJECTS.assign(w=SUBJECTS["id"] / 10)[::-1], weights="w")
    np.testing.assert_array_equal(cohort.weights, cohort.ids / 10)
    np.testing.assert_array_equal(cohort.resample([2, 0, 2]).weights, cohort.ids[[2, 0, 2]] / 10)


@pytest.mark.parametrize("weight", [0, -1, np.nan, np.inf, "heavy"])
def test_bad_weights_are_refused(weight):
    with pytest.raises(jm.DataError, match=r"'w'.*\(subjects 10\)"):
        cohort_of(VISITS, changed(SUBJECTS.assign(w=1), 0, w=weight), None, weights="w")


@both_outcomes
def test_subset_is_the_cohort_of_those_rows(outcome):
    cohort = cohort_of(VISITS, SUBJECTS, outcome)
    chosen = cohort.subset(cohort.subjects["id"] > 40)
    expected = cohort_of(LONG.query("id > 40"), None, outcome)
    for ours, theirs in zip(contents(chosen), contents(expected), strict=True):
        np.testing.assert_array_equal(ours, theirs)
    assert chosen.flow().iloc[1:].sum().tolist() == [len(SUBJECTS), len(VISITS)]
    assert_same(cohort, cohort_of(VISITS, SUBJECTS, outcome))


@both_outcomes
def test_resample_is_the_cohort_of_renumbered_copies(outcome):
    cohort = cohort_of(LONG, None, outcome)
    drawn = np.random.default_rng(0).integers(len(cohort), size=60)
    copies = [cohort.visits[cohort.owner == i].assign(id=k) for k, i in enumerate(drawn, 1)]
    expected, resampled = cohort_of(pd.concat(copies), None, outcome), cohort.resample(drawn)
    assert_same(resampled, expected)
    pd.testing.assert_frame_equal(resampled.visits, expected.visits)


def test_masks_and_positions_are_not_mistaken_for_each_other():
    cohort = cohort_of(LONG)
    for wrong in (np.arange(len(cohort)), [True, False]):
        with pytest.raises(jm.DataError, match="True or False for each"):
            cohort.subset(wrong)
    for wrong in (np.ones(len(cohort), bool), [-1], [len(cohort)], 5):
        with pytest.raises(jm.DataError, match="positions from 0"):
            cohort.resample(wrong)


def test_limits(monkeypatch):
    many = pd.DataFrame({"id": 1, "age": np.arange(LIMITS["visits of one subject"] + 1)})
    assert len(cohort_of(many[1:], outcome=None).visits) == 10_000
    with pytest.raises(jm.LimitError, match=r"10,001 visits of one subject.*'id'"):
        cohort_of(many, outcome=None)
    monkeypatch.setitem(LIMITS, "subjects", 40)
    with pytest.raises(jm.LimitError, match="41 subjects"):
        cohort_of(LONG).resample([0] * 41)
    with pytest.raises(jm.LimitError, match="41 subjects"):
        cohort_of(*random_tables(n=41))


def dated_tables(spelling=None):
    """The tables with a date of birth, and dates in place of ages."""
    birth = pd.Timestamp("1915-03-20") + pd.to_timedelta(37 * SUBJECTS["id"], "D")
    subjects = SUBJECTS.assign(birth=birth)
    table = VISITS.merge(subjects)
    for name in TIMES:
        table[name] = table["birth"] + pd.to_timedelta((table[name] * 365.25).round(), "D")
    if spelling:
        table = table.assign(**{x: table[x].dt.strftime(spelling) for x in ["birth", *TIMES]})
    return table[list(VISITS)], table[list(subjects)].drop_duplicates()


@both_outcomes
@pytest.mark.parametrize("spelling", [None, "%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d%b%Y"])
def test_dates_become_years_since_birth_in_either_table(outcome, spelling):
    visits, subjects = dated_tables(spelling)
    long, expected = visits.merge(subjects), cohort_of(LONG, None, outcome)
    before = long.copy()
    in_visits = visits.assign(birth=long["birth"]), subjects.drop(columns="birth")
    for tables in ((visits, subjects), (long, None), (long, subjects), in_visits):
        assert_same(cohort_of(*tables, outcome, time_zero="birth"), expected)
    pd.testing.assert_frame_equal(long, before)
    alone = jm.Cohort(subjects=subjects, outcome=outcome, time_zero="birth")
    np.testing.assert_allclose(alone.events, expected.events, rtol=1e-13)


@both_outcomes
def test_dates_become_years_since_entry(outcome):
    visits, subjects = dated_tables("%d.%m.%Y")
    days = {x: ((LONG[x] - LONG["entry"]) * 365.25).round() / 365.25 for x in TIMES}
    expected = cohort_of(LONG.assign(**days), None, outcome)
    for tables in ((visits, subjects), (visits.merge(subjects), None)):
        assert_same(cohort_of(*tables, outcome, time_zero="entry"), expected)


@both_outcomes
def test_the_hour_of_a_visit_does_not_put_it_after_that_days_diagnosis(outcome):
    visits, subjects = dated_tables()
    visits = visits.assign(age=visits["age"] + pd.Timedelta(hours=14))
    cohort = cohort_of(visits, subjects, outcome, time_zero="birth")
    assert_same(cohort, cohort_of(LONG, None, outcome))


def test_a_missing_birth_is_refused_and_can_be_dropped():
    visits, subjects = dated_tables("%Y-%m-%d")
    subjects = changed(subjects, 0, birth=None)
    with pytest.raises(jm.DataError, match=r"'birth' is missing \(subjects 10\).*drop_missing"):
        cohort_of(visits, subjects, time_zero="birth")
    cohort = cohort_of(visits, subjects, time_zero="birth", drop_missing="birth")
    assert cohort.flow()["subjects"]["missing birth"] == 1


def test_an_empty_column_of_dates():
    visits, subjects = dated_tables("%Y-%m-%d")
    subjects = subjects.assign(diagnosis=np.nan)
    cohort = cohort_of(visits, subjects, OUTCOMES["interval"], time_zero="birth")
    assert not cohort.events.cause.any()


def test_an_order_of_day_and_month_that_cannot_be_told():
    table = pd.DataFrame({"id": [1], "birth": ["01/02/1940"], "age": ["01/03/1940"]})
    with pytest.raises(jm.DataError, match="day_first=True"):
        cohort_of(table, outcome=None, time_zero="birth")
    for day_first, days in ((True, 29), (False, 1)):
        cohort = cohort_of(table, outcome=None, time_zero="birth", day_first=day_first)
        assert cohort.times * 365.25 == pytest.approx([days])


CELLS = [
    *("abc", "", "1,5", "2020-01-31", b"x", None, np.nan, pd.NA, pd.NaT, np.inf, -np.inf, 1e308),
    *(-99, 10**400, True, 2j, [1, 2], {"a": 1}, (1, 2), np.zeros(2), pd.Timestamp("2020-01-31")),
    *(pd.Timestamp("2020-01-31", tz="UTC"), pd.Timedelta(days=1), pd.Period("2020-01")),
]
TYPES = [str, object, "category", "string", bool, complex, "datetime64[ns]", "Sparse", "float16"]


def damaged(table, random):
    def pick(choices):
        return choices[random.integers(len(choices))]

    name, kind = pick(list(table)), random.integers(10)
    if kind < 5:
        rows = [random.integers(len(table)), table["id"] == 10, slice(None)][kind % 3]
        return changed(table, rows, **{name: pick(CELLS)}), name
    if kind < 7:
        try:
            return table.astype({name: pick(TYPES)}), name
        except (TypeError, ValueError):
            return table.drop(columns=name), name
    if kind == 7:
        return table.rename(columns={name: pick([0, None, np.nan, ("a", 1), "id"])}), None
    if kind == 8:
        return table.set_index(pick([name, [name, table.columns[1]]]), drop=pick([0, 1]) > 0), None
    return table.set_axis([pick([0, None, "a", (1, 2)]) for _ in table.index]), None


@both_outcomes
@pytest.mark.parametrize("dated", [False, True])
def test_damaged_tables_raise_only_our_errors(outcome, dated):
    random, refusals = np.random.default_rng(int(dated)), 0
    visits, subjects = dated_tables() if dated else (VISITS, SUBJECTS)
    layouts = [[visits, subjects], [visits.merge(subjects)], [visits.merge(subjects), subjects]]
    for trial in range(120):
        tables = list(layouts[trial % 3])
        which = random.integers(len(tables))
        tables[which], name = damaged(tables[which], random)
        before = tables[which].map(repr)
        try:
            contents(cohort_of(*tables, outcome=outcome, time_zero="birth" if dated else None))
        except jm.InputError as error:
            refusals += 1
            # A damaged id or birth shows in other columns, as when two subjects merge.
            if name not in (None, "id", "birth", "diagnosis", "entry"):
                assert name in str(error)
            assert re.search(r"\. \w.+[.?]$|No subject is left", str(error)), "needs a remedy"
        assert tables[which].map(repr).equals(before)
    assert refusals > 40


@pytest.mark.parametrize("option", ["id", "time", "weights", "drop_missing", "time_zero"])
@pytest.mark.parametrize("value", ["absent", 3.5, [["id"]], LONG["id"]], ids=type)
def test_wrong_options_raise_only_our_errors(option, value):
    with pytest.raises(jm.DataError, match="no column"):
        cohort_of(LONG, **{option: value})
