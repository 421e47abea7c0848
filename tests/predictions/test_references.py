"""Predictions against lcmm, SmoothHazard, a dense change point program and the 2006 paper."""

import functools
import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import jmjax as jm
from jmjax import predictions
from tests import references
from tests.predictions.slow import Subject, visit

EDUCATION = {"low_education": [0, 1]}


@pytest.fixture(scope="module")
def reference(data_file):
    @functools.cache
    def load(name):
        data_file(references.data_file(name))
        case = references.load(name)
        return case.raw, case.at_reference()

    return load


@pytest.fixture(scope="module")
def paper():
    raw = json.loads((references.FOLDER / "paper_2006.json").read_text())
    given, params = raw["simulation_truth"]["parameters"], jm.datasets.PAPER_PARAMS
    for stem, key in (("changepoint", "tau"), ("onset", "gamma")):
        assert [params[f"{stem}.{x}"] for x in ("intercept", "low_education")] == given[key]
    assert params["onset.log_changepoint"] == given["eta"]
    return raw, jm.fit(jm.datasets.PAPER_MODEL, jm.datasets.paper_cohort(300), fixed=params)


def risks_like(wanted, fit, cause="onset"):
    """Our risks for the rows of a reference, from a table with no outcome."""
    cohort, id = fit.cohort, fit.cohort.columns.id
    own = cohort.subjects.drop(columns=[x for x in cohort.visits if x != id], errors="ignore")
    visits = cohort.visits.merge(own, on=id)
    windows = (wanted[x].unique() for x in ("landmark", "horizon"))
    table = predictions.risk(
        fit, visits[visits[id].isin(wanted["id"])], *windows, cause, intervals=None
    )
    keys = ["id", "landmark", "horizon"]
    return wanted[keys].astype(float).merge(table.astype(float), how="left")["risk"].to_numpy()


@pytest.mark.parametrize("name", references.CHANGEPOINT)
def test_changepoint_risks_curves_and_changepoints(name, reference):
    raw, fit = reference(name)
    wanted = pd.DataFrame(raw["risk"])
    assert risks_like(wanted, fit) == approx(wanted["risk"].to_numpy(), abs=0.002)

    curves = pd.DataFrame(raw["mean_score_given_onset"]).explode(["ages", "mean"]).astype(float)
    profiles = curves.drop(columns="mean")
    table = predictions.score_curve(fit, profiles, "ages", onset="onset_age", intervals=None)
    assert table["mean"].to_numpy() == approx(curves["mean"].to_numpy(), abs=0.002)

    wanted = pd.DataFrame(raw["subjects"]).set_index("id")["mean_log_changepoint"]
    ours = predictions.changepoints(fit, intervals=None).set_index("id")["mean_log_changepoint"]
    assert ours[wanted.index].to_numpy() == approx(wanted.to_numpy(), abs=1e-3)


@pytest.mark.parametrize("name", references.DYNPRED)
def test_lcmm_dynamic_predictions(name, reference):
    raw, fit = reference(name)
    every = pd.DataFrame(raw["predictions"]).rename(columns={"subject": "id"})
    for code, wanted in every.groupby("cause"):
        ours = risks_like(wanted, fit, references.CAUSES[code])
        assert ours == approx(wanted["probability"].to_numpy(), abs=1e-5)


@pytest.mark.parametrize("name", ["smoothhazard/idm_weibull", "smoothhazard/idm_mspline"])
def test_smoothhazard_probabilities_and_healthy_years(name, reference):
    raw, fit = reference(name)
    for wanted in raw["predictions"]:
        asked = (fit, wanted["covariates"], wanted["t"], wanted["s"])
        healthy = predictions.states(*asked, intervals=None)["probability"]
        ill = predictions.states(*asked, ill=True, intervals=None)["probability"]
        ours = dict(
            zip(("p00", "p01", "p02_0", "p02_1", "p11", "p12"), [*healthy, *ill], strict=True)
        )
        ours["F01"] = predictions.incidence(*asked, intervals=None)["incidence"].item()
        ours["RM"] = predictions.healthy_years(*asked, intervals=None)["years"].item()
        assert ours == approx({key: wanted[key] for key in ours}, abs=1e-5)


def test_the_papers_table_2_and_medians(paper):
    raw, fit = paper
    levels, table_2 = (
        ("high_education", "low_education"),
        raw["table_2_median_onset_given_changepoint"],
    )
    ours = predictions.medians(fit, EDUCATION, table_2["changepoint"], intervals=None)
    assert ours["median"].tolist() == approx([y for x in levels for y in table_2[x]], abs=0.1)
    wanted = [raw[f"median_{what}"][x] for x in levels for what in ("changepoint", "onset")]
    ours = predictions.medians(fit, EDUCATION, intervals=None)
    assert ours["median"].tolist() == approx(wanted, abs=0.1)


@pytest.mark.parametrize("onset", [75.0, 90.0])
def test_the_closed_form_curve_agrees_with_numerical_integration(paper, onset):
    fit, expected = paper[1], []
    times = onset - np.array([10, 4, 1, 0])
    for level in (0, 1):
        subject = Subject(fit, {"low_education": level})
        weights = subject.weights * subject.leaves_at(onset, "onset")[:, 0]
        means = subject.gaussian([visit(subject.columns, t, "BVRT") for t in times])[0]
        expected += list(np.average(means, 0, weights))
    table = predictions.score_curve(fit, EDUCATION, times, onset=onset, intervals=None)
    assert table["mean"].tolist() == approx(expected, abs=1e-6)


def test_marginal_survival_is_log_normal(paper):
    fit, params = paper[1], jm.datasets.PAPER_PARAMS
    eta, times = params["onset.log_changepoint"], np.array([0, 70, 85, 100])
    median = np.exp(params["onset.intercept"] + eta * params["changepoint.intercept"])
    onset = stats.lognorm(np.hypot(eta * params["changepoint.sd"], params["onset.sd"]), 0, median)
    table = predictions.survival(fit, {"low_education": 0}, times, intervals=None)
    assert table["survival"].to_numpy() == approx(onset.sf(times), abs=1e-6)
    table = predictions.hazard(fit, {"low_education": 0}, times, intervals=None)
    assert table["hazard"].to_numpy() == approx(onset.pdf(times) / onset.sf(times), rel=1e-4)
    assert predictions.hazard_ratios(fit).empty
