"""Models with known truths, for what no peer can check. Tests and notebooks use them too."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

import jmjax as jm
from jmjax import hazards, links

T = "I((age - 75) / 10)"


@dataclass(frozen=True)
class Scenario:
    model: Any
    truth: dict
    subjects: int = 1000
    design: dict = field(default_factory=dict)

    def draw(self, seed, subjects=None, **design):
        random, count = np.random.default_rng([seed, 1]), subjects or self.subjects
        table = pd.DataFrame(
            {"x": random.integers(2, size=count), "entry": random.uniform(65, 85, count)}
        )
        options = {"schedule": [0, 3, 6, 9, 12], "dropout": 0.05} | self.design | design
        return jm.simulate(self.model, table, params=self.truth, seed=seed, **options)


def numbered(stem, values, end=""):
    return {f"{stem}{k}{end}": x for k, x in enumerate(values, 1)}


def by_class(stem, values):
    return numbered(f"{stem}[", values, "]")


def weibull(name, shape, scale):
    if np.ndim(shape):
        return by_class(f"{name}.shape", shape) | by_class(f"{name}.scale", scale)
    return {f"{name}.shape": shape, f"{name}.scale": scale}


def classes(markers="y", count=2, **options):
    return jm.LatentClassModel(markers, classes=count, by_class=T, common="x", **options)


def changepoint(**options):
    return jm.ChangePointModel(
        "y", **{"degree": 2, "random": [0], "origin": 75, "unit": 10, "onset": "x"} | options
    )


TWO_CLASSES = {
    "membership.intercept[1]": 0.4,
    **by_class("mean.intercept", [30, 25]),
    **by_class(f"mean.{T}", [-1, -5]),
    "mean.x": 2,
    "random.var(intercept)": 6,
    "residual.sd": 2,
}
ONSET = weibull("onset", [14, 12], [96, 86]) | {"onset.x": -0.5}
DEATH = weibull("death", 10, 92)
COMMON = hazards.Weibull(classes="common")

BEND = {
    "trajectory0.intercept": 12,
    "trajectory1.intercept": -0.6,
    "trajectory2.intercept": -0.05,
    "random.var(0)": 1.3,
    "residual.sd": 1.0,
    "changepoint.intercept": 4.43,
    "changepoint.sd": 0.08,
    "onset.intercept": 0.95,
    "onset.x": 0.03,
    "onset.log_changepoint": 0.8,
    "onset.sd": 0.045,
}
UNLINKED = {k: x for k, x in BEND.items() if k not in ("trajectory0.intercept", "residual.sd")}

SCENARIOS = {
    "classes": Scenario(classes(hazards={"onset": hazards.Weibull("x")}), TWO_CLASSES | ONSET, 500),
    "semi-Markov": Scenario(
        classes(
            hazards={
                "onset": hazards.Weibull("x"),
                "death": COMMON,
                "death_after_onset": hazards.Weibull(classes="common", semi_markov=True),
            }
        ),
        TWO_CLASSES | ONSET | DEATH | weibull("death_after_onset", 1.4, 7),
    ),
    "spline and step baselines": Scenario(
        classes(
            hazards={
                "onset": hazards.Piecewise("x", knots=[65, 78, 85, 98], classes="proportional"),
                "death": hazards.Splines(knots=[65, 98], classes="common"),
                "death_after_onset": hazards.Piecewise(knots=[65, 85, 98], classes="common"),
            }
        ),
        TWO_CLASSES
        | numbered("onset.rate", [0.03, 0.07, 0.15])
        | {"onset.x": -0.5, "onset.class[1]": -1.2}
        | numbered("death.weight", [0.2, 0.3, 0.5, 1.0])
        | numbered("death_after_onset.rate", [0.12, 0.25]),
        2000,
    ),
    "two markers, illness-death": Scenario(
        classes(
            {"y": links.Identity(), "z": links.Splines([-40, 0, 40])},
            contrasts="x",
            hazards={"onset": hazards.Weibull("x"), "death": COMMON, "death_after_onset": COMMON},
        ),
        {k: x for k, x in TWO_CLASSES.items() if k != "residual.sd"}
        | {"residual.sd(y)": 2, "residual.sd(z)": 3, "marker.sd(y)": 1.5, "marker.sd(z)": 2}
        | {"contrast.x(y)": 0.5, "link.offset(z)": -3}
        | numbered("link.weight", [10, 20, 20, 15], "(z)")
        | ONSET
        | DEATH
        | weibull("death_after_onset", 8, 82),
        design={"missing": 0.1},
    ),
    "knot": Scenario(
        jm.LatentClassModel(
            "y", classes=2, knot=jm.Knot(random=False), hazards={"onset": hazards.Weibull("x")}
        ),
        {k: x for k, x in TWO_CLASSES.items() if T not in k and k != "mean.x"}
        | by_class("knot.time", [84, 77])
        | by_class("knot.u", [-3, -6])
        | by_class("knot.v", [-2.5, -4])
        | ONSET,
    ),
    "change point": Scenario(changepoint(), BEND, 500),
    "change point with death": Scenario(
        changepoint(
            hazards={
                "death": hazards.Weibull(changepoint=True),
                "death_after_onset": hazards.Weibull(),
            }
        ),
        BEND
        | weibull("death", 9, 21)
        | {"death.log_changepoint": -3}
        | weibull("death_after_onset", 7, 78),
    ),
    "change point with a competing cause": Scenario(
        changepoint(hazards={"death": hazards.Weibull("x")}), BEND | DEATH | {"death.x": 0.4}
    ),
    "cure": Scenario(
        changepoint(cure="x"),
        BEND | {"changepoint.intercept": 4.35, "cure.intercept": -1, "cure.x": 0.5},
    ),
    "change point with a link": Scenario(
        changepoint(link=links.Beta(0, 100, 0.01)),
        UNLINKED
        | {
            "trajectory2.intercept": -0.015,
            "link.a": 1.5,
            "link.b": 0.8,
            "link.location": 0.6,
            "link.scale": 0.06,
        },
    ),
    "broken stick": Scenario(changepoint(degree=1), BEND | {"trajectory2.intercept": -0.6}, 500),
}
