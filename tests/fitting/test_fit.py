from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jmjax as jm
from benchmarks.scenarios import SCENARIOS, T
from jmjax.fitting import search
from tests.references import relabelled

CASE = SCENARIOS["classes"]
ONE = replace(CASE.model, classes=1)


@pytest.fixture(scope="module")
def cohort():
    return CASE.draw(1)


@pytest.fixture(scope="module")
def fit(cohort):
    return jm.fit(CASE.model, cohort)


def rebuilt(cohort, **options):
    subjects = cohort.subjects.assign(**options.pop("columns", {}))
    return jm.Cohort(
        cohort.visits, subjects, id="id", time="age", outcome=cohort.columns.outcome, **options
    )


def test_recovers_the_truth(fit):
    table = fit.summary()
    assert list(table) == ["estimate", "se", "lower", "upper", "p"]
    assert ((table["estimate"] - pd.Series(CASE.truth)).abs() / table["se"]).max(skipna=False) < 3.5
    assert fit.bic - fit.aic == pytest.approx(13 * (np.log(len(fit.cohort)) - 2))


def test_classes_have_one_order_whatever_the_seed_or_the_start(fit, cohort):
    swapped = relabelled(CASE.truth, CASE.model, [1, 0])
    for other in (jm.fit(CASE.model, cohort, seed=5), jm.fit(CASE.model, cohort, init=swapped)):
        np.testing.assert_allclose(
            other.summary()[["estimate", "se"]], fit.summary()[["estimate", "se"]], rtol=1e-3
        )


def test_a_fit_that_did_not_converge_never_looks_as_if_it_did(cohort):
    with pytest.warns(jm.FitWarning, match="did not converge"):
        fit = jm.fit(CASE.model, cohort, starts=1, max_iterations=1)
    assert not fit.converged and not fit.starts["converged"].any()
    assert fit.summary()[["se", "lower", "upper", "p"]].isna().all(axis=None)
    assert "DID NOT CONVERGE" in str(fit) and "DID NOT CONVERGE" in fit._repr_html_()
    assert np.isnan(jm.compare({"a": fit})["bic"]["a"])
    with pytest.warns(jm.FitWarning):
        assert jm.predictions.risk(fit, cohort, 80, 5)["lower"].isna().all()


@pytest.mark.parametrize("method", ["auto", "bfgs"])
def test_fixing_an_effect_at_zero_is_leaving_it_out(cohort, method):
    held = jm.fit(ONE, cohort, method, starts=1, fixed={"mean.x": 0})
    without = jm.fit(replace(ONE, common="1"), cohort)
    assert (held.loglik, held.n_parameters) == (pytest.approx(without.loglik), without.n_parameters)
    np.testing.assert_allclose(
        held.summary()["se"].drop("mean.x"), without.summary()["se"], rtol=1e-3
    )
    assert held.params["mean.x"] == 0 and np.isnan(held.summary()["se"]["mean.x"])


def test_fixing_a_nonlinear_parameter_conditions_the_covariance(fit, cohort):
    names = ["onset.scale[2]", "random.var(intercept)"]
    held = jm.fit(CASE.model, cohort, init=fit, fixed=fit.params[names])
    full = fit.vcov
    explained = full[names].to_numpy() @ np.linalg.solve(full.loc[names, names], full.loc[names])
    np.testing.assert_allclose(np.diag(held.vcov), np.diag(full - explained), rtol=1e-3, atol=1e-9)


def test_wald_and_likelihood_ratio_tests(fit, cohort):
    null = jm.fit(CASE.model, cohort, init=fit, fixed={"onset.x": 0})
    ratio = jm.likelihood_ratio_test(null, fit)
    wald = fit.wald("onset.x")
    assert ratio.p == pytest.approx(stats.chi2.sf(2 * (fit.loglik - null.loglik), 1))
    assert wald.p == pytest.approx(fit.summary()["p"]["onset.x"])
    assert wald.statistic == pytest.approx(ratio.statistic, rel=0.1)
    first = f"mean.{T}[1]"
    second = f"mean.{T}[2]"
    variance = fit.vcov[first][first] + fit.vcov[second][second] - 2 * fit.vcov[first][second]
    expected = (fit.params[first] - fit.params[second]) ** 2 / variance
    assert fit.wald({first: 1, second: -1}).statistic == pytest.approx(expected)
    assert fit.wald([first, second], first).df == 2
    with pytest.raises(jm.ModelError, match="fewer parameters"):
        jm.likelihood_ratio_test(fit, null)
    with pytest.raises(jm.ModelError, match="number_of_classes"):
        jm.likelihood_ratio_test(jm.fit(ONE, cohort), fit)


