"""One marker with a random intercept: its default link, its levels, and all that follows a fit."""

import dataclasses
import functools

import jax
import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import jmjax as jm
from jmjax import predictions
from jmjax.links import Beta, Censored, Identity, Linear, Ordinal, Rounded, Splines
from tests import dense
from tests.predictions.slow import visit
from tests.scores.slow import Subject

WORDS = ["none", "mild", "severe"]
TRUTH = {
    "mean.t": 0.5,
    "random.var(intercept)": 2.25,
    "link.threshold1": 0.0,
    "link.threshold2": 1.5,
}
GAUSSIAN = {"mean.intercept": 0.4, "mean.t": 0.25, "random.var(intercept)": 0.4, "residual.sd": 0.5}


def cohort(scores, **others):
    """Four yearly visits to each subject."""
    row = np.arange(len(scores))
    visits = pd.DataFrame({"id": row // 4, "t": row % 4.0, "y": scores, **others})
    return jm.Cohort(visits, id="id", time="t")


def model(link=None, **options):
    return jm.LatentClassModel({"y": link}, common="t", **options)


def bound(model, cohort):
    return jm.likelihood(model, cohort).mixture.model


@functools.cache
def latent(n=400):
    """Under `TRUTH`, with the error."""
    random = np.random.default_rng(0)
    return (random.normal(0, 1.5, (n, 1)) + 0.5 * np.arange(4) + random.normal(size=(n, 4))).ravel()


def levels():
    return np.digitize(latent(), [0, 1.5])


@functools.cache
def fitted():
    return jm.fit(model(), cohort(levels()))


def piled(n, low=1, high=1):
    return np.r_[[0] * low, np.linspace(1, 29, n - low - high), [30] * high]


# The default link


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        (np.arange(200) % 2, Ordinal()),
        (np.arange(200) % 7, Ordinal()),
        (np.arange(200) % 7 / 3 - 1, Ordinal()),
        (np.arange(200) % 8, Censored(0, 7, step=1)),
        (np.r_[0, 1 + np.arange(198) % 6, 7], Identity()),
        (piled(200, high=20), Censored(high=30)),
        (piled(201, high=20), Identity()),
        (np.r_[piled(200, high=20), [np.nan] * 40], Censored(high=30)),
        (piled(200, low=20, high=19), Censored(low=0)),
        (piled(200, low=20, high=60), Censored(0, 30)),
        (piled(40, low=10), Censored(low=0, step=1)),
        (piled(40, low=9), Identity()),
        (np.r_[piled(100), [15] * 100], Identity()),
    ],
)
def test_a_marker_named_alone_gets_the_link_that_its_scores_call_for(scores, expected):
    assert bound(jm.LatentClassModel("y"), cohort(scores)).links == {"y": expected}


