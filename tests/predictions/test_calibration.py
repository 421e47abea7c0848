"""On a large cohort simulated from a model, that model's risks come true."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jmjax as jm
from jmjax import datasets, predictions
from tests.models.examples import EXAMPLES
from tests.predictions.slow import CURE

SIZE, LANDMARK, HORIZON = 20_000, 4, 5


def paper():
    return jm.fit(datasets.PAPER_MODEL, datasets.paper_cohort(300), fixed=datasets.PAPER_PARAMS)


def slides():
    model, cohort = datasets.slides_model(["IST", "BVRT"]), datasets.slides_cohort(200, years=12)
    return jm.fit(model, cohort, fixed=datasets.SLIDES_PARAMS)


def death_and_cure():
    # The link's density has no mass at the floor or ceiling, so few scores must be clipped to them.
    example = EXAMPLES[CURE]
    params = example.params() | {"link.location": 0.7, "link.scale": 0.02}
    return jm.fit(example.model, example.cohort, fixed=params)


@pytest.mark.parametrize("truth", [paper, slides, death_and_cure])
def test_the_true_models_risks_are_calibrated(truth):
    fit = truth()
    cohort = jm.simulate(
        fit,
        SIZE,
        schedule=[0, 1, 3, 4],
        follow_up=LANDMARK + HORIZON,
        missing=0.2,
        exact_onset=True,
        derive=lambda visits: visits.assign(first=0),
    )
    table = predictions.risk(fit, cohort, LANDMARK, HORIZON, since_entry=True, intervals=None)
    case = table["id"].map(cohort.subjects.set_index("id")["true_onset"]).notna()
    risk = table["risk"]
    groups = pd.qcut(risk.rank(method="first"), 10)
    gaps, variances = (
        x.groupby(groups, observed=True).sum() for x in (case - risk, risk * (1 - risk))
    )
    assert case.sum() > 500
    assert stats.chi2.sf((gaps**2 / variances).sum(), 10) > 0.01
    assert abs(gaps.sum()) < 3 * np.sqrt(variances.sum())
