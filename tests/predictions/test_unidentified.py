"""What the data do not identify is never given narrow limits."""

import functools
import warnings

import numpy as np
import pytest
from pytest import approx

import jmjax as jm
from jmjax import predictions
from jmjax.predictions.intervals import limits_of_draws
from tests import cohorts
from tests.cohorts import PATIENT

pytestmark = pytest.mark.filterwarnings("ignore::jmjax.FitWarning")
TABLE = cohorts.visits()


@functools.cache
def group_with_no_events():
    table = TABLE.assign(x=((TABLE["event"] == 0) & (TABLE["id"] % 20 == 0)) * 1)
    return jm.fit(cohorts.model(), cohorts.cohort(table))


@pytest.mark.parametrize("intervals", ["delta", "draws"])
@pytest.mark.parametrize("is_loaded", [False, True])
def test_a_group_with_no_events_has_blank_limits_and_the_others_keep_theirs(
    intervals, is_loaded, tmp_path
):
    fit = group_with_no_events()
    if is_loaded:
        fit.save(tmp_path / "fit")
        fit = jm.load(tmp_path / "fit")
    others = jm.fit(
        cohorts.model(common="1", hazards={"onset": jm.hazards.Weibull()}),
        (cohort := group_with_no_events().cohort).subset(cohort.subjects["x"] == 0),
    )
    for function in (predictions.incidence, predictions.hazard, predictions.healthy_years):
        with pytest.warns(jm.FitWarning, match=r"blank.*onset\.x"):
            table = function(fit, {"x": [0, 1]}, 5, intervals=intervals)
        expected = function(others, None, 5)[["lower", "upper"]].to_numpy()[0]
        assert table[["lower", "upper"]].to_numpy()[0] == approx(expected, rel=0.03)
        assert table[["lower", "upper"]].iloc[1].isna().all()
    assert predictions.score_curve(fit, {"x": 1}, 4)["upper"].notna().all()
    assert predictions.survival(fit, {"x": 1}, 0)[["lower", "upper"]].eq(1).all(axis=None)


def test_a_class_with_no_events_leaves_room_for_some():
    """The risk has no slope in that class's hazard, since the hazard is nil."""
    table = TABLE.assign(event=TABLE["event"] * TABLE["fast"], y=TABLE["y"] - 5 * TABLE["fast"])
    hazards = {"onset": jm.hazards.Weibull(classes="proportional")}
    fit = jm.fit(cohorts.model(classes=2, hazards=hazards), cohorts.cohort(table), starts=3)
    assert fit.unidentified == ["onset.class[1]"]
    risk = predictions.risk(fit, PATIENT.assign(y=[24, 23, 22.5]), 4, 5)
    # With no events in n subjects followed about that long, 1.92 / n is the limit.
    limit = 1.92 / table.query("fast == 0")["id"].nunique()
    assert risk["risk"].item() < limit / 20
    assert risk["upper"].item() == approx(limit, rel=0.5)


@pytest.mark.parametrize("level", [0.8, 0.95])
def test_a_stretch_with_no_events_has_the_likelihood_limit(level):
    table = TABLE.assign(event=TABLE["event"] * ~TABLE["end"].between(5, 5.5))
    hazards = {"onset": jm.hazards.Piecewise(knots=[0, 5, 5.5, 12])}
    fit = jm.fit(jm.LatentClassModel(hazards=hazards), cohorts.cohort(table))
    exposure = (fit.cohort.events.end.clip(5, 5.5) - 5).sum()
    rate = predictions.hazard(fit, None, 5.2, level=level)
    quantile = {0.8: 1.28155, 0.95: 1.95996}[level]
    assert rate["hazard"].item() < 1e-8
    assert rate["upper"].item() == approx(quantile**2 / 2 / exposure, rel=0.01)


def test_one_visit_each_identifies_only_the_sum_of_the_variances():
    model = jm.LatentClassModel("y", common="x")
    fit = jm.fit(model, cohorts.cohort(TABLE.query("t == 0")))
    assert set(fit.unidentified) == {"random.var(intercept)", "residual.sd"}
    assert "at 0" not in str(fit)
    assert predictions.random_effects(fit)["upper"].isna().all()
    mean = predictions.score_curve(fit, {"x": 0}, 0)
    limits = fit.summary().loc["mean.intercept", ["lower", "upper"]]
    assert mean[["lower", "upper"]].to_numpy()[0] == approx(limits.to_numpy(), abs=1e-3)


def test_failed_draws_widen_the_limits_and_then_blank_them():
    draws = np.tile(np.linspace(0, 1, 1001)[:, None], 3)
    draws[495:505, 1], draws[450:550, 2] = np.nan, np.nan
    lower, upper = limits_of_draws(draws, level=0.95)
    np.testing.assert_allclose(lower, [0.025, 0.015, np.nan])
    np.testing.assert_allclose(upper, [0.975, 0.985, np.nan])


def test_a_fit_that_runs_away_names_the_parameter():
    cohort = group_with_no_events().cohort
    fit = jm.fit(cohorts.model(), cohort, starts=1, method="marquardt", max_iterations=9)
    assert not fit.converged and "least settled: onset.x" in fit.failure


@pytest.mark.parametrize("seed", range(3))
def test_a_flat_beta_link_leaks_no_numpy_warning(seed):
    table = cohorts.visits(150, seed)
    model = cohorts.model({"y": jm.links.Beta(-3000, 3000)}, hazards=None)
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        assert "link.a" in str(jm.fit(model, cohorts.cohort(table), starts=1))
