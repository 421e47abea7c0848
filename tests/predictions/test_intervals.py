"""Delta-method limits against finite differences, and against draws."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx
from scipy.special import expit, logit, ndtri

from jmjax import predictions
from jmjax.errors import FitWarning, ModelError
from tests.predictions import slow, small

PROFILE = {"x": 1, "z": 0.4, "first": 0}
LOGIT, LOG, PLAIN = (logit, expit), (np.log, np.exp), (np.positive, np.positive)
OUT_OF_40 = (lambda x: logit(x / 40), lambda x: 40 * expit(x))


def with_covariance(name):
    """An example's fit, with a made-up covariance of rank 3."""
    fit = slow.fitted(name)
    root = 0.03 * np.random.default_rng(0).normal(size=(len(fit.theta), 3))
    return replace(fit, theta_covariance=root @ root.T)


def cure():
    return with_covariance(slow.CURE)


def stick():
    return with_covariance(slow.STICK)


def risk(fit, **options):
    return predictions.risk(fit, fit.cohort.subset(fit.cohort.ids < 12), 79, 5, **options)


def curve(fit, **options):
    return predictions.score_curve(fit, PROFILE, [72, 84], onset=86, **options)


def hazard(fit, **options):
    return predictions.hazard(fit, PROFILE, [72, 84], **options)


def class_hazards(fit, **options):
    return hazard(fit, by_class=True, **options)


def decline(fit, **options):
    return predictions.decline_probability(
        fit, fit.cohort.subset(fit.cohort.ids < 4), 78, **options
    )


def forecast(fit, **options):
    return predictions.forecast(fit, fit.cohort.subset(fit.cohort.ids < 4), [85, 90], **options)


def medians(fit, **options):
    return predictions.medians(fit, PROFILE, **options)


def estimates(table):
    return table.iloc[:, table.columns.get_loc("lower") - 1].to_numpy()


@pytest.mark.parametrize(
    ("source", "predict", "scale"),
    [
        (small.fit, risk, LOGIT),
        (small.fit, curve, OUT_OF_40),
        (small.fit, class_hazards, LOG),
        (cure, risk, LOGIT),
        (cure, curve, OUT_OF_40),
        (cure, hazard, LOG),
        (stick, risk, LOGIT),
        (stick, decline, LOGIT),
        (stick, forecast, PLAIN),
        (stick, medians, LOG),
    ],
)
def test_delta_limits_agree_with_finite_differences(source, predict, scale):
    fit, (forth, back), step = source(), scale, 1e-3

    def moved(shift):
        return forth(estimates(predict(replace(fit, theta=fit.theta + shift), intervals=None)))

    variances, directions = np.linalg.eigh(fit.theta_covariance)
    shifts = (directions * np.sqrt(variances.clip(0))).T[variances > 1e-12] * step
    se = np.linalg.norm([moved(x) - moved(-x) for x in shifts], axis=0) / (2 * step)
    table = predict(fit, level=0.9)
    assert estimates(table) == approx(back(moved(0)), rel=1e-9)
    assert forth(table["upper"].to_numpy()) - moved(0) == approx(ndtri(0.95) * se, rel=5e-3)
    assert moved(0) - forth(table["lower"].to_numpy()) == approx(ndtri(0.95) * se, rel=5e-3)


@pytest.mark.parametrize("predict", [risk, curve])
def test_draws_give_about_the_delta_limits(predict):
    # The two agree as the sample grows, so this is the precision of 25 times the subjects.
    fit = replace(small.fit(), theta_covariance=small.fit().theta_covariance / 25)
    delta, drawn = predict(fit), predict(fit, intervals="draws", draws=1000)
    assert estimates(drawn) == approx(estimates(delta))
    for limit in ("lower", "upper"):
        assert (abs(drawn[limit] - delta[limit]) < 0.1 * (delta["upper"] - delta["lower"])).all()
    assert drawn.equals(predict(fit, intervals="draws", draws=1000))


def test_healthy_years_cannot_exceed_the_time_that_passed():
    fit = replace(small.fit(), theta_covariance=400 * small.fit().theta_covariance)
    table = predictions.healthy_years(fit, PROFILE, [70, 70.5, 90], 70)
    assert (table["lower"] >= 0).all() and (table["upper"] <= table["time"] - 70).all()
    assert (table["upper"] > table["lower"]).tolist() == [False, True, True]


@pytest.mark.parametrize("method", ["delta", "draws", None])
def test_a_fit_that_did_not_converge_warns_and_has_no_limits(method):
    fit = small.fit()
    fit = replace(fit, failure="it stalled", theta_covariance=np.nan * fit.theta_covariance)
    with pytest.warns(FitWarning, match="did not converge"):
        table = risk(fit, intervals=method)
    assert table["risk"].notna().all() and table[["lower", "upper"]].isna().all(axis=None)


@pytest.mark.parametrize(
    "options", [{"interval": None}, {"intervals": "exact"}, {"level": 95}, {"draws": 10.5}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(ModelError, match=next(iter(options))):
        risk(small.fit(), **options)
