from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import jmjax as jm
from jmjax import checks, predictions
from jmjax.errors import ModelError
from tests.predictions import small

REPLICATES = 4
QUADRATIC = jm.ChangePointModel("Y", degree=2, random=[0], origin=75, unit=10)
DECLINE = {
    "trajectory0.intercept": 12.0,
    "trajectory1.intercept": -0.5,
    "trajectory2.intercept": -0.1,
    "random.var(0)": 1.0,
    "residual.sd": 1.0,
    "changepoint.intercept": 4.38,
    "changepoint.sd": 0.08,
    "onset.intercept": 1.0,
    "onset.log_changepoint": 0.79,
    "onset.sd": 0.04,
}


def assert_rejects(test):
    assert not test.failures and len(set(test.replicates)) == REPLICATES
    assert (test.replicates >= 0).all() and test.replicates.max() < 30 < test.statistic
    assert test.p == 1 / (REPLICATES + 1)


def test_two_classes_are_told_from_one():
    model, cohort = replace(small.MODEL, markers="A"), small.cohort(150)
    test = checks.number_of_classes(model, cohort, REPLICATES, starts=2)
    larger = jm.fit(model, cohort, starts=4)
    assert test.null.model.classes == 1
    assert test.statistic == approx(2 * (larger.loglik - test.null.loglik), abs=0.01)
    assert_rejects(test)


def test_a_change_point_is_told_from_a_straight_line():
    subjects = pd.DataFrame({"entry": np.linspace(68, 82, 120)})
    cohort = jm.simulate(QUADRATIC, subjects, params=DECLINE, schedule=[0, 3, 6, 9, 12])
    test = checks.changepoint(QUADRATIC, cohort, REPLICATES, starts=1)
    assert_rejects(test)

    # The null is a linear mixed model beside an independent log-normal onset.
    params = test.null.params
    line = jm.fit(jm.LatentClassModel("Y", by_class="1 + age", random="1"), cohort, starts=1)
    onset = stats.lognorm(params["onset.sd"], 0, np.exp(params["onset.intercept"]))
    entry, end, status = (cohort.subjects[x] for x in ("entry", "end", "status"))
    events = np.where(status, onset.logpdf(end), onset.logsf(end)) - onset.logsf(entry)
    assert test.null.loglik == approx(line.loglik + events.sum(), abs=0.01)
    survival = predictions.survival(test.null, None, 85, intervals=None)["survival"].item()
    assert survival == approx(onset.sf(85))


def test_each_test_refuses_the_other_model():
    with pytest.raises(ModelError, match="2 or more classes"):
        checks.number_of_classes(QUADRATIC, small.cohort(150))
    with pytest.raises(ModelError, match="ChangePointModel"):
        checks.changepoint(small.MODEL, small.cohort(150))