def test_the_default_in_a_list_in_a_dict_and_in_the_change_point_model():
    scores = cohort(piled(200), few=np.arange(200) // 50, top=piled(200, high=50))
    listed = bound(jm.LatentClassModel(["y", "few", "top"]), scores)
    assert listed.links == {"y": Linear(), "few": Ordinal(), "top": Censored(None, 30, Linear())}
    written = bound(jm.LatentClassModel({"few": Linear(), "top": None}), scores)
    assert written.links == {"few": Linear(), "top": Censored(None, 30, Linear())}

    subjects = pd.DataFrame({"id": range(50), "end": 5.0, "ill": np.arange(50) % 2})
    outcome = jm.RightCensored("end", "ill")
    scores = jm.Cohort(scores.visits, subjects, id="id", time="t", outcome=outcome)
    chosen = [bound(jm.ChangePointModel(x), scores).link for x in ("few", "top")]
    assert chosen == [Ordinal(), Censored(high=30)]
    assert bound(jm.ChangePointModel("top", link=Identity()), scores).link == Identity()


def test_the_fit_prints_its_choice_and_keeps_it():
    assert "Link of y: Ordinal, since it has 3 levels" in str(fitted())
    assert fitted().model == model(Ordinal())
    fit = jm.fit(model(), cohort(piled(200, high=50) / 10), fixed=GAUSSIAN)
    assert "Link of y: Censored(high=3), since 25% of its scores are 3" in str(fit)


@pytest.mark.parametrize(
    ("scores", "note"),
    [
        (levels(), "y has only 3 levels .* Use jm.links.Ordinal"),
        (piled(200, high=50), "25% of its scores are 30.* Use jm.links.Censored"),
        (piled(200, low=50).round(), "25% of its scores are 0.* Use jm.links.Rounded"),
        (piled(200), None),
    ],
    ids=["few levels", "ceiling", "whole numbers", "no pile"],
)
def test_a_written_link_is_kept_with_a_note_of_any_risk(scores, note):
    fit = jm.fit(model(Identity()), cohort(scores), fixed=GAUSSIAN)
    printed = pd.Series(" ".join(str(fit).split()))
    assert fit.model.links == {"y": Identity()} and "Link of y" not in printed[0]
    assert printed.str.contains(note or "as continuous").item() == bool(note)


# Ordinal scores


def test_an_ordinal_fit_recovers_the_truth():
    fit = fitted()
    assert fit.converged and list(fit.params.index) == list(TRUTH)
    assert (abs(fit.params - pd.Series(TRUTH)) < 3 * np.sqrt(np.diag(fit.vcov))).all()


@pytest.mark.parametrize(
    ("link", "written"),
    [
        (None, lambda x: pd.Categorical.from_codes(x, WORDS, ordered=True)),
        (Ordinal(), lambda x: pd.Categorical.from_codes(x, [9, 5, 1], ordered=True)),
        (Ordinal(WORDS), lambda x: np.array(WORDS)[x]),
    ],
    ids=["categorical", "numbers in another order", "text"],
)
def test_named_levels_count_from_zero(link, written, tmp_path):
    scores = cohort(written(levels()))
    fit = jm.fit(model(link), scores, fixed=fitted().params)
    assert fit.loglik == approx(fitted().loglik, abs=1e-3)
    fit.save(tmp_path / "fit.jmjax")
    loaded, names = jm.load(tmp_path / "fit.jmjax"), list(written(np.arange(3)))
    assert loaded.model == fit.model == model(Ordinal(names))
    assert jm.likelihood(loaded, scores).values(loaded.theta).sum() == approx(fit.loglik, abs=1e-8)

    table = predictions.score_curve(loaded, times=[1], by_level=True, intervals=None)
    assert table["level"].tolist() == names
    mean = predictions.score_curve(loaded, times=[1], intervals=None)["mean"].item()
    assert mean == approx(table["probability"] @ np.arange(3))
    drawn = jm.simulate(fit).visits["y"]
    assert drawn.cat.ordered and drawn.cat.categories.tolist() == names


def test_simulated_levels_have_the_models_frequencies_and_dependence():
    n, sd = 20_000, np.sqrt(3.25)
    visits = jm.simulate(fitted(), n, params=TRUTH, schedule=[0, 3]).visits
    scores = visits.pivot(index="id", columns="t", values="y")
    law = stats.multivariate_normal([0, 1.5], [[sd**2, 2.25], [2.25, sd**2]])
    cuts = [-20, 0, 1.5, 20]
    expected = np.diff(np.diff([[law.cdf([a, b]) for b in cuts] for a in cuts]), axis=0)
    observed = pd.crosstab(scores[0], scores[3]).to_numpy()
    assert abs((observed - n * expected) / np.sqrt(n * expected)).max() < 3.5


@pytest.mark.parametrize("variance", [2.25, 36.0])
def test_residuals_are_independent_and_standard_normal_under_the_model(variance):
    truth = TRUTH | {"random.var(intercept)": variance}
    scores = jm.simulate(fitted(), 10_000, params=truth, schedule=[0, 1, 2, 3])
    fit = dataclasses.replace(fitted(), theta=fitted().mixture.pack(truth), cohort=scores)
    table = predictions.residuals(fit, intervals=None)
    assert stats.kstest(table["residual"], "norm").pvalue > 0.01
    by_visit = table["residual"].to_numpy().reshape(-1, 4)
    assert np.cov(by_visit.T) == approx(np.eye(4), abs=0.05)
    assert table["marginal_residual"].var() == approx(1 + variance, rel=0.05)
    other = predictions.residuals(fit, intervals=None, seed=1)
    assert (other["residual"] != table["residual"]).all()


def test_fitted_values():
    table = predictions.residuals(fitted(), intervals=None).head(12)
    subjects = [Subject.of(fitted(), id) for id in range(3)]
    expected = [subject.score(row)[0] for subject in subjects for row in subject.rows]
    assert table["fitted"].to_numpy() == approx(expected, abs=1e-4)


def test_forecasts_after_nothing_but_zeros_with_a_large_variance():
    params = {"mean.t": 0.5, "random.var(intercept)": 36.0, "link.threshold1": 1.0}
    scores = cohort((latent(40) > 0.5) * 1)
    fit = jm.fit(model(), scores, fixed=params)
    slow = dense.log_likelihood(fit.model, scores, params)
    assert fit.loglik == approx(slow.sum(), abs=0.01)

    new = pd.DataFrame({"id": [0, 1, 1, 1, 1], "t": [0.0, 0, 1, 2, 3], "y": 0})
    times = [3.5, 10, 30]
    table = predictions.forecast(fit, new, times, by_level=True, intervals=None)
    expected = [
        Subject(fit, {}, [{"t": t, "_time": t, "_marker": "y", "y": 0} for t in own]).chances(
            visit({}, time, "y") | {"t": time}, [0, 1]
        )
        for _, own in new.groupby("id")["t"]
        for time in times
    ]
    assert table["probability"].to_numpy() == approx(np.ravel(expected), abs=1e-3)


def test_a_fit_refines_nodes_that_are_too_few_to_climb_on():
    random = np.random.default_rng(0)
    exact = random.normal(0, 7, (400, 1)) + 0.5 * np.arange(4) + random.normal(size=(400, 4))
    scores = cohort((exact.ravel() > 2) * 1)
    fit = jm.fit(model(), scores)
    assert fit.converged
    assert fit.loglik == approx(dense.log_likelihood(fit.model, scores, fit.params).sum(), abs=0.01)
    assert abs(fit.params["random.var(intercept)"] - 49) < 3 * fit.summary()["se"].iloc[1]


def test_a_hundred_scores_all_at_one_end_keep_their_tail():
    params = {"mean.t": 0.0, "random.var(intercept)": 4.0, "link.threshold1": 0.0}
    visits = pd.DataFrame({"id": np.arange(200) // 100, "t": np.arange(200) % 100.0})
    scores = jm.Cohort(visits.assign(y=visits["id"]), id="id", time="t")
    f = jm.likelihood(model(), scores)
    effects = np.linspace(-20, 20, 4001)
    exact = np.trapezoid(stats.norm.pdf(effects, 0, 2) * stats.norm.cdf(effects) ** 100, effects)
    assert f.values(f.pack(params)) == approx([np.log(exact)] * 2, abs=1e-3)


def test_a_variance_that_runs_away_is_no_fit():
    always_the_same = np.repeat(np.arange(400) % 2, 4)
    with pytest.warns(jm.FitWarning):
        fit = jm.fit(model(), cohort(always_the_same))
    assert fit.problems


def test_nuts_agrees_with_maximum_likelihood():
    pytest.importorskip("numpyro")
    fit = fitted()
    posterior = jm.sample(fit.model, fit.cohort, fit, draws=300, chains=2, warmup=100)
    table, se = posterior.summary(), np.sqrt(np.diag(fit.vcov))
    assert (abs(table["estimate"] - fit.params) < 0.5 * se).all()
    assert table["se"].to_numpy() == approx(se, rel=0.2)


@pytest.mark.usefixtures("float64")
def test_jax_agrees_with_derivatives():
    f = jm.likelihood(model(), cohort(levels()[:40]))
    theta = f.pack(TRUTH)
    at = f.derivatives(theta)
    each = jax.jit(jax.vmap(f.subject, (None, 0)))(theta, f.subjects)
    assert each == approx(f.values(theta), abs=1e-9)
    hessian, gradient = jax.jit(jax.jacfwd(lambda x: (jax.grad(f)(x),) * 2, has_aux=True))(theta)
    assert gradient == approx(at.gradient, abs=1e-6)
    assert hessian == approx(at.hessian, abs=1e-6)


# Comparing links


def test_criteria_use_the_probability_of_the_scores(tmp_path):
    scores = cohort(levels()[:160])
    fits = {
        "ordinal": jm.fit(model(), scores, fixed=TRUTH),
        "identity": jm.fit(model(Identity()), scores),
        "ceiling": jm.fit(model(Censored(high=2)), scores, fixed=GAUSSIAN),
    }
    table = jm.compare(fits)
    expected = [dense.log_likelihood(model(Ordinal()), scores, TRUTH).sum()] + [
        dense.log_likelihood(model(Rounded()), scores, fits[x].params).sum()
        for x in ("identity", "ceiling")
    ]
    assert table["loglik"].tolist() == [fit.loglik for fit in fits.values()]
    assert table["discrete_loglik"].to_numpy() == approx(expected, abs=0.01)
    for name, penalty in (("aic", 2), ("bic", np.log(40))):
        criterion = penalty * table["n_parameters"] - 2 * table["discrete_loglik"]
        assert table[name].to_numpy() == approx(criterion.to_numpy())
    assert "discrete_loglik" not in jm.compare({"one": fits["identity"], "two": fits["identity"]})
    with pytest.raises(jm.ModelError, match="not on one scale"):
        jm.likelihood_ratio_test(fits["ordinal"], fits["identity"])

    for name, fit in fits.items():
        fit.save(tmp_path / f"{name}.jmjax")
    loaded = {name: jm.load(tmp_path / f"{name}.jmjax") for name in fits}
    pd.testing.assert_frame_equal(jm.compare(loaded, scores), table)
    with pytest.warns(jm.FitWarning, match="criteria of .* are blank"):
        assert jm.compare(loaded)["bic"].isna().tolist() == [False, True, True]


# Bad input


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Ordinal([1]), "two or more distinct values"),
        (lambda: Ordinal([0, 1, 1]), "two or more distinct values"),
        (lambda: Ordinal("abc"), "two or more distinct values"),
        (lambda: Ordinal({"a", "b"}), "two or more distinct values"),
        (lambda: Ordinal([0, np.nan]), "two or more distinct values"),
        (lambda: Rounded(Ordinal()), "Rounded takes a continuous link"),
        (lambda: Rounded("beta"), "Rounded takes a continuous link"),
        (lambda: Rounded(levels=[2, 1]), "increasing levels"),
        (lambda: Rounded(Beta(0, 10), [0, 11]), "within the range"),
        (lambda: Censored(), "needs a low, a high, or both"),
        (lambda: Censored(5, 5), "low < high"),
        (lambda: Censored(high="30"), "needs a low, a high, or both"),
        (lambda: Censored(high=3, link=Rounded()), "Censored takes a continuous link"),
        (lambda: Censored(high=31, link=Beta(0, 30)), "within its link's range"),
        (lambda: model(serial="brownien"), "brownian"),
        (lambda: model(Ordinal(), serial="brownian"), "continuous links, but y is Ordinal"),
        (lambda: jm.ChangePointModel("y", link=Rounded(), serial="brownian"), "y is Rounded"),
        (
            lambda: jm.LatentClassModel(hazards={"onset": jm.hazards.Weibull()}, serial="brownian"),
            "needs a marker",
        ),
        (lambda: jm.LatentClassModel(["y", "z"], falling=["w"]), "names no marker: 'w'"),
        (lambda: jm.LatentClassModel(["y", "z"], falling=["y"]), "rises with y"),
        (lambda: jm.LatentClassModel(["y", "z"], falling=True), "falling must list markers"),
        (lambda: bound(model(serial="brownian"), cohort(levels())), "y calls for Ordinal"),
        (
            lambda: bound(model(serial="brownian"), cohort(piled(40), id=range(40), t=1.0)),
            "more than one time",
        ),
        (
            lambda: jm.fit(model(), cohort(levels()), fixed=TRUTH | {"link.threshold2": -1}),
            "thresholds must increase",
        ),
        (
            lambda: predictions.score_curve(
                jm.fit(model(), cohort(piled(200)), fixed=GAUSSIAN), times=[1], by_level=True
            ),
            "by_level needs a marker",
        ),
    ],
)
def test_bad_models(make, message):
    with pytest.raises(jm.ModelError, match=message):
        make()


