"""A user's own link and baseline: against the dense likelihood, closed forms and known truths."""

import functools
import inspect
from dataclasses import dataclass, replace
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, stats

import jmjax as jm
from benchmarks.scenarios import UNLINKED, Scenario, T, by_class, changepoint, classes
from tests import dense
from tests.models.examples import cohort
from tests.models.test_derivatives import assert_close, differences
from tests.own_parts import Asinh, Gompertz

pytestmark = pytest.mark.filterwarnings("ignore::jmjax.FitWarning")
LINK = {"link.width": 2.0, "link.location": 0.8, "link.scale": 0.3}
CASES = {
    "classes": Scenario(
        classes({"y": Asinh()}, hazards={"onset": Gompertz("x", classes="proportional")}),
        {"membership.intercept[1]": 0.4}
        | {"mean.intercept[2]": -3.0, "mean.x": 1.0, "random.var(intercept)": 1.5}
        | by_class(f"mean.{T}", [-0.5, -2.5])
        | {"onset.rate": 2e-5, "onset.slope": 0.1, "onset.class[1]": -1.2, "onset.x": -0.5}
        | LINK,
        subjects=600,
    ),
    "change point": Scenario(
        changepoint(link=Asinh(), hazards={"death": Gompertz("x")}),
        UNLINKED | LINK | {"death.rate": 1e-5, "death.slope": 0.1, "death.x": 0.4},
        subjects=600,
    ),
}
each_case = pytest.mark.parametrize("name", CASES)


@functools.cache
def fitted(name):
    return jm.fit(CASES[name].model, CASES[name].draw(1), starts=2)


@functools.cache
def at_truth(name):
    return jm.fit(CASES[name].model, fitted(name).cohort, fixed=CASES[name].truth)


@pytest.mark.parametrize("part", [Asinh, Gompertz])
def test_the_manual_shows_them_whole(part):
    source = inspect.getsource(part)
    assert source in (Path(__file__).parents[1] / "docs" / "extending.md").read_text()
    assert source.count("\n") < 40


@each_case
def test_a_fit_finds_the_truth_that_was_simulated(name):
    fit, truth = fitted(name), CASES[name].truth
    assert fit.converged
    gain = 2 * (fit.loglik - at_truth(name).loglik)
    assert 0 < gain < stats.chi2.ppf(0.999, len(truth))


@each_case
def test_the_likelihood_is_the_dense_one(name):
    fit = at_truth(name)
    few = fit.cohort.subset(fit.cohort.ids <= 25)
    few.visits[T] = (few.visits["age"] - 75) / 10  # the dense version reads columns alone
    slow = dense.log_likelihood(fit.model, few, CASES[name].truth)
    np.testing.assert_allclose(jm.likelihood(fit, few).values(fit.theta), slow, rtol=0, atol=1e-4)


def test_derivatives_with_every_transition_and_two_markers():
    hazards = {
        "onset": Gompertz("x"),
        "death": Gompertz(classes="common"),
        "death_after_onset": ByQuadrature(classes="proportional", semi_markov=True),
    }
    markers = {"A": Asinh(), "B": jm.links.Identity()}
    model = jm.LatentClassModel(markers, classes=2, by_class="t", hazards=hazards)
    f = jm.likelihood(model, cohort("illness-death"))
    theta = 0.2 * np.random.default_rng(1).normal(size=len(f.names))
    at = f.derivatives(theta)
    slopes = differences(lambda x: f.values(x).sum(), theta)
    curvatures = differences(lambda x: f.derivatives(x).gradient, theta)
    assert_close(at.gradient, at.hessian, slopes, curvatures, 1e-6)


class ByQuadrature(jm.hazards.Parametric):
    """Weibull, with no integral given."""

    def shapes(self, facts):
        return [jm.Parameter("shape", 1.0, positive=True)]

    def log_curve(self, shapes, time):
        return (shapes["shape"] - 1) * jnp.log(time)


@pytest.mark.parametrize(("shape", "scale"), [(0.6, 20.0), (12.0, 90.0)])
def test_an_integral_left_out_is_supplied(shape, scale):
    def loglik(hazard, **values):
        fixed = {f"onset.{name}": value for name, value in values.items()}
        model = jm.LatentClassModel(hazards={"onset": hazard})
        return jm.fit(model, cohort("onset", since_entry=shape < 1), fixed=fixed).loglik

    expected = loglik(jm.hazards.Weibull(), shape=shape, scale=scale)
    found = loglik(ByQuadrature(), shape=shape, rate=shape / scale**shape)
    assert found == pytest.approx(expected, abs=1e-5)


