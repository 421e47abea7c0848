"""A two-class cohort in years since entry, made without the library, and models of it."""

import functools

import numpy as np
import pandas as pd

import jmjax as jm

PATIENT = pd.DataFrame({"id": "A", "t": [0.0, 2, 4], "y": [25.0, 23, 20], "x": 0})
OUTCOME = jm.RightCensored("end", "event")


def visits(n=400, seed=0, share_fast=0.35):
    """The fast class starts lower, declines faster and falls ill sooner."""
    random = np.random.default_rng(seed)
    fast, x = (random.random(n) < share_fast) * 1, random.integers(0, 2, n)
    onset = np.where(fast, 7, 16) * (random.exponential(size=n) / np.exp(0.4 * x)) ** (1 / 1.8)
    last = random.uniform(6, 12, n)
    subjects = pd.DataFrame(
        {
            "id": range(n),
            "x": x,
            "fast": fast,
            "end": np.minimum(onset, last),
            "event": (onset <= last) * 1,
            "own": random.normal(0, 2, n),
        }
    )
    table = subjects.merge(pd.DataFrame({"t": [0.0, 2, 4, 6, 8]}), how="cross").query("t <= end")
    mean = table.eval("25 + own - 3 * fast - (0.2 + 0.9 * fast) * t + 0.5 * x")
    return table.assign(y=mean + random.normal(0, 1.2, len(table))).reset_index(drop=True)


def cohort(table, outcome=OUTCOME, **options):
    return jm.Cohort(table, id="id", time="t", outcome=outcome, **options)


def model(markers="y", **options):
    usual = {"by_class": "t", "common": "x", "hazards": {"onset": jm.hazards.Weibull("x")}}
    return jm.LatentClassModel(markers, **usual | options)


@functools.cache
def fitted(classes=2):
    return jm.fit(model(classes=classes), cohort(visits()), starts=2)
