from dataclasses import replace

import arviz
import numpy as np
import pandas as pd
import pytest
from numpyro import distributions

import jmjax as jm
from jmjax.bayes.peaks import Surface
from jmjax.bayes.priors import Prior
from jmjax.bayes.runs import run
from jmjax.bayes.sandwich import stretched
from jmjax.log_likelihood import Likelihood

pytestmark = pytest.mark.filterwarnings("ignore::jmjax.FitWarning")

VAGUE = {"prior_scale": 3.0}  # so that the data alone set the spread, as they do in the fit


@pytest.fixture(scope="module")
def weights(fit):
    """Those who fall ill are sampled four times as often, and others at random rates."""
    ill = fit.cohort.events.cause > 0
    return np.where(ill, 1, 4) * np.random.default_rng(0).lognormal(0, 0.9, len(ill))


@pytest.fixture(scope="module")
def survey_fit(fit, reweighted, weights):
    return jm.fit(fit.model, reweighted(weights=weights), init=fit)


@pytest.fixture(scope="module")
def survey(survey_fit):
    return jm.sample(survey_fit.model, survey_fit.cohort, init=survey_fit, draws=500, **VAGUE)


def unstretched(posterior):
    return replace(posterior, theta_draws=posterior.unstretched_draws)


def test_the_draws_spread_as_the_sandwich_says(survey, survey_fit):
    errors = survey_fit.summary()["se"]
    # In theta, since a Weibull scale that rests on few events is far from normal.
    theta_errors = np.sqrt(np.diag(survey_fit.theta_covariance))
    np.testing.assert_allclose(survey.theta_draws.std(axis=(0, 1)), theta_errors, rtol=0.15)
    assert (unstretched(survey).summary()["se"] / errors).min() < 0.65
    assert (abs(survey.summary()["estimate"] - survey_fit.params) < 0.5 * errors).all()
    assert "stretched to the sandwich" in str(survey)


def test_the_unit_of_the_weights_changes_nothing(survey, survey_fit, reweighted, weights):
    cohort = reweighted(weights=1024 * weights)
    other = jm.sample(survey.model, cohort, init=survey_fit, draws=500, **VAGUE)
    pd.testing.assert_frame_equal(other.summary(), survey.summary())
    table = jm.compare({"ones": survey, "thousands": other})
    np.testing.assert_allclose(table.iloc[0].astype(float), table.iloc[1].astype(float))


def test_a_loaded_run_extends_to_the_longer_one(survey, survey_fit, tmp_path):
    jm.sample(survey.model, survey.cohort, init=survey_fit, draws=100, **VAGUE).save(
        tmp_path / "run"
    )
    longer = jm.load(tmp_path / "run").extend(400, survey.cohort)
    np.testing.assert_allclose(longer.theta_draws, survey.theta_draws, atol=1e-9)


def test_tight_and_bounded_priors_hold(survey_fit):
    table = survey_fit.summary()
    scale, effect = table["estimate"][["onset.scale[1]", "mean.x"]]
    priors = {
        "onset.scale[1]": distributions.Normal(scale, 0.01),
        "mean.x": distributions.Uniform(effect - 0.1, effect + 5),
    }
    posterior = jm.sample(survey_fit.model, survey_fit.cohort, survey_fit, priors, draws=500)
    draws = posterior.draws
    assert posterior.converged
    assert draws["onset.scale[1]"].std() == pytest.approx(0.01, rel=0.1)
    assert draws["mean.x"].min() > effect - 0.1
    assert draws["mean.x"].std() > 1.2 * unstretched(posterior).draws["mean.x"].std()
    assert draws["residual.sd"].std() == pytest.approx(table["se"]["residual.sd"], rel=0.15)


def test_each_mode_is_stretched_about_itself(survey, float64):
    """A mode's mirror image, with the classes swapped, stands in for a rival."""
    mixture = survey.mixture

    def swapped(theta):
        return mixture.relabelled(theta, np.array([1, 0]))

    first = survey.unstretched_draws[0]
    draws = np.array([first, [swapped(theta) for theta in first]])
    surface = Surface(Likelihood(mixture, survey.cohort), Prior.of(mixture, None))
    both = stretched(surface, draws, np.array([survey.reference, swapped(survey.reference)]))
    np.testing.assert_allclose([swapped(theta) for theta in both[1]], both[0], atol=1e-6)


