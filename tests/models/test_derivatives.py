import jax
import numpy as np
import pytest

import jmjax as jm
from tests.models.examples import CHANGEPOINT, EXAMPLES, cohort

STEP = 1e-5


def differences(function, theta):
    steps = STEP * np.eye(len(theta))
    return np.array([(function(theta + h) - function(theta - h)) / (2 * STEP) for h in steps])


def assert_close(gradient, hessian, slopes, curvatures, tolerance):
    """Each entry, in units of its own parameters' curvature."""
    size = np.sqrt(abs(np.diag(curvatures)).clip(1))
    np.testing.assert_allclose(gradient / size, slopes / size, rtol=0, atol=tolerance)
    size = np.outer(size, size)
    np.testing.assert_allclose(hessian / size, curvatures / size, rtol=0, atol=tolerance)


def at_example(name, refinement=0):
    model, given, _ = EXAMPLES[name]
    f = jm.Likelihood(jm.likelihood(model, given).mixture.changed(refinement=refinement), given)
    return f, f.pack(EXAMPLES[name].params())


@pytest.mark.parametrize("name", EXAMPLES)
def test_derivatives_agree_with_differences(name):
    # The change point's nodes stand still under `derivatives` and move under differences, so the
    # two differ by the quadrature's error. That of the sharp quartic needs the finer rule.
    tolerance = 1e-3 if name in CHANGEPOINT else 1e-6
    f, theta = at_example(name, refinement=int(name.startswith("degree 4")))
    at = f.derivatives(theta)
    assert at.value == pytest.approx(f.values(theta).sum(), abs=1e-8)
    slopes = differences(lambda x: f.values(x).sum(), theta)
    curvatures = differences(lambda x: f.derivatives(x).gradient, theta)
    assert_close(at.gradient, at.hessian, slopes, curvatures, tolerance)


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize(
    ("name", "tolerance"),
    [("two markers, spline and step baselines", 1e-8), ("broken stick, competing causes", 1e-3)],
)
def test_jax_agrees_with_differences_and_with_derivatives(name, tolerance):
    f, theta = at_example(name)
    grad, at = jax.jit(jax.grad(f)), f.derivatives(theta)
    gradient, hessian = grad(theta), jax.jit(jax.hessian(f))(theta)
    slopes = differences(lambda x: f.values(x).sum(), theta)
    assert_close(gradient, hessian, slopes, differences(grad, theta), 1e-6)
    assert_close(at.gradient, at.hessian, gradient, hessian, tolerance)


def test_the_papers_rule_has_exact_derivatives():
    model = jm.ChangePointModel("B", origin=75, changepoint="x", quadrature="gauss-hermite")
    f = jm.likelihood(model, cohort("onset"))
    theta = 0.2 * np.random.default_rng(1).normal(size=len(f.names))
    at, slopes = f.derivatives(theta), differences(lambda x: f.values(x).sum(), theta)
    curvatures = differences(lambda x: f.derivatives(x).gradient, theta)
    assert_close(at.gradient, at.hessian, slopes, curvatures, 1e-6)


# A hang inside compiled code never sees a signal, so the timeout runs on a thread.
@pytest.mark.timeout(300, method="thread")
@pytest.mark.usefixtures("float64")
def test_hessian_of_the_papers_model_at_3000_subjects():
    f = jm.likelihood(jm.datasets.PAPER_MODEL, jm.datasets.paper_cohort(3000))
    theta, grad = f.pack(jm.datasets.PAPER_PARAMS), jax.jit(jax.grad(f))
    gradient, hessian, at = grad(theta), jax.jit(jax.hessian(f))(theta), f.derivatives(theta)
    step = 1e-3 * np.random.default_rng(0).normal(size=len(theta)) / np.sqrt(abs(np.diag(hessian)))
    ahead, behind = theta + step, theta - step
    np.testing.assert_allclose(
        gradient @ step, (f.values(ahead) - f.values(behind)).sum() / 2, 1e-5
    )
    change = (grad(ahead) - grad(behind)) / 2
    np.testing.assert_allclose(hessian @ step, change, rtol=0, atol=1e-5 * abs(change).max())
    assert_close(at.gradient, at.hessian, gradient, hessian, 5e-3)


@pytest.mark.usefixtures("float64")
def test_jit_and_vmap():
    f, theta = at_example("degree 4, no random effect, time since entry")
    thetas = theta + np.array([[0], [0.1], [-0.1]])
    expected = np.array([f.values(x) for x in thetas])
    np.testing.assert_allclose(jax.vmap(f.per_subject)(thetas), expected, rtol=1e-10)
    assert jax.jit(f)(theta) == pytest.approx(expected[0].sum(), rel=1e-12)


def test_single_precision_is_refused():
    f, theta = at_example("degree 4, no random effect, time since entry")
    for function in (f, f.per_subject, jax.jit(f), jax.grad(f)):
        with jax.enable_x64(False), pytest.raises(jm.InputError, match="needs float64"):
            function(theta)
