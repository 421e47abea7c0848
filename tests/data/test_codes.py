"""Missing-value codes are refused, and real extreme values are not."""

import numpy as np
import pandas as pd
import pytest

import jmjax as jm
from jmjax.data.codes import Range, codes_among, codes_beyond
from tests import cohorts
from tests.data.tables import OUTCOMES, changed, cohort_of, random_tables

RANDOM = np.random.default_rng(0)
COLUMNS = {
    "binary": RANDOM.integers(2, size=300),
    "likert": RANDOM.integers(1, 6, size=300),
    "mmse": (30 - RANDOM.gamma(1, 4, 300)).round().clip(0),
    "depression": RANDOM.gamma(1.3, 7, 300).round(),
    "age": RANDOM.uniform(65, 95, 300),
    "albumin": RANDOM.normal(3.5, 0.4, 300).round(2),
    "standardised": RANDOM.normal(size=300),
    "birth year": RANDOM.integers(1920, 1950, 300),
    "months": np.repeat(np.arange(0, 37, 3), 20),
    "constant": np.zeros(300),
}


@pytest.mark.parametrize("times", [1, 60])
@pytest.mark.parametrize(
    ("column", "codes"),
    [
        ("binary", [9]),
        ("binary", [8, 9]),
        ("binary", [-9, 99]),
        ("likert", [9]),
        ("likert", [97, 98, 99]),
        ("mmse", [-9]),
        ("mmse", [88]),
        ("mmse", [-99, 999]),
        ("mmse", [88, 95, 96, 97, 98]),
        ("mmse", [995, 996]),
        ("age", [888.8]),
        ("months", [99]),
        ("constant", [999]),
        ("constant", [-99]),
        ("depression", [99]),
        ("depression", [-9, -8]),
        ("age", [999]),
        ("age", [-1]),
        ("age", [9]),
        ("albumin", [9]),
        ("albumin", [float(np.float32(99.9))]),
        ("standardised", [-99]),
        ("birth year", [9999]),
        ("birth year", [99]),
    ],
)
def test_codes_are_found(column, codes, times):
    values = np.r_[COLUMNS[column], np.repeat(codes, times), np.nan]
    assert codes_among(values).tolist() == codes


@pytest.mark.parametrize(
    "values",
    [
        *COLUMNS.values(),
        np.r_[COLUMNS["age"].round(), 99],
        np.r_[RANDOM.integers(60, 76, 300), 88],
        np.r_[RANDOM.integers(24, 31, 300), 9, 0],
        np.r_[COLUMNS["albumin"], 41],
        np.repeat([0, 1, 3, 9], 50),
        np.repeat([-1, 0, 1], 50),
        np.repeat([1, 9], 50),
        np.r_[np.arange(1, 100), [99] * 50],
        [65, 66, 67, 88],
        np.r_[RANDOM.integers(20, 50, 300), 95],
        np.repeat([0, 6, 12, 18, 24, 96], 50),
        np.repeat([0, 1, 7, 14, 21, 28, 98], 50),
        np.repeat([500, 999], 50),
    ],
)
def test_real_values_pass(values):
    assert not len(codes_among(np.asarray(values, float)))


def test_skewed_counts_are_rarely_mistaken_for_codes():
    random = np.random.default_rng(1)
    draws = (random.negative_binomial(1, p, 200) for p in random.uniform(0.05, 0.8, 1000))
    assert sum(len(codes_among(x * 1.0)) > 0 for x in draws) <= 10


@pytest.mark.parametrize("name", ["paquid.csv", "pbc2.csv"])
def test_every_public_column_passes_as_a_marker_and_as_a_covariate(data_file, name):
    table = pd.read_csv(data_file(name))
    id, time = ("ID", "age") if name == "paquid.csv" else ("id", "year")
    table["noise"] = np.random.default_rng(0).normal(size=len(table))
    for column in table.columns.drop("noise"):
        known = jm.Cohort(table.dropna(subset=column), id=id, time=time)
        for model in (jm.LatentClassModel(column), jm.LatentClassModel("noise", common=column)):
            assert len(jm.likelihood(model, known).ids) == len(known)


@pytest.mark.parametrize(
    ("seen", "values", "codes"),
    [
        (Range(0, 1), [0, 2, 9], [9]),
        (Range(0, 30), [-9, 31, 99], [-9, 99]),
        (Range(0, 30), [95, 96, 98], [95, 96, 98]),
        (Range(20, 30), [9, 7], []),
        (Range(65, 80), [88], []),
        (Range(-2.5, 2.7), [9, -5], []),
        (Range(0, 1), range(12), []),
    ],
)
def test_codes_in_new_data(seen, values, codes):
    assert codes_beyond(np.array(values, float), seen).tolist() == codes


@pytest.mark.parametrize("column", ["y", "x", "own"])
def test_a_fit_names_the_code_and_both_remedies(column):
    table = cohorts.visits()
    table = changed(table, table["id"] == 7, **{column: 999})
    model = cohorts.model(hazards={"onset": jm.hazards.Weibull("own")})
    with pytest.raises(jm.DataError, match=rf"'{column}' has 999.*subjects 7.*missing=.*genuine="):
        jm.fit(model, cohorts.cohort(table))
    assert len(jm.likelihood(model, cohorts.cohort(table, genuine={column: 999})).ids) == 400
    with pytest.raises(jm.DataError, match="999"):
        jm.likelihood(model, cohorts.cohort(table, genuine={column: [99]}))


@pytest.mark.parametrize("code", [-9, 999])
@pytest.mark.parametrize("column", ["age", "entry", "healthy", "diagnosis", "end"])
def test_codes_among_times_are_not_left_out_as_if_they_were_real(column, code):
    table = pd.merge(*random_tables())
    rows = [0] if column == "age" else table["id"] == 10
    with pytest.raises(jm.DataError, match=f"'{column}' has {code}.*subjects 10"):
        cohort_of(changed(table, rows, **{column: code}), outcome=OUTCOMES["interval"])


def test_a_code_for_the_diagnosis_of_the_healthy_is_never_read():
    table = pd.merge(*random_tables())
    coded = table.assign(ill=table["diagnosis"].notna(), diagnosis=table["diagnosis"].fillna(999))
    outcome = jm.IllnessDeath("healthy", "diagnosis", "end", "died", "entry", ill="ill")
    expected = cohort_of(table, outcome=OUTCOMES["interval"]).events
    np.testing.assert_array_equal(cohort_of(coded, outcome=outcome).events, expected)


@pytest.mark.parametrize(
    "date", ["9999-12-31", "1900-01-01", "0001-01-01", "1753-01-01", "2099-12-31"]
)
def test_a_date_that_stands_for_unknown(date):
    table = pd.DataFrame({"id": [1, 2], "born": ["1940-03-21", date], "seen": "2010-05-02"})
    with pytest.raises(jm.DataError, match=rf"'born' has {date}.*subjects 2"):
        jm.Cohort(table, id="id", time="seen", time_zero="born")


def test_a_customary_date_among_its_neighbours_is_real():
    table = pd.DataFrame({"id": [1, 2], "born": ["1900-01-01", "1903-04-05"], "seen": "1990-01-01"})
    cohort = jm.Cohort(table, id="id", time="seen", time_zero="born")
    assert cohort.times[0] == pytest.approx(90, abs=0.01)


def test_a_late_planned_visit_at_month_96_is_real():
    table = pd.DataFrame({"id": np.repeat(range(50), 6), "month": [0, 12, 24, 36, 48, 96] * 50})
    assert jm.Cohort(table, id="id", time="month").times.max() == 96
