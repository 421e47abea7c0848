"""Places that an optimiser visits and a sensible fit does not."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import jmjax as jm
from jmjax.hazards import Piecewise, Weibull
from tests import dense
from tests.models.examples import cohort

WEIBULLS = jm.LatentClassModel(hazards=dict.fromkeys(jm.IllnessDeath.transitions, Weibull()))
PARAMS = {
    f"{name}.{label}": value
    for name in jm.IllnessDeath.transitions
    for label, value in (("shape", 9.0), ("scale", 88.0))
}


@pytest.mark.parametrize("shape", [30.0, 300.0])
def test_a_huge_hazard_after_onset_leaves_alone_those_with_no_time_ill(shape):
    given = cohort("illness-death")
    f = jm.likelihood(WEIBULLS, given)
    huge = PARAMS | {"death_after_onset.shape": shape, "death_after_onset.scale": 12.0}
    never = given.subjects.eval("healthy == end").to_numpy()
    assert given.subjects["diagnosis"][never].notna().any()
    values, usual = f.values(f.pack(huge)), f.values(f.pack(PARAMS))
    np.testing.assert_allclose(values[never], usual[never], rtol=0, atol=1e-9)


def test_natural_parameters_hold_as_a_weibull_shape_falls():
    f = jm.likelihood(WEIBULLS, cohort("illness-death"))
    theta = f.pack(PARAMS)
    theta[0] = -80
    params = {name: float(value) for name, value in f.unpack(theta).items()}
    assert params["onset.shape"] == pytest.approx(0.05)
    slow = dense.log_likelihood(WEIBULLS, cohort("illness-death"), params)
    np.testing.assert_allclose(f.values(theta), slow, rtol=0, atol=1e-6)
    np.testing.assert_allclose(f.values(f.pack(params)), slow, rtol=0, atol=1e-6)
    with pytest.raises(jm.ModelError, match=r"shape must be 0\.05 or more"):
        f.pack(PARAMS | {"death.shape": 0.01})


def test_with_no_entry_every_cause_counts_from_the_first_knot():
    subjects = pd.DataFrame({"end": [70.0, 78, 85, 93], "status": [1, 2, 0, 2]})
    outcome = jm.RightCensored("end", "status", causes={1: "onset", 2: "death"})
    given = jm.Cohort(subjects=subjects, outcome=outcome)
    model = jm.LatentClassModel(hazards={"onset": Weibull(), "death": Piecewise(knots=[65, 100])})
    f, params = (
        jm.likelihood(model, given),
        {"onset.shape": 3, "onset.scale": 90, "death.rate1": 0.1},
    )
    entered = jm.Cohort(subjects=subjects.assign(entry=65), outcome=replace(outcome, entry="entry"))
    slow = dense.log_likelihood(model, entered, params)
    np.testing.assert_allclose(f.values(f.pack(params)), slow, rtol=0, atol=1e-9)
