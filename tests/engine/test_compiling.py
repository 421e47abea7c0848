"""Compiled code depends on structure alone, and the memory held for it is bounded."""

import contextlib
import gc
import weakref

import jax
import numpy as np
import pytest

import jmjax as jm
from jmjax.engine import compiling
from tests.models.examples import tables
from tests.test_own_parts import CASES

pytestmark = pytest.mark.filterwarnings("ignore::jmjax.FitWarning")


@contextlib.contextmanager
def compilations():
    """A list that gains an entry whenever JAX lowers a function."""
    seen = []

    def listen(event, seconds, **details):
        if event.endswith("jaxpr_to_mlir_module_duration"):
            seen.append(details.get("fun_name"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield seen
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def analyse(kind, x, marker, cause, seed):
    """A fit and predictions in which every name, formula, knot and value may differ."""
    visits, subjects = tables()
    random = np.random.default_rng(seed)
    subjects = subjects.assign(**{x: random.normal(size=len(subjects))})
    visits = visits.assign(**{marker: visits["A"].clip(seed)})
    outcome = jm.RightCensored("end", "status", "entry", {1: "onset", 2: cause})
    cohort = jm.Cohort(visits, subjects, id="id", time="age", outcome=outcome)
    term = f"I({x} / 2)" if seed else x
    other = jm.hazards.Piecewise(term, knots=[65, 80 + seed, 102])
    if kind == "classes":
        hazards = {"onset": jm.hazards.Weibull(term), cause: other}
        markers = {marker: jm.links.Beta(0, 40), "B": jm.links.Splines([0, 8 + seed, 15])}
        model = jm.LatentClassModel(markers, classes=2, common=term, hazards=hazards)
    else:
        model = jm.ChangePointModel(
            marker, degree=2, random=[0], origin=75 + seed, onset=term, hazards={cause: other}
        )
    f = jm.likelihood(model, cohort)
    assert f.derivatives(np.zeros(len(f.names))).finite
    fit = jm.fit(model, cohort, fixed=f.mixture.unpack(np.zeros(len(f.names))))
    jm.predictions.risk(fit, cohort, 75, 5)
    jm.predictions.score_curve(fit, {x: [0]}, [75, 80])
    jm.simulate(fit)


@pytest.mark.parametrize("kind", ["classes", "change point"])
def test_names_formulas_and_data_cause_no_compiling(kind):
    with compilations() as first:
        analyse(kind, "CEP", "MMSE", "death", seed=0)
    with compilations() as second:
        analyse(kind, "male", "BVRT", "dropout", seed=1)
    assert first
    assert second == []


def test_nor_does_the_size_of_a_simulated_cohort():
    case = CASES["classes"]
    case.draw(1, subjects=50)
    with compilations() as again:
        case.draw(2, subjects=3000)
    assert [name for name in again if "lambda" not in name] == []  # those try the user's parts


def test_code_that_was_not_used_for_longest_is_let_go():
    def double(model):
        return jax.tree.map(lambda x: 2 * x, model)

    def jitted(number):
        return compiling._jitted(double, (), jax.tree.structure({str(number): 0}), True)

    assert jitted(0)({"0": 1.0}) == {"0": 2.0}
    oldest = weakref.ref(jitted(0).__wrapped__)
    for number in range(1, compiling.MOST_COMPILED + 1):
        jitted(number)
    gc.collect()
    assert oldest() is None
