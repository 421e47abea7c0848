"""Likelihoods, derivatives and predictions of the examples, against dense calculations.

Each kind of call compiles afresh for each model, so most run on only some of them.
"""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import jmjax as jm
from jmjax import predictions
from tests import dense
from tests.predictions.slow import visit
from tests.scores.examples import (
    AUTOREGRESSIVE,
    BROWNIAN,
    CURE,
    EXAMPLES,
    FIVE,
    IDS,
    KNOT,
    MIXED,
    ROUNDED,
    fitted,
)
from tests.scores.slow import Subject

PROFILE = {"x": 1, "z": 0.4}
VARYING = {"t": lambda age: (age - 75) / 10}
FEW = [0, 4, 9]
# The quadratures are built for 0.01 in a whole cohort's log-likelihood.
TOLERANCE = dict.fromkeys(EXAMPLES, 1e-4) | dict.fromkeys([CURE, ROUNDED, BROWNIAN], 5e-4)
TOLERANCE[AUTOREGRESSIVE] = 1e-5


def models(*names):
    return pytest.mark.parametrize("name", names or EXAMPLES)


def close(expected, name):
    return approx(np.ravel(expected), rel=TOLERANCE[name], abs=TOLERANCE[name])


def few(fit):
    return fit.cohort.subset(np.isin(fit.cohort.ids, FEW))


def visits_of(fit):
    return few(fit).visits.merge(fit.cohort.subjects[["id", "x", "z"]], on="id")


def degenerate(params):
    """The parameters with no random effects, and with perfectly correlated ones."""

    def product_of_sds(name):
        pair = name.removeprefix("random.cov(").removesuffix(")").split(",")
        return np.prod([params.get(f"random.var({x})", 1.0) for x in pair]) ** 0.5

    spreads = ("random.var", "random.cov", "marker.sd", "serial.sd")
    return [
        params | {x: 0.0 for x in params if x.startswith(spreads)},
        params | {x: product_of_sds(x) for x in params if x.startswith("random.cov")},
    ]


@models()
def test_likelihood(name):
    fit, (model, cohort, _) = fitted(name), EXAMPLES[name]
    ours = jm.likelihood(fit, cohort).values(fit.theta)
    assert fit.loglik == approx(ours.sum(), abs=1e-9)
    slow = dense.log_likelihood(model, cohort, fit.params, IDS)
    assert ours[IDS] == approx(slow, abs=TOLERANCE[name])


@models(MIXED, KNOT, FIVE, AUTOREGRESSIVE)
def test_likelihood_where_the_covariance_is_singular(name):
    model, cohort, _ = EXAMPLES[name]
    f = jm.likelihood(model, cohort)
    for params in degenerate(EXAMPLES[name].params()):
        slow = dense.log_likelihood(model, cohort, params, FEW)
        assert f.values(f.pack(params))[FEW] == approx(slow, abs=TOLERANCE[name])


@models()
def test_parameters_survive_packing_and_saving(name, tmp_path):
    fit, params = fitted(name), EXAMPLES[name].params()
    f = jm.likelihood(fit, fit.cohort)
    assert {x: float(y) for x, y in f.unpack(f.pack(params)).items()} == approx(params, rel=1e-8)
    fit.save(tmp_path / "fit.jmjax")
    loaded = jm.load(tmp_path / "fit.jmjax")
    assert loaded.model == fit.model and dict(loaded.params) == approx(params, rel=1e-8)
    again = jm.likelihood(loaded, fit.cohort).values(loaded.theta)
    assert again == approx(f.values(fit.theta), abs=1e-8)


@pytest.mark.parametrize(("name", "tolerance"), [(KNOT, 1e-4), (BROWNIAN, 1e-3)])
def test_derivatives_agree_with_differences(name, tolerance):
    # The nodes stand still under `derivatives` and move under differences, hence the finer rules.
    model, cohort, _ = EXAMPLES[name]
    finer = {KNOT: {"effect_level": 2}, BROWNIAN: {"refinement": 1}}[name]
    f = jm.Likelihood(jm.likelihood(model, cohort).mixture.changed(**finer), cohort)
    usual, random = EXAMPLES[name].params(), np.random.default_rng(0)
    for theta in map(f.pack, [usual, *degenerate(usual)]):
        at = f.derivatives(theta)
        size = np.sqrt(abs(np.diag(at.hessian)).clip(1))
        way = random.choice([-1, 1], len(theta)) / size
        ahead, behind = (f.derivatives(theta + step * way) for step in (1e-5, -1e-5))
        assert at.gradient @ way == approx((ahead.value - behind.value) / 2e-5, abs=tolerance)
        change = (ahead.gradient - behind.gradient) / 2e-5
        assert at.hessian @ way / size == approx(change / size, abs=tolerance)


