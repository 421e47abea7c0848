"""One small estimated model, for the tests that need standard errors."""

import functools

import numpy as np
import pandas as pd

import jmjax as jm

SLOPE = "I((age - 75) / 10)"
MODEL = jm.LatentClassModel(
    {"A": jm.links.Beta(0, 40)},
    classes=2,
    by_class=f"1 + {SLOPE}",
    common="x",
    random="1",
    hazards={"onset": jm.hazards.Weibull("x"), "death": jm.hazards.Weibull(classes="common")},
)
TRUTH = {
    "membership.intercept[1]": 0.3,
    "mean.intercept[2]": -1.5,
    f"mean.{SLOPE}[1]": -0.3,
    f"mean.{SLOPE}[2]": -2.5,
    "mean.x": 0.6,
    "random.var(intercept)": 0.7,
    "link.a": 1.4,
    "link.b": 1.1,
    "link.location": 0.6,
    "link.scale": 0.06,
    "onset.shape[1]": 12.0,
    "onset.shape[2]": 12.0,
    "onset.scale[1]": 95.0,
    "onset.scale[2]": 82.0,
    "onset.x": -0.4,
    "death.shape": 9.0,
    "death.scale": 92.0,
}


@functools.cache
def cohort(size=600):
    random = np.random.default_rng(0)
    subjects = pd.DataFrame(
        {"x": random.integers(2, size=size), "entry": random.uniform(66, 80, size)}
    )
    return jm.simulate(MODEL, subjects, params=TRUTH, schedule=[0, 2, 4, 7, 10], dropout=0.05)


@functools.cache
def fit():
    return jm.fit(MODEL, cohort(), init=TRUTH)


def visits():
    """The first subjects, with no outcome columns."""
    return (
        cohort().visits[["id", "age", "A"]].merge(cohort().subjects[["id", "x"]]).query("id <= 12")
    )
