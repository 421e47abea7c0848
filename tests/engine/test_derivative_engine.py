"""The Taylor arithmetic and the lifting of plain functions, against `jax.hessian`."""

import jax
import jax.flatten_util
import jax.numpy as jnp
import numpy as np
import pytest

from jmjax.engine import taylor
from jmjax.engine.blocks import Table
from jmjax.engine.lifting import as_operands, lift
from jmjax.engine.taylor import COMPONENT, INNER

pytestmark = pytest.mark.usefixtures("float64")
VISITS, CLASSES, SUBJECTS = 4, 3, 5
RANDOM = np.random.default_rng(0)
DESIGN = RANDOM.normal(size=(2, VISITS, 1, SUBJECTS))
SCORES = RANDOM.uniform(1, 2, size=(VISITS, 1, SUBJECTS))
WEIGHTS = RANDOM.uniform(0.5, 2, SUBJECTS)
PARAMETERS = {
    "by_class": RANDOM.normal(size=(2, CLASSES)),
    "common": RANDOM.normal(size=(2, 1)),
    "level": RANDOM.normal(size=CLASSES),
    "scale": RANDOM.uniform(0.5, 1, size=1),
}


def assert_exact(function):
    """`function` takes the parameters, plain or unknown, to one value for each subject."""
    flat, unflatten = jax.flatten_util.ravel_pytree(PARAMETERS)

    def plain(point):
        return function(unflatten(point)).ravel()

    @jax.jit
    def fast(point):
        each = function(taylor.unknowns(unflatten(point)))
        gradients = taylor.gradients_by(each, jnp.eye(len(flat)))
        return each.value.ravel(), gradients, taylor.hessian(each, WEIGHTS, len(flat))

    @jax.jit
    def slow(point):
        hessian = jax.hessian(lambda x: plain(x) @ WEIGHTS)(point)
        return plain(point), jax.jacfwd(plain)(point), hessian

    values, gradients, scattered = fast(flat)
    matrix = np.bincount(scattered.index, scattered.entries, len(flat) ** 2).reshape(len(flat), -1)
    for found, expected in zip(
        (values, gradients, (matrix + matrix.T) / 2), slow(flat), strict=True
    ):
        np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-10)


def total(by_visit):
    return taylor.log_sum_exp(taylor.sum_inner(by_visit), COMPONENT)


def operands(parameters):
    return [taylor.linear(parameters[name], DESIGN) for name in ("by_class", "common")]


STEPS = {
    "sum and difference": lambda a, b: (1.0 - a) + (b - 2.0) - (-a) * SCORES,
    "product": lambda a, b: a * b,
    "square": lambda a, b: a * a,
    "function of one": lambda a, b: taylor.elementwise(jnp.sin, a + b),
    "function of two": lambda a, b: taylor.elementwise(jnp.logaddexp, a, b),
    "function of one twice": lambda a, b: taylor.elementwise(lambda x, y: x * jnp.sin(y), a, a),
    "sum over paths": lambda a, b: taylor.log_sum_exp(a * b, INNER),
    "softmax": lambda a, b: b * (a - taylor.log_sum_exp(a, COMPONENT)),
    "moving position": lambda a, b: taylor.through(a, lambda at: b * jnp.sin(at) * b),
}


@pytest.mark.parametrize("name", STEPS)
def test_each_step(name):
    assert_exact(lambda parameters: total(STEPS[name](*operands(parameters))))


@pytest.mark.parametrize("seed", range(6))
def test_random_compositions_of_steps(seed):
    def function(parameters):
        random, known = np.random.default_rng(seed), operands(parameters)
        for name in random.choice(list(STEPS), 4):
            other = known[random.integers(len(known))]
            pair = (known[-1], other) if random.random() < 0.5 else (other, known[-1])
            known.append(taylor.elementwise(jnp.tanh, STEPS[name](*pair) + known[0]))
        return total(known[-1])

    assert_exact(function)


@jax.jit
def with_a_vector_inside(scale, score):
    return jnp.log(jnp.exp(scale * score * jnp.arange(3.0)).sum())


EQUATIONS = {
    "regression": lambda p, x, y: -(((y - p["by_class"] @ x) / p["scale"]) ** 2),
    "indexing": lambda p, x, y: p["common"][0] * x[1] + jnp.cos(p["by_class"][1] * p["level"]),
    "branches": lambda p, x, y: jnp.where(x @ p["common"] > 0, p["level"] ** 3, y ** p["scale"]),
    "special": lambda p, x, y: jax.scipy.special.log_ndtr(p["level"] + jnp.maximum(x[0], 0)),
    "custom rule": lambda p, x, y: jax.nn.softplus(p["level"] * y) + jax.nn.relu(p["scale"]) ** 2,
    "one jitted step": lambda p, x, y: with_a_vector_inside(p["scale"], y) * p["level"],
}


@pytest.mark.parametrize("is_tabulated", [False, True])
@pytest.mark.parametrize("name", EQUATIONS)
def test_lifting_is_three_vmaps_with_derivatives(name, is_tabulated):
    equation = EQUATIONS[name]
    table = Table(SCORES.ravel(), np.arange(SCORES.size).reshape(SCORES.shape))
    scores = jax.tree.map(jnp.asarray, table if is_tabulated else SCORES)

    def lifted(parameters):
        return lift(equation)(as_operands(parameters), DESIGN, scores)

    found = np.broadcast_to(lifted(PARAMETERS), (VISITS, CLASSES, SUBJECTS))
    for visit, group, subject in [(0, 0, 0), (3, 1, 2), (1, 2, 4)]:
        own = {key: x[..., min(group, x.shape[-1] - 1)] for key, x in PARAMETERS.items()}
        expected = equation(own, DESIGN[:, visit, 0, subject], SCORES[visit, 0, subject])
        assert found[visit, group, subject] == pytest.approx(float(expected), rel=1e-12)
    assert_exact(lambda parameters: total(lifted(parameters)))


def test_a_vector_of_parameters_used_otherwise_is_refused_by_name():
    unknown = as_operands(taylor.unknowns(PARAMETERS))
    with pytest.raises(NotImplementedError, match="only @ and indexing"):
        lift(lambda p: jnp.exp(p["common"]).sum())(unknown)