def slow_values(table, subject, weights):
    """What a table of means or of levels should hold, for one subject or profile."""
    table = table.assign(marker=table.get("marker", next(iter(subject.model.links))))
    for (time, marker), own in table.groupby(["time", "marker"], sort=False):
        target = visit(subject.columns, time, marker)
        each = subject.chances(target, own["level"]) if "level" in own else subject.score(target)
        yield from np.ravel(np.average(each, 0, weights))


@pytest.mark.parametrize(
    ("name", "by_level"),
    [(MIXED, False), (MIXED, True), (CURE, False), (AUTOREGRESSIVE, False)],
)
def test_score_curves(name, by_level):
    fit = fitted(name)
    subject = Subject(fit, PROFILE)
    table = predictions.score_curve(
        fit, PROFILE | VARYING, [72, 97], by_level=by_level, intervals=None
    )
    expected = list(slow_values(table, subject, subject.weights))
    assert table["probability" if by_level else "mean"].to_numpy() == close(expected, name)
    if name == MIXED and by_level:
        levels = table.query("time == 72").groupby("marker")["level"].agg(list)
        assert dict(levels) == {"H": [0, 1, 4, 9], "D": [12, 24]}


@pytest.mark.parametrize(("name", "by_level"), [(KNOT, True), (AUTOREGRESSIVE, False)])
def test_forecasts_among_others_and_alone(name, by_level):
    fit, column = fitted(name), "probability" if by_level else "mean"

    def ours(visits):
        return predictions.forecast(
            fit, visits, [74, 82.5, 97], 82, by_level=by_level, intervals=None
        )

    table = ours(visits_of(fit))
    for id in FEW:
        subject, own = Subject.of(fit, id, 82), table[table["id"] == id]
        expected = list(slow_values(own, subject, subject.weights * subject.healthy(82.0)[:, 0]))
        assert own[column].to_numpy() == close(expected, name)
    alone = ours(visits_of(fit).query("id == 0"))
    assert alone[column].to_numpy() == approx(table.query("id == 0")[column].to_numpy(), abs=1e-9)


@models(KNOT)
def test_risks_and_random_effects(name):
    fit = fitted(name)
    table = predictions.risk(fit, visits_of(fit), 82, 5, intervals=None)
    expected = [Subject.of(fit, id, 82).risk(82, 87) for id in FEW]
    assert table["risk"].to_numpy() == close(expected, name)
    table = predictions.random_effects(fit, few(fit), intervals=None)
    expected = [x.shares() @ x.random_effects() for x in (Subject.of(fit, id) for id in (0, 9))]
    assert table.query("id != 4")["estimate"].to_numpy() == close(expected, name)


@models(AUTOREGRESSIVE)
def test_fitted_values_and_residuals_with_serial_correlation(name):
    fit, expected = fitted(name), []
    for subject in (Subject.of(fit, id) for id in (0, 9)):
        shares = subject.shares()
        for row in subject.rows:
            latent = shares @ subject.expected(row, lambda x: x)
            error = subject.psi(row) - dense.direction(fit.model, row["_marker"]) * latent
            expected.append([shares @ subject.score(row), error / subject.noise(row)])
    table = predictions.residuals(fit, few(fit), intervals=None)
    assert table[["fitted", "residual"]].to_numpy().ravel() == close(expected, name)


@pytest.mark.parametrize("serial", ["brownian", "autoregressive"])
def test_simulated_scores_have_the_models_covariance(serial):
    n, times = 20_000, np.array([0, 0.5, 2, 6])
    model = jm.LatentClassModel({"y": jm.links.Identity()}, serial=serial)
    params = {"mean.intercept": 3, "random.var(intercept)": 0.5, "residual.sd": 0.6, "serial.sd": 2}
    if serial == "brownian":  # from the cohort's earliest visit, which is not the subject's own
        own = 1 + np.minimum.outer(times, times)
    else:
        params["serial.rate"], own = 0.4, np.exp(-0.4 * abs(times[:, None] - times))
    subjects = pd.DataFrame({"entry": np.r_[70, np.full(n, 71.0)]})
    scores = jm.simulate(model, subjects, params=params, schedule=times).visits["y"].to_numpy()
    expected = 0.5 + 4 * own + 0.36 * np.eye(4)
    se = np.sqrt((np.outer(np.diag(expected), np.diag(expected)) + expected**2) / n)
    assert abs((np.cov(scores.reshape(-1, 4)[1:].T) - expected) / se).max() < 3.5
