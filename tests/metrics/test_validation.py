import numpy as np
import pandas as pd
import pytest
from pytest import approx

import jmjax as jm
from jmjax import metrics, predictions
from jmjax.errors import DataError, FitWarning, ModelError
from jmjax.metrics import validation
from tests.predictions import small


def test_slide_35_reduces_an_interval_censored_outcome():
    subjects = pd.DataFrame(
        [
            (72, 76, 80, 1),  # diagnosed, then dead
            (73, 73, 73, 0),  # onset known exactly
            (72, np.nan, 73.9, 1),  # dead soon after a visit
            (72, np.nan, 74, 1),  # dead too long after it to rule out onset
            (72, np.nan, 73, 0),  # alive
            (70, np.nan, 79, 0),  # never seen again
        ],
        columns=["healthy", "diagnosis", "end", "died"],
    ).assign(entry=70)
    outcome = jm.IllnessDeath("healthy", "diagnosis", "end", "died", "entry")
    cohort = jm.Cohort(subjects=subjects, outcome=outcome)
    table = metrics.outcomes(cohort)
    assert table["time"].tolist() == [74, 73, 73.9, 72, 72, 70]
    assert table["status"].tolist() == [1, 1, 2, 0, 0, 0]
    assert metrics.outcomes(cohort, death_gap=3).loc[3, ["time", "status"]].tolist() == [74, 2]

    times = ["healthy", "diagnosis", "end", "entry"]
    in_months = jm.Cohort(subjects=subjects.assign(**subjects[times] * 12), outcome=outcome)
    with pytest.raises(ModelError, match="death_gap=24 in months"):
        metrics.outcomes(in_months)
    assert metrics.outcomes(in_months, death_gap=24)["status"].equals(table["status"])


@pytest.mark.parametrize(("cause", "code"), [("onset", 1), ("death", 2)])
@pytest.mark.parametrize(("landmark", "since_entry"), [(76, False), (2, True)])
def test_accuracy_scores_those_at_risk_from_a_fit_or_a_table(cause, code, landmark, since_entry):
    fit = small.fit()
    cohort = small.cohort()
    asked = {"cause": cause, "since_entry": since_entry}
    risks = predictions.risk(fit, cohort, [landmark, landmark + 1], [3, 5], **asked, intervals=None)
    other_tool = risks[["id", "landmark", "horizon", "risk"]].sample(frac=1, random_state=0)
    result = metrics.accuracy({"fit": fit, "table": other_tool}, cohort, landmark, 5, **asked)

    rows = risks.query("landmark == @landmark and horizon == 5").merge(cohort.subjects)
    time = rows["end"] - landmark - since_entry * rows["entry"]
    measures = [
        f(rows["risk"], time, rows["status"], 5, cause=code) for f in (metrics.auc, metrics.brier)
    ]
    for column in ("estimate", "se", "n_at_risk"):
        expected = np.repeat([getattr(x, column) for x in measures], 2)
        assert result.table[column].to_numpy() == approx(expected)
    assert result.differences["estimate"].to_numpy() == approx(0, abs=1e-12)


@pytest.mark.parametrize("landmarks", [[76, 120], [120]])
def test_a_landmark_with_nobody_at_risk_keeps_its_row(landmarks):
    table = metrics.accuracy(small.fit(), small.cohort(), landmarks, 5).table
    assert table["landmark"].tolist() == landmarks * 2
    empty = table.query("landmark == 120")
    assert empty["estimate"].isna().all() and (empty["reason"] != "").all()


def test_a_table_that_lacks_a_landmark_is_refused():
    risks = predictions.risk(small.fit(), small.cohort(), 76, 5, intervals=None)
    with pytest.raises(DataError, match=r"no risk.*landmark 78"):
        metrics.accuracy({"table": risks}, small.cohort(), [76, 78], 5)


def weighted(**role):
    """The small cohort, with a column w of 1, 2 or 3."""
    plain = small.cohort()
    subjects = plain.subjects.assign(w=np.random.default_rng(0).integers(1, 4, len(plain)))
    outcome = plain.columns.outcome
    return jm.Cohort(plain.visits, subjects, id="id", time="age", outcome=outcome, **role)


def assert_same_accuracy(result, expected, tolerance=1e-9):
    pd.testing.assert_frame_equal(result.table, expected.table, rtol=tolerance)
    pd.testing.assert_frame_equal(result.differences, expected.differences, rtol=tolerance)


