"""The results that are kept: between them, every part of both models and every odd ending."""

from dataclasses import replace

import numpy as np

import jmjax as jm
from benchmarks.scenarios import SCENARIOS, T
from jmjax.hazards import Piecewise, Splines, Weibull
from tests.saved import sampled_cohort

CLASSES = SCENARIOS["classes"].model


def cohort_of(scenario, count, seed=0, weights=None, **design):
    """A scenario's cohort, with more covariates and a marker ``v``."""
    drawn = SCENARIOS[scenario].draw(seed, count, **design)
    random = np.random.default_rng(seed)
    subjects, size = drawn.subjects, len(drawn)
    is_case = drawn.events.cause == 1
    subjects = subjects.assign(
        dose=random.uniform(0.5, 1.5, size),
        spared=(~is_case & (random.random(size) < 0.2)).astype(int),
        year=1930 + 1.5 * is_case + random.normal(size=size),
        copies=random.integers(1, 4, size),
    )
    noise = random.normal(0, 4, len(drawn.visits))
    visits = drawn.visits.assign(v=10 + drawn.visits["y"] + noise)
    outcome = drawn.columns.outcome
    return jm.Cohort(visits, subjects, id="id", time="age", outcome=outcome, weights=weights)


def changed(scenario, **changes):
    return replace(SCENARIOS[scenario].model, **changes)


def cure():
    return jm.fit(SCENARIOS["cure"].model, cohort_of("cure", 500), starts=1)


def runaway():
    """No one is cured, and the link's first shape goes to 0."""
    scenario = "change point with a competing cause"
    hazards = {"death": Weibull("x", changepoint=True)}
    model = changed(scenario, cure="1", link=jm.links.Beta(-60, 20), hazards=hazards)
    return jm.fit(model, cohort_of(scenario, 400), starts=2)


def broken_stick():
    hazards = {
        "death": Splines(knots=2, changepoint=True),
        "death_after_onset": Piecewise(knots=3, semi_markov=True),
    }
    model = changed("broken stick", hazards=hazards, link=jm.links.Linear())
    return jm.fit(model, cohort_of("change point with death", 300), starts=1)


def lost_rank():
    model = changed(
        "change point",
        degree=3,
        random=[0, 1, 2],
        trajectory={0: "x", 2: "dose"},
        changepoint="x",
        quadrature="gauss-hermite",
    )
    return jm.fit(model, cohort_of("change point", 200), starts=1)


def knot():
    model = jm.LatentClassModel(
        {"y": jm.links.Splines([-30, 20, 50])},
        classes=2,
        knot=jm.Knot(),
        covariance="diagonal",
        class_variance=True,
        hazards={"onset": Weibull("x", classes="proportional")},
    )
    return jm.fit(model, cohort_of("knot", 300), starts=3)


def markers_alone():
    markers = {"y": jm.links.Linear(), "z": jm.links.Beta(-60, 60), "v": jm.links.Linear()}
    model = jm.LatentClassModel(
        markers, classes=2, by_class=f"0 + {T}", common="x", random=T, contrasts="x + dose"
    )
    return jm.fit(model, cohort_of("two markers, illness-death", 200), starts=2)


def rate_at_zero():
    cohort = cohort_of("classes", 200)
    onsets = np.sort(cohort.events.end[cohort.events.cause == 1])
    onsets = onsets[onsets > 80]
    knots = [65, onsets[0] + 1e-3, onsets[1] - 1e-3, 98]
    return jm.fit(jm.LatentClassModel(hazards={"onset": Piecewise("x", knots=knots)}), cohort)


def beyond_floats():
    """The baseline is that of the year 0, so its scale is cut off at e^300."""
    model = jm.LatentClassModel(hazards={"onset": Weibull("I(4 * year + 30000)")})
    return jm.fit(model, cohort_of("classes", 200))


def sandwich_and_fixed():
    hazards = {"onset": Piecewise(knots=[65, 85, 98], by_class="x")}
    fixed = {"mean.x": 2.0, "residual.sd": 2.0}
    cohort = cohort_of("classes", 200, weights="copies")
    return jm.fit(replace(CLASSES, hazards=hazards), cohort, starts=3, fixed=fixed)


def counts_and_formulas():
    hazards = {
        "onset": Weibull("I((dose > 1) + (x > 0))", by_class="log(dose)", classes="common"),
        "death": Weibull(classes="proportional", by_class="x"),
        "death_after_onset": Weibull(classes="common", semi_markov=True),
    }
    model = replace(CLASSES, common="exp10(dose) + log(entry)", membership="x", hazards=hazards)
    return jm.fit(model, cohort_of("semi-Markov", 300, weights="copies"), starts=3, errors="model")


def flat():
    model = replace(CLASSES, hazards={"onset": Weibull("x + spared")})
    return jm.fit(model, cohort_of("classes", 200), starts=3)


def not_converged():
    return jm.fit(CLASSES, cohort_of("classes", 200), starts=1, max_iterations=2)


def rival():
    model = replace(CLASSES, classes=3, hazards={"onset": Weibull("x", classes="proportional")})
    for seed in range(10):
        fit = jm.fit(model, cohort_of("classes", 150, seed), starts=12)
        if fit.rivals and not fit.problems:
            return fit
    raise AssertionError("No cohort had a rival mode.")


def changepoint_posterior():
    model = SCENARIOS["change point"].model
    return jm.sample(model, cohort_of("change point", 150), draws=40, chains=2, warmup=60)


def named_priors():
    import numpyro.distributions as dist

    return {"mean.x": dist.Normal(2.0, 0.5)}


def posterior_to_extend():
    return jm.sample(CLASSES, sampled_cohort(), priors=named_priors(), draws=40, chains=2)


def prior():
    """So wide that some draws have a Beta link that cannot be computed."""
    model = replace(CLASSES, markers={"y": jm.links.Beta(-20, 60)}, random=T)
    return jm.sample_prior(model, cohort_of("classes", 100), draws=50, prior_scale=2.0)


CASES = [
    *(cure, runaway, broken_stick, lost_rank, knot, markers_alone, rate_at_zero, beyond_floats),
    *(sandwich_and_fixed, counts_and_formulas, flat, not_converged, rival),
    *(changepoint_posterior, posterior_to_extend, prior),
]