def mean_score(mean, variance):
    """``E[width sinh(location + scale latent)]``, for a normal latent value."""
    width, location, scale = LINK.values()
    return width * np.sinh(location + scale * mean) * np.exp(scale**2 * variance / 2)


def test_mean_scores_by_class_are_the_closed_form():
    ages = np.array([70.0, 80, 90])
    table = jm.predictions.score_curve(at_truth("classes"), {"x": [1]}, ages, by_class=True)
    means = np.array([1.0, -2.0]) + np.outer((ages - 75) / 10, [-0.5, -2.5])
    np.testing.assert_allclose(table["mean"], mean_score(means.ravel(), 2.5), rtol=1e-8)


def test_mean_scores_given_the_change_point_are_the_closed_form():
    ages = np.array([70.0, 80, 90])
    table = jm.predictions.score_curve(at_truth("change point"), {"x": [1]}, ages, changepoint=[82])
    means = -0.6 * (ages - 75) / 10 - 0.05 * (ages - 82).clip(0) ** 2
    np.testing.assert_allclose(table["mean"], mean_score(means, 2.3), rtol=1e-8)


def test_incidence_and_hazard_are_the_closed_form():
    table = jm.predictions.incidence(at_truth("classes"), {"x": [1]}, [90], 70, by_class=True)
    accrued = integrate.quad(lambda age: 2e-5 * np.exp(0.1 * age - 0.5), 70, 90)[0]
    np.testing.assert_allclose(table["incidence"], -np.expm1(-accrued * np.exp([-1.2, 0])))
    table = jm.predictions.hazard(at_truth("change point"), {"x": [1]}, [85], "death")
    assert table["hazard"].item() == pytest.approx(1e-5 * np.exp(8.5 + 0.4))


def test_simulated_scores_and_events_follow_the_formulas():
    case = CASES["classes"]
    drawn = case.draw(2, 20_000, schedule=[0, 10], dropout=0)
    first = drawn.visits.groupby("id").first().join(drawn.subjects.set_index("id"))
    is_second = first["true_class"] == 2
    mean = first["x"] - 3 * is_second + (first["age"] - 75) / 10 * np.where(is_second, -2.5, -0.5)
    latent = (np.arcsinh(first["y"] / 2) - 0.8) / 0.3
    assert stats.kstest((latent - mean) / np.sqrt(2.5), "norm").pvalue > 0.001
    ratio = np.exp(-0.5 * first["x"] - 1.2 * ~is_second)
    expected = (2e-4 * ratio * (np.exp(0.1 * first["end"]) - np.exp(0.1 * first["entry"]))).sum()
    assert abs(first["status"].sum() - expected) < 3.5 * np.sqrt(expected)


@each_case
def test_a_posterior_agrees_with_the_fit(name):
    fit = fitted(name)
    posterior = jm.sample(fit.model, fit.cohort, init=fit, draws=50, warmup=50, chains=1)
    own = [x for x in fit.params.index if x.endswith((".slope", ".width"))]
    gaps = abs(posterior.params - fit.params) / np.sqrt(np.diag(fit.vcov))
    assert gaps[own].max() < 1.5
    few = fit.cohort.subset((fit.cohort.ids <= 40) & (fit.cohort.subjects["end"] > 80))
    sampled, estimated = (jm.predictions.risk(x, few, 80, 5)["risk"] for x in (posterior, fit))
    np.testing.assert_allclose(sampled, estimated, atol=0.05)


