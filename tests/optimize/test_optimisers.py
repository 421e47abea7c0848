import numpy as np
import pytest
from scipy import optimize

from jmjax.optimize.bfgs import bfgs
from jmjax.optimize.constraints import Constraints
from jmjax.optimize.marquardt import marquardt
from jmjax.optimize.multistart import modes, multistart
from jmjax.optimize.objective import Criteria, Derivatives, Problem

pytestmark = pytest.mark.usefixtures("float64")
methods = pytest.mark.parametrize("method", [marquardt, bfgs])


def rosenbrock(x, order):
    return Derivatives(-optimize.rosen(x), -optimize.rosen_der(x), -optimize.rosen_hess(x))


def two_peaks(x, order):
    (t,) = x
    return Derivatives(
        -((t * t - 1) ** 2) + 0.2 * t, 0.2 - 4 * x * (t * t - 1), np.array([[4 - 12 * t * t]])
    )


@methods
def test_reaches_the_top_of_a_curved_valley(method):
    run = method(Problem(rosenbrock, Criteria(1e-8, 1e-8, 1e-8)), np.array([-1.2, 1, 0.5]), 200)
    assert run.failure is None
    np.testing.assert_allclose(run.theta, 1, atol=1e-4)


@methods
def test_an_infinite_value_is_never_taken_for_the_top(method):
    def cliff(x, order):
        return Derivatives(np.inf if x[0] > 0.5 else x[0], np.ones(1), np.zeros((1, 1)))

    run = method(Problem(cliff), np.zeros(1), 50)
    assert run.failure and run.value <= 0.5


@methods
def test_a_start_that_is_not_finite_fails(method):
    assert "not finite" in method(Problem(rosenbrock), np.full(2, np.nan), 50).failure


def test_leaves_a_saddle_where_the_gradient_is_zero():
    def saddle(x, order):
        return Derivatives(-((x @ x - 1) ** 2), -4 * x * (x @ x - 1), 4 - 12 * np.outer(x, x))

    assert abs(marquardt(Problem(saddle), np.zeros(1), 50).theta[0]) == pytest.approx(1, abs=1e-4)


def test_running_out_of_iterations_is_a_failure():
    assert "3 iterations" in marquardt(Problem(rosenbrock), np.array([-1.2, 1]), 3).failure


@methods
def test_constrained_top_matches_scipy(method):
    circle = Constraints(
        lambda x: (np.array([x @ x - 1]), 2 * x[None]), lambda x, w: 2 * w[0] * np.eye(2)
    )
    run = method(circle.restrict(Problem(rosenbrock)), np.array([0.5, 0.2]), 100)
    expected = optimize.minimize(
        optimize.rosen,
        [0.8, 0.6],
        constraints={"type": "eq", "fun": lambda x: x @ x - 1},
        tol=1e-12,
    )
    np.testing.assert_allclose(run.theta, expected.x, atol=1e-5)


def test_multistart_groups_modes_and_stops_when_a_new_one_is_unlikely():
    starts = (np.array([x]) for x in np.random.default_rng(0).normal(size=100))
    runs = list(multistart(lambda x: marquardt(Problem(two_peaks), x, 50), starts, 100, 0.05))
    best, other = modes(runs)
    assert len(runs) == 12  # the first n with 2 * 3 <= 0.05 n (n - 1)
    assert runs[best[0]].theta[0] > 0 > runs[other[0]].theta[0]
