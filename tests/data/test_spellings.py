"""Tables of other libraries, and names and ids spelt in other ways."""

import unicodedata

import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest

import jmjax as jm
from tests import cohorts
from tests.data.tables import cohort_of, random_tables


@pytest.mark.parametrize(
    "convert",
    [
        polars.from_pandas,
        lambda table: polars.from_pandas(table).lazy(),
        pyarrow.Table.from_pandas,
        lambda table: table.rename(columns=str.upper),
        lambda table: table.rename(columns=lambda name: f" {name.title()}"),
    ],
    ids=["polars", "lazy", "Arrow", "upper case", "padded"],
)
def test_the_same_fit_and_predictions(convert):
    expected, table = cohorts.fitted(), cohorts.visits()
    fit = jm.fit(expected.model, cohorts.cohort(convert(table)), starts=2)
    pd.testing.assert_series_equal(fit.params, expected.params)
    assert expected.was_fitted_to(fit.cohort) and len(jm.simulate(fit)) == 400
    risks = (jm.predictions.risk(fit, x, 4, 3, intervals=None) for x in (table, convert(table)))
    pd.testing.assert_frame_equal(*risks)
    profiles = pd.DataFrame({"x": [0, 1]})
    one, other = (jm.predictions.survival(fit, x, 5) for x in (profiles, convert(profiles)))
    pd.testing.assert_series_equal(one["survival"], other["survival"])


def test_a_decomposed_accent_in_a_name():
    table = cohorts.visits().rename(columns={"y": unicodedata.normalize("NFD", "mémoire")})
    fit = jm.fit(cohorts.model("mémoire"), cohorts.cohort(table))
    assert fit.loglik == pytest.approx(cohorts.fitted(1).loglik)


def test_two_forms_of_an_accent_in_one_model():
    table = cohorts.visits().rename(columns={"x": "r\xe9gion"})
    model = cohorts.model(common="re\u0301gion", hazards={"onset": jm.hazards.Weibull("r\xe9gion")})
    assert len(jm.likelihood(model, cohorts.cohort(table)).ids) == 400


def test_one_column_never_serves_two_names():
    table = cohorts.visits().assign(X=lambda x: x["own"], T=lambda x: x["own"])
    both = jm.fit(cohorts.model(common="x + X"), cohorts.cohort(table))
    assert both.params["mean.X"] == pytest.approx(1, abs=0.2)
    for call in (
        lambda: jm.predictions.risk(both, cohorts.PATIENT, 4, 3),
        lambda: jm.predictions.score_curve(both, {"x": 0}, 4),
        lambda: jm.fit(cohorts.model(common="T"), cohorts.cohort(table.drop(columns="T"))),
    ):
        with pytest.raises(jm.DataError, match=r"column '[XT]'"):
            call()


@pytest.mark.parametrize("spell", [str, "{:04d}".format, "{:.1f}".format, " {}".format])
@pytest.mark.parametrize("which", [0, 1])
def test_ids_as_text_in_one_table_and_numbers_in_the_other(spell, which):
    tables = list(random_tables())
    expected = cohort_of(*tables)
    tables[which] = tables[which].assign(id=tables[which]["id"].map(spell))
    cohort = cohort_of(*tables)
    pairs = [sorted(zip(x.events.end[x.owner], x.times, strict=True)) for x in (cohort, expected)]
    assert pairs[0] == pairs[1]
    np.testing.assert_array_equal(cohort.visits["id"], cohort.ids[cohort.owner])


def test_a_number_that_could_be_either_of_two_ids():
    subjects = pd.DataFrame({"id": ["007", "07"]})
    with pytest.raises(jm.DataError, match="id that subjects lacks"):
        jm.Cohort(pd.DataFrame({"id": [7], "t": 0}), subjects, id="id", time="t")


def test_a_wide_table_is_told_to_be_long():
    wide = cohorts.visits().pivot(index="id", columns="t", values="y").add_prefix("y_")
    wide.columns = wide.columns.str.removesuffix(".0")
    with pytest.raises(jm.DataError, match=r"no column 't'.*make it long"):
        jm.Cohort(wide.reset_index(), id="id", time="t")
    with pytest.raises(jm.DataError, match=r"no column 'y', but there are y_0.*make it long"):
        jm.fit(jm.LatentClassModel("y"), jm.Cohort(subjects=wide))
