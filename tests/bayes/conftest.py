import pytest

import jmjax as jm
from benchmarks.scenarios import SCENARIOS


@pytest.fixture(scope="session")
def fit():
    case = SCENARIOS["classes"]
    return jm.fit(case.model, case.draw(1))


@pytest.fixture(scope="session")
def posterior(fit):
    return jm.sample(fit.model, fit.cohort, init=fit, draws=500)


@pytest.fixture(scope="session")
def reweighted(fit):
    """The fit's cohort, given `weights=` or `counts=` as an array."""
    cohort = fit.cohort

    def make(**given):
        ((role, values),) = given.items()
        subjects = cohort.subjects.assign(w=values)
        outcome = cohort.columns.outcome
        return jm.Cohort(
            cohort.visits, subjects, id="id", time="age", outcome=outcome, **{role: "w"}
        )

    return make
