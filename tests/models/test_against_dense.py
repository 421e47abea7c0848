import numpy as np
import pytest

import jmjax as jm
from tests import dense, references
from tests.models.examples import CHANGEPOINT, EXAMPLES, LATENT_CLASS


def both(example):
    params = example.params()
    fit = jm.fit(example.model, example.cohort, fixed=params)
    ours = jm.likelihood(fit, example.cohort).values(fit.theta)
    assert fit.loglik == pytest.approx(ours.sum(), abs=1e-9)
    return ours, dense.log_likelihood(example.model, example.cohort, params)


@pytest.mark.parametrize("name", LATENT_CLASS)
def test_latent_class_likelihood(name):
    ours, slow = both(EXAMPLES[name])
    np.testing.assert_allclose(ours, slow, rtol=0, atol=1e-4)
    assert ours.sum() == pytest.approx(slow.sum(), abs=1e-4)


@pytest.mark.parametrize("name", CHANGEPOINT)
def test_changepoint_likelihood(name):
    ours, slow = both(EXAMPLES[name])
    np.testing.assert_allclose(ours, slow, rtol=0, atol=0.002)
    assert ours.sum() == pytest.approx(slow.sum(), abs=0.01)


@pytest.mark.parametrize("name", EXAMPLES)
def test_unpack_undoes_pack(name):
    model, cohort, _ = EXAMPLES[name]
    f, params = jm.likelihood(model, cohort), EXAMPLES[name].params()
    again = {name: float(value) for name, value in f.unpack(f.pack(params)).items()}
    assert tuple(again) == f.names
    assert again == pytest.approx(params, rel=1e-8)


@pytest.mark.parametrize("name", LATENT_CLASS)
def test_the_order_of_the_classes_does_not_matter(name):
    model, cohort, _ = EXAMPLES[name]
    f, params = jm.likelihood(model, cohort), EXAMPLES[name].params()
    order = np.roll(np.arange(model.classes), 1)
    theta, moved = f.pack(params), f.pack(references.relabelled(params, model, order))
    np.testing.assert_allclose(f.values(moved), f.values(theta), atol=1e-8)
    first, second = (f.mixture.in_standard_order(x) for x in (theta, moved))
    np.testing.assert_allclose(f.values(first), f.values(theta), atol=1e-8)
    np.testing.assert_allclose(*(list(f.unpack(x).values()) for x in (first, second)), rtol=1e-7)
