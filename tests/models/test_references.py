import dataclasses

import numpy as np
import pytest

import jmjax as jm
from tests import dense, references


@pytest.fixture
def load(data_file):
    def case(name):
        if needed := references.data_file(name):
            data_file(needed)
        return references.load(name)

    return case


@pytest.mark.parametrize("name", references.CHANGEPOINT)
def test_changepoint_likelihood(load, name):
    case = load(name)
    f = jm.likelihood(case.model, case.cohort)
    values = dict(zip(f.ids, f.values(f.pack(case.params)), strict=True))
    assert sum(values.values()) == pytest.approx(case.loglik, abs=0.01)
    for subject in case.raw["subjects"]:
        assert values[subject["id"]] == pytest.approx(subject["loglik"], abs=0.002)


@pytest.mark.parametrize("name", references.CHANGEPOINT)
def test_the_papers_quadrature(load, name):
    case = load(name)
    f = jm.likelihood(dataclasses.replace(case.model, quadrature="gauss-hermite"), case.cohort)
    expected = case.raw["loglik_with_50_node_gauss_hermite"]
    assert f.values(f.pack(case.params)).sum() == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("name", [*references.FITS, "smoothhazard/idm_mspline"])
def test_latent_class_likelihood(load, name):
    case = load(name)
    f = jm.likelihood(case.model, case.cohort)
    assert (len(f.ids), len(f.names)) == (case.raw["n_subjects"], case.n_parameters)
    assert f.values(f.pack(case.params)).sum() == pytest.approx(case.loglik, abs=1e-3)


@pytest.mark.parametrize(
    "name",
    [references.CHANGEPOINT[1], *references.LCMM, *references.SMOOTHHAZARD, "illness_death/small"],
)
def test_the_dense_likelihood_is_itself_right(load, name):
    case = load(name)
    total = dense.log_likelihood(case.model, case.cohort, case.params).sum()
    assert total == pytest.approx(case.loglik, abs=1e-4)


def assert_agrees(case, fit):
    assert fit.converged
    assert fit.loglik == pytest.approx(case.loglik, abs=0.01)
    assert fit.n_parameters == case.n_parameters
    gaps = references.gaps(case, fit)
    assert gaps.estimate < 0.05
    assert gaps.se < 0.02
    assert case.posterior is None or gaps.posterior < 0.005


# benchmarks/reference_fits.py fits them all.
@pytest.mark.parametrize(
    "name",
    [
        "lcmm/mspline_PH_G2",
        "lcmm/multjoint_linear_G2",
        "smoothhazard/idm_weibull_edge_patterns",
        "illness_death/small",
    ],
)
@pytest.mark.filterwarnings("error::jmjax.FitWarning")
def test_default_fit(load, name):
    case = load(name)
    assert_agrees(case, jm.fit(case.model, case.cohort))


@pytest.mark.filterwarnings("ignore::jmjax.FitWarning")
def test_a_degenerate_fit_reports_parameters_that_give_its_likelihood(load):
    case = load("lcmm/competing_G2")
    fit = jm.fit(case.model, case.cohort)
    assert fit.loglik > case.loglik - 0.01
    slow = dense.log_likelihood(case.model, case.cohort, fit.params)
    assert fit.loglik == pytest.approx(slow.sum(), abs=1e-3)


def test_three_classes_reach_the_reference_or_a_true_higher_optimum(load):
    case = load("lcmm/weibull_G3")
    fit = jm.fit(case.model, case.cohort)
    assert fit.loglik > case.loglik - 0.01
    slow = dense.log_likelihood(case.model, case.cohort, fit.params)
    assert fit.loglik == pytest.approx(np.sum(slow), abs=1e-4)
    assert_agrees(case, jm.fit(case.model, case.cohort, init=case.params))