@pytest.mark.parametrize(
    ("link", "scores", "message"),
    [
        (None, [1, 1, 1, 1], "all the same"),
        (None, [*WORDS, "mild"], "order is not known"),
        (Ordinal(), pd.Categorical([*WORDS, "mild"]), "order is not known"),
        (Ordinal(WORDS), [*WORDS, "grave"], "'grave', which is not among its levels"),
        (Ordinal([0, 1, 2]), [0, 1, 2, 9], "9.*not among the levels"),
        (Rounded(), [0, 1, 2.5, 3], "2.5.*not among the whole numbers"),
        (Rounded(levels=[0, 0.5, 1]), [0, 0.5, 0.75, 1], "0.75.*not among the levels"),
        (Rounded(Beta(0, 3)), [0, 1, 2, 4], "outside its link's range of 0 to 3"),
        (Censored(high=3), [0, 1, 3, 99], "99.*outside its link's range"),
        (Censored(0, link=Splines([0, 2, 3])), [-1, 1, 2, 3], "outside"),
        (Ordinal(), np.arange(200), "past the limit of 100"),
    ],
)
def test_bad_scores(link, scores, message):
    with pytest.raises(jm.InputError, match=message):
        jm.fit(model(link), cohort(scores))


# Directions


def test_directions_are_learnt_unless_given():
    random = np.random.default_rng(1)
    rises, falls = (sign * latent() + random.normal(size=1600) for sign in (1, -1))
    scores = cohort(latent(), rises=rises, falls=falls, few=np.digitize(falls, [-1, 0]))
    several = jm.LatentClassModel(["y", "falls", "rises", "few"])
    assert bound(several, scores).falling == ("falls", "few")
    assert bound(dataclasses.replace(several, falling=[]), scores).falling == ()
    assert bound(jm.LatentClassModel(["falls", "y", "few"]), scores).falling == ("y",)
    assert bound(jm.LatentClassModel({"y": Linear(), "falls": Identity()}), scores).falling == (
        "y",
    )