@pytest.mark.filterwarnings("error::jmjax.errors.FitWarning")
def test_accuracy_uses_the_cohorts_weights():
    cohort = weighted(weights="w")
    risks = predictions.risk(small.fit(), cohort, 76, 5, intervals=None)
    rows = risks.merge(cohort.subjects)
    expected = metrics.auc(rows["risk"], rows["end"] - 76, rows["status"], 5, weights=rows["w"])
    found = metrics.accuracy(small.fit(), cohort, 76, 5).table.iloc[0]
    assert (found["estimate"], found["se"]) == approx((expected.estimate, expected.se))
    assert list(metrics.outcomes(cohort))[4:] == ["sampling_weight"]
    assert list(metrics.outcomes(weighted(counts="w")))[4:] == ["n_identical"]
    assert list(metrics.outcomes(small.cohort()))[4:] == []


def test_a_counted_cohort_is_scored_as_the_repeated_one():
    cohort = weighted(counts="w")
    assert_same_accuracy(
        metrics.accuracy(small.fit(), cohort, [76, 78], 5),
        metrics.accuracy(small.fit(), cohort.expanded(), [76, 78], 5),
    )


def test_accuracy_takes_a_polars_table():
    polars = pytest.importorskip("polars")
    risks = predictions.risk(small.fit(), small.cohort(), 76, 5, intervals=None)
    assert_same_accuracy(
        metrics.accuracy(polars.from_pandas(risks), small.cohort(), 76, 5),
        metrics.accuracy(risks, small.cohort(), 76, 5),
    )


@pytest.fixture
def fits(monkeypatch):
    """The fits that cross-validation makes, each started at the truth."""
    made = []
    estimate = validation.estimate

    def recorded(mixture, cohort, **options):
        made.append(estimate(mixture, cohort, init=small.TRUTH, **options))
        return made[-1]

    monkeypatch.setattr(validation, "estimate", recorded)
    return made


def test_nobody_is_predicted_by_a_fit_that_saw_them(fits):
    cohort = small.cohort()
    table = metrics.cross_validate(small.MODEL, cohort, [0, 2], 5, since_entry=True, folds=3)
    first = table.query("landmark == 0").merge(cohort.subjects)
    assert first["id"].tolist() == cohort.ids.tolist() and (table["failure"] == "").all()
    assert np.ptp(first.query("status == 1")["fold"].value_counts()) <= 1
    for fit, (_, fold) in zip(fits, table.groupby("fold"), strict=True):
        assert set(fit.cohort.ids) == set(cohort.ids) - set(fold["id"])
        own = predictions.risk(fit, cohort, [0, 2], 5, since_entry=True, intervals=None)
        assert fold["risk"].to_numpy() == approx(own[own["id"].isin(fold["id"])]["risk"].to_numpy())
    models = {"all": small.fit(), "held out": table}
    gaps = metrics.accuracy(models, cohort, [0, 2], 5, since_entry=True).differences
    assert (gaps.query("metric == 'brier'")["estimate"] > 0).all()  # a fit flatters its own data


def test_counts_are_cross_validated_as_the_repeated_cohort(fits):
    counted = weighted(counts="w")
    results = []
    for cohort in counted.expanded(), counted:
        table = metrics.cross_validate(small.MODEL, cohort, [76, 78], 5, folds=2)
        results.append(metrics.accuracy({"all": small.fit(), "cv": table}, cohort, [76, 78], 5))
    assert_same_accuracy(*results, tolerance=1e-4)
    with pytest.raises(DataError, match="do not add up"):
        metrics.accuracy({"a": table, "b": table.assign(fold=3 - table["fold"])}, counted, 76, 5)


def test_folds_are_fitted_with_their_sampling_weights(fits):
    table = metrics.cross_validate(small.MODEL, weighted(weights="w"), 76, 5, folds=2)
    assert "count" not in table and len(fits) == 2
    for fit in fits:
        assert fit.cohort.has_sampling_weights
        assert fit.cohort.weights == approx(fit.cohort.subjects["w"].to_numpy())


def test_a_failed_fold_is_reported_and_loses_no_other(fits, monkeypatch):
    estimate = validation.estimate

    def second_stalls(mixture, cohort, **options):
        return estimate(mixture, cohort, **options, max_iterations=1 if len(fits) == 1 else 300)

    monkeypatch.setattr(validation, "estimate", second_stalls)
    with pytest.warns(FitWarning, match="1 of 3 folds failed"):
        table = metrics.cross_validate(small.MODEL, small.cohort(), 76, 5, folds=3)
    failed = table["fold"] == 2
    assert table["risk"].isna().equals(failed) and (table["landmark"] == 76).all()
    assert table["failure"].str.contains("did not converge").equals(failed)
    with pytest.raises(DataError, match="no risk"):
        metrics.accuracy({"held out": table}, small.cohort(), 76, 5)


@pytest.mark.parametrize("options", [{"folds": 1}, {"folds": 2.5}, {"cause": "x"}, {"horizon": -1}])
def test_bad_options_are_refused_before_any_fit(fits, options):
    with pytest.raises(ModelError, match=next(iter(options))):
        metrics.cross_validate(small.MODEL, small.cohort(), 76, **{"horizon": 5} | options)
    assert not fits
