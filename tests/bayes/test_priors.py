from dataclasses import replace

import numpy as np
import pytest
from numpyro import distributions
from numpyro.distributions import constraints
from scipy import stats

import jmjax as jm
from jmjax.bayes.runs import run

pytestmark = pytest.mark.filterwarnings("ignore::jmjax.FitWarning")


def flat(support):
    return distributions.ImproperUniform(support, (), ())


def test_a_named_prior_is_that_parameters_marginal_with_its_jacobian(fit, reweighted):
    """With almost no data, the sampler must return the prior, as must direct draws from it."""
    pairs = {
        "onset.scale": (distributions.LogNormal(4.5, 0.05), stats.lognorm(0.05, scale=np.exp(4.5))),
        "random.var(intercept)": (distributions.Gamma(3, 1), stats.gamma(3)),
        "residual.sd": (distributions.Uniform(1, 3), stats.uniform(1, 2)),
        "onset.shape": (distributions.InverseGamma(20, 200), stats.invgamma(20, scale=200)),
        "onset.x": (distributions.TruncatedNormal(0, 1, high=0.5), stats.truncnorm(-np.inf, 0.5)),
        "mean.x": (distributions.HalfNormal(2), stats.halfnorm(scale=2)),
    }
    priors = {name: ours for name, (ours, _) in pairs.items()}
    one_class = replace(fit.model, classes=1)
    direct = jm.sample_prior(one_class, fit.cohort, priors, 500, prior_scale=0.2)
    faint = reweighted(counts=1e-12)
    sampled = run(direct.mixture, faint, [direct.theta_draws[0, 0]], priors, prior_scale=0.2)
    for name, (_, exact) in pairs.items():
        for draws in (direct.draws[name], sampled.draws[name][::8]):
            assert stats.kstest(draws, exact.cdf).pvalue > 0.01, name
    assert sampled.converged
    assert "random.var(intercept) ~ Gamma(3, 1)" in str(sampled)
    assert "onset.x ~ Normal(0, 1) from -inf to 0.5" in str(sampled)


def test_vague_priors_are_drawn_from_in_full(fit):
    priors = {"mean.x": distributions.Normal(0, 1000), "residual.sd": distributions.HalfCauchy(5)}
    prior = jm.sample_prior(fit.model, fit.cohort, priors)
    assert stats.kstest(prior.draws["mean.x"], stats.norm(0, 1000).cdf).pvalue > 0.01
    assert stats.kstest(prior.draws["residual.sd"], stats.halfcauchy(0, 5).cdf).pvalue > 0.01
    assert prior.priors["upper"]["mean.x"] == pytest.approx(1960, rel=0.1)


def test_flat_priors_give_the_likelihood_cut_to_their_range(fit, tmp_path):
    estimate, se = fit.summary().loc["onset.x", ["estimate", "se"]]
    priors = {
        "mean.x": flat(constraints.real),
        "residual.sd": flat(constraints.positive),
        "onset.x": flat(constraints.interval(estimate + se, 5.0)),
    }
    posterior = jm.sample(fit.model, fit.cohort, init=fit, priors=priors, draws=500)
    assert posterior.converged
    cut = stats.truncnorm(1, np.inf, estimate, se)
    assert stats.kstest(posterior.draws["onset.x"][::4], cut.cdf).pvalue > 0.01
    free = ["mean.x", "residual.sd"]
    np.testing.assert_allclose(posterior.summary()["se"][free], fit.summary()["se"][free], rtol=0.1)

    assert posterior.priors["prior"]["residual.sd"] == "ImproperUniform(0, inf)"
    assert posterior.priors["median"][free].isna().all()
    assert posterior.priors["median"]["onset.x"] == pytest.approx((estimate + se + 5) / 2, abs=0.2)

    posterior.save(tmp_path / "run")
    longer = jm.load(tmp_path / "run").extend(25, fit.cohort, priors)
    original = posterior.extend(25)
    np.testing.assert_array_equal(longer.theta_draws[:, 500:], original.theta_draws[:, 500:])
    # A file holds natural draws, so the earlier thetas come back only up to rounding.
    np.testing.assert_allclose(longer.draws, original.draws, rtol=1e-12, atol=1e-12)
    with pytest.raises(jm.ModelError, match="ImproperUniform"):
        jm.load(tmp_path / "run").extend(25, fit.cohort)
    with pytest.raises(jm.ModelError, match=r"prior of mean\.x, residual\.sd, onset\.x is flat"):
        jm.sample_prior(fit.model, fit.cohort, priors)
