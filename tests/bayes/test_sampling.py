import importlib.util
import itertools
import signal
import threading
from dataclasses import replace

import arviz
import jax
import numpy as np
import numpyro
import pandas as pd
import pytest
import xarray
from numpyro import distributions
from scipy import stats
from scipy.signal import lfilter

import jmjax as jm
from benchmarks.scenarios import SCENARIOS
from jmjax import predictions
from jmjax.bayes import chains
from jmjax.bayes.diagnostics import diagnostics
from jmjax.bayes.priors import Prior
from jmjax.bayes.runs import run

CASE = SCENARIOS["classes"]


def test_mixes_and_lies_near_the_maximum(posterior, fit):
    ours, theirs = posterior.summary(), fit.summary()
    assert posterior.converged and not posterior.notes
    assert ours["r_hat"].max() <= 1.01 and ours["ess_bulk"].min() >= 400
    assert ((ours["estimate"] - theirs["estimate"]) / theirs["se"]).abs().max(skipna=False) < 0.5
    np.testing.assert_allclose(ours["se"], theirs["se"], rtol=0.25)


def test_the_density_is_that_of_the_public_likelihood(posterior, float64):
    likelihood, prior = (
        jm.likelihood(posterior, posterior.cohort),
        Prior.of(posterior.mixture, None),
    )
    theta = posterior.theta_draws[2, 7]
    expected = (
        float(likelihood(theta)) + stats.norm.logpdf((theta - prior.centre) / prior.spread).sum()
    )
    assert posterior.statistics["lp"][2, 7] == pytest.approx(
        expected + 6.5 * np.log(2 * np.pi), abs=1e-8
    )


def test_arviz_gets_named_dimensions_and_agrees_on_the_diagnostics(posterior):
    data = posterior.to_arviz()
    assert data.posterior["onset.shape"].dims == ("chain", "draw", "class")
    each = data.log_likelihood["subject_loglik"]
    assert each["subject"].values.tolist() == posterior.cohort.ids.tolist()
    assert not data.sample_stats["diverging"].any()
    ours = posterior.summary().loc["mean.x"]
    assert float(arviz.rhat(data)["mean.x"]) == pytest.approx(ours["r_hat"], abs=1e-4)
    assert float(arviz.ess(data)["mean.x"]) == pytest.approx(ours["ess_bulk"], rel=0.05)


@pytest.mark.parametrize("correlation", [-0.9, 0.0, 0.8])
def test_the_diagnostics_are_arvizs(correlation):
    noise = np.random.default_rng(0).standard_t(3, size=(4, 2000))
    draws = lfilter([1], [1, -correlation], noise)
    ours = diagnostics(draws[..., None])
    data = xarray.Dataset({"x": (("chain", "draw"), draws)})
    assert ours["r_hat"][0] == pytest.approx(float(arviz.rhat(data)["x"]), abs=1e-10)
    # The tails are those beyond 5% and 95%, which are not ArviZ's default from version 1.
    for kind, options in (("bulk", {}), ("tail", {"prob": (0.05, 0.95)})):
        expected = float(arviz.ess(data, method=kind, **options)["x"])
        assert ours[f"ess_{kind}"][0] == pytest.approx(expected, rel=0.02)


@pytest.mark.filterwarnings("ignore::jmjax.FitWarning")
@pytest.mark.parametrize("target", [0.7, 0.85, 0.95])
def test_the_acceptance_rate_is_near_the_one_asked_for(fit, target):
    posterior = jm.sample(fit.model, fit.cohort, init=fit, draws=200, target_accept=target)
    assert posterior.statistics["acceptance_rate"].mean() == pytest.approx(target, abs=0.04)
    assert not np.ptp(posterior.statistics["step_size"], axis=1).any()


def test_a_cohort_without_the_models_columns_is_not_its_data(posterior):
    cohort = posterior.cohort
    other = jm.Cohort(
        cohort.visits.drop(columns="x", errors="ignore"),
        cohort.subjects.drop(columns="x"),
        id="id",
        time="age",
        outcome=cohort.columns.outcome,
    )
    assert posterior.was_fitted_to(cohort)
    assert not posterior.was_fitted_to(other)
    with pytest.raises(jm.InputError, match="'x'"):
        posterior.extend(25, other)