def test_draws_along_a_ridge_are_not_flung_further(survey, float64):
    surface = Surface(Likelihood(survey.mixture, survey.cohort), Prior.of(survey.mixture, None))
    draws = survey.unstretched_draws.copy()
    draws[..., 0] += np.random.default_rng(0).normal(0, 2, draws.shape[:2])
    spread = stretched(surface, draws, survey.reference[None]).std(axis=(0, 1))
    assert spread[0] == pytest.approx(2, rel=0.1)
    np.testing.assert_allclose(spread[1:8], survey.theta_draws.std(axis=(0, 1))[1:8], rtol=0.1)


def test_swapped_labels_are_aligned_before_the_stretch(survey, survey_fit):
    swapped = survey_fit.mixture.relabelled(survey_fit.theta, np.array([1, 0]))
    mixed = run(
        survey_fit.mixture, survey_fit.cohort, [survey_fit.theta, swapped], draws=500, **VAGUE
    )
    ours, theirs = (x.theta_draws.std(axis=(0, 1)) for x in (mixed, survey))
    np.testing.assert_allclose(ours, theirs, rtol=0.15)


def test_a_variance_at_zero_keeps_its_upper_limit(fit, reweighted, weights):
    """It has no score at the peak, so the sandwich alone would shrink it to a point."""
    cohort = reweighted(weights=weights)
    noise = np.random.default_rng(1).normal(0, 2, len(cohort.visits))
    noise -= 0.3 * pd.Series(noise).groupby(cohort.owner).transform("mean").to_numpy()
    cohort.visits = cohort.visits.assign(y=noise)
    at_zero = jm.fit(replace(fit.model, classes=1), cohort)
    assert at_zero.params["random.var(intercept)"] < 1e-6
    posterior = jm.sample(at_zero.model, cohort, init=at_zero, draws=500)
    ours, plain = (
        x.summary()["upper"]["random.var(intercept)"] for x in (posterior, unstretched(posterior))
    )
    assert ours == pytest.approx(plain, rel=0.1)
    assert posterior.summary()["se"]["mean.x"] == pytest.approx(
        at_zero.summary()["se"]["mean.x"], rel=0.15
    )


def test_loo_with_sampling_weights_agrees_with_the_design_based_aic(survey, survey_fit):
    row = jm.compare({"survey": survey}).iloc[0]
    assert row["p_loo"] == pytest.approx(survey_fit.effective_parameters, rel=0.15)
    assert row["elpd_loo"] == pytest.approx(-survey_fit.aic / 2, abs=4)


def test_only_weighted_fits_list_effective_parameters(survey_fit, fit):
    table = jm.compare({"survey": survey_fit})
    assert table["effective_parameters"].item() > 1.5 * table["n_parameters"].item()
    assert list(jm.compare({"plain": fit})) == [x for x in table if x != "effective_parameters"]
    with pytest.raises(jm.ModelError, match="sandwich"):
        jm.likelihood_ratio_test(survey_fit, survey_fit)


def test_counts_give_the_posterior_of_the_repeated_cohort(fit, reweighted):
    counts = np.random.default_rng(0).integers(1, 4, len(fit.cohort))
    cohort = reweighted(counts=counts)
    counted = jm.sample(fit.model, cohort, init=fit, draws=500)
    repeated = jm.fit(fit.model, cohort.expanded(), init=fit).summary()
    np.testing.assert_allclose(counted.summary()["se"], repeated["se"], rtol=0.15)
    assert "stretched" not in str(counted)

    each = counted.to_arviz()
    columns = np.repeat(np.arange(len(counts)), counts)
    each.log_likelihood = each.log_likelihood.isel(subject=columns)
    theirs = arviz.loo(each, pointwise=True)
    elpd = np.asarray(theirs.loo_i if hasattr(theirs, "loo_i") else theirs.elpd_i)
    row = jm.compare({"counted": counted}).iloc[0]
    assert row["elpd_loo"] == pytest.approx(elpd.sum(), abs=0.01)
    assert row["se"] == pytest.approx(np.sqrt(len(elpd) * elpd.var()), rel=1e-4)

    as_weights = reweighted(weights=counts)
    by_model = jm.fit(fit.model, as_weights, init=fit, errors="model")
    same = jm.sample(fit.model, as_weights, init=by_model, draws=500)
    assert same.sample.weighting == "counts"
    np.testing.assert_allclose(same.summary()["se"], repeated["se"], rtol=0.15)


def test_the_samplers_own_fit_leaves_weights_as_sampling_weights(survey, fit):
    posterior = jm.sample(fit.model, survey.cohort, init=fit, draws=20, warmup=20, chains=1)
    assert posterior.sample.weighting == "sampling" and "stretched" in str(posterior)
    with pytest.raises(jm.ModelError, match="25 or more draws"):
        jm.compare({"short": posterior})
    assert np.isfinite(jm.compare({"short": posterior.extend(5)})["elpd_loo"]).all()
