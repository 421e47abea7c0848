import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jmjax as jm
from benchmarks.scenarios import SCENARIOS
from jmjax.simulation import plans

CLASSES, ILLNESS = SCENARIOS["classes"], SCENARIOS["semi-Markov"]


@pytest.mark.parametrize(
    "name", ["spline and step baselines", "two markers, illness-death", "cure"]
)
def test_the_likelihoods_scores_average_zero_at_the_truth(name):
    """Simulation and likelihood then describe one distribution."""
    case = SCENARIOS[name]
    likelihood = jm.likelihood(case.model, case.draw(3, 6000))
    scores = likelihood.scores(likelihood.pack(case.truth))
    statistic = scores.sum(0) @ np.linalg.solve(scores.T @ scores, scores.sum(0))
    assert stats.chi2.sf(statistic, scores.shape[1]) > 0.001


def test_onset_is_seen_only_at_visits_and_sometimes_not_at_all():
    cohort = ILLNESS.draw(0, 3000)
    table = cohort.subjects
    diagnosed, ill = table.dropna(subset="diagnosis"), table.dropna(subset="true_onset")
    assert (
        diagnosed["true_onset"].between(diagnosed["last_healthy"], diagnosed["diagnosis"])
    ).all()
    np.testing.assert_allclose(diagnosed["diagnosis"] - diagnosed["last_healthy"], 3)
    assert ill["diagnosis"].isna().mean() > 0.1
    # Time from onset to death is Weibull, whatever the age: check it through its censored mean.
    exposure = (((ill["end"] - ill["true_onset"]) / 7) ** 1.4).sum()
    assert ill["died"].sum() / exposure == pytest.approx(1, abs=0.12)
    exact = ILLNESS.draw(0, 3000, exact_onset=True).subjects
    pd.testing.assert_series_equal(exact["diagnosis"], table["true_onset"], check_names=False)


def test_dropout_and_missing_scores():
    cohort = CLASSES.draw(0, 4000, dropout=0.3, missing=0.2, schedule=[0, 0.001, 0.002])
    assert cohort.flow()["subjects"]["censored at entry"] / 4000 == pytest.approx(0.3, abs=0.03)
    assert cohort.visits["y"].isna().mean() == pytest.approx(0.2, abs=0.02)


def test_a_fit_gives_cohorts_like_its_own():
    fit = jm.fit(ILLNESS.model, ILLNESS.draw(0, 3000), fixed=ILLNESS.truth)
    again = jm.simulate(fit, seed=1)
    assert again.subjects["entry"].isin(fit.cohort.subjects["entry"]).all()
    for column in ("diagnosis", "true_death"):
        assert again.subjects[column].count() == pytest.approx(
            fit.cohort.subjects[column].count(), rel=0.12
        )
    assert len(again.visits) == pytest.approx(len(fit.cohort.visits), rel=0.04)
    assert again.visits.equals(jm.simulate(fit, seed=1).visits)
    assert jm.simulate(fit, 50).flow()["subjects"]["given"] == 50


def test_a_score_after_the_end_of_follow_up_adds_no_visits():
    """Subject 1 falls ill at 3 and is tested again at 8, when the study has closed."""
    visits = pd.DataFrame({"id": [1, 1, 1, 2, 2, 3, 3, 3], "time": [0, 2, 8, 0, 2, 0, 2, 4]})
    subjects = pd.DataFrame({"id": [1, 2, 3], "end": [3, 3, 5], "status": [1, 1, 0]})
    outcome = jm.RightCensored("end", "status")
    cohort = jm.Cohort(
        visits, subjects, id="id", time="time", outcome=outcome, keep_late_scores=True
    )
    plan = plans.like(cohort, [], np.random.default_rng(0))
    assert plan.end.tolist() == [5, 5, 5]
    assert plan.time.tolist() == [0, 2, 8, 0, 2, 4, 0, 2, 4]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"schedule": [3, 1]}, "increasing"),
        ({"dropout": [0.1]}, "dropout"),
        ({"missing": 1}, "missing"),
        ({"schedule": None}, "schedule="),
    ],
)
def test_bad_designs_are_named(options, message):
    with pytest.raises(jm.ModelError, match=message):
        CLASSES.draw(0, 20, **options)


def test_a_missing_parameter_is_named():
    with pytest.raises(jm.ModelError, match=r"No value was given for mean\.intercept, "):
        jm.simulate(jm.LatentClassModel("y"), 10, params={"residual.sd": 1}, schedule=[0, 1])