def by_chance():
    """The markers' own intercepts are large, and happen to be opposed."""
    random = np.random.default_rng(3)
    level, slope = random.normal(0, 1, (60, 1)), random.normal(0, 0.7, (60, 1))
    process = (level + slope * (np.arange(4) - 1.5)).ravel()
    return [process + random.normal(0, 3, 60).repeat(4) + random.normal(0, 0.5, 240) for _ in "yz"]


def by_design():
    """They are clearly opposed. Within a subject the markers move together, with no mean trend."""
    random = np.random.default_rng(2)
    level, process = random.normal(0, 4, 60).repeat(4), np.resize([0, 1, 2, 3, 0, -1, -2, -3], 240)
    return [process + sign * level + random.normal(0, 0.5, 240) for sign in (1, -1)]


@pytest.mark.parametrize("scores", [by_chance, by_design])
def test_the_likelihood_settles_a_direction_in_doubt(scores):
    y, z = scores()
    assert np.corrcoef(*np.reshape([y, z], (2, -1, 4)).mean(2))[0, 1] < 0
    both = jm.LatentClassModel(["y", "z"], random="1 + t", common="t")
    rising = jm.fit(dataclasses.replace(both, falling=[]), cohort(y, z=z))
    fit, flipped = (jm.fit(both, cohort(y, z=x)) for x in (z, -z))
    assert [fit.loglik, flipped.loglik] == approx([rising.loglik] * 2, abs=1e-3)
    assert (fit.model.falling or (), flipped.model.falling) == ((), ("z",))
    assert "Rising with the latent process: y; falling: z" in str(flipped)
