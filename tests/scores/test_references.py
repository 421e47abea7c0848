"""Default fits of ordinal scores and of serial correlation, beside accurate ones."""

import pytest

import jmjax as jm
from tests import references


@pytest.mark.parametrize("name", references.GENERAL)
@pytest.mark.filterwarnings("error::jmjax.FitWarning")
def test_default_fit(data_file, name):
    data_file(references.data_file(name))
    case = references.load(name)
    fit = jm.fit(case.model, case.cohort)
    assert fit.converged
    assert (len(case.cohort), fit.n_parameters) == (case.raw["n_subjects"], case.n_parameters)
    assert fit.loglik == pytest.approx(case.loglik, abs=0.01)
    assert set(case.errors) == set(fit.params.index)
    gaps = references.gaps(case, fit)
    assert gaps.estimate < 0.05
    assert gaps.se < 0.02
