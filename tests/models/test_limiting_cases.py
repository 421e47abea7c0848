"""Each extension, switched off by its parameters, gives the plain model."""

from dataclasses import replace

import numpy as np
import pytest

import jmjax as jm
from jmjax.hazards import Piecewise, Splines, Weibull
from tests.models.examples import Example, cohort, tables

PLAIN = jm.ChangePointModel("B", degree=2, origin=75, unit=10, changepoint="x", onset="z")
DEATH = {"death.shape": 9.0, "death.scale": 88.0}


def values(model, cohort, params):
    f = jm.likelihood(model, cohort)
    return f.values(f.pack(params))


def assert_same(first, second, tolerance=1e-8):
    np.testing.assert_allclose(first, second, rtol=0, atol=tolerance)


@pytest.fixture(scope="module")
def params():
    return Example(PLAIN, cohort("onset")).params()


@pytest.fixture(scope="module")
def plain(params):
    return values(PLAIN, cohort("onset"), params)


def log_weibull(subjects, died):
    """Death's own share, where it is independent of all else."""
    shape, scale = DEATH.values()
    entry, end = subjects["entry"] / scale, subjects["end"] / scale
    return entry**shape - end**shape + died * np.log(shape / scale * end ** (shape - 1))


def test_nobody_cured(params, plain):
    cure = params | {"cure.intercept": -40.0}
    assert_same(values(replace(PLAIN, cure="1"), cohort("onset"), cure), plain, 1e-6)


def test_competing_death_that_ignores_the_change_point(params, plain):
    model, given = replace(PLAIN, hazards={"death": Weibull(changepoint=True)}), cohort("competing")
    joint = values(model, given, params | DEATH | {"death.log_changepoint": 0.0})
    assert_same(joint, plain + log_weibull(given.subjects, given.subjects["status"] == 2), 1e-6)


def test_exact_onset_that_leaves_mortality_unchanged(params, plain):
    visits, subjects = tables()
    ill = subjects["status"] == 1
    subjects = subjects.assign(
        onset=subjects["end"].where(ill), death=subjects["end"] + 2 * ill, healthy=subjects["end"]
    )
    outcome = jm.IllnessDeath("healthy", "onset", "death", "died", "entry")
    given = jm.Cohort(visits, subjects, id="id", time="age", outcome=outcome)
    model = replace(PLAIN, hazards={"death": Weibull(), "death_after_onset": Weibull()})
    after = {name.replace("death", "death_after_onset"): value for name, value in DEATH.items()}
    mortality = log_weibull(subjects.assign(end=subjects["death"]), subjects["died"])
    assert_same(values(model, given, params | DEATH | after), plain + mortality, 1e-6)


def test_a_flat_beta_link(params, plain):
    sd, level = params["residual.sd"], params["trajectory0.intercept"]
    powers = {"trajectory": 1, "random": 2}
    linked = {
        name: value / sd ** next((y for x, y in powers.items() if name.startswith(x)), 0)
        for name, value in params.items()
        if name not in ("residual.sd", "trajectory0.intercept")
    }
    linked |= {"link.a": 1, "link.b": 1, "link.location": (level + 0.5) / 16, "link.scale": sd / 16}
    assert_same(values(replace(PLAIN, link=jm.links.Beta(0, 15)), cohort("onset"), linked), plain)


def test_a_stick_and_a_parabola_that_do_not_bend(params):
    flat = {"trajectory2.intercept": 0.0, "random.cov(0,2)": 0.0, "random.var(2)": 0.0}
    stick, parabola = (
        values(model, cohort("onset"), params | flat) for model in (replace(PLAIN, degree=1), PLAIN)
    )
    assert_same(stick, parabola, 1e-6)


def test_a_knot_that_does_not_bend():
    line = jm.LatentClassModel("B", common="t")
    shared = {"random.var(intercept)": 4.0, "residual.sd": 2.0}
    straight = values(line, cohort(None), shared | {"mean.intercept": 9.0, "mean.t": -2.0})
    bent = shared | {"mean.intercept": 8.0, "knot.time": 80.0, "knot.u": -2.0, "knot.v": 0.0}
    model = jm.LatentClassModel("B", knot=jm.Knot(random=False))
    assert_same(values(model, cohort(None), bent), straight)


@pytest.mark.parametrize(
    ("after", "own"),
    [
        (Weibull(), {"shape": 1.0, "scale": 5.0}),
        (Weibull(semi_markov=True), {"shape": 1.0, "scale": 5.0}),
        (Splines(knots=[0, 20], semi_markov=True), {f"weight{m}": 1.0 for m in range(1, 5)}),
    ],
)
def test_constant_hazards_have_a_closed_form(after, own):
    a01, a02, a12, given = 0.05, 0.03, 0.2, cohort("illness-death")
    steps = Piecewise(knots=[65, 80, 102])
    model = jm.LatentClassModel(
        hazards={"onset": steps, "death": steps, "death_after_onset": after}
    )
    params = {"onset.rate1": a01, "onset.rate2": a01, "death.rate1": a02, "death.rate2": a02}
    params |= {f"death_after_onset.{name}": value for name, value in own.items()}

    since = given.subjects[["healthy", "diagnosis", "end"]].sub(given.subjects["entry"], axis=0)
    (low, high, end), died = since.to_numpy().T, given.subjects["died"].to_numpy()
    ill, gain = ~np.isnan(high), a12 - a01 - a02
    span = (np.exp(gain * np.where(ill, high, end)) - np.exp(gain * low)) / gain
    onset = a01 * np.where(low == high, np.exp(gain * low), span) * np.exp(-a12 * end) * a12**died
    expected = np.log(onset + ~ill * np.exp(-(a01 + a02) * end) * a02**died)
    assert_same(values(model, given, params), expected)
