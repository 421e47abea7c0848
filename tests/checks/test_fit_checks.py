"""Profiles, the score test, and observed against expected."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import jmjax as jm
from jmjax import checks
from jmjax.errors import ModelError
from tests.predictions import slow, small


def altered(change):
    """The small cohort, with each visit's score changed, given its subject's columns too."""
    cohort = small.cohort()
    table = cohort.visits[["id", "age", "A"]].merge(cohort.subjects)
    table["A"] = change(table).clip(0, 40)
    return jm.Cohort(table, id="id", time="age", outcome=cohort.columns.outcome)


@pytest.mark.parametrize("name", ["onset.x", "random.var(intercept)", "onset.scale[1]"])
def test_a_refit_at_a_profile_limit_loses_the_critical_deviance(name):
    fit = small.fit()
    row = checks.profile_intervals(fit, name, level=0.9).loc[name]
    assert row["lower"] < row["estimate"] < row["upper"]
    for limit in row[["lower", "upper"]]:
        refit = jm.fit(small.MODEL, fit.cohort, init=fit, fixed={name: limit})
        assert 2 * (fit.loglik - refit.loglik) == approx(stats.chi2.ppf(0.9, 1), abs=0.02)


def test_profiles_refuse_an_unknown_name_and_a_failed_fit():
    with pytest.raises(ModelError, match=r"onset\.x"):
        checks.profile_intervals(small.fit(), "onset.xx")
    with pytest.raises(ModelError, match="converged"):
        checks.profile_intervals(replace(small.fit(), failure="it stalled"))


def test_conditional_independence_rejects_only_the_transition_that_depends():
    table = checks.conditional_independence(small.fit())
    assert table["df"].to_dict() == {"all": 2, "death": 1, "onset": 1}
    assert (table["p"] > 0.01).all()

    cohort = altered(lambda x: x["A"] - 2.5 * (x["status"] == 2))
    table = checks.conditional_independence(jm.fit(small.MODEL, cohort, init=small.fit()))
    assert table["p"]["all"] < 1e-6 and table["p"]["death"] < 1e-6
    assert table["statistic"]["onset"] < table["statistic"]["death"] / 4


def test_predictive_accepts_the_true_model_and_flags_a_wrong_one():
    fit = small.fit()
    table = checks.predictive(fit, replicates=39)
    assert table["observed"]["onset: events"] == (fit.cohort.subjects["status"] == 1).sum()
    assert len(table) == 8 and (table["p"] > 0.05).all()

    wrong = jm.fit(small.MODEL, fit.cohort, fixed=small.TRUTH | {"death.scale": 110.0})
    deaths = checks.predictive(wrong, replicates=39).loc["death: events"]
    assert deaths["observed"] > deaths["upper"] and deaths["p"] == approx(0.05)


def test_observed_and_expected_average_the_same_scores():
    fit = small.fit()
    table = checks.observed_and_expected(fit, by="x", bins=[0, 3, 10])
    rows = fit.cohort.visits[["id", "age", "A"]].merge(fit.cohort.subjects).query("status == 1")
    groups = rows.groupby(["x", rows["age"] - rows["entry"] > 3])
    assert table["n"].tolist() == groups.size().tolist()
    assert table["observed"].tolist() == approx(groups["A"].mean().tolist())
    assert (abs(table["observed"] - table["expected"]) < table["upper"] - table["lower"]).all()


@pytest.mark.parametrize("name", [slow.TWO_MARKERS, slow.STICK])
def test_expected_scores_are_conditional_on_each_subjects_onset(name):
    fit = slow.fitted(name)
    expected = {}
    for columns, rows in slow.people(fit).values():
        if columns["status"] != 1:
            continue
        middle = (columns["healthy"] + columns["diagnosis"]) / 2
        onset = columns["end"] if name == slow.STICK else middle
        subject = slow.Subject(fit, columns)
        weights = subject.weights * subject.leaves_at(onset, "onset")[:, 0]
        for row in (row for row in rows if row["_time"] <= onset):
            expected.setdefault(row["_marker"], []).append(
                np.average(subject.score(row), 0, weights)
            )
    table = checks.observed_and_expected(fit, bins=1).set_index("marker")
    means = {marker: np.mean(x) for marker, x in expected.items()}
    assert table["expected"].to_dict() == approx(means, rel=slow.TOLERANCE[name])


@pytest.mark.parametrize("link", [jm.links.Identity(), jm.links.Censored(high=10)])
def test_predictive_flags_a_ceiling_unless_the_link_has_it(link):
    scores = np.random.default_rng(0).normal(10, 2, 1000).clip(max=10)
    visits = pd.DataFrame({"id": range(1000), "t": 0, "y": scores})
    model = jm.LatentClassModel({"y": link}, random="0")
    table = checks.predictive(jm.fit(model, jm.Cohort(visits, id="id", time="t")), replicates=39)
    (share,) = table.filter(like="share", axis=0).itertuples()
    assert share.Index == "y: share at 10" and share.observed == approx((scores == 10).mean())
    assert (share.lower < share.observed < share.upper) == link.has_edges
