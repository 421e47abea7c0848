import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, special

from jmjax.engine import blocks, small
from jmjax.numerics import lockstep, quadrature, splines
from jmjax.numerics.roots import bisect, inverse_of
from jmjax.numerics.special import beta_cdf, log_normal_tail

pytestmark = pytest.mark.usefixtures("float64")


@pytest.mark.parametrize(("a", "b"), [(0.1, 0.3), (1.4, 0.42), (5, 30), (45, 45), (49, 0.2)])
def test_beta_cdf_matches_scipy(a, b):
    x = np.linspace(0.001, 0.999, 41)
    np.testing.assert_allclose(beta_cdf(a, b, x), special.betainc(a, b, x), atol=1e-11)


def test_beta_cdf_refuses_shapes_that_its_series_cannot_reach():
    assert np.isnan(beta_cdf(80.0, 2.0, np.array([0.3]))).all()


def test_normal_tail_and_its_slope_far_out():
    z = np.array([-1e4, -8, 0, 3, 34.9, 35.1, 200])
    np.testing.assert_allclose(log_normal_tail(z), special.log_ndtr(-z), rtol=1e-12, atol=1e-10)
    slope = -np.exp(-z * z / 2 - special.log_ndtr(-z)) / np.sqrt(2 * np.pi)
    np.testing.assert_allclose(jax.vmap(jax.grad(log_normal_tail))(z), slope, rtol=1e-9)


@pytest.mark.parametrize("size", [1, 2, 5])
def test_unrolled_inverse_matches_lapack(size):
    factor = np.random.default_rng(size).normal(size=(7, size, size))
    matrix = factor @ factor.mT
    inverse, log_determinant = small.invert_plus_identity(np.moveaxis(matrix, 0, -1))
    np.testing.assert_allclose(np.moveaxis(inverse, -1, 0), np.linalg.inv(np.eye(size) + matrix))
    np.testing.assert_allclose(log_determinant, np.linalg.slogdet(np.eye(size) + matrix)[1])


def test_spline_areas_integrate_the_heights_even_past_the_knots():
    knots = np.array([0.0, 1, 2.5, 4])
    area = integrate.quad_vec(
        lambda x: splines.basis(knots, 3, np.array(x))[0], 0, 5, points=knots
    )[0]
    np.testing.assert_allclose(splines.basis(knots, 3, np.array(5.0))[1], area, atol=1e-10)


@pytest.mark.parametrize("seed", range(5))
def test_a_split_rule_integrates_steps_exactly(seed):
    breaks = np.random.default_rng(seed).uniform(-0.5, 1.5, (6, 30))
    nodes, weights = quadrature.split_at_breaks(breaks, 10)
    steps = (nodes[None] > breaks[:, None]).sum(0)
    exact = ((1 - breaks.clip(0, 1) ** 3) / 3).sum(0)
    np.testing.assert_allclose((weights * steps * nodes**2).sum(0), exact, atol=1e-13)


@pytest.mark.parametrize("seed", range(5))
def test_blocks_hold_every_visit_once(seed):
    random = np.random.default_rng(seed)
    count = np.r_[random.poisson(3, 300), 200]
    values = random.random(count.sum())
    data = blocks.Data(None, blocks.Visits(values, markers=np.ones((1, len(values)))))
    rows = blocks.Rows(data, count.cumsum() - count, count)
    buckets = blocks.cut(rows, 256, multiple=3)
    sums = np.concatenate([x.blocks.visits.designs.sum((1, 2)).ravel() for x in buckets])
    expected = np.bincount(np.repeat(np.arange(len(count)), count), values)
    np.testing.assert_allclose(sums[blocks.in_order(buckets)], expected)
    assert all(len(x.subjects) % 3 == 0 for x in buckets)


def test_bisection_stops_exactly_at_the_ends():
    found = bisect(np.exp, np.array([0.1, 2, 100]), 0.0, 3.0)
    np.testing.assert_allclose(found, [0, np.log(2), 3], rtol=1e-12)


@pytest.mark.parametrize(
    ("function", "low", "high"),
    [
        (jnp.arcsinh, -np.inf, np.inf),
        (lambda x: jnp.log(x + 1), -1, np.inf),
        (lambda x: jnp.arctanh(x / 60), -60, 60),
        (lambda x: jnp.exp(x / 10), -np.inf, np.inf),
    ],
)
def test_a_tabulated_inverse_and_its_slope(function, low, high):
    points = np.array([-0.999, -0.5, 0, 1e-3, 2, 30, 59.9])
    found, slopes = jax.jvp(
        lambda scale: inverse_of(lambda x: scale * function(x), function(points), low, high, 3.0),
        (1.0,),
        (1.0,),
    )
    np.testing.assert_allclose(found, points, rtol=1e-7, atol=1e-8)
    expected = -function(points) / jax.vmap(jax.grad(function))(points)
    np.testing.assert_allclose(slopes, expected, rtol=1e-4, atol=1e-5)


def test_a_tabulated_inverse_stops_at_the_bounds():
    found = inverse_of(jnp.arcsinh, np.array([-50.0, 50.0]), -2.0, 3.0, 1.0)
    np.testing.assert_allclose(found, [-2, 3])


def test_lockstep_batches_tasks_of_unequal_length_and_isolates_a_failure():
    sizes = []

    def double(requests):
        sizes.append(len(requests))
        return [2 * x for x in requests]

    def task(steps):
        value = 1
        for _ in range(steps):
            value = lockstep.batched("key", double, value)
        return value / (steps - 2)

    futures = lockstep.run_together([lambda n=n: task(n) for n in (1, 2, 3)])
    assert sizes == [3, 2, 1]
    assert (futures[0].result(), futures[2].result()) == (-2, 8)
    assert isinstance(futures[1].exception(), ZeroDivisionError)