def test_compare_refuses_other_data(fit):
    with pytest.raises(jm.ModelError, match="same scores and events"):
        jm.compare({"a": fit, "b": jm.fit(ONE, CASE.draw(2))})


def test_selection_picks_the_true_number_of_classes(fit, cohort):
    selection = jm.select_classes(CASE.model, cohort)
    table = selection.table
    chances = jm.likelihood(fit, cohort).posterior_weights(fit.theta)
    assert selection.best.loglik == pytest.approx(fit.loglik)
    assert table["icl"][2] == pytest.approx(fit.bic - 2 * np.log(chances.max(1)).sum())
    assert table["entropy"][2] == pytest.approx(1 - stats.entropy(chances, base=2, axis=1).mean())
    assert table["share_1"][2] == pytest.approx((chances[:, 0] > 0.5).mean())


def test_a_weight_of_two_is_a_duplicated_subject(fit, cohort):
    twice = np.arange(len(cohort)) % 3 == 0
    weighted = rebuilt(cohort, columns={"w": 1 + twice}, weights="w")
    repeated = cohort.resample(np.repeat(np.arange(len(cohort)), 1 + twice))
    ours = jm.fit(CASE.model, weighted, init=fit, errors="model")
    expected = jm.fit(CASE.model, repeated, init=fit)
    assert (ours.loglik, ours.bic) == pytest.approx((expected.loglik, expected.bic))
    np.testing.assert_allclose(ours.summary(), expected.summary(), rtol=1e-4, atol=1e-12)


def test_sandwich_errors_ignore_the_weights_scale_and_match_the_bootstrap(fit, cohort):
    robust = jm.fit(CASE.model, cohort, init=fit, errors="sandwich").summary()["se"]
    scaled = jm.fit(CASE.model, rebuilt(cohort, columns={"w": 50.0}, weights="w"), init=fit)
    np.testing.assert_allclose(scaled.summary()["se"], robust, rtol=1e-3)
    means = robust.index.str.startswith(("mean", "residual"))
    np.testing.assert_allclose(
        jm.bootstrap(fit, 300).summary()["se"][means], robust[means], rtol=0.15
    )


def test_a_large_cohort_is_searched_on_a_sample_and_finished_on_everyone(fit, cohort, monkeypatch):
    monkeypatch.setattr(search, "SCOUT_SUBJECTS", 200)
    sampled = jm.fit(CASE.model, cohort)
    assert sampled.loglik == pytest.approx(fit.loglik, abs=1e-4) == sampled.starts["loglik"].max()


def test_a_simulation_study_reports_a_failure_and_loses_no_other():
    def draw(seed):
        return CASE.draw(seed, 1 if seed == 1 else 500)

    with pytest.warns(jm.FitWarning, match="1 of 3"):
        study = jm.simulation_study(CASE.model, draw, CASE.truth, 3, init=CASE.truth)
    assert list(study.estimates.index) == [0, 2] and list(study.failures) == [1]
    alone = jm.fit(CASE.model, CASE.draw(2), init=CASE.truth).params
    np.testing.assert_allclose(study.estimates.loc[2], alone)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "newton"}, "marquardt"),
        ({"starts": 0}, "starts"),
        ({"max_iterations": 0}, "max_iterations"),
        ({"fixed": {"mean.y": 0}}, "Did you mean 'mean.x'"),
        ({"fixed": {"residual.sd": -1}}, "positive"),
        ({"fixed": {"random.var(intercept)": 0}}, "leave that effect out"),
        ({"init": [1, 2]}, "by name"),
    ],
)
def test_bad_options_are_named(cohort, options, message):
    with pytest.raises(jm.ModelError, match=message):
        jm.fit(ONE, cohort, **options)


def test_what_unpack_gives_can_be_packed(fit, cohort):
    likelihood = jm.likelihood(fit, cohort)
    np.testing.assert_allclose(likelihood.pack(likelihood.unpack(fit.theta)), fit.theta, atol=1e-9)
