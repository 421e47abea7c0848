"""A small cohort with every pattern of follow-up, and a few models that cover the options."""

import functools
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import jmjax as jm
from jmjax.hazards import Piecewise, Splines, Weibull

SIZE = 48


@functools.cache
def tables():
    """Visits and subjects on the age scale, drawn from no model."""
    random, turn = np.random.default_rng(0), np.arange(SIZE)
    entry = random.uniform(66, 82, SIZE)
    healthy = entry + random.uniform(1, 9, SIZE) * (turn % 7 > 0)
    ill, exact, died = turn % 3 == 0, turn % 4 == 1, turn % 5 < 3
    left = healthy + random.uniform(1, 4, SIZE) * ~exact
    # Some are last seen on the day of their last visit, or of their diagnosis.
    after = random.choice([0.02, 1.5, 5], SIZE) * ((turn % 2 == 0) | (ill & exact & died))
    end = np.maximum(left + after, entry + 0.5)
    subjects = pd.DataFrame(
        {
            "id": turn,
            "entry": entry,
            "healthy": healthy,
            "diagnosis": np.where(ill, left, np.nan),
            "end": end,
            "died": died * 1,
            "status": np.where(ill, 1, 2 * died),
            "x": random.integers(2, size=SIZE),
            "z": random.normal(1, 1, SIZE),
        }
    )
    visits = pd.DataFrame({"id": turn.repeat(4), "wave": np.tile(np.arange(4), SIZE)})
    owner = visits["id"].to_numpy()
    age = entry[owner] + 2.5 * visits["wave"]
    level = random.normal(size=SIZE)[owner] - (age - 78) / 8
    for name, top in (("A", 40), ("B", 15), ("C", 10)):
        scores = (top * (0.55 + 0.15 * level + 0.12 * random.normal(size=len(age)))).round()
        seen = (random.random(len(age)) > 0.15) & (owner != 4)
        visits[name] = scores.clip(0, top).where(seen)
    return visits.assign(age=age, t=(age - 75) / 10, first=(visits["wave"] == 0) * 1), subjects


@functools.cache
def cohort(outcome, since_entry=False):
    """With an outcome that is ``"onset"``, ``"competing"``, ``"illness-death"`` or None."""
    visits, subjects = tables()
    entry = None if since_entry else "entry"
    if since_entry:
        visits = visits.assign(age=visits["age"] - subjects["entry"].to_numpy()[visits["id"]])
        times = ("healthy", "diagnosis", "end")
        subjects = subjects.assign(**{x: subjects[x] - subjects["entry"] for x in times})
    outcomes = {
        None: None,
        "onset": jm.RightCensored("end", "ill", entry),
        "competing": jm.RightCensored("end", "status", entry, {2: "death", 1: "onset"}),
        "illness-death": jm.IllnessDeath("healthy", "diagnosis", "end", "died", entry),
    }
    subjects = subjects.assign(ill=subjects["status"] % 2)
    return jm.Cohort(visits, subjects, id="id", time="age", outcome=outcomes[outcome])


class Example(NamedTuple):
    model: Any
    cohort: jm.Cohort
    chosen: dict[str, float] = {}  # noqa: RUF012

    def params(self):
        """Plausible values, none of them special, but for those `chosen`."""
        f = jm.likelihood(self.model, self.cohort)
        theta = 0.2 * np.random.default_rng(1).normal(size=len(f.names))
        return {name: float(value) for name, value in f.unpack(theta).items()} | self.chosen


AGES, YEARS = [65, 76, 83, 102], [0, 2, 6, 20]
BETA, ISPLINES = jm.links.Beta(0, 40), jm.links.Splines([0, 8, 15])

LATENT_CLASS = {
    "two markers, spline and step baselines": Example(
        jm.LatentClassModel(
            {"A": BETA, "B": ISPLINES},
            classes=3,
            by_class="1 + t",
            common="x + first",
            random="1 + t",
            class_variance=True,
            contrasts="x + t",
            membership="z",
            hazards={
                "onset": Splines("x", knots=AGES, classes="proportional", by_class="z"),
                "death": Piecewise("z", knots=[65, 79, 86, 102]),
                "death_after_onset": Piecewise("x", knots=AGES, classes="common", by_class="z"),
            },
        ),
        cohort("illness-death"),
    ),
    "semi-Markov, shapes below 1, time since entry, no marker": Example(
        jm.LatentClassModel(
            classes=2,
            hazards={
                "onset": Weibull(by_class="x"),
                "death": Weibull("x", classes="proportional", by_class="z"),
                "death_after_onset": Weibull("z", semi_markov=True),
            },
        ),
        cohort("illness-death", since_entry=True),
        {
            "onset.shape[1]": 0.6,
            "onset.shape[2]": 2.2,
            "death.shape": 0.8,
            "death_after_onset.shape[1]": 0.45,
            "death_after_onset.shape[2]": 1.3,
        },
    ),
    "semi-Markov steps, knot, diagonal covariance": Example(
        jm.LatentClassModel(
            {"B": jm.links.Linear()},
            classes=2,
            common="x",
            covariance="diagonal",
            class_variance=True,
            knot=jm.Knot(unit=5, smoothing=0.3),
            hazards={
                "death_after_onset": Piecewise("x", knots=YEARS, semi_markov=True),
                "death": Splines(knots=AGES, classes="common"),
                "onset": Weibull(classes="common", by_class="z"),
            },
        ),
        cohort("illness-death"),
    ),
    "identity among three markers, shared intercept, competing causes": Example(
        jm.LatentClassModel(
            {"A": BETA, "B": jm.links.Identity(), "C": jm.links.Linear()},
            classes=2,
            by_class="0 + t",
            random="0 + t",
            contrasts="x",
            hazards={"onset": Weibull("x"), "death": Splines("z", knots=AGES, by_class="x")},
        ),
        cohort("competing"),
    ),
    "no outcome, no random effect, fixed bend": Example(
        jm.LatentClassModel(
            ["A", "B"], classes=2, random="0", marker_intercepts=False, knot=jm.Knot(random=False)
        ),
        cohort(None),
    ),
}

CHANGEPOINT = {
    "illness-death, cure, link": Example(
        jm.ChangePointModel(
            "A",
            degree=2,
            random=[0, 2],
            origin=75,
            unit=10,
            trajectory={0: "x + first", 2: "z"},
            changepoint="x",
            onset="z",
            link=BETA,
            cure="x",
            hazards={
                "death": Piecewise("x", knots=AGES, changepoint=True),
                "death_after_onset": Weibull(changepoint=True, semi_markov=True),
            },
        ),
        cohort("illness-death"),
        {"death_after_onset.shape": 0.7},
    ),
    "broken stick, competing causes": Example(
        jm.ChangePointModel(
            "B",
            degree=1,
            random=[0, 1, 2],
            origin=75,
            trajectory="x",
            changepoint="z",
            hazards={"death": Weibull("x", changepoint=True)},
        ),
        cohort("competing"),
        {"trajectory2.intercept": -0.9},
    ),
    "degree 4, no random effect, time since entry": Example(
        jm.ChangePointModel("B", degree=4, random=[], onset="x", link=ISPLINES),
        cohort("onset", since_entry=True),
    ),
}

EXAMPLES = LATENT_CLASS | CHANGEPOINT
