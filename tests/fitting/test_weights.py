"""Sampling weights have no unit, and counts are the repeated cohort."""

import functools

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import jmjax as jm
from tests import cohorts

TABLE = cohorts.visits().assign(w=lambda x: 1 + x["id"] % 3 + 3 * x["event"])
MODEL = cohorts.model(classes=2)


@functools.cache
def weighted(unit=1.0):
    return jm.fit(MODEL, cohorts.cohort(TABLE.eval(f"w = w * {unit}"), weights="w"), starts=2)


@functools.cache
def counted_and_repeated():
    counted = cohorts.cohort(TABLE, counts="w")
    repeated = cohorts.cohort(TABLE).resample(np.repeat(range(400), counted.subjects["w"]))
    return jm.fit(MODEL, counted, starts=2), jm.fit(MODEL, repeated, starts=2)


@pytest.mark.parametrize("unit", [0.001, 730.0])
def test_the_unit_of_sampling_weights_changes_nothing(unit):
    fit = weighted(unit)
    expected = weighted()
    assert str(fit) == str(expected) and fit.bic == approx(expected.bic, abs=1e-6)
    pd.testing.assert_frame_equal(fit.classification.table, expected.classification.table)
    assert jm.compare({"a": fit, "b": expected})["delta_aic"].max() < 1e-6
    pd.testing.assert_frame_equal(*map(jm.checks.conditional_independence, (fit, expected)))


def test_criteria_count_the_design_effect(float64):
    import jax

    fit = weighted()
    likelihood = jm.likelihood(fit, fit.cohort)
    weights = TABLE.groupby("id")["w"].first()
    weights = (weights / weights.mean()).to_numpy()
    scores = np.asarray(jax.jacfwd(likelihood.per_subject)(fit.theta)) * weights[:, None]
    information = -likelihood.derivatives(fit.theta).hessian
    design_effect = np.trace(np.linalg.solve(information, scores.T @ scores))
    assert fit.loglik == approx(float(likelihood.per_subject(fit.theta) @ weights))
    assert fit.aic == approx(-2 * fit.loglik + 2 * design_effect)
    assert fit.bic == approx(-2 * fit.loglik + np.log(400) * design_effect)
    assert design_effect > 1.1 * fit.n_parameters


def test_counts_are_the_repeated_cohort():
    counted, repeated = counted_and_repeated()
    assert (counted.loglik, counted.bic) == approx((repeated.loglik, repeated.bic), abs=1e-4)
    pd.testing.assert_frame_equal(counted.summary(), repeated.summary(), rtol=1e-3, atol=1e-6)
    for check in (jm.checks.conditional_independence, jm.checks.observed_and_expected):
        pd.testing.assert_frame_equal(check(counted), check(repeated), rtol=1e-3)
    robust = (jm.fit(MODEL, x.cohort, init=x, errors="sandwich") for x in (counted, repeated))
    pd.testing.assert_frame_equal(*(x.vcov for x in robust), rtol=1e-2, atol=1e-6)
    assert len(jm.simulate(counted)) == len(repeated.cohort)


def test_the_bootstrap_draws_a_counts_subjects_one_by_one():
    counted, _ = counted_and_repeated()
    ratios = jm.bootstrap(counted, 60).summary()["se"] / counted.summary()["se"]
    assert ratios.median() == approx(1, abs=0.15)


def test_model_errors_take_weights_as_counts(tmp_path):
    cohort = cohorts.cohort(TABLE, weights="w")
    (counted, _) = counted_and_repeated()
    fit = jm.fit(MODEL, cohort, starts=2, errors="model")
    assert str(fit) == str(counted)
    fit.save(tmp_path / "fit")
    loaded = jm.load(tmp_path / "fit")
    assert loaded.own_cohort(cohort).weights_are_counts
    assert jm.likelihood(loaded, cohort).derivatives(loaded.theta).value == approx(fit.loglik)


def test_checks_and_simulation_describe_the_weighted_population():
    """Cases weigh more, so the cohort's own count of them is far below what the model expects."""
    fit = weighted()
    table = jm.checks.predictive(fit, replicates=40)
    subjects = fit.cohort.subjects
    assert table["observed"]["onset: events"] == approx(
        400 * np.average(subjects["event"], weights=subjects["w"])
    )
    assert table["observed"]["onset: events"] == approx(table["median"]["onset: events"], rel=0.1)
    drawn = jm.simulate(fit, 4000).subjects["fast"].mean()
    assert drawn == approx(np.average(subjects["fast"], weights=subjects["w"]), abs=0.03)
    assert [x for x in table.index if x.endswith("mean")] == [
        "y up to 2: mean",
        "y from 2 to 4: mean",
        "y after 4: mean",
    ]


def test_weights_or_counts_but_not_both():
    with pytest.raises(jm.ModelError, match="either"):
        cohorts.cohort(TABLE, weights="w", counts="w")
