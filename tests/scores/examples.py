"""A few models that cover the kinds of score, on the small cohort of `tests.models.examples`."""

import functools

import numpy as np

import jmjax as jm
from jmjax.hazards import Piecewise, Weibull
from jmjax.links import Beta, Censored, Linear, Ordinal, Rounded, Splines
from tests.models import examples
from tests.models.examples import AGES, Example

ITEMS = [f"item{k}" for k in range(5)]
IDS = [0, 2, 4, 9, 13, 18]  # diagnosed or not, dead or not, one exact onset, one with no score


@functools.cache
def cohort(outcome):
    """With coarser scores too. D and E fall as the others rise."""
    plain = examples.cohort(outcome)
    visits, random = plain.visits, np.random.default_rng(2)

    def cut(scores, *thresholds):
        return sum(scores > x for x in thresholds).where(scores.notna())

    visits = visits.assign(
        H=cut(visits["B"], 5, 7, 10) ** 2,  # levels need not be evenly spaced
        D=(40 - visits["A"]).clip(12, 24),
        E=15 - visits["B"],
        top=visits["B"].clip(upper=8),
        **{
            name: cut(visits["A"] + random.normal(0, 6, len(visits)), *[20, 26][: 1 + k % 2])
            for k, name in enumerate(ITEMS)
        },
    )
    return jm.Cohort(visits, plain.subjects, id="id", time="age", outcome=plain.columns.outcome)


MIXED = "ordinal, falling and censored at both ends, continuous; classes, illness-death"
KNOT = "rounded splines, knot with three random effects, competing causes"
FIVE = "five ordinal markers with their own intercepts"
CURE = "change point with a ceiling, cure, illness-death"
ROUNDED = "change point with a rounded link"
AUTOREGRESSIVE = "autoregressive, two markers of which one falls, classes, knot"
BROWNIAN = "change point with Brownian motion"

EXAMPLES = {
    MIXED: Example(
        jm.LatentClassModel(
            {"H": Ordinal(), "D": Censored(12, 24, Beta(0, 40), step=1), "C": Linear()},
            falling=["D"],
            classes=2,
            by_class="1 + t",
            common="x",
            random="1 + t",
            class_variance=True,
            contrasts="x",
            membership="z",
            hazards={
                "onset": Weibull("x"),
                "death": Piecewise(knots=AGES, classes="common"),
                "death_after_onset": Weibull(classes="common"),
            },
        ),
        cohort("illness-death"),
    ),
    KNOT: Example(
        jm.LatentClassModel(
            {"B": Rounded(Splines([0, 8, 15]))},
            classes=2,
            common="x",
            knot=jm.Knot(unit=5, smoothing=0.3),
            hazards={"onset": Weibull("x"), "death": Weibull(classes="common")},
        ),
        cohort("competing"),
    ),
    FIVE: Example(
        jm.LatentClassModel(dict.fromkeys(ITEMS, Ordinal()), common="t", falling=[]),
        cohort(None),
    ),
    CURE: Example(
        jm.ChangePointModel(
            "top",
            link=Censored(high=8),
            degree=1,
            random=[0, 2],
            origin=75,
            unit=10,
            changepoint="x",
            cure="1",
            hazards={"death": Weibull(changepoint=True), "death_after_onset": Weibull()},
        ),
        cohort("illness-death"),
        {"trajectory2.intercept": -0.4},
    ),
    ROUNDED: Example(
        jm.ChangePointModel(
            "C", link=Rounded(Beta(0, 10)), degree=2, random=[0], origin=75, unit=10, onset="x"
        ),
        cohort("onset"),
    ),
    AUTOREGRESSIVE: Example(
        jm.LatentClassModel(
            {"A": Beta(0, 40), "E": Linear()},
            falling=["E"],
            serial="autoregressive",
            classes=2,
            common="x",
            class_variance=True,
            knot=jm.Knot(unit=5, smoothing=0.3),
            hazards={"onset": Weibull("x")},
        ),
        cohort("onset"),
    ),
    BROWNIAN: Example(
        jm.ChangePointModel(
            "A", link=jm.links.Identity(), serial="brownian", degree=2, origin=75, unit=10
        ),
        cohort("onset"),
    ),
}


@functools.cache
def fitted(name):
    example = EXAMPLES[name]
    return jm.fit(example.model, example.cohort, fixed=example.params())