def test_a_saved_run_extends_as_the_original_would(posterior, tmp_path):
    posterior.save(tmp_path / "run")
    loaded = jm.load(tmp_path / "run")
    longer = loaded.extend(30, posterior.cohort)
    original = posterior.extend(30)
    np.testing.assert_array_equal(longer.theta_draws[:, 500:], original.theta_draws[:, 500:])
    np.testing.assert_array_equal(original.theta_draws[:, :500], posterior.theta_draws)
    np.testing.assert_allclose(longer.draws, original.draws, rtol=1e-12, atol=1e-12)
    with pytest.raises(jm.DataError, match="not the cohort"):
        loaded.extend(30, CASE.draw(2))
    with pytest.raises(jm.ModelError, match="own covariates and priors"):
        loaded.extend(30, posterior.cohort, {"mean.x": distributions.Normal(0, 0.1)})


def test_chains_that_start_with_swapped_labels_are_aligned(fit):
    swapped = fit.mixture.relabelled(fit.theta, np.array([1, 0]))
    mixed = run(fit.mixture, fit.cohort, [fit.theta, swapped], draws=600)
    assert mixed.start_modes == (1, 2, 1, 2) and mixed.diagnostics["r_hat"].max() <= 1.01
    assert "rival modes, and agree" in str(mixed)
    assert mixed.summary()["estimate"]["mean.intercept[1]"] == pytest.approx(30, abs=1)


def test_disagreement_and_divergences_are_stated(posterior):
    statistics = posterior.statistics | {"diverging": np.ones((4, 500))}
    bad = replace(
        posterior,
        start_modes=(1, 2, 1, 2),
        diagnostics=posterior.diagnostics + 0.2,
        statistics=statistics,
    )
    printed = " ".join(str(bad).split())
    assert not bad.converged
    assert all(
        x in printed for x in ("DID NOT MIX", "did not mix between the modes", "target_accept")
    )


def test_an_interrupt_stops_the_chains_within_a_stretch(posterior, monkeypatch):
    """Ctrl-C reaches the main thread, which is waiting for the chains."""
    stretch, calls = chains._stretch, itertools.count(1)

    def interrupted(*arguments):
        if next(calls) == 3:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return stretch(*arguments)

    monkeypatch.setattr(chains, "_stretch", interrupted)
    threads = threading.active_count()
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            posterior.extend(100_000)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert next(calls) < 20 and threading.active_count() <= threads


def test_each_class_remembers_what_it_has_seen(posterior, fit):
    for ours, theirs in zip(posterior.sample.seen_by_class, fit.sample.seen_by_class, strict=True):
        assert ours.values["y"].low == pytest.approx(theirs.values["y"].low, abs=0.5)
        assert ours.values["y"].high == pytest.approx(theirs.values["y"].high, abs=0.5)
    assert len(posterior.sample.seen_by_class) == 2


def test_a_fit_of_other_covariates_is_only_a_start(fit):
    cohort = fit.cohort
    flipped = jm.Cohort(
        cohort.visits.drop(columns="x", errors="ignore"),
        cohort.subjects.assign(x=10 - 10 * cohort.subjects["x"]),
        id="id",
        time="age",
        outcome=cohort.columns.outcome,
    )
    other = jm.sample(CASE.model, flipped, init=fit, draws=500)
    assert other.summary()["estimate"]["mean.x"] == pytest.approx(
        -fit.params["mean.x"] / 10, abs=0.005
    )
    assert not np.allclose(other.mixture.space.matrix, fit.mixture.space.matrix)


def test_predictions_average_over_the_draws(posterior, fit):
    visits = fit.cohort.visits.merge(fit.cohort.subjects)[:40]
    ours, theirs = (
        predictions.risk(x, visits, 80, 5)[["risk", "lower", "upper"]] for x in (posterior, fit)
    )
    np.testing.assert_allclose(ours, theirs, atol=0.03)
    curve = predictions.score_curve(posterior, {"x": 0}, 75, by_class=True, draws=2000)
    intercepts = posterior.draws[["mean.intercept[1]", "mean.intercept[2]"]]
    np.testing.assert_allclose(curve["mean"], intercepts.mean())
    np.testing.assert_allclose(curve["upper"], intercepts.quantile(0.975))
    scored = jm.metrics.accuracy({"bayes": posterior, "ml": fit}, fit.cohort, 80, 5)
    assert scored.differences["estimate"].abs().max() < 0.01


