"""The likelihood of one subject, under the user's own transformations."""

import jax
import numpy as np
import optax
import pytest

import jmjax as jm
from benchmarks.scenarios import SCENARIOS
from tests.models.examples import EXAMPLES

pytestmark = pytest.mark.usefixtures("float64")


@pytest.mark.parametrize("name", EXAMPLES)
def test_vmap_of_subject_is_per_subject(name):
    model, cohort, _ = EXAMPLES[name]
    f = jm.likelihood(model, cohort)
    theta = f.pack(EXAMPLES[name].params())
    each = jax.vmap(f.subject, (None, 0))(theta, f.subjects)
    np.testing.assert_allclose(each, f.per_subject(theta), rtol=1e-10)


def test_minibatches_in_an_optax_loop_reach_the_fit():
    case = SCENARIOS["classes"]
    fit = jm.fit(case.model, case.draw(1), init=case.truth)
    f = jm.likelihood(fit, fit.cohort)
    optimiser = optax.adam(optax.cosine_decay_schedule(0.03, 400))

    def loss(theta, rows):
        batch = jax.tree.map(lambda array: array[rows], f.subjects)
        return -jax.vmap(f.subject, (None, 0))(theta, batch).mean()

    @jax.jit
    def step(theta, state, rows):
        updates, state = optimiser.update(jax.grad(loss)(theta, rows), state)
        return theta + updates, state

    theta = fit.theta + 0.2
    assert f.values(theta).sum() < fit.loglik - 50
    state = optimiser.init(theta)
    for rows in np.random.default_rng(0).integers(len(f.ids), size=(400, 100)):
        theta, state = step(theta, state, rows)
    assert f.values(theta).sum() > fit.loglik - 1