@each_case
def test_the_report_has_every_figure_and_saving_says_why_not(name, tmp_path):
    jm.write_report(fitted(name), tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert page.count("<img") >= 5 and "could not" not in page
    with pytest.raises(jm.FileError, match="Asinh, which is not one of jmjax's own"):
        fitted(name).save(tmp_path / "fit")
    assert not list(tmp_path.glob("fit*"))


class Power(jm.links.Parametric):
    """An ordinary class with a setting, which compiled code must tell from another's."""

    def __init__(self, power):
        self.power = power

    def stated_bounds(self):
        return 0.0, np.inf

    def curve(self, shapes, score):
        return (score + 1) ** self.power


@dataclass(frozen=True)
class PowerRecord(jm.links.Parametric):
    power: float = 1.0

    def stated_bounds(self):
        return 0.0, np.inf

    def curve(self, shapes, score):
        return (score + 1) ** self.power


@pytest.mark.parametrize("kind", [Power, PowerRecord])
def test_links_that_differ_in_a_setting_share_no_code(kind):
    given = cohort(None)
    for power in (0.5, 2.0):
        fit = jm.fit(jm.LatentClassModel({"A": kind(power)}, common="t"), given)
        scores = given.visits["A"] + 1
        powered = jm.Cohort(given.visits.assign(A=scores**power), id="id", time="age")
        plain = jm.fit(replace(fit.model, markers={"A": jm.links.Linear()}), powered)
        log_slopes = np.log(power * scores ** (power - 1)).sum()
        assert fit.loglik == pytest.approx(plain.loglik + log_slopes, abs=1e-4)


class Falling(jm.links.Parametric):
    def curve(self, shapes, score):
        return -score


class Logarithm(jm.links.Parametric):
    def curve(self, shapes, score):
        return jnp.log(score - 10)


class Unbounded(jm.links.Parametric):
    def curve(self, shapes, score):
        return jnp.log(score + 1)


class Logit(jm.links.Parametric):
    bottom = -1

    def __init__(self, top):
        self.top = top

    def stated_bounds(self):
        return self.bottom, self.top

    def curve(self, shapes, score):
        return jnp.log((score - self.bottom) / (self.top - score))


def test_a_part_keeps_the_settings_that_it_was_made_with(monkeypatch):
    link = Logit(41)
    with pytest.raises(AttributeError, match="make another"):
        link.top = 50
    monkeypatch.setattr(Logit, "bottom", -5)
    assert repr(link) == "Logit(top=41, bottom=-1)"
    assert link != Logit(41) and Logit(41) == Logit(41)


def test_a_link_that_levels_off_gives_no_mean_and_no_cohort():
    class Reciprocal(Power):
        def curve(self, shapes, score):
            return -1 / (score + 1)

    fit = jm.fit(jm.LatentClassModel({"A": Reciprocal(-1)}, common="t"), cohort(None))
    with pytest.warns(jm.FitWarning, match="levels off"):
        table = jm.predictions.score_curve(fit, {"t": [0]}, [75])
    assert table[["mean", "lower", "upper"]].isna().all(axis=None)
    with pytest.raises(jm.ModelError, match="levels off"):
        jm.simulate(fit)


def test_shapes_see_only_the_real_facts():
    class FromFacts(ByQuadrature):
        def shapes(self, facts):
            return [jm.Parameter("shape", jnp.log(facts["centre"]), positive=True)]

    own, weibull = (
        jm.fit(jm.LatentClassModel(hazards={"onset": hazard}), cohort("onset"))
        for hazard in (FromFacts(), jm.hazards.Weibull())
    )
    assert own.loglik == pytest.approx(weibull.loglik, abs=1e-4)


class WrongIntegral(Gompertz):
    def integral(self, shapes, time):
        return jnp.expm1(shapes["slope"] * time)


class RightOnlyAtTheStart(ByQuadrature):
    def integral(self, shapes, time):
        return time ** shapes["shape"]


class InNumpy(Gompertz):
    def log_curve(self, shapes, time):
        return np.sqrt(shapes["slope"] * time)


@pytest.mark.parametrize(
    ("link", "hazard", "message"),
    [
        (Falling(), Gompertz(), "must be finite and increasing"),
        (Logarithm(), Gompertz(), "must be finite and increasing"),
        (Unbounded(), Gompertz(), "Give its range in `stated_bounds`"),
        (Asinh(), WrongIntegral(), "is not the integral of"),
        (Asinh(), RightOnlyAtTheStart(), "is not the integral of"),
        (Logit(30), Gompertz(), "outside its link's range of -1 to 30"),
        (
            Logit(40),
            Gompertz(),
            "a bound of its link at which the curve or its slope is not finite",
        ),
        (Asinh(), InNumpy(), "jax.numpy"),
    ],
)
def test_a_mistake_in_a_part_is_named(link, hazard, message):
    model = jm.LatentClassModel({"A": link}, hazards={"onset": hazard})
    with pytest.raises(jm.InputError, match=message):
        jm.fit(model, cohort("onset"))