def test_predictive_checks_before_and_after_the_data(posterior):
    after = jm.checks.predictive(posterior, replicates=40)
    before = jm.checks.predictive(
        jm.sample_prior(CASE.model, posterior.cohort, prior_scale=0.4), replicates=40
    )
    assert after["observed"].between(after["lower"], after["upper"]).mean() > 0.8
    assert ((before["upper"] - before["lower"]) > 2 * (after["upper"] - after["lower"])).all()


@pytest.mark.filterwarnings("ignore:The chains have not mixed")
def test_loo_ranks_across_families_and_refuses_other_data(tmp_path):
    cohort = CASE.draw(4, 128)
    options = {"draws": 200, "chains": 2, "warmup": 100, "prior_scale": 0.5}
    bend = jm.ChangePointModel("y", degree=2, random=[0], origin=75, unit=10)
    fits = {"bend": jm.fit(bend, cohort, starts=1), "classes": jm.fit(CASE.model, cohort)}
    runs = {name: jm.sample(x.model, cohort, init=x, **options) for name, x in fits.items()}
    table = jm.compare(runs)
    assert list(table.index) == ["classes", "bend"] and table["elpd_difference"]["bend"] > 0
    assert table["elpd_loo"]["classes"] == pytest.approx(-fits["classes"].aic / 2, abs=3)
    for name, each in runs.items():
        each.save(tmp_path / name)
    loaded = {name: jm.load(tmp_path / name) for name in runs}
    pd.testing.assert_frame_equal(jm.compare(loaded, cohort), table)
    pd.testing.assert_frame_equal(jm.compare(loaded | {"bend": runs["bend"]}), table)
    with pytest.raises(jm.DataError, match=r"jm.compare\(results, cohort\)"):
        jm.compare(loaded)
    with pytest.raises(jm.DataError, match="not the cohort that 'bend'"):
        jm.compare(loaded, CASE.draw(5, 128))
    other = replace(runs["bend"], sample=replace(runs["bend"].sample, digest="other"))
    with pytest.raises(jm.ModelError, match="same scores and events"):
        jm.compare({"a": runs["classes"], "b": other})
    changepoints = predictions.changepoints(runs["bend"], draws=50)
    assert changepoints["changepoint"].between(changepoints["lower"], changepoints["upper"]).all()


def test_the_likelihood_works_in_a_users_own_model(fit, float64):
    likelihood = jm.likelihood(fit, fit.cohort)

    def model():
        theta = numpyro.sample("theta", distributions.Normal(0, 3).expand([13]).to_event())
        numpyro.deterministic("effect", likelihood.unpack(theta)["mean.x"])
        numpyro.factor("data", likelihood(theta))

    density, trace = numpyro.infer.util.log_density(
        model, (), {}, {"theta": jax.numpy.array(fit.theta)}
    )
    assert float(density) == pytest.approx(fit.loglik + stats.norm(0, 3).logpdf(fit.theta).sum())
    assert float(trace["effect"]["value"]) == pytest.approx(fit.params["mean.x"])


def test_without_the_extra_it_says_what_to_install(fit, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(jm.ModelError, match=r"\[bayes\]"):
        jm.sample(CASE.model, fit.cohort)


def test_bad_priors_are_named(fit):
    with pytest.raises(jm.ModelError, match=r"Did you mean 'mean\.x'"):
        jm.sample(CASE.model, fit.cohort, priors={"mean.X": distributions.Normal()})
    with pytest.raises(jm.ModelError, match="NumPyro distribution"):
        jm.sample(CASE.model, fit.cohort, init=fit, priors={"mean.x": 3})
    with pytest.raises(jm.ModelError, match=r"residual\.sd, Uniform\(-2, -1\), allows no value"):
        jm.sample(CASE.model, fit.cohort, priors={"residual.sd": distributions.Uniform(-2, -1)})
