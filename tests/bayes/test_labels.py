from dataclasses import replace

import numpy as np
import pytest
from numpyro.distributions import Normal

import jmjax as jm
from benchmarks.scenarios import T
from jmjax.bayes.labels import Labels
from jmjax.bayes.peaks import Surface
from jmjax.bayes.priors import Prior, ordinary_theta
from jmjax.log_likelihood import Likelihood
from jmjax.models.binding import bind

pytestmark = pytest.mark.filterwarnings("ignore::jmjax.FitWarning")

FIRST, SECOND, THIRD = (f"mean.intercept[{g}]" for g in (1, 2, 3))
BY_CLASS = ["mean.intercept", f"mean.{T}", "onset.scale"]


@pytest.mark.parametrize(
    ("name", "prior", "order"),
    [
        (FIRST, Normal(30.0, 0.5), (1, 2)),
        (FIRST, Normal(25.0, 0.5), (2, 1)),
        (SECOND, Normal(30.0, 0.5), (2, 1)),
        (FIRST, Normal(26.0, 10.0), (1, 2)),  # too vague to overturn the fit's order
        ("membership.intercept[1]", Normal(-0.4, 0.1), (2, 1)),
    ],
)
def test_the_classes_take_the_order_that_suits_the_priors(fit, name, prior, order, tmp_path):
    options = {"priors": {name: prior}, "draws": 150, "warmup": 100, "chains": 2}
    jm.sample(fit.model, fit.cohort, init=fit, **options).save(tmp_path / "run")
    posterior = jm.load(tmp_path / "run").extend(150, fit.cohort, {name: prior})
    assert posterior.converged and posterior.classes_in_fit == order
    assert ("order of the classes differs" in " ".join(str(posterior).split())) == (order != (1, 2))
    ours, theirs = posterior.summary(), fit.summary()
    for own, in_fit in enumerate(order, 1):
        for stem in BY_CLASS:
            estimate, se = theirs.loc[f"{stem}[{in_fit}]", ["estimate", "se"]]
            assert ours["estimate"][f"{stem}[{own}]"] == pytest.approx(estimate, abs=se)
        seen = posterior.sample.seen_by_class[own - 1].values["y"]
        assert seen.low == pytest.approx(
            fit.sample.seen_by_class[in_fit - 1].values["y"].low, abs=1
        )


@pytest.fixture(scope="module")
def three_classes(fit):
    hazards = {"onset": jm.hazards.Weibull("x", classes="proportional")}
    model = replace(fit.model, classes=3, hazards=hazards)
    return Likelihood(bind(model, fit.cohort), fit.cohort)


def labels_of(likelihood, priors):
    return Labels.of(Surface(likelihood, Prior.of(likelihood.mixture, priors)))


@pytest.mark.parametrize(
    ("priors", "groups"),
    [
        ({"mean.x": Normal(1, 1)}, [0, 0, 0]),
        ({SECOND: Normal(25, 1)}, [0, 1, 0]),
        ({name: Normal(25, 9) for name in (FIRST, SECOND, THIRD)}, [0, 0, 0]),
        ({FIRST: Normal(25, 9), SECOND: Normal(25, 9), THIRD: Normal(20, 9)}, [0, 0, 2]),
        ({"onset.scale": Normal(90, 5)}, [0, 0, 2]),  # the baseline is the last class's
        ({"onset.class[1]": Normal(1, 1)}, [0, 1, 2]),
        ({"onset.class[1]": Normal(0, 1)}, [0, 1, 0]),  # a swap changes only its sign
        ({f"membership.intercept[{g}]": Normal(0, 1) for g in (1, 2)}, [0, 0, 2]),
    ],
)
def test_which_classes_the_priors_tell_apart(three_classes, priors, groups):
    assert labels_of(three_classes, priors).group.tolist() == groups


def test_relabelling_leaves_a_named_class_where_it_is(three_classes):
    mixture = three_classes.mixture
    values = mixture.unpack(ordinary_theta(mixture)) | {FIRST: 33, SECOND: 27, THIRD: 21}
    reference = mixture.pack(values)
    orders = np.array([[0, 1, 2], [0, 2, 1], [1, 0, 2]])
    draws = np.array([[mixture.relabelled(reference, order) for order in orders]])
    labels = labels_of(three_classes, {FIRST: Normal(30, 5)})
    aligned = labels.aligned(draws, reference)
    intercepts = [[mixture.unpack(x)[name] for name in (FIRST, SECOND, THIRD)] for x in aligned[0]]
    np.testing.assert_allclose(intercepts, [[33, 27, 21], [33, 27, 21], [27, 33, 21]])
    assert labels.count_switched(aligned, reference) == 1
